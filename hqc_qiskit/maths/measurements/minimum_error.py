"""The measurement that tells any number of states apart best in one shot.

All algebra here is NumPy's, which takes every class in one call. Small problems spend their time
on calls, and keeping to one library keeps the two BLAS from fighting.
"""

from typing import NamedTuple

import numpy as np

from ..linalg import real_if_close
from ..memory import require_memory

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
