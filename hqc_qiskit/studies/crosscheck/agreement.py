"""The simulation with ideal gates against the exact classifier."""

import numpy as np
from scipy.spatial import KDTree

from ...estimators.simulated import AerHelstromClassifier
from ...maths.bases.product import ProductBasis
from ...maths.bases.symmetric import SymmetricBasis
from ...maths.bases.symmetric_power import MOST_DIMENSIONS
from ...maths.centroids.ensemble import Centroids, StateEnsemble
from ...maths.linalg import eigvalsh, matmul
from ...maths.measurements.kinds import KINDS
from ...maths.memory import memory_limit
from ...maths.states.given import without_phase
from ...maths.states.states import PureStates
from .rounding import exact_conditioning, success_rounding
from .trial import TOLERANCE, Finding, Trial, at_most

# The margin measurement and the ridge's scale come from iterations that stop at about 1e-9.
_ITERATED_TOLERANCE = 1e-7
# Matrices on all qubits are compared up to this side. Larger ones take seconds each.
LARGEST_DENSE = 512
# States this close differ only by rounding.
_SAME_STATE = 1e-13


def tolerance_of(trial: Trial) -> float:
    return _ITERATED_TOLERANCE if KINDS[trial.exact.measurement_].needs_rows else TOLERANCE


def matrices(centroids: Centroids, basis: SymmetricBasis | ProductBasis) -> np.ndarray:
    """The centroids, or their part in `basis`."""
    return centroids.within(centroids.basis if centroids.basis == basis else basis).centroids


def _pure_rows(centroids: Centroids) -> tuple[np.ndarray, np.ndarray] | None:
    """The states, as real points without their phases, and the weights, if both are kept."""
    if isinstance(centroids, StateEnsemble) and isinstance(centroids.states, PureStates):
        vectors = without_phase(centroids.states.vectors)
        return np.hstack([vectors.real, vectors.imag]), centroids.weights
    return None


def _distance_by_rows(
    ours: tuple[np.ndarray, np.ndarray], exact: tuple[np.ndarray, np.ndarray], n_copies: int
) -> float:
    """An upper bound: n copies of two states are at most √n times as far apart as one.

    Each state is paired with the nearest exact one, and equal ones pool their weights.
    """
    tree = KDTree(exact[0])
    pools = np.array([min(near) for near in tree.query_ball_point(exact[0], _SAME_STATE)])
    apart, nearest = tree.query(ours[0])
    moved = np.zeros_like(exact[1])
    np.add.at(moved, pools, exact[1])
    np.subtract.at(moved, pools[nearest], ours[1])
    bounds = np.sqrt(n_copies) * apart @ ours[1] + np.abs(moved).sum(axis=0) / 2
    return min(1.0, float(bounds.max()))


def distance_from_exact(trial: Trial, model: AerHelstromClassifier) -> float | None:
    """The largest trace distance of a centroid, in the smallest form that holds both."""
    ours, exact = model._model.centroids, trial.exact._model.centroids
    registers = model._apparatus.registers
    if (own_rows := _pure_rows(ours)) and (exact_rows := _pure_rows(exact)):
        return _distance_by_rows(own_rows, exact_rows, trial.n_copies)
    basis: SymmetricBasis | ProductBasis = registers.symmetric_basis
    if isinstance(ours.basis, ProductBasis):
        if trial.states.ndim == 3 or ours.basis.size <= LARGEST_DENSE:
            basis = ours.basis
        elif basis.size > MOST_DIMENSIONS:
            return None
    gaps = (a - b for a, b in zip(matrices(ours, basis), matrices(exact, basis), strict=True))
    # What noise has moved out of the basis is missing from the trace.
    return max(float(np.abs(v).sum() + abs(v.sum())) / 2 for v in map(eigvalsh, gaps))


def centroid_distance(trial: Trial) -> Finding | None:
    distance = distance_from_exact(trial, trial.ideal)
    return None if distance is None else at_most(distance)


def bound_difference(trial: Trial) -> Finding:
    """The chances of success, and for two classes the bounds. For more, those are costly."""
    names = ["success_probability_"] + ["helstrom_bound_"] * (trial.n_classes == 2)
    gaps = [getattr(trial.ideal, name) - getattr(trial.exact, name) for name in names]
    return at_most(gaps, tolerance_of(trial) + success_rounding(trial.exact))


def max_probability_difference(trial: Trial) -> Finding:
    """Every test row, to the tolerance and what rounding explains in that row."""
    gaps = np.abs(trial.ideal.vote_probabilities(trial.X_test) - trial.exact_proba).max(axis=1)
    allowed = np.full(len(gaps), tolerance_of(trial))
    if len(doubtful := np.flatnonzero(gaps > allowed)) and tolerance_of(trial) == TOLERANCE:
        allowed[doubtful] += exact_conditioning(trial, doubtful).allowance
    return at_most(gaps, allowed)


def projector_difference(trial: Trial) -> float | None:
    """The root-mean-square length of (E − E')Ψ over the training states, for the worst class."""
    size = trial.apparatus.registers.qubit_basis.size
    if size > LARGEST_DENSE or 16 * (4 * trial.n_classes + 4) * size**2 > memory_limit():
        return None
    mean_state = trial.exact.centroids(padded=True).mean(axis=0)
    gaps = trial.ideal.effects() - trial.exact.effects(padded=True)
    return float(np.sqrt(max(0.0, *(np.vdot(gap, matmul(gap, mean_state)).real for gap in gaps))))
