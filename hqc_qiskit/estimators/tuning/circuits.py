"""The search for a device or a number of shots, whose winner is an `AerHelstromClassifier`.

Candidates are screened by a quick forecast, and the best of them are then run in Aer.
"""

import warnings
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...circuits.aer import require_qubits
from ...circuits.devices.device import Device, Source, as_device
from ...circuits.preparation.users import CircuitRows, MappedEncoder
from ...circuits.registers import Registers
from ...circuits.training.forecast import Forecast
from ...circuits.training.measurement import budget_qubits, stand_in, train_gates
from ...errors import NoSignalWarning
from ...maths.bases import ProductBasis, symmetric_dimension
from ...maths.centroids import StateEnsemble
from ...maths.encoding import Encoding
from ...maths.states import copies_of, register_qubits
from ..exact import measure_rows
from ..simulated import AerHelstromClassifier
from .holdout import Answer, Candidate, Fold, Params, Pool, exact_trial
from .search import Round, Search, with_neighbours

# What a candidate has unless it says otherwise. Noise erases the exact circuits of real data.
START: Params = {"measurement": "margin", "margin": 0.1, "max_gates": 12}
# Ideal gates need no budget, so there the untuned classifier is a finalist too.
UNLIMITED: Params = {"n_copies": 1, "measurement": "auto", "max_gates": None}
# The components and copies to try. Scalings are compared on the first of them that fits, and a
# size is left out if a smaller register holds all features.
SIZES = ((15, 1), (7, 1), (3, 2), (31, 1), (7, 2), (3, 3), (3, 1), (1, 2), (1, 4), (1, 1))
MARGINS = (0.01, 0.03, 0.1, 0.3)
BUDGETS = (0, 4, 12, 32, 64)
_FOLDS = 3
# The climb goes on while a step gains this much.
_WORTH_CLIMBING, _MOST_STEPS = 0.015, 3
# A forecast that promises less than this over the best finalist is not worth simulating.
_WORTH_SIMULATING, _MOST_FINALISTS = 0.01, 3
# The seed of every candidate that names none, so that a search can be repeated.
_SEED = 0
# A third of a full training already ranks candidates as well.
_SCREENING_STEPS = 30
# An exact circuit in S dimensions takes about S² gates over this.
_SQUARED_DIMENSIONS_PER_GATE = 8


def _classifier(
    params: Params, device: Source | Device | None, shots: int | None
) -> AerHelstromClassifier:
    return AerHelstromClassifier(device=device, shots=shots, random_state=_SEED).set_params(
        **params
    )


def _with_states(fold: Fold) -> Fold:
    """The fold with the ideal states in place of rows that are circuits."""
    pool = fold.pool
    if not isinstance(pool.data.X, CircuitRows):
        return fold
    pool = replace(pool, data=pool.data._replace(X=pool.data.X.states()))
    return replace(fold, pool=pool)


@dataclass(frozen=True)
class Trials:
    """Trials on one simulated device, or on ideal gates. `row` is any one of the training rows."""

    device: Device | None
    row: np.ndarray
    _forecasts: dict[Hashable, Forecast] = field(default_factory=dict)

    def forecast(self, encoder: Encoding, n_copies: int, n_classes: int) -> Forecast:
        """It raises ValueError if the device has no room for the circuit."""
        feature_map = encoder.feature_map if isinstance(encoder, MappedEncoder) else None
        if (key := (encoder.levels, feature_map, n_copies, n_classes)) not in self._forecasts:
            inputs = encoder(self.row)
            registers = Registers.on(self.device, encoder.levels, n_copies, inputs, feature_map)
            self._forecasts[key] = Forecast.of(registers, budget_qubits(registers.width, n_classes))
        return self._forecasts[key]

    def screen(self, family: list[Candidate], fold: Fold, present: np.ndarray) -> Iterator[Answer]:
        """Briefly trained ideal gates, with their leads shrunk by the chance of an error."""
        fold = _with_states(fold)
        data, n_classes = fold.train, fold.train.n_classes
        encoder, (rows, weights) = fold.encoder(family[0].recipe), data.merged()
        for candidate in family:
            recipe, n_gates = candidate.recipe, candidate.params["max_gates"]
            forecast = self.forecast(encoder, recipe.n_copies, n_classes)
            if n_gates is None:
                [(values, scale)] = exact_trial([candidate], fold, present)
                size = symmetric_dimension(encoder.levels, recipe.n_copies)
                decision_values, n_gates = values * scale(), size**2 // _SQUARED_DIMENSIONS_PER_GATE
            else:
                require_qubits(forecast.n_qubits, 2 * n_classes)
                basis = ProductBasis.of_qubits(encoder.levels, recipe.n_copies)
                states = StateEnsemble(basis, copies_of(encoder(rows), recipe.n_copies), weights)
                needs_rows = recipe.kind(n_classes).needs_rows
                ensemble = states.as_rows() if needs_rows else states.within(basis)
                goal, edges = recipe.goal(data, present), forecast.edges
                gates = train_gates(ensemble, goal, n_gates, edges, _SEED, _SCREENING_STEPS)
                decision_values = measure_rows(gates.achieved(basis), encoder, fold.test.X)
            yield Answer(decision_values * forecast.survival(n_gates))

    def simulate(
        self, family: list[Candidate], fold: Fold, present: np.ndarray
    ) -> Iterator[Answer]:
        """What `AerHelstromClassifier` makes of one shot."""
        rows = fold.train
        X, new = (X.circuits() if isinstance(X, CircuitRows) else X for X in (rows.X, fold.test.X))
        for params, recipe in family:
            priors = recipe.goal(rows, present).priors
            model = _classifier(params | {"priors": priors}, self.device, None)
            # A candidate without signal just loses.
            with warnings.catch_warnings(action="ignore", category=NoSignalWarning):
                chances = model.fit(X, rows.labels, rows.weights).vote_probabilities(new)
            yield Answer(chances - 1 / rows.n_classes)


def _neighbours(params: Params) -> list[Params]:
    """The candidates one step away in the budget, the margin or the length of the rows."""
    lengths = [params["rescale"] * factor for factor in (2, 0.5) if "rescale" in params]
    return [
        *(
            params | {"max_gates": budget}
            for budget in with_neighbours(BUDGETS, params["max_gates"])
        ),
        *(params | {"margin": margin} for margin in with_neighbours(MARGINS, params["margin"])),
        *(params | {"rescale": rescale} for rescale in lengths),
    ]


class CircuitSearch(Search):
    """Screen scalings and sizes, climb from the best, and simulate the finalists."""

    parameters = (
        *sorted(AerHelstromClassifier().get_params().keys() & Search.parameters),
        "max_gates",
    )
    owner = "that a search for circuits can vary"

    @cached_property
    def _trials(self) -> Trials:
        device = stand_in(as_device(self.settings.device))
        return Trials(device and device.snapshot(), self.pool.data.X[:1])

    def run(self) -> None:
        screen = replace(self.round(self.settings.max_rows, _FOLDS), trial=self._trials.screen)
        simulate = replace(screen, trial=self._trials.simulate)
        if self.settings.param_grid is None:
            self._climb(screen)
        else:
            self.try_out(self.require_some([START | p for p in self.grid_points()]), screen)
        self._simulate_finalists(simulate)
        if self.settings.param_grid is None and self._trials.device is None:
            self.try_out([UNLIMITED], simulate, final=True)

    def _sizes(self) -> list[Params]:
        """One component says little, so it is tried only where there is no other."""
        if not isinstance(self.settings.encoding, str) or self.settings.encoding == "precomputed":
            narrow = [n for n in (2, 3) if self.count_qubits(START | {"n_copies": n}) <= 6]
            return [{"n_copies": n_copies} for n_copies in (1, *narrow)]
        n_features = self.pool.data.X.shape[1]
        return [
            {"n_copies": n_copies, "n_components": kept if kept < n_features else None}
            for kept, n_copies in SIZES
            if kept >= min(n_features, 2) and kept // 2 < n_features
        ]

    def _climb(self, screen: Round) -> None:
        """Try each scaling, give the best one each size, and take steps from the best candidate."""
        sizes = self._sizes()
        first = self.require_some([size | START for size in sizes])[0]
        self.try_out([first | way for way in self.scalings()], screen)
        self.try_out([self.leader | size for size in sizes], screen)
        for _ in range(_MOST_STEPS):
            before = self.means.max()
            self.try_out(_neighbours(self.leader), screen)
            if not self.means.max() > before + _WORTH_CLIMBING:
                break

    def _simulate_finalists(self, simulate: Round) -> None:
        """Run the best forecasts in Aer, for as long as one could still win."""
        forecasts, best = self.means, -np.inf
        for index in self.order()[:_MOST_FINALISTS]:
            if forecasts[index] < best + _WORTH_SIMULATING:
                break
            finalist = [self.candidates[index]]
            [self.scores[index]] = self.scores_of(finalist, simulate, "Simulating a finalist")
            self.finalists.append(index)
            best = max(best, self.means[index])

    def count_qubits(self, params: Params) -> int:
        if params["max_gates"] is None:
            return super().count_qubits(params)
        width = int(params.get("n_copies", 1)) * register_qubits(self.encoder(params).levels)
        return budget_qubits(width, self.pool.data.n_classes)

    def misfit(self, params: Params) -> str | None:
        if reason := super().misfit(params):
            return reason
        encoder, n_copies = self.encoder(params), int(params.get("n_copies", 1))
        try:
            self._trials.forecast(encoder, n_copies, self.pool.data.n_classes)
        except ValueError as error:
            return str(error)
        return None

    def limits(self, pool: Pool) -> Params:
        return {}

    def estimator(self, params: Params) -> AerHelstromClassifier:
        return _classifier(params, self.settings.device, self.shots)
