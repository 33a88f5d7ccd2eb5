"""The result of a cross-check, as data, as text and as HTML."""

from dataclasses import asdict, dataclass, field
from html import escape
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ..twins import LEAST_CONTRAST

_VERDICTS = {True: "ok", False: "FAILED", None: ""}


class Line(NamedTuple):
    """One figure of a report. `passed` is None where it only informs, or did not run."""

    label: str
    value: str
    passed: bool | None = None


@dataclass(frozen=True)
class Departure:
    """What a device or `fit_shots` changed, before any shot noise in prediction.

    None of it is a fault. A sampler gives no exact probabilities, so there some figures are None.
    `contrast` is the share of the probabilities' lead over an even guess that is kept. With
    `max_gates`, the changes are counted from the same circuit without noise.
    """

    device: str | None
    centroid_distance: float | None
    bound_change: float
    max_probability_change: float | None
    label_agreement: float | None
    balanced_accuracy: float | None
    null_space_weight: float
    contrast: float | None


@dataclass(frozen=True)
class Budget:
    """What `max_gates` cost: its circuit, without noise or shots, against the exact measurement."""

    max_gates: int
    success_change: float
    max_probability_change: float
    label_agreement: float
    balanced_accuracy: float | None


# The field, label and format of each line, in reading order. A dot leads into a record.
_LINES = [
    ("n_qubits", "Qubits", "d"),
    ("helstrom_bound", "Helstrom bound", ".4f"),
    ("success_probability", "Success probability, exact", ".4f"),
    ("exact_balanced_accuracy", "Balanced accuracy, exact", ".4f"),
    ("simulated_balanced_accuracy", "Balanced accuracy, simulated", ".4f"),
    ("label_agreement", "Label agreement with exact", ".4f"),
    ("expected_label_agreement", "  expected with these shots", ".4f"),
    ("max_probability_difference", "Largest probability difference{ideal}", ".0e"),
    ("encoding_error", "Encoding against its inverse", ".0e"),
    ("success_error", "Success against the training rows", ".0e"),
    ("formula_error", "Exact results against the definition", ".0e"),
    ("centroid_distance", "Centroid trace distance{ideal}", ".0e"),
    ("bound_difference", "{best} difference{ideal}", ".0e"),
    ("projector_difference", "Projector difference{ideal}", ".0e"),
    ("training_difference", "Noisy training, worked out again", ".0e"),
    ("tomography_error", "Tomography error, of what shots explain", ".2f"),
    ("silent_difference", "Gates with noise off: probability difference", ".0e"),
    ("published_difference", "Published circuit against its effects", ".0e"),
    ("two_qubit_gates", "Measurement's two-qubit gates", ".0f"),
    ("joint_probability_difference", "Joint circuit{twin}: probability difference", ".0e"),
    ("joint_counts_p_value", "Joint circuit{twin}: counts fit, p", ".2g"),
    ("counts_p_value", "Counts fit within shot noise{twin}, p", ".2g"),
    ("misspent_rows", "Rows with the wrong number of shots", ".0f"),
    ("output_difference", "Predictions against the votes", ".0e"),
    ("budget.success_change", "Budget: change of the success", "+.4f"),
    ("budget.max_probability_change", "Budget: largest probability change", ".4f"),
    ("budget.label_agreement", "Budget: label agreement before noise", ".4f"),
    ("budget.balanced_accuracy", "Budget: balanced accuracy before noise", ".4f"),
    ("departure.centroid_distance", "Noise: centroid trace distance", ".4f"),
    ("departure.bound_change", "Noise: change of the bound", "+.4f"),
    ("departure.max_probability_change", "Noise: largest probability change", ".4f"),
    ("departure.contrast", "Noise: contrast kept", ".4f"),
    ("departure.label_agreement", "Noise: label agreement before shots", ".4f"),
    ("departure.balanced_accuracy", "Noise: balanced accuracy before shots", ".4f"),
    ("departure.null_space_weight", "Test rows' weight in the ideal null space", ".4f"),
]
LABELS = {name: label for name, label, _ in _LINES}
# What a user came for. Other lines are shown when they fail, or on request.
_SUMMARY = {
    "n_qubits",
    "helstrom_bound",
    "success_probability",
    "exact_balanced_accuracy",
    "simulated_balanced_accuracy",
    "label_agreement",
    "max_probability_difference",
    "budget.balanced_accuracy",
    "departure.contrast",
    "departure.balanced_accuracy",
}


@dataclass(frozen=True, eq=False)
class CrossCheckReport:
    """Simulated against exact HQC on the same data.

    Printed, it shows the main figures and any check that failed. `details()` gives every check.

    The differences up to `max_probability_difference` are those of ideal gates without shots.
    `label_agreement` and `simulated_balanced_accuracy` are those of the estimator as configured.
    The p-values test its counts against the probabilities that it should follow.

    `checks` names the fields whose checks ran, `failures` those that failed, and `repeated` those
    that took fresh shots to decide. The field of a check that did not run is None.
    """

    n_copies: int
    n_qubits: int
    shots: int | None
    training: str
    on_sampler: bool
    n_test_rows: int
    n_joint_rows: int
    helstrom_bound: float | None
    success_probability: float
    centroid_distance: float | None
    bound_difference: float
    projector_difference: float | None
    max_probability_difference: float
    joint_probability_difference: float | None
    label_agreement: float
    expected_label_agreement: float | None
    exact_balanced_accuracy: float | None
    simulated_balanced_accuracy: float | None
    counts_p_value: float | None
    joint_counts_p_value: float | None
    departure: Departure | None
    failures: tuple[str, ...]
    classes: np.ndarray = field(repr=False)
    exact_proba: np.ndarray = field(repr=False)
    simulated_proba: np.ndarray = field(repr=False)
    estimator: Any = field(repr=False)
    budget: Budget | None = None
    checks: tuple[str, ...] = ()
    repeated: tuple[str, ...] = ()
    encoding_error: float | None = None
    success_error: float | None = None
    formula_error: float | None = None
    training_difference: float | None = None
    tomography_error: float | None = None
    silent_difference: float | None = None
    published_difference: float | None = None
    two_qubit_gates: float | None = None
    misspent_rows: float | None = None
    output_difference: float | None = None

    @property
    def passed(self) -> bool:
        """Whether every check that ran held. A correct run fails at most once in a million."""
        return not self.failures

    @property
    def no_signal(self) -> bool:
        """Whether the device keeps under 5% of the contrast. The check can pass all the same."""
        change = self.departure
        if change is None or change.device is None or change.contrast is None:
            return False
        return change.contrast < LEAST_CONTRAST

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain values, without the arrays and the fitted estimator."""
        bulky = ("classes", "exact_proba", "simulated_proba", "estimator")
        figures = {
            name: asdict(value) if isinstance(value, Departure | Budget) else value
            for name, value in vars(self).items()
            if name not in bulky
        }
        return {"passed": self.passed, "no_signal": self.no_signal} | figures

    @property
    def _only_shots(self) -> bool:
        """Whether the noisy probabilities are unknown, as on a sampler or with trajectories."""
        return self.departure is not None and self.departure.max_probability_change is None

    def _lines(self) -> dict[str, Line]:
        two = self.helstrom_bound is not None
        words = {
            "best": "Bound" if two else "Success",
            "ideal": ", ideal gates" if self.departure or self.budget else "",
            "twin": ", ideal gates" if self._only_shots else "",
        }
        # These follow from the parameters alone, so no other number of copies has them either.
        absent = ["success_probability" if two else "helstrom_bound"]
        absent += [] if self.budget else ["budget", "published_difference", "two_qubit_gates"]
        absent += [] if self.departure else ["departure", "training_difference", "tomography_error"]
        lines = {}
        for name, label, style in _LINES:
            if name.partition(".")[0] not in absent:
                value = attrgetter(name)(self)
                held = name not in self.failures if name in self.checks else None
                text = "-" if value is None else format(value, style)
                lines[name] = Line(label.format(**words), text, held)
        return lines

    def lines(self) -> list[Line]:
        """Every figure and check, in reading order. The labels do not depend on the copies."""
        return list(self._lines().values())

    def summary(self) -> list[Line]:
        """The lines that are printed: the main figures, and any check that failed."""
        return [
            line
            for name, line in self._lines().items()
            if line.passed is False or (name in _SUMMARY and line.value != "-")
        ]

    def details(self) -> str:
        """The report as text with all of its `lines`, for `print`."""
        return self._text(self.lines())

    def provenance(self) -> str:
        """Where the estimator was trained and where it predicted, in words."""
        device = self.departure and self.departure.device
        text = f"Trained by {self.training}. Predicted on {device or 'ideal Aer'}."
        source = "sampler's" if self.on_sampler else "noisy trajectories'"
        return f"{text} The {source} counts are not tested." if self._only_shots else text

    def _heading(self) -> list[str]:
        shots = f"{self.shots:,} shots" if self.shots else "exact probabilities"
        verdict = "passed" if self.passed else "FAILED"
        verdict += " (the device leaves no signal)" * self.no_signal
        return [
            f"Cross-check {verdict}: n = {self.n_copies}, {shots}, {self.n_test_rows:,} test rows",
            self.provenance(),
        ]

    def _text(self, lines: list[Line]) -> str:
        width = max(len(line.label) for line in lines)
        rows = [f"  {a:<{width}} {b:>9}  {_VERDICTS[c]}".rstrip() for a, b, c in lines]
        return "\n".join(self._heading() + rows)

    def __repr__(self) -> str:
        return self._text(self.summary())

    def _repr_html_(self) -> str:
        title, subtitle = map(escape, self._heading())
        rows = "".join(
            f'<tr><td style="text-align:left">{escape(label)}</td><td>{value}</td>'
            f"<td><b>{_VERDICTS[passed]}</b></td></tr>"
            for label, value, passed in self.summary()
        )
        return f"<p><b>{title}</b><br>{subtitle}</p><table>{rows}</table>"
