"""The experiment's tables, from its records."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...estimators.validation import check_parameter, one_of
from . import figures
from .metrics import METRICS, measure
from .record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
        return figures.plot_biclusters(self.scores(), ax)

    def plot_deviation(self, ax: "Axes | None" = None) -> "Axes":
        """The paper's figure 2: each classifier's deviation from the data set's mean."""
        return figures.plot_deviation(self.deviation().loc[self.success_rate().index], ax)

    def plot_wins(self, ax: "Axes | None" = None) -> "Axes":
        """The paper's figure 3: how often each classifier beats each other one."""
        order = self.success_rate().index
        return figures.plot_wins(self.pairwise_wins().loc[order, order], ax)

    def __repr__(self) -> str:
        return f"Protocol {self.protocol!r}\n{self.summary().round(3).to_string()}"


def _summarise(record: Record) -> dict[str, float]:
    if record.status != "finished":
        return dict.fromkeys((*METRICS, "balanced_accuracy_sd"), np.nan)
    values = measure(record.counts)
    spread = values["balanced_accuracy"].std(ddof=1) if len(record.counts) > 1 else np.nan
    return {name: values[name].mean() for name in METRICS} | {"balanced_accuracy_sd": spread}
