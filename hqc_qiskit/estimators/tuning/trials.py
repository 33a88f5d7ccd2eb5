"""What the exact classifier answers for held-out rows: after a fit, or by leave-one-out."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...maths.centroids.ensemble import KernelEnsemble
from ...maths.measurements.kinds import RIDGE
from ...maths.measurements.leave_one_out import LabelledStates, left_out_leads
from ...maths.measurements.measurement import Goal
from ...maths.measurements.ridge import KernelMeasurement, Regression, largest_scale
from ...maths.states.states import copies_of
from ..exact import HelstromClassifier, measure_rows
from ..recipe import Recipe
from ..validation import check_parameters, check_training_set
from .folds import Fold, Params, Pool, whole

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
            values = left_out_leads(states, wanted, kind.left_out, goal, empirical=empirical)[
                places
            ]
            if isinstance(ensemble, KernelEnsemble):
                yield Answer(values, cache(partial(_scale_on_all, ensemble, goal)))
            else:
                yield Answer(values)


def _scale_on_all(ensemble: KernelEnsemble, goal: Goal) -> float:
    return largest_scale(Regression(ensemble, goal.priors).solve(goal.alpha))


def leave_one_out_decision(estimator: HelstromClassifier, X: ArrayLike, y: ArrayLike) -> np.ndarray:
    """Each row's decision value under a fit on all other rows, for the price of a few fits.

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
    pool, recipe = Pool.of(data), Recipe.of(vars(estimator), classes)
    if reason := obstacle(recipe, pool):
        raise ValueError(f"The leave-one-out shortcut does not apply: {reason}. {advice}")
    leads = np.empty((len(data.labels), len(classes)))
    for fold in left_out_folds(pool, scaled=recipe.learns_scaling):
        [(values, scale)] = left_out_trial([Candidate({}, recipe)], fold, present)
        leads[fold.test_rows] = scale() * values[fold.test_places]
    return leads[:, 1] - leads[:, 0] if len(classes) == 2 else leads
