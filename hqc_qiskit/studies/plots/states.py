"""Pictures of centroids, and of what copies do to them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from ...estimators.validation import distinct_values
from ...maths.linalg import eigvalsh
from ...maths.measurements.measurement import NULL_TOLERANCE
from ..twins import split_pipeline
from .base import Display, measuring_step, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
