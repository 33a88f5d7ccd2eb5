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

from ..maths.arrays import Array, beside, namespace, on_host, zeros_beside
from ..maths.bases.product import ProductBasis
from ..maths.centroids.ensemble import Centroids, MatrixEnsemble, observable_of
from ..maths.centroids.solvers import in_coordinates
from ..maths.centroids.training_set import TrainingSet
from ..maths.linalg import row_dots, to_host
from ..maths.measurements.bound import best_success
from ..maths.measurements.kinds import KINDS, Kind
from ..maths.measurements.measurement import Goal
from ..maths.states.encoding import Encoding
from ..maths.states.products import require_dense
from ..progress import shown
from .placement import host_copy, in_kind, require_beside
from .recipe import Recipe
from .snapshot import Snapshotting
from .validation import check_device_rows, check_parameters, check_rows, check_training_set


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
    # Whether arrays of other libraries reach them as such, or in NumPy.
    _runs_on_devices = False
    # An empty array on the model's device, or None for the host.
    _near_: Array = None

    @property
    def _present(self) -> np.ndarray:
        return np.array(self._present_list)

    @_present.setter
    def _present(self, positions: np.ndarray) -> None:
        # scikit-learn wants every array among the attributes to lie on the model's device.
        self._present_list: list[int] = positions.tolist()

    @abstractmethod
    def _learn(self, data: TrainingSet, recipe: Recipe, encoder: Encoding) -> Any:
        """Set the public fitted attributes, and return the model."""

    @abstractmethod
    def _scores(self, X: Array) -> Array:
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
            self,
            X,
            y,
            sample_weight,
            encoding=self.encoding,
            keep_circuits=self._runs_circuits,
            on_device=self._runs_on_devices,
        )
        if not on_host(data.X):
            self._near_ = zeros_beside(data.X, (0,))
        recipe = Recipe.of(vars(self), self.classes_)
        with shown(self.verbose):
            self._model = self._learn(data, recipe, recipe.fit_encoder(data))
        self._take_snapshot()
        return self

    def _rows(self, X: ArrayLike, method: str = "predict") -> Array:
        self._check_fit()
        if self._near_ is None:
            return check_rows(self, X, keep_circuits=self._runs_circuits)
        require_beside(self._near_, X, f"{type(self).__name__}.{method}()")
        return check_device_rows(self, X)

    def _checked_scores(self, X: ArrayLike, method: str = "predict") -> Array:
        with shown(self.verbose):
            return self._scores(self._rows(X, method))

    def _placed(self, values: np.ndarray) -> Array:
        """`values` where the model lies."""
        return beside(self._near_, values)

    def _for_all_classes(self, values: Array, axis: int = -1, fill: float = 0) -> Array:
        """`values` along the present classes, with `fill` for the others."""
        if len(self._present) == len(self.classes_):
            return values
        absent = np.setdiff1d(np.arange(len(self.classes_)), self._present)
        places = absent - np.arange(len(absent))
        return beside(values, np.insert(to_host(values), places, fill, axis=axis))

    def decision_function(self, X: ArrayLike) -> Array:
        """For two classes one value per row, positive for `classes_[1]`. Else one per class."""
        scores = self._checked_scores(X, "decision_function")
        scores = self._for_all_classes(scores, fill=-1 / scores.shape[1])
        return in_kind(X, scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores)

    def predict(self, X: ArrayLike) -> Array:
        """The class of each row. A tie goes to the first of the tied classes."""
        scores = self._checked_scores(X)
        winners = to_host(namespace(scores).argmax(scores, axis=1))
        return in_kind(X, self.classes_[self._present][winners])

    def encode(self, X: ArrayLike) -> Array:
        """The single-copy state ψ of each raw row, shape (rows, features + 1).

        A feature map gives (rows, 2^qubits), up to a phase, and mixed rows give density matrices.
        """
        self._check_fit()
        rows = check_rows(self, X) if self._near_ is None else self._rows(X, "encode")
        return in_kind(X, self._model.encoder(rows))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.array_api_support = self._runs_on_devices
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
        # The search for the best measurement of many classes runs on the host.
        centroids = self.centroids if len(self.priors) == 2 else host_copy(self.centroids)
        return best_success(in_coordinates(centroids), self.priors)

    def dense_centroids(self, basis: ProductBasis) -> MatrixEnsemble:
        require_dense(basis.size, 2 * len(self.priors))
        return host_copy(self.centroids).within(basis)


class MeasuringClassifier(EncodedClassifier):
    """A classifier that measures. Its scores are probabilities less 1/classes."""

    measurement: str

    def _plan_measurement(self, data: TrainingSet, recipe: Recipe) -> tuple[Kind, Goal]:
        """Set `priors_` and `measurement_`."""
        kind, goal = recipe.kind(data.n_classes), recipe.goal(data, self._present)
        self.priors_, self.measurement_ = (
            self._placed(self._for_all_classes(goal.priors.copy())),
            kind.name,
        )
        return kind, goal

    def predict_proba(self, X: ArrayLike) -> Array:
        """The chance that the measurement names each class, shape (rows, classes)."""
        scores = self._checked_scores(X, "predict_proba")
        xp, n_classes = namespace(scores), scores.shape[1]
        proba = xp.maximum(scores + 1 / n_classes, 0.0)
        proba /= row_dots(proba, beside(proba, np.ones((1, n_classes))))[:, None]
        # Where rounding has levelled the winner with another class, its last bit keeps it ahead.
        winners = xp.argmax(scores, axis=1)
        if xp.count_nonzero(levelled := xp.argmax(proba, axis=1) != winners):
            top = xp.max(proba, axis=1, keepdims=True)
            raised = levelled[:, None] & (winners[:, None] == beside(proba, np.arange(n_classes)))
            proba = xp.where(raised, xp.nextafter(top, xp.ones_like(top)), proba)
        return in_kind(X, self._for_all_classes(proba))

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
        return self._placed(observable_of(self._model.dense_centroids(basis), self._model.priors))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        kind = KINDS.get(str(self.measurement))
        tags.classifier_tags.multi_class = not (kind and kind.two_projectors)
        return tags
