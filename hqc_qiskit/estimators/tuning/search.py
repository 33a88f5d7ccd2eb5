"""Scoring candidates on held-out rows, with the work that they have in common done once."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from ...maths.centroids.ensemble import Ensemble
from ...maths.centroids.training_set import TrainingSet
from ...maths.states.encoding import Encoding
from ...maths.workers import ending_with_this_process
from ...progress import step
from ..exact import measure_rows
from ..recipe import Recipe
from .leave_one_out import left_out
from .scoring import Score
from .splits import Split, take_rows

Params = dict[str, Any]


class Candidate(NamedTuple):
    """An estimator's parameters, and the recipe among them."""

    params: Params
    recipe: Recipe


class Fold(NamedTuple):
    """Training rows, their classes' positions among those that priors list, and held-out rows."""

    rows: TrainingSet
    present: np.ndarray
    held_out: np.ndarray


# Fits each of some candidates that encode rows alike, and gives the held-out rows' probabilities
# less 1/classes.
Trial = Callable[[list[Candidate], Fold], Iterator[np.ndarray]]


def _solved(
    family: list[Candidate], data: TrainingSet
) -> Iterator[tuple[Recipe, Encoding, Ensemble]]:
    """Recipes that encode rows alike share their encoder, and neighbours often their centroids."""
    encoder, latest = family[0].recipe.fit_encoder(data), None
    for _, recipe in family:
        if (solver := recipe.solver_for(data.n_classes)) != latest:
            ensemble, latest = recipe.solve(data, encoder).ensemble, solver
        yield recipe, encoder, ensemble


def exact_trial(family: list[Candidate], fold: Fold) -> Iterator[np.ndarray]:
    """What `HelstromClassifier` would answer."""
    for recipe, encoder, ensemble in _solved(family, fold.rows):
        goal = recipe.goal(fold.rows, fold.present)
        measurement = recipe.kind(fold.rows.n_classes).fit(ensemble, goal).measurement
        yield measure_rows(measurement, encoder, fold.held_out)


def encoding_key(recipe: Recipe) -> Hashable:
    """Equal for recipes that encode rows alike. A feature map is known by its identity."""
    encoding = recipe.encoding if isinstance(recipe.encoding, str) else id(recipe.encoding)
    scales = tuple(np.ravel(recipe.rescale).tolist()), np.ndim(recipe.rescale)
    return encoding, recipe.standardize, scales, recipe.n_components


@dataclass(frozen=True)
class Search:
    """The rows, how they are held out (one at a time without `splits`), and the score.

    `present` are the positions of the rows' classes among all `classes`.
    """

    data: TrainingSet
    classes: np.ndarray
    present: np.ndarray
    splits: list[Split] | None
    score: Score
    n_jobs: int | None = None
    trial: Trial = exact_trial

    def run(self, grid: list[Params], title: str) -> np.ndarray:
        """The score of each candidate in each fold, shape (candidates, folds)."""
        candidates = [Candidate(params, Recipe.of(params, self.classes)) for params in grid]
        if self.data.n_classes == 1:
            return np.zeros((len(grid), 1))
        families: dict[Hashable, list[int]] = {}
        for index, candidate in enumerate(candidates):
            families.setdefault(encoding_key(candidate.recipe), []).append(index)
        tasks = [[candidates[index] for index in family] for family in families.values()]
        n_jobs = self.n_jobs if len(tasks) > 1 else 1
        return_as = "generator" if get_active_backend()[0].supports_return_generator else "list"
        parallel = Parallel(n_jobs, return_as=return_as, **ending_with_this_process())
        results = []
        with step(title, len(candidates), announced=True) as progress:
            for scores in parallel(map(delayed(self._score_family), tasks)):
                results.append(scores)
                progress.advance(progress.done + len(scores))
        return np.concatenate(results)[np.argsort(np.concatenate(list(families.values())))]

    def _score_family(self, family: list[Candidate]) -> np.ndarray:
        if self.splits is None:
            decisions = [
                left_out(recipe, self.data, self.present, encoder, ensemble)
                for recipe, encoder, ensemble in _solved(family, self.data)
            ]
            folds = [(np.arange(len(self.data.X)), np.multiply.outer(decisions, [-0.5, 0.5]))]
        else:
            folds = [(test, self._held_out(family, train, test)) for train, test in self.splits]
        if any(len(np.unique(self.data.labels[test])) < self.data.n_classes for test, _ in folds):
            # Most scores mean nothing on a fold that lacks a class.
            tests, answers = zip(*folds, strict=True)
            folds = [(np.concatenate(tests), np.concatenate(answers, axis=1))]
        return np.transpose([self._score_fold(*fold) for fold in folds])

    def _held_out(self, family: list[Candidate], train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """The test rows' probabilities less 1/classes, shape (candidates, rows, classes)."""
        rows = take_rows(self.data, train)
        seen, labels = np.unique(rows.labels, return_inverse=True)
        rows = rows._replace(labels=labels, n_classes=len(seen))
        proba_zero = -1 / self.data.n_classes
        scores = np.full((len(family), len(test), self.data.n_classes), proba_zero)
        scores[:, :, seen] = 1 / len(seen) + proba_zero
        if len(seen) > 1:
            fold = Fold(rows, self.present[seen], self.data.X[test])
            for answer, leads in zip(scores, self.trial(family, fold), strict=True):
                answer[:, seen] += leads
        return scores

    def _score_fold(self, test: np.ndarray, answers: np.ndarray) -> list[float]:
        rows = take_rows(self.data, test)
        return [self.score(scores, rows) for scores in answers]
