"""Checks of the counts, and of the predictions that follow from them."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import binom

from ...circuits.reference import ideal_sampler_runner, noiseless_runner
from ...estimators.internals import Internals
from ...estimators.simulated import Samples
from ...maths.shots import counts_p_value, repeats_p_value
from ...maths.stopping import plan_looks
from .pair import Finding, Pair, at_most, take_rows
from .simulated import joint_rows

# --------------------------------------------------------------------------------------------------
# Counts against their probabilities. A poor fit is a failure only if fresh shots confirm it.

# A correct run falls below this twice in a row once in 4 million. There are two such tests.
_LEVEL = 5e-4
# So many fresh runs make a fault nearly three times as plain as the first run found it.
_REPEATS = 8
# Aer draws shot by shot, so more would only cost time.
_MOST_AER_SHOTS = 2**14
_DEFAULT_SHOTS = 1024


def _confirmed(first: float, again: Callable[[], float]) -> Finding:
    if first > _LEVEL:
        return Finding(first, True)
    second = again()
    return Finding(second, second > _LEVEL, repeated=True)


def _rounds_p_value(
    runs: list[Samples], chances: np.ndarray, n_looks: int, rng: np.random.Generator
) -> float:
    """Stopped counts are not multinomial, but each round's are, whatever came before it."""
    p_values = []
    for look in range(max(len(run.rounds) for run in runs)):
        rounds = [run.rounds[look] for run in runs if look < len(run.rounds)]
        rows, counts = map(np.concatenate, zip(*rounds, strict=True))
        p_values.append(repeats_p_value(counts, rows, chances, rng))
    return min(1.0, n_looks * min(p_values, default=0.0))


def _fresh_run(pair: Pair, X: Any, shots: int, confidence: float | None) -> Samples:
    model = pair.model
    if pair.on_sampler:
        model = Internals(model).with_runner(ideal_sampler_runner(pair.apparatus, pair.rng))
    elif pair.chances is None:
        model = Internals(model).with_runner(noiseless_runner(pair.runner))
    model = copy.copy(model).set_params(confidence=confidence)
    return model.sample(X, shots=shots, random_state=pair.rng)


def counts_p_value_of(pair: Pair) -> Finding | None:
    """The very shots behind `predict_proba`. Where their chances are unknown, noiseless ones."""
    model, rng = pair.model, pair.rng
    if model.shots is None:
        return None
    X, chances, shots = pair.X_test, pair.chances, model.shots
    if chances is None:
        X, shots = take_rows(X, pair.few), min(shots, _DEFAULT_SHOTS)
        chances = np.maximum(pair.noiseless_proba[pair.few], 0)

    def fresh(n_runs: int, confidence: float | None = model.confidence) -> list[Samples]:
        return [_fresh_run(pair, X, shots, confidence) for _ in range(n_runs)]

    def fit(runs: list[Samples]) -> float:
        if model.confidence is None:
            return _rounds_p_value(runs, chances, 1, rng)
        # Rows that stop early show a small bias much less than all of the shots would.
        stopped = _rounds_p_value(runs, chances, len(plan_looks(shots)), rng)
        unstopped = _rounds_p_value(fresh(len(runs), confidence=None), chances, 1, rng)
        return min(1.0, 2 * stopped, 2 * unstopped)

    first = fresh(1) if pair.chances is None else [pair.samples]
    return _confirmed(fit(first), lambda: fit(fresh(_REPEATS)))


def joint_counts_p_value(pair: Pair) -> Finding | None:
    """Aer's own sampling of the whole circuit, through `sample`."""
    if (joint := joint_rows(pair)) is None:
        return None
    model, rng = copy.copy(joint.model).set_params(confidence=None), pair.rng
    shots, n_rows = min(model.shots or _DEFAULT_SHOTS, _MOST_AER_SHOTS), len(joint.rows)

    def counts(rows: np.ndarray) -> np.ndarray:
        X = take_rows(pair.X_test, joint.rows[rows])
        return model.sample(X, shots=shots, random_state=rng, execution="joint").counts

    first = counts_p_value(counts(np.arange(n_rows)), joint.chances, rng)
    rows = np.tile(np.arange(n_rows), _REPEATS)
    return _confirmed(first, lambda: repeats_p_value(counts(rows), rows, joint.chances, rng))


# --------------------------------------------------------------------------------------------------
# `predict_proba`, `predict` and `decision_function` against what they are made from.


def _drawn_counts(pair: Pair) -> np.ndarray:
    """Added up from the rounds, so that a fault in the model's own sums shows."""
    counts = np.zeros(pair.exact_proba.shape)
    for rows, drawn in pair.samples.rounds:
        counts[rows] += drawn
    return counts


def without_random_votes(shares: np.ndarray, dilution: float) -> np.ndarray:
    """Shares of votes as probabilities, where readout mitigation casts some votes at random."""
    kept = np.clip(shares - dilution / shares.shape[1], 0, 1 - dilution)
    return kept / kept.sum(axis=1, keepdims=True)


def _expected_proba(pair: Pair) -> np.ndarray:
    if pair.model.shots is None:
        assert pair.chances is not None
        shares = pair.chances
    else:
        counts = _drawn_counts(pair)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return without_random_votes(shares, pair.runner.dilution)


def _gaps(
    expected: np.ndarray, classes: np.ndarray, labels: np.ndarray, decisions: np.ndarray
) -> np.ndarray:
    """How far each label's probability is from the highest, and each decision from its value."""
    named = np.where(labels[:, None] == classes, expected, 0).sum(axis=1)
    wanted = expected[:, 1] - expected[:, 0] if len(classes) == 2 else expected - 1 / len(classes)
    return np.append(expected.max(axis=1) - named, decisions - wanted)


def output_difference(pair: Pair) -> Finding:
    """The three methods follow from the shots that were drawn, or from the votes' chances."""
    classes, expected = np.unique(pair.y), _expected_proba(pair)
    labels, decisions = pair.model.predict(pair.X_test), pair.model.decision_function(pair.X_test)
    of_exact = pair.exact.predict(pair.X_test), pair.exact.decision_function(pair.X_test)
    # Without shots, mitigation can put a probability below 0, and only `predict_proba` cuts it off.
    diluted = pair.model.shots is None and pair.runner.dilution
    rows = (expected > 0).all(axis=1) if diluted else slice(None)
    gaps = [
        pair.proba - expected,
        _gaps(expected[rows], classes, labels[rows], decisions[rows]),
        # A tie goes to the first class, which comparing probabilities would not notice.
        labels != classes[pair.proba.argmax(axis=1)],
        _gaps(pair.exact_proba, classes, *of_exact),
    ]
    return at_most(np.concatenate([np.ravel(gap) for gap in gaps]))


def misspent_rows(pair: Pair) -> Finding | None:
    """Each row got its shots, or stopped with a lead that chance gives as rarely as was asked."""
    shots, confidence = pair.model.shots, pair.model.confidence
    if shots is None:
        return None
    counts = _drawn_counts(pair)
    spent, (second, first) = counts.sum(axis=1), np.sort(counts, axis=1)[:, -2:].T
    risk = 0 if confidence is None else 1 - confidence
    # The level of one look is calibrated, and never above twice the risk of all looks together.
    settled = binom.sf(first - 1, first + second, 0.5) < 2 * risk
    # Patches round the shots up, and a sampler may do so unannounced.
    surplus = (spent > pair.runner.rounded(shots)) & (not pair.on_sampler)
    return at_most(np.sum(surplus | ((spent < shots) & ~settled)), 0)
