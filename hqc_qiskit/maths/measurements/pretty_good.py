"""The pretty good measurement, for any number of classes."""

import numpy as np
import scipy.linalg

from ..centroids.ensemble import Ensemble
from ..linalg import eigh, lower_outer_sum, matmul, squared_moduli
from .measurement import NULL_TOLERANCE, Discrimination, Goal, from_factors

# Past this spread of σ's eigenvalues, the whitened rows are no longer orthonormal to 1e-12.
_WELL_CONDITIONED = 1e4


def _orthonormal_rows(rows: np.ndarray) -> np.ndarray:
    """Gram–Schmidt on nearly orthonormal rows, so that the effects sum to 1."""
    lower = scipy.linalg.cholesky(lower_outer_sum(rows.T), lower=True, check_finite=False)
    return scipy.linalg.solve_triangular(
        lower, rows, lower=True, overwrite_b=True, check_finite=False
    )


def _whitened(stacked: np.ndarray) -> np.ndarray:
    """σ^(−1/2) B on the support of σ = B B†."""
    values, vectors = eigh(lower_outer_sum(stacked.T))
    # Largest first, so that the inexact rows of small eigenvalues are the ones corrected.
    kept = np.flatnonzero(values > NULL_TOLERANCE)[::-1]
    support = vectors[:, kept]
    # Rotating first keeps the rounding error of small eigenvalues out of the large ones.
    whitened = matmul(support.conj().T, stacked)
    whitened /= np.sqrt(values[kept])[:, None]
    if len(kept) and values[kept[-1]] * _WELL_CONDITIONED < values[-1]:
        whitened = _orthonormal_rows(whitened)
    return matmul(support, whitened)


def fit_pretty_good(ensemble: Ensemble, goal: Goal) -> Discrimination:
    """The effects σ^(−1/2) p_c ρ_c σ^(−1/2), with σ = Σ p_c ρ_c."""
    priors = goal.priors
    factors = [np.sqrt(prior) * ensemble.factor(label) for label, prior in enumerate(priors)]
    ends = np.cumsum([factor.shape[1] for factor in factors])
    parts = np.split(_whitened(np.hstack(factors)), ends[:-1], axis=1)
    success = 0.0
    for prior, factor, part in zip(priors, factors, parts, strict=True):
        outside = prior - squared_moduli(factor).sum()
        success += squared_moduli(matmul(part.conj().T, factor)).sum() + outside / len(priors)
    return Discrimination(from_factors(ensemble.basis, parts), min(1.0, float(success)))
