"""Labelled rows."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, take_rows
from ..linalg import distinct_rows


class TrainingSet(NamedTuple):
    """Validated rows, their class indices, and their positive weights unless all are equal."""

    X: Array
    labels: np.ndarray
    weights: np.ndarray | None
    n_classes: int

    def class_totals(self) -> np.ndarray:
        return np.bincount(self.labels, self.weights, self.n_classes).astype(float)

    def balanced_weights(self) -> np.ndarray:
        """Each row's share of its class."""
        return (1 if self.weights is None else self.weights) / self.class_totals()[self.labels]

    def merged(self) -> tuple[Array, np.ndarray]:
        """The distinct rows, and the share that each has of each class, (rows, classes)."""
        rows, index = distinct_rows(self.X)
        cells = index * self.n_classes + self.labels
        totals = np.bincount(cells, self.weights, rows.shape[0] * self.n_classes)
        return rows, totals.reshape(-1, self.n_classes) / self.class_totals()

    def count_distinct(self, enough: int) -> int:
        """How many rows differ. Once `enough` do, all are taken to, which spares sorting them."""
        n_rows = len(self.labels)
        head = take_rows(self.X, np.arange(min(n_rows, 4 * enough)))
        found = distinct_rows(head)[0].shape[0]
        if head.shape[0] == n_rows:
            return found
        return n_rows if found >= enough else distinct_rows(self.X)[0].shape[0]
