"""From held-out scores to one number per fold."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from ..maths.solvers import TrainingSet

Scoring = str | Callable[..., float] | None


class HeldOutAnswers(ClassifierMixin, BaseEstimator):
    """What a scorer sees in place of a classifier: it answers with the held-out values."""

    def __init__(self, scores: np.ndarray, classes: np.ndarray) -> None:
        self.scores = scores
        self.classes = classes
        self.classes_ = classes

    def predict(self, X: Any) -> np.ndarray:
        return self.classes[self.scores.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        proba = np.clip(self.scores + 1 / len(self.classes), 0, 1)
        return proba / proba.sum(axis=1, keepdims=True)

    def decision_function(self, X: Any) -> np.ndarray:
        return self.scores[:, 1] - self.scores[:, 0] if len(self.classes) == 2 else self.scores


def check_scoring(scoring: Scoring) -> None:
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one scorer's name, a callable or None, not {scoring!r}.")
    get_scorer(scoring)


def margin_score(scores: np.ndarray, rows: TrainingSet) -> float:
    """Balanced accuracy."""
    hits = scores.argmax(axis=1) == rows.labels
    totals = rows.class_totals()
    return float(
        np.average(
            hits, weights=(1 if rows.weights is None else rows.weights) / totals[rows.labels]
        )
    )


def score_rows(
    scoring: Scoring, scores: np.ndarray, rows: TrainingSet, classes: np.ndarray
) -> float:
    """How good the held-out `scores` of `rows` are. Higher is better."""
    if scoring is None:
        return margin_score(scores, rows)
    weights = {} if rows.weights is None else {"sample_weight": rows.weights}
    answers = HeldOutAnswers(scores, classes)
    return float(get_scorer(scoring)(answers, rows.X, classes[rows.labels], **weights))
