"""The scikit-learn contract, shared by the classifiers."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cache, cached_property
from numbers import Number
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..maths.bases import ProductBasis
from ..maths.centroids import Centroids, MatrixEnsemble, TrainingSet, observable_of
from ..maths.encoding import Encoder, Encoding, fit_encoder
from ..maths.linalg import (
    Array,
    move_to,
    namespace,
    on_host,
    row_dots,
    to_host,
    working_at,
    zeros_at,
)
from ..maths.measurements.discrimination import best_success, explicit_priors
from ..maths.measurements.kinds import KINDS, Kind, kind_of
from ..maths.measurements.margin import lead_wanted
from ..maths.measurements.measurement import Goal
from ..maths.solvers import Solution, Solver, in_coordinates
from ..maths.states import GivenStates, copies_of, require_dense
from ..progress import shown
from .validation import (
    RandomState,
    check_device_rows,
    check_parameters,
    check_rows,
    check_training_set,
    count_levels,
    draw_seed,
    for_host,
    host_copy,
    in_kind,
    is_circuit,
    is_precomputed,
    require_same_place,
)

# --------------------------------------------------------------------------------------------------
# The parameters that a model was fitted with, and the rule for those that change afterwards.
#
# A fitted model keeps its own copy of them. Only a few, such as `shots`, are read anew in every
# call. After a change to any other, its methods refuse until it is fitted again.


def _copied(value: Any) -> Any:
    """A copy of containers and arrays. Other objects are known by their identity."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _same(old: Any, new: Any) -> bool:
    if old is new:
        return True
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return old.keys() == new.keys() and all(_same(old[key], new[key]) for key in old)
    if isinstance(old, np.ndarray) or isinstance(new, np.ndarray):
        return np.array_equal(old, new)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_same, old, new))
    plain = str | Number | range | np.generic
    return isinstance(old, plain) and isinstance(new, plain) and bool(old == new)


@cache
def _parameter_names(constructor: Any) -> list[str]:
    """Reading a signature anew would be a tenth of a small fit."""
    return list(inspect.signature(constructor).parameters)[1:]


class Snapshotting(BaseEstimator):
    """An estimator that is fitted exactly if it holds a snapshot."""

    _live_parameters: tuple[str, ...] = ("verbose",)
    _snapshot: dict[str, Any]

    def _forget_fit(self) -> None:
        """Drop what was learned, so that a failed fit leaves no old model behind new classes."""
        for name in list(vars(self)):
            if name in ("_snapshot", "_model") or name.endswith("_"):
                delattr(self, name)

    def _take_snapshot(self, unknown: Collection[str] = ()) -> None:
        """Finish a fit. `unknown` are parameters that a file could not hold."""
        self._snapshot = {
            name: _copied(getattr(self, name))
            for name in _parameter_names(type(self).__init__)
            if name not in self._live_parameters and name not in unknown
        }

    def _fitted_parameters(self) -> dict[str, Any]:
        """The parameters of the fit, and the present values of the live ones."""
        check_is_fitted(self)
        return {name: getattr(self, name) for name in self._live_parameters} | self._snapshot

    def _check_fit(self) -> None:
        """Raise unless the model is fitted, and with the parameters that it now shows."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        for name, old in self._snapshot.items():
            if not _same(old, getattr(self, name)):
                raise ValueError(f"{name} has changed since fit. Fit again, or set it back.")

    def __sklearn_is_fitted__(self) -> bool:
        return "_snapshot" in vars(self)


# --------------------------------------------------------------------------------------------------
# A classifier's parameters as one plain value, which estimators and the search both work from.

Priors = str | ArrayLike | Mapping[Any, float]


def _in_class_order(priors: Priors, classes: np.ndarray) -> str | np.ndarray:
    if isinstance(priors, str):
        return priors
    # A pandas Series, as from value_counts, is by label too.
    if hasattr(priors, "keys"):
        by_label, labels = dict(priors), classes.tolist()  # type: ignore[arg-type]
        if by_label.keys() == set(labels):
            return explicit_priors([by_label[label] for label in labels], len(labels))
        if isinstance(priors, Mapping) or list(by_label) != list(range(len(labels))):
            raise ValueError(f"priors names {list(by_label)}, but the classes are {labels}.")
    return explicit_priors(priors, len(classes))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Recipe:
    """The checked parameters of `HelstromClassifier`, with explicit priors in class order."""

    n_copies: int = 1
    rescale: float | ArrayLike = 1.0
    encoding: Any = "stereographic"
    standardize: bool | str = "auto"
    n_components: int | None = None
    priors: str | np.ndarray = "uniform"
    measurement: str = "auto"
    margin: float = 0.1
    alpha: float = 1e-3
    null_space: str = "split"
    solver: str = "auto"
    max_rank: int | None = None
    random_state: RandomState = None

    @classmethod
    def of(cls, params: Mapping[str, Any], classes: np.ndarray) -> Self:
        """From any estimator's parameters. Those that it lacks keep their defaults."""
        own = {field.name: params[field.name] for field in fields(cls) if field.name in params}
        own["n_copies"] = int(own.get("n_copies", 1))
        own["priors"] = _in_class_order(for_host(own.get("priors", "uniform")), classes)
        return cls(**own)

    @property
    def learns_scaling(self) -> bool:
        """Whether the encoder depends on the training rows, and so on their labels."""
        is_plain = isinstance(self.encoding, str) and not is_precomputed(self.encoding)
        standardizes = is_plain if self.standardize == "auto" else bool(self.standardize)
        return standardizes or self.n_components is not None

    def fit_encoder(self, data: TrainingSet) -> Encoding:
        """Learn the scaling. Every class weighs the same in it, so that rare ones keep room."""
        if is_precomputed(self.encoding):
            scaled = self.standardize not in ("auto", False) or not np.all(
                np.equal(self.rescale, 1)
            )
            if scaled or self.n_components is not None:
                raise ValueError(
                    "States cannot be scaled: with encoding='precomputed', leave out standardize, "
                    "rescale and n_components."
                )
            return GivenStates(count_levels(data.X))
        is_map = is_circuit(self.encoding)
        scaling = fit_encoder(
            data.X,
            data.balanced_weights(),
            # A feature map uses only the scaling, and this encoding sets no limit on lengths.
            encoding="amplitude" if is_map else self.encoding,
            standardize=not is_map if self.standardize == "auto" else self.standardize,
            rescale=self.rescale,
            n_components=self.n_components,
        )
        if not is_map:
            return scaling
        from ..circuits.preparation.users import mapped_encoder

        return mapped_encoder(self.encoding, scaling, data.X)

    def kind(self, n_classes: int) -> Kind:
        kind = kind_of(self.measurement, n_classes)
        kind.check(n_classes, self.null_space)
        return kind

    def goal(self, data: TrainingSet, present: np.ndarray) -> Goal:
        """`present` are the positions among all classes of those that `data` holds."""
        if isinstance(self.priors, np.ndarray):
            shares = self.priors[present]
        else:
            shares = data.class_totals() if self.priors == "empirical" else np.ones(len(present))
        if not shares.any():
            raise ValueError("Every class that has rows of positive weight has the prior 0.")
        margin = lead_wanted(float(self.margin), len(present))
        return Goal(shares / shares.sum(), self.null_space, margin, float(self.alpha))

    def solver_for(self, n_classes: int) -> Solver:
        """Equal solvers give equal solutions on the same states, so these can be shared."""
        seed = 0
        if self.max_rank is not None:
            if self.solver == "symmetric":
                raise ValueError("max_rank needs solver='gram' or 'auto', not 'symmetric'.")
            seed = draw_seed(self.random_state)
        return Solver(self.n_copies, self.solver, self.max_rank, seed, self.kind(n_classes).form)

    def solve(self, data: TrainingSet, encoder: Encoding) -> Solution:
        solver = self.solver_for(data.n_classes)
        levels = encoder.levels if isinstance(encoder, Encoder) else None
        return solver.solve_rows(data, lambda X: copies_of(encoder(X), self.n_copies), levels)


# --------------------------------------------------------------------------------------------------
# The scikit-learn contract, shared by the classifiers.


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
        with working_at(X):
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
                self._near_ = zeros_at(data.X, (0,))
            recipe = Recipe.of(vars(self), self.classes_)
            with shown(self.verbose):
                self._model = self._learn(data, recipe, recipe.fit_encoder(data))
        self._take_snapshot()
        return self

    def _rows(self, X: ArrayLike, method: str = "predict") -> Array:
        self._check_fit()
        if self._near_ is None:
            return check_rows(self, X, keep_circuits=self._runs_circuits)
        require_same_place(self._near_, X, f"{type(self).__name__}.{method}()")
        return check_device_rows(self, X)

    @contextmanager
    def _scored(self, X: ArrayLike, method: str = "predict") -> Iterator[Array]:
        """The scores of raw rows, for a block that works where they lie."""
        with shown(self.verbose), working_at(self._near_):
            yield self._scores(self._rows(X, method))

    def _placed(self, values: np.ndarray) -> Array:
        """`values` where the model lies."""
        return move_to(self._near_, values)

    def _for_all_classes(self, values: Array, axis: int = -1, fill: float = 0) -> Array:
        """`values` along the present classes, with `fill` for the others."""
        if len(self._present) == len(self.classes_):
            return values
        absent = np.setdiff1d(np.arange(len(self.classes_)), self._present)
        places = absent - np.arange(len(absent))
        return move_to(values, np.insert(to_host(values), places, fill, axis=axis))

    def decision_function(self, X: ArrayLike) -> Array:
        """For two classes one value per row, positive for `classes_[1]`. Else one per class."""
        with self._scored(X, "decision_function") as scores:
            scores = self._for_all_classes(scores, fill=-1 / scores.shape[1])
            return in_kind(X, scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores)

    def predict(self, X: ArrayLike) -> Array:
        """The class of each row. A tie goes to the first of the tied classes."""
        with self._scored(X) as scores:
            winners = to_host(namespace(scores).argmax(scores, axis=1))
            return in_kind(X, self.classes_[self._present][winners])

    def encode(self, X: ArrayLike) -> Array:
        """The single-copy state ψ of each raw row, shape (rows, features + 1).

        A feature map gives (rows, 2^qubits), up to a phase, and mixed rows give density matrices.
        """
        self._check_fit()
        with working_at(self._near_):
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
        with self._scored(X, "predict_proba") as scores:
            xp, n_classes = namespace(scores), scores.shape[1]
            proba = xp.maximum(scores + 1 / n_classes, 0.0)
            proba /= row_dots(proba, move_to(proba, np.ones((1, n_classes))))[:, None]
            # Where rounding has levelled the winner with another, its last bit keeps it ahead.
            winners = xp.argmax(scores, axis=1)
            if xp.count_nonzero(levelled := xp.argmax(proba, axis=1) != winners):
                top = xp.max(proba, axis=1, keepdims=True)
                raised = levelled[:, None] & (
                    winners[:, None] == move_to(proba, np.arange(n_classes))
                )
                proba = xp.where(raised, xp.nextafter(top, xp.ones_like(top)), proba)
            return in_kind(X, self._for_all_classes(proba))

    @property
    def helstrom_bound_(self) -> float:
        """The best chance that any measurement has to name a centroid's class in one shot.

        For two classes it is (1 + ‖Λ‖₁)/2. It is computed when it is first asked for.
        """
        check_is_fitted(self)
        with shown(self.verbose), working_at(self._near_):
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
