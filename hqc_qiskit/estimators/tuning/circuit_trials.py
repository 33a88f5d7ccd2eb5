"""Two ways to try a candidate that is meant for circuits: a quick forecast, and Aer itself."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ...circuits.devices.device import Device, Source
from ...circuits.registers import Registers
from ...circuits.training.budgeted import budget_qubits, train_gates
from ...circuits.training.forecast import Forecast
from ...maths.bases.product import ProductBasis
from ...maths.bases.symmetric import symmetric_dimension
from ...maths.centroids.ensemble import StateEnsemble
from ...maths.states.states import copies_of
from ..exact import measure_rows
from ..simulated import AerHelstromClassifier
from .search import Candidate, Fold, Params, exact_trial

# The seed of every candidate that names none, so that a search can be repeated.
SEED = 0
# A third of a full training already ranks candidates as well.
_SCREENING_STEPS = 30
# An exact circuit in S dimensions takes about S² gates over this.
_SQUARED_DIMENSIONS_PER_GATE = 8


def simulated_classifier(
    params: Params, device: Source | Device | None, shots: int | None
) -> AerHelstromClassifier:
    return AerHelstromClassifier(device=device, shots=shots, random_state=SEED).set_params(**params)


@dataclass(frozen=True)
class Trials:
    """Trials on one simulated device, or on ideal gates."""

    device: Device | None
    _forecasts: dict[Hashable, Forecast] = field(default_factory=dict)

    def forecast(self, levels: int, n_copies: int, n_classes: int) -> Forecast:
        """It raises ValueError if the device has no room for the circuit."""
        if (key := (levels, n_copies, n_classes)) not in self._forecasts:
            registers = Registers.on(self.device, levels, n_copies)
            self._forecasts[key] = Forecast.of(registers, budget_qubits(registers.width, n_classes))
        return self._forecasts[key]

    def screen(self, family: list[Candidate], fold: Fold) -> Iterator[np.ndarray]:
        """Briefly trained ideal gates, with their leads shrunk by the chance of an error."""
        encoder, n_classes = family[0].recipe.fit_encoder(fold.rows), fold.rows.n_classes
        rows, weights = fold.rows.merged()
        for candidate in family:
            recipe, n_gates = candidate.recipe, candidate.params["max_gates"]
            forecast = self.forecast(encoder.levels, recipe.n_copies, n_classes)
            basis = ProductBasis.of_qubits(encoder.levels, recipe.n_copies)
            if n_gates is None:
                [leads] = exact_trial([candidate], fold)
                size = symmetric_dimension(encoder.levels, recipe.n_copies)
                n_gates = size**2 // _SQUARED_DIMENSIONS_PER_GATE
            else:
                states = StateEnsemble(basis, copies_of(encoder(rows), recipe.n_copies), weights)
                needs_rows = recipe.kind(n_classes).needs_rows
                ensemble = states.as_rows() if needs_rows else states.within(basis)
                goal = recipe.goal(fold.rows, fold.present)
                gates = train_gates(ensemble, goal, n_gates, forecast.edges, SEED, _SCREENING_STEPS)
                leads = measure_rows(gates.achieved(basis), encoder, fold.held_out)
            yield leads * forecast.survival(n_gates)

    def simulate(self, family: list[Candidate], fold: Fold) -> Iterator[np.ndarray]:
        """What `AerHelstromClassifier` makes of one shot."""
        rows = fold.rows
        for params, recipe in family:
            priors = recipe.goal(rows, fold.present).priors
            model = simulated_classifier(params | {"priors": priors}, self.device, None)
            model.fit(rows.X, rows.labels, rows.weights)
            yield model.vote_probabilities(fold.held_out) - 1 / rows.n_classes
