"""The counts of a run, with their intervals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from ..maths.statistics.readout import undilute


@dataclass(frozen=True, eq=False)
class Samples:
    """How often the shots of each row voted for each class.

    Attributes
    ----------
    counts : ndarray of shape (rows, classes)
    classes : ndarray of shape (classes,)
    looks : int
        The planned rounds, which is 1 without `confidence` or `total_shots`.
    dilution : float
        The share of votes that readout mitigation cast at random. `proba` and the intervals
        leave them out.
    """

    counts: np.ndarray
    classes: np.ndarray
    looks: int = 1
    dilution: float = 0.0

    @property
    def shots(self) -> np.ndarray:
        """The shots that each row got."""
        return self.counts.sum(axis=1)

    @property
    def labels(self) -> np.ndarray:
        """The class with most votes in each row. A tie goes to the first."""
        return self.classes[self.counts.argmax(axis=1)]

    @property
    def proba(self) -> np.ndarray:
        """The estimated class probabilities."""
        shares = undilute(self.counts / self.shots[:, None], self.dilution, len(self.classes))
        return shares / shares.sum(axis=1, keepdims=True)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper Clopper–Pearson bounds on each probability, each (rows, classes).

        The risk is divided among the planned looks, so they hold wherever a row stopped.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level!r}.")
        tail = (1 - level) / (2 * self.looks)
        others = self.shots[:, None] - self.counts

        def lower(hits: np.ndarray, misses: np.ndarray) -> np.ndarray:
            return np.where(hits > 0, betaincinv(np.maximum(hits, 1), misses + 1, tail), 0.0)

        low, high = lower(self.counts, others), 1 - lower(others, self.counts)
        n_classes = len(self.classes)
        return undilute(low, self.dilution, n_classes), undilute(high, self.dilution, n_classes)
