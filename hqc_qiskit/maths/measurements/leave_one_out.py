"""Every row's held-out probabilities, from one decomposition for each weight that rows have.

Without row i, the observable Λ and the mean state σ each lose a term wΨᵢΨᵢ†. Once the classes'
weights are renormalised, the matrices and w are the same for all rows of the same class and weight.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..bases.basis import coordinate_blocks
from ..centroids.ensemble import Ensemble, KernelEnsemble, RowEnsemble
from ..linalg import distinct_rows, eigh, matmul, squared_moduli
from ..memory import row_blocks
from .downdate import downdated_roots, downdated_signs
from .measurement import NULL_TOLERANCE, Goal
from .ridge import Regression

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


def _as_leads(decisions: np.ndarray) -> np.ndarray:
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
    return _as_leads(np.concatenate(decisions))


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
    return _as_leads(decisions[members])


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


def left_out_leads(
    states: LabelledStates, rows: np.ndarray, shortcut: Shortcut, goal: Goal, *, empirical: bool
) -> np.ndarray:
    """The probabilities less 1/classes of each of `rows`, under the measurement of all others.

    No class vanishes with one row. With `empirical`, the priors are those of the rows that remain.
    """
    leads = np.empty((len(rows), len(goal.priors)))
    patterns, index = distinct_rows(states.weights[rows])
    for number, own in enumerate(patterns):
        left = states.weights.sum(axis=0) - own
        factors = (left / left.sum() if empirical else goal.priors) / left
        leads[index == number] = shortcut(states, rows[index == number], factors, goal)
    return leads
