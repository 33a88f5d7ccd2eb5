"""Pictures of fitted models: their centroids, their copies and their search."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ...circuits.preparation.users import FeatureMap
from ...estimators.validation import distinct_values, is_circuit
from ...maths.linalg import eigvalsh
from ...maths.measurements.measurement import NULL_TOLERANCE
from ..twins import split_pipeline
from .base import Display, measuring_step, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# --------------------------------------------------------------------------------------------------
# Centroids, and what copies do to them.


@dataclass(eq=False)
class CentroidDisplay:
    """Each centroid, and for two classes the observable's non-zero spectrum.

    A complex centroid shows its imaginary part above the diagonal, and its real part elsewhere.
    It is Hermitian, so nothing is lost. After `plot` it has `axes_` and `figure_`.
    """

    centroids: np.ndarray
    classes: np.ndarray
    spectrum: np.ndarray | None = None

    @classmethod
    def from_estimator(cls, estimator: Any, *, axes: "Sequence[Axes] | None" = None) -> Self:
        """Draw a fitted exact or simulated classifier, also inside a pipeline or search."""
        estimator, _ = measuring_step(estimator)
        centroids = estimator.centroids()
        spectrum = eigvalsh(estimator.observable()) if len(centroids) == 2 else None
        return cls(centroids, estimator.classes_, spectrum).plot(axes)

    def plot(self, axes: "Sequence[Axes] | None" = None) -> Self:
        """Draw on one of `axes` for each class and one for the spectrum, or on a new figure."""
        from matplotlib.ticker import MaxNLocator

        count = len(self.centroids) + (self.spectrum is not None)
        if axes is None:
            import matplotlib.pyplot as plt

            axes = plt.subplots(1, count, figsize=(3.6 * count, 3), layout="constrained")[1]
        if len(axes) != count:
            raise ValueError(f"This display needs {count} axes, not {len(axes)}.")
        self.axes_, self.figure_ = axes, axes[0].figure
        pictures = self.centroids.real
        if is_complex := np.abs(self.centroids.imag).max() > NULL_TOLERANCE:
            pictures = np.tril(pictures) + np.triu(self.centroids.imag, 1)
        largest = np.abs(pictures).max()
        for ax, picture, label in zip(axes, pictures, self.classes, strict=False):
            if is_complex:
                ax.set_xlabel("Real below the diagonal, imaginary above")
            image = ax.imshow(picture, cmap="RdBu_r", vmin=-largest, vmax=largest)
            ax.set_title(f"Centroid of class {plain(label)}")
            ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        self.figure_.colorbar(image, ax=axes[len(self.centroids) - 1])
        if self.spectrum is not None:
            values = self.spectrum[np.abs(self.spectrum) > NULL_TOLERANCE]
            axes[-1].bar(np.arange(len(values)), values, color=np.where(values > 0, "C1", "C0"))
            axes[-1].axhline(0, color="black", linewidth=0.6)
            axes[-1].set(title="Non-zero eigenvalues of Λ", xlabel="In ascending order")
        for ax in axes:
            ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        return self


@dataclass(eq=False)
class BoundDisplay(Display):
    """The Helstrom bound against copies, for any number of classes."""

    n_copies: np.ndarray
    bounds: np.ndarray
    name: str = "Helstrom bound"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        n_copies: int | Iterable[int] = (1, 2, 3, 4),
        ax: "Axes | None" = None,
    ) -> Self:
        """Fit a clone of a classifier or pipeline for each number of copies, and draw."""
        copies = np.sort(distinct_values("n_copies", n_copies))
        estimator, X, _ = split_pipeline(estimator, X, y, None)
        bounds = [clone(estimator).set_params(n_copies=n).fit(X, y).helstrom_bound_ for n in copies]
        return cls(copies, np.array(bounds)).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        ax.plot(self.n_copies, self.bounds, "o-", markersize=4, label=self.name)
        ax.set(xlabel="Copies", ylabel=self.name)
        if self.n_copies.max() > 16:
            ax.set_xscale("log")
        else:
            ax.set_xticks(self.n_copies)


# --------------------------------------------------------------------------------------------------
# The heat map of a parameter search.

_MOST_LABELLED_CELLS = 100


def _setting(name: str, value: Any) -> str:
    if name == "rescale" and np.ndim(value):
        return f"rescale={min(value):.2g} to {max(value):.2g}"
    return f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"


def _with_named_maps(candidates: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Each feature map as a number. Its gates tell it apart, also after saving and loading."""
    numbers: dict[FeatureMap, int] = {}
    named = []
    for params in candidates:
        if is_circuit(circuit := params.get("encoding")) and circuit is not None:
            number = numbers.setdefault(FeatureMap.of(circuit), len(numbers) + 1)
            params = {**params, "encoding": f"map {number}"}
        named.append(params)
    return named


def _row_names(candidates: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[str]]:
    """A key and a label for each candidate, from the settings besides copies that vary."""
    candidates = _with_named_maps(candidates)
    names = sorted({name for params in candidates for name in params} - {"n_copies"}, reverse=True)
    names = [name for name in names if len({repr(p.get(name)) for p in candidates}) > 1]
    settings = [[(name, p[name]) for name in names if name in p] for p in candidates]
    labels = [", ".join(_setting(*setting) for setting in row) for row in settings]
    return [repr(row) for row in settings], labels


@dataclass(eq=False)
class TuningDisplay(Display):
    """Held-out scores, with a column for each number of copies and a row for each other setting.

    `scores` is NaN where nothing was tried, and `best` is the winner's row and column. Of the
    default search's ridges, each cell shows the best.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from hqc_qiskit import HelstromClassifierCV
    >>> search = HelstromClassifierCV({"n_copies": [1, 2, 4], "rescale": [0.5, 1.0]})
    >>> TuningDisplay.from_estimator(search.fit(*make_moons(60))).scores.shape
    (2, 3)
    """

    scores: np.ndarray
    n_copies: list[int]
    settings: list[str]
    best: tuple[int, int]
    score_name: str = "Held-out score"

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: "Axes | None" = None) -> Self:
        """Draw a fitted `HelstromClassifierCV`."""
        check_is_fitted(estimator)
        if not hasattr(estimator, "cv_results_"):
            raise TypeError(f"This draws a HelstromClassifierCV, not {type(estimator).__name__}.")
        candidates = estimator.cv_results_["params"]
        if estimator.param_grid is None:
            candidates = [{k: v for k, v in p.items() if k != "alpha"} for p in candidates]
        keys, labels = _row_names(candidates)
        finalists = np.flatnonzero(estimator.cv_results_.get("finalist", []))
        for index in finalists:
            keys[index], labels[index] = f"final {keys[index]}", f"final: {labels[index]}"
        settings = dict(zip(keys, labels, strict=True))
        rows = list(map(list(settings).index, keys))
        copies, columns = np.unique([p.get("n_copies", 1) for p in candidates], return_inverse=True)
        scores = np.full((len(settings), len(copies)), np.nan)
        np.fmax.at(
            scores.ravel(),
            np.multiply(rows, len(copies)) + columns,
            estimator.cv_results_["mean_test_score"],
        )
        best = rows[estimator.best_index_], int(columns[estimator.best_index_])
        default = "soft accuracy"
        if estimator.device is not None or estimator.shots is not None:
            default = "accuracy, weighted by the priors"
        scoring = default if estimator.scoring is None else estimator.scoring
        name = f"Held-out {scoring if isinstance(scoring, str) else 'score'}"
        return cls(scores, copies.tolist(), list(settings.values()), best, name).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        from matplotlib.patches import Rectangle

        image = ax.imshow(self.scores, aspect="auto", cmap="viridis")
        ax.figure.colorbar(image, ax=ax, label=self.score_name)
        ax.set_xticks(range(len(self.n_copies)), map(str, self.n_copies))
        labels = [plain(setting).replace(", ", "\n", 1) for setting in self.settings]
        ax.set_yticks(range(len(labels)), labels, fontsize="small" if len(labels) < 11 else 6)
        ax.set_xlabel("Copies")
        if self.scores.size <= _MOST_LABELLED_CELLS:
            light = np.dot(image.get_clim(), [0.4, 0.6])
            for row, column in np.argwhere(np.isfinite(self.scores)):
                score = self.scores[row, column]
                colour = "black" if score > light else "white"
                ax.text(column, row, f"{score:.3f}", ha="center", va="center", color=colour, size=8)
        corner = self.best[1] - 0.5, self.best[0] - 0.5
        ax.add_patch(
            Rectangle(corner, 1, 1, fill=False, color="red", lw=2, clip_on=False, zorder=3)
        )
