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
from .scales import scalings, times
from .scoring import Score, make_shot_score
from .search import Params, Search

DEFAULT_SHOTS = AerHelstromClassifier().shots or 0
PARAMETERS = (
    *sorted(HelstromClassifier().get_params().keys() & AerHelstromClassifier().get_params()),
    "max_gates",
)
# What a candidate has unless it says otherwise. Noise erases the exact circuits of real data.
START: Params = {"measurement": "margin", "margin": 0.1, "max_gates": 12}
# For each number of qubits in a register, the copies to try.
COPIES = {1: (1, 2, 4), 2: (1, 2, 3), 3: (1, 2), 4: (1,), 5: (1,)}
MARGINS = (0.01, 0.03, 0.1, 0.3)
BUDGETS = (0, 4, 12, 32, 64)
RESCALE_STEP = 1.6
_MOST_ROUNDS = 3
_MOST_FINALISTS = 3
# A forecast that promises less than this over the best finalist is not worth simulating.
_WORTH_SIMULATING = 0.005


def _beside(value: float, ladder: tuple[float, ...]) -> list[float]:
    at = ladder.index(value)
    return [*ladder[at + 1 : at + 2], *ladder[max(at - 1, 0) : at]]


def neighbours(params: Params) -> list[Params]:
    """The candidates one step away in the margin, the budget or the size of the rows."""
    steps: dict[str, list[Any]] = {
        "margin": _beside(params["margin"], MARGINS),
        "max_gates": _beside(params["max_gates"], BUDGETS),
        "rescale": [times(params["rescale"], RESCALE_STEP**power) for power in (1, -1)],
    }
    return [params | {name: value} for name, values in steps.items() for value in values]


@dataclass(frozen=True)
class CircuitPlan(Plan):
    """Screen sizes and scalings, climb from the best, and simulate the finalists."""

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
        n_features, sizes = self.data.X.shape[1], []
        for width, copies in COPIES.items():
            if min(2, register_qubits(n_features + 1)) <= width <= register_qubits(n_features + 1):
                kept = 2**width - 1 if 2**width - 1 < n_features else None
                sizes += [{"n_copies": n, "n_components": kept} for n in copies]
        return [size | way | START for way in scalings(self.data, [1.0]) for size in sizes]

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

    def run(self, search: Search, first: list[Params]) -> Results:
        results, screen = Results(), replace(search, trial=self._trials.screen)
        self.try_out(screen, first, results)
        for _ in range(_MOST_ROUNDS if self.grid is None else 0):
            untried = [p for p in neighbours(results.leader) if p not in results.candidates]
            self.try_out(screen, untried, results)
        self._simulate_finalists(replace(search, trial=self._trials.simulate), results)
        return results

    def _simulate_finalists(self, search: Search, results: Results) -> None:
        """Run the best forecasts in Aer, for as long as one could still win."""
        forecasts, best = results.means, -np.inf
        for index in results.order()[:_MOST_FINALISTS]:
            if forecasts[index] < best + _WORTH_SIMULATING:
                break
            candidate = results.candidates[index]
            [results.scores[index]] = self.scores(search, [candidate], "Simulating a finalist")
            results.finalists.append(index)
            best = max(best, results.means[index])

    def estimator(self, params: Params) -> AerHelstromClassifier:
        return simulated_classifier(params, self.device, self.shots)
