"""Checks of parameters and of rows, be they features, sparse or quantum states."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import is_dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
from array_api_compat import is_array_api_obj
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from ..maths.centroids import TrainingSet
from ..maths.encoding import ENCODINGS
from ..maths.linalg import Array, detached, move_to, namespace, on_host, take_rows, to_host
from ..maths.measurements.kinds import KINDS
from ..maths.measurements.margin import LEAST_MARGIN
from ..maths.measurements.ridge import LEAST_ALPHA
from ..maths.memory import require_memory
from ..maths.shadows import Shadow
from ..maths.states import checked_states, stacked_states

# --------------------------------------------------------------------------------------------------
# Rows that are quantum states: arrays, Qiskit's states, or circuits.

PRECOMPUTED = "precomputed"


def is_circuit(value: Any) -> bool:
    """Whether it is a `QuantumCircuit`. Asking does not import Qiskit."""
    return any(kind.__name__ == "QuantumCircuit" for kind in type(value).__mro__)


def is_precomputed(encoding: Any) -> bool:
    return isinstance(encoding, str) and encoding == PRECOMPUTED


def _refuse_shadow(row: Any) -> None:
    if isinstance(row, Shadow):
        raise ValueError("X holds shadows. Use make_pipeline(PauliFeatures(), <the classifier>).")


def require_features(X: Any) -> None:
    """Refuse rows that can only be states. NumPy would cast Qiskit's to real numbers."""
    is_listed = isinstance(X, Sequence) or (getattr(X, "ndim", 0) == 1 and X.dtype == object)
    row = next(iter(X), None) if is_listed else X
    remedy = "For quantum states, set encoding='precomputed'."
    _refuse_shadow(row)
    if is_circuit(row) or hasattr(row, "purity"):
        raise ValueError(f"X holds a {type(row).__name__}, which is no row of features. {remedy}")
    if isinstance(row, np.ndarray) and row.dtype.kind == "c":
        raise ValueError(f"Complex data not supported. {remedy}")
    if isinstance(row, np.ndarray) and row.ndim + is_listed == 3:
        raise ValueError(f"Found array with dim 3, and features have two. {remedy}")


def as_array(row: Any, index: int) -> np.ndarray:
    """The vector or matrix of row `index`, not yet checked."""
    if not is_circuit(row):
        try:
            return np.asarray(row)
        except ValueError:
            raise ValueError(f"Row {index} is no vector or square matrix.") from None
    from ..circuits.preparation.users import state_of

    return state_of(row, index)


def as_states(X: Any, *, keep_circuits: bool = False) -> np.ndarray:
    """Checked vectors or density matrices. With `keep_circuits`, circuits give `CircuitRows`."""
    if is_circuit(X) or hasattr(X, "purity"):
        raise ValueError(f"X is one {type(X).__name__}, and must hold a state for each row.")
    if issparse(X):
        X = X.toarray()
    if not isinstance(X, Sequence) and (X := np.asarray(X)).dtype != object:
        return checked_states(X)
    rows = list(X) if np.iterable(X) else []
    _refuse_shadow(next(iter(rows), None))
    if rows and all(map(is_circuit, rows)):
        from ..circuits.preparation.users import circuit_rows

        if (gates := circuit_rows(rows, on_aer=keep_circuits)) is not None:
            return gates if keep_circuits else gates.states()
    return checked_states(stacked_states([as_array(row, index) for index, row in enumerate(rows)]))


def count_levels(states: np.ndarray) -> int:
    """The amplitudes of each row that `as_states` has returned."""
    return states.levels if hasattr(states, "levels") else states.shape[1]


# --------------------------------------------------------------------------------------------------
# Sparse input, which is made dense a block of rows at a time.


class SparseRows:
    """Stands in for an array of rows. Whatever is taken from it is dense."""

    ndim = 2

    def __init__(self, matrix: Any) -> None:
        self._matrix = csr_array(matrix)
        self.shape = self._matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        part = self._matrix[rows]
        require_memory(
            24 * part.shape[0] * part.shape[1],
            f"Making {part.shape[0]:,} sparse rows of {part.shape[1]:,} features dense",
            "Reduce the features first, as with TruncatedSVD.",
        )
        return part.toarray()

    def take(self, rows: np.ndarray, axis: int) -> np.ndarray:
        return self[rows]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)


# --------------------------------------------------------------------------------------------------
# Where a model lies, under scikit-learn's `array_api_dispatch`.
#
# A model that was fitted on a device stays there, and takes only rows that lie beside it. One on
# the host, such as a loaded one, takes rows from anywhere.

Part = TypeVar("Part")


def is_dispatched(values: Any) -> bool:
    """Whether `values` are an array of another library, and scikit-learn is set to leave it so."""
    return not on_host(values) and is_array_api_obj(values) and get_config()["array_api_dispatch"]


def for_host(values: Any) -> Any:
    """Any input as it is, but a dispatched array in NumPy."""
    return to_host(values) if is_dispatched(values) else values


def in_kind(X: Any, result: Array) -> Array:
    """`result` where the rows `X` lie. Labels that are text stay in NumPy."""
    movable = on_host(result) and result.dtype.kind in "biufc"
    return move_to(X, result) if movable and is_dispatched(X) else result


def require_same_place(near: Array, X: Any, call: str) -> None:
    """Refuse rows that do not lie with the array `near`, of a model on a device."""
    if not (is_dispatched(X) and namespace(X) is namespace(near) and X.device == near.device):
        raise ValueError(
            f"fit and {call} must use the same namespace and device. The model lies in "
            f"{type(near).__module__.partition('.')[0]} on {near.device}: give it rows that lie "
            "there, under array_api_dispatch=True, or save it and load it for NumPy."
        )


def host_copy(part: Part, done: dict[int, Any] | None = None) -> Part:
    """Nested dataclasses and dicts with all arrays in NumPy. A shared array stays shared."""
    done = {} if done is None else done
    if isinstance(part, dict):
        return {key: host_copy(value, done) for key, value in part.items()}  # type: ignore[return-value]
    if is_dataclass(part):
        copied = copy.copy(part)
        # What is cached is left behind.
        own = {name: value for name, value in vars(part).items() if not name.startswith("_")}
        vars(copied).clear()
        vars(copied).update(host_copy(own, done))
        return copied  # type: ignore[return-value]
    if on_host(part):
        return part
    if id(part) not in done:
        done[id(part)] = to_host(part)
    return done[id(part)]


# --------------------------------------------------------------------------------------------------
# Checks of parameters and data, written once for all estimators.

Rule = tuple[Callable[[Any], bool], str]
_ACCEPTED: dict[str, Any] = {"dtype": [np.float64, np.float32], "accept_sparse": "csr"}
RandomState = int | np.random.RandomState | np.random.Generator | None


def _is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _is_scale(value: Any) -> bool:
    listed = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
    return all(_is_number(v) and 0 < v < math.inf for v in (value if listed else [value]))


def one_of(*choices: str) -> Rule:
    return lambda v: isinstance(v, str) and v in choices, " or ".join(map(repr, choices))


def optional(rule: Rule) -> Rule:
    return lambda v: v is None or rule[0](v), f"{rule[1]}, or None"


COUNT: Rule = (lambda v: _is_number(v, Integral) and 1 <= v < 2**63, "a whole number from 1 up")
CHANCE: Rule = (lambda v: _is_number(v) and 0.5 <= v < 1, "a number from 0.5 to below 1")

RULES: dict[str, Rule] = {
    "n_copies": COUNT,
    "rescale": (_is_scale, "a positive number, or one for each feature"),
    "encoding": (
        lambda v: is_circuit(v) or one_of(*ENCODINGS, PRECOMPUTED)[0](v),
        f"{one_of(*ENCODINGS, PRECOMPUTED)[1]} or a QuantumCircuit",
    ),
    "standardize": (
        lambda v: (
            isinstance(v, bool | np.bool_) or one_of("auto", "common", "whiten", "compress")[0](v)
        ),
        "'auto', True, False, 'common', 'whiten' or 'compress'",
    ),
    "n_components": optional(COUNT),
    "priors": (
        lambda v: not isinstance(v, str) or v in ("uniform", "empirical"),
        "'uniform', 'empirical', one number per class, or a dict by label",
    ),
    "measurement": one_of("auto", *KINDS),
    "margin": (
        lambda v: _is_number(v) and LEAST_MARGIN <= v < math.inf,
        f"a number from {LEAST_MARGIN:g} up",
    ),
    "alpha": (
        lambda v: _is_number(v) and LEAST_ALPHA <= v < math.inf,
        f"a number from {LEAST_ALPHA:g} up",
    ),
    "null_space": one_of("split", "positive"),
    "solver": one_of("auto", "symmetric", "gram"),
    "max_rank": optional(COUNT),
    "shots": optional(COUNT),
    "fit_shots": optional((lambda v: COUNT[0](v) and v >= 2, "a whole number from 2 up")),
    "confidence": optional(CHANCE),
    "execution": one_of("auto", "joint", "factored"),
    "synthesis": one_of("auto", "short", "generic"),
    "max_gates": optional(
        (lambda v: _is_number(v, Integral) and v >= 0, "a whole number from 0 up")
    ),
    "random_state": optional(
        (
            lambda v: (
                isinstance(v, np.random.RandomState | np.random.Generator)
                or (_is_number(v, Integral) and v >= 0)
            ),
            "a non-negative whole number or a NumPy generator",
        )
    ),
}


def check_parameter(name: str, value: Any, rule: Rule | None = None) -> None:
    """Raise unless `value` follows `rule`, by default the one for parameters of that name."""
    accepts, wanted = rule or RULES[name]
    if not accepts(value):
        raise ValueError(f"{name} must be {wanted}, not {value!r}.")


def check_parameters(estimator: BaseEstimator) -> None:
    for name, value in vars(estimator).items():
        if name in RULES:
            check_parameter(name, value)


def distinct_values(name: str, values: Any) -> list[Any]:
    """An option that takes one value or several, as a list without repeats."""
    listed = list(values) if isinstance(values, Iterable) else [values]
    if not listed:
        raise ValueError(f"{name} is empty.")
    return list(dict.fromkeys(listed))


def draw_seed(random_state: RandomState) -> int:
    """One seed from `random_state`. None takes fresh entropy, not NumPy's global state."""
    return int(np.random.default_rng(random_state).integers(2**63))  # type: ignore[arg-type]


def _is_clean(X: Any) -> bool:
    """Whether scikit-learn's validation, which can cost more than a fit, would change nothing."""
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype == np.float64):
        return False
    return bool(np.isfinite(X.min()) and np.isfinite(X.max()))


def _device_rows(estimator: BaseEstimator, X: Array) -> tuple[Array, np.ndarray]:
    """Checked rows on their device, and a stand-in of their shape for the checks on the host."""
    xp = namespace(X)
    X = check_array(
        detached(X), dtype=[xp.float64, xp.float32], estimator=estimator, input_name="X"
    )
    return X, np.broadcast_to(0.0, tuple(X.shape))


def check_device_rows(estimator: BaseEstimator, X: Array) -> Array:
    """Rows for an estimator that was fitted on their device."""
    X, stand_in = _device_rows(estimator, X)
    validate_data(estimator, stand_in, reset=False, skip_check_array=True)
    return X


def check_rows(estimator: BaseEstimator, X: Any, *, keep_circuits: bool = False) -> np.ndarray:
    """Rows for a fitted estimator. `keep_circuits` is as in `as_states`."""
    X = for_host(X)
    if is_precomputed(estimator.encoding):
        states = as_states(X, keep_circuits=keep_circuits)
        if (levels := count_levels(states)) != estimator.n_features_in_:
            raise ValueError(
                f"Row 0 has {levels} levels, but the training rows had {estimator.n_features_in_}."
            )
        return states
    require_features(X)
    clean, unnamed = _is_clean(X), not hasattr(estimator, "feature_names_in_")
    if clean and unnamed and X.shape[1] == estimator.n_features_in_:
        return X
    X = validate_data(estimator, X, reset=False, skip_check_array=clean, **_ACCEPTED)
    return _as_rows(X)


def _as_rows(X: Any) -> Any:
    return SparseRows(X) if issparse(X) else X


def _check_weights(sample_weight: ArrayLike, n_rows: int) -> np.ndarray:
    if _is_number(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows.")
    if weights.min() < 0:
        raise ValueError("sample_weight holds a negative weight.")
    if weights.max() == 0:
        raise ValueError("All sample weights are zero.")
    return weights / weights.max()


def _classes_of(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them."""
    if y.dtype.kind == "i" and y.min() >= 0 and y.max() < len(y):
        # Counting is several times faster than sorting.
        occurs = np.bincount(y) > 0
        return np.flatnonzero(occurs).astype(y.dtype), (np.cumsum(occurs) - 1)[y]
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y)


class Labelled(NamedTuple):
    """Training rows, all classes of y, and the positions among those of the ones with weight."""

    data: TrainingSet
    classes: np.ndarray
    present: np.ndarray


def check_training_set(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    sample_weight: ArrayLike | None = None,
    *,
    encoding: Any = None,
    keep_circuits: bool = False,
    on_device: bool = False,
) -> Labelled:
    """The training set and its classes. Rows of weight zero count as absent.

    X holds states if `encoding` is "precomputed". With `on_device`, a dispatched array of
    features stays where it lies.
    """
    y, sample_weight, rows = for_host(y), for_host(sample_weight), None
    if is_precomputed(encoding):
        rows = as_states(for_host(X), keep_circuits=keep_circuits)
        # scikit-learn checks y beside a stand-in, and takes the levels for the features.
        X = np.broadcast_to(0.0, (len(rows), count_levels(rows)))
    elif on_device and is_dispatched(X) and not is_circuit(encoding):
        rows, X = _device_rows(estimator, X)
    else:
        X = for_host(X)
    require_features(X)
    plain_labels = type(y) is np.ndarray and y.dtype.kind in "biuU"
    if plain_labels and _is_clean(X) and y.shape == (len(X),):
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    else:
        X, y = validate_data(estimator, X, y, **_ACCEPTED)
        if y.dtype == object and len({isinstance(label, str) for label in y}) > 1:
            raise ValueError("y mixes text with missing values or numbers. Name every row's class.")
        if y.dtype.kind not in "biuU":
            check_classification_targets(y)
    X, (classes, labels) = X if rows is None else rows, _classes_of(y)
    if len(classes) < 2:
        raise ValueError(
            f"The training rows hold only one class, {classes.tolist()[0]!r}. Two are needed."
        )
    present, weights = np.arange(len(classes)), None
    if sample_weight is not None:
        weights = _check_weights(sample_weight, len(y))
        if not weights.all():
            kept = np.flatnonzero(weights)
            X, weights = X[kept] if on_host(X) else take_rows(X, kept), weights[kept]
            present, labels = np.unique(labels[kept], return_inverse=True)
    return Labelled(TrainingSet(_as_rows(X), labels, weights, len(present)), classes, present)


def class_indices(classes: np.ndarray, y: ArrayLike, n_rows: int) -> np.ndarray:
    """Each test label's position in `classes`."""
    labels = np.ravel(for_host(y))
    if len(labels) != n_rows:
        raise ValueError(f"There are {n_rows} test rows, but {len(labels)} test labels.")
    if not (known := np.isin(labels, classes)).all():
        raise ValueError(f"The test label {labels[~known].tolist()[0]!r} is in no training row.")
    return np.searchsorted(classes, labels)
