"""The quantum nearest mean classifier, the paper's quantum baseline."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..maths.centroids.solvers import Space, TrainingSet
from ..maths.measurements.nearest import closeness
from ..maths.states.encoding import Encoder
from .base import restore_scale
from .exact import ExactClassifier
from .validation import RandomState, check_rows


@dataclass(frozen=True)
class NearestMeanModel(Space):
    """What `QuantumNearestMeanClassifier` learns: each centroid as orthogonal columns."""

    factors: list[np.ndarray]


class QuantumNearestMeanClassifier(ExactClassifier):
    """Gives each row the class whose centroid is nearest in trace distance.

    One eigendecomposition per class and a secular equation serve all rows. The decision value
    of two classes is the distance to `classes_[0]` less that to `classes_[1]`. For more it is
    one minus each distance.

    Parameters
    ----------
    n_copies, rescale, encoding, standardize, solver, max_rank, random_state
        As in `HelstromClassifier`.

    Attributes
    ----------
    classes_, solver_, rank_, discarded_weight_
        As in `HelstromClassifier`.

    Examples
    --------
    >>> model = QuantumNearestMeanClassifier().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5], [7]]).tolist()
    ['a', 'b']
    """

    _model: NearestMeanModel

    def __init__(
        self,
        n_copies: int = 1,
        *,
        rescale: float | ArrayLike = 1.0,
        encoding: str = "stereographic",
        standardize: bool | str = True,
        solver: str = "auto",
        max_rank: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.n_copies = n_copies
        self.rescale = rescale
        self.encoding = encoding
        self.standardize = standardize
        self.solver = solver
        self.max_rank = max_rank
        self.random_state = random_state

    def _learn(self, data: TrainingSet, encoder: Encoder) -> NearestMeanModel:
        solution = self._solve(data, encoder)
        factors = [solution.ensemble.principal_factor(label) for label in range(data.n_classes)]
        return NearestMeanModel(encoder, solution.space.basis, factors)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        scores = np.empty((len(X), len(self.classes_)))
        for rows, coordinates, log_scale in self._model.blocks(X):
            values = [closeness(coordinates, log_scale, factor) for factor in self._model.factors]
            scores[rows] = restore_scale(np.column_stack(values), log_scale)
        return scores

    def distances(self, X: ArrayLike) -> np.ndarray:
        """The trace distance from each row's state to each centroid, shape (rows, classes)."""
        return np.clip(1 - self._scores(check_rows(self, X)), 0, 1)
