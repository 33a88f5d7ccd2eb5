"""The loss's curvature on a sample of the rows, inverted to speed up conjugate gradients.

The sample decides only how soon the optimum is reached, never where it lies.
"""

import numpy as np
import scipy.linalg

from ..linalg import matmul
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
        spread = states.mixture(weights) + _FAINT * np.eye(states.dimension)
        rarity = states.rough().expectations(scipy.linalg.inv(spread)).clip(0)
        self._rarity = rarity[self._owners] * np.linalg.norm(self._rows, axis=1) ** 2
        self._size = _SAMPLE_SCALE * np.cbrt(self._rows.size * states.dimension)

    def sample(self, stiffness: np.ndarray) -> np.ndarray:
        """Rows y for which Σ (y†Ay)² is about Σ stiffness[i] tr(ρ_i A)², whatever A is."""
        stiffness = stiffness[self._owners]
        importance = stiffness * self._rarity
        chances = np.minimum(1, self._size * importance / (importance.sum() or 1))
        chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(chances)), prepend=0))
        return self._rows[chosen] * ((stiffness[chosen] / chances[chosen]) ** 0.25)[:, None]


def sampled_inverse(left: np.ndarray, right: np.ndarray) -> Curvature:
    """Invert V ↦ V + Σ_j Re(l_j† V r_j) l_j r_j† by Woodbury's formula, for rows l_j and r_j."""
    if not len(left):
        return lambda matrix: matrix
    left_conj, right_conj = left.conj(), right.conj()
    kernel = (matmul(left_conj, left.T) * matmul(right, right_conj.T)).real
    kernel[np.diag_indices_from(kernel)] += 1 + _ROUNDING * kernel.trace()
    factor = scipy.linalg.cho_factor(kernel, overwrite_a=True, check_finite=False)

    def solve(matrix: np.ndarray) -> np.ndarray:
        overlaps = np.einsum("ij,ij->i", matmul(left_conj, matrix), right).real
        shares = scipy.linalg.cho_solve(factor, overlaps, check_finite=False)
        return matrix - matmul(left.T * shares, right_conj)

    return solve
