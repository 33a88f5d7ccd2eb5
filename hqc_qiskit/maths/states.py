"""One register's states for many rows: pure or mixed, given or joined into products."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn, Self

import numpy as np

from .linalg import Array, conj, is_complex, matmul, namespace, real_if_close, squared_lengths
from .memory import format_count, require_memory, row_blocks

# --------------------------------------------------------------------------------------------------
# The states of many rows, one register at a time. No matrix on n registers is held.


@dataclass(frozen=True)
class PureStates:
    """One unit vector ψ for each row, shape (rows, levels). Every register holds ψ."""

    vectors: Array

    def __len__(self) -> int:
        return self.vectors.shape[0]


@dataclass(frozen=True)
class MixedStates:
    """Each register's density matrix for each row. Their Kronecker product is the row's state.

    `registers` have shape (rows, levels, levels), the last copy first. Under noise they may
    differ, and those that do not are one array.
    """

    registers: tuple[np.ndarray, ...]

    def __len__(self) -> int:
        return len(self.registers[0])

    def truncated(self, levels: int) -> Self:
        """Without the levels that only pad a register to whole qubits."""
        return type(self)(tuple(matrices[:, :levels, :levels] for matrices in self.registers))

    def components(self) -> tuple[np.ndarray, np.ndarray]:
        """Vectors v on all registers, whose v v† add up to the states, and the row of each."""
        side = math.prod(matrices.shape[1] for matrices in self.registers)
        require_memory(
            32 * len(self) * side**2,
            f"Holding {len(self):,} mixed states of {format_count(side)} dimensions",
            "Use fewer copies or rows, or a measurement that needs only the centroids.",
        )
        products = np.ones((len(self), 1, 1))
        for matrices in self.registers:
            values, vectors = np.linalg.eigh(matrices)
            factors = (vectors * np.sqrt(np.maximum(values, 0))[:, None]).swapaxes(1, 2)
            size = products.shape[1] * factors.shape[1]
            products = np.einsum("rai,rbj->rabij", products, factors).reshape(-1, size, size)
        vectors = products.reshape(-1, side)
        kept = np.flatnonzero(squared_lengths(vectors) > np.finfo(float).eps)
        return vectors[kept], kept // side


States = PureStates | MixedStates


def copies_of(states: np.ndarray, n_copies: int) -> States:
    """Vectors (rows, levels) or density matrices (rows, levels, levels) on `n_copies` registers."""
    return PureStates(states) if states.ndim == 2 else MixedStates((states,) * n_copies)


def concatenated(blocks: list[States]) -> States:
    """The rows of all blocks, which are of one kind."""
    if pure := [block.vectors for block in blocks if isinstance(block, PureStates)]:
        return PureStates(np.concatenate(pure))
    mixed = [block.registers for block in blocks if isinstance(block, MixedStates)]
    distinct = {id(parts[0]): parts for parts in zip(*mixed, strict=True)}
    joined = {key: np.concatenate(parts) for key, parts in distinct.items()}
    return MixedStates(tuple(joined[id(matrices)] for matrices in mixed[0]))


def real_vectors(states: Array) -> Array:
    """Real vectors whose dot products are the tr(ρσ) of these vectors or density matrices."""
    xp = namespace(states)
    matrices = states if states.ndim == 3 else states[:, :, None] * conj(states)[:, None, :]
    flat = xp.reshape(matrices, (states.shape[0], -1))
    return xp.real(flat) + xp.imag(flat) if is_complex(flat) else flat


# --------------------------------------------------------------------------------------------------
# Full tensor products, for matrices that users ask to see and for simulated registers.


def register_qubits(levels: int) -> int:
    """The qubits that hold one state of `levels` amplitudes."""
    return (levels - 1).bit_length()


def require_dense(dimension: int, n_matrices: int, near: Array = None) -> None:
    """Refuse dense matrices that would not fit in memory."""
    require_memory(
        8 * (n_matrices + 3) * dimension**2,
        f"Building dense matrices of {format_count(dimension)} rows",
        "Use fewer copies or features. Predictions and the bound do not need them.",
        near,
    )


def row_kron(factors: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    """The Kronecker product of the factors' flattened entries, row by row."""
    product = np.ones((n_rows, 1))
    for factor in factors:
        product = (product[:, :, None] * factor.reshape(n_rows, 1, -1)).reshape(n_rows, -1)
    return product


def tensor_power(states: np.ndarray, n_copies: int, padded_levels: int) -> np.ndarray:
    """ψ^⊗n for each row ψ, after padding ψ with zeros."""
    padded = np.pad(states, [(0, 0), (0, padded_levels - states.shape[1])])
    return row_kron([padded] * n_copies, len(states))


def paired_axes(n_factors: int) -> list[int]:
    """The order that puts each factor's row axis next to its column axis."""
    return [axis for factor in range(n_factors) for axis in (factor, n_factors + factor)]


def _halves(factors: Sequence[np.ndarray], rows: slice) -> tuple[np.ndarray, np.ndarray]:
    """Each row's product state as two halves, which are far smaller than the whole."""
    parts = [factor[rows] for factor in factors]
    cut = len(parts) // 2
    return row_kron(parts[:cut], len(parts[0])), row_kron(parts[cut:], len(parts[0]))


def _blocks(factors: Sequence[np.ndarray]) -> list[slice]:
    width = int(np.prod([factor[0].size for factor in factors[len(factors) // 2 :]]))
    return list(row_blocks(len(factors[0]), width))


def _product_sum(factors: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    total = 0 * np.ones((1, 1))
    for rows in _blocks(factors):
        left, right = _halves(factors, rows)
        total = total + matmul((left * weights[rows, None]).T, right)
    sizes = [factor.shape[1] for factor in factors]
    tensor = total.reshape(np.repeat(sizes, 2)).transpose(np.argsort(paired_axes(len(sizes))))
    return tensor.reshape(int(np.prod(sizes)), -1)


def product_sums(factors: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Σᵢ wᵢ Aᵢ ⊗ Bᵢ ⊗ … for each column w of `weights`. Each factor has a matrix per row i."""
    side = math.prod(factor.shape[1] for factor in factors)
    sums = np.zeros((weights.shape[1], side, side), np.result_type(*factors))
    for total, column in zip(sums, weights.T, strict=True):
        if (members := column > 0).any():
            total += _product_sum([factor[members] for factor in factors], column[members])
    return sums


def product_expectations(factors: Sequence[np.ndarray], operators: np.ndarray) -> np.ndarray:
    """tr(E · Aᵢ ⊗ Bᵢ ⊗ …) for each row i and each Hermitian operator E."""
    sizes = [factor.shape[1] for factor in factors]
    paired = [e.T.reshape(sizes * 2).transpose(paired_axes(len(sizes))).ravel() for e in operators]
    values = np.empty((len(factors[0]), len(operators)))
    for rows in _blocks(factors):
        left, right = _halves(factors, rows)
        for column, operator in enumerate(paired):
            partial = matmul(right, operator.reshape(left.shape[1], -1).T)
            values[rows, column] = np.einsum("ij,ij->i", left, partial).real
    return values


def permute_qubits(matrix: np.ndarray, order: Sequence[int]) -> np.ndarray:
    """The matrix whose qubit k is the given one's qubit `order[k]`. Qubit 0 is the lowest bit."""
    width = len(order)
    axes = [width - 1 - qubit for qubit in reversed(order)]
    tensor = matrix.reshape((2,) * (2 * width)).transpose(axes + [width + axis for axis in axes])
    return tensor.reshape(matrix.shape)


# --------------------------------------------------------------------------------------------------
# Rows that are states already: checked, and freed of rounding and of their global phase.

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


def _checked_vectors(vectors: np.ndarray, first: int) -> np.ndarray:
    norms = np.sqrt(squared_lengths(vectors))
    if (wrong := np.abs(norms - 1) > TOLERANCE).any():
        _refuse(wrong, first, "state vector", f"has norm {norms[wrong][0]:.6g}, not 1")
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


def _checked_matrices(matrices: np.ndarray, rounding: float, first: int) -> np.ndarray:
    """Density matrices, or their vectors if all are pure."""
    leading, is_pure = np.empty_like(matrices[:, 0]), True
    for rows in row_blocks(len(matrices), matrices[0].size):
        values, vectors = _spectra(matrices[rows], first + rows.start, rounding)
        matrices[rows] = (vectors * values[:, None]) @ vectors.conj().swapaxes(1, 2)
        leading[rows], is_pure = vectors[:, :, -1], is_pure and not values[:, :-1].any()
    return without_phase(leading) if is_pure else real_if_close(matrices)


def checked_states(states: np.ndarray, first: int = 0) -> np.ndarray:
    """A clean copy of vectors (rows, levels) or of density matrices (rows, levels, levels).

    Errors number the rows from `first`.
    """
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
        _refuse(wrong, first, "state", "holds NaN or infinity")
    precise = states.astype(np.result_type(states, np.float64))
    if states.ndim == 2:
        return _checked_vectors(precise, first)
    last_place = np.finfo(states.dtype if states.dtype.kind in "fc" else float).eps
    return _checked_matrices(precise, min(_ROUNDING_ULPS * float(last_place), TOLERANCE), first)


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
