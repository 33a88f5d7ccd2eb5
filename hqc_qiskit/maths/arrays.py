"""Arrays of any library that follows the array API standard, on any device.

Rows, states and matrices stay where the rows were given. What steers the work, such as labels,
weights and indices, is in NumPy on the host, and is sent along where it is needed.
"""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

Array = Any


def on_host(array: Array) -> bool:
    """Whether `array` is NumPy's, or only stands in for one of NumPy's."""
    return isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__")


def namespace(array: Array) -> Any:
    """The standard's functions for `array`."""
    return np if on_host(array) else array_namespace(array)


def beside(near: Array, values: np.ndarray) -> Array:
    """NumPy's `values`, where `near` lies."""
    if on_host(near):
        return values
    # Not every library takes arrays that are read-only, or that run backwards.
    return namespace(near).asarray(np.array(values), device=near.device)


def zeros_beside(near: Array, shape: tuple[int, ...]) -> Array:
    """Zeros of the type of `near`. In NumPy they are in column-major order, as LAPACK wants."""
    if on_host(near):
        return np.zeros(shape, near.dtype, order="F")
    return namespace(near).zeros(shape, dtype=near.dtype, device=near.device)


def identity_beside(near: Array, size: int) -> Array:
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
        return namespace(array).take(array, beside(array, rows), axis=0)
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
