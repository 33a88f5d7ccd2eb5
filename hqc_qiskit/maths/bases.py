"""The three orthonormal bases that give n copies of a state their coordinates."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from ..progress import tracked
from .linalg import (
    Array,
    adjoint,
    conj,
    divide_by_adjoint,
    matmul,
    move_to,
    namespace,
    on_host,
    real,
    take_rows,
    to_host,
    zeros_at,
)
from .memory import CACHED_NUMBERS, memory_limit, require_memory, row_blocks
from .states import MixedStates, product_expectations, product_sums, register_qubits, tensor_power

# --------------------------------------------------------------------------------------------------
# Coordinates on the whole space of n registers: the plain tensor product.


@dataclass(frozen=True)
class ProductBasis:
    """All `levels ** n_copies` products of levels. States of fewer levels are padded with zeros."""

    levels: int
    n_copies: int

    @classmethod
    def of_qubits(cls, levels: int, n_copies: int) -> Self:
        """The bit strings of registers that are padded to whole qubits."""
        return cls(2 ** register_qubits(levels), n_copies)

    @property
    def size(self) -> int:
        return self.levels**self.n_copies

    def coordinates(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates of ψ^⊗n for each row ψ, and the log of a factor left out (none here)."""
        return tensor_power(states, self.n_copies, self.levels), np.zeros(len(states))

    def embedding(self, larger: "ProductBasis") -> np.ndarray:
        """This basis as columns, in the coordinates of a `larger` one."""
        digits = np.indices((self.levels,) * self.n_copies).reshape(self.n_copies, -1)
        columns = np.zeros((larger.size, self.size))
        positions = np.ravel_multi_index(tuple(digits), (larger.levels,) * self.n_copies)
        columns[positions, np.arange(self.size)] = 1
        return columns

    def _padded(self, states: MixedStates) -> list[np.ndarray]:
        if len(states.registers) < self.n_copies:  # one matrix on all registers
            return list(states.registers)
        padding = (0, self.levels - states.registers[0].shape[1])
        return [np.pad(rho, [(0, 0), padding, padding]) for rho in states.registers]

    def means(self, states: MixedStates, weights: np.ndarray) -> np.ndarray:
        """The states' sum under each column of `weights`."""
        return product_sums(self._padded(states), weights)

    def expectations(self, states: MixedStates, operators: np.ndarray) -> np.ndarray:
        """Each state's expectation of each operator, shape (rows, operators)."""
        return product_expectations(self._padded(states), operators)


# --------------------------------------------------------------------------------------------------
# The part of ρ₁ ⊗ … ⊗ ρₙ that lies in the symmetric subspace, built one copy at a time.
#
# The symmetric subspace of k copies lies in that of k − 1 copies times one more register, and a
# sparse isometry J_k says how. The part M_k of the first k registers is J_k (M_(k−1) ⊗ ρ_k) J_kᵀ.
# The last step is linear in the rows, so it is taken once for all of them.

# Beyond this, one row takes seconds.
MOST_DIMENSIONS = 1000


@lru_cache(maxsize=8)
def _joins(levels: int, n_copies: int) -> list[csr_array]:
    """J_k for k = 2, …, n. Monomials are in the order of `SymmetricBasis`."""
    joins, step = [], np.eye(levels, dtype=np.int32)
    exponents = step
    for degree in range(2, n_copies + 1):
        gains = np.sqrt((exponents + 1) / degree).ravel()
        raised = (exponents[:, None] + step).reshape(-1, levels)
        negated, position = np.unique(-raised, axis=0, return_inverse=True)
        exponents = -negated
        joins.append(csr_array((gains, (position.ravel(), np.arange(len(gains))))))
    return joins


def _joined(join: csr_array, part: np.ndarray, register: np.ndarray) -> np.ndarray:
    """J (M ⊗ ρ) Jᵀ, with the rows on the last axis of all three."""
    size, product_size = join.shape
    product = part[:, None, :, None] * register[None, :, None]
    half = (join @ product.reshape(product_size, -1)).reshape(size, product_size, -1)
    whole = join @ half.swapaxes(0, 1).reshape(product_size, -1)
    return whole.reshape(size, size, -1).swapaxes(0, 1)


def _last_factors(
    states: MixedStates, joins: list[csr_array]
) -> Iterator[tuple[slice, list[np.ndarray]]]:
    """Blocks of rows, with the part of all registers but the last, and that last register."""
    first, *middle, last = states.registers
    require_memory(64 * joins[-1].shape[1] ** 2, "Joining noisy registers", "Use fewer copies.")
    widest = joins[-2].shape[1] if middle else first.shape[1]
    # The last step is a matrix product, which is only quick on many rows at a time.
    blocks = row_blocks(len(states), (joins[-1].shape[1] // last.shape[1]) ** 2, 2**23)
    for rows in tracked("Joining noisy registers", blocks, len(states)):
        parts = []
        for few in row_blocks(rows.stop - rows.start, widest**2):
            part = np.moveaxis(first[rows][few], 0, -1)
            for join, register in zip(joins, middle, strict=False):
                part = _joined(join, part, np.moveaxis(register[rows][few], 0, -1))
            parts.append(np.moveaxis(part, -1, 0))
        yield rows, [np.concatenate(parts), last[rows]]


def means(states: MixedStates, weights: np.ndarray) -> np.ndarray:
    """Σᵢ wᵢ Mᵢ for each column w of `weights`, shape (columns, dimension, dimension)."""
    if not (joins := _joins(states.registers[0].shape[1], len(states.registers))):
        return product_sums(states.registers, weights)
    sums = sum(product_sums(pair, weights[rows]) for rows, pair in _last_factors(states, joins))
    return np.array([joins[-1] @ total @ joins[-1].T for total in np.asarray(sums)])


def expectations(states: MixedStates, operators: np.ndarray) -> np.ndarray:
    """tr(E Mᵢ) for each row i and each Hermitian operator E."""
    if not (joins := _joins(states.registers[0].shape[1], len(states.registers))):
        return product_expectations(states.registers, operators)
    spread = np.array([joins[-1].T @ operator @ joins[-1] for operator in operators])
    return np.vstack(
        [product_expectations(pair, spread) for _, pair in _last_factors(states, joins)]
    )


# --------------------------------------------------------------------------------------------------
# Coordinates on the symmetric subspace, where every ψ^⊗n lies.


def symmetric_dimension(levels: int, n_copies: int) -> int:
    """The number of degree-n monomials in `levels` variables."""
    return math.comb(levels + n_copies - 1, n_copies)


@lru_cache(maxsize=64)
def _monomials(levels: int, degree: int) -> dict[tuple[int, ...], tuple[int, int]]:
    """Each monomial, as its sorted variables, with its position and multinomial coefficient."""
    orderings = math.factorial(degree)
    return {
        monomial: (at, orderings // math.prod(map(math.factorial, Counter(monomial).values())))
        for at, monomial in enumerate(combinations_with_replacement(range(levels), degree))
    }


@lru_cache(maxsize=64)
def _halves(levels: int, degree: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each coordinate as a gain times two coordinates of half the degree.

    Dealing the variables out in turn makes the halves alike, so the gains stay moderate where
    the multinomial coefficients themselves would overflow.
    """
    upper, lower = _monomials(levels, degree - degree // 2), _monomials(levels, degree // 2)
    first, second, gains = [], [], []
    for monomial, (_, count) in _monomials(levels, degree).items():
        first_at, first_count = upper[monomial[::2]]
        second_at, second_count = lower[monomial[1::2]]
        first.append(first_at)
        second.append(second_at)
        gains.append(count / (first_count * second_count))
    return np.array(first), np.array(second), np.sqrt(gains)[:, None]


def _power(levels: int, degree: int, known: dict[int, Array]) -> Array:
    if degree not in known:
        first, second, gains = _halves(levels, degree)
        product = take_rows(_power(levels, degree - degree // 2, known), first)
        product *= take_rows(_power(levels, degree // 2, known), second)
        product *= move_to(product, gains)
        known[degree] = product
    return known[degree]


def monomial_positions(levels: int, degree: int, padded_levels: int) -> np.ndarray:
    """Which monomial each entry of a tensor power is, or −1 where it involves padding."""
    digits = np.indices((padded_levels,) * degree, dtype=np.int32).reshape(degree, -1)
    used = digits.max(axis=0) < levels
    keys = np.ravel_multi_index(tuple(np.sort(digits[:, used], axis=0)), (levels,) * degree)
    positions = np.full(len(used), -1)
    positions[used] = np.unique(keys, return_inverse=True)[1]
    return positions


@dataclass(frozen=True)
class SymmetricBasis:
    """The degree-n monomials of ψ, times the square roots of the multinomial coefficients."""

    levels: int
    n_copies: int

    @property
    def size(self) -> int:
        return symmetric_dimension(self.levels, self.n_copies)

    def coordinates(self, states: Array) -> tuple[Array, Array]:
        """Coordinates of ψ^⊗n for each row ψ, and the log of a factor left out (none here)."""
        by_level = np.ascontiguousarray(states.T) if on_host(states) else states.T
        columns = _power(self.levels, self.n_copies, {1: by_level})
        return columns.T, zeros_at(real(states), states.shape[:1])

    def isometry(self, padded_levels: int) -> np.ndarray:
        """The basis as columns of length `padded_levels ** n_copies`."""
        positions = monomial_positions(self.levels, self.n_copies, padded_levels)
        members = positions[:, None] == np.arange(self.size)
        return members / np.sqrt(members.sum(axis=0))

    def embedding(self, larger: ProductBasis) -> np.ndarray:
        """This basis as columns, in the coordinates of a `larger` one."""
        return self.isometry(larger.levels)

    def means(self, states: MixedStates, weights: np.ndarray) -> np.ndarray:
        """The part in this subspace of the states' sum under each column of `weights`."""
        return means(states.truncated(self.levels), weights)

    def expectations(self, states: MixedStates, operators: np.ndarray) -> np.ndarray:
        """Each state's expectation of each operator, which is zero outside this subspace."""
        return expectations(states.truncated(self.levels), operators)


# --------------------------------------------------------------------------------------------------
# Coordinates on the span of the training states, from Ψᵢ†Ψⱼ = (ψᵢ†ψⱼ)^n.
#
# A pivoted Cholesky factor of that Gram matrix holds the coordinates. Its first step is done on
# paper: with ψ = c·r + t for a reference row r, what is left of the matrix is
# (c̄ᵢcⱼ + tᵢ†tⱼ)^n − (c̄ᵢcⱼ)^n. That difference is computed without cancellation, so nearly
# parallel states keep their digits.

# Keeps a state that is orthogonal to every pivot from being stretched to infinity.
_LEAST_OVERLAP = 1e-100


class Decomposed(NamedTuple):
    """States as their overlap with the reference, and what is orthogonal to it."""

    along: Array
    across: Array

    @classmethod
    def of(cls, states: Array, reference: Array) -> "Decomposed":
        """`reference` is a matrix of one row."""
        along = matmul(states, adjoint(reference))
        return cls(along[:, 0], states - along * reference)

    def take(self, rows: np.ndarray) -> "Decomposed":
        return Decomposed(take_rows(self.along, rows), take_rows(self.across, rows))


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
    for rows in row_blocks(by_column.shape[0], by_column.shape[1], CACHED_NUMBERS, overlaps):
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


def deflated_kernel(
    left: Decomposed, right: Decomposed, n_copies: int, *, lower: bool = False
) -> Array:
    """The Gram matrix without the reference's direction, in column-major order.

    With `lower`, only its lower triangle is right.
    """
    kernel = matmul(left.across, adjoint(right.across)).T
    n_rows, width = kernel.shape
    for rows in row_blocks(n_rows, width, CACHED_NUMBERS, kernel):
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
    def _later_pivots(self) -> Decomposed:
        return Decomposed.of(self.pivots, self.pivots[:1, :]).take(np.arange(1, self.size))

    def coordinates(self, states: Array) -> tuple[Array, Array]:
        """Coordinates of ψ^⊗n for each row ψ, and the log of a factor left out of each.

        Each state is stretched until its nearest pivot overlaps it by 1, so none underflows.
        """
        nearest = nearest_overlaps(matmul(states, adjoint(self.pivots)))
        rows = Decomposed.of(states / nearest[:, None], self.pivots[:1, :])
        coordinates = zeros_at(rows.along, (states.shape[0], self.size))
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


# --------------------------------------------------------------------------------------------------
# What the three bases have in common.

Basis = SymmetricBasis | GramBasis | ProductBasis

# exp(−550) is about 1e-240, which leaves room above underflow for the values' own smallness.
_LEAST_LOG_SCALE = -550.0
# A thread holds up to eight blocks or matrices of doubles at once.
_BYTES_PER_NUMBER = 8 * 8


def coordinate_blocks(n_rows: int, width: int, near: Array = None) -> Iterator[slice]:
    """Blocks that stay in the cache, unless matrices of side `width` need more to be quick."""
    return row_blocks(n_rows, width, max(2**17, min(width**2, 2**23)), near)


def thread_blocks(n_rows: int, width: int, near: Array) -> Iterator[slice]:
    """What a thread takes at a time: several `coordinate_blocks`, so that handing over is rare."""
    return row_blocks(n_rows, width, max(2**21, min(2 * width**2, 2**24)), near)


def most_threads(blocks: list[slice], width: int, near: Array) -> int:
    """How many threads can work on these `thread_blocks` within the memory limit."""
    if len(blocks) < 2 or not on_host(near):
        return 1
    return memory_limit() // (_BYTES_PER_NUMBER * width * max(width, blocks[0].stop))


def restore_scale(values: Array, log_scale: Array) -> Array:
    """Undo the stretching of coordinates in values that are quadratic in them.

    No row is scaled so far down that its signs are lost.
    """
    xp = namespace(values)
    return values * xp.exp(xp.maximum(2 * log_scale, _LEAST_LOG_SCALE))[:, None]


def true_coordinates(basis: Basis, vectors: Array) -> Array:
    """Coordinates without any stretching."""
    coordinates, log_scale = basis.coordinates(vectors)
    if isinstance(basis, GramBasis):
        coordinates *= namespace(vectors).exp(log_scale)[:, None]
    return coordinates


def for_mixed_states(basis: Basis) -> SymmetricBasis | ProductBasis:
    """`basis`, or the symmetric subspace around it if it only spans some pure states."""
    return SymmetricBasis(basis.levels, basis.n_copies) if isinstance(basis, GramBasis) else basis
