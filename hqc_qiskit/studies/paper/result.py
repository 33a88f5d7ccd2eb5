"""The experiment's figures and tables, from its records."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...estimators.validation import check_parameter, one_of
from .trial import METRICS, Record, measure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# --------------------------------------------------------------------------------------------------
# The paper's three figures. Matplotlib is imported only to draw.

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


# --------------------------------------------------------------------------------------------------
# The tables.

# Means of the same scores in another order may differ in their last bits.
_TIE = 1e-12


@dataclass(frozen=True, repr=False)
class BenchmarkResult:
    """What `run_paper_benchmark` measured.

    A classifier that failed or was skipped on a data set has NaN there, and that set does not
    count in its comparisons.

    Attributes
    ----------
    protocol : str
    records : tuple of Record
        For each data set and classifier, the confusion counts of every split.
    """

    protocol: str
    records: tuple[Record, ...]

    @property
    def datasets(self) -> list[str]:
        """The names of the data sets."""
        return list(dict.fromkeys(record.dataset for record in self.records))

    @property
    def classifiers(self) -> list[str]:
        """The names of the classifiers."""
        return list(dict.fromkeys(record.classifier for record in self.records))

    @property
    def unfinished(self) -> list[Record]:
        """The records of what failed or was skipped, each with its `reason`."""
        return [record for record in self.records if record.status != "finished"]

    def table(self, dataset: str) -> pd.DataFrame:
        """Each classifier's seven measures on one data set, as means over the splits.

        The column "balanced_accuracy_sd" is the standard deviation over the splits.
        """
        check_parameter("dataset", dataset, one_of(*self.datasets))
        rows = {r.classifier: _summarise(r) for r in self.records if r.dataset == dataset}
        return pd.DataFrame(list(rows.values()), index=list(rows), dtype=float)

    def scores(self, metric: str = "balanced_accuracy") -> pd.DataFrame:
        """One measure's mean, with a row per classifier and a column per data set."""
        check_parameter("metric", metric, one_of(*METRICS))
        return pd.DataFrame({name: self.table(name)[metric] for name in self.datasets})

    def deviation(self) -> pd.DataFrame:
        """Balanced accuracy less the mean of all classifiers on the same data set."""
        scores = self.scores()
        return scores - scores.mean()

    def pairwise_wins(self) -> pd.DataFrame:
        """The share of data sets on which the row has a higher balanced accuracy than the column.

        A tie counts as half a win.
        """
        scores = self.scores()
        lead = scores.to_numpy()[:, None] - scores.to_numpy()[None]
        points = (lead > _TIE).sum(axis=2) + (abs(lead) <= _TIE).sum(axis=2) / 2
        meetings = np.isfinite(lead).sum(axis=2)
        np.fill_diagonal(meetings, 0)
        shares = points / np.where(meetings > 0, meetings, np.nan)
        return pd.DataFrame(shares, index=scores.index, columns=scores.index)

    def success_rate(self) -> pd.Series:
        """Each classifier's pairwise wins, averaged over its opponents. The best comes first."""
        rates = self.pairwise_wins().mean(axis=1).round(12)
        return rates.sort_values(ascending=False, kind="stable")

    def summary(self) -> pd.DataFrame:
        """The success rate, the mean balanced accuracy and the number of data sets finished."""
        rates = self.success_rate()
        scores = self.scores().loc[rates.index]
        return pd.DataFrame(
            {
                "success_rate": rates,
                "balanced_accuracy": scores.mean(axis=1),
                "datasets": scores.count(axis=1),
            }
        )

    def to_dict(self) -> dict[str, Any]:
        """The tables and the records, as dictionaries and lists."""
        return {
            "protocol": self.protocol,
            "summary": self.summary().to_dict("index"),
            "pairwise_wins": self.pairwise_wins().to_dict("index"),
            "tables": {name: self.table(name).to_dict("index") for name in self.datasets},
            "records": [asdict(record) for record in self.records],
        }

    def plot_biclusters(self, ax: "Axes | None" = None) -> "Axes":
        """The paper's figure 1: balanced accuracy, with alike rows and alike columns together."""
        return plot_biclusters(self.scores(), ax)

    def plot_deviation(self, ax: "Axes | None" = None) -> "Axes":
        """The paper's figure 2: each classifier's deviation from the data set's mean."""
        return plot_deviation(self.deviation().loc[self.success_rate().index], ax)

    def plot_wins(self, ax: "Axes | None" = None) -> "Axes":
        """The paper's figure 3: how often each classifier beats each other one."""
        order = self.success_rate().index
        return plot_wins(self.pairwise_wins().loc[order, order], ax)

    def __repr__(self) -> str:
        return f"Protocol {self.protocol!r}\n{self.summary().round(3).to_string()}"


def _summarise(record: Record) -> dict[str, float]:
    if record.status != "finished":
        return dict.fromkeys((*METRICS, "balanced_accuracy_sd"), np.nan)
    values = measure(record.counts)
    spread = values["balanced_accuracy"].std(ddof=1) if len(record.counts) > 1 else np.nan
    return {name: values[name].mean() for name in METRICS} | {"balanced_accuracy_sd": spread}
