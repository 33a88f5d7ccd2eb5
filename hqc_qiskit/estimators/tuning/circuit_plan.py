"""The search for a device or a number of shots, whose winner is an `AerHelstromClassifier`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...circuits.devices.device import Device, Source, as_device
from ...circuits.training.budgeted import budget_qubits
from ...circuits.training.refit import stand_in
from ...maths.measurements.kinds import circuit_qubits
from ...maths.states.products import register_qubits
from ..exact import HelstromClassifier
from ..simulated import AerHelstromClassifier
from .circuit_trials import Trials, simulated_classifier
from .plan import Plan, grid_points
from .results import Results
from .scales import at_size, scalings
from .scoring import Score, make_shot_score
from .search import Params, Search

DEFAULT_SHOTS = AerHelstromClassifier().shots or 0
PARAMETERS = (
    *sorted(HelstromClassifier().get_params().keys() & AerHelstromClassifier().get_params()),
    "max_gates",
)
# What a candidate has unless it says otherwise. Noise erases the exact circuits of real data.
START: Params = {"measurement": "margin", "margin": 0.1, "max_gates": 12}
# Ideal gates need no budget, so there the untuned classifier is a finalist too.
UNLIMITED: Params = {"n_copies": 1, "measurement": "auto", "max_gates": None}
# The components and copies to try. Scalings are compared on the first of them that fits, and a
# size is left out if a smaller register holds all features.
SIZES = ((15, 1), (7, 1), (3, 2), (31, 1), (7, 2), (3, 3), (3, 1), (1, 2), (1, 4), (1, 1))
MARGINS = (0.01, 0.03, 0.1, 0.3)
BUDGETS = (0, 4, 12, 32, 64)
_RESCALE_STEP = 2
# On real data more qubits and gates seldom gained, and they cost more than a forecast sees. So a
# default candidate's forecast is docked for each, and a larger circuit must win clearly.
_FREE_QUBITS, _QUBIT_HANDICAP, _GATE_HANDICAP = 4, 0.01, 0.0002
# The climb goes on while a round gains this much. Smaller gains were chance.
_WORTH_CLIMBING, _MOST_ROUNDS = 0.015, 3
# A forecast that promises less than this over the best finalist is not worth simulating.
_WORTH_SIMULATING, _MOST_FINALISTS = 0.01, 3


def _sizes(n_features: int) -> list[Params]:
    """One component says little, so it is tried only where there is no other."""
    fewest = min(n_features, 2)
    return [
        {"n_copies": n_copies, "n_components": kept if kept < n_features else None}
        for kept, n_copies in SIZES
        if kept >= fewest and kept // 2 < n_features
    ]


def _beside(value: float, ladder: tuple[float, ...]) -> list[float]:
    at = ladder.index(value)
    return [*ladder[max(at - 1, 0) : at], *ladder[at + 1 : at + 2]]


def _neighbours(params: Params) -> list[Params]:
    """The candidates one step away in the budget, the margin or the length of the rows."""
    return [
        *(params | {"max_gates": budget} for budget in _beside(params["max_gates"], BUDGETS)),
        *(params | {"margin": margin} for margin in _beside(params["margin"], MARGINS)),
        *(at_size(params, _RESCALE_STEP**power) for power in (1, -1)),
    ]


@dataclass(frozen=True)
class CircuitPlan(Plan):
    """Screen scalings and sizes, climb from the best, and simulate the finalists."""

    device: Source | Device | None
    shots: int

    n_folds = 3

    @cached_property
    def _trials(self) -> Trials:
        device = stand_in(as_device(self.device))
        return Trials(device and device.snapshot(), self.data.X[:1])

    def first_candidates(self) -> list[Params]:
        if self.grid is not None:
            owner = "that a search for circuits can vary"
            return [START | point for point in grid_points(self.grid, PARAMETERS, owner)]
        sizes = [size | START for size in _sizes(self.data.X.shape[1])]
        size = next(filter(self.fits, sizes), min(sizes, key=self.count_qubits))
        return [size | way for way in scalings(self.data)]

    def count_qubits(self, params: Params) -> int:
        levels, n_copies = self.encoder(params).levels, int(params.get("n_copies", 1))
        if params["max_gates"] is None:
            return circuit_qubits(levels, n_copies, self.data.n_classes, params["measurement"])
        return budget_qubits(n_copies * register_qubits(levels), self.data.n_classes)

    def _lack_of_room(self, params: Params) -> str | None:
        encoder, n_copies = self.encoder(params), int(params.get("n_copies", 1))
        try:
            self._trials.forecast(encoder, n_copies, self.data.n_classes)
        except ValueError as error:
            return str(error)
        return None

    def fits(self, params: Params) -> bool:
        return super().fits(params) and not self._lack_of_room(params)

    def why_none_fits(self, smallest: Params) -> str:
        return self._lack_of_room(smallest) or super().why_none_fits(smallest)

    def has_shortcut(self, params: Params, search: Search) -> bool:
        return False

    def score(self, classes: Any) -> Score:
        return make_shot_score(self.scoring, classes, self.shots)

    def handicap(self, params: Params) -> float:
        qubits = self.count_qubits(params) - budget_qubits(_FREE_QUBITS, self.data.n_classes)
        gates = params["max_gates"] - START["max_gates"]
        size = _QUBIT_HANDICAP * max(qubits, 0) + _GATE_HANDICAP * max(gates, 0)
        return super().handicap(params) + size

    def run(self, search: Search, first: list[Params]) -> Results:
        results, screen = Results(), replace(search, trial=self._trials.screen)
        self.try_out(screen, first, results)
        if self.grid is None:
            self._climb(screen, results)
        simulate = replace(search, trial=self._trials.simulate)
        self._simulate_finalists(simulate, results)
        if (
            self.grid is None
            and self._trials.device is None
            and (plain := self.admitted([UNLIMITED]))
        ):
            results.finalists.append(len(results.candidates))
            scores = simulate.run(plain, "Simulating a finalist")
            results.add(plain, [self.count_qubits(UNLIMITED)], scores)
        return results

    def _climb(self, screen: Search, results: Results) -> None:
        """Give the best scaling every size, and then take steps from the best candidate."""

        def try_new(candidates: list[Params]) -> None:
            self.try_out(screen, [p for p in candidates if p not in results.candidates], results)

        try_new([results.leader | size for size in _sizes(self.data.X.shape[1])])
        for _ in range(_MOST_ROUNDS):
            before = results.best_score
            try_new(_neighbours(results.leader))
            if not results.best_score > before + _WORTH_CLIMBING:
                break

    def _simulate_finalists(self, search: Search, results: Results) -> None:
        """Run the best forecasts in Aer, for as long as one could still win."""
        forecasts, best = results.means, -np.inf
        for index in results.order()[:_MOST_FINALISTS]:
            if forecasts[index] < best + _WORTH_SIMULATING:
                break
            candidate = results.candidates[index]
            [scores] = search.run([candidate], "Simulating a finalist")
            results.scores[index] = scores - (super().handicap(candidate) if self.is_default else 0)
            results.finalists.append(index)
            best = max(best, results.means[index])

    def estimator(self, params: Params) -> AerHelstromClassifier:
        return simulated_classifier(params, self.device, self.shots)
