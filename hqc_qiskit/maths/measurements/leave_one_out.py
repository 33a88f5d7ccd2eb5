"""Every row's held-out probabilities, from one decomposition for each weight that rows have.

Without row i, the observable Λ and the mean state σ each lose a term wΨᵢΨᵢ†. Once the classes'
weights are renormalised, the matrices and w are the same for all rows of the same class and weight.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..bases import coordinate_blocks
from ..centroids import Ensemble, KernelEnsemble, RowEnsemble
from ..linalg import distinct_rows, eigh, matmul, squared_moduli
from ..memory import CACHED_NUMBERS, row_blocks
from .measurement import NULL_TOLERANCE, Goal
from .ridge import Regression

# --------------------------------------------------------------------------------------------------
# Functions of a matrix less one state's term, for many states and one eigendecomposition.
#
# With g(z) = Ψᵀ(Λ − z)⁻¹Ψ, the Sherman–Morrison formula gives
#
#     Ψᵀ sign(Λ − wΨΨᵀ − t) Ψ = (2/π) ∫₀^∞ Re[g(t + is) / (1 − w g(t + is))] ds,
#
# and a quadrature rule makes that one matrix product for all states. With τ the null tolerance, the
# mean of t = τ and t = −τ splits the null space, and t = −τ alone counts it as positive.
#
# The same formula and rule give (σ − wΨΨᵀ)^(−1/2) Ψ, since (2/π) ∫₀^∞ Re[1 / (λ − (√τ + is)²)] ds
# is λ^(−1/2) above τ, and 0 below.

# The rule's error is about exp(−π² / step).
_STEP = 0.55
_WIDEST_GAP = 1e-3
# Below this height, 1 − w g can be as small as the rounding error of g.
_LOW = 1e-8
# Eigenvalues are told from the null tolerance to within one part in this many.
_SHARPNESS = 16
# A squared overlap this small is the rounding error of an eigenvector.
_NO_OVERLAP = 1e-22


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
    step = max(CACHED_NUMBERS, 16 * overlaps.shape[1] * len(line.weights))
    blocks = row_blocks(len(overlaps), len(line.weights), step)
    return np.concatenate([line(overlaps[rows]) for rows in blocks])


def downdated_signs(
    values: np.ndarray, overlaps: np.ndarray, weight: float, null_space: str
) -> np.ndarray:
    """The decision value of each state Ψ under Λ − `weight` · ΨΨᵀ.

    Λ has the eigenvalues `values`, and `overlaps` holds the states' squared coordinates in its
    eigenvectors. No eigenvalue is larger than 1, before or after.
    """
    null = np.flatnonzero(np.abs(values) < NULL_TOLERANCE)
    unreached = null[overlaps[:, null].max(axis=0) < _NO_OVERLAP]
    if len(unreached):
        values, overlaps = np.delete(values, unreached), np.delete(overlaps, unreached, axis=1)
    result = np.empty(len(overlaps))
    near_null = np.ones(len(overlaps), dtype=bool)
    gap = min(np.abs(values).min() / 2, _WIDEST_GAP)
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


def _root_gains(
    values: np.ndarray, leverages: np.ndarray, nodes: np.ndarray, rule: np.ndarray
) -> np.ndarray:
    """Σ rule / ((λ − z)(1 − w g(z))) over the nodes z, for each state and eigenvalue λ."""
    resolvent = 1 / (values[:, None] - nodes)
    rest = 1 - leverages.sum(axis=1, keepdims=True) - matmul(leverages, resolvent * nodes)
    return matmul(rule / rest, resolvent.T).real


def downdated_roots(
    values: np.ndarray, states: np.ndarray, weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """(σ − `weight` · ΨΨᵀ)^(−1/2) Ψ for each state Ψ, and its leverage `weight` · Ψᵀσ⁻¹Ψ.

    σ has the positive eigenvalues `values`, and all vectors are in its eigenbasis.
    """
    leverages = squared_moduli(states) * (weight / values)
    leverage = leverages.sum(axis=1)
    # No updated eigenvalue is below this. Rows that stay clear of τ need only real nodes, and few.
    least = values.min() * (1 - leverage)
    near_null = least < _SHARPNESS * NULL_TOLERANCE
    foot = math.sqrt(NULL_TOLERANCE)
    heights, rule = _rule(foot / _SHARPNESS)
    if near_null.all():
        return states * _root_gains(values, leverages, (foot + 1j * heights) ** 2, rule), leverage
    careful = _root_gains(values, leverages[near_null], (foot + 1j * heights) ** 2, rule)
    leverages[near_null] = 0
    heights, rule = _rule(min(math.sqrt(least[~near_null].min()), _WIDEST_GAP))
    gains = _root_gains(values, leverages, -(heights**2), rule)
    gains[near_null] = careful
    return states * gains, leverage


# --------------------------------------------------------------------------------------------------
# Every row's held-out probabilities, from one decomposition for each weight that rows have.

# Below this, a value's sign is quadrature error, which could even follow the row's own label.
RESOLUTION = 1e-7
_HIGH_LEVERAGE = 0.99

Blocks = Iterator[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class LabelledStates:
    """Distinct pure states, each one's weight in each class, and their ensemble."""

    vectors: np.ndarray
    weights: np.ndarray
    ensemble: Ensemble | KernelEnsemble

    def combine(self, factors: np.ndarray) -> np.ndarray:
        """Σ ΨΨ† over the rows, each times its weights and the classes' `factors`."""
        assert not isinstance(self.ensemble, KernelEnsemble)
        return self.ensemble.combine(factors * self.weights.sum(axis=0))

    def blocks(self, members: np.ndarray) -> Blocks:
        """Blocks of the rows `members`, and their coordinates."""
        basis = self.ensemble.basis
        if isinstance(self.ensemble, RowEnsemble):
            # Only the very coordinates that made Λ cancel in it down to the null tolerance.
            for rows in row_blocks(len(members), basis.size, 2**22):
                yield members[rows], self.ensemble.coordinates[members[rows]]
        else:
            for rows in coordinate_blocks(len(members), basis.size):
                yield members[rows], basis.coordinates(self.vectors[members[rows]])[0]


# (states, rows of equal weights to leave out in turn, the factor of each class's weights without
# one of them, the goal) -> each of those rows' probabilities less 1/classes
Shortcut = Callable[[LabelledStates, np.ndarray, np.ndarray, Goal], np.ndarray]


def _for_both_classes(decisions: np.ndarray) -> np.ndarray:
    resolved = np.where(np.abs(decisions) < RESOLUTION, 0, decisions)
    return np.outer(resolved.clip(-1, 1), [-0.5, 0.5])


def _within_reach(states: LabelledStates, factors: np.ndarray) -> np.ndarray:
    """The quadrature needs eigenvalues of about 1 at most, and a common factor changes nothing."""
    return factors / max(1, factors @ states.weights.sum(axis=0) / 2)


def helstrom_left_out(
    states: LabelledStates, members: np.ndarray, factors: np.ndarray, goal: Goal
) -> np.ndarray:
    signed = _within_reach(states, factors) * [-1, 1]
    values, vectors = eigh(states.combine(signed))
    own = float(states.weights[members[0]] @ signed)
    overlaps = (squared_moduli(matmul(x, vectors.conj())) for _, x in states.blocks(members))
    decisions = [downdated_signs(values, each, own, goal.null_space) for each in overlaps]
    return _for_both_classes(np.concatenate(decisions))


def pretty_good_left_out(
    states: LabelledStates, members: np.ndarray, factors: np.ndarray, goal: Goal
) -> np.ndarray:
    factors = _within_reach(states, factors)
    values, vectors = eigh(states.combine(factors))
    above_rounding = values > NULL_TOLERANCE / 100
    values, vectors = values[above_rounding], vectors[:, above_rounding]
    signed, own = factors * [-1, 1], states.weights[members[0]]
    # With many rows the quadratic form of Λ is cheaper than a sum over them.
    many = len(states.weights) > 3 * len(values)
    if many:
        observable = matmul(matmul(vectors.conj().T, states.combine(signed)), vectors)
    decisions = np.empty(len(states.weights))
    for rows, coordinates in states.blocks(members):
        rotated = matmul(coordinates, vectors.conj())
        whitened, leverage = downdated_roots(values, rotated, float(own @ factors))
        if many:
            term = (own @ signed) * np.einsum("ij,ij->i", whitened.conj(), rotated).real ** 2
            form = np.einsum("ij,ij->i", matmul(whitened.conj(), observable), whitened).real
            decisions[rows] = form - term
            # The row's own term grows with its leverage, until subtracting it loses all digits.
            rows, whitened = rows[leverage > _HIGH_LEVERAGE], whitened[leverage > _HIGH_LEVERAGE]
        if len(rows):
            decisions[rows] = _sum_over_others(states, rows, matmul(whitened, vectors.T), signed)
    return _for_both_classes(decisions[members])


def _sum_over_others(
    states: LabelledStates, rows: np.ndarray, probes: np.ndarray, signed: np.ndarray
) -> np.ndarray:
    """Σ_j (signed weight of j) · |Ψ_j† probe|² for each row's probe, over all rows j but itself."""
    total = np.zeros(len(rows))
    for others, coordinates in states.blocks(np.arange(len(states.weights))):
        overlaps = matmul(probes, coordinates.conj().T)
        overlaps[rows[:, None] == others] = 0
        signs = np.einsum("jc,c->j", states.weights[others], signed)
        total += np.einsum("ij,ij,j->i", overlaps, overlaps.conj(), signs).real
    return total


def ridge_left_out(
    states: LabelledStates, members: np.ndarray, factors: np.ndarray, goal: Goal
) -> np.ndarray:
    """The observables' values. The factor t that makes them probabilities is left to the caller."""
    assert isinstance(states.ensemble, KernelEnsemble)
    # The formula divides by a row's own weight, so a prior of 0 becomes one of rounding size.
    totals = np.maximum(factors * states.weights.sum(axis=0), np.finfo(float).eps)
    regression = Regression(states.ensemble, totals / totals.sum())
    return regression.left_out(goal.alpha / totals.sum(), members)


def left_out_values(
    states: LabelledStates, rows: np.ndarray, shortcut: Shortcut, goal: Goal, *, empirical: bool
) -> np.ndarray:
    """The probabilities less 1/classes of each of `rows`, under the measurement of all others.

    No class vanishes with one row. With `empirical`, the priors are those of the rows that remain.
    """
    decision_values = np.empty((len(rows), len(goal.priors)))
    patterns, index = distinct_rows(states.weights[rows])
    for number, own in enumerate(patterns):
        left = states.weights.sum(axis=0) - own
        factors = (left / left.sum() if empirical else goal.priors) / left
        decision_values[index == number] = shortcut(states, rows[index == number], factors, goal)
    return decision_values
