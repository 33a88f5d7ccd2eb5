"""From the answers for held-out rows to one number."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object

from ...maths.measurements.leave_one_out import RESOLUTION
from ...maths.statistics.shots import flip_probability
from .folds import Fold
from .trials import Answer

Scoring = str | Callable[..., float] | None

# A user's scorer is averaged over this many draws of the shots.
_DRAWS = 8


@dataclass(frozen=True)
class HeldOut:
    """The test rows of folds that are scored as one. Each class weighs as much as its prior."""

    folds: list[Fold]
    priors: np.ndarray

    @cached_property
    def labels(self) -> np.ndarray:
        return np.concatenate([fold.test.labels for fold in self.folds])

    @cached_property
    def shares(self) -> np.ndarray:
        weights = np.concatenate([np.asarray(fold.test.weights) for fold in self.folds])
        shares = weights * self.priors[self.labels] / np.bincount(self.labels, weights)[self.labels]
        return shares / (shares.sum() or 1)

    @cached_property
    def is_own(self) -> np.ndarray:
        return self.labels[:, None] == np.arange(len(self.priors))


# (one answer for each fold, those folds) -> a score, the higher the better
Score = Callable[[list[Answer], HeldOut], float]


def _chances(leads: np.ndarray) -> np.ndarray:
    proba = np.clip(leads + 1 / leads.shape[1], 0, 1)
    return proba / proba.sum(axis=1, keepdims=True)


def soft_accuracy(answers: list[Answer], rows: HeldOut) -> float:
    """An accuracy with partial credit: the mean of Φ(gap / typical gap).

    A row's gap is its own class's probability less the largest other one. Counting hits instead
    lets a few rows near the boundary pick the winner.
    """
    values = np.concatenate([answer.values for answer in answers])
    gaps = values[rows.is_own] - np.where(rows.is_own, -np.inf, values).max(axis=1)
    return float(rows.shares @ ndtr(gaps / np.hypot(rows.shares @ np.abs(gaps), RESOLUTION)))


def expected_accuracy(shots: int, answers: list[Answer], rows: HeldOut) -> float:
    """The accuracy that a majority of `shots` shots has on average."""
    chances = _chances(np.concatenate([values * scale() for values, scale in answers]))
    return 1 - float(rows.shares @ flip_probability(chances, shots, labels=rows.labels))


class HeldOutAnswers(ClassifierMixin, BaseEstimator):
    """What a scorer sees in place of a classifier: it answers with the held-out values."""

    def __init__(self, answers: list[Answer], classes: np.ndarray) -> None:
        self.answers = answers
        self.classes = classes
        self.classes_ = classes

    def _leads(self) -> np.ndarray:
        return np.concatenate([values * scale() for values, scale in self.answers])

    def predict(self, X: Any) -> np.ndarray:
        return self.classes[np.concatenate([values.argmax(axis=1) for values, _ in self.answers])]

    def predict_proba(self, X: Any) -> np.ndarray:
        return _chances(self._leads())

    def decision_function(self, X: Any) -> np.ndarray:
        leads = self._leads()
        return leads[:, 1] - leads[:, 0] if len(self.classes) == 2 else leads


def _takes_weights(scorer: Callable[..., float]) -> bool:
    """Whether `GridSearchCV` would hand `sample_weight` to it."""
    if get_config()["enable_metadata_routing"]:
        calls = MethodMapping().add(caller="fit", callee="score")
        router = MetadataRouter("HelstromClassifierCV").add(scorer=scorer, method_mapping=calls)
        return bool(router.route_params(caller="fit", params={"sample_weight": 1}).scorer.score)
    if hasattr(scorer, "get_metadata_routing"):
        return "sample_weight" in get_routing_for_object(scorer).score.requests
    return "sample_weight" in inspect.signature(scorer).parameters


class UsersScore:
    """A scikit-learn scorer, which gets the rows and the weights as the user gave them."""

    def __init__(
        self, scoring: Scoring, classes: np.ndarray, weights: np.ndarray | None, shots: int | None
    ) -> None:
        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(
                f"scoring must be one scorer's name, a callable or None, not {scoring!r}."
            )
        self._scorer, self._classes, self._shots = get_scorer(scoring), classes, shots
        self._weights = weights if weights is not None and _takes_weights(self._scorer) else None

    def _drawn(self, answer: Answer, rng: np.random.Generator) -> Answer:
        counts = rng.multinomial(self._shots or 1, _chances(answer.values * answer.scale()))
        return Answer(counts / counts[0].sum() - 1 / len(self._classes))

    def __call__(self, answers: list[Answer], rows: HeldOut) -> float:
        pool, members = rows.folds[0].pool, np.concatenate([f.test_rows for f in rows.folds])
        X, y = pool.data.X[members], self._classes[pool.data.labels[members]]
        weights = self._weights
        given = {} if weights is None else {"sample_weight": weights[pool.origins[members]]}
        draws = [
            [
                answer._replace(values=answer.values[fold.test_places])
                for answer, fold in zip(answers, rows.folds, strict=True)
            ]
        ]
        if self._shots:
            rng = np.random.default_rng(0)
            draws = [[self._drawn(answer, rng) for answer in draws[0]] for _ in range(_DRAWS)]
        models = (HeldOutAnswers(draw, self._classes) for draw in draws)
        return float(np.mean([self._scorer(model, X, y, **given) for model in models]))
