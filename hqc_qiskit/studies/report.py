"""The result of a cross-check, as data, as text and as HTML."""

from dataclasses import asdict, dataclass, field
from html import escape
from typing import Any, NamedTuple

import numpy as np

FALSE_ALARM_RATE = 1e-3
TOLERANCE = 1e-9
_VERDICTS = {True: "ok", False: "FAILED", None: ""}


class Line(NamedTuple):
    """One figure of a report. `passed` is None where it only informs."""

    label: str
    value: str
    passed: bool | None = None


@dataclass(frozen=True)
class Departure:
    """What a device or `fit_shots` changed, before any shot noise in prediction.

    None of it is a fault. A sampler gives no exact probabilities, so there some figures are None.
    """

    device: str | None
    centroid_distance: float
    bound_change: float
    max_probability_change: float | None
    label_agreement: float | None
    balanced_accuracy: float | None
    null_space_weight: float


@dataclass(frozen=True, eq=False)
class CrossCheckReport:
    """Simulated against exact HQC on the same data.

    The differences up to `max_probability_difference` are those of ideal gates without shots.
    `label_agreement` and `simulated_balanced_accuracy` are those of the estimator as configured.
    The p-values test its counts against the probabilities that it should follow.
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
    centroid_distance: float
    bound_difference: float
    projector_difference: float
    max_probability_difference: float
    joint_probability_difference: float
    label_agreement: float
    expected_label_agreement: float | None
    exact_balanced_accuracy: float | None
    simulated_balanced_accuracy: float | None
    counts_p_value: float | None
    joint_counts_p_value: float
    departure: Departure | None
    failures: tuple[str, ...]
    classes: np.ndarray = field(repr=False)
    exact_proba: np.ndarray = field(repr=False)
    simulated_proba: np.ndarray = field(repr=False)
    estimator: Any = field(repr=False)

    @property
    def passed(self) -> bool:
        """Whether every check held. A correct run fails at most once in 1,000."""
        return not self.failures

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain values, without the arrays and the fitted estimator."""
        bulky = ("classes", "exact_proba", "simulated_proba", "estimator")
        figures = {name: value for name, value in vars(self).items() if name not in bulky}
        departure = self.departure and asdict(self.departure)
        return {"passed": self.passed} | figures | {"departure": departure}

    def lines(self) -> list[Line]:
        """The report's figures in reading order."""

        def check(label: str, name: str, style: str) -> Line:
            value = getattr(self, name)
            return Line(
                label, _text(value, style), None if value is None else name not in self.failures
            )

        two_classes = self.helstrom_bound is not None
        best = "Helstrom bound" if two_classes else "Success probability"
        ideal = ", ideal gates" if self.departure else ""
        twin = ", ideal gates" if self.on_sampler else ""
        lines = [
            Line("Qubits", str(self.n_qubits)),
            Line(best, _text(self.helstrom_bound if two_classes else self.success_probability)),
            check(f"Centroid trace distance{ideal}", "centroid_distance", ".0e"),
            check(
                f"{'Bound' if two_classes else 'Success'} difference{ideal}",
                "bound_difference",
                ".0e",
            ),
            Line(f"Projector difference{ideal}", f"{self.projector_difference:.0e}"),
            check(f"Probability difference{ideal}", "max_probability_difference", ".0e"),
            check(
                f"Joint circuit{twin}: probability difference",
                "joint_probability_difference",
                ".0e",
            ),
            check(f"Joint circuit{twin}: counts fit, p", "joint_counts_p_value", ".2g"),
            check("Counts fit within shot noise, p", "counts_p_value", ".2g"),
        ]
        if change := self.departure:
            lines += [
                Line("Noise: centroid trace distance", _text(change.centroid_distance)),
                Line("Noise: change of the bound", _text(change.bound_change, "+.4f")),
                Line("Noise: largest probability change", _text(change.max_probability_change)),
                Line("Noise: label agreement before shots", _text(change.label_agreement)),
                Line("Noise: balanced accuracy before shots", _text(change.balanced_accuracy)),
                Line("Test rows' weight in the ideal null space", _text(change.null_space_weight)),
            ]
        return [
            *lines,
            Line("Label agreement with exact", _text(self.label_agreement)),
            Line("  expected with these shots", _text(self.expected_label_agreement)),
            Line("Balanced accuracy, exact", _text(self.exact_balanced_accuracy)),
            Line("Balanced accuracy, simulated", _text(self.simulated_balanced_accuracy)),
        ]

    def provenance(self) -> str:
        """Where the estimator was trained and where it predicted, in words."""
        device = self.departure and self.departure.device
        text = f"Trained by {self.training}. Predicted on {device or 'ideal Aer'}."
        return f"{text} The sampler's counts are not tested." if self.on_sampler else text

    def _heading(self) -> list[str]:
        shots = f"{self.shots:,} shots" if self.shots else "exact probabilities"
        return [
            f"Cross-check {'passed' if self.passed else 'FAILED'}: n = {self.n_copies}, {shots}, "
            f"{self.n_test_rows:,} test rows",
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
