"""Pictures of what shots and a budget of gates cost."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import zoom
from scipy.sparse import csr_array, issparse
from scipy.stats import binom
from sklearn.base import clone
from sklearn.utils import check_consistent_length

from ...circuits.devices.device import as_device
from ...estimators.validation import check_parameter, class_indices, distinct_values
from ...maths.shots import expected_accuracy, flip_probability
from ...progress import counted, shown
from ..twins import accuracy, exact_twin, split_pipeline
from .base import Display, measuring_step, plain

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from ..crosscheck.report import CrossCheckReport

# Each side of a cell of the decision regions is drawn in up to this many parts.
_MOST_PARTS = 5
# The uncertain band narrows as 1/√shots, and at this many shots it is a few cells wide.
_SHOTS_OF_WIDE_BAND = 100


def _class_colours(n_classes: int) -> list[Any]:
    """The style's colours, or a rainbow if there are too few of them."""
    import matplotlib as mpl

    if n_classes <= len(mpl.rcParams["axes.prop_cycle"]):
        return [f"C{k}" for k in range(n_classes)]
    return list(mpl.colormaps["turbo"](np.linspace(0, 1, n_classes)))


@dataclass(eq=False)
class ShotSweepDisplay(Display):
    """Balanced accuracy against shots: simulation, the closed-form band and the exact line."""

    sweep: "pd.DataFrame"

    @classmethod
    def from_sweep(cls, sweep: "pd.DataFrame", *, ax: "Axes | None" = None) -> Self:
        """Draw the result of `shot_sweep`."""
        return cls(sweep).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        settings = self.sweep.groupby(["n_copies", "noise"], dropna=False)
        for index, ((n, noise), table) in enumerate(settings):
            colour, by_shots = f"C{index}", table.groupby("shots")
            means, spread = by_shots.mean(), by_shots["balanced_accuracy"].std().fillna(0)
            name = f"n = {n}" + (f", noise {noise:g}" if noise > 0 else "")
            ax.errorbar(
                means.index, means["balanced_accuracy"], spread, fmt="o", ms=4, c=colour, label=name
            )
            mean, std = means["expected_balanced_accuracy"], means["expected_balanced_accuracy_std"]
            ax.plot(means.index, mean, color=colour, linewidth=1)
            ax.fill_between(means.index, mean - std, mean + std, color=colour, alpha=0.15, lw=0)
            ax.axhline(table["exact_balanced_accuracy"].iloc[0], color=colour, ls="--", lw=1)
        if self.sweep["expected_agreement"].notna().any():
            ax.fill_between([], [], color="grey", alpha=0.3, label="closed form ± 1 s.d.")
        ax.plot([], [], "--", color="grey", linewidth=1, label="exact HQC")
        ax.set(xscale="log", xlabel="Shots per row", ylabel="Balanced accuracy")
        ax.legend(loc="lower right")


@dataclass(eq=False)
class ProbabilityDisplay(Display):
    """Simulated against exact probabilities, in the band where ideal shots fall 95% of the time."""

    exact: np.ndarray
    simulated: np.ndarray
    shots: int | None = None
    name: str = "each class"

    @classmethod
    def from_report(cls, report: "CrossCheckReport", *, ax: "Axes | None" = None) -> Self:
        """Draw the test rows of a `cross_check`."""
        two = len(report.classes) == 2
        shown = slice(1, None) if two else slice(None)
        name = f"class {report.classes[1]}" if two else "each class"
        exact, simulated = report.exact_proba[:, shown], report.simulated_proba[:, shown]
        return cls(exact.ravel(), simulated.ravel(), report.shots, name).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        low, high = (
            min(self.exact.min(), self.simulated.min()),
            max(self.exact.max(), self.simulated.max()),
        )
        grid = np.linspace(max(0, low - 0.02), min(1, high + 0.02), 200)
        ax.plot(grid, grid, color="black", linewidth=0.6)
        if self.shots:
            band = np.array(binom.interval(0.95, self.shots, grid)) / self.shots
            ax.fill_between(
                grid, *band, color="grey", alpha=0.3, lw=0, label=f"95% of {self.shots:,} shots"
            )
        ax.scatter(self.exact, self.simulated, s=8, alpha=0.7, linewidths=0, label="test rows")
        ax.set(xlabel=f"Exact probability of {plain(self.name)}", ylabel="Simulated probability")
        ax.legend(loc="upper left")


@dataclass(eq=False)
class DecisionRegionDisplay(Display):
    """The classes' regions on two features, dark where `shots` shots may flip the label.

    `proba` holds class 1's probability on the `grid`, or a last axis of classes if they are more.
    """

    grid: tuple[np.ndarray, np.ndarray]
    proba: np.ndarray
    shots: int
    points: dict[str, np.ndarray]
    feature_names: tuple[str, str] = ("Feature 1", "Feature 2")

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        shots: int | None = None,
        resolution: int = 80,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw a fitted exact or simulated classifier, and the rows X with their labels y.

        The classifier may stand inside a pipeline or search.
        """
        check_consistent_length(X, y)
        model, _ = measuring_step(estimator)
        rows = np.asarray(csr_array(X).toarray() if issparse(X) else X, dtype=float)
        if rows.ndim != 2 or rows.shape[1] != 2:
            raise ValueError("Decision regions need two features.")
        margin = 0.08 * np.ptp(rows, axis=0)
        axes = np.linspace(rows.min(axis=0) - margin, rows.max(axis=0) + margin, resolution).T
        across, up = np.meshgrid(*axes)
        cells = np.column_stack([across.ravel(), up.ravel()])
        names = getattr(estimator, "feature_names_in_", None)
        if names is not None:
            import pandas as pd

            cells = pd.DataFrame(cells, columns=names)
        _, cells = measuring_step(estimator, cells)
        proba = getattr(model, "vote_probabilities", model.predict_proba)(cells)
        proba = proba.reshape(*across.shape, -1)
        return cls(
            (across, up),
            proba[..., 1] if proba.shape[2] == 2 else proba,
            shots or getattr(model, "shots", None) or 1024,
            {str(label): rows[np.asarray(y) == label] for label in estimator.classes_},
            cls.feature_names if names is None else (names[0], names[1]),
        ).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        layers = (
            np.moveaxis(self.proba, 2, 0) if self.proba.ndim == 3 else [1 - self.proba, self.proba]
        )
        # The uncertain band can be thinner than a cell, but the probabilities are smooth.
        # Among many classes every point costs far more, so they get only the parts they need.
        needed = math.ceil(math.sqrt(max(1, self.shots) / _SHOTS_OF_WIDE_BAND))
        parts = min(needed, _MOST_PARTS) if len(layers) > 2 else _MOST_PARTS
        grid = [zoom(axis, parts, order=1) for axis in self.grid]
        proba = np.array([zoom(layer, parts, order=1) for layer in layers]).clip(0, 1)
        flips = flip_probability(proba.reshape(len(proba), -1).T, self.shots).reshape(grid[0].shape)
        colours = _class_colours(len(proba))
        for k, colour in enumerate(colours):
            lead = proba[k] - np.delete(proba, k, axis=0).max(axis=0)
            ax.contourf(*grid, lead, [0, 2], colors=[colour], alpha=0.15)
        levels = [0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5]
        greys = [(0, 0, 0, opacity) for opacity in np.linspace(0.08, 0.8, len(levels))]
        shade = ax.contourf(*grid, flips, levels, colors=greys, extend="max")
        ax.figure.colorbar(shade, ax=ax, label=f"Chance of a flipped label, {self.shots:,} shots")
        dots = [
            ax.scatter(rows[:, 0], rows[:, 1], s=10, lw=0, color=colour)
            for colour, rows in zip(colours, self.points.values(), strict=True)
        ]
        ax.legend(dots, [f"class {plain(label)}" for label in self.points])
        ax.set(xlabel=plain(self.feature_names[0]), ylabel=plain(self.feature_names[1]))


@dataclass(eq=False)
class GateBudgetDisplay(Display):
    """Balanced accuracy against `max_gates`, with ideal gates and on the estimator's device.

    `ideal` and `noisy` hold for each budget the mean over shot noise and its standard deviation.
    `noisy` is None without a device. `exact` is the score of the measurement without a budget,
    noise or shots.
    """

    max_gates: np.ndarray
    ideal: np.ndarray
    noisy: np.ndarray | None
    exact: float
    shots: int | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        X_test: ArrayLike,
        y_test: ArrayLike,
        *,
        max_gates: int | Iterable[int] = (0, 2, 4, 8, 16, 32),
        ax: "Axes | None" = None,
    ) -> Self:
        """Fit clones of an `AerHelstromClassifier`, or of a pipeline that ends in one, and draw.

        Each budget is trained with the device and without it, and each test row runs in Aer. The
        effect of the estimator's `shots` is worked out from the outcome probabilities.
        """
        budgets = distinct_values("max_gates", max_gates)
        for budget in budgets:
            if budget is None:
                raise ValueError("max_gates must hold whole numbers, not None.")
            check_parameter("max_gates", budget)
        budgets.sort()
        estimator, X, X_test = split_pipeline(estimator, X, y, X_test)
        exact, device = exact_twin(estimator), as_device(estimator.device)
        if device and device.is_sampler:
            raise ValueError("This needs exact probabilities: pass a backend, not a sampler.")

        def score(budget: int, device: Any) -> tuple[float, float]:
            model = clone(estimator).set_params(max_gates=budget, device=device).fit(X, y)
            chances = model.vote_probabilities(X_test)
            if model.shots is None:
                return float(accuracy(chances.argmax(axis=1), truth, balanced=True)), 0.0
            return expected_accuracy(chances, truth, model.shots, balanced=True)

        with shown(estimator.verbose):
            labels = exact.fit(X, y).predict_proba(X_test).argmax(axis=1)
            truth = class_indices(exact.classes_, y_test, len(labels))
            devices = [None, device] if device else [None]
            scores = np.array(
                [[score(budget, d) for d in devices] for budget in counted("Gate budgets", budgets)]
            )
        noisy, best = scores[:, 1] if device else None, accuracy(labels, truth, balanced=True)
        return cls(np.array(budgets), scores[:, 0], noisy, float(best), estimator.shots).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        # Budgets usually double, and may start at 0.
        ax.set_xscale("symlog", base=2, linthresh=2, linscale=0.5)
        for name, scores in [("ideal gates", self.ideal), ("with noise", self.noisy)]:
            if scores is not None:
                mean, spread = scores.T
                [line] = ax.plot(self.max_gates, mean, "o-", markersize=4, label=name)
                band = mean - spread, mean + spread
                ax.fill_between(self.max_gates, *band, color=line.get_color(), alpha=0.15, lw=0)
        if self.shots:
            ax.fill_between(
                [], [], color="grey", alpha=0.3, label=f"{self.shots:,} shots, ± 1 s.d."
            )
        ax.axhline(self.exact, color="grey", linestyle="--", linewidth=1, label="exact, no budget")
        ax.set_xticks(self.max_gates, map(str, self.max_gates))
        ax.set(xlabel="Two-qubit gates that the measurement may spend", ylabel="Balanced accuracy")
        ax.legend()
