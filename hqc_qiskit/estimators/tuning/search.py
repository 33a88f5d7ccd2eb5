"""The search: which candidates are tried on which rows, and the table of their scores."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import zip_longest
from numbers import Integral
from operator import itemgetter
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from joblib.parallel import get_active_backend
from scipy.stats import rankdata
from sklearn.model_selection import LeaveOneOut, ParameterGrid, check_cv
from sklearn.utils.parallel import Parallel, delayed

from ...maths.encoding import Encoding
from ...maths.linalg import distinct_rows
from ...maths.measurements.kinds import circuit_qubits
from ...maths.memory import memory_limit
from ...maths.threads import ending_with_this_process
from ...progress import step
from ..base import MeasuringClassifier, Recipe
from ..exact import HelstromClassifier
from ..validation import check_parameter, is_circuit, is_precomputed
from .holdout import (
    FACTOR_STEPS,
    Answer,
    Candidate,
    Fold,
    HeldOut,
    Learned,
    Params,
    Pool,
    Score,
    Split,
    Trial,
    UsersScore,
    exact_trial,
    expected_accuracy,
    left_out_folds,
    left_out_trial,
    obstacle,
    soft_accuracy,
    whole,
)

if TYPE_CHECKING:
    from .classifier import HelstromClassifierCV

Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]

RIDGE_COPIES = (1, 4, 16, 64, 256)
ALPHAS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
CENTROID_COPIES = (1, 4)
# With more than twice this many rows, the first round takes a sample of this size. A final round
# then takes three times `max_rows`, in three folds.
_FIRST_ROWS, _FINAL_TIMES, _FINAL_FOLDS = 300, 3, 3
# Mixed states have no smaller space than that of all copies.
_MOST_MIXED_DIMENSIONS = 256
# A fit takes time in proportion to rows · rank², which `max_rank` keeps below this.
_MOST_WORK = 5e11
# Leave-one-out needs a decomposition for each weight that rows have, and folds one each.
_MOST_WEIGHTS_LEFT_OUT = 5
_SOME_ROWS = 100
_SCALING = ("encoding", "standardize", "rescale", "n_components")


def with_neighbours(ladder: Sequence[float], value: float) -> list[float]:
    """`value` and its neighbours."""
    at = ladder.index(value)
    return list(ladder[max(at - 1, 0) : at + 2])


@dataclass(frozen=True)
class Round:
    """Folds, and how a candidate is tried and scored on them. `fixed` is added to each one."""

    folds: list[Fold]
    trial: Trial
    score: Score
    classes: np.ndarray
    present: np.ndarray
    priors: np.ndarray
    fixed: Params

    @property
    def can_score(self) -> bool:
        return bool(self.folds) and len(self.priors) > 1

    @cached_property
    def parts(self) -> list[HeldOut]:
        """Most scores mean nothing on a fold that lacks a class, so then all are scored as one."""
        lacking = (len(np.unique(fold.test.labels)) < len(self.priors) for fold in self.folds)
        if self.trial is left_out_trial or any(lacking):
            return [HeldOut(self.folds, self.priors)]
        return [HeldOut([fold], self.priors) for fold in self.folds]

    def _answers(self, family: list[Params], fold: Fold) -> list[Answer]:
        """A class without training rows gets no probability."""
        n_classes = len(self.priors)
        seen = np.arange(n_classes) if self.trial is left_out_trial else fold.seen
        answers: Iterable[Answer] = [Answer(np.zeros((len(fold.test.labels), 1)))] * len(family)
        if len(seen) > 1:
            scaling = fold.resolved({k: v for k, v in family[0].items() if k == "rescale"})
            points = [params | scaling | self.fixed for params in family]
            candidates = [Candidate(params, Recipe.of(params, self.classes)) for params in points]
            answers = self.trial(candidates, fold, self.present[seen])
        if len(seen) == n_classes:
            return list(answers)
        spread = np.eye(n_classes)[seen]
        return [
            Answer((v * scale() + 1 / len(seen)) @ spread - 1 / n_classes) for v, scale in answers
        ]

    def scores(self, family: list[Params]) -> list[np.ndarray]:
        """The scores of candidates that encode rows alike, one for each of `parts`."""
        if not self.can_score:
            return [np.full(1, np.nan)] * len(family)
        by_candidate = zip(*(self._answers(family, fold) for fold in self.folds), strict=True)
        grouped = ([own] if len(self.parts) == 1 else zip(own) for own in by_candidate)
        return [np.array(list(map(self.score, own, self.parts))) for own in grouped]


@dataclass
class Search:
    """The search without circuits, and the candidates that it has tried so far.

    `present` are the positions of the pool's classes among all `classes`, and `given` is the user's
    X, y and groups, and `weights` their `sample_weight`.
    """

    pool: Pool
    classes: np.ndarray
    present: np.ndarray
    given: tuple[Any, np.ndarray, Any]
    weights: np.ndarray | None
    settings: "HelstromClassifierCV"
    shots: int | None
    candidates: list[Params] = field(default_factory=list, init=False)
    scores: list[np.ndarray] = field(default_factory=list, init=False)
    qubits: list[int] = field(default_factory=list, init=False)
    finalists: list[int] = field(default_factory=list, init=False)
    rounds: list[tuple[Pool, Round]] = field(default_factory=list, init=False)

    parameters: ClassVar[tuple[str, ...]] = tuple(HelstromClassifier().get_params())
    owner: ClassVar[str] = "of HelstromClassifier"

    # The rule

    def run(self) -> None:
        if self.settings.param_grid is not None:
            points = self.require_some(self.grid_points())
            self.try_out(points, self.round(self.settings.max_rows, 5, points))
            return
        scalings, n_rows = self.scalings(), len(self.pool)
        sizes = self.sizes(scalings[0])
        most = _FIRST_ROWS if n_rows > 2 * _FIRST_ROWS else n_rows
        first_rows = min(most, self.settings.max_rows or n_rows)
        plain = self.require_some([size | scalings[0] for size in sizes])
        first = self.round(first_rows, 5, plain + [plain[0] | way for way in scalings])
        self.try_out(plain, first)
        shape = itemgetter("measurement", "n_copies")
        alike = [size for size in sizes if shape(size) == shape(self.leader)]
        self.try_out([size | way for way in scalings for size in alike], first)
        scaling = {name: value for name, value in self.leader.items() if name in _SCALING}
        self.try_out([size | scaling for size in sizes], first)
        if first_rows < n_rows and first.can_score:
            self._final_round(scalings, sizes)
        elif not first.can_score or self._is_chance():
            # Nothing carries over to new rows, so the winner is the one that knows the old ones.
            closest = max(plain, key=lambda p: (p["n_copies"], -p.get("alpha", 1)))
            self.try_out([closest], first, final=True)

    def _is_chance(self) -> bool:
        return self.settings.scoring is None and self.means.max() <= 1 / self.pool.data.n_classes

    def _final_round(self, scalings: list[Params], sizes: list[Params]) -> None:
        """On more rows: each scaling for the best ridge candidate, then steps from the best."""
        most = self.settings.max_rows
        final = self.round(most and _FINAL_TIMES * most, _FINAL_FOLDS)
        copies = sorted({size["n_copies"] for size in sizes if "alpha" in size})
        start, steps = self._best_ridge(), [self.leader]
        for way in scalings if start else ():
            # Learned factors leave fewer features that count, which then bear more copies.
            near = with_neighbours(copies, start["n_copies"])
            more = near[-1:] * isinstance(way.get("rescale"), Learned)
            steps += [start | way | {"n_copies": n} for n in (start["n_copies"], *more)]
        while self.try_out(steps, final, final=True) and (start := self._best_ridge()):
            near = with_neighbours(copies, start["n_copies"])
            alphas = with_neighbours(ALPHAS, start["alpha"])
            steps = [start | {"n_copies": n, "alpha": alpha} for n in near for alpha in alphas]

    def _best_ridge(self) -> Params:
        return next((p for i in self.order() if "alpha" in (p := self.candidates[i])), {})

    def scalings(self) -> list[Params]:
        """The ways to scale the rows, plainest first."""
        if is_precomputed(self.settings.encoding):
            return [{}]
        if is_circuit(self.settings.encoding):
            raw = [{"standardize": False, "rescale": size} for size in (1.0, 0.3, 0.1)]
            return raw + [{"standardize": True, "rescale": size} for size in (1.0, 3.0, 9.0)]
        ways: list[tuple[bool | str, Any]] = [(True, 1.0), ("compress", 1.0)]
        if self.pool.data.X.shape[1] > 1:
            ways += [("common", 1.0), ("whiten", 1.0)]
            ways += [(True, Learned(steps + 1)) for steps in range(FACTOR_STEPS)]
        return [{"standardize": kind, "rescale": rescale} for kind, rescale in ways]

    def sizes(self, scaling: Params) -> list[Params]:
        """The measurements and copies. Where a limit cuts those short, the most that fit too."""
        ladders = {"ridge": RIDGE_COPIES, "pretty-good": CENTROID_COPIES}
        if self.settings.max_qubits is not None and self.pool.data.n_classes == 2:
            # On a circuit the Helstrom measurement needs no ancilla.
            ladders["helstrom"] = CENTROID_COPIES
        shape, sizes = self.pool.data.X.shape, []
        for measurement, ladder in ladders.items():
            kind, most = scaling | {"measurement": measurement}, ladder[-1]
            if len(shape) == 3:
                most = min(most, int(math.log(_MOST_MIXED_DIMENSIONS + 0.5, shape[1])) or 1)
            while most > 1 and not self.fits(kind | {"n_copies": most}):
                most -= 1
            alphas = [{"alpha": alpha} for alpha in ALPHAS] if measurement == "ridge" else [{}]
            for n_copies in sorted({min(n, most) for n in ladder}):
                sizes += [{"measurement": measurement, "n_copies": n_copies} | a for a in alphas]
        return sizes

    def estimator(self, params: Params) -> MeasuringClassifier:
        """The unfitted classifier that a candidate stands for."""
        return HelstromClassifier(**params | self.limits(self.pool))

    def limits(self, pool: Pool) -> Params:
        """The default search's `max_rank`, if a full fit could take too much time or memory."""
        rank = int(min(math.sqrt(_MOST_WORK / len(pool)), memory_limit() / (64 * len(pool))))
        is_free = self.settings.param_grid is None and len(pool.data.X.shape) == 2
        return {"max_rank": rank or 1, "random_state": 0} if is_free and rank < len(pool) else {}

    def score(self) -> Score:
        if (scoring := self.settings.scoring) is not None:
            return UsersScore(scoring, self.classes[self.present], self.weights, self.shots)
        return partial(expected_accuracy, self.shots) if self.shots else soft_accuracy

    # Candidates

    def grid_points(self) -> list[Params]:
        """Every point of the user's grid, checked before any is tried."""
        if not (points := list(ParameterGrid(self.settings.param_grid))):
            raise ValueError("param_grid is empty. Leave it out to search the default grid.")
        for name, value in (item for params in points for item in params.items()):
            if name not in self.parameters:
                raise ValueError(
                    f"param_grid names {name!r}, which is no parameter {self.owner}. "
                    f"Those are {', '.join(self.parameters)}."
                )
            check_parameter(name, value)
        return points

    @cached_property
    def _shared(self) -> Params:
        """The search's own priors and encoding, unless they are the classifier's defaults."""
        own = {"priors": self.settings.priors, "encoding": self.settings.encoding}
        return {
            k: v for k, v in own.items() if not (isinstance(v, str) and v == getattr(Recipe, k))
        }

    @cached_property
    def _few_rows(self) -> Fold:
        return whole(self.pool.sample(_SOME_ROWS))

    def encoder(self, params: Params) -> Encoding:
        """An encoder with as many levels as the candidate's, and its feature map if it has one."""
        params = self._shared | params
        shape = {name: params[name] for name in ("encoding", "n_components") if name in params}
        return self._few_rows.encoder(Recipe(**shape))

    def count_qubits(self, params: Params) -> int:
        """The most qubits that a candidate's circuit needs."""
        n_copies, measurement = int(params.get("n_copies", 1)), params.get("measurement", "auto")
        levels = self.encoder(params).levels
        return circuit_qubits(levels, n_copies, self.pool.data.n_classes, measurement)

    def misfit(self, params: Params) -> str | None:
        """Why a candidate is too large, if it is."""
        if (most := self.settings.max_qubits) is None or self.count_qubits(params) <= most:
            return None
        return (
            f"max_qubits={most} is too few: the smallest candidate needs "
            f"{self.count_qubits(params)} qubits. Raise it, or name n_components in param_grid."
        )

    def fits(self, params: Params) -> bool:
        return self.misfit(params) is None

    def require_some(self, candidates: list[Params]) -> list[Params]:
        """Those that fit. There must be some."""
        if fitting := list(filter(self.fits, candidates)):
            return fitting
        raise ValueError(self.misfit(min(candidates, key=self.count_qubits)))

    # Rounds

    def _splits(self, pool: Pool, n_folds: int) -> Iterable[Split]:
        # A final round has too many rows to refit for each.
        if (cv := self.settings.cv) is None or (isinstance(cv, LeaveOneOut) and self.rounds):
            return pool.stratified(n_folds)
        if isinstance(cv, Integral | LeaveOneOut):
            return pool.split_distinct(check_cv(cv, pool.data.labels, classifier=True))
        return pool.restricted(self._given_splits, len(self.given[1]))

    @cached_property
    def _given_splits(self) -> list[Split]:
        return list(check_cv(self.settings.cv, self.given[1], classifier=True).split(*self.given))

    def _left_out(self, pool: Pool, candidates: Sequence[Params]) -> list[Fold] | None:
        """The folds for leave-one-out, if its shortcut serves all candidates and is wanted."""
        recipes = [Recipe.of(self._shared | params, self.classes) for params in candidates]
        if not recipes or any(obstacle(recipe, pool) for recipe in recipes):
            return None
        scaled = any(recipe.learns_scaling for recipe in recipes)
        pays = not scaled and len(distinct_rows(pool.weights)[0]) <= _MOST_WEIGHTS_LEFT_OUT
        is_wanted = pays if self.settings.cv is None else isinstance(self.settings.cv, LeaveOneOut)
        return left_out_folds(pool, scaled=scaled) if is_wanted else None

    def round(self, max_rows: int | None, n_folds: int, left_out: Sequence[Params] = ()) -> Round:
        """Folds on a sample of the rows, or leave-one-out if that suits the candidates named."""
        pool, trial = self.pool.sample(max_rows), left_out_trial
        if (folds := self._left_out(pool, left_out)) is None:
            splits = [s for s in self._splits(pool, n_folds) if len(s[0]) and len(s[1])]
            folds, trial = [Fold(pool, *split) for split in splits], exact_trial
        if not folds and self.settings.cv is not None:
            raise ValueError("cv gives no split with both training rows and other test rows.")
        recipe = Recipe.of({"priors": self.settings.priors}, self.classes)
        priors = recipe.goal(self.pool.data, self.present).priors
        made = Round(
            folds, trial, self.score(), self.classes, self.present, priors, self.limits(pool)
        )
        self.rounds.append((pool, made))
        return made

    def try_out(self, candidates: list[Params], on: Round, *, final: bool = False) -> int:
        """Score and count the candidates that fit and are new, among the finalists if `final`."""
        known = {
            _identity(p) for i, p in enumerate(self.candidates) if not final or i in self.finalists
        }
        new = [self._shared | params for params in candidates if self.fits(params)]
        if self.settings.param_grid is None:
            new = [p for key, p in {_identity(p): p for p in new}.items() if key not in known]
        if final:
            self.finalists += range(len(self.candidates), len(self.candidates) + len(new))
        self.scores += self.scores_of(new, on, "Trying candidates")
        self.qubits += map(self.count_qubits, new)
        self.candidates += new
        return len(new)

    def scores_of(self, candidates: list[Params], on: Round, title: str) -> list[np.ndarray]:
        """Each candidate's scores. Those that differ only in their measurement share their work."""
        families: dict[Hashable, list[int]] = {}
        for index, params in enumerate(candidates):
            key = _identity({name: params.get(name) for name in (*_SCALING, "n_copies")})
            families.setdefault(key, []).append(index)
        tasks = [[candidates[index] for index in family] for family in families.values()]
        return_as = "generator" if get_active_backend()[0].supports_return_generator else "list"
        n_jobs = self.settings.n_jobs if len(tasks) > 1 else 1
        parallel = Parallel(n_jobs, return_as=return_as, **ending_with_this_process())
        scores: dict[int, np.ndarray] = {}
        with step(title, len(candidates), announced=bool(tasks)) as progress:
            results = parallel(map(delayed(on.scores), tasks))
            for found, family in zip(results, families.values(), strict=True):
                scores |= zip(family, found, strict=True)
                progress.advance(len(scores))
        return [scores[index] for index in range(len(candidates))]

    # Results

    @property
    def means(self) -> np.ndarray:
        return np.array([folds.sum() / len(folds) for folds in self.scores])

    def _is_finalist(self) -> np.ndarray:
        return np.isin(np.arange(len(self.candidates)), self.finalists)

    def _ranks(self) -> np.ndarray:
        # Rounding error must not break a tie.
        means = np.nan_to_num(self.means.round(12), nan=-np.inf)
        return rankdata(rankdata(-means) - len(means) * self._is_finalist(), method="min")

    def order(self) -> list[int]:
        """The best first, and finalists before all others. A tie goes to the fewest qubits."""
        return np.lexsort([np.array(self.qubits), self._ranks()]).tolist()

    @property
    def leader(self) -> Params:
        return self.candidates[self.order()[0]]

    def table(self) -> dict[str, Any]:
        """The columns of `cv_results_`, with factors that are learned on the last round's rows."""
        points = list(map(whole(self.rounds[-1][0]).resolved, self.candidates))
        columns: dict[str, Any] = {"params": points}
        for name in sorted({name for params in points for name in params}):
            columns[f"param_{name}"] = [params.get(name) for params in points]
        columns["n_qubits"] = np.array(self.qubits)
        if self.finalists:
            columns["finalist"] = self._is_finalist()
        if max(map(len, self.scores)) > 1:
            # A final round may have fewer folds.
            folds = np.array(list(zip_longest(*self.scores, fillvalue=np.nan)))
            columns |= {f"split{k}_test_score": fold for k, fold in enumerate(folds)}
            columns["std_test_score"] = np.array([np.std(own) for own in self.scores])
        return columns | {"mean_test_score": self.means, "rank_test_score": self._ranks()}


def _identity(params: Params) -> Hashable:
    """Equal for equal candidates. Circuits, arrays and the like are known by their identity."""
    return frozenset((k, v if isinstance(v, Hashable) else id(v)) for k, v in params.items())
