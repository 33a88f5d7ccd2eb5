"""What the searches with and without circuits have in common: the candidates that they may try."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import ParameterGrid

from ...maths.centroids.training_set import TrainingSet
from ...maths.states.encoding import Encoding
from ..base import MeasuringClassifier
from ..quantum_rows import PRECOMPUTED, is_precomputed
from ..recipe import Priors, Recipe
from ..validation import check_parameter
from .results import Results
from .scoring import Score, Scoring
from .search import Params, Search, encoding_key
from .splits import Splitter, sample_rows, take_rows

Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]

_ENCODER_PARAMETERS = ("encoding", "standardize", "rescale", "n_components")
_SOME_ROWS = 100
# Learned scales have seen the held-out rows, which flatters them by about this much.
_LEARNED_HANDICAP = 0.01


def given_encoding(grid: Grid | None) -> str | None:
    """How X is to be read: as states if the grid says "precomputed", and else as features."""
    found = {is_precomputed(p.get("encoding")) for p in ParameterGrid({} if grid is None else grid)}
    if len(found) > 1:
        raise ValueError(
            "X holds either states or features, so param_grid must have encoding='precomputed' "
            "for every candidate or for none."
        )
    return PRECOMPUTED if any(found) else None


def grid_points(grid: Grid, allowed: Collection[str], owner: str) -> list[Params]:
    """Every point of a user's grid, checked before any is tried."""
    candidates = list(ParameterGrid(grid))
    if not candidates:
        raise ValueError("param_grid is empty. Leave it out to search the default grid.")
    for params in candidates:
        for name, value in params.items():
            if name not in allowed:
                raise ValueError(
                    f"param_grid names {name!r}, which is no parameter {owner}. "
                    f"Those are {', '.join(allowed)}."
                )
            check_parameter(name, value)
    return candidates


@dataclass(frozen=True)
class Plan(ABC):
    """Which candidates are tried, in what order, and what the winner becomes.

    The fields after `splitter` are the search's parameters.
    """

    splitter: Splitter
    grid: Grid | None
    scoring: Scoring
    priors: Priors
    max_qubits: int | None

    n_folds: ClassVar[int]

    @property
    def data(self) -> TrainingSet:
        """All training rows."""
        return self.splitter.data

    @abstractmethod
    def first_candidates(self) -> list[Params]:
        """The user's grid, or the first round of the default search."""

    @abstractmethod
    def count_qubits(self, params: Params) -> int:
        """The most qubits that a candidate's circuit needs."""

    @abstractmethod
    def has_shortcut(self, params: Params, search: Search) -> bool:
        """Whether a candidate can be scored by leave-one-out without refitting."""

    @abstractmethod
    def score(self, classes: Any) -> Score:
        """The function that rates held-out answers."""

    @abstractmethod
    def run(self, search: Search, first: list[Params]) -> Results:
        """Try the `first` candidates, and any that their scores suggest."""

    @abstractmethod
    def estimator(self, params: Params) -> MeasuringClassifier:
        """The unfitted classifier that a candidate stands for."""

    @cached_property
    def _encoders(self) -> dict[Hashable, Encoding]:
        return {}

    def encoder(self, params: Params) -> Encoding:
        """An encoder with as many levels as the candidate's, and its feature map if it has one."""
        recipe = Recipe(**{name: params[name] for name in _ENCODER_PARAMETERS if name in params})
        key = encoding_key(Recipe(encoding=recipe.encoding, n_components=recipe.n_components))
        if key not in self._encoders:
            some = take_rows(self.data, sample_rows(self.data, _SOME_ROWS))
            self._encoders[key] = recipe.fit_encoder(some)
        return self._encoders[key]

    @property
    def is_default(self) -> bool:
        """Whether the candidates and the score are the search's own, and so get handicaps."""
        return self.grid is None and self.scoring is None

    def handicap(self, params: Params) -> float:
        return _LEARNED_HANDICAP if isinstance(params.get("rescale"), tuple) else 0.0

    def try_out(self, search: Search, candidates: list[Params], results: Results) -> None:
        """Score the candidates that fit, and add them to `results`."""
        if admitted := self.admitted(candidates):
            scores = search.run(admitted, "Trying candidates")
            if self.is_default:
                scores -= np.array([[self.handicap(params)] for params in admitted])
            results.add(admitted, [self.count_qubits(params) for params in admitted], scores)

    def fits(self, params: Params) -> bool:
        return self.count_qubits(params) <= (self.max_qubits or math.inf)

    def admitted(self, candidates: list[Params]) -> list[Params]:
        """Those that fit, with the search's priors unless they name their own."""
        uniform = isinstance(self.priors, str) and self.priors == "uniform"
        shared = {} if uniform else {"priors": self.priors}
        return [shared | params for params in candidates if self.fits(params)]

    def start(self) -> list[Params]:
        """The first candidates that fit. There must be some."""
        candidates = self.first_candidates()
        if admitted := self.admitted(candidates):
            return admitted
        raise ValueError(self.why_none_fits(min(candidates, key=self.count_qubits)))

    def why_none_fits(self, smallest: Params) -> str:
        return (
            f"max_qubits={self.max_qubits} is too few: with {self.data.X.shape[1]} features and "
            f"{self.data.n_classes} classes the smallest candidate needs "
            f"{self.count_qubits(smallest)} qubits. Raise it, or name n_components in param_grid."
        )
