"""The Helstrom measurement: the best for one shot on one of two centroids."""

import numpy as np

from ..centroids import Ensemble, observable_of
from ..linalg import eigh, take_columns
from .measurement import NULL_TOLERANCE, Discrimination, Goal, Measurement


def bound_of_spectrum(values: np.ndarray) -> float:
    """The Helstrom bound (1 + ‖Λ‖₁)/2, from the eigenvalues of Λ."""
    return min(1.0, float(1 + np.abs(values).sum()) / 2)


def fit_helstrom(ensemble: Ensemble, goal: Goal) -> Discrimination:
    """The measurement of the sign of Λ = p₁ρ₁ − p₀ρ₀."""
    values, vectors = eigh(observable_of(ensemble, goal.priors))
    kept = np.flatnonzero(np.abs(values) > NULL_TOLERANCE)
    shares = np.array([0.5, 0.5] if goal.null_space == "split" else [0.0, 1.0])
    labels = (values[kept] > 0).astype(np.intp)
    bound = bound_of_spectrum(values)
    return Discrimination(
        Measurement(ensemble.basis, take_columns(vectors, kept), labels, shares), bound, bound
    )
