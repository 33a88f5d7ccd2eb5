"""The loss's curvature on a sample of the rows, inverted to speed up conjugate gradients.

The sample decides only how soon the optimum is reached, never where it lies.
"""

import numpy as np

from ..arrays import Array, beside, conj, identity_beside, namespace, real, take_rows
from ..linalg import inverse, matmul, positive_solver, row_dots, squared_lengths, to_host
from .newton import Curvature
from .row_states import RowStates

# Factorising m rows takes m³ operations, so m = this · ∛(rows · dimension²) costs a few sums.
_SAMPLE_SCALE = 1.3
# Directions that hold less of the rows' weight than this are set by the ridge, not by the rows.
_FAINT = 1e-4
# This share of its trace keeps the kernel positive when a tiny margin makes it huge.
_ROUNDING = 1e-14


class RowSampler:
    """Picks the rows that bend the loss most, and favours those in rare directions."""

    def __init__(self, states: RowStates, weights: np.ndarray) -> None:
        self._rows, self._owners = states.components, states.owners
        spread = states.mixture(weights) + _FAINT * identity_beside(self._rows, states.dimension)
        rarity = states.rough().expectations(inverse(spread)).clip(0)
        self._rarity = rarity[self._owners] * to_host(squared_lengths(self._rows))
        self._size = _SAMPLE_SCALE * np.cbrt(len(self._owners) * states.dimension**2)

    def sample(self, stiffness: np.ndarray) -> Array:
        """Rows y for which Σ (y†Ay)² is about Σ stiffness[i] tr(ρ_i A)², whatever A is."""
        stiffness = stiffness[self._owners]
        importance = stiffness * self._rarity
        chances = np.minimum(1, self._size * importance / (importance.sum() or 1))
        chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(chances)), prepend=0))
        gains = (stiffness[chosen] / chances[chosen]) ** 0.25
        return take_rows(self._rows, chosen) * beside(self._rows, gains[:, None])


def sampled_inverse(left: Array, right: Array) -> Curvature:
    """Invert V ↦ V + Σ_j Re(l_j† V r_j) l_j r_j† by Woodbury's formula, for rows l_j and r_j."""
    if not (count := left.shape[0]):
        return lambda matrix: matrix
    left_conj, right_conj = conj(left), conj(right)
    kernel = real(matmul(left_conj, left.T) * matmul(right, right_conj.T))
    shift = 1 + _ROUNDING * float(namespace(kernel).linalg.trace(kernel))
    shares_of = positive_solver(kernel + shift * identity_beside(kernel, count))

    def solve(matrix: Array) -> Array:
        shares = shares_of(row_dots(matmul(left_conj, matrix), right_conj))
        return matrix - matmul(left.T * shares, right_conj)

    return solve
