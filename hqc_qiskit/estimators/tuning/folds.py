"""Which rows are held out. Equal rows go together, and all learning happens inside a fold."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...maths.centroids.training_set import TrainingSet
from ...maths.linalg import distinct_rows
from ...maths.measurements.ridge import feature_factors
from ...maths.states.encoding import Encoding
from ..recipe import Recipe

Params = dict[str, Any]
Split = tuple[np.ndarray, np.ndarray]

FACTOR_STEPS = 3
_MOST_FACTOR_ROWS = 1000
# A sample keeps this many rows of any class, so that each fold can have one.
_FEWEST_ROWS_A_CLASS = 5


@dataclass(frozen=True)
class Learned:
    """A `rescale` that each fold learns for itself: a factor for each feature, times `size`."""

    steps: int
    size: float = 1.0

    def __mul__(self, factor: float) -> Self:
        return replace(self, size=self.size * factor)


@dataclass(frozen=True)
class Pool:
    """Labelled rows. Equal ones have the same number in `distinct`, whatever their order.

    `origins` are the rows' positions in the user's X.
    """

    data: TrainingSet
    distinct: np.ndarray
    origins: np.ndarray

    @classmethod
    def of(cls, data: TrainingSet, origins: np.ndarray | None = None) -> Self:
        # Adding 0 turns −0.0 into 0.0.
        distinct = distinct_rows(np.asarray(data.X) + 0.0)[1]
        return cls(data, distinct, np.arange(len(distinct)) if origins is None else origins)

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each distinct row in each class."""
        n_classes = self.data.n_classes
        cells, size = self.distinct * n_classes + self.data.labels, self.distinct.max() + 1
        return 1.0 * np.bincount(cells, self.data.weights, size * n_classes).reshape(size, -1)

    @cached_property
    def first(self) -> np.ndarray:
        """Where each distinct row first stands."""
        return np.unique(self.distinct, return_index=True)[1]

    def __len__(self) -> int:
        return len(self.weights)

    def merged(self, rows: np.ndarray) -> tuple[TrainingSet, np.ndarray]:
        """`rows` with equal ones of a class as one heavier row, and each one's place there."""
        X, labels, weights, n_classes = self.data
        cells = self.distinct[rows] * n_classes + labels[rows]
        _, first, places = np.unique(cells, return_index=True, return_inverse=True)
        totals = 1.0 * np.bincount(places, None if weights is None else weights[rows])
        return TrainingSet(X[rows[first]], labels[rows[first]], totals, n_classes), places

    def _strata(self) -> list[np.ndarray]:
        """The distinct rows, shuffled, by the class of which they have the largest share."""
        rng, strata = np.random.default_rng(0), (self.weights / self.weights.sum(axis=0)).argmax(1)
        return [rng.permutation(np.flatnonzero(strata == c)) for c in range(self.data.n_classes)]

    def sample(self, max_rows: int | None) -> "Pool":
        """About so many distinct rows. A rare class gets more than its share, at a lower weight."""
        if max_rows is None or len(self) <= max_rows:
            return self
        X, labels, weights, n_classes = self.data
        least = max(_FEWEST_ROWS_A_CLASS, max_rows // (5 * n_classes))
        parts = [s[: max(least, round(len(s) * max_rows / len(self)))] for s in self._strata()]
        heaviest = self.weights.argmax(axis=0)
        lacking = ~self.weights[np.concatenate(parts)].any(axis=0)
        rows = np.flatnonzero(np.isin(self.distinct, np.concatenate([*parts, heaviest[lacking]])))
        weights = np.ones(len(rows)) if weights is None else weights[rows]
        gains = self.data.class_totals() / np.bincount(labels[rows], weights)
        data = TrainingSet(X[rows], labels[rows], weights * gains[labels[rows]], n_classes)
        return Pool(
            data, np.unique(self.distinct[rows], return_inverse=True)[1], self.origins[rows]
        )

    def splits_by(self, fold_of: np.ndarray) -> Iterator[Split]:
        """The splits for a fold's number for each distinct row. Those with −1 always train."""
        for fold in range(fold_of.max() + 1):
            held = fold_of[self.distinct] == fold
            yield np.flatnonzero(~held), np.flatnonzero(held)

    @property
    def alone(self) -> np.ndarray:
        """Whether each distinct row is the only one of some class."""
        return self.weights @ (np.count_nonzero(self.weights, axis=0) == 1) > 0

    def stratified(self, n_folds: int) -> Iterator[Split]:
        """Shuffled, stratified folds. A row that is alone in its class is never held out."""
        dealt, fold_of = np.concatenate(self._strata()), np.full(len(self), -1)
        dealt = dealt[~self.alone[dealt]]
        fold_of[dealt] = np.arange(len(dealt)) % n_folds
        return self.splits_by(fold_of)

    def split_distinct(self, cv: Any) -> Iterator[Split]:
        """The splits that `cv` makes of the distinct rows, in the order in which they stand."""
        first, fold_of = np.sort(self.first), np.full(len(self), -1)
        for fold, (_, test) in enumerate(cv.split(first, self.data.labels[first])):
            fold_of[self.distinct[first[test]]] = fold
        return self.splits_by(fold_of)

    def restricted(self, splits: Iterable[Split], n_given: int) -> Iterator[Split]:
        """Splits of the user's X. Equal rows on both sides stay on the side of their first."""
        for train, test in splits:
            sides = np.zeros((2, n_given), dtype=np.intp)
            for side, rows in zip(sides, (train, test), strict=True):
                np.add.at(side, rows, 1)
            trains, tests = sides[:, self.origins]
            used = np.flatnonzero(trains + tests)[::-1]
            is_held = np.zeros(len(self), dtype=bool)
            is_held[self.distinct[used]] = tests[used] > 0
            held, rows = is_held[self.distinct], np.arange(len(self.distinct))
            yield rows.repeat(trains * ~held), rows.repeat(tests * held)


def encoding_key(recipe: Recipe) -> Hashable:
    """Equal for recipes that encode rows alike. A feature map is known by its identity."""
    encoding = recipe.encoding if isinstance(recipe.encoding, str) else id(recipe.encoding)
    scales = tuple(np.ravel(recipe.rescale).tolist()), np.ndim(recipe.rescale)
    return encoding, recipe.standardize, scales, recipe.n_components


@dataclass(frozen=True)
class Fold:
    """Rows of a pool to learn from, and rows to score."""

    pool: Pool
    train_rows: np.ndarray
    test_rows: np.ndarray
    _encoders: dict[Hashable, Encoding] = field(default_factory=dict)

    @cached_property
    def seen(self) -> np.ndarray:
        """The classes that have training rows."""
        return np.unique(self.pool.data.labels[self.train_rows])

    @cached_property
    def train(self) -> TrainingSet:
        """The training rows, whose labels count through the classes that are `seen`."""
        rows = self.pool.merged(self.train_rows)[0]
        labels = np.searchsorted(self.seen, rows.labels)
        return rows._replace(labels=labels, n_classes=len(self.seen))

    @cached_property
    def _test(self) -> tuple[TrainingSet, np.ndarray]:
        return self.pool.merged(self.test_rows)

    @property
    def test(self) -> TrainingSet:
        return self._test[0]

    @property
    def test_places(self) -> np.ndarray:
        """The place in `test` of each of `test_rows`."""
        return self._test[1]

    @cached_property
    def _factors(self) -> list[np.ndarray]:
        return feature_factors(Pool.of(self.train).sample(_MOST_FACTOR_ROWS).data, FACTOR_STEPS)

    def resolved(self, params: Params) -> Params:
        """`params` with numbers in place of a `rescale` that is to be learned."""
        if not isinstance(rescale := params.get("rescale"), Learned):
            return params
        factors = rescale.size * self._factors[rescale.steps - 1]
        return params | {"rescale": tuple(factors.tolist())}

    def encoder(self, recipe: Recipe) -> Encoding:
        if (key := encoding_key(recipe)) not in self._encoders:
            self._encoders[key] = recipe.fit_encoder(self.train)
        return self._encoders[key]


def whole(pool: Pool) -> Fold:
    """All rows on both sides: for the final fit, and for leave-one-out where nothing is scaled."""
    rows = np.arange(len(pool.distinct))
    return Fold(pool, rows, rows)
