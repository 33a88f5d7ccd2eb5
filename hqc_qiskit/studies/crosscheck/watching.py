"""Writing down the shots that a model gets, and letting it run on something else."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from ...circuits.runners import Draw, Runner
from ...estimators.simulated import AerHelstromClassifier


class Round(NamedTuple):
    """One round of shots: the positions of its rows, and their counts."""

    rows: np.ndarray
    counts: np.ndarray


class Answers(NamedTuple):
    """What the three methods gave on the same rows, and the shots behind `proba`."""

    proba: np.ndarray
    rounds: list[Round]
    labels: np.ndarray
    decisions: np.ndarray


def with_runner(model: AerHelstromClassifier, runner: Runner) -> AerHelstromClassifier:
    """A copy of a fitted model that measures with `runner`."""
    other = copy.copy(model)
    other._model = replace(model._model, runner=runner, paid={})
    return other


class Watched:
    """While entered, notes every round of a model's shots, and works out equal requests once."""

    def __init__(self, model: AerHelstromClassifier) -> None:
        self._model, runner = model, model._model.runner
        self._plain_leads, self._plain_shots_on = runner.leads, runner.shots_on
        self._known: dict[tuple[Any, ...], np.ndarray] = {}
        self._rounds: list[Round] = []
        self._fresh: np.random.Generator | None = None

    def __enter__(self) -> Self:
        vars(self._model._model.runner).update(leads=self._leads, shots_on=self._shots_on)
        return self

    def __exit__(self, *_: object) -> None:
        for name in ("leads", "shots_on"):
            delattr(self._model._model.runner, name)

    def _leads(self, inputs: np.ndarray, execution: str) -> np.ndarray:
        if (key := (inputs.shape, inputs.tobytes(), execution)) not in self._known:
            self._known[key] = self._plain_leads(inputs, execution)
        return self._known[key].copy()

    def _shots_on(
        self, inputs: np.ndarray, cap: int, execution: str, rng: np.random.Generator
    ) -> Draw:
        draw = self._plain_shots_on(inputs, cap, execution, self._fresh or rng)

        def noted(rows: np.ndarray, shots: int, spent: int) -> np.ndarray:
            counts = draw(rows, shots, spent)
            self._rounds.append(Round(rows.copy(), counts.copy()))
            return counts

        return noted

    def answers(self, X: Any) -> Answers:
        self._rounds = []
        proba = self._model.predict_proba(X)
        rounds, self._rounds = self._rounds, []
        return Answers(proba, rounds, self._model.predict(X), self._model.decision_function(X))

    def fresh_rounds(self, X: Any, rng: np.random.Generator, **params: Any) -> list[Round]:
        """The shots behind `predict_proba`, drawn anew, with other `shots` or `confidence`."""
        self._rounds, self._fresh = [], rng
        copy.copy(self._model).set_params(**params).predict_proba(X)
        rounds, self._rounds, self._fresh = self._rounds, [], None
        return rounds
