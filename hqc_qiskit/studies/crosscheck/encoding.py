"""The scaling by its moments, an encoding by its inverse, and a circuit by Qiskit's own state."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.linalg import svdvals
from scipy.sparse import issparse

from ...circuits.preparation.feature_map import MappedEncoder
from ...circuits.preparation.row_circuits import state_of
from ...circuits.reference import reference_state
from ...estimators.quantum_rows import is_circuit
from ...maths.states.encoding import Encoder
from ...maths.states.given import GivenStates
from ...maths.states.scaling import (
    COMPRESSION_KNEE,
    LONGEST_STEREOGRAPHIC,
    STANDARD_LENGTH,
    WHITENING_RIDGE,
)
from .trial import TOLERANCE, Finding, Trial, at_most

# Lengths outside 1e±100 are brought in before they are squared, so they do not come back.
_EXTREME = 1e100
# Given states may be off by 1e-4 in their norm, trace and eigenvalues, and are then mended.
_GIVEN_TOLERANCE = 1e-3
_ANGLE_ROUNDING = 1e-13
# Qiskit takes rows one by one, and can take seconds for each of more levels than these.
_MOST_REFERENCE_ROWS, _MOST_LARGE_ROWS, _LARGE_LEVELS = 32, 4, 2**8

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


def _some_rows(states: np.ndarray) -> list[int]:
    """Positions from the first row to the last, since sorted rows often start with easy ones."""
    most = _MOST_REFERENCE_ROWS if states.shape[1] <= _LARGE_LEVELS else _MOST_LARGE_ROWS
    return np.linspace(0, len(states) - 1, min(most, len(states))).astype(int).tolist()


def _state_gap(wanted: np.ndarray, state: np.ndarray) -> float:
    """How far two vectors or density matrices are apart, whatever their phases."""
    pair = [np.squeeze(each) for each in (wanted, state)]
    if pair[0].ndim == pair[1].ndim == 1:
        pair[0] = pair[0] * np.exp(1j * np.angle(np.vdot(*pair)))
    else:
        pair = [each if each.ndim == 2 else np.outer(each, each.conj()) for each in pair]
    return float(np.abs(pair[0] - pair[1]).max())


def _given_gaps(rows: Any, states: np.ndarray) -> Iterator[tuple[float, float]]:
    """How far some states are from the rows that were given, and how far they may be."""
    if not isinstance(rows, Sequence):
        rows = rows.toarray() if issparse(rows) else np.asarray(rows)
    for at in _some_rows(states):
        if is_circuit(row := rows[at]):
            yield _state_gap(state_of(row, at), states[at]), TOLERANCE
        else:
            yield _state_gap(np.asarray(row), states[at]), _GIVEN_TOLERANCE


def _mapped_gaps(
    circuit: Any, encoder: MappedEncoder, raw: np.ndarray, states: np.ndarray
) -> Iterator[tuple[float, float]]:
    """The same for the user's own circuit, with each row bound by Qiskit."""
    rows = _some_rows(states)
    x = encoder.features(raw[rows])
    # Rounding grows with the angles, which raw features can make huge.
    allowed = TOLERANCE + _ANGLE_ROUNDING * np.abs(encoder.feature_map.angles(x)).sum(axis=1)
    for at, features, most in zip(rows, x, allowed, strict=True):
        yield _state_gap(reference_state(circuit, features, at), states[at]), most


def encoding_error(trial: Trial) -> Finding:
    """Rows come back from their states, and a circuit's state is the one that Qiskit gives it."""
    exact, encoder = trial.exact, trial.exact._model.encoder
    if isinstance(encoder, GivenStates):
        pairs = [*_given_gaps(trial.X, trial.states), *_given_gaps(trial.X_test, trial.test_states)]
        return at_most(*np.transpose(pairs))
    raw, raw_test = (np.asarray(exact._rows(X), dtype=float) for X in (trial.X, trial.X_test))
    if isinstance(encoder, MappedEncoder):
        standardize = exact.standardize != "auto" and exact.standardize
        pairs = [
            (_scaling_gap(trial, standardize, raw, encoder.features(raw)), TOLERANCE),
            *_mapped_gaps(exact.encoding, encoder, raw, trial.states),
            *_mapped_gaps(exact.encoding, encoder, raw_test, trial.test_states),
        ]
        return at_most(*np.transpose(pairs))
    assert isinstance(encoder, Encoder)
    with np.errstate(over="ignore"):
        x, x_test = (encoder.centred(rows.T.copy()).T * encoder.gain for rows in (raw, raw_test))
        gaps = [
            _scaling_gap(trial, exact.standardize, raw, x),
            _inverse_gap(trial, encoder, x, trial.states),
            _inverse_gap(trial, encoder, x_test, trial.test_states),
        ]
    return at_most(gaps)
