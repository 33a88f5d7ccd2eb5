"""A returned job against its forecast: `check_run` and its report."""

import json
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import norm

from ..circuits.reference import ideal_probabilities
from ..circuits.runners import GateRunner
from ..circuits.runners.sampler import read_counts, read_histograms
from ..estimators.internals import Internals
from ..estimators.simulated import AerHelstromClassifier
from ..estimators.validation import class_indices
from ..maths.shots import counts_p_value, flip_probability, mixing_p_value
from ..progress import counted, shown
from .plots.base import Display, measuring_step, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The chance that a device which does just as forecast is flagged, over all tests together.
_FALSE_ALARMS = 1e-3
_Z = float(norm.ppf(0.975))
# Probabilities that vary less than this between rows have no contrast to lose.
_FLAT = 1e-6

# --------------------------------------------------------------------------------------------------
# The report.


class Estimate(NamedTuple):
    """A figure and its 95% interval. All three are NaN if the rows cannot tell."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        if math.isnan(self.value):
            return "unknown"
        value, low, high = (format(each, spec or ".3f") for each in self)
        return f"{value} [{low}, {high}]"


class Agreement(NamedTuple):
    """How the counts of one patch, or of all together, compare with their forecast."""

    qubits: tuple[int, ...]
    p_value: float
    contrast: Estimate
    shifts: tuple[Estimate, ...]
    changed: Estimate
    changed_by_shots: float

    @property
    def passed(self) -> bool:
        return self.p_value > _FALSE_ALARMS


def _plain_values(value: Any) -> Any:
    """Dictionaries and lists, with None for NaN, which JSON lacks."""
    if isinstance(value, Agreement | Estimate):
        verdict = {"passed": value.passed} if isinstance(value, Agreement) else {}
        return verdict | _plain_values(value._asdict())
    if isinstance(value, dict):
        return {name: _plain_values(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain_values(item) for item in value]
    if isinstance(value, float):
        return None if math.isnan(value) else value
    return value if isinstance(value, int | str | None) else str(value)


@dataclass(eq=False, repr=False)
class RunReport(Display):
    """What `check_run` found. Print it for a summary, and `plot` it for each row's probabilities.

    Each figure has a `value`, and the `low` and `high` end of its 95% interval.

    Attributes
    ----------
    overall : Agreement
        `contrast` is the slope of the measured probabilities against the forecast ones, so 1 means
        as forecast. `shifts` has, for each class, the probability that it gained besides. Their
        intervals cover the shots. `changed` is the share of labels that differ from the forecast's
        likeliest class, and shot noise alone would give `changed_by_shots`. `p_value` allows for
        the number of tests and patches, and `passed` says whether it is above 0.001.
    patches : tuple of Agreement
        The same for each patch alone, with its `qubits`.
    accuracy : dict or None
        With `y`, the share of right labels: "measured", "forecast" at the job's shots, and "exact",
        which is this model's circuit without noise or shots. These intervals, and that of
        `changed`, cover the choice of rows as well as the shots.
    classes : ndarray of shape (classes,)
    counts, forecast : ndarray of shape (patches, rows, classes)
        The votes that came back, and the chance of each.
    """

    overall: Agreement
    patches: tuple[Agreement, ...]
    accuracy: dict[str, Estimate] | None
    classes: np.ndarray
    counts: np.ndarray = field(repr=False)
    forecast: np.ndarray = field(repr=False)

    @property
    def passed(self) -> bool:
        """Whether the counts agree with the simulated device within shot noise."""
        return self.overall.passed

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain values, without the arrays."""
        figures = {"overall": self.overall, "patches": self.patches, "accuracy": self.accuracy}
        sizes = {"rows": self.counts.shape[1], "shots": int(self.counts.sum())}
        about = {"passed": self.passed, "classes": self.classes.tolist()} | sizes
        return _plain_values(about | figures)

    def to_json(self) -> str:
        """`to_dict` as JSON."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def _line(self, name: str, own: Agreement, toward: int | None) -> list[str]:
        largest = int(np.argmax([shift.value for shift in own.shifts]))
        shift = f"{own.shifts[largest if toward is None else toward]:+.3f}"
        if toward is None:
            shift += f" to {self.classes[largest]}"
        changed = f"{own.changed:.0%}, {own.changed_by_shots:.0%} expected"
        return [name, f"{own.contrast:.2f}", shift, changed, "" if own.passed else "differs"]

    def __repr__(self) -> str:
        n_patches, n_rows, n_classes = self.counts.shape
        verdict = "agrees with" if self.passed else "DIFFERS from"
        p_value = f"= {self.overall.p_value:.2g}" if self.overall.p_value > 1e-9 else "< 1e-09"
        lines = [
            f"The job {verdict} the forecast (p {p_value}): {n_rows:,} rows of "
            f"{self.counts.sum() / n_rows:,.0f} shots, with 95% intervals."
        ]
        toward = 1 if n_classes == 2 else None
        shift = "Largest shift" if toward is None else f"Shift to {self.classes[toward]}"
        table = [
            ["Patch", "Contrast left", shift, "Labels changed", ""],
            self._line("all", self.overall, toward),
        ]
        for at, own in enumerate(self.patches if n_patches > 1 else ()):
            table.append(self._line(f"{at}: {' '.join(map(str, own.qubits))}", own, toward))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        if self.accuracy:
            lines.append("Accuracy: " + ", ".join(f"{k} {v}" for k, v in self.accuracy.items()))
        return "\n".join(lines)

    def _draw(self, ax: "Axes") -> None:
        # Two classes mirror each other, so the second says it all.
        columns = slice(1, None) if len(self.classes) == 2 else slice(None)

        def points(patches: Any, **style: Any) -> None:
            counts, forecast = self.counts[patches].sum(0), self.forecast[patches].mean(0)
            shares = counts / counts.sum(axis=1, keepdims=True)
            ax.scatter(forecast[:, columns], shares[:, columns], linewidths=0, **style)

        points(slice(None), s=18, color="C0", label="all shots of a row", zorder=3)
        worst = int(np.argmax([_departure(each) for each in self.patches]))
        if len(self.patches) > 1 and not self.patches[worst].passed:
            points([worst], s=14, color="C3", alpha=0.7, label=f"patch {worst} alone, the worst")
        chances = np.linspace(0, 1, 201)
        spread = _Z * np.sqrt(chances * (1 - chances) * self.counts.shape[1] / self.counts.sum())
        low, high = chances - spread, chances + spread
        ax.fill_between(chances, low, high, color="grey", alpha=0.25, lw=0, label="95% shot noise")
        ax.plot([0, 1], [0, 1], color="grey", linewidth=1)
        of = f"class {plain(self.classes[1])}" if len(self.classes) == 2 else "each class"
        ax.set(xlabel=f"Forecast probability of {of}", ylabel="Measured share of votes")
        ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
        ax.set_title(f"Contrast left: {self.overall.contrast:.2f}")
        ax.legend(loc="best", fontsize="small")


def _departure(own: Agreement) -> float:
    """Roughly how far a probability has moved at most. P-values of large gaps all round to 0."""
    lost = float(np.nan_to_num(abs(1 - own.contrast.value)))
    return (lost / 2 + max(shift.value for shift in own.shifts)) * (not own.passed)


# --------------------------------------------------------------------------------------------------
# The size of the difference.


def _share(value: float, n_rows: int) -> Estimate:
    """Wilson's interval. It is safe for a mean of chances too, which varies less than a count."""
    value, pull = min(max(float(value), 0.0), 1.0), _Z**2 / n_rows
    middle = (value + pull / 2) / (1 + pull)
    half = math.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    return Estimate(value, min(max(0.0, middle - half), value), max(min(1.0, middle + half), value))


def _weighted(counts: np.ndarray, weights: np.ndarray, offset: float = 0.0) -> Estimate:
    """The sum of the rows' shares of votes times `weights`, with its shot noise."""
    shots = counts.sum(axis=1, keepdims=True)
    value = float((weights * counts / shots).sum() + offset)
    # Half a vote more for each class keeps a unanimous row from looking free of noise.
    smooth = (counts + 0.5) / (shots + counts.shape[1] / 2)
    centred = weights - (smooth * weights).sum(axis=1, keepdims=True)
    half = _Z * math.sqrt((smooth * centred**2 / shots).sum())
    return Estimate(value, value - half, value + half)


def _contrast_and_shifts(
    counts: np.ndarray, chances: np.ndarray
) -> tuple[Estimate, tuple[Estimate, ...]]:
    """Least squares for share − 1/classes = contrast · (chance − 1/classes) + the class's shift."""
    n_rows, n_classes = chances.shape
    means, picks = chances.mean(axis=0), np.eye(n_classes)[:, None] / n_rows
    if np.abs(varying := chances - means).max() < _FLAT:
        shifts = (_weighted(counts, pick, -mean) for pick, mean in zip(picks, means, strict=True))
        return Estimate(math.nan, math.nan, math.nan), tuple(shifts)
    slope, even = varying / np.square(varying).sum(), 1 / n_classes
    shifts = (
        _weighted(counts, pick - (mean - even) * slope, -even)
        for pick, mean in zip(picks, means, strict=True)
    )
    return _weighted(counts, slope), tuple(shifts)


def _missed(chances: np.ndarray, shots: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's chance that its shots do not give its label. The label −1 is never given."""
    missed = np.ones(len(labels))
    for amount in np.unique(shots[labels >= 0]):
        rows = (shots == amount) & (labels >= 0)
        missed[rows] = flip_probability(chances[rows], int(amount), labels=labels[rows])
    return missed


def _agreement(
    qubits: tuple[int, ...], p_value: float, counts: np.ndarray, chances: np.ndarray
) -> Agreement:
    labels = chances.argmax(axis=1)
    changed = _share(np.mean(counts.argmax(axis=1) != labels), len(labels))
    by_shots = float(_missed(chances, counts.sum(axis=1), labels).mean())
    sizes = _contrast_and_shifts(counts, chances)
    return Agreement(qubits, min(1.0, p_value), *sizes, changed, by_shots)


# --------------------------------------------------------------------------------------------------
# Whether shot noise explains it.


def _p_values(
    seen: np.ndarray, outcomes: np.ndarray, counts: np.ndarray, chances: np.ndarray
) -> tuple[float, list[float]]:
    """Those of the job and of each patch, joined by Bonferroni's rule.

    Bit strings show more noise long before the votes do. Half of the risk goes to all patches'
    counts together, where a slight drift adds up, and half to the patches one by one.
    """
    rng = np.random.default_rng(seen.sum(axis=(0, 1)))

    def p_value(patches: slice) -> float:
        strings, expected, votes, forecast = (
            np.concatenate(each[patches]) for each in (seen, outcomes, counts, chances)
        )
        return 3 * min(
            mixing_p_value(strings, expected),
            counts_p_value(strings, expected, rng),
            counts_p_value(votes, forecast, rng),
        )

    together = p_value(slice(None))
    if len(seen) == 1:
        return together, [together]
    apart = [2 * len(seen) * p_value(slice(at, at + 1)) for at in range(len(seen))]
    return min(2 * together, *apart), apart


def _normalised(chances: np.ndarray) -> np.ndarray:
    chances = np.maximum(chances, 0)
    return chances / chances.sum(axis=-1, keepdims=True)


def check_run(model: Any, result: Any, X: ArrayLike, y: ArrayLike | None = None) -> RunReport:
    """Hold a returned job against the simulation of the model's device. No job is sent.

    A device that does just as forecast is flagged in at most one run of a thousand. A real one
    never does, so read the size of the difference too.

    Parameters
    ----------
    model : AerHelstromClassifier, or a search or Pipeline that ends in one
        The fitted or loaded model whose `pub` was run.
    result
        What `read` takes: the job's result, or a list of results.
    X : array-like
        The rows of the job, in its order.
    y : array-like, optional
        Their labels, for the accuracies.

    Examples
    --------
    >>> from qiskit_aer.primitives import SamplerV2
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
    >>> model = AerHelstromClassifier(random_state=0).fit(X, y)
    >>> check_run(model, SamplerV2(seed=0).run([model.pub(X)]).result(), X, y).passed
    True
    """
    model, X = measuring_step(model, X)
    if not isinstance(model, AerHelstromClassifier):
        raise TypeError(f"This needs an AerHelstromClassifier, not a {type(model).__name__}.")
    inside = Internals(model)
    inputs, classes = inside.inputs(X), model.classes_[inside.present]
    if len(classes) == 1:
        raise ValueError("The model was fitted on one class, so its votes say nothing of a device.")
    apparatus = inside.runner.apparatus
    seen = read_histograms(apparatus, classes, result)
    if (n_rows := seen.shape[1]) != len(inputs):
        raise ValueError(
            f"The result has {n_rows:,} rows, and X has {len(inputs):,}. Pass the rows that were "
            "given to pub, in their order."
        )
    counts = read_counts(apparatus, classes, result)
    simulator = inside.runner if isinstance(inside.runner, GateRunner) else GateRunner(apparatus)
    truth = None if y is None else class_indices(model.classes_, y, n_rows)
    with shown(model.verbose):
        patches = counted("Simulating the patches", range(len(seen)))
        outcomes = _normalised(np.array([simulator.outcomes(inputs, at) for at in patches]))
        exact = None if truth is None else ideal_probabilities(inside.runner, inputs)
    chances = _normalised(outcomes @ np.array(apparatus.tables))
    p_value, p_values = _p_values(seen, outcomes, counts, chances)
    qubits = apparatus.resources().patches or [()]
    total, mean, accuracy = counts.sum(axis=0), chances.mean(axis=0), None
    if truth is not None and exact is not None:
        matches = truth[:, None] == inside.present
        labels = np.where(matches.any(axis=1), matches.argmax(axis=1), -1)
        right = {
            "measured": total.argmax(axis=1) == labels,
            "forecast": 1 - _missed(mean, total.sum(axis=1), labels),
            "exact": exact.argmax(axis=1) == labels,
        }
        accuracy = {name: _share(each.mean(), n_rows) for name, each in right.items()}
    overall = _agreement(tuple(q for own in qubits for q in own), p_value, total, mean)
    each = tuple(map(_agreement, qubits, p_values, counts, chances))
    return RunReport(overall, each, accuracy, classes, counts, chances)
