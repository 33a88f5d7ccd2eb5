"""The exact classifier against `formulas` in the coordinates of `spaces`, bypassing its solvers."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import eigvalsh
from scipy.special import softmax
from sklearn.base import clone

from ...estimators.exact import HelstromClassifier
from ...estimators.validation import check_training_set
from ...maths.measurements.margin import lead_wanted
from ...maths.measurements.margin_solver import margin_ridge
from ...maths.memory import memory_limit
from .formulas import DEFINITIONS, margin_residual
from .rounding import conditioning, exact_space, success_rounding
from .spaces import (
    MixedSpace,
    PureSpace,
    Space,
    fidelities,
    gram_space,
    monomial_count,
    monomial_space,
    overlaps,
)
from .trial import TOLERANCE, Finding, Trial, at_most, take_rows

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


def _largest_side(trial: Trial) -> int:
    per_entry = trial.states.itemsize * (3 * trial.n_classes + 10)
    return min(_LARGEST_SIDE, math.isqrt(memory_limit() // (2 * per_entry)))


def _affordable(trial: Trial, *, by_rows: bool = False) -> Trial:
    """The trial, or one on a sample of each class where rows and, unless `by_rows`, dimensions are
    many. Mixed states get fewer copies.
    """
    side, (n_rows, levels) = _largest_side(trial), trial.states.shape[:2]
    n_copies, X, y = trial.n_copies, trial.X, trial.y
    if trial.has_mixed_rows:
        n_copies = max(1, min(n_copies, int(math.log(_LARGEST_MIXED_SIDE, levels))))
    is_small = trial.has_mixed_rows or monomial_count(levels, n_copies) <= side
    if n_rows > side and (by_rows or not is_small):
        each = max(1, side // (2 * trial.n_classes))
        members = (trial.rng.permutation(np.flatnonzero(own))[:each] for own in trial.shares.T)
        rows = np.sort(np.concatenate(list(members)))
        X, y = take_rows(X, rows), y[rows]
    elif n_copies == trial.n_copies:
        return trial
    exact = clone(trial.exact).set_params(n_copies=n_copies)
    return replace(trial, exact=exact.fit(X, y), X=X, y=y)


def _plain_space(trial: Trial) -> Space:
    n_rows, levels = trial.states.shape[:2]
    if trial.has_mixed_rows:
        return MixedSpace(levels, trial.n_copies)
    if monomial_count(levels, trial.n_copies) <= min(_largest_side(trial), max(2 * n_rows, 100)):
        return monomial_space(levels, trial.n_copies)
    return gram_space(trial.states, trial.n_copies)


def _priors(trial: Trial) -> np.ndarray:
    """What the `priors` parameter asks for."""
    priors, classes = trial.exact.priors, np.unique(trial.y)
    if isinstance(priors, str):
        shares = np.count_nonzero(trial.shares, axis=0) ** (priors == "empirical")
    elif hasattr(priors, "keys") and set(priors.keys()) == set(classes.tolist()):
        shares = np.array([priors[label] for label in classes.tolist()])  # type: ignore[index]
    else:
        shares = np.asarray(priors)
    return shares / shares.sum()


def success_error(trial: Trial) -> Finding:
    """`success_probability_` is the mean chance that `predict_proba` gives a row's own class."""
    named = (trial.training_proba * trial.shares).sum(axis=0) @ _priors(trial)
    allowed = TOLERANCE + success_rounding(trial.exact)
    return at_most(named - trial.exact.success_probability_, allowed)


def _null_shares(exact: HelstromClassifier) -> np.ndarray:
    n_classes = len(exact.classes_)
    return np.eye(2)[1] if exact.null_space == "positive" else np.full(n_classes, 1 / n_classes)


def _by_definition(trial: Trial) -> Finding:
    space, exact = _plain_space(trial), trial.exact
    weighted = space.mixtures(trial.states, trial.shares * _priors(trial))
    defined = DEFINITIONS[exact.measurement_](weighted)
    gaps = [defined.success - exact.success_probability_]
    if trial.n_classes == 2:
        trace_norm = np.abs(eigvalsh(weighted[1] - weighted[0])).sum()
        gaps.append((1 + trace_norm) / 2 - exact.helstrom_bound_)
    allowed = [space.error + success_rounding(exact)] * len(gaps)
    for states, proba in [
        (trial.states, trial.training_proba),
        (trial.test_states, trial.exact_proba),
    ]:
        rows = trial.rng.permutation(len(states))[:_MOST_ROWS]
        inside = space.expectations(states[rows], defined.parts)
        wanted = inside + np.outer(1 - inside.sum(axis=1), _null_shares(exact))
        allowance = conditioning(
            exact.measurement_, space, defined.values, defined.vectors, states[rows]
        ).allowance
        clear = allowance < _VAGUEST
        gaps += np.abs(wanted - proba[rows]).max(axis=1)[clear].tolist()
        allowed += allowance[clear].tolist()
    return at_most(gaps, TOLERANCE + np.array(allowed))


def _by_optimality(trial: Trial) -> Finding:
    """The solver's coordinates are first seen to keep the rows' overlaps, and then used."""
    space = exact_space(trial, mixed=trial.states.ndim == 3)
    exact, priors = trial.exact, _priors(trial)
    targets, proba = trial.shares * priors, trial.training_proba
    margin = lead_wanted(exact.margin, trial.n_classes)
    slopes = targets.sum(axis=1, keepdims=True) * softmax(proba / margin, axis=1) - targets
    labelled = check_training_set(clone(exact), trial.X, trial.y, encoding=exact.encoding)
    _, merged = labelled.data.merged()
    ridge, effects = (
        margin_ridge(merged * priors, margin),
        exact._model.discrimination.measurement.effects(),
    )
    gaps = [margin_residual(effects, space.mixtures(trial.states, slopes), ridge)]
    rows = trial.rng.permutation(len(proba))[:_MOST_ROWS]
    leads, even = effects - np.eye(space.size) / len(priors), 1 / len(priors)
    gaps.append(np.abs(space.expectations(trial.states[rows], leads) + even - proba[rows]).max())
    if trial.test_states.ndim <= trial.states.ndim:
        given = space.expectations(trial.test_states[trial.few], leads) + even
        gaps.append(np.abs(given - trial.exact_proba[trial.few]).max())
    if isinstance(space, PureSpace):
        states, vectors = trial.states[rows], space.coordinates(trial.states[rows])
        kept = overlaps(vectors, vectors, 1) - overlaps(states, states, trial.n_copies)
        gaps.append(np.abs(kept).max())
    return at_most(gaps, _STATIONARY)


def _by_regression(trial: Trial) -> Finding:
    """Kernel ridge regression as one bordered system, and t from the observables' eigenvalues."""
    exact, states, n_classes = trial.exact, trial.states, trial.n_classes
    weights = trial.shares @ _priors(trial)
    indicators = (trial.shares > 0) - 1 / n_classes
    system = np.block(
        [
            [weights[:, None] * fidelities(states, states, trial.n_copies), weights[:, None]],
            [np.ones((1, len(states))), np.zeros((1, 1))],
        ]
    ) + np.diag([exact.alpha] * len(states) + [0])
    solved = np.linalg.solve(system, np.vstack([weights[:, None] * indicators, 0 * indicators[:1]]))
    coefficients, intercepts = solved[:-1], solved[-1]
    rows = trial.rng.permutation(len(trial.test_states))[:_MOST_ROWS]
    values = fidelities(trial.test_states[rows], states, trial.n_copies) @ coefficients + intercepts
    space = _plain_space(trial)
    least = [min(eigvalsh(part)[0], 0) for part in space.mixtures(states, coefficients)]
    depth = -min(least + intercepts)
    wanted = values / (n_classes * depth) if depth > TOLERANCE else 0 * values
    gaps = wanted + 1 / n_classes - trial.exact_proba[rows]
    return at_most(
        gaps, _STATIONARY + space.error * np.abs(coefficients).sum() / max(depth, TOLERANCE)
    )


def formula_error(trial: Trial) -> Finding:
    """The success, the bound and many rows' probabilities, or the margin's optimality."""
    if trial.exact.measurement not in ("auto", name := trial.exact.measurement_):
        return at_most(np.inf)
    if name == "ridge":
        return _by_regression(_affordable(trial, by_rows=True))
    return (_by_definition if name in DEFINITIONS else _by_optimality)(_affordable(trial))
