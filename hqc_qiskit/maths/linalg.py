"""Dense linear algebra, all of it through SciPy's BLAS.

NumPy's and SciPy's wheels each bring a BLAS with its own threads, which spin after a call.
Alternating between the two makes them fight for the cores, so the hot paths keep to SciPy's.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import blas

from ..progress import step

# LAPACK counts the workspace of `evd`, twice the side squared, in 32 bits.
_LARGEST_EIGH = 32_766
# For the forecast of a long eigendecomposition: the seconds per side cubed, on two cores.
_EIGH_SECONDS = 1e-10


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` for two matrices, without copying either into another memory order."""
    if not (left.size and right.size):
        return left @ right
    gemm = blas.zgemm if "c" in (left.dtype.kind, right.dtype.kind) else blas.dgemm
    flip_left, flip_right = not left.flags.f_contiguous, not right.flags.f_contiguous
    return gemm(
        1.0,
        left.T if flip_left else left,
        right.T if flip_right else right,
        trans_a=flip_left,
        trans_b=flip_right,
    )


def _decompose(matrix: np.ndarray, *, values_only: bool) -> Any:
    side = len(matrix)
    forecast = _EIGH_SECONDS * side**3 * (4 if np.iscomplexobj(matrix) else 1)
    with step(f"Diagonalising {side:,} dimensions", forecast=forecast):
        driver = "evd" if side <= _LARGEST_EIGH else "evr"
        return scipy.linalg.eigh(
            matrix, eigvals_only=values_only, driver=driver, check_finite=False
        )


def eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ascending eigenvalues and the eigenvectors of a Hermitian matrix."""
    return _decompose(matrix, values_only=False)


def eigvalsh(matrix: np.ndarray) -> np.ndarray:
    """Ascending eigenvalues of a Hermitian matrix."""
    return _decompose(matrix, values_only=True)


def squared_moduli(array: np.ndarray) -> np.ndarray:
    """|z|² for each entry."""
    if np.iscomplexobj(array):
        return np.square(array.real) + np.square(array.imag)
    return np.square(array)


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    """The squared length of each row."""
    return np.einsum("ij,ij->i", rows, rows.conj()).real


def real_if_close(array: np.ndarray) -> np.ndarray:
    """Drop an imaginary part that is only rounding error: real algebra is four times faster."""
    if np.iscomplexobj(array) and np.abs(array.imag).max(initial=0) < 1e-14:
        return np.ascontiguousarray(array.real)
    return array


def apply_per_axis(matrices: Sequence[np.ndarray], tensor: np.ndarray) -> np.ndarray:
    """Multiply the leading axes of `tensor` by one matrix each."""
    for axis, matrix in enumerate(matrices):
        tensor = np.moveaxis(np.tensordot(matrix, tensor, axes=(1, axis)), 0, axis)
    return tensor


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and each given row's index among them."""
    rows = np.ascontiguousarray(rows)
    as_bytes = rows.reshape(len(rows), -1).view(np.dtype((np.void, rows[0].nbytes)))
    _, first, inverse = np.unique(as_bytes.ravel(), return_index=True, return_inverse=True)
    return rows[first], inverse


def lower_outer_sum(rows: np.ndarray) -> np.ndarray:
    """The lower triangle of `rows.T @ rows.conj()`, which is all that `eigh` reads."""
    if rows.dtype.kind == "c":
        return blas.zherk(1.0, rows.T, lower=1)
    by_column = rows.flags.f_contiguous
    return blas.dsyrk(1.0, rows if by_column else rows.T, trans=by_column, lower=1)


def mirrored(lower: np.ndarray) -> np.ndarray:
    """The Hermitian matrix of a lower triangle with zeros above it."""
    whole = lower + lower.conj().T
    np.fill_diagonal(whole, lower.diagonal())
    return whole


def outer_sum(rows: np.ndarray) -> np.ndarray:
    """`rows.T @ rows.conj()`, at half the cost of a general product."""
    return mirrored(lower_outer_sum(rows))
