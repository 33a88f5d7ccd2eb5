"""Rows that are states already: checked, and freed of rounding and of their global phase."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from ..linalg import real_if_close, squared_lengths
from ..memory import row_blocks

# Enough for single precision, and for amplitudes that were typed with five digits.
TOLERANCE = 1e-4
# An eigenvalue below this many units of the input's last place is rounding.
_ROUNDING_ULPS = 32
# An amplitude that sets the phase must be large. A share of the largest one, and not that one
# itself, keeps rounding from choosing among equal amplitudes.
_LARGE_SHARE = 0.737


@dataclass(frozen=True)
class GivenStates:
    """The encoding of rows that `checked_states` has returned."""

    levels: int

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.array(X, subok=True)


def without_phase(vectors: np.ndarray) -> np.ndarray:
    """Each vector with its first large amplitude positive. If all are then real, so is the type."""
    sizes = np.abs(vectors)
    first = (sizes >= _LARGE_SHARE * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    leading = vectors[np.arange(len(vectors)), first, None]
    return real_if_close(vectors * (np.abs(leading) / leading))


def _refuse(rows: np.ndarray, start: int, what: str, fault: str) -> NoReturn:
    raise ValueError(f"Row {start + int(rows.argmax())} is no {what}: it {fault}.")


def _checked_vectors(vectors: np.ndarray) -> np.ndarray:
    norms = np.sqrt(squared_lengths(vectors))
    if (wrong := np.abs(norms - 1) > TOLERANCE).any():
        _refuse(wrong, 0, "state vector", f"has norm {norms[wrong][0]:.6g}, not 1")
    return without_phase(vectors / norms[:, None])


def _spectra(matrices: np.ndarray, start: int, rounding: float) -> tuple[np.ndarray, np.ndarray]:
    """Each density matrix's eigenvalues, without those of rounding size, and its eigenvectors."""
    adjoints, what = matrices.conj().swapaxes(1, 2), "density matrix"
    if (wrong := np.abs(matrices - adjoints).max(axis=(1, 2)) > TOLERANCE).any():
        _refuse(wrong, start, what, "is not Hermitian")
    values, vectors = np.linalg.eigh((matrices + adjoints) / 2)
    traces = values.sum(axis=1)
    if (wrong := np.abs(traces - 1) > TOLERANCE).any():
        _refuse(wrong, start, what, f"has trace {traces[wrong][0]:.6g}, not 1")
    if (wrong := values[:, 0] < -TOLERANCE).any():
        _refuse(
            wrong, start, what, f"is not positive, with the eigenvalue {values[wrong][0, 0]:.3g}"
        )
    # A negative eigenvalue shows how coarse the rounding was.
    values[values <= np.maximum(rounding, -2 * values[:, :1])] = 0
    return values / values.sum(axis=1, keepdims=True), vectors


def _checked_matrices(matrices: np.ndarray, rounding: float) -> np.ndarray:
    """Density matrices, or their vectors if all are pure."""
    leading, is_pure = np.empty_like(matrices[:, 0]), True
    for rows in row_blocks(len(matrices), matrices[0].size):
        values, vectors = _spectra(matrices[rows], rows.start, rounding)
        matrices[rows] = (vectors * values[:, None]) @ vectors.conj().swapaxes(1, 2)
        leading[rows], is_pure = vectors[:, :, -1], is_pure and not values[:, :-1].any()
    return without_phase(leading) if is_pure else real_if_close(matrices)


def checked_states(states: np.ndarray) -> np.ndarray:
    """A clean copy of vectors (rows, levels) or of density matrices (rows, levels, levels)."""
    if states.dtype.kind not in "biufc":
        raise ValueError(f"States must be numbers, and these have the type {states.dtype}.")
    if states.shape[2:] == (1,):
        states = states[:, :, 0]
    if states.ndim not in (2, 3) or not len(states) or states.shape[1] < 2:
        raise ValueError(
            "With encoding='precomputed', X holds one vector or square matrix of two or more "
            f"levels for each row, and its shape is {states.shape}. Put a single state in a list."
        )
    if states.shape[-1] != states.shape[1]:
        raise ValueError(f"Row 0 is no density matrix: it has the shape {states.shape[1:]}.")
    if (wrong := ~np.isfinite(states.reshape(len(states), -1)).all(axis=1)).any():
        _refuse(wrong, 0, "state", "holds NaN or infinity")
    precise = states.astype(np.result_type(states, np.float64))
    if states.ndim == 2:
        return _checked_vectors(precise)
    last_place = np.finfo(states.dtype if states.dtype.kind in "fc" else float).eps
    return _checked_matrices(precise, min(_ROUNDING_ULPS * float(last_place), TOLERANCE))


def stacked_states(rows: list[np.ndarray]) -> np.ndarray:
    """Vectors, columns and matrices as one array: of matrices, if there is any."""
    rows = [row[:, 0] if row.shape[1:] == (1,) else row for row in rows]
    for index, row in enumerate(rows):
        if row.ndim not in (1, 2) or len(set(row.shape)) > 1:
            raise ValueError(
                f"Row {index} is no vector or square matrix: its shape is {row.shape}."
            )
        if len(row) != len(rows[0]):
            raise ValueError(f"Row {index} has {len(row)} levels, but row 0 has {len(rows[0])}.")
    if any(row.ndim == 2 for row in rows):
        rows = [row if row.ndim == 2 else np.outer(row, row.conj()) for row in rows]
    return np.array(rows)
