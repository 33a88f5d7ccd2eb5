"""The result of a cross-check, as data, as text and as HTML."""

from dataclasses import asdict, dataclass, field
from html import escape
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


# Labels, fields and formats, in reading order.
_CHECKS = [
    ("Encoding against its inverse", "encoding_error", ".0e"),
    ("Success against the training rows", "success_error", ".0e"),
    ("Exact results against the definition", "formula_error", ".0e"),
    ("Centroid trace distance{ideal}", "centroid_distance", ".0e"),
    ("{best} difference{ideal}", "bound_difference", ".0e"),
    ("Projector difference{ideal}", "projector_difference", ".0e"),
    ("Probability difference{ideal}", "max_probability_difference", ".0e"),
    ("Noisy training, worked out again", "training_difference", ".0e"),
    ("Tomography error, of what shots explain", "tomography_error", ".2f"),
    ("Gates with noise off: probability difference", "silent_difference", ".0e"),
    ("Published circuit against its effects", "published_difference", ".0e"),
    ("Measurement's two-qubit gates", "two_qubit_gates", ".0f"),
    ("Joint circuit{twin}: probability difference", "joint_probability_difference", ".0e"),
    ("Joint circuit{twin}: counts fit, p", "joint_counts_p_value", ".2g"),
    ("Counts fit within shot noise{twin}, p", "counts_p_value", ".2g"),
    ("Rows with the wrong number of shots", "misspent_rows", ".0f"),
    ("Predictions against the votes", "output_difference", ".0e"),
]
_BUDGET = [
    ("Budget: change of the success", "success_change", "+.4f"),
    ("Budget: largest probability change", "max_probability_change", ".4f"),
    ("Budget: label agreement before noise", "label_agreement", ".4f"),
    ("Budget: balanced accuracy before noise", "balanced_accuracy", ".4f"),
]
_NOISE = [
    ("Noise: centroid trace distance", "centroid_distance", ".4f"),
    ("Noise: change of the bound", "bound_change", "+.4f"),
    ("Noise: largest probability change", "max_probability_change", ".4f"),
    ("Noise: contrast kept", "contrast", ".4f"),
    ("Noise: label agreement before shots", "label_agreement", ".4f"),
    ("Noise: balanced accuracy before shots", "balanced_accuracy", ".4f"),
    ("Test rows' weight in the ideal null space", "null_space_weight", ".4f"),
]
_RESULTS = [
    ("Label agreement with exact", "label_agreement", ".4f"),
    ("  expected with these shots", "expected_label_agreement", ".4f"),
    ("Balanced accuracy, exact", "exact_balanced_accuracy", ".4f"),
    ("Balanced accuracy, simulated", "simulated_balanced_accuracy", ".4f"),
]


@dataclass(frozen=True, eq=False)
class CrossCheckReport:
    """Simulated against exact HQC on the same data.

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

    def lines(self) -> list[Line]:
        """The report's figures in reading order. The labels do not depend on the copies."""
        bound = self.helstrom_bound
        words = {
            "best": "Success" if bound is None else "Bound",
            "ideal": ", ideal gates" if self.departure or self.budget else "",
            "twin": ", ideal gates" if self.on_sampler else "",
        }
        lines = [
            Line("Qubits", str(self.n_qubits)),
            Line("Success probability", _text(self.success_probability))
            if bound is None
            else Line("Helstrom bound", _text(bound)),
        ]
        # These follow from the parameters alone, so no other number of copies has them either.
        absent = [] if self.budget else ["published_difference", "two_qubit_gates"]
        absent += [] if self.departure else ["training_difference", "tomography_error"]
        for label, name, style in (row for row in _CHECKS if row[1] not in absent):
            held = name not in self.failures if name in self.checks else None
            lines.append(Line(label.format(**words), _text(getattr(self, name), style), held))
        for record, table in [(self.budget, _BUDGET), (self.departure, _NOISE), (self, _RESULTS)]:
            if record:
                lines += [Line(a, _text(getattr(record, name), style)) for a, name, style in table]
        return lines

    def provenance(self) -> str:
        """Where the estimator was trained and where it predicted, in words."""
        device = self.departure and self.departure.device
        text = f"Trained by {self.training}. Predicted on {device or 'ideal Aer'}."
        return f"{text} The sampler's counts are not tested." if self.on_sampler else text

    def _heading(self) -> list[str]:
        shots = f"{self.shots:,} shots" if self.shots else "exact probabilities"
        verdict = "passed" if self.passed else "FAILED"
        verdict += " (the device leaves no signal)" * self.no_signal
        return [
            f"Cross-check {verdict}: n = {self.n_copies}, {shots}, {self.n_test_rows:,} test rows",
            self.provenance(),
        ]

    def __repr__(self) -> str:
        width = max(len(line.label) for line in self.lines())
        rows = [f"  {a:<{width}} {b:>9}  {_VERDICTS[c]}".rstrip() for a, b, c in self.lines()]
        return "\n".join(self._heading() + rows)

    def _repr_html_(self) -> str:
        title, subtitle = map(escape, self._heading())
        rows = "".join(
            f'<tr><td style="text-align:left">{escape(label)}</td><td>{value}</td>'
            f"<td><b>{_VERDICTS[passed]}</b></td></tr>"
            for label, value, passed in self.lines()
        )
        return f"<p><b>{title}</b><br>{subtitle}</p><table>{rows}</table>"


def _text(value: float | None, style: str = ".4f") -> str:
    return "-" if value is None else format(value, style)
