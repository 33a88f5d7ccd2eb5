"""Labelled rows."""

from typing import NamedTuple

import numpy as np

from ..linalg import distinct_rows


class TrainingSet(NamedTuple):
    """Validated rows, their class indices, and their positive weights unless all are equal."""

    X: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None
    n_classes: int

    def class_totals(self) -> np.ndarray:
        return np.bincount(self.labels, self.weights, self.n_classes).astype(float)

    def balanced_weights(self) -> np.ndarray:
        """Each row's share of its class."""
        return (1 if self.weights is None else self.weights) / self.class_totals()[self.labels]

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct rows, and the share that each has of each class, (rows, classes)."""
        rows, index = distinct_rows(self.X)
        cells = index * self.n_classes + self.labels
        totals = np.bincount(cells, self.weights, len(rows) * self.n_classes)
        return rows, totals.reshape(len(rows), -1) / self.class_totals()

    def count_distinct(self, enough: int) -> int:
        """How many rows differ. Once `enough` do, all are taken to, which spares sorting them."""
        head = self.X[: 4 * enough]
        found = len(distinct_rows(head)[0])
        if len(head) == len(self.X):
            return found
        return len(self.X) if found >= enough else len(distinct_rows(self.X)[0])
