"""Factors B of a centroid, with B B† = ρ."""

import numpy as np

from ..arrays import Array, beside, namespace, on_host, take_columns
from ..linalg import cholesky, eigh, pivoted_cholesky, squared_lengths

_ROUNDING = 2 * np.finfo(float).eps
# A Cholesky factor whose trace is further off than this has met a negative eigenvalue.
_TRACE_TOLERANCE = 1e-13


def principal_factor_of(matrix: Array) -> Array:
    """A factor with orthogonal columns."""
    values, vectors = eigh(matrix)
    kept = np.flatnonzero(values > _ROUNDING * values.max(initial=0))
    return take_columns(vectors, kept) * beside(vectors, np.sqrt(values[kept]))


def factor_of(matrix: Array) -> Array:
    """Any factor with about as many columns as the rank. Cholesky's is the quickest."""
    if (lower := cholesky(namespace(matrix).asarray(matrix, copy=True))) is not None:
        return lower
    if on_host(matrix):
        diagonal = matrix.diagonal().real
        lower, order = pivoted_cholesky(np.array(matrix, order="F"), _ROUNDING * diagonal.max())
        if abs(squared_lengths(lower).sum() - diagonal.sum()) <= _TRACE_TOLERANCE:
            return lower[order.argsort()]
    return principal_factor_of(matrix)
