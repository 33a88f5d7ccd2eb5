"""Coordinates on the span of the training states, from Ψᵢ†Ψⱼ = (ψᵢ†ψⱼ)^n.

A pivoted Cholesky factor of that Gram matrix holds the coordinates. Its first step is done on
paper: with ψ = c·r + t for a reference row r, what is left of the matrix is
(c̄ᵢcⱼ + tᵢ†tⱼ)^n − (c̄ᵢcⱼ)^n. That difference is computed without cancellation, so nearly
parallel states keep their digits.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from ...progress import step
from ..linalg import matmul, squared_lengths, squared_moduli
from ..memory import row_blocks
from .product import ProductBasis
from .symmetric import SymmetricBasis

_CACHED_NUMBERS = 2**14
_EXACT_BLOCK = 1024
_RANDOM_BLOCK = 128
# A pivot far below the largest residual would magnify rounding errors.
_PIVOT_THRESHOLD = 0.01
# A residual below this is rounding error even where all states coincide.
_LEAST_RESIDUAL = 1e-28
# Keeps a state that is orthogonal to every pivot from being stretched to infinity.
_LEAST_OVERLAP = 1e-100


class _Split(NamedTuple):
    """States as their overlap with the reference, and what is orthogonal to it."""

    along: np.ndarray
    across: np.ndarray

    def take(self, rows: np.ndarray) -> "_Split":
        return _Split(self.along[rows], self.across[rows])


def _split(states: np.ndarray, reference: np.ndarray) -> _Split:
    along = np.einsum("ij,j->i", states, reference.conj())
    return _Split(along, states - np.outer(along, reference))


def _power_gap(base: np.ndarray, shift: np.ndarray, exponent: int) -> np.ndarray:
    """(base + shift)^n − base^n, by repeated squaring of both terms at once."""
    gap, power = shift, base
    for bit in bin(exponent)[3:]:
        gap = gap * (gap + 2 * power)
        power = power * power
        if bit == "1":
            gap = gap * (base + shift) + power * shift
            power *= base
    # Subnormal numbers change nothing here, and make LAPACK many times slower.
    return np.where(np.abs(gap) > 1e-60, gap, 0.0) if exponent > 16 else gap


def _deflated_kernel(left: _Split, right: _Split, n_copies: int) -> np.ndarray:
    """The Gram matrix without the reference's direction, in column-major order."""
    kernel = matmul(left.across, right.across.conj().T).T
    for rows in row_blocks(len(kernel), kernel.shape[1], _CACHED_NUMBERS):
        base = np.outer(right.along[rows].conj(), left.along)
        kernel[rows] = _power_gap(base, kernel[rows], n_copies)
    return kernel.T


def _solve(triangle: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`rows` times the inverse adjoint of a lower triangle. It may overwrite `rows`."""
    if not rows.size:
        return rows
    trsm = get_blas_funcs("trsm", (triangle, rows))
    return trsm(1.0, triangle, rows, side=1, lower=1, trans_a=2, overwrite_b=1)


@dataclass(frozen=True)
class GramBasis:
    """The states `pivots`, orthonormalised in order. `triangle` covers all but the first."""

    pivots: np.ndarray
    triangle: np.ndarray
    n_copies: int

    @property
    def levels(self) -> int:
        return self.pivots.shape[1]

    @property
    def size(self) -> int:
        return len(self.pivots)

    def coordinates(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates of ψ^⊗n for each row ψ, and the log of a factor left out of each.

        Each state is stretched until its nearest pivot overlaps it by 1, so none underflows.
        """
        nearest = np.abs(matmul(states, self.pivots.conj().T)).max(axis=1)
        nearest = np.maximum(nearest, _LEAST_OVERLAP)
        rows = _split(states / nearest[:, None], self.pivots[0])
        kernel = _deflated_kernel(rows, _split(self.pivots[1:], self.pivots[0]), self.n_copies)
        coordinates = np.empty((len(states), self.size), rows.along.dtype, order="F")
        coordinates[:, 0] = rows.along**self.n_copies
        coordinates[:, 1:] = _solve(self.triangle, kernel)
        return coordinates, self.n_copies * np.log(nearest)

    def embedding(self, larger: ProductBasis | SymmetricBasis) -> np.ndarray:
        """This basis as columns, in the coordinates of a `larger` one."""
        powers, _ = larger.coordinates(self.pivots)
        overlaps = _split(self.pivots[1:], self.pivots[0]).along ** self.n_copies
        rest = powers[1:] - np.outer(overlaps, powers[0])
        return np.column_stack([powers[0], _solve(self.triangle.conj(), rest.T)])


def _candidates(
    residual: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The worst row and others drawn, without replacement, by their weight left unexplained."""
    keys = residual * weights / rng.standard_exponential(len(residual))
    keys[residual.argmax()] = np.inf
    return np.argpartition(keys, -count)[-count:]


def factorise(
    states: np.ndarray,
    weights: np.ndarray,
    n_copies: int,
    *,
    rank_limit: int,
    sketch: np.random.Generator | None = None,
) -> tuple[GramBasis, np.ndarray]:
    """A basis of at most `rank_limit` vectors, and the coordinates of `states` in it.

    Pivots are taken in blocks, so a large Gram matrix is never formed. With `sketch` the rank is
    expected to run out first, and small random blocks spend it where the weight is.
    """
    rng = sketch or np.random.default_rng(0)
    mean = np.einsum("i,ij->j", weights, states)
    pivots = [int(np.einsum("ij,j->i", states, mean.conj()).real.argmax())]
    rows = _split(states, states[pivots[0]])
    factor = np.empty((len(states), rank_limit), states.dtype, order="F")
    factor[:, 0] = rows.along**n_copies
    residual = _power_gap(squared_moduli(rows.along), squared_lengths(rows.across), n_copies)
    tolerance = max((4 + n_copies) * np.finfo(float).eps * residual.max(), _LEAST_RESIDUAL)
    pivoted_cholesky = get_lapack_funcs("pstrf", (states,))

    with step("Finding a basis", rank_limit) as progress:
        while (rank := len(pivots)) < rank_limit and (worst := residual.max()) > tolerance:
            count = (
                min(_RANDOM_BLOCK, rank_limit - rank)
                if sketch
                else min(_EXACT_BLOCK, 2 * rank_limit)
            )
            chosen = np.flatnonzero(residual > tolerance)
            last_block = len(chosen) <= count
            if not last_block:
                chosen = _candidates(residual, weights, count, rng)
            known = factor[:, 1:rank]
            block = _deflated_kernel(rows.take(chosen), rows.take(chosen), n_copies)
            if rank > 1:
                block -= matmul(known[chosen], known[chosen].conj().T)
            floor = tolerance if last_block else max(tolerance, _PIVOT_THRESHOLD * worst)
            lower, order, found, _ = pivoted_cholesky(block, tol=floor, lower=1, overwrite_a=1)
            if not found or lower[0, 0].real ** 2 <= tolerance:
                break
            found = min(found, rank_limit - rank)
            chosen = chosen[order - 1]
            # Here and below, working on the transpose keeps the column-major order.
            lower = np.triu(lower.T[:found]).T

            new = factor[:, rank : rank + found]
            new[chosen] = lower
            # Earlier pivots are already explained in full.
            new[pivots] = 0
            others = np.setdiff1d(
                np.arange(len(states)), np.append(chosen, pivots), assume_unique=True
            )
            for part in row_blocks(len(others), rank + found, 2**22):
                at = others[part]
                columns = _deflated_kernel(rows.take(at), rows.take(chosen[:found]), n_copies)
                columns -= matmul(known[at], known[chosen[:found]].conj().T)
                new[at] = _solve(lower[:found], columns)
            residual = np.maximum(residual - squared_lengths(new), 0)
            residual[chosen[:found]] = 0
            pivots += chosen[:found].tolist()
            progress.advance(len(pivots))

    factor = factor[:, : len(pivots)]
    triangle = factor.T[1:].take(pivots[1:], axis=1).T
    return GramBasis(states[pivots], triangle, n_copies), factor
