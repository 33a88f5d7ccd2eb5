"""From held-out scores to one number per fold."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from ...maths.centroids.training_set import TrainingSet
from ...maths.measurements.leave_one_out import RESOLUTION
from ...maths.statistics.shots import flip_probability

Scoring = str | Callable[..., float] | None
Score = Callable[[np.ndarray, TrainingSet], float]

# A user's scorer is averaged over this many draws of the shots.
_DRAWS = 8


class HeldOutAnswers(ClassifierMixin, BaseEstimator):
    """What a scorer sees in place of a classifier: it answers with the held-out values."""

    def __init__(self, scores: np.ndarray, classes: np.ndarray) -> None:
        self.scores = scores
        self.classes = classes
        self.classes_ = classes

    def predict(self, X: Any) -> np.ndarray:
        return self.classes[self.scores.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return _chances(self.scores)

    def decision_function(self, X: Any) -> np.ndarray:
        return self.scores[:, 1] - self.scores[:, 0] if len(self.classes) == 2 else self.scores


def margin_score(scores: np.ndarray, rows: TrainingSet) -> float:
    """A balanced accuracy with partial credit: the mean of Φ(margin / typical margin).

    A row's margin is its own class's probability less the largest other one. Counting hits
    instead lets a few rows near the boundary pick the winner.
    """
    own = rows.labels[:, None] == np.arange(rows.n_classes)
    margins = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
    weights = rows.balanced_weights()
    typical = np.average(np.abs(margins), weights=weights)
    return float(np.average(ndtr(margins / np.hypot(typical, RESOLUTION)), weights=weights))


def hit_score(scores: np.ndarray, rows: TrainingSet) -> float:
    """The balanced accuracy."""
    hits = scores.argmax(axis=1) == rows.labels
    return float(np.average(hits, weights=rows.balanced_weights()))


def make_score(scoring: Scoring, classes: np.ndarray) -> Score:
    """The function that rates the held-out scores of some rows. Higher is better."""
    if scoring is None:
        return margin_score
    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one scorer's name, a callable or None, not {scoring!r}.")
    return partial(_ask_scorer, get_scorer(scoring), classes)


def _chances(scores: np.ndarray) -> np.ndarray:
    proba = np.clip(scores + 1 / scores.shape[1], 0, 1)
    return proba / proba.sum(axis=1, keepdims=True)


def expected_score(shots: int, scores: np.ndarray, rows: TrainingSet) -> float:
    """The balanced accuracy that a majority of `shots` shots has on average."""
    wrong = flip_probability(_chances(scores), shots, labels=rows.labels)
    return 1 - float(np.average(wrong, weights=rows.balanced_weights()))


def _sampled_score(score: Score, shots: int, scores: np.ndarray, rows: TrainingSet) -> float:
    rng, chances = np.random.default_rng(0), _chances(scores)
    draws = (rng.multinomial(shots, chances) / shots for _ in range(_DRAWS))
    return float(np.mean([score(shares - 1 / rows.n_classes, rows) for shares in draws]))


def make_shot_score(scoring: Scoring, classes: np.ndarray, shots: int) -> Score:
    """As `make_score`, for answers that come from `shots` shots a row."""
    if scoring is None:
        return partial(expected_score, shots)
    return partial(_sampled_score, make_score(scoring, classes), shots)


def _ask_scorer(
    scorer: Callable[..., float], classes: np.ndarray, scores: np.ndarray, rows: TrainingSet
) -> float:
    weights = {} if rows.weights is None else {"sample_weight": rows.weights}
    return float(scorer(HeldOutAnswers(scores, classes), rows.X, classes[rows.labels], **weights))
