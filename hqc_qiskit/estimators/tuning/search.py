"""Scoring candidates on held-out rows, with the work that they have in common done once."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from ...maths.centroids.solvers import TrainingSet
from .grid import Params
from .leave_one_out import Candidate
from .scoring import Score
from .splits import Split, take_rows


@dataclass(frozen=True)
class Search:
    """The rows, how they are held out (one at a time without `splits`), and the score."""

    data: TrainingSet
    splits: list[Split] | None
    score: Score

    def run(self, candidates: list[Params], n_jobs: int | None, verbose: bool) -> np.ndarray:
        """The score of each candidate in each fold, shape (candidates, folds)."""
        families: dict[str, list[int]] = {}
        for index, params in enumerate(candidates):
            scaling = [params.get(name) for name in ("encoding", "standardize", "rescale")]
            key = repr([np.asarray(value).tolist() for value in scaling])
            families.setdefault(key, []).append(index)
        tasks = [[candidates[index] for index in family] for family in families.values()]
        results = Parallel(n_jobs, return_as="generator")(map(delayed(self._score_family), tasks))
        if verbose:
            from rich.console import Console
            from rich.progress import track

            title = f"Trying {len(candidates)} candidates"
            results = track(results, title, total=len(tasks), console=Console(stderr=True))
        order = np.argsort(np.concatenate(list(families.values())))
        return np.concatenate(list(results))[order]

    def _score_family(self, family: list[Params]) -> np.ndarray:
        """Score candidates that encode rows alike, and so share encoders and often solutions."""
        candidates = [Candidate(**params) for params in family]
        solved: dict[Any, Any] = {}
        for candidate in candidates:
            candidate.solved = solved
        if self.splits is None:
            encoder = candidates[0]._fit_encoder(self.data)
            decisions = [candidate.left_out(self.data, encoder) for candidate in candidates]
            folds = [(np.arange(len(self.data.X)), np.multiply.outer(decisions, [-0.5, 0.5]))]
        else:
            folds = list(self._held_out(candidates, self.splits))
        if any(len(np.unique(self.data.labels[test])) < self.data.n_classes for test, _ in folds):
            # Most scores mean nothing on a fold that lacks a class.
            tests, answers = zip(*folds, strict=True)
            folds = [(np.concatenate(tests), np.concatenate(answers, axis=1))]
        return np.transpose([self._score_fold(*fold) for fold in folds])

    def _held_out(
        self, candidates: list[Candidate], splits: list[Split]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each fold's test rows and their scores, shape (candidates, rows, classes)."""
        for train, test in splits:
            rows = take_rows(self.data, train)
            present, labels = np.unique(rows.labels, return_inverse=True)
            rows = rows._replace(labels=labels, n_classes=len(present))
            proba_zero = -1 / self.data.n_classes
            scores = np.full((len(candidates), len(test), self.data.n_classes), proba_zero)
            scores[:, :, present] = 1 / len(present) + proba_zero
            if len(present) > 1:
                encoder = candidates[0]._fit_encoder(rows)
                candidates[0].solved.clear()
                for candidate, answer in zip(candidates, scores, strict=True):
                    answer[:, present] += candidate.held_out(rows, encoder, self.data.X[test])
            yield test, scores

    def _score_fold(self, test: np.ndarray, answers: np.ndarray) -> list[float]:
        rows = take_rows(self.data, test)
        return [self.score(scores, rows) for scores in answers]
