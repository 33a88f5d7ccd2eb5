"""Every row's held-out decision value, from one eigendecomposition per class.

Without row i the observable is Λ − wΨᵢΨᵢᵀ, where Λ and w are the same for the row's whole class.
With g(z) = Ψᵢᵀ(Λ − z)⁻¹Ψᵢ, the Sherman–Morrison formula gives

    Ψᵢᵀ sign(Λ − wΨᵢΨᵢᵀ − t) Ψᵢ = (2/π) ∫₀^∞ Re[g(t + is) / (1 − w g(t + is))] ds,

and a quadrature rule makes that one matrix product for all rows. With τ the null tolerance, the
mean of t = τ and t = −τ splits the null space, and t = −τ alone counts it as positive.

The pretty good measurement needs (σ − wΨᵢΨᵢᵀ)^(−1/2) Ψᵢ, which the same formula and rule give:
(2/π) ∫₀^∞ Re[1 / (λ − (√τ + is)²)] ds is λ^(−1/2) above τ, and 0 below.
"""

import math
from collections.abc import Iterator

import numpy as np

from .ensemble import RowEnsemble
from .linalg import distinct_rows, eigh, matmul
from .measurement import NULL_TOLERANCE
from .memory import require_memory, row_blocks
from .solvers import Solution, TrainingSet

# The rule's error is about exp(−π² / step).
_STEP = 0.55
# Below this, a value's sign is the rule's error, which could even follow the row's own label.
RESOLUTION = 1e-7
# Below this height, 1 − w g can be as small as the rounding error of g.
_LOW = 1e-8
# Eigenvalues are told from the null tolerance to within one part in this many.
_SHARPNESS = 16
_CACHED_NUMBERS = 2**14
# A row of higher leverage has a direction almost to itself.
_HIGH_LEVERAGE = 0.99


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
        lines = [_Line(values - shift, weight, NULL_TOLERANCE / _SHARPNESS) for shift in shifts]
        rows = overlaps[near_null]
        result[near_null] = sum(_integrate(line, rows) for line in lines) / len(lines)
    return result


def _downdated_roots(
    values: np.ndarray, states: np.ndarray, weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """(σ − `weight` · ΨΨᵀ)^(−1/2) Ψ for each state Ψ in σ's eigenbasis, and 1 less its leverage."""
    foot = math.sqrt(NULL_TOLERANCE)
    heights, rule = _rule(foot / _SHARPNESS)
    nodes = (foot + 1j * heights) ** 2
    resolvent = 1 / (values[:, None] - nodes)
    leverages = weight * np.square(states) / values
    spare = 1 - leverages.sum(axis=1)
    change = resolvent * nodes
    rest = spare[:, None] - matmul(leverages, change.real) - 1j * matmul(leverages, change.imag)
    terms = rule / rest
    gains = matmul(terms.real, resolvent.real.T) - matmul(terms.imag, resolvent.imag.T)
    return states * gains, spare


def _coordinates(
    solution: Solution, X: np.ndarray, members: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of the rows `members`, and their coordinates."""
    if isinstance(solution.ensemble, RowEnsemble):
        # Only the very coordinates that made Λ cancel in it down to the null tolerance.
        states, known = distinct_rows(X)[1][members], solution.ensemble.coordinates
        for rows in row_blocks(len(members), known.shape[1], 2**22):
            yield members[rows], known[states[rows]]
    else:
        for rows, coordinates, _ in solution.space.blocks(X.take(members, axis=0)):
            yield members[rows], coordinates


def _helstrom(
    data: TrainingSet, solution: Solution, label: int, weights: np.ndarray, null_space: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of one class's rows, and their decisions. A row of class c weighs `weights[c]`."""
    signed = weights * [-1, 1]
    values, vectors = eigh(solution.ensemble.combine(signed * data.class_totals()))
    for rows, coordinates in _coordinates(solution, data.X, np.flatnonzero(data.labels == label)):
        overlaps = np.square(matmul(coordinates, vectors))
        yield rows, downdated_signs(values, overlaps, signed[label], null_space)


def _pretty_good(
    data: TrainingSet, solution: Solution, label: int, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """As `_helstrom`, for the pretty good measurement."""
    values, vectors = eigh(solution.ensemble.combine(weights * data.class_totals()))
    above_rounding = values > NULL_TOLERANCE / 100
    values, vectors = values[above_rounding], vectors[:, above_rounding]
    n_rows = len(data.X)
    require_memory(
        32 * n_rows * len(values), f"Leave-one-out on {n_rows:,} rows", "Use fewer rows or copies."
    )
    blocks = _coordinates(solution, data.X, np.arange(n_rows))
    states = np.vstack([matmul(coordinates, vectors) for _, coordinates in blocks])
    signed = (weights * [-1, 1])[data.labels]
    members = np.flatnonzero(data.labels == label)

    whitened, spare = _downdated_roots(values, states[members], weights[label])

    # A row's overlap with itself grows without bound with its leverage. Where it is large it is
    # left out of the sum over rows, and elsewhere it is cheaper to subtract it afterwards.
    alone = spare < 1 - _HIGH_LEVERAGE
    overlaps = matmul(whitened[alone], states.T)
    overlaps[np.arange(len(overlaps)), members[alone]] = 0
    yield members[alone], np.einsum("ij,ij,j->i", overlaps, overlaps, signed)
    if not alone.all():
        rows, whitened = members[~alone], whitened[~alone]
        if 2 * len(rows) < len(values):
            observed = matmul(matmul(whitened, states.T) * signed, states)
        else:
            observed = matmul(whitened, matmul(states.T * signed, states))
        own = np.einsum("ij,ij->i", whitened, states[rows])
        yield rows, np.einsum("ij,ij->i", observed, whitened) - signed[rows] * own**2


def left_out_decisions(
    data: TrainingSet, solution: Solution, priors: np.ndarray, kind: str, null_space: str
) -> np.ndarray:
    """Each row's decision value under the `"helstrom"` or `"pretty-good"` measurement of the rest.

    The rows weigh the same, and each of the two classes has at least two. `priors[c]` are the
    priors once a row of class c is gone.
    """
    decisions = np.empty(len(data.X))
    for label, weights in enumerate(priors / (data.class_totals() - np.eye(2))):
        for rows, values in (
            _helstrom(data, solution, label, weights, null_space)
            if kind == "helstrom"
            else _pretty_good(data, solution, label, weights)
        ):
            decisions[rows] = values
    decisions[np.abs(decisions) < RESOLUTION] = 0
    return np.clip(decisions, -1, 1)
