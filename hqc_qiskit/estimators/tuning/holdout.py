"""Held-out rows: the folds, what a candidate answers in them, and the scores of those answers."""

import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object

from ...maths.centroids import KernelEnsemble, TrainingSet
from ...maths.encoding import Encoding
from ...maths.linalg import distinct_rows
from ...maths.measurements.kinds import RIDGE
from ...maths.measurements.leave_one_out import RESOLUTION, LabelledStates, left_out_values
from ...maths.measurements.measurement import Goal
from ...maths.measurements.ridge import (
    KernelMeasurement,
    Regression,
    feature_factors,
    largest_scale,
)
from ...maths.shots import flip_probability
from ...maths.states import copies_of
from ..base import Recipe
from ..exact import HelstromClassifier, measure_rows
from ..validation import check_parameters, check_training_set, is_precomputed

# --------------------------------------------------------------------------------------------------
# Which rows are held out. Equal rows go together, and all learning happens inside a fold.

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
    def of(
        cls, data: TrainingSet, origins: np.ndarray | None = None, *, states: bool = False
    ) -> Self:
        # Taking out a state's phase leaves rounding errors, and adding 0 turns −0.0 into 0.0.
        rows = np.asarray(data.X)
        distinct = distinct_rows((rows.round(9) if states else rows) + 0.0)[1]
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
        if np.bincount(self.data.labels[first]).max() < getattr(cv, "n_splits", 0):
            return self.stratified(cv.n_splits)
        for fold, (_, test) in enumerate(cv.split(first, self.data.labels[first])):
            fold_of[self.distinct[first[test]]] = fold
        return self.splits_by(fold_of)

    def restricted(self, splits: list[Split], n_given: int) -> Iterator[Split]:
        """Splits of the user's X. Equal rows on both sides are tested in one, drawn by lot."""

        def counts(rows: np.ndarray) -> np.ndarray:
            return np.bincount(np.arange(n_given)[rows], minlength=n_given)[self.origins]

        rng, lots, turn = np.random.default_rng(0), np.zeros(len(self)), np.zeros(len(self))
        for number, (_, test) in enumerate(splits):
            drawn = rng.random(len(self)) * (np.bincount(self.distinct, counts(test)) > 0)
            turn[drawn > lots], lots = number, np.maximum(lots, drawn)
        for number, (train, test) in enumerate(splits):
            trains, tests, rows = counts(train), counts(test), np.arange(len(self.distinct))
            untrained = np.bincount(self.distinct, trains) == 0
            held = (untrained | (turn == number) & (lots > 0))[self.distinct]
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
    def test(self) -> TrainingSet:
        return self.pool.merged(self.test_rows)[0]

    @cached_property
    def test_places(self) -> np.ndarray:
        """The place in `test` of each of `test_rows`."""
        return self.pool.merged(self.test_rows)[1]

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


# --------------------------------------------------------------------------------------------------
# What the exact classifier answers for held-out rows: after a fit, or by leave-one-out.

# Leave-one-out learns a scaling this many times, each time without the rows that it then scores.
_SCALING_FOLDS = 5


class Candidate(NamedTuple):
    """An estimator's parameters, and the recipe among them."""

    params: Params
    recipe: Recipe


class Answer(NamedTuple):
    """The held-out rows' probabilities less 1/classes are `values` times `scale()`.

    The ridge measurement's scale costs more than its fit, and most scores do not need it.
    """

    values: np.ndarray
    scale: Callable[[], float] = partial(float, 1)


# (candidates that encode rows alike, a fold, the positions of its classes among those that the
# priors list) -> each candidate's answer
Trial = Callable[[list[Candidate], Fold, np.ndarray], Iterator[Answer]]


def _alike(family: list[Candidate], n_classes: int) -> Iterator[list[Recipe]]:
    """Runs of recipes with the same ensemble and priors."""
    runs = groupby((c.recipe for c in family), lambda r: (r.solver_for(n_classes), str(r.priors)))
    return (list(recipes) for _, recipes in runs)


def _scale_of(measurement: KernelMeasurement, columns: slice) -> float:
    coefficients, intercepts = measurement.coefficients[:, columns], measurement.intercepts[columns]
    return largest_scale(replace(measurement, coefficients=coefficients, intercepts=intercepts))


def exact_trial(family: list[Candidate], fold: Fold, present: np.ndarray) -> Iterator[Answer]:
    """What `HelstromClassifier` answers after a fit on the fold's training rows."""
    train, encoder = fold.train, fold.encoder(family[0].recipe)
    for recipes in _alike(family, train.n_classes):
        ensemble = recipes[0].solve(train, encoder).ensemble
        if not isinstance(ensemble, KernelEnsemble):
            for recipe in recipes:
                found = recipe.kind(train.n_classes).fit(ensemble, recipe.goal(train, present))
                yield Answer(measure_rows(found.measurement, encoder, fold.test.X))
            continue
        regression = Regression(ensemble, recipes[0].goal(train, present).priors)
        together = regression.solve(*(float(recipe.alpha) for recipe in recipes))
        values = measure_rows(together, encoder, fold.test.X)
        for start in range(0, values.shape[1], train.n_classes):
            columns = slice(start, start + train.n_classes)
            yield Answer(values[:, columns], cache(partial(_scale_of, together, columns)))


def obstacle(recipe: Recipe, pool: Pool) -> str | None:
    """Why the leave-one-out shortcut does not apply, if it does not."""
    n_classes = pool.data.n_classes
    kind = recipe.kind(n_classes)
    if kind.left_out is None:
        return f"the {kind.name} measurement has none"
    if n_classes != 2 and kind is not RIDGE:
        return f"the {kind.name} measurement's needs two classes, and y has {n_classes}"
    if recipe.max_rank is not None:
        return "under max_rank the basis would depend on the row left out"
    if len(pool.data.X.shape) > 2:
        return "it needs pure states, and the rows are density matrices"
    if pool.alone.any():
        return "a class has only one row, or only equal ones, and would vanish with it"
    return None


def left_out_folds(pool: Pool, *, scaled: bool) -> list[Fold]:
    """The folds for `left_out_trial`. Their training rows serve only to learn the scaling."""
    if not scaled:
        return [whole(pool)]
    # In stratified folds, the labels of a row's fellows would tell its own.
    fold_of = np.random.default_rng(0).permutation(len(pool)) % _SCALING_FOLDS
    return [Fold(pool, *split) for split in pool.splits_by(fold_of)]


def left_out_trial(family: list[Candidate], fold: Fold, present: np.ndarray) -> Iterator[Answer]:
    """What each test row gets from the measurement of all rows that differ from it."""
    pool, encoder = fold.pool, fold.encoder(family[0].recipe)
    vectors, data = encoder(pool.data.X[pool.first]), pool.data
    rows = np.empty(len(fold.test.labels), dtype=np.intp)
    rows[fold.test_places] = pool.distinct[fold.test_rows]
    for recipes in _alike(family, data.n_classes):
        shares = pool.weights / pool.weights.sum(axis=0)
        solver = recipes[0].solver_for(data.n_classes)
        ensemble = solver.solve(copies_of(vectors, solver.n_copies), shares).ensemble
        states = LabelledStates(vectors, pool.weights, ensemble)
        for recipe in recipes:
            kind, goal = recipe.kind(data.n_classes), recipe.goal(data, present)
            assert kind.left_out is not None
            empirical = isinstance(recipe.priors, str) and recipe.priors == "empirical"
            wanted, places = np.unique(rows, return_inverse=True)
            values = left_out_values(states, wanted, kind.left_out, goal, empirical=empirical)[
                places
            ]
            if isinstance(ensemble, KernelEnsemble):
                yield Answer(values, cache(partial(_scale_on_all, ensemble, goal)))
            else:
                yield Answer(values)


def _scale_on_all(ensemble: KernelEnsemble, goal: Goal) -> float:
    return largest_scale(Regression(ensemble, goal.priors).solve(goal.alpha))


def leave_one_out_decision(estimator: HelstromClassifier, X: ArrayLike, y: ArrayLike) -> np.ndarray:
    """Each row's decision value under a fit on all other rows, without a fit for each row.

    Leaving a row out changes its centroid by a term of rank one, so one decomposition per class
    serves all rows. Equal rows are left out together. With `standardize=False` the result is that
    of refitting, to about 1e-6. A scaling is learned five times, each time without the fifth of the
    rows that it then serves. The ridge measurement keeps the factor t of its fit on all rows, and
    the others return values below 1e-7 in size as 0.

    Parameters
    ----------
    estimator : HelstromClassifier
        Gives the parameters. It need not be fitted, and is not changed. `max_rank` must be None,
        and the measurement is not the margin one.
    X : array of shape (n_rows, n_features)
        Or pure states, with `encoding="precomputed"`.
    y : array of shape (n_rows,)
        Two classes, or any number for the ridge measurement, of at least two different rows each.

    Returns
    -------
    ndarray of shape (n_rows,), or (n_rows, n_classes) for more than two classes
        As from `decision_function`.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [6], [7], [9]], [0, 0, 0, 1, 1, 1]
    >>> leave_one_out_decision(HelstromClassifier(rescale=0.5), X, y) > 0
    array([False, False, False,  True,  True,  True])
    """
    advice = "Use sklearn.model_selection.cross_val_predict, which refits."
    if not isinstance(estimator, HelstromClassifier):
        raise TypeError(
            f"leave_one_out_decision takes a HelstromClassifier, not {type(estimator).__name__}. "
            f"{advice}"
        )
    check_parameters(estimator)
    data, classes, present = check_training_set(
        HelstromClassifier(), X, y, encoding=estimator.encoding
    )
    recipe = Recipe.of(vars(estimator), classes)
    pool = Pool.of(data, states=is_precomputed(estimator.encoding))
    if reason := obstacle(recipe, pool):
        raise ValueError(f"The leave-one-out shortcut does not apply: {reason}. {advice}")
    decision_values = np.empty((len(data.labels), len(classes)))
    for fold in left_out_folds(pool, scaled=recipe.learns_scaling):
        [(values, scale)] = left_out_trial([Candidate({}, recipe)], fold, present)
        decision_values[fold.test_rows] = scale() * values[fold.test_places]
    return decision_values[:, 1] - decision_values[:, 0] if len(classes) == 2 else decision_values


# --------------------------------------------------------------------------------------------------
# From the answers for held-out rows to one number.

Scoring = str | Callable[..., float] | None

# A user's scorer is averaged over this many draws of the shots.
_DRAWS = 8


@dataclass(frozen=True)
class HeldOut:
    """The test rows of folds that are scored as one. Each class weighs as much as its prior."""

    folds: list[Fold]
    priors: np.ndarray

    @cached_property
    def labels(self) -> np.ndarray:
        return np.concatenate([fold.test.labels for fold in self.folds])

    @cached_property
    def shares(self) -> np.ndarray:
        weights = np.concatenate([np.asarray(fold.test.weights) for fold in self.folds])
        shares = weights * self.priors[self.labels] / np.bincount(self.labels, weights)[self.labels]
        return shares / (shares.sum() or 1)

    @cached_property
    def is_own(self) -> np.ndarray:
        return self.labels[:, None] == np.arange(len(self.priors))


# (one answer for each fold, those folds) -> a score, the higher the better
Score = Callable[[Sequence[Answer], HeldOut], float]


def _chances(decision_values: np.ndarray) -> np.ndarray:
    proba = np.clip(decision_values + 1 / decision_values.shape[1], 0, 1)
    return proba / proba.sum(axis=1, keepdims=True)


def soft_accuracy(answers: Sequence[Answer], rows: HeldOut) -> float:
    """An accuracy with partial credit: the mean of Φ(gap / typical gap).

    A row's gap is its own class's probability less the largest other one. Counting hits instead
    lets a few rows near the boundary pick the winner.
    """
    values = np.concatenate([answer.values for answer in answers])
    gaps = values[rows.is_own] - np.where(rows.is_own, -np.inf, values).max(axis=1)
    return float(rows.shares @ ndtr(gaps / np.hypot(rows.shares @ np.abs(gaps), RESOLUTION)))


def expected_accuracy(shots: int, answers: Sequence[Answer], rows: HeldOut) -> float:
    """The accuracy that a majority of `shots` shots has on average."""
    chances = _chances(np.concatenate([values * scale() for values, scale in answers]))
    return 1 - float(rows.shares @ flip_probability(chances, shots, labels=rows.labels))


class HeldOutAnswers(ClassifierMixin, BaseEstimator):
    """What a scorer sees in place of a classifier: it answers with the held-out values."""

    def __init__(self, answers: list[Answer], classes: np.ndarray) -> None:
        self.answers = answers
        self.classes = classes
        self.classes_ = classes

    def _decision_values(self) -> np.ndarray:
        return np.concatenate([values * scale() for values, scale in self.answers])

    def predict(self, X: Any) -> np.ndarray:
        return self.classes[np.concatenate([values.argmax(axis=1) for values, _ in self.answers])]

    def predict_proba(self, X: Any) -> np.ndarray:
        return _chances(self._decision_values())

    def decision_function(self, X: Any) -> np.ndarray:
        decision_values = self._decision_values()
        return (
            decision_values[:, 1] - decision_values[:, 0]
            if len(self.classes) == 2
            else decision_values
        )


def _takes_weights(scorer: Callable[..., float]) -> bool:
    """Whether `GridSearchCV` would hand `sample_weight` to it."""
    if get_config()["enable_metadata_routing"]:
        calls = MethodMapping().add(caller="fit", callee="score")
        router = MetadataRouter("HelstromClassifierCV").add(scorer=scorer, method_mapping=calls)
        return bool(router.route_params(caller="fit", params={"sample_weight": 1}).scorer.score)
    if hasattr(scorer, "get_metadata_routing"):
        return "sample_weight" in get_routing_for_object(scorer).score.requests
    return "sample_weight" in inspect.signature(scorer).parameters


class UsersScore:
    """A scikit-learn scorer, which gets the rows and the weights as the user gave them."""

    def __init__(
        self, scoring: Scoring, classes: np.ndarray, weights: np.ndarray | None, shots: int | None
    ) -> None:
        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(
                f"scoring must be one scorer's name, a callable or None, not {scoring!r}."
            )
        self._scorer, self._classes, self._shots = get_scorer(scoring), classes, shots
        self._weights = weights if weights is not None and _takes_weights(self._scorer) else None

    def _drawn(self, answer: Answer, rng: np.random.Generator) -> Answer:
        counts = rng.multinomial(self._shots or 1, _chances(answer.values * answer.scale()))
        return Answer(counts / counts[0].sum() - 1 / len(self._classes))

    def __call__(self, answers: Sequence[Answer], rows: HeldOut) -> float:
        pool, members = rows.folds[0].pool, np.concatenate([f.test_rows for f in rows.folds])
        X, y = pool.data.X[members], self._classes[pool.data.labels[members]]
        weights = self._weights
        given = {} if weights is None else {"sample_weight": weights[pool.origins[members]]}
        pairs = zip(answers, rows.folds, strict=True)
        draws = [[Answer(values[fold.test_places], scale) for (values, scale), fold in pairs]]
        if self._shots:
            rng = np.random.default_rng(0)
            draws = [[self._drawn(answer, rng) for answer in draws[0]] for _ in range(_DRAWS)]
        models = (HeldOutAnswers(draw, self._classes) for draw in draws)
        return float(np.mean([self._scorer(model, X, y, **given) for model in models]))
