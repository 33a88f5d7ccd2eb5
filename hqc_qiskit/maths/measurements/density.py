"""State discrimination on plain density matrices, mixed and complex ones included."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..bases.product import ProductBasis
from ..centroids.ensemble import MatrixEnsemble, observable_of
from ..linalg import eigvalsh, real_if_close
from .bound import best_success
from .helstrom import fit_helstrom
from .measurement import Goal, Projectors
from .minimum_error import MinimumError, minimum_error
from .pretty_good import fit_pretty_good

_TOLERANCE = 1e-6


def explicit_priors(priors: ArrayLike, n_classes: int) -> np.ndarray:
    """Check that `priors` are one probability per class."""
    try:
        values = np.asarray(priors, dtype=float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if (
        values.shape != (n_classes,)
        or not (values >= 0).all()
        or abs(values.sum() - 1) > _TOLERANCE
    ):
        raise ValueError(
            f"priors must be {n_classes} non-negative numbers that sum to 1, one for each "
            f"class, not {priors!r}."
        )
    return values / values.sum()


def _ensemble(
    states: Sequence[ArrayLike], priors: ArrayLike | None = None
) -> tuple[MatrixEnsemble, np.ndarray]:
    matrices = [real_if_close(np.asarray(state, dtype=complex)) for state in states]
    matrices = [np.outer(m, m.conj()) if m.ndim == 1 else m for m in matrices]
    if len(matrices) < 2:
        raise ValueError("Telling states apart takes at least two of them.")
    for index, rho in enumerate(matrices):
        if rho.ndim != 2 or rho.shape != (len(matrices[0]),) * 2:
            fault = f"has shape {rho.shape}, and all must be square and of one size"
        elif not np.isfinite(rho).all():
            fault = "holds NaN or infinity"
        elif np.abs(rho - rho.conj().T).max() > _TOLERANCE:
            fault = "is not Hermitian"
        elif abs(np.trace(rho) - 1) > _TOLERANCE:
            fault = f"has trace {np.trace(rho).real:.6g}, not 1"
        elif eigvalsh(rho)[0] < -_TOLERANCE:
            fault = "has a negative eigenvalue"
        else:
            continue
        raise ValueError(f"State {index} is no density matrix: it {fault}.")
    count = len(matrices)
    shares = np.full(count, 1 / count) if priors is None else explicit_priors(priors, count)
    return MatrixEnsemble(ProductBasis(len(matrices[0]), 1), np.array(matrices)), shares


def helstrom_observable(
    rho0: ArrayLike, rho1: ArrayLike, *, priors: ArrayLike | None = None
) -> np.ndarray:
    """The observable Λ = p₁ρ₁ − p₀ρ₀. `priors` are (p₀, p₁), and equal by default.

    >>> helstrom_observable([[1, 0], [0, 0]], [[0, 0], [0, 1]]).diagonal()
    array([-0.5,  0.5])
    """
    return observable_of(*_ensemble([rho0, rho1], priors))


def helstrom_measurement(
    rho0: ArrayLike, rho1: ArrayLike, *, priors: ArrayLike | None = None
) -> Projectors:
    """The projectors on the eigenspaces of Λ: `positive` names ρ₁, `negative` ρ₀, `null` neither.

    >>> helstrom_measurement([[1, 0], [0, 0]], [[0, 0], [0, 1]]).positive.diagonal()
    array([0., 1.])
    """
    ensemble, shares = _ensemble([rho0, rho1], priors)
    return fit_helstrom(ensemble, Goal(shares)).measurement.projectors()


def helstrom_bound(rho0: ArrayLike, rho1: ArrayLike, *, priors: ArrayLike | None = None) -> float:
    """The best chance to tell two states apart in one shot: (1 + ‖Λ‖₁)/2.

    >>> round(helstrom_bound([[1, 0], [0, 0]], [[0.5, 0.5], [0.5, 0.5]]), 4)
    0.8536
    """
    return best_success(*_ensemble([rho0, rho1], priors))


def pretty_good_measurement(
    states: Sequence[ArrayLike], *, priors: ArrayLike | None = None
) -> np.ndarray:
    """The effects E_c = σ^(−1/2) p_c ρ_c σ^(−1/2), with σ = Σ p_c ρ_c, stacked.

    What lies outside the support of σ is shared evenly.

    >>> pretty_good_measurement([[[1, 0], [0, 0]], [[0.5, 0], [0, 0.5]]])[0].diagonal().round(3)
    array([0.667, 0.   ])
    """
    ensemble, shares = _ensemble(states, priors)
    return fit_pretty_good(ensemble, Goal(shares)).measurement.effects()


def minimum_error_measurement(
    states: Sequence[ArrayLike], priors: ArrayLike | None = None
) -> MinimumError:
    """The measurement that names one of any number of states most often in one shot.

    `states` are density matrices or state vectors. The result has the stacked `effects`, their
    chance of `success`, and a certified `gap`: no measurement succeeds more often than
    `success + gap`.

    >>> angles = np.radians([0, 60, 120])
    >>> round(minimum_error_measurement(np.c_[np.cos(angles), np.sin(angles)]).success, 6)
    0.666667
    """
    ensemble, shares = _ensemble(states, priors)
    return minimum_error(ensemble.centroids * shares[:, None, None])


def trace_distance(rho: ArrayLike, sigma: ArrayLike) -> float:
    """Half the trace norm of ρ − σ.

    >>> trace_distance([[1, 0], [0, 0]], [[0.5, 0], [0, 0.5]])
    0.5
    """
    return half_trace_norm(2 * helstrom_observable(rho, sigma))


def half_trace_norm(difference: np.ndarray) -> float:
    """Half the sum of a Hermitian matrix's absolute eigenvalues."""
    return float(np.abs(eigvalsh(difference)).sum() / 2)
