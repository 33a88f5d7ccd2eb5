"""The scikit-learn contract, shared by the classifiers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..maths.bases.product import ProductBasis
from ..maths.centroids.ensemble import Centroids, MatrixEnsemble, observable_of
from ..maths.centroids.training_set import TrainingSet
from ..maths.measurements.bound import best_success
from ..maths.measurements.kinds import KINDS, Kind
from ..maths.measurements.measurement import Goal
from ..maths.states.encoding import Encoding
from ..maths.states.products import require_dense
from ..progress import shown
from .recipe import Recipe
from .snapshot import Snapshotting
from .validation import check_parameters, check_rows, check_training_set


class EncodedClassifier(ClassifierMixin, Snapshotting, ABC):
    """A classifier on n copies of encoded rows. All that it learns is in `_model`.

    The model knows only the classes at the positions `_present`. The others had no row of positive
    weight, as in a bootstrap sample, and are never predicted.
    """

    encoding: Any
    verbose: bool
    _model: Any
    # Whether rows that are circuits reach `_learn` and `_scores` as such, or as their states.
    _runs_circuits = False

    @abstractmethod
    def _learn(self, data: TrainingSet, recipe: Recipe, encoder: Encoding) -> Any:
        """Set the public fitted attributes, and return the model."""

    @abstractmethod
    def _scores(self, X: np.ndarray) -> np.ndarray:
        """One score per row and present class. The highest wins, and a tie goes to the first."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the scaling and the class centroids.

        A row of `sample_weight` 2 counts as two rows, which shapes its own class's centroid. It
        does not make that class likelier, because the default priors are uniform. To get more of
        one class, raise its share in `priors`, or let the weights act with `priors="empirical"`.
        """
        self._forget_fit()
        check_parameters(self)
        data, self.classes_, self._present = check_training_set(
            self, X, y, sample_weight, encoding=self.encoding, keep_circuits=self._runs_circuits
        )
        recipe = Recipe.of(vars(self), self.classes_)
        with shown(self.verbose):
            self._model = self._learn(data, recipe, recipe.fit_encoder(data))
        self._take_snapshot()
        return self

    def _rows(self, X: ArrayLike) -> np.ndarray:
        self._check_fit()
        return check_rows(self, X, keep_circuits=self._runs_circuits)

    def _checked_scores(self, X: ArrayLike) -> np.ndarray:
        with shown(self.verbose):
            return self._scores(self._rows(X))

    def _for_all_classes(self, values: np.ndarray, axis: int = -1, fill: float = 0) -> np.ndarray:
        """`values` along the present classes, with `fill` for the others."""
        if len(self._present) == len(self.classes_):
            return values
        absent = np.setdiff1d(np.arange(len(self.classes_)), self._present)
        return np.insert(values, absent - np.arange(len(absent)), fill, axis=axis)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """For two classes one value per row, positive for `classes_[1]`. Else one per class."""
        scores = self._checked_scores(X)
        scores = self._for_all_classes(scores, fill=-1 / scores.shape[1])
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class of each row. A tie goes to the first of the tied classes."""
        winners = self._checked_scores(X).argmax(axis=1)
        return self.classes_[self._present][winners]

    def encode(self, X: ArrayLike) -> np.ndarray:
        """The single-copy state ψ of each raw row, shape (rows, features + 1).

        A feature map gives (rows, 2^qubits), up to a phase, and mixed rows give density matrices.
        """
        self._check_fit()
        return self._model.encoder(check_rows(self, X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@dataclass(frozen=True)
class MeasuringModel:
    """What a classifier that measures knows of its centroids. Fitting may leave the bound open."""

    encoder: Encoding
    centroids: Centroids
    priors: np.ndarray
    known_bound: float | None

    @cached_property
    def bound(self) -> float:
        if self.known_bound is not None:
            return self.known_bound
        return best_success(self.centroids.in_coordinates(), self.priors)

    def dense_centroids(self, basis: ProductBasis) -> MatrixEnsemble:
        require_dense(basis.size, 2 * len(self.priors))
        return self.centroids.within(basis)


class MeasuringClassifier(EncodedClassifier):
    """A classifier that measures. Its scores are probabilities less 1/classes."""

    measurement: str

    def _plan_measurement(self, data: TrainingSet, recipe: Recipe) -> tuple[Kind, Goal]:
        """Set `priors_` and `measurement_`."""
        kind, goal = recipe.kind(data.n_classes), recipe.goal(data, self._present)
        self.priors_, self.measurement_ = self._for_all_classes(goal.priors.copy()), kind.name
        return kind, goal

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The chance that the measurement names each class, shape (rows, classes)."""
        scores = self._checked_scores(X)
        proba = np.clip(scores + 1 / scores.shape[1], 0, 1)
        proba /= np.einsum("ij->i", proba)[:, None]
        # Where rounding has levelled the winner with another class, its last bit keeps it ahead.
        winners = scores.argmax(axis=1)
        rows = np.flatnonzero(proba.argmax(axis=1) != winners)
        proba[rows, winners[rows]] = np.nextafter(proba[rows].max(axis=1), 1)
        return self._for_all_classes(proba)

    @property
    def helstrom_bound_(self) -> float:
        """The best chance that any measurement has to name a centroid's class in one shot.

        For two classes it is (1 + ‖Λ‖₁)/2. It is computed when it is first asked for.
        """
        check_is_fitted(self)
        with shown(self.verbose):
            return self._model.bound

    def _require_projectors(self) -> None:
        self._check_fit()
        if not KINDS[self.measurement_].two_projectors or len(self._present) != 2:
            raise ValueError(
                f"This {self.measurement_} measurement is no pair of projectors. Use effects()."
            )

    def _observable(self, basis: ProductBasis) -> np.ndarray:
        if len(self._present) != 2:
            raise ValueError("The Helstrom observable exists for two classes only.")
        return observable_of(self._model.dense_centroids(basis), self._model.priors)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        kind = KINDS.get(str(self.measurement))
        tags.classifier_tags.multi_class = not (kind and kind.two_projectors)
        return tags
