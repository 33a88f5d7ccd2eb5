"""Which rows the search trains on, and which it holds out."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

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


def given_splits(cv: Any, X: Any, y: np.ndarray, groups: Any, used: np.ndarray) -> list[Split]:
    """The splits of `cv`, cut down to the rows `used` and given as positions among those."""
    position = np.full(len(y), -1)
    position[used] = np.arange(len(used))
    splits = []
    for split in check_cv(cv, y, classifier=True).split(X, y, groups):
        train, test = (position[rows][position[rows] >= 0] for rows in split)
        if len(train) and len(test):
            splits.append((train, test))
    if not splits:
        raise ValueError("cv gives no split with both training and test rows.")
    return splits
