"""Dense linear algebra on arrays of any library that follows the array API standard."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from array_api_compat import array_namespace, is_cupy_array, is_torch_array
from scipy.linalg import blas, get_lapack_funcs, lapack

from ..progress import step
from .threads import in_worker

# --------------------------------------------------------------------------------------------------
# Arrays of any library that follows the array API standard, on any device.
#
# Rows, states and matrices stay where the rows were given. What steers the work, such as labels,
# weights and indices, is in NumPy on the host, and is sent along where it is needed.

Array = Any


def on_host(array: Array) -> bool:
    """Whether `array` is NumPy's, or only stands in for one of NumPy's."""
    return isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__")


def namespace(array: Array) -> Any:
    """The standard's functions for `array`."""
    return np if on_host(array) else array_namespace(array)


def move_to(near: Array, values: np.ndarray) -> Array:
    """NumPy's `values`, where `near` lies."""
    if on_host(near):
        return values
    # Not every library takes arrays that are read-only, or that run backwards.
    return namespace(near).asarray(np.array(values), device=near.device)


def zeros_at(near: Array, shape: tuple[int, ...]) -> Array:
    """Zeros of the type of `near`. In NumPy they are in column-major order, as LAPACK wants."""
    if on_host(near):
        return np.zeros(shape, near.dtype, order="F")
    return namespace(near).zeros(shape, dtype=near.dtype, device=near.device)


def identity_at(near: Array, size: int) -> Array:
    return namespace(near).eye(size, dtype=near.dtype, device=near.device)


def is_complex(array: Array) -> bool:
    if on_host(array):
        return array.dtype.kind == "c"
    return namespace(array).isdtype(array.dtype, "complex floating")


def conj(array: Array) -> Array:
    """The complex conjugate. A real array is not copied."""
    return namespace(array).conj(array) if is_complex(array) else array


def adjoint(matrix: Array) -> Array:
    return conj(matrix).T


def real(array: Array) -> Array:
    return namespace(array).real(array) if is_complex(array) else array


def row_slice(array: Array, rows: slice) -> Array:
    return array[rows] if on_host(array) else array[rows, ...]


def take_rows(array: Array, rows: np.ndarray) -> Array:
    """The rows at these positions. NumPy keeps the order in memory, which is much faster."""
    if not on_host(array):
        return namespace(array).take(array, move_to(array, rows), axis=0)
    if isinstance(array, np.ndarray) and array.ndim == 2 and array.strides[0] < array.strides[1]:
        return array.T.take(rows, axis=1).T
    return array.take(rows, axis=0)


def take_columns(matrix: Array, columns: np.ndarray) -> Array:
    return take_rows(matrix.T, columns).T


def stacked_rows(blocks: list[Array]) -> Array:
    """The rows of all blocks. A single block is not copied."""
    return blocks[0] if len(blocks) == 1 else namespace(blocks[0]).concat(blocks)


def side_by_side(blocks: list[Array]) -> Array:
    return namespace(blocks[0]).concat(blocks, axis=1)


# --------------------------------------------------------------------------------------------------
# Dense linear algebra, and all that depends on the library that an array comes from.
#
# NumPy's and SciPy's wheels each bring a BLAS with its own threads, which spin after a call.
# Alternating between the two makes them fight for the cores, so the hot paths keep to SciPy's.
# Worker threads use NumPy's, which lets go of the interpreter while it works.

# LAPACK counts in 32 bits. Divide and conquer needs a workspace of 2n² + 6n + 1 for a real matrix
# of side n, and 2n² + 5n + 1 for a complex one. Both overflow from the next side on.
LARGEST_EIGH = 32_766
# Before CUDA 13, cuSOLVER refuses sides from about 23,000 on, or 27,000 for real matrices.
LARGEST_GPU_EIGH = 22_000
# Up to this side, SciPy's checks take a good part of the time, so LAPACK is called directly.
_SMALL_EIGH = 32
# For the forecast of a long eigendecomposition: the seconds per side cubed, on two cores.
_EIGH_SECONDS = 1e-10


def to_host(array: Array) -> np.ndarray:
    """`array` in NumPy."""
    if on_host(array):
        return array
    if is_torch_array(array):
        return array.numpy(force=True)
    return array.get() if is_cupy_array(array) else np.from_dlpack(array, device="cpu")


def working_at(array: Array) -> AbstractContextManager[Any]:
    """The context for work on `array`. CuPy uses its current GPU, whatever `device=` says."""
    return array.device if is_cupy_array(array) else nullcontext()


def detached(array: Array) -> Array:
    """`array` without any record for gradients, which would keep every step's results alive."""
    return array.detach() if is_torch_array(array) else array


def device_memory(array: Array) -> int | None:
    """The bytes of the GPU on which `array` lies, if it lies on one."""
    if is_torch_array(array) and array.device.type != "cpu":
        import torch

        return (
            torch.get_device_module(array.device).get_device_properties(array.device).total_memory
        )
    return array.device.mem_info[1] if is_cupy_array(array) else None


def _is_for_scipy(array: Array) -> bool:
    return isinstance(array, np.ndarray) and array.size > 0 and not in_worker()


def matmul(left: Array, right: Array) -> Array:
    """`left @ right` for two matrices, without copying either into another memory order."""
    if not (_is_for_scipy(left) and right.size):
        return namespace(left).matmul(left, right)
    gemm = blas.zgemm if "c" in (left.dtype.kind, right.dtype.kind) else blas.dgemm
    flip_left, flip_right = not left.flags.f_contiguous, not right.flags.f_contiguous
    if len(left) == 1 and gemm is blas.dgemm:
        # A general product would first copy all of `right`.
        return blas.dgemv(1.0, right.T if flip_right else right, left[0], trans=not flip_right)[
            None
        ]
    return gemm(
        1.0,
        left.T if flip_left else left,
        right.T if flip_right else right,
        trans_a=flip_left,
        trans_b=flip_right,
    )


def diagonalising(matrix: Array) -> Any:
    """The step of progress for work that takes as long as an eigendecomposition."""
    side = matrix.shape[0]
    forecast = _EIGH_SECONDS * side**3 * (4 if is_complex(matrix) else 1)
    return step(
        f"Diagonalising {side:,} dimensions", forecast=forecast if on_host(matrix) else None
    )


def _decompose(matrix: Array, *, values_only: bool) -> Any:
    if not on_host(matrix) and matrix.shape[0] > LARGEST_GPU_EIGH:
        found = _decompose(to_host(matrix), values_only=values_only)
        return found if values_only else (found[0], move_to(matrix, found[1]))
    with diagonalising(matrix):
        if not on_host(matrix):
            linalg = namespace(matrix).linalg
            return linalg.eigvalsh(matrix) if values_only else tuple(linalg.eigh(matrix))
        if 0 < len(matrix) <= _SMALL_EIGH and matrix.dtype == float and not values_only:
            *decomposition, failed = lapack.dsyevd(matrix, lower=1)
            if not failed:
                return decomposition
        driver = "evd" if len(matrix) <= LARGEST_EIGH else "evr"
        return scipy.linalg.eigh(
            matrix, eigvals_only=values_only, driver=driver, check_finite=False
        )


def eigh(matrix: Array) -> tuple[np.ndarray, Array]:
    """A Hermitian matrix's ascending eigenvalues, on the host, and its eigenvectors."""
    values, vectors = _decompose(matrix, values_only=False)
    return to_host(values), vectors


def eigvalsh(matrix: Array) -> np.ndarray:
    """A Hermitian matrix's ascending eigenvalues, on the host."""
    return to_host(_decompose(matrix, values_only=True))


def cholesky(matrix: Array) -> Array | None:
    """The lower factor, or None unless `matrix` is positive definite. It may overwrite `matrix`."""
    if on_host(matrix):
        lower, failed = get_lapack_funcs("potrf", (matrix,))(matrix, lower=1, overwrite_a=1)
        return None if failed else lower
    xp = namespace(matrix)
    if is_torch_array(matrix):
        lower, failed = xp.linalg.cholesky_ex(matrix)
        return None if failed else lower
    try:
        with _raising_errors(matrix):
            return xp.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None


def _raising_errors(array: Array) -> AbstractContextManager[Any]:
    """By default CuPy ignores cuSOLVER's status, and returns a half-finished factor."""
    if not is_cupy_array(array):
        return nullcontext()
    import cupyx

    return cupyx.errstate(linalg="raise")


def pivoted_cholesky(matrix: Array, floor: float) -> tuple[Array, np.ndarray]:
    """L and an order of the rows, in which L L† is `matrix` but for a diagonal of at most `floor`.

    No GPU library has this, so it is done on the host. It may overwrite `matrix`.
    """
    here = to_host(matrix)
    pstrf = get_lapack_funcs("pstrf", (here,))
    lower, order, rank, _ = pstrf(here, tol=floor, lower=1, overwrite_a=1)
    # LAPACK takes the first pivot however small it is.
    rank = rank if lower[0, 0].real ** 2 > floor else 0
    positions = np.arange(len(order))
    np.copyto(lower.T[:rank], 0, where=positions[:rank, None] > positions)
    return move_to(matrix, lower[:, :rank]), order - 1


def divide_by_adjoint(rows: Array, lower: Array) -> Array:
    """`rows` times the inverse adjoint of a lower triangle. It may overwrite `rows`."""
    if 0 in rows.shape:
        return rows
    if on_host(rows):
        if len(rows) == 1:
            trsv = blas.ztrsv if is_complex(rows) or is_complex(lower) else blas.dtrsv
            return trsv(lower, rows[0].conj(), lower=1).conj()[None]
        trsm = blas.ztrsm if is_complex(rows) or is_complex(lower) else blas.dtrsm
        return trsm(1.0, lower, rows, side=1, lower=1, trans_a=2, overwrite_b=1)
    xp = namespace(rows)
    rows, lower = (xp.astype(a, xp.result_type(rows, lower), copy=False) for a in (rows, lower))
    if is_torch_array(rows):
        return xp.linalg.solve_triangular(adjoint(lower), rows, upper=True, left=False)
    if is_cupy_array(rows):
        from cupyx.scipy.linalg import solve_triangular

        return adjoint(solve_triangular(lower, adjoint(rows), lower=True))
    return adjoint(xp.linalg.solve(lower, adjoint(rows)))


def positive_solver(matrix: Array) -> Callable[[Array], Array]:
    """v ↦ `matrix`⁻¹ v for a real positive definite matrix, which may be overwritten."""
    if on_host(matrix):
        factor = scipy.linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
        return partial(scipy.linalg.cho_solve, factor, check_finite=False)
    # Products with the inverse factor keep a GPU busier than triangular solves do.
    half = divide_by_adjoint(identity_at(matrix, matrix.shape[0]), cholesky(matrix))
    return lambda vector: half @ (vector @ half)


def solve_shifted(matrix: Array, shift: float, sides: np.ndarray) -> np.ndarray:
    """(`matrix` + `shift`)⁻¹ `sides`, on the host, for a real positive semidefinite matrix."""
    if not on_host(matrix):
        shifted = matrix + shift * identity_at(matrix, matrix.shape[0])
        return to_host(namespace(matrix).linalg.solve(shifted, move_to(matrix, sides)))
    shifted = np.array(matrix.T if matrix.flags.c_contiguous else matrix, order="F")
    shifted.T.flat[:: len(matrix) + 1] += shift
    _, solved, failed = lapack.dposv(shifted, sides, lower=1, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError(f"A ridge of {shift:g} is below the kernel's rounding error.")
    return solved


def thin_qr(matrix: Array) -> tuple[Array, Array]:
    if on_host(matrix):
        return scipy.linalg.qr(matrix, mode="economic")
    return namespace(matrix).linalg.qr(matrix)


def svd(matrix: Array) -> tuple[Array, Array, Array]:
    if on_host(matrix):
        return scipy.linalg.svd(matrix, check_finite=False)
    return namespace(matrix).linalg.svd(matrix)


def inverse(matrix: Array) -> Array:
    return scipy.linalg.inv(matrix) if on_host(matrix) else namespace(matrix).linalg.inv(matrix)


def squared_moduli(array: Array) -> Array:
    """|z|² for each entry."""
    if is_complex(array):
        xp = namespace(array)
        return xp.square(xp.real(array)) + xp.square(xp.imag(array))
    return array * array


def row_dots(left: Array, right: Array) -> Array:
    """Re Σ_j left[i, j] · conj(right[i, j]) for each row i."""
    if isinstance(left, np.ndarray):
        return np.einsum("ij,ij->i", left, right.conj()).real
    return real(namespace(left).sum(left * conj(right), axis=1))


def squared_lengths(rows: Array) -> Array:
    """The squared length of each row."""
    return row_dots(rows, rows)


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


def distinct_rows(rows: Array) -> tuple[Array, np.ndarray]:
    """The distinct rows, and each given row's index among them."""
    here = np.ascontiguousarray(to_host(rows))
    as_bytes = here.reshape(len(here), -1).view(np.dtype((np.void, here[0].nbytes)))
    _, first, inverse = np.unique(as_bytes.ravel(), return_index=True, return_inverse=True)
    # Indexing keeps the type of rows that are circuits.
    return rows[first] if isinstance(rows, np.ndarray) else move_to(rows, here[first]), inverse


def lower_outer_sum(rows: Array) -> Array:
    """At least the lower triangle of `rows.T @ conj(rows)`, which is all that `eigh` reads."""
    if not _is_for_scipy(rows):
        return matmul(rows.T, conj(rows))
    if rows.dtype.kind == "c":
        return blas.zherk(1.0, rows.T, lower=1)
    by_column = rows.strides[0] <= rows.strides[1]
    return blas.dsyrk(1.0, rows if by_column else rows.T, trans=by_column, lower=1)


def mirrored(lower: Array) -> Array:
    """The whole Hermitian matrix, from a sum of what `lower_outer_sum` gives."""
    if not _is_for_scipy(lower):
        return lower
    whole = lower + lower.conj().T
    np.fill_diagonal(whole, lower.diagonal())
    return whole


def outer_sum(rows: Array) -> Array:
    """`rows.T @ conj(rows)`, at half the cost of a general product."""
    return mirrored(lower_outer_sum(rows))
