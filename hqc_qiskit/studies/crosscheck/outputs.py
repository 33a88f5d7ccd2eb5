"""`predict_proba`, `predict` and `decision_function` against what they are made from."""

import numpy as np
from scipy.stats import binom

from .trial import TOLERANCE, Finding, Trial, at_most
from .watching import Round


def _counts(rounds: list[Round], shape: tuple[int, ...]) -> np.ndarray:
    counts = np.zeros(shape)
    for rows, drawn in rounds:
        counts[rows] += drawn
    return counts


def without_random_votes(shares: np.ndarray, dilution: float) -> np.ndarray:
    """Shares of votes as probabilities, where readout mitigation casts some votes at random."""
    kept = np.clip(shares - dilution / shares.shape[1], 0, 1 - dilution)
    return kept / kept.sum(axis=1, keepdims=True)


def _expected_proba(trial: Trial) -> np.ndarray:
    if trial.model.shots is None:
        assert trial.chances is not None
        shares = trial.chances
    else:
        counts = _counts(trial.answers.rounds, trial.exact_proba.shape)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return without_random_votes(shares, trial.model._model.runner.dilution)


def _gaps(
    expected: np.ndarray, classes: np.ndarray, labels: np.ndarray, decisions: np.ndarray
) -> np.ndarray:
    """How far each label's probability is from the highest, and each decision from its value."""
    named = np.where(labels[:, None] == classes, expected, 0).sum(axis=1)
    wanted = expected[:, 1] - expected[:, 0] if len(classes) == 2 else expected - 1 / len(classes)
    return np.append(expected.max(axis=1) - named, decisions - wanted)


def output_difference(trial: Trial) -> Finding:
    """The three methods follow from the shots that were drawn, or from the votes' chances."""
    answers, exact, classes = trial.answers, trial.exact, np.unique(trial.y)
    expected = _expected_proba(trial)
    own = _gaps(expected, classes, answers.labels, answers.decisions)
    of_exact = exact.predict(trial.X_test), exact.decision_function(trial.X_test)
    # A tie goes to the first class, which comparing probabilities would not notice.
    ties = answers.labels != classes[answers.proba.argmax(axis=1)]
    gaps = [answers.proba - expected, own, ties, _gaps(trial.exact_proba, classes, *of_exact)]
    # Without shots, mitigation can put a probability below 0, and only `predict_proba` cuts it off.
    diluted = trial.model.shots is None and trial.model._model.runner.dilution
    if diluted and not (inside := (expected > 0).all(axis=1)).all():
        gaps[1] = _gaps(
            expected[inside], classes, answers.labels[inside], answers.decisions[inside]
        )
    return at_most(np.concatenate([np.ravel(gap) for gap in gaps]), TOLERANCE)


def misspent_rows(trial: Trial) -> Finding | None:
    """Each row got its shots, or stopped with a lead that chance gives as rarely as was asked."""
    shots, confidence = trial.model.shots, trial.model.confidence
    if shots is None:
        return None
    counts = _counts(trial.answers.rounds, trial.exact_proba.shape)
    spent, (second, first) = counts.sum(axis=1), np.sort(counts, axis=1)[:, -2:].T
    risk = 0 if confidence is None else 1 - confidence
    # The level of one look is calibrated, and never above twice the risk of all looks together.
    settled = binom.sf(first - 1, first + second, 0.5) < 2 * risk
    # A sampler may round the shots up.
    surplus = (spent > shots) & (not trial.on_sampler)
    return at_most(np.sum(surplus | ((spent < shots) & ~settled)), 0)
