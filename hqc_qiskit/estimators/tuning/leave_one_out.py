"""Held-out decision values of the exact classifier, without a refit for every row."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...maths.centroids.solvers import Solution, TrainingSet
from ...maths.measurements.leave_one_out import left_out_decisions
from ...maths.states.encoding import Encoder
from ..exact import HelstromClassifier
from ..validation import check_parameters, check_training_set

PARAMETERS = tuple(HelstromClassifier().get_params())


class Candidate(HelstromClassifier):
    """A `HelstromClassifier` on trial: it takes validated rows, and work that others have done.

    Its scores are probabilities less 1/classes. Candidates on the same rows and encoder may
    share `solved`, which holds the latest solution.
    """

    solved: dict[tuple[Any, ...], Solution]

    def _solve(self, data: TrainingSet, encoder: Encoder) -> Solution:
        key = self.n_copies, self.solver, self.max_rank, self.random_state
        if key not in self.solved:
            self.solved.clear()
            self.solved[key] = super()._solve(data, encoder)
        return self.solved[key]

    def obstacle(self, data: TrainingSet) -> str | None:
        """Why the leave-one-out shortcut does not apply, if it does not."""
        self._plan_measurement(data)
        if data.n_classes > 2:
            return f"it needs two classes, and y has {data.n_classes}"
        if self.max_rank is not None:
            return "under max_rank the basis would depend on the row left out"
        if data.weights is not None:
            return "it needs rows of equal weight"
        if data.class_totals().min() < 2:
            return "a class has only one row, and would vanish with it"
        return None

    def left_out(self, data: TrainingSet, encoder: Encoder) -> np.ndarray:
        """Each row's decision value, with the measurement made from all other rows."""
        self._plan_measurement(data)
        priors = np.array([self.priors_, self.priors_])
        if isinstance(self.priors, str) and self.priors == "empirical":
            priors = (data.class_totals() - np.eye(2)) / (len(data.X) - 1)
        solution = self._solve(data, encoder)
        return left_out_decisions(data, solution, priors, self.measurement_, self.null_space)

    def held_out(self, data: TrainingSet, encoder: Encoder, X: np.ndarray) -> np.ndarray:
        """The scores of the rows X after a fit on `data`, shape (rows, classes)."""
        self.classes_ = np.arange(data.n_classes)
        self._model = self._learn(data, encoder)
        scores = self._scores(X)
        del self._model
        return scores


def leave_one_out_decision(estimator: HelstromClassifier, X: ArrayLike, y: ArrayLike) -> np.ndarray:
    """Each row's decision value under a fit on all other rows, for the price of a few fits.

    Leaving a row out changes its centroid by a term of rank one, so one
    eigendecomposition per class serves all rows. With `standardize=False` the result is that of
    refitting, to about 1e-6. Otherwise the scaling is fitted once, on all rows.
    Values below 1e-7 in size are returned as 0.

    Parameters
    ----------
    estimator : HelstromClassifier
        Gives the parameters. It need not be fitted, and is not changed. `max_rank` must be None.
    X : array of shape (n_rows, n_features)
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
    candidate = Candidate(**{name: getattr(estimator, name) for name in PARAMETERS})
    check_parameters(candidate)
    data, _ = check_training_set(candidate, X, y)
    if obstacle := candidate.obstacle(data):
        raise ValueError(f"The leave-one-out shortcut does not apply: {obstacle}. {advice}")
    candidate.solved = {}
    return candidate.left_out(data, candidate._fit_encoder(data))
