"""Coordinates on the symmetric subspace, where every ψ^⊗n lies."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np

from ..arrays import Array, beside, on_host, real, take_rows, zeros_beside
from ..states.states import MixedStates
from . import symmetric_power
from .product import ProductBasis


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
        product *= beside(product, gains)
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
        return columns.T, zeros_beside(real(states), states.shape[:1])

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
        return symmetric_power.means(states.truncated(self.levels), weights)

    def expectations(self, states: MixedStates, operators: np.ndarray) -> np.ndarray:
        """Each state's expectation of each operator, which is zero outside this subspace."""
        return symmetric_power.expectations(states.truncated(self.levels), operators)
