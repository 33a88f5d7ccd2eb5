"""Held-out decision values of the exact classifier, without a refit for every row."""

import numpy as np
from numpy.typing import ArrayLike

from ...maths.centroids.ensemble import Ensemble, RowEnsemble
from ...maths.centroids.training_set import TrainingSet
from ...maths.linalg import distinct_rows
from ...maths.measurements.leave_one_out import LabelledStates, left_out_decisions
from ...maths.states.encoding import Encoding
from ..exact import HelstromClassifier
from ..recipe import Recipe
from ..validation import check_parameters, check_training_set


def obstacle(recipe: Recipe, data: TrainingSet) -> str | None:
    """Why the leave-one-out shortcut does not apply, if it does not."""
    kind = recipe.kind(data.n_classes)
    if data.n_classes != 2:
        return f"it needs two classes, and y has {data.n_classes}"
    if kind.left_out is None:
        return f"the {kind.name} measurement has none"
    if recipe.max_rank is not None:
        return "under max_rank the basis would depend on the row left out"
    if len(data.X.shape) > 2:
        return "it needs pure states, and the rows are density matrices"
    if data.weights is not None:
        return "it needs rows of equal weight"
    if data.class_totals().min() < 2:
        return "a class has only one row, and would vanish with it"
    return None


def left_out(
    recipe: Recipe, data: TrainingSet, present: np.ndarray, encoder: Encoding, ensemble: Ensemble
) -> np.ndarray:
    """Each row's decision value, with the measurement made from all other rows."""
    priors = np.array([recipe.goal(data, present).priors] * 2)
    if isinstance(recipe.priors, str) and recipe.priors == "empirical":
        priors = (data.class_totals() - np.eye(2)) / (len(data.X) - 1)
    distinct = distinct_rows(data.X)[1] if isinstance(ensemble, RowEnsemble) else None
    states = LabelledStates(encoder(data.X), data.labels, ensemble, distinct)
    shortcut = recipe.kind(2).left_out
    assert shortcut is not None
    return left_out_decisions(states, priors, shortcut, recipe.null_space)


def leave_one_out_decision(estimator: HelstromClassifier, X: ArrayLike, y: ArrayLike) -> np.ndarray:
    """Each row's decision value under a fit on all other rows, for the price of a few fits.

    Leaving a row out changes its centroid by a term of rank one, so one
    eigendecomposition per class serves all rows. With `standardize=False` the result is that of
    refitting, to about 1e-6. Otherwise the scaling is fitted once, on all rows.
    Values below 1e-7 in size are returned as 0.

    Parameters
    ----------
    estimator : HelstromClassifier
        Gives the parameters. It need not be fitted, and is not changed. `max_rank` must be None,
        and the measurement is the Helstrom or the pretty good one.
    X : array of shape (n_rows, n_features)
        Or pure states, with `encoding="precomputed"`.
    y : array of shape (n_rows,)
        Two classes, of at least two rows each.

    Returns
    -------
    ndarray of shape (n_rows,)
        Positive for the second of the sorted classes.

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
    if reason := obstacle(recipe, data):
        raise ValueError(f"The leave-one-out shortcut does not apply: {reason}. {advice}")
    encoder = recipe.fit_encoder(data)
    return left_out(recipe, data, present, encoder, recipe.solve(data, encoder).ensemble)
