"""The scaling by its moments, and the encoding by its inverse."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.linalg import svdvals
from scipy.sparse import issparse

from ...circuits.preparation.feature_map import MappedEncoder
from ...estimators.quantum_rows import is_circuit
from ...maths.states.encoding import Encoder
from ...maths.states.given import GivenStates
from ...maths.states.scaling import (
    COMPRESSION_KNEE,
    LONGEST_STEREOGRAPHIC,
    STANDARD_LENGTH,
    WHITENING_RIDGE,
)
from .trial import Finding, Trial, at_most

# Lengths outside 1e±100 are brought in before they are squared, so they do not come back.
_EXTREME = 1e100
# Given states may be off by 1e-4 in their norm, trace and eigenvalues, and are then mended.
_GIVEN_TOLERANCE, _MOST_GIVEN_ROWS = 1e-3, 32

# From a state's leading amplitudes and its last one, x as a numerator and a denominator.
_INVERSES: dict[str, Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    "stereographic": lambda head, last: (head, 1 - last),
    "amplitude": lambda head, last: (head, last),
    "informative": lambda head, last: (head * last, np.square(head).sum(axis=1, keepdims=True)),
}


def _inverse_gap(trial: Trial, encoder: Encoder, x: np.ndarray, states: np.ndarray) -> float:
    """How far the rows that `states` stand for are from the scaled rows `x`."""
    usual = np.abs(x).max(axis=1) < _EXTREME
    x, states = x[usual], states[usual]
    lengths = np.linalg.norm(x, axis=1, keepdims=True)
    if trial.exact.standardize and trial.exact.encoding == "stereographic":
        half = encoder.bend / 2
        x = x / np.hypot(1, (lengths / LONGEST_STEREOGRAPHIC) ** half) ** (1 / half)
    above, below = _INVERSES[str(trial.exact.encoding)](states[:, :-1], states[:, -1:])
    misses = np.abs(above - x * below) / (1 + np.linalg.norm(x, axis=1, keepdims=True))
    return max(misses.max(initial=0), np.abs(np.square(states).sum(axis=1) - 1).max(initial=0))


def _standardised(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = rows - weights @ rows
    return centred / np.sqrt(weights @ np.square(centred))


def _variances(rows: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The `count` largest principal variances. Unlike the directions, ties leave them unique."""
    found = np.square(svdvals((rows - weights @ rows) * np.sqrt(weights)[:, None]))
    return np.pad(found, (0, count))[:count]


def _unscaled_gap(trial: Trial, raw: np.ndarray, x: np.ndarray) -> float:
    wanted, weights = raw * np.asarray(trial.exact.rescale, float), trial.shares.mean(axis=1)
    if count := trial.exact.n_components:
        size = max(np.abs(wanted).max(), np.finfo(float).tiny)
        gaps = _variances(x / size, weights, count) - _variances(wanted / size, weights, count)
        return float(np.abs(gaps).max())
    usual = np.abs(wanted) < _EXTREME
    return float((np.abs(x[usual] - wanted[usual]) / (1 + np.abs(wanted[usual]))).max(initial=0))


def _scaling_gap(trial: Trial, standardize: bool | str, raw: np.ndarray, x: np.ndarray) -> float:
    """How far the scaled training rows are from what the scaling's parameters promise."""
    weights, count = trial.shares.mean(axis=1), trial.exact.n_components
    if x.shape[1] != (count or raw.shape[1]):
        return np.inf
    if not standardize:
        return _unscaled_gap(trial, raw, x)
    rescale = np.broadcast_to(np.asarray(trial.exact.rescale, float), raw.shape[1])
    typical = np.sqrt(np.square(rescale).mean())
    x = x / (STANDARD_LENGTH * (typical if count else rescale))
    raw = raw / (sizes := np.maximum(np.abs(raw).max(axis=0), np.finfo(float).tiny))
    if not (varies := np.ptp(raw, axis=0) > 4 * np.finfo(float).eps).any():
        return float(np.abs(x).max())
    wanted = _standardised(raw[:, varies], weights)
    spreads = np.sqrt(weights @ np.square(raw[:, varies] - weights @ raw[:, varies]))
    if standardize == "common":
        relative = spreads * sizes[varies] / sizes[varies].max()
        wanted *= relative / np.sqrt(np.square(relative).mean())
    if standardize == "compress":
        wanted = _standardised(np.arcsinh(wanted / COMPRESSION_KNEE), weights)
    if count or standardize == "whiten":
        factors = rescale[varies] / typical if count else 1
        variances = _variances(wanted * factors, weights, x.shape[1])
        if standardize == "whiten":
            variances /= variances + WHITENING_RIDGE
        gaps = np.append(
            _variances(x, weights, x.shape[1]) - variances / variances.sum(), weights @ x
        )
    else:
        gaps = x[:, varies] - wanted / np.sqrt(varies.sum())
    # Centring a feature that hardly varies loses as many digits as it is larger than its spread.
    return float(np.abs(gaps).max() * min(1, 1e3 * spreads.min()))


def _given_gap(rows: Any, states: np.ndarray) -> float:
    """How far the first states are from the rows that were given, phases apart."""

    def matrix(state: np.ndarray) -> np.ndarray:
        return state if state.ndim == 2 else np.outer(state, state.conj())

    if not isinstance(rows, Sequence):
        rows = rows.toarray() if issparse(rows) else np.asarray(rows)
    pairs = zip(rows[:_MOST_GIVEN_ROWS], states, strict=False)
    gaps = (matrix(np.asarray(row)) - matrix(state) for row, state in pairs if not is_circuit(row))
    return max((np.abs(gap).max() for gap in gaps), default=0.0)


def encoding_error(trial: Trial) -> Finding:
    """Rows come back from their states. Each path runs a circuit or feature map in its own way."""
    exact, encoder = trial.exact, trial.exact._model.encoder
    if isinstance(encoder, GivenStates):
        gaps = [_given_gap(trial.X, trial.states), _given_gap(trial.X_test, trial.test_states)]
        return at_most(gaps, _GIVEN_TOLERANCE)
    raw, raw_test = (np.asarray(exact._rows(X), dtype=float) for X in (trial.X, trial.X_test))
    if isinstance(encoder, MappedEncoder):
        standardize = exact.standardize != "auto" and exact.standardize
        return at_most(_scaling_gap(trial, standardize, raw, encoder.features(raw)))
    assert isinstance(encoder, Encoder)
    with np.errstate(over="ignore"):
        x, x_test = (encoder.centred(rows.T.copy()).T * encoder.gain for rows in (raw, raw_test))
        gaps = [
            _scaling_gap(trial, exact.standardize, raw, x),
            _inverse_gap(trial, encoder, x, trial.states),
            _inverse_gap(trial, encoder, x_test, trial.test_states),
        ]
    return at_most(gaps)
