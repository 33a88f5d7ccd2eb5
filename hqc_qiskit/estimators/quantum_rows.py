"""Rows that are quantum states: arrays, Qiskit's states, or circuits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from ..maths.states.given import checked_states, stacked_states

PRECOMPUTED = "precomputed"


def is_circuit(value: Any) -> bool:
    """Whether it is a `QuantumCircuit`. Asking does not import Qiskit."""
    return any(kind.__name__ == "QuantumCircuit" for kind in type(value).__mro__)


def is_precomputed(encoding: Any) -> bool:
    return isinstance(encoding, str) and encoding == PRECOMPUTED


def require_features(X: Any) -> None:
    """Refuse rows that can only be states. NumPy would cast Qiskit's to real numbers."""
    is_listed = isinstance(X, Sequence) or (getattr(X, "ndim", 0) == 1 and X.dtype == object)
    row = next(iter(X), None) if is_listed else X
    remedy = "For quantum states, set encoding='precomputed'."
    if is_circuit(row) or hasattr(row, "purity"):
        raise ValueError(f"X holds a {type(row).__name__}, which is no row of features. {remedy}")
    if isinstance(row, np.ndarray) and row.dtype.kind == "c":
        raise ValueError(f"Complex data not supported. {remedy}")
    if isinstance(row, np.ndarray) and row.ndim + is_listed == 3:
        raise ValueError(f"Found array with dim 3, and features have two. {remedy}")


def _state(row: Any, index: int) -> np.ndarray:
    if not is_circuit(row):
        try:
            return np.asarray(row)
        except ValueError:
            raise ValueError(f"Row {index} is no vector or square matrix.") from None
    from ..circuits.preparation.row_circuits import state_of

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
    if rows and all(map(is_circuit, rows)):
        from ..circuits.preparation.row_circuits import circuit_rows

        if (gates := circuit_rows(rows, on_aer=keep_circuits)) is not None:
            return gates if keep_circuits else gates.states()
    return checked_states(stacked_states([_state(row, index) for index, row in enumerate(rows)]))


def count_levels(states: np.ndarray) -> int:
    """The amplitudes of each row that `as_states` has returned."""
    return states.levels if hasattr(states, "levels") else states.shape[1]
