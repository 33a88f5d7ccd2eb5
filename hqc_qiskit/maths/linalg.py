"""Dense linear algebra, all of it through SciPy's BLAS.

NumPy's and SciPy's wheels each bring a BLAS with its own threads, which spin after a call.
Alternating between the two makes them fight for the cores, so the hot paths keep to SciPy's.
"""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
from scipy.linalg import blas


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


def eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ascending eigenvalues and the eigenvectors of a Hermitian matrix."""
    return scipy.linalg.eigh(matrix, driver="evd", check_finite=False)


def eigvalsh(matrix: np.ndarray) -> np.ndarray:
    """Ascending eigenvalues of a Hermitian matrix."""
    return scipy.linalg.eigh(matrix, eigvals_only=True, driver="evd", check_finite=False)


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
    as_bytes = rows.view(np.dtype((np.void, rows.strides[0] if len(rows) > 1 else rows.nbytes)))
    _, first, inverse = np.unique(as_bytes.ravel(), return_index=True, return_inverse=True)
    return rows[first], inverse


def lower_outer_sum(rows: np.ndarray) -> np.ndarray:
    """The lower triangle of `rows.T @ rows.conj()`, which is all that `eigh` reads."""
    if rows.dtype.kind == "c":
        return blas.zherk(1.0, rows.T, lower=1)
    by_column = rows.flags.f_contiguous
    return blas.dsyrk(1.0, rows if by_column else rows.T, trans=by_column, lower=1)


def mirrored(lower: np.ndarray) -> np.ndarray:
    """The symmetric matrix of a lower triangle with zeros above it."""
    whole = lower + lower.T
    np.fill_diagonal(whole, lower.diagonal())
    return whole


def outer_sum(rows: np.ndarray) -> np.ndarray:
    """`rows.T @ rows` for real rows, at half the cost of a general product."""
    return mirrored(lower_outer_sum(rows))
