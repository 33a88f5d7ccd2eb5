"""The best measurement for one shot: its bound, and state discrimination on plain matrices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..bases import ProductBasis
from ..centroids import Ensemble, MatrixEnsemble, observable_of
from ..linalg import eigvalsh, real_if_close
from ..memory import require_memory
from ..states import require_dense
from .helstrom import bound_of_spectrum, fit_helstrom
from .measurement import Goal, Projectors
from .pretty_good import fit_pretty_good

# --------------------------------------------------------------------------------------------------
# The measurement that tells any number of states apart best in one shot.
#
# All algebra here is NumPy's, which takes every class in one call. Small problems spend their time
# on calls, and keeping to one library keeps the two BLAS from fighting.

_WANTED_GAP = 1e-7
_MOST_STEPS = 5000
# The gap costs as much as a few steps, and is still open while a step gains more than this.
_STEPS_PER_CHECK, _SETTLED_GAIN = 4, 1e-9
# Momentum is run / (run + delay). Delays from 3 to 7 take about as many steps.
_MOMENTUM_DELAY = 5
# Eigenvalues, amplitudes and losses of success below this are rounding.
_ROUNDING = 1e-14
# A Gram matrix whose eigenvalues spread wider gives columns that are not orthonormal to 1e-12.
_WIDEST_SPREAD = 1e3
_COPIES = 10


class MinimumError(NamedTuple):
    """The `effects`, one per state, and their chance of `success`.

    No measurement succeeds more often than `success + gap`.
    """

    effects: np.ndarray
    success: float
    gap: float


def _polar(factors: np.ndarray) -> np.ndarray:
    """The nearest W_c with Σ W_c† W_c = 1."""
    stacked = factors.reshape(-1, factors.shape[2])
    values, vectors = np.linalg.eigh(stacked.conj().T @ stacked)
    if values[-1] < _WIDEST_SPREAD * values[0]:
        nearest = stacked @ (vectors / np.sqrt(values) @ vectors.conj().T)
    else:
        left, _, right = np.linalg.svd(stacked, full_matrices=False)
        nearest = left @ right
    return nearest.reshape(factors.shape)


def _gap(centroids: np.ndarray, factors: np.ndarray) -> float:
    """Σ tr(A_c − Y)₊. Adding those parts to Y puts it above every A_c, and so above the optimum."""
    dual = (factors.conj().mT @ factors @ centroids).sum(axis=0)
    return float(np.linalg.eigvalsh(centroids - (dual + dual.conj().T) / 2).clip(0).sum())


def _ascend(centroids: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, float]:
    """Repeat W ← polar(W_c A_c) with momentum, which starts anew whenever success falls."""
    previous, last, run = factors @ centroids, 0.0, 0
    for step in range(_MOST_STEPS):
        pulled = factors @ centroids
        success = np.vdot(factors, pulled).real
        gain, last = success - last, success
        due = abs(gain) < _SETTLED_GAIN and step % _STEPS_PER_CHECK == 0
        if due and (gap := _gap(centroids, factors)) <= _WANTED_GAP:
            return factors, gap
        run = run + 1 if gain > -_ROUNDING else 0
        factors = _polar(pulled + run / (run + _MOMENTUM_DELAY) * (pulled - previous))
        previous = pulled
    return factors, _gap(centroids, factors)


def minimum_error(weighted_centroids: np.ndarray) -> MinimumError:
    """The effects that maximise Σ tr(A_c E_c), for A_c = p_c ρ_c stacked along the first axis.

    The search starts from the pretty good measurement, and stops at a gap of 1e-7. With Y the
    Hermitian part of Σ A_c E_c, the optimum lies between tr Y and tr Y + Σ tr(A_c − Y)₊.
    What no state reaches is shared evenly.

    >>> angles = np.radians([0, 60, 120])
    >>> states = np.array([np.outer(ket, ket) for ket in zip(np.cos(angles), np.sin(angles))])
    >>> round(minimum_error(states / 3).success, 6)
    0.666667
    """
    n_classes, dimension, _ = weighted_centroids.shape
    require_memory(
        _COPIES * weighted_centroids.nbytes,
        f"The minimum-error measurement of {n_classes} states in {dimension:,} dimensions",
        "Use fewer copies or smaller states.",
    )
    centroids = real_if_close(weighted_centroids)
    values, vectors = np.linalg.eigh(centroids)
    kept = values > _ROUNDING
    # An optimal effect has no higher rank than its state, and lives where some state does.
    rank = kept.sum(axis=1).max()
    roots = (vectors * np.sqrt(values * kept)[:, None])[..., -rank:].conj().mT
    left, amplitudes, right = np.linalg.svd(roots.reshape(-1, dimension), full_matrices=False)
    size = (amplitudes > _ROUNDING).sum()
    support, start = right[:size], left[:, :size].reshape(n_classes, rank, size)
    inside = start * amplitudes[:size]
    factors, gap = _ascend(inside.conj().mT @ inside, start)

    factors = factors @ support
    effects = factors.conj().mT @ factors
    effects += (np.eye(dimension) - effects.sum(axis=0)) / n_classes
    success = min(1.0, float(np.vdot(effects, centroids).real))
    return MinimumError(effects, success, gap + float(np.abs(values[~kept]).sum()))


# --------------------------------------------------------------------------------------------------
# The best chance that any measurement has to name a centroid's class in one shot.


def best_success(ensemble: Ensemble, priors: np.ndarray) -> float:
    """The Helstrom bound. Weight outside the ensemble's basis counts as guessed at random."""
    if len(priors) == 2:
        return bound_of_spectrum(eigvalsh(observable_of(ensemble, priors)))
    require_dense(ensemble.basis.size, 2 * len(priors))
    weighted = np.array([ensemble.combine(coefficients) for coefficients in np.diag(priors)])
    outside = max(0.0, 1 - np.einsum("cii->", weighted).real)
    return min(1.0, minimum_error(weighted).success + outside / len(priors))


# --------------------------------------------------------------------------------------------------
# State discrimination on plain density matrices, mixed and complex ones included.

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
