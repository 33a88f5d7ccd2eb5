"""The paper's three figures. Matplotlib is imported only to draw."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CLUSTERS = 3


def plot_biclusters(scores: pd.DataFrame, ax: "Axes | None") -> "Axes":
    """Draw `scores` with rows and columns each clustered, and lines between the clusters."""
    # Only for ordering, a missing score stands at its data set's mean.
    complete = scores.fillna(scores.mean()).fillna(0.5).to_numpy()
    (rows, row_edges), (columns, column_edges) = _cluster(complete), _cluster(complete.T)
    ax = _heat_map(
        100 * scores.iloc[rows, columns], ax, "viridis", (50, 100), "Balanced accuracy (%)"
    )
    for edge in row_edges:
        ax.axhline(edge, color="white", linewidth=3)
    for edge in column_edges:
        ax.axvline(edge, color="white", linewidth=3)
    return ax


def plot_deviation(deviation: pd.DataFrame, ax: "Axes | None") -> "Axes":
    """Draw deviations from each data set's mean, in percentage points."""
    title = "Balanced accuracy less the data set's mean (points)"
    return _heat_map(100 * deviation, ax, "RdBu", (-20, 20), title)


def plot_wins(wins: pd.DataFrame, ax: "Axes | None") -> "Axes":
    """Draw the share of data sets on which each row beats each column."""
    title = "Data sets on which the row beats the column (%)"
    return _heat_map(100 * wins, ax, "RdBu", (0, 100), title)


def figure_size(n_rows: int, n_columns: int) -> tuple[float, float]:
    """Return the inches that keep a heat map's cells and names legible."""
    return max(6.0, 3 + 0.42 * n_columns), max(3.5, 2.2 + 0.3 * n_rows)


def _cluster(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an order of the points by Ward's linkage, and where its clusters meet."""
    from scipy.cluster.hierarchy import fcluster, leaves_list, linkage
    from scipy.spatial.distance import pdist

    if len(points) <= _CLUSTERS:
        return np.arange(len(points)), np.empty(0)
    tree = linkage(pdist(points), "ward", optimal_ordering=True)
    order = leaves_list(tree)
    clusters = fcluster(tree, _CLUSTERS, "maxclust")[order]
    return order, np.flatnonzero(np.diff(clusters)) + 0.5


def _heat_map(
    table: pd.DataFrame, ax: "Axes | None", colours: str, limits: tuple[int, int], title: str
) -> "Axes":
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=figure_size(*table.shape), layout="constrained")[1]
    values = table.to_numpy()
    image = ax.imshow(values, cmap=colours, vmin=limits[0], vmax=limits[1], aspect="auto")
    ax.set_facecolor("0.8")
    ax.set_xticks(range(table.shape[1]), table.columns, parse_math=False)
    ax.set_yticks(range(table.shape[0]), table.index, parse_math=False)
    for label in ax.get_xticklabels():
        label.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")
    brightness = image.to_rgba(values)[..., :3] @ [0.3, 0.59, 0.11]
    for row, column in np.argwhere(np.isfinite(values)):
        colour = "black" if brightness[row, column] > 0.5 else "white"
        text = f"{values[row, column]:z.0f}"
        ax.text(column, row, text, color=colour, fontsize=8, ha="center", va="center")
    ax.set_title(title)
    ax.figure.colorbar(image, ax=ax, fraction=0.04, pad=0.02)
    return ax
