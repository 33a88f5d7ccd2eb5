"""The part of ρ₁ ⊗ … ⊗ ρₙ that lies in the symmetric subspace, built one copy at a time.

The symmetric subspace of k copies lies in that of k − 1 copies times one more register, and a
sparse isometry J_k says how. The part M_k of the first k registers is J_k (M_(k−1) ⊗ ρ_k) J_kᵀ.
The last step is linear in the rows, so it is taken once for all of them.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array

from ...progress import tracked
from ..memory import require_memory, row_blocks
from ..states.products import product_expectations, product_sums
from ..states.states import MixedStates

# Beyond this, one row takes seconds.
MOST_DIMENSIONS = 1000
_POWER_BLOCK_NUMBERS = 2**19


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
        for few in row_blocks(rows.stop - rows.start, widest**2, _POWER_BLOCK_NUMBERS):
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
