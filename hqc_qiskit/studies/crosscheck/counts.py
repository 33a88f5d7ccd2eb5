"""Counts against their probabilities. A poor fit is a failure only if fresh shots confirm it."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from ...circuits.silent import ideal_sampler_runner
from ...maths.statistics.goodness import counts_p_value, repeats_p_value
from ...maths.statistics.sequential import plan_looks
from .joint import joint_rows
from .trial import Finding, Trial, take_rows
from .watching import Round, Watched, with_runner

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
    runs: list[list[Round]], chances: np.ndarray, n_looks: int, rng: np.random.Generator
) -> float:
    """Stopped counts are not multinomial, but each round's are, whatever came before it."""
    p_values = []
    for look in range(max(map(len, runs))):
        rounds = [run[look] for run in runs if look < len(run)]
        rows, counts = map(np.concatenate, zip(*rounds, strict=True))
        p_values.append(repeats_p_value(counts, rows, chances, rng))
    return min(1.0, n_looks * min(p_values, default=0.0))


def _fresh_run(trial: Trial, X: Any, **params: Any) -> list[Round]:
    if not trial.on_sampler:
        return trial.watched.fresh_rounds(X, trial.rng, **params)
    stand_in = with_runner(trial.model, ideal_sampler_runner(trial.apparatus, trial.rng))
    with Watched(stand_in) as watched:
        return watched.fresh_rounds(X, trial.rng, **params)


def counts_p_value_of(trial: Trial) -> Finding | None:
    """The very shots behind `predict_proba`. A sampler's chances are unknown, so it is replaced."""
    model, rng = trial.model, trial.rng
    if model.shots is None:
        return None
    X, chances, shots = trial.X_test, trial.chances, model.shots
    if chances is None:
        X, shots = take_rows(X, trial.few), min(shots, _DEFAULT_SHOTS)
        chances = np.maximum(trial.noiseless_proba[trial.few], 0)

    def fresh(n_runs: int, **params: Any) -> list[list[Round]]:
        return [_fresh_run(trial, X, shots=shots, **params) for _ in range(n_runs)]

    def fit(runs: list[list[Round]]) -> float:
        if model.confidence is None:
            return _rounds_p_value(runs, chances, 1, rng)
        # Rows that stop early show a small bias much less than all of the shots would.
        stopped = _rounds_p_value(runs, chances, len(plan_looks(shots)), rng)
        unstopped = _rounds_p_value(fresh(len(runs), confidence=None), chances, 1, rng)
        return min(1.0, 2 * stopped, 2 * unstopped)

    first = fresh(1) if trial.on_sampler else [trial.answers.rounds]
    return _confirmed(fit(first), lambda: fit(fresh(_REPEATS)))


def joint_counts_p_value(trial: Trial) -> Finding | None:
    """Aer's own sampling of the whole circuit, through `sample`."""
    if (joint := joint_rows(trial)) is None:
        return None
    model, rng = copy.copy(joint.model).set_params(confidence=None), trial.rng
    shots, n_rows = min(model.shots or _DEFAULT_SHOTS, _MOST_AER_SHOTS), len(joint.rows)

    def counts(rows: np.ndarray) -> np.ndarray:
        X = take_rows(trial.X_test, joint.rows[rows])
        return model.sample(X, shots=shots, random_state=rng, execution="joint").counts

    first = counts_p_value(counts(np.arange(n_rows)), joint.chances, rng)
    rows = np.tile(np.arange(n_rows), _REPEATS)
    return _confirmed(first, lambda: repeats_p_value(counts(rows), rows, joint.chances, rng))
