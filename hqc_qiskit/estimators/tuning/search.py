"""Scoring candidates on held-out rows, with the work that they have in common done once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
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


def _solved(family: list[Recipe], data: TrainingSet) -> Iterator[tuple[Recipe, Encoding, Ensemble]]:
    """Recipes that encode rows alike share their encoder, and neighbours often their centroids."""
    encoder, latest = family[0].fit_encoder(data), None
    for recipe in family:
        if (solver := recipe.solver_for(data.n_classes)) != latest:
            ensemble, latest = recipe.solve(data, encoder).ensemble, solver
        yield recipe, encoder, ensemble


@dataclass(frozen=True)
class Search:
    """The rows, how they are held out (one at a time without `splits`), and the score.

    `present` are the positions of the rows' classes among those that explicit priors list.
    """

    data: TrainingSet
    present: np.ndarray
    splits: list[Split] | None
    score: Score

    def run(self, candidates: list[Recipe], n_jobs: int | None) -> np.ndarray:
        """The score of each candidate in each fold, shape (candidates, folds)."""
        families: dict[str, list[int]] = {}
        for index, recipe in enumerate(candidates):
            scaling = recipe.encoding, recipe.standardize, recipe.rescale, recipe.n_components
            key = repr([np.asarray(value).tolist() for value in scaling])
            families.setdefault(key, []).append(index)
        tasks = [[candidates[index] for index in family] for family in families.values()]
        parallel = Parallel(n_jobs, return_as="generator", **ending_with_this_process())
        results = []
        with step("Trying candidates", len(candidates), announced=True) as progress:
            for scores in parallel(map(delayed(self._score_family), tasks)):
                results.append(scores)
                progress.advance(progress.done + len(scores))
        return np.concatenate(results)[np.argsort(np.concatenate(list(families.values())))]

    def _score_family(self, family: list[Recipe]) -> np.ndarray:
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

    def _held_out(self, family: list[Recipe], train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """The test rows' probabilities less 1/classes, shape (candidates, rows, classes)."""
        rows = take_rows(self.data, train)
        seen, labels = np.unique(rows.labels, return_inverse=True)
        rows = rows._replace(labels=labels, n_classes=len(seen))
        proba_zero = -1 / self.data.n_classes
        scores = np.full((len(family), len(test), self.data.n_classes), proba_zero)
        scores[:, :, seen] = 1 / len(seen) + proba_zero
        for answer, (recipe, encoder, ensemble) in zip(scores, _solved(family, rows), strict=True):
            goal = recipe.goal(rows, self.present[seen])
            measurement = recipe.kind(len(seen)).fit(ensemble, goal).measurement
            answer[:, seen] += measure_rows(measurement, encoder, self.data.X[test])
        return scores

    def _score_fold(self, test: np.ndarray, answers: np.ndarray) -> list[float]:
        rows = take_rows(self.data, test)
        return [self.score(scores, rows) for scores in answers]
