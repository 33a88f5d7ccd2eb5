"""What the displays share."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ...estimators.base import MeasuringClassifier

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plain(text: Any) -> str:
    """Users' text, such that Matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def measuring_step(estimator: Any, rows: Any = None) -> tuple[Any, Any]:
    """The classifier inside fitted searches and pipelines, and `rows` as they reach it."""
    check_is_fitted(estimator)
    if hasattr(estimator, "best_estimator_"):
        return measuring_step(estimator.best_estimator_, rows)
    if isinstance(estimator, Pipeline):
        if rows is not None and len(estimator) > 1:
            rows = estimator[:-1].transform(rows)
        return measuring_step(estimator[-1], rows)
    if not isinstance(estimator, MeasuringClassifier):
        raise TypeError(f"This needs a Helstrom classifier, not a {type(estimator).__name__}.")
    return estimator, rows


class Display(ABC):
    """Data that can be drawn. After `plot` it has `ax_` and `figure_`."""

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        if ax is None:
            import matplotlib.pyplot as plt

            _, ax = plt.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax)
        return self

    @abstractmethod
    def _draw(self, ax: "Axes") -> None: ...
