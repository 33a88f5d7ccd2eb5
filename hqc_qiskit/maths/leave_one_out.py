"""Every row's held-out Helstrom decision value, from one eigendecomposition per class.

Without row i the observable is Λ − wΨᵢΨᵢᵀ, where Λ and w are the same for the row's whole class.
With g(z) = Ψᵢᵀ(Λ − z)⁻¹Ψᵢ, the Sherman–Morrison formula gives

    Ψᵢᵀ sign(Λ − wΨᵢΨᵢᵀ − t) Ψᵢ = (2/π) ∫₀^∞ Re[g(t + is) / (1 − w g(t + is))] ds,

and a quadrature rule makes that one matrix product for all rows. With τ the null tolerance, the
mean of t = τ and t = −τ splits the null space, and t = −τ alone counts it as positive.
"""

import math
from collections.abc import Iterator

import numpy as np

from .ensemble import RowEnsemble
from .linalg import distinct_rows, eigh, matmul
from .measurement import NULL_TOLERANCE
from .memory import row_blocks
from .solvers import Solution, TrainingSet

# The rule's error is about exp(−π² / step).
_STEP = 0.55
# Below this, a value's sign is the rule's error, which could even follow the row's own label.
RESOLUTION = 1e-7
# Below this height, 1 − w g can be as small as the rounding error of g.
_LOW = 1e-8
_CACHED_NUMBERS = 2**14


def _rule(gap: float) -> tuple[np.ndarray, np.ndarray]:
    """Heights s and weights for (2/π) ∫₀^∞ ds, good for eigenvalues of size `gap` to 1.

    It is the midpoint rule in u, with s = gap · sinh(u) / (1 − exp(2(u − U))). The integrand is
    then even about both u = 0 and u = U, so neither end needs a tail of nodes.
    """
    count = math.ceil(math.log(4 / gap) / _STEP)
    u = (np.arange(count) + 0.5) * _STEP
    closing = np.exp(2 * (u - count * _STEP))
    heights = gap * np.sinh(u) / (1 - closing)
    slopes = heights * (1 / np.tanh(u) + 2 * closing / (1 - closing))
    return heights, slopes * (2 * _STEP / np.pi)


class _Line:
    """The integral along Re z = t, for the eigenvalues of Λ − t, as a function of the rows."""

    def __init__(self, values: np.ndarray, weight: float, gap: float) -> None:
        heights, self.weights = _rule(gap)
        self.weight = weight
        self.n_low = int(np.searchsorted(heights, _LOW))
        values = np.where(values == 0, gap, values)
        resolvent = 1 / (values - 1j * heights[:, None])
        # Low down, g is summed as g(t) and its change since. Rounding then shifts the updated
        # eigenvalues a little, and does not scatter each node on its own.
        resolvent[: self.n_low] *= 1j * heights[: self.n_low, None] / values
        self.kernel = np.vstack([resolvent.real, weight * resolvent.imag, 1 / values])

    def __call__(self, overlaps: np.ndarray) -> np.ndarray:
        """The value of each row of squared overlaps with the eigenvectors."""
        sums = matmul(overlaps, self.kernel.T).T
        real, imaginary = sums[:-1].reshape(2, len(self.weights), -1)
        rest = 1 - self.weight * real
        if self.n_low:
            rest[: self.n_low] = (1 - self.weight * sums[-1]) - self.weight * real[: self.n_low]
            real[: self.n_low] += sums[-1]
        real *= rest
        if self.weight:
            imaginary *= imaginary
            real -= imaginary / self.weight
        real /= rest * rest + imaginary
        return np.einsum("j,ji->i", self.weights, real)


def _integrate(line: _Line, overlaps: np.ndarray) -> np.ndarray:
    step = max(_CACHED_NUMBERS, 16 * overlaps.shape[1] * len(line.weights))
    blocks = row_blocks(len(overlaps), len(line.weights), step)
    return np.concatenate([line(overlaps[rows]) for rows in blocks])


def downdated_signs(
    values: np.ndarray, overlaps: np.ndarray, weight: float, null_space: str
) -> np.ndarray:
    """The decision value of each state Ψ under Λ − `weight` · ΨΨᵀ.

    Λ has the eigenvalues `values`, and `overlaps` holds the states' squared coordinates in its
    eigenvectors. No eigenvalue is larger than 1, before or after.
    """
    result = np.empty(len(overlaps))
    near_null = np.ones(len(overlaps), dtype=bool)
    gap = min(np.abs(values).min() / 2, 1e-3)
    if gap > _LOW:
        # An updated eigenvalue lies within ±gap just where 1 − w g changes sign there. Other
        # rows have no null space, and need one line and far fewer nodes.
        edges = 1 - weight * matmul(overlaps, 1 / (values[:, None] - [-gap, gap]))
        near_null = edges[:, 0] * edges[:, 1] <= 0
        if not near_null.all():
            result = _integrate(_Line(values, weight, gap), overlaps)
    if near_null.any():
        shifts = [-NULL_TOLERANCE, NULL_TOLERANCE] if null_space == "split" else [-NULL_TOLERANCE]
        lines = [_Line(values - shift, weight, NULL_TOLERANCE / 16) for shift in shifts]
        rows = overlaps[near_null]
        result[near_null] = sum(_integrate(line, rows) for line in lines) / len(lines)
    return result


def _class_coordinates(
    solution: Solution, X: np.ndarray, members: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | slice]]:
    """Blocks of `members`, coordinates of their distinct states, and each row's place in those."""
    if isinstance(solution.ensemble, RowEnsemble):
        # Only the very coordinates that made Λ cancel in it down to the null tolerance.
        states, places = np.unique(distinct_rows(X)[1][members], return_inverse=True)
        yield members, solution.ensemble.coordinates[states], places
    else:
        for rows, coordinates, _ in solution.space.blocks(X.take(members, axis=0)):
            yield members[rows], coordinates, slice(None)


def left_out_decisions(
    data: TrainingSet, solution: Solution, priors: np.ndarray, null_space: str
) -> np.ndarray:
    """Each row's decision value under the Helstrom measurement of all other rows.

    The rows weigh the same, and each of the two classes has at least two. `priors[c]` are the
    priors once a row of class c is gone.
    """
    decisions = np.empty(len(data.X))
    for label in range(2):
        members = np.flatnonzero(data.labels == label)
        coefficients = priors[label] * [-1, 1]
        weight = coefficients[label] / (len(members) - 1)
        coefficients[label] += weight
        values, vectors = eigh(solution.ensemble.combine(coefficients))
        for rows, coordinates, places in _class_coordinates(solution, data.X, members):
            overlaps = np.square(matmul(coordinates, vectors))
            decisions[rows] = downdated_signs(values, overlaps, weight, null_space)[places]
    decisions[np.abs(decisions) < RESOLUTION] = 0
    return np.clip(decisions, -1, 1)
