"""The quantum nearest mean classifier, the paper's quantum baseline."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..maths.bases.basis import Basis, coordinate_blocks, restore_scale
from ..maths.centroids.ensemble import Ensemble
from ..maths.centroids.training_set import TrainingSet
from ..maths.measurements.nearest import closeness, mixed_closeness
from ..maths.states.encoding import Encoding
from ..progress import tracked
from .exact import ExactClassifier
from .recipe import Recipe
from .validation import RandomState

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


@dataclass(frozen=True)
class NearestMeanModel:
    """What `QuantumNearestMeanClassifier` learns: each centroid as orthogonal columns."""

    encoder: Encoding
    basis: Basis
    factors: list[np.ndarray]


class QuantumNearestMeanClassifier(ExactClassifier):
    """Gives each row the class whose centroid is nearest in trace distance.

    One eigendecomposition per class and a secular equation serve all rows. The decision value
    of two classes is the distance to `classes_[0]` less that to `classes_[1]`. For more it is
    one minus each distance.

    Parameters
    ----------
    n_copies, rescale, encoding, standardize, n_components, solver, max_rank, random_state, verbose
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
        encoding: "str | QuantumCircuit" = "stereographic",
        standardize: bool | str = "auto",
        n_components: int | None = None,
        solver: str = "auto",
        max_rank: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_copies = n_copies
        self.rescale = rescale
        self.encoding = encoding
        self.standardize = standardize
        self.n_components = n_components
        self.solver = solver
        self.max_rank = max_rank
        self.random_state = random_state
        self.verbose = verbose

    def _learn(self, data: TrainingSet, recipe: Recipe, encoder: Encoding) -> NearestMeanModel:
        ensemble = self._solve(data, recipe, encoder).ensemble
        assert isinstance(ensemble, Ensemble)
        factors = [ensemble.principal_factor(label) for label in range(data.n_classes)]
        return NearestMeanModel(encoder, ensemble.basis, factors)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        model = self._model
        if X.ndim == 3:
            return mixed_closeness(X, model.basis, model.factors)
        scores = np.empty((len(X), len(model.factors)))
        blocks = coordinate_blocks(len(X), max(model.basis.size, X.shape[1]))
        for rows in tracked("Measuring distances", blocks, len(X)):
            coordinates, log_scale = model.basis.coordinates(model.encoder(X[rows]))
            values = [closeness(coordinates, log_scale, factor) for factor in model.factors]
            scores[rows] = restore_scale(np.column_stack(values), log_scale)
        return scores

    def distances(self, X: ArrayLike) -> np.ndarray:
        """The trace distance from each row's state to each centroid, shape (rows, classes)."""
        return np.clip(1 - self._for_all_classes(self._checked_scores(X)), 0, 1)
