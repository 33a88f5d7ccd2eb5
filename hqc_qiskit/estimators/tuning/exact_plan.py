"""The search without circuits, whose winner is a `HelstromClassifier`."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any

from ...maths.bases.symmetric import symmetric_dimension
from ...maths.centroids.training_set import TrainingSet
from ...maths.linalg import distinct_rows
from ...maths.measurements.kinds import circuit_qubits
from ...maths.memory import memory_limit
from ..exact import HelstromClassifier
from ..recipe import Recipe
from .leave_one_out import obstacle
from .margin_sizes import margin_copies
from .plan import Plan, grid_points
from .results import Results
from .scales import at_size, scalings
from .scoring import Score, hit_score, make_score
from .search import Params, Search
from .splits import Splitter

PARAMETERS = tuple(HelstromClassifier().get_params())
COPIES = (1, 2, 4, 8, 32)
RESCALES = (0.5, 1.0)
# The final fit takes time in proportion to rows · rank².
_MOST_WORK = 3e10
# The final round has this many times `max_rows`, in fewer folds.
_FINAL_ROWS, _FINAL_FOLDS = 10, 3
# Without shots a small margin costs nothing, and most large sets liked about this one.
_MARGIN, _OTHER_MARGINS = 0.02, (0.1, 0.004)
# On 14 small real sets, anything from 0.2 to 0.4 gained about 0.012 over a fixed handicap.
_HANDICAP_PER_FEATURE_A_ROW = 0.25


def _margin(n_copies: int) -> Params:
    return {"n_copies": n_copies, "measurement": "margin", "margin": _MARGIN}


def _most_copies(data: TrainingSet) -> int:
    """The most copies whose fit on all rows stays within bounds of time and memory."""
    n_rows, n_features = distinct_rows(data.X)[0].shape
    for n_copies in range(COPIES[-1], 1, -1):
        rank = min(n_rows, symmetric_dimension(n_features + 1, n_copies))
        n_bytes = 8 * (4 * data.n_classes + 3) * rank**2
        if n_rows * rank**2 <= _MOST_WORK and n_bytes <= memory_limit():
            return n_copies
    return 1


@dataclass(frozen=True)
class ExactPlan(Plan):
    """A grid of measurements from centroids, then the margin measurement where it can pay."""

    n_folds = 5

    def first_candidates(self) -> list[Params]:
        if self.grid is not None:
            return grid_points(self.grid, PARAMETERS, "of HelstromClassifier")
        sizes = self._sizes()
        ways = [at_size(way, rescale) for way in self._scalings for rescale in RESCALES]
        return [size | way for way in ways for size in sizes]

    @cached_property
    def _scalings(self) -> list[Params]:
        return scalings(self.data)

    def _sizes(self) -> list[Params]:
        """Where a limit cuts the default copies short, the most that fit are tried too."""
        measurements = ["pretty-good"]
        if self.max_qubits is not None and self.data.n_classes == 2:
            # On a circuit the Helstrom measurement needs no ancilla.
            measurements.append("helstrom")
        affordable, sizes = _most_copies(self.data), []
        for measurement in measurements:
            every = [{"n_copies": n, "measurement": measurement} for n in range(1, affordable + 1)]
            fit = list(filter(self.fits, every))
            sizes += [size for size in fit if size["n_copies"] in (*COPIES, len(fit))] or every[:1]
        return sorted(sizes, key=itemgetter("n_copies"))

    def count_qubits(self, params: Params) -> int:
        n_copies, measurement = int(params.get("n_copies", 1)), params.get("measurement", "auto")
        levels = self.encoder(params).levels
        return circuit_qubits(levels, n_copies, self.data.n_classes, measurement)

    def has_shortcut(self, params: Params, search: Search) -> bool:
        return obstacle(Recipe.of(params, search.classes), search.data) is None

    def score(self, classes: Any) -> Score:
        return make_score(self.scoring, classes)

    def handicap(self, params: Params) -> float:
        """Learned scales are flattered the more, the fewer rows there are for each of them."""
        least, (n_rows, n_features) = super().handicap(params), self.data.X.shape
        return least and max(least, _HANDICAP_PER_FEATURE_A_ROW * n_features / n_rows)

    def run(self, search: Search, first: list[Params]) -> Results:
        results = Results()
        self.try_out(search, first, results)
        if self.grid is None:
            splitter = self.splitter.enlarged(_FINAL_ROWS)
            affordable = margin_copies(self.data, splitter.max_rows)
            if copies := [n for n in affordable if self.fits(_margin(n))]:
                results.add_final(self._final(search, splitter, results, copies[-1]))
        return results

    def _final(self, search: Search, splitter: Splitter, first: Results, n_copies: int) -> Results:
        """The first round's winner against the margin measurement, which gains from more rows."""
        # Partial credit would depend on the kind of measurement, and there are enough rows now.
        score = hit_score if self.scoring is None else search.score
        splits = splitter.splits(_FINAL_FOLDS)
        search = replace(search, data=splitter.rows, splits=splits, score=score)
        margins, final = Results(), Results()
        self.try_out(search, [_margin(n_copies) | way for way in self._scalings], margins)
        steps: list[Params] = [{"margin": margin} for margin in _OTHER_MARGINS]
        steps += [{"n_copies": n_copies // 2}] if n_copies > 1 else []
        self.try_out(search, [margins.leader | step for step in steps], margins)
        self.try_out(search, [first.leader], final)
        final.add(margins.candidates, margins.qubits, margins.scores)
        return final

    def estimator(self, params: Params) -> HelstromClassifier:
        return HelstromClassifier(**params)
