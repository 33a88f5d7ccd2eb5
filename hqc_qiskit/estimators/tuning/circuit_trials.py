"""Two ways to try a candidate that is meant for circuits: a quick forecast, and Aer itself."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...circuits.devices.device import Device, Source
from ...circuits.factors import require_qubits
from ...circuits.preparation.feature_map import MappedEncoder
from ...circuits.preparation.row_circuits import CircuitRows
from ...circuits.registers import Registers
from ...circuits.training.budgeted import budget_qubits, train_gates
from ...circuits.training.forecast import Forecast
from ...maths.bases.product import ProductBasis
from ...maths.bases.symmetric import symmetric_dimension
from ...maths.centroids.ensemble import StateEnsemble
from ...maths.states.encoding import Encoding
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


def _as_states(X: np.ndarray) -> np.ndarray:
    return X.states() if isinstance(X, CircuitRows) else X


def _as_given(X: np.ndarray) -> Any:
    """Validated rows as an estimator takes them: a table of circuits becomes circuits again."""
    return X.circuits() if isinstance(X, CircuitRows) else X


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

    def screen(self, family: list[Candidate], fold: Fold) -> Iterator[np.ndarray]:
        """Briefly trained ideal gates, with their leads shrunk by the chance of an error."""
        data, n_classes = fold.rows._replace(X=_as_states(fold.rows.X)), fold.rows.n_classes
        fold = Fold(data, fold.present, _as_states(fold.held_out))
        encoder, (rows, weights) = family[0].recipe.fit_encoder(data), data.merged()
        for candidate in family:
            recipe, n_gates = candidate.recipe, candidate.params["max_gates"]
            forecast = self.forecast(encoder, recipe.n_copies, n_classes)
            if n_gates is None:
                [leads] = exact_trial([candidate], fold)
                size = symmetric_dimension(encoder.levels, recipe.n_copies)
                n_gates = size**2 // _SQUARED_DIMENSIONS_PER_GATE
            else:
                require_qubits(forecast.n_qubits, 2 * n_classes)
                basis = ProductBasis.of_qubits(encoder.levels, recipe.n_copies)
                states = StateEnsemble(basis, copies_of(encoder(rows), recipe.n_copies), weights)
                needs_rows = recipe.kind(n_classes).needs_rows
                ensemble = states.as_rows() if needs_rows else states.within(basis)
                goal = recipe.goal(data, fold.present)
                gates = train_gates(ensemble, goal, n_gates, forecast.edges, SEED, _SCREENING_STEPS)
                leads = measure_rows(gates.achieved(basis), encoder, fold.held_out)
            yield leads * forecast.survival(n_gates)

    def simulate(self, family: list[Candidate], fold: Fold) -> Iterator[np.ndarray]:
        """What `AerHelstromClassifier` makes of one shot."""
        rows = fold.rows
        for params, recipe in family:
            priors = recipe.goal(rows, fold.present).priors
            model = simulated_classifier(params | {"priors": priors}, self.device, None)
            model.fit(_as_given(rows.X), rows.labels, rows.weights)
            yield model.vote_probabilities(_as_given(fold.held_out)) - 1 / rows.n_classes
