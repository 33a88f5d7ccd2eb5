"""Checks of the exact classifier against the oracle, and how far rounding can move its results."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigvalsh, svdvals
from scipy.sparse import issparse
from scipy.special import softmax
from sklearn.base import clone

from ...circuits.preparation.users import MappedEncoder, state_of
from ...circuits.reference import reference_state
from ...estimators.exact import HelstromClassifier
from ...estimators.internals import Internals
from ...estimators.validation import check_rows, check_training_set, is_circuit
from ...maths.encoding import (
    COMPRESSION_KNEE,
    LONGEST_STEREOGRAPHIC,
    STANDARD_LENGTH,
    WHITENING_RIDGE,
    Encoder,
)
from ...maths.linalg import eigh
from ...maths.measurements.kinds import KINDS
from ...maths.measurements.margin import lead_wanted, margin_ridge
from ...maths.measurements.measurement import NULL_TOLERANCE, Measurement
from ...maths.memory import memory_limit
from ...maths.states import GivenStates
from .oracle import (
    DEFINITIONS,
    MixedSpace,
    PureSpace,
    Space,
    fidelities,
    gram_space,
    margin_residual,
    monomial_count,
    monomial_space,
    overlaps,
    solver_space,
)
from .pair import TOLERANCE, Finding, Pair, at_most, take_rows

# --------------------------------------------------------------------------------------------------
# The scaling by its moments, an encoding by its inverse, and a circuit by Qiskit's own state.

# Lengths outside 1e±100 are brought in before they are squared, so they do not come back.
_EXTREME = 1e100
# Given states may be off by 1e-4 in their norm, trace and eigenvalues, and are then mended.
_GIVEN_TOLERANCE = 1e-3
_ANGLE_ROUNDING = 1e-13
# Qiskit takes rows one by one, and can take seconds for each of more levels than these.
_MOST_REFERENCE_ROWS, _MOST_LARGE_ROWS, _LARGE_LEVELS = 32, 4, 2**8

# From a state's leading amplitudes and its last one, x as a numerator and a denominator.
# An encoding that is not listed skips this check.
_INVERSES: dict[str, Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    "stereographic": lambda head, last: (head, 1 - last),
    "amplitude": lambda head, last: (head, last),
    "informative": lambda head, last: (head * last, np.square(head).sum(axis=1, keepdims=True)),
}


def _inverse_gap(pair: Pair, encoder: Encoder, x: np.ndarray, states: np.ndarray) -> float:
    """How far the rows that `states` stand for are from the scaled rows `x`."""
    usual = np.abs(x).max(axis=1) < _EXTREME
    x, states = x[usual], states[usual]
    lengths = np.linalg.norm(x, axis=1, keepdims=True)
    if pair.exact.standardize and pair.exact.encoding == "stereographic":
        half = encoder.bend / 2
        x = x / np.hypot(1, (lengths / LONGEST_STEREOGRAPHIC) ** half) ** (1 / half)
    above, below = _INVERSES[str(pair.exact.encoding)](states[:, :-1], states[:, -1:])
    misses = np.abs(above - x * below) / (1 + np.linalg.norm(x, axis=1, keepdims=True))
    return max(misses.max(initial=0), np.abs(np.square(states).sum(axis=1) - 1).max(initial=0))


def _standardised(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = rows - weights @ rows
    return centred / np.sqrt(weights @ np.square(centred))


def _variances(rows: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The `count` largest principal variances. Unlike the directions, ties leave them unique."""
    found = np.square(svdvals((rows - weights @ rows) * np.sqrt(weights)[:, None]))
    return np.pad(found, (0, count))[:count]


def _unscaled_gap(pair: Pair, raw: np.ndarray, x: np.ndarray) -> float:
    wanted, weights = raw * np.asarray(pair.exact.rescale, float), pair.shares.mean(axis=1)
    if count := pair.exact.n_components:
        size = max(np.abs(wanted).max(), np.finfo(float).tiny)
        gaps = _variances(x / size, weights, count) - _variances(wanted / size, weights, count)
        return float(np.abs(gaps).max())
    usual = np.abs(wanted) < _EXTREME
    return float((np.abs(x[usual] - wanted[usual]) / (1 + np.abs(wanted[usual]))).max(initial=0))


def _scaling_gap(pair: Pair, standardize: bool | str, raw: np.ndarray, x: np.ndarray) -> float:
    """How far the scaled training rows are from what the scaling's parameters promise."""
    weights, count = pair.shares.mean(axis=1), pair.exact.n_components
    if x.shape[1] != (count or raw.shape[1]):
        return np.inf
    if not standardize:
        return _unscaled_gap(pair, raw, x)
    rescale = np.broadcast_to(np.asarray(pair.exact.rescale, float), raw.shape[1])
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
    both = [np.squeeze(each) for each in (wanted, state)]
    if both[0].ndim == both[1].ndim == 1:
        both[0] = both[0] * np.exp(1j * np.angle(np.vdot(*both)))
    else:
        both = [each if each.ndim == 2 else np.outer(each, each.conj()) for each in both]
    return float(np.abs(both[0] - both[1]).max())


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


def encoding_error(pair: Pair) -> Finding | None:
    """Rows come back from their states, and a circuit's state is the one that Qiskit gives it."""
    exact, encoder = pair.exact, Internals(pair.exact).encoder
    if isinstance(encoder, GivenStates):
        limited = [*_given_gaps(pair.X, pair.states), *_given_gaps(pair.X_test, pair.test_states)]
        return at_most(*np.transpose(limited))
    raw, raw_test = (np.asarray(check_rows(exact, X), float) for X in (pair.X, pair.X_test))
    if isinstance(encoder, MappedEncoder):
        standardize = exact.standardize != "auto" and exact.standardize
        limited = [
            (_scaling_gap(pair, standardize, raw, encoder.features(raw)), TOLERANCE),
            *_mapped_gaps(exact.encoding, encoder, raw, pair.states),
            *_mapped_gaps(exact.encoding, encoder, raw_test, pair.test_states),
        ]
        return at_most(*np.transpose(limited))
    if not isinstance(encoder, Encoder) or encoder.encoding not in _INVERSES:
        return None
    with np.errstate(over="ignore"):
        x, x_test = (encoder.centred(rows.T.copy()).T * encoder.gain for rows in (raw, raw_test))
        gaps = [
            _scaling_gap(pair, exact.standardize, raw, x),
            _inverse_gap(pair, encoder, x, pair.states),
            _inverse_gap(pair, encoder, x_test, pair.test_states),
        ]
    return at_most(gaps)


# --------------------------------------------------------------------------------------------------
# How far rounding errors in the centroids can move a row's probabilities.

# On thousands of ill-conditioned random problems, rows moved by up to 1.4 times the first order.
_SAFETY = 5


class Conditioning(NamedTuple):
    """For each row: its weight in the null space, and the change that rounding can explain."""

    null_weight: np.ndarray
    allowance: np.ndarray


def conditioning(
    kind: str, space: Space, values: np.ndarray, vectors: np.ndarray, states: np.ndarray
) -> Conditioning:
    """From the eigenvalues and eigenvectors of A, in `space`.

    To first order an error δ turns an eigenvector by δ/|λ|. A row with the weights w on the
    eigenvectors and w₀ in the null space therefore moves by at most Σ wδ/|λ| + 2√(w₀ Σ w(δ/λ)²).
    Effects that are no projectors mix the eigenvectors, so for them 1 takes the place of w₀.
    An eigenvalue within δ of the null tolerance may fall on either side, so it counts in full.
    """
    distances = np.abs(values) - NULL_TOLERANCE
    turns = np.where(distances < -space.error, 0, space.error / np.maximum(distances, space.error))
    spectra = [np.ones_like(values), distances > 0, distances > space.error, turns, turns**2]
    inside, kept, sure, first, second = space.spectral_means(states, vectors, np.array(spectra)).T
    reached = np.maximum(1 - sure, 0) if KINDS[kind].two_projectors else 1
    allowance = _SAFETY * (first + 2 * np.sqrt(reached * second))
    if not space.complete:
        allowance += np.abs(1 - inside)
    return Conditioning(np.where(1 - kept > 1e-12, 1 - kept, 0), allowance)


def success_rounding(exact: HelstromClassifier) -> float:
    """The Gram solver takes two states for one if their overlap rounds to 1."""
    closest = math.sqrt((4 + exact.n_copies) * np.finfo(float).eps)
    return closest if exact.solver_ == "gram" else 0.0


def exact_space(pair: Pair, *, mixed: bool) -> Space:
    """The space of the exact model's measurement, or one that holds `mixed` states too."""
    if mixed:
        return MixedSpace(pair.states.shape[1], pair.n_copies)
    return solver_space(Internals(pair.exact).measurement.basis)


def exact_conditioning(pair: Pair, rows: np.ndarray | slice = slice(None)) -> Conditioning:
    """That of test rows in the exact model. A is Λ, or for other kinds the mean centroid."""
    space, exact = exact_space(pair, mixed=pair.has_mixed_rows), pair.exact
    signs = np.array([-1, 1]) if KINDS[exact.measurement_].two_projectors else 1
    weights = pair.shares @ (signs * exact.priors_)[:, None]
    values, vectors = eigh(space.mixtures(pair.states, weights)[0])
    return conditioning(exact.measurement_, space, values, vectors, pair.test_states[rows])


# --------------------------------------------------------------------------------------------------
# The measurement by the oracle's formulas and coordinates, which bypass the solvers.

# Matrices of this side take about a second.
_LARGEST_SIDE = 1024
# Each mixed row is a whole matrix.
_LARGEST_MIXED_SIDE = 256
# Rows of each kind, training and test, whose probabilities are worked out apart.
_MOST_ROWS = 200
# A row that rounding can move further than this shows nothing.
_VAGUEST = 1e-3
# The solver stops at about 3e-9, and the roots of small eigenvalues lose a few digits more.
_STATIONARY = 1e-6


def _largest_side(pair: Pair) -> int:
    per_entry = pair.states.itemsize * (3 * pair.n_classes + 10)
    return min(_LARGEST_SIDE, math.isqrt(memory_limit() // (2 * per_entry)))


def _affordable(pair: Pair, *, by_rows: bool = False) -> Pair:
    """The pair, or one on a sample of each class where rows and, unless `by_rows`, dimensions are
    many. Mixed states get fewer copies.
    """
    side, (n_rows, levels) = _largest_side(pair), pair.states.shape[:2]
    n_copies, X, y = pair.n_copies, pair.X, pair.y
    if pair.has_mixed_rows:
        n_copies = max(1, min(n_copies, int(math.log(_LARGEST_MIXED_SIDE, levels))))
    is_small = pair.has_mixed_rows or monomial_count(levels, n_copies) <= side
    if n_rows > side and (by_rows or not is_small):
        each = max(1, side // (2 * pair.n_classes))
        members = (pair.rng.permutation(np.flatnonzero(own))[:each] for own in pair.shares.T)
        rows = np.sort(np.concatenate(list(members)))
        X, y = take_rows(X, rows), y[rows]
    elif n_copies == pair.n_copies:
        return pair
    exact = clone(pair.exact).set_params(n_copies=n_copies)
    return replace(pair, exact=exact.fit(X, y), X=X, y=y)


def _plain_space(pair: Pair) -> Space:
    n_rows, levels = pair.states.shape[:2]
    if pair.has_mixed_rows:
        return MixedSpace(levels, pair.n_copies)
    if monomial_count(levels, pair.n_copies) <= min(_largest_side(pair), max(2 * n_rows, 100)):
        return monomial_space(levels, pair.n_copies)
    return gram_space(pair.states, pair.n_copies)


def _priors(pair: Pair) -> np.ndarray:
    """What the `priors` parameter asks for."""
    priors, classes = pair.exact.priors, np.unique(pair.y)
    if isinstance(priors, str):
        shares = np.count_nonzero(pair.shares, axis=0) ** (priors == "empirical")
    elif hasattr(priors, "keys") and set(priors.keys()) == set(classes.tolist()):
        shares = np.array([priors[label] for label in classes.tolist()])  # type: ignore[index]
    else:
        shares = np.asarray(priors)
    return shares / shares.sum()


def success_error(pair: Pair) -> Finding:
    """`success_probability_` is the mean chance that `predict_proba` gives a row's own class."""
    named = (pair.training_proba * pair.shares).sum(axis=0) @ _priors(pair)
    allowed = TOLERANCE + success_rounding(pair.exact)
    return at_most(named - pair.exact.success_probability_, allowed)


def _null_shares(exact: HelstromClassifier) -> np.ndarray:
    n_classes = len(exact.classes_)
    return np.eye(2)[1] if exact.null_space == "positive" else np.full(n_classes, 1 / n_classes)


def _by_definition(pair: Pair) -> Finding:
    pair = _affordable(pair)
    space, exact = _plain_space(pair), pair.exact
    weighted = space.mixtures(pair.states, pair.shares * _priors(pair))
    defined = DEFINITIONS[exact.measurement_](weighted)
    gaps = [defined.success - exact.success_probability_]
    if pair.n_classes == 2:
        trace_norm = np.abs(eigvalsh(weighted[1] - weighted[0])).sum()
        gaps.append((1 + trace_norm) / 2 - exact.helstrom_bound_)
    allowed = [space.error + success_rounding(exact)] * len(gaps)
    for states, proba in [
        (pair.states, pair.training_proba),
        (pair.test_states, pair.exact_proba),
    ]:
        rows = pair.rng.permutation(len(states))[:_MOST_ROWS]
        inside = space.expectations(states[rows], defined.parts)
        wanted = inside + np.outer(1 - inside.sum(axis=1), _null_shares(exact))
        allowance = conditioning(
            exact.measurement_, space, defined.values, defined.vectors, states[rows]
        ).allowance
        clear = allowance < _VAGUEST
        gaps += np.abs(wanted - proba[rows]).max(axis=1)[clear].tolist()
        allowed += allowance[clear].tolist()
    return at_most(gaps, TOLERANCE + np.array(allowed))


def _by_optimality(pair: Pair) -> Finding:
    """The solver's coordinates are first seen to keep the rows' overlaps, and then used."""
    pair = _affordable(pair)
    space = exact_space(pair, mixed=pair.states.ndim == 3)
    exact, priors = pair.exact, _priors(pair)
    targets, proba = pair.shares * priors, pair.training_proba
    margin = lead_wanted(exact.margin, pair.n_classes)
    slopes = targets.sum(axis=1, keepdims=True) * softmax(proba / margin, axis=1) - targets
    labelled = check_training_set(clone(exact), pair.X, pair.y, encoding=exact.encoding)
    _, merged = labelled.data.merged()
    measurement = Internals(exact).measurement
    assert isinstance(measurement, Measurement)
    ridge, effects = margin_ridge(merged * priors, margin), measurement.effects()
    gaps = [margin_residual(effects, space.mixtures(pair.states, slopes), ridge)]
    rows = pair.rng.permutation(len(proba))[:_MOST_ROWS]
    decision_values, even = effects - np.eye(space.size) / len(priors), 1 / len(priors)
    gaps.append(
        np.abs(space.expectations(pair.states[rows], decision_values) + even - proba[rows]).max()
    )
    if pair.test_states.ndim <= pair.states.ndim:
        given = space.expectations(pair.test_states[pair.few], decision_values) + even
        gaps.append(np.abs(given - pair.exact_proba[pair.few]).max())
    if isinstance(space, PureSpace):
        states, vectors = pair.states[rows], space.coordinates(pair.states[rows])
        kept = overlaps(vectors, vectors, 1) - overlaps(states, states, pair.n_copies)
        gaps.append(np.abs(kept).max())
    return at_most(gaps, _STATIONARY)


def _by_regression(pair: Pair) -> Finding:
    """Kernel ridge regression as one bordered system, and t from the observables' eigenvalues."""
    pair = _affordable(pair, by_rows=True)
    exact, states, n_classes = pair.exact, pair.states, pair.n_classes
    weights = pair.shares @ _priors(pair)
    indicators = (pair.shares > 0) - 1 / n_classes
    system = np.block(
        [
            [weights[:, None] * fidelities(states, states, pair.n_copies), weights[:, None]],
            [np.ones((1, len(states))), np.zeros((1, 1))],
        ]
    ) + np.diag([exact.alpha] * len(states) + [0])
    solved = np.linalg.solve(system, np.vstack([weights[:, None] * indicators, 0 * indicators[:1]]))
    coefficients, intercepts = solved[:-1], solved[-1]
    rows = pair.rng.permutation(len(pair.test_states))[:_MOST_ROWS]
    values = fidelities(pair.test_states[rows], states, pair.n_copies) @ coefficients + intercepts
    space = _plain_space(pair)
    least = [min(eigvalsh(part)[0], 0) for part in space.mixtures(states, coefficients)]
    depth = -min(least + intercepts)
    wanted = values / (n_classes * depth) if depth > TOLERANCE else 0 * values
    gaps = wanted + 1 / n_classes - pair.exact_proba[rows]
    return at_most(
        gaps, _STATIONARY + space.error * np.abs(coefficients).sum() / max(depth, TOLERANCE)
    )


# By the kind's name. A kind that is not listed skips this check.
_FORMULAS: dict[str, Callable[[Pair], Finding]] = dict.fromkeys(DEFINITIONS, _by_definition)
_FORMULAS |= {"margin": _by_optimality, "ridge": _by_regression}


def formula_error(pair: Pair) -> Finding | None:
    """The success, the bound and many rows' probabilities, or the margin's optimality."""
    if pair.exact.measurement not in ("auto", name := pair.exact.measurement_):
        return at_most(np.inf)
    return _FORMULAS[name](pair) if name in _FORMULAS else None
