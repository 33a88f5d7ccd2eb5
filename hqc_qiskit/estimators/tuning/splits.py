"""Which rows the search trains on, and which it holds out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.model_selection import LeaveOneOut

from ...maths.centroids.training_set import TrainingSet

Split = tuple[np.ndarray, np.ndarray]

# A sample keeps this many rows of any class, so that each fold can have one.
_FEWEST_ROWS_A_CLASS = 5


def take_rows(data: TrainingSet, rows: np.ndarray) -> TrainingSet:
    weights = None if data.weights is None else data.weights[rows]
    return TrainingSet(data.X[rows], data.labels[rows], weights, data.n_classes)


def _shuffled_classes(data: TrainingSet) -> list[np.ndarray]:
    """Each class's rows in an order that is the same every time, since files are often sorted."""
    rng = np.random.default_rng(0)
    return [rng.permutation(np.flatnonzero(data.labels == c)) for c in range(data.n_classes)]


def sample_rows(data: TrainingSet, max_rows: int | None) -> np.ndarray:
    """About `max_rows` rows in the classes' proportions, but enough of a rare class to score it."""
    if max_rows is None or len(data.X) <= max_rows:
        return np.arange(len(data.X))
    least = max(_FEWEST_ROWS_A_CLASS, max_rows // (5 * data.n_classes))
    share = max_rows / len(data.X)
    parts = [rows[: max(least, round(share * len(rows)))] for rows in _shuffled_classes(data)]
    return np.sort(np.concatenate(parts))


def stratified_folds(data: TrainingSet, n_folds: int) -> list[Split]:
    """Folds that train on every class. A row that is alone in its class is never held out."""
    fold_of = np.full(len(data.X), -1)
    shared = [rows for rows in _shuffled_classes(data) if len(rows) > 1]
    if not shared:
        everything = np.arange(len(data.X))
        return [(everything, everything)]
    dealt = np.concatenate(shared)
    fold_of[dealt] = np.arange(len(dealt)) % n_folds
    folds = range(fold_of.max() + 1)
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in folds]


@dataclass(frozen=True)
class Splitter:
    """Samples and splits of `data`, which are the rows `kept` of the user's X, y and groups."""

    data: TrainingSet
    max_rows: int | None
    cv: Any
    arguments: tuple[Any, np.ndarray, Any]
    kept: np.ndarray

    @property
    def allows_shortcut(self) -> bool:
        return self.cv is None or isinstance(self.cv, LeaveOneOut)

    @cached_property
    def _sample(self) -> np.ndarray:
        return sample_rows(self.data, self.max_rows)

    @cached_property
    def rows(self) -> TrainingSet:
        return take_rows(self.data, self._sample)

    def splits(self, n_folds: int) -> list[Split]:
        """Those of `cv` as positions among `rows`, or else `n_folds` stratified ones."""
        if self.cv is None:
            return stratified_folds(self.rows, n_folds)
        position = np.full(len(self.arguments[1]), -1)
        position[self.kept[self._sample]] = np.arange(len(self._sample))
        splits = []
        for split in self.cv.split(*self.arguments):
            train, test = (position[rows][position[rows] >= 0] for rows in split)
            if len(train) and len(test):
                splits.append((train, test))
        if not splits:
            raise ValueError("cv gives no split with both training and test rows.")
        return splits

    def enlarged(self, factor: int) -> Self:
        """For a larger sample, and for candidates that could not afford to leave each row out."""
        cv = None if self.allows_shortcut else self.cv
        return replace(self, max_rows=self.max_rows and factor * self.max_rows, cv=cv)
