"""Every row's held-out decision value, from one eigendecomposition per class.

Without row i, the observable Λ and the mean state σ each lose a term wΨᵢΨᵢ†. Once the weights of
its class are renormalised, the matrices and w are the same for that whole class.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..bases.basis import coordinate_blocks
from ..centroids.ensemble import Ensemble, RowEnsemble
from ..linalg import eigh, matmul, squared_moduli
from ..memory import row_blocks
from .downdate import downdated_roots, downdated_signs
from .measurement import NULL_TOLERANCE

# Below this, a value's sign is quadrature error, which could even follow the row's own label.
RESOLUTION = 1e-7
_HIGH_LEVERAGE = 0.99

Blocks = Iterator[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class LabelledStates:
    """Pure states of equal weight in two classes, and their centroids.

    For a `RowEnsemble`, `distinct` is each state's row of it.
    """

    vectors: np.ndarray
    labels: np.ndarray
    ensemble: Ensemble
    distinct: np.ndarray | None

    @property
    def class_sizes(self) -> np.ndarray:
        return np.bincount(self.labels)

    def blocks(self, members: np.ndarray) -> Blocks:
        """Blocks of the rows `members`, and their coordinates."""
        basis = self.ensemble.basis
        if isinstance(self.ensemble, RowEnsemble) and self.distinct is not None:
            # Only the very coordinates that made Λ cancel in it down to the null tolerance.
            for rows in row_blocks(len(members), basis.size, 2**22):
                yield members[rows], self.ensemble.coordinates[self.distinct[members[rows]]]
        else:
            for rows in coordinate_blocks(len(members), basis.size):
                yield members[rows], basis.coordinates(self.vectors[members[rows]])[0]


# (states, the class whose rows are left out, the weight of a row of each class, the null space's
# rule) -> blocks of those rows, and their decisions. A later value replaces an earlier one.
Shortcut = Callable[[LabelledStates, int, np.ndarray, str], Blocks]


def helstrom_left_out(
    states: LabelledStates, label: int, weights: np.ndarray, null_space: str
) -> Blocks:
    signed = weights * [-1, 1]
    values, vectors = eigh(states.ensemble.combine(signed * states.class_sizes))
    for rows, coordinates in states.blocks(np.flatnonzero(states.labels == label)):
        overlaps = squared_moduli(matmul(coordinates, vectors.conj()))
        yield rows, downdated_signs(values, overlaps, signed[label], null_space)


def pretty_good_left_out(
    states: LabelledStates, label: int, weights: np.ndarray, null_space: str
) -> Blocks:
    values, vectors = eigh(states.ensemble.combine(weights * states.class_sizes))
    above_rounding = values > NULL_TOLERANCE / 100
    values, vectors = values[above_rounding], vectors[:, above_rounding]
    signed = weights * [-1, 1]
    # With many rows the quadratic form of Λ is cheaper than a sum over them.
    many = len(states.labels) > 3 * len(values)
    if many:
        observable = states.ensemble.combine(signed * states.class_sizes)
        observable = matmul(matmul(vectors.conj().T, observable), vectors)
    for rows, coordinates in states.blocks(np.flatnonzero(states.labels == label)):
        rotated = matmul(coordinates, vectors.conj())
        whitened, leverage = downdated_roots(values, rotated, weights[label])
        if many:
            own = signed[label] * np.einsum("ij,ij->i", whitened.conj(), rotated).real ** 2
            form = np.einsum("ij,ij->i", matmul(whitened.conj(), observable), whitened).real
            yield rows, form - own
            # The row's own term grows with its leverage, until subtracting it loses all digits.
            rows, whitened = rows[leverage > _HIGH_LEVERAGE], whitened[leverage > _HIGH_LEVERAGE]
        if len(rows):
            yield rows, _sum_over_others(states, rows, matmul(whitened, vectors.T), signed)


def _sum_over_others(
    states: LabelledStates, rows: np.ndarray, probes: np.ndarray, signed: np.ndarray
) -> np.ndarray:
    """Σ_j signed[class of j] · |Ψ_j† probe|² for each row's probe, over all rows j but itself."""
    total = np.zeros(len(rows))
    for others, coordinates in states.blocks(np.arange(len(states.labels))):
        overlaps = matmul(probes, coordinates.conj().T)
        overlaps[rows[:, None] == others] = 0
        signs = signed[states.labels[others]]
        total += np.einsum("ij,ij,j->i", overlaps, overlaps.conj(), signs).real
    return total


def left_out_decisions(
    states: LabelledStates, priors: np.ndarray, shortcut: Shortcut, null_space: str
) -> np.ndarray:
    """Each row's decision value under the measurement of all other rows.

    Each class has at least two rows. `priors[c]` are the priors once a row of class c is gone.
    """
    decisions = np.empty(len(states.labels))
    for label, weights in enumerate(priors / (states.class_sizes - np.eye(2))):
        for rows, values in shortcut(states, label, weights, null_space):
            decisions[rows] = values
    decisions[np.abs(decisions) < RESOLUTION] = 0
    return np.clip(decisions, -1, 1)
