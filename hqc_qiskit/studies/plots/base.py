"""What the displays share."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plain(text: Any) -> str:
    """Users' text, such that Matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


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
