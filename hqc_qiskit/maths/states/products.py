"""Full tensor products, for matrices that users ask to see and for simulated registers."""

import math
from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..linalg import matmul
from ..memory import format_count, require_memory, row_blocks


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
