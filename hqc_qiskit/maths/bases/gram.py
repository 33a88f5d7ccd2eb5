"""Coordinates on the span of the training states, from Ψᵢ†Ψⱼ = (ψᵢ†ψⱼ)^n.

A pivoted Cholesky factor of that Gram matrix holds the coordinates. Its first step is done on
paper: with ψ = c·r + t for a reference row r, what is left of the matrix is
(c̄ᵢcⱼ + tᵢ†tⱼ)^n − (c̄ᵢcⱼ)^n. That difference is computed without cancellation, so nearly
parallel states keep their digits.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ..arrays import Array, adjoint, conj, namespace, take_rows, zeros_beside
from ..linalg import divide_by_adjoint, matmul, to_host
from ..memory import row_blocks
from .product import ProductBasis
from .symmetric import SymmetricBasis

_CACHED_NUMBERS = 2**14
# Keeps a state that is orthogonal to every pivot from being stretched to infinity.
_LEAST_OVERLAP = 1e-100


class Split(NamedTuple):
    """States as their overlap with the reference, and what is orthogonal to it."""

    along: Array
    across: Array

    @classmethod
    def of(cls, states: Array, reference: Array) -> "Split":
        """`reference` is a matrix of one row."""
        along = matmul(states, adjoint(reference))
        return cls(along[:, 0], states - along * reference)

    def take(self, rows: np.ndarray) -> "Split":
        return Split(take_rows(self.along, rows), take_rows(self.across, rows))


def _flushed(powers: Array, exponent: int) -> Array:
    """Without subnormal numbers, which change nothing here and make LAPACK many times slower."""
    xp = namespace(powers)
    return xp.where(xp.abs(powers) > 1e-60, powers, 0.0) if exponent > 16 else powers


def power_gap(base: Array, shift: Array, exponent: int) -> Array:
    """(base + shift)^n − base^n, by repeated squaring of both terms at once."""
    gap, power, bits = shift, base, bin(exponent)[3:]
    for done, bit in enumerate(bits, 1):
        doubled = gap + power
        doubled += power
        doubled *= gap
        gap = doubled
        if bit == "1" or done < len(bits):
            power = power * power
        if bit == "1":
            gap *= base + shift
            gap += power * shift
            power *= base
    return _flushed(gap, exponent)


def raised(overlaps: Array, exponent: int) -> Array:
    """Each entry of a matrix to this power, in place. Squaring is many times faster than `pow`."""
    by_column = overlaps.T
    for rows in row_blocks(by_column.shape[0], by_column.shape[1], _CACHED_NUMBERS, overlaps):
        power = base = by_column[rows, :]
        for bit in bin(exponent)[3:]:
            power = power * power
            if bit == "1":
                power *= base
        by_column[rows, :] = _flushed(power, exponent)
    return by_column.T


def nearest_overlaps(overlaps: Array) -> Array:
    """Each row's largest modulus. A state that is stretched by its inverse does not underflow."""
    xp = namespace(overlaps)
    return xp.maximum(xp.max(xp.abs(overlaps), axis=1), _LEAST_OVERLAP)


def deflated_kernel(left: Split, right: Split, n_copies: int, *, lower: bool = False) -> Array:
    """The Gram matrix without the reference's direction, in column-major order.

    With `lower`, only its lower triangle is right.
    """
    kernel = matmul(left.across, adjoint(right.across)).T
    n_rows, width = kernel.shape
    for rows in row_blocks(n_rows, width, _CACHED_NUMBERS, kernel):
        start = rows.start if lower else 0
        base = conj(right.along[rows])[:, None] * left.along[start:]
        kernel[rows, start:] = power_gap(base, kernel[rows, start:], n_copies)
    return kernel.T


@dataclass(frozen=True)
class GramBasis:
    """The states `pivots`, orthonormalised in order. `triangle` covers all but the first."""

    pivots: Array
    triangle: Array
    n_copies: int

    @property
    def levels(self) -> int:
        return self.pivots.shape[1]

    @property
    def size(self) -> int:
        return self.pivots.shape[0]

    @property
    def least_pivot(self) -> float:
        """The least squared distance of a pivot from the span of those before it."""
        xp = namespace(self.triangle)
        return float(xp.min(xp.abs(xp.linalg.diagonal(self.triangle)))) ** 2

    @cached_property
    def _later_pivots(self) -> Split:
        return Split.of(self.pivots, self.pivots[:1, :]).take(np.arange(1, self.size))

    def coordinates(self, states: Array) -> tuple[Array, Array]:
        """Coordinates of ψ^⊗n for each row ψ, and the log of a factor left out of each.

        Each state is stretched until its nearest pivot overlaps it by 1, so none underflows.
        """
        nearest = nearest_overlaps(matmul(states, adjoint(self.pivots)))
        rows = Split.of(states / nearest[:, None], self.pivots[:1, :])
        coordinates = zeros_beside(rows.along, (states.shape[0], self.size))
        coordinates[:, 0] = rows.along**self.n_copies
        if self.size > 1:
            kernel = deflated_kernel(rows, self._later_pivots, self.n_copies)
            coordinates[:, 1:] = divide_by_adjoint(kernel, self.triangle)
        return coordinates, self.n_copies * namespace(states).log(nearest)

    def embedding(self, larger: ProductBasis | SymmetricBasis) -> np.ndarray:
        """This basis as columns, in the coordinates of a `larger` one."""
        powers, _ = larger.coordinates(self.pivots)
        rest = powers[1:] - np.outer(self._later_pivots.along**self.n_copies, powers[0])
        return np.column_stack([powers[0], divide_by_adjoint(rest.T, self.triangle.conj())])

    def expansion(self, vectors: np.ndarray) -> np.ndarray:
        """Real columns in this basis, as coefficients of the pivots' powers."""
        if self.size == 1:
            return vectors
        later = solve_triangular(to_host(self.triangle), vectors[1:], lower=True, trans="T")
        along = to_host(self._later_pivots.along) ** self.n_copies
        return np.vstack([vectors[0] - along @ later, later])
