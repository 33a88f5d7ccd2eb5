"""The pretty good measurement, for any number of classes."""

from functools import partial
from itertools import pairwise

import numpy as np

from ..bases import GramBasis, raised
from ..centroids import Ensemble, RowEnsemble
from ..inverse_root import inverse_root
from ..linalg import (
    Array,
    adjoint,
    conj,
    lower_outer_sum,
    matmul,
    move_to,
    namespace,
    squared_moduli,
    take_rows,
)
from .measurement import (
    NULL_TOLERANCE,
    Discrimination,
    Goal,
    Measurement,
    Whitened,
    WhitenedCoordinates,
    WhitenedOverlaps,
    whitened_columns,
)

# In fewer dimensions, factors save less than their extra calls cost.
_FEWEST_FACTORED = 100
# Plain overlaps give errors of ε / √λ, for an eigenvalue λ of σ. Coordinates do better, so they
# are used once a weighted pivot is smaller than this.
_LEAST_PIVOT_FOR_OVERLAPS = 1e-10


def _success(outcomes: Array, stacked: Array, labels: np.ndarray, n_classes: int) -> float:
    """Σ_c ‖B_c† σ^(−1/2) B_c‖², and the even share of the weight outside the basis."""
    if isinstance(outcomes, Whitened):
        outcomes, stacked = outcomes.product, outcomes.stacked
    xp, edges = namespace(stacked), np.searchsorted(labels, np.arange(n_classes + 1)).tolist()
    total = (1 - float(xp.sum(squared_moduli(stacked)))) / n_classes
    for own in (slice(start, stop) for start, stop in pairwise(edges) if start < stop):
        total += float(xp.sum(squared_moduli(matmul(adjoint(outcomes[:, own]), stacked[:, own]))))
    return min(1.0, total)


def _by_overlaps(ensemble: Ensemble, priors: np.ndarray) -> tuple[Whitened, np.ndarray] | None:
    """The outcomes and their classes, if the rows are clearly independent."""
    if not isinstance(ensemble, RowEnsemble) or ensemble.states is None:
        return None
    basis, (labels, members) = ensemble.basis, np.nonzero(ensemble.weights.T)
    if not isinstance(basis, GramBasis) or len(members) != basis.size:
        return None
    weights = ensemble.weights[members, labels] * priors[labels]
    if basis.least_pivot * weights.min() < _LEAST_PIVOT_FOR_OVERLAPS:
        return None
    states = take_rows(ensemble.states, members)
    lengths = move_to(states, np.sqrt(weights))
    gram = raised(matmul(conj(states), states.T), basis.n_copies)
    gram *= lengths
    gram *= lengths[:, None]
    return WhitenedOverlaps(basis, inverse_root(gram, NULL_TOLERANCE), states, lengths), labels


def fit_pretty_good(ensemble: Ensemble, goal: Goal) -> Discrimination:
    """The effects σ^(−1/2) p_c ρ_c σ^(−1/2), with σ = Σ p_c ρ_c."""
    priors, basis, stacked = goal.priors, ensemble.basis, None
    if basis.size < _FEWEST_FACTORED:
        stacked, labels = ensemble.stacked_factors(priors)
        outcomes = whitened_columns(stacked, NULL_TOLERANCE)
    elif found := _by_overlaps(ensemble, priors):
        outcomes, labels = found
    else:
        stacked, labels = ensemble.stacked_factors(priors)
        root = inverse_root(lower_outer_sum(stacked.T), NULL_TOLERANCE)
        outcomes = WhitenedCoordinates(basis, root, stacked)
    measurement = Measurement(basis, outcomes, labels, np.full(len(priors), 1 / len(priors)))
    return Discrimination(measurement, partial(_success, outcomes, stacked, labels, len(priors)))
