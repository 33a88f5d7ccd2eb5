"""`PauliFeatures`, which turns shadows, states and circuits into rows of local correlations."""

import copy
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..maths.memory import CACHED_NUMBERS, require_memory, row_blocks
from ..maths.shadows import (
    PauliStrings,
    Shadow,
    draw_shadow,
    matrix_product_state,
    require_strings,
)
from ..maths.states import checked_states, register_qubits
from .validation import (
    COUNT,
    RandomState,
    as_array,
    check_parameter,
    check_parameters,
    draw_seed,
    is_circuit,
)

_KINDS = "a Shadow, a state vector, a density matrix or a circuit"


def _qubits_of(row: Any, index: int) -> int:
    if isinstance(row, Shadow):
        return row.n_qubits
    if is_circuit(row):
        from ..circuits.shadows import qubits_of

        return qubits_of(row)
    array = as_array(row, index)
    levels = len(array) if array.ndim and array.dtype.kind in "biufc" else 0
    if levels < 2 or levels & (levels - 1) or array.shape[1:] not in ((), (1,), (levels,)):
        found = f"has the shape {array.shape}" if levels else f"is of type {type(row).__name__}"
        raise ValueError(
            f"Row {index} {found}, and must be {_KINDS}. A state has 2^qubits levels, and records "
            "of measurements go in Shadow(bases, outcomes)."
        )
    return register_qubits(levels)


def _checked_rows(X: Any, n_qubits: int | None = None) -> tuple[list[Any], int]:
    """The rows, and the qubits that all of them have: `n_qubits` after a fit."""
    if is_circuit(X) or hasattr(X, "purity") or not np.iterable(X):
        raise ValueError(f"X is one {type(X).__name__}, and must be a list of rows: {_KINDS} each.")
    table = X.to_numpy() if hasattr(X, "to_numpy") else X
    if isinstance(table, np.ndarray) and table.dtype == object and table.shape[1:] == (1,):
        table = table[:, 0]  # as from a ColumnTransformer
    if not (rows := list(table)):
        raise ValueError("X has no rows.")
    other = "row 0 has" if n_qubits is None else "the training rows had"
    if not (n_qubits := n_qubits or _qubits_of(rows[0], 0)):
        raise ValueError("Row 0 has no qubits.")
    for index, row in enumerate(rows):
        if (width := _qubits_of(row, index)) != n_qubits:
            raise ValueError(f"Row {index} has {width} qubits, but {other} {n_qubits}.")
    return rows, n_qubits


def _pairs(couplings: Any, n_qubits: int) -> Iterable[Sequence[int]]:
    if isinstance(couplings, str) and couplings in ("line", "all"):
        qubits = range(n_qubits)
        return pairwise(qubits) if couplings == "line" else combinations(qubits, 2)
    is_listed = np.iterable(couplings) and not isinstance(couplings, str | Iterator)
    pairs = [list(p) if np.iterable(p) else [] for p in couplings] if is_listed else [[]]
    for pair in pairs:
        if len(pair) != 2 or not all(isinstance(q, Integral) for q in pair) or pair[0] == pair[1]:
            raise ValueError(
                "couplings must be 'line', 'all', a list of pairs of two different qubits or a "
                f"CouplingMap, not {couplings!r:.80}."
            )
        if min(pair) < 0 or max(pair) >= n_qubits:
            raise ValueError(
                f"couplings has the pair ({pair[0]}, {pair[1]}), but the rows have only the qubits "
                f"0 to {n_qubits - 1}."
            )
    return pairs


def _alike(states: dict[int, np.ndarray]) -> Iterator[list[int]]:
    """The rows in blocks of one shape."""
    for shape in {state.shape for state in states.values()}:
        own = [index for index, state in states.items() if state.shape == shape]
        yield from (own[rows] for rows in row_blocks(len(own), math.prod(shape), CACHED_NUMBERS))


def _generator(seed: int, *rows: np.ndarray) -> np.random.Generator:
    """Randomness that depends on the rows, so that test rows never repeat the training shots."""
    return np.random.default_rng([seed, *(zlib.crc32(each.tobytes()) for each in rows)])


class PauliFeatures(TransformerMixin, BaseEstimator):
    """Turns each row into the expectation values of its local Pauli strings.

    A row is a `Shadow`, a state vector, a density matrix or a `QuantumCircuit`, and all kinds give
    the same columns. In a shadow, a string's value is the mean product of its qubits' outcomes over
    the snapshots whose bases match it, or 0 if none does. In a vector or matrix, qubit 0 is the
    lowest bit of an index, as in Qiskit.

    Parameters
    ----------
    weight : int, default=2
        The most qubits that a string acts on.
    couplings : "line", "all", list of pairs or CouplingMap, default="line"
        A string's qubits must be connected by these pairs.
    shots : int, optional
        Measure each circuit and state this many times, in fresh random bases every time. By
        default their values are exact. Shadows are taken as they are.
    device : NoiseModel, BackendV2, SamplerV2 or Device, optional
        Where circuits are measured. It needs `shots`. By default they run in ideal Aer.
    random_state : int, RandomState or Generator, optional
        Seeds the bases and the simulated shots. With a number, the same X gives the same result.

    Attributes
    ----------
    n_qubits_ : int
        The qubits of every row. Nothing else is learned from the rows.

    Examples
    --------
    >>> features = PauliFeatures(weight=1).fit([[0, 1, 0, 0]])
    >>> features.get_feature_names_out().tolist()
    ['X0', 'Y0', 'Z0', 'X1', 'Y1', 'Z1']
    >>> features.transform([[0, 1, 0, 0], Shadow([[2, 2]], [[1, 0]])])
    array([[ 0.,  0., -1.,  0.,  0.,  1.],
           [ 0.,  0., -1.,  0.,  0.,  1.]])
    """

    def __init__(
        self,
        weight: int = 2,
        *,
        couplings: Any = "line",
        shots: int | None = None,
        device: Any = None,
        random_state: RandomState = None,
    ) -> None:
        self.weight = weight
        self.couplings = couplings
        self.shots = shots
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def __sklearn_clone__(self) -> Self:
        # A sampler may hold a connection, and copies of a seeded one would repeat its shots.
        shared = copy.copy(self)
        shared.device = None
        return BaseEstimator.__sklearn_clone__(shared).set_params(device=self.device)

    def _checked_device(self) -> Any:
        """The `Device`, if any, once the parameters that `transform` reads are checked."""
        check_parameters(self)
        if self.device is None:
            return None
        from ..circuits.devices.device import as_device

        device = as_device(self.device)
        if self.shots is None:
            raise ValueError("A device gives measurements and no exact values, so set shots.")
        if device and device.patches != 1:
            raise ValueError("PauliFeatures runs on one patch, so leave the device's patches at 1.")
        return device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the strings for the rows' number of qubits. No circuit runs."""
        self._checked_device()
        check_parameter("weight", self.weight, COUNT)
        rows, n_qubits = _checked_rows(X)
        pairs = _pairs(self.couplings, n_qubits)
        self._strings_ = PauliStrings.connected(n_qubits, pairs, self.weight, len(rows))
        self.n_qubits_ = n_qubits
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The value of each string in each row, shape (rows, strings)."""
        return self._values(X, "preparation")

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """`fit` and `transform`, but circuits have the noise of a `Device`'s stage "training"."""
        rows, _ = _checked_rows(X)
        return self.fit(rows)._values(rows, "training")

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The strings, such as "Z0 Z1": by weight, then by qubits, then by letters."""
        check_is_fitted(self)
        return np.array(self._strings_.names(), dtype=object)

    def _values(self, X: Any, stage: str) -> np.ndarray:
        check_is_fitted(self)
        device, strings = self._checked_device(), self._strings_
        rows, _ = _checked_rows(X, self.n_qubits_)
        require_strings(len(strings), len(rows))
        if self.shots is not None:
            job = f"Holding {self.shots:,} snapshots of {self.n_qubits_} qubits"
            require_memory(32 * self.shots * self.n_qubits_, job, "Use fewer shots.")
        values, seed = np.empty((len(rows), len(strings))), draw_seed(self.random_state)
        gates, states = {}, {}
        for index, row in enumerate(rows):
            if isinstance(row, Shadow):
                values[index] = strings.in_shadow(row)
                continue
            if is_circuit(row):
                from ..circuits.shadows import as_gates

                if (listed := as_gates(row, index, required=device is not None)) is not None:
                    gates[index] = listed
                    continue
            elif device is not None:
                raise ValueError(f"Row {index} is a state, and a device runs only circuits.")
            [states[index]] = checked_states(as_array(row, index)[None], index)
        rng = _generator(seed, *states.values())
        if self.shots is None:
            for at in _alike(states):
                values[at] = strings.in_states(np.array([states[index] for index in at]))
        else:
            for index, state in states.items():
                shadow = draw_shadow(matrix_product_state(state), self.shots, rng)
                values[index] = strings.in_shadow(shadow)
        if gates:
            values[list(gates)] = self._circuit_values(list(gates.values()), device, stage, seed)
        return values

    def _circuit_values(self, gates: list[Any], device: Any, stage: str, seed: int) -> np.ndarray:
        from ..circuits.preparation.users import CircuitRows
        from ..circuits.runners.jobs import kept, resumable
        from ..circuits.shadows import circuit_values

        rows = CircuitRows.of(self.n_qubits_, gates)
        values = np.empty((len(rows), len(self._strings_)))
        with resumable(device):
            # A repeated call must draw the same bases, to find the jobs that a failed one paid for.
            if not isinstance(self.random_state, Integral):
                seed = kept(("bases", zlib.crc32(rows.tobytes())), seed)
            rng = _generator(seed, rows)
            for at, own in circuit_values(rows, self._strings_, self.shots, device, stage, rng):
                values[at] = own
        return values
