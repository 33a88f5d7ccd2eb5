"""The simulation with ideal gates against the exact classifier."""

import numpy as np

from ...estimators.simulated import AerHelstromClassifier
from ...maths.bases.product import ProductBasis
from ...maths.bases.symmetric import SymmetricBasis
from ...maths.bases.symmetric_power import MOST_DIMENSIONS
from ...maths.centroids.ensemble import Centroids, StateEnsemble
from ...maths.linalg import eigvalsh, matmul, squared_lengths
from ...maths.measurements.kinds import KINDS
from ...maths.memory import memory_limit
from ...maths.states.states import PureStates
from .rounding import exact_conditioning
from .trial import TOLERANCE, Finding, Trial, at_most

# The margin measurement is found by iteration, which each path stops at about 1e-9.
_ITERATED_TOLERANCE = 1e-7
# Matrices on all qubits are compared up to this side. Larger ones take seconds each.
LARGEST_DENSE = 512


def tolerance_of(trial: Trial) -> float:
    return _ITERATED_TOLERANCE if KINDS[trial.exact.measurement_].needs_rows else TOLERANCE


def matrices(centroids: Centroids, basis: SymmetricBasis | ProductBasis) -> np.ndarray:
    """The centroids, or their part in `basis`."""
    return centroids.within(centroids.basis if centroids.basis == basis else basis).centroids


def _vectors(centroids: Centroids) -> np.ndarray | None:
    if isinstance(centroids, StateEnsemble) and isinstance(centroids.states, PureStates):
        return centroids.states.vectors
    return None


def _distance_by_rows(ours: StateEnsemble, exact: StateEnsemble) -> float:
    """An upper bound: n copies of two states are at most √n times as far apart as one."""
    own, other = _vectors(ours), _vectors(exact)
    assert own is not None and other is not None
    if own.shape != other.shape:
        return 1.0
    across = own - other * np.einsum("ij,ij->i", other.conj(), own)[:, None]
    apart = np.sqrt(exact.basis.n_copies * squared_lengths(across))
    moved = np.abs(ours.weights - exact.weights).sum(axis=0) / 2
    return min(1.0, float((apart @ exact.weights + moved).max()))


def distance_from_exact(trial: Trial, model: AerHelstromClassifier) -> float | None:
    """The largest trace distance of a centroid, in the smallest form that holds both."""
    ours, exact = model._model.centroids, trial.exact._model.centroids
    registers = model._apparatus.registers
    if _vectors(ours) is not None and _vectors(exact) is not None:
        assert isinstance(ours, StateEnsemble) and isinstance(exact, StateEnsemble)
        return _distance_by_rows(ours, exact)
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
    return at_most(gaps, tolerance_of(trial))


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
