"""The candidates that were tried, their scores, and the table that users get."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .search import Params

# Rounding error must not break a tie.
_DIGITS = 12


@dataclass
class Results:
    """Each candidate's parameters, its qubits and its score in each fold.

    `finalists` got a better trial than the others, and rank before them.
    """

    candidates: list[Params] = field(default_factory=list)
    qubits: list[int] = field(default_factory=list)
    scores: list[np.ndarray] = field(default_factory=list)
    finalists: list[int] = field(default_factory=list)

    def add(
        self, candidates: list[Params], qubits: list[int], scores: Iterable[np.ndarray]
    ) -> None:
        self.candidates += candidates
        self.qubits += qubits
        self.scores += list(scores)

    def add_final(self, final: "Results") -> None:
        self.finalists += range(len(self.candidates), len(self.candidates + final.candidates))
        self.add(final.candidates, final.qubits, final.scores)

    @property
    def means(self) -> np.ndarray:
        return np.array([np.mean(folds) for folds in self.scores])

    def _in_final(self) -> np.ndarray:
        return np.isin(np.arange(len(self.candidates)), self.finalists)

    def _ranks(self) -> np.ndarray:
        means = np.where(np.isnan(self.means), -np.inf, self.means.round(_DIGITS))
        return rankdata(rankdata(-means) - len(means) * self._in_final(), method="min")

    def order(self) -> list[int]:
        """The best first. A tie goes to the fewest qubits."""
        return np.lexsort([np.array(self.qubits), self._ranks()]).tolist()

    @property
    def leader(self) -> Params:
        return self.candidates[self.order()[0]]

    @property
    def best_score(self) -> float:
        return float(self.means[self.order()[0]])

    def table(self) -> dict[str, Any]:
        """The columns of `cv_results_`."""
        columns: dict[str, Any] = {"params": self.candidates}
        for name in sorted({name for params in self.candidates for name in params}):
            columns[f"param_{name}"] = [params.get(name) for params in self.candidates]
        columns["n_qubits"] = np.array(self.qubits)
        if self.finalists:
            columns["finalist"] = self._in_final()
        if len(self.scores[0]) > 1:
            # A final round may have fewer folds.
            folds = np.array(list(zip_longest(*self.scores, fillvalue=np.nan)))
            columns |= {f"split{k}_test_score": fold for k, fold in enumerate(folds)}
            columns["std_test_score"] = np.array([np.std(own) for own in self.scores])
        return columns | {"mean_test_score": self.means, "rank_test_score": self._ranks()}
