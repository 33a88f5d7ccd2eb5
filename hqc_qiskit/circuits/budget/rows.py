"""Gates and vote table trained together on the rows, for a majority of many shots."""

import numpy as np

from ..synthesis.compiled import CompiledMeasurement
from .fitting import METHOD, checked_vectors, descend
from .layers import Edges, gate_layers, useful_gates
from .leads import cheapest_leads
from .network import Network
from .table import MarginLoss

# Held-out accuracy stops rising here. Several shorter runs did no better than this one.
STEPS = 100
# The deviation of the starting angles, in radians: enough to break the start's symmetries.
_SPREAD = 0.3


class RowObjective:
    """The margin loss as a function of the circuit's angles followed by the table's parameters."""

    def __init__(
        self,
        vectors: np.ndarray,
        owners: np.ndarray,
        targets: np.ndarray,
        margin: float,
        n_qubits: int,
        n_gates: int,
        edges: Edges,
    ) -> None:
        n_gates = useful_gates(n_qubits, n_gates)
        vectors = checked_vectors(vectors, n_qubits, n_gates, targets.shape[1])
        self.loss = MarginLoss(targets, margin, 2**n_qubits)
        inputs, self._leads = cheapest_leads(vectors, 2**n_qubits, targets.shape[1])
        self.network = Network(n_qubits, gate_layers(n_qubits, n_gates, edges), inputs)
        self._owners, self._n_rows = owners, len(targets)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        angles, parameters = x[: self.network.n_angles], x[self.network.n_angles :]
        outputs, to_angles = self.network.run(angles)
        leads, pullback = self._leads(outputs, self.loss.contrasts(parameters))
        leads = np.array([np.bincount(self._owners, lead, self._n_rows) for lead in leads])
        entropy, by_lead = self.loss.entropy(leads)
        by_output, by_contrast = pullback(by_lead.take(self._owners, axis=1))
        value, by_parameter = self.loss.penalised(parameters, entropy, by_contrast)
        return value, np.concatenate([to_angles(by_output), by_parameter])


def fit_to_rows(
    vectors: np.ndarray,
    targets: np.ndarray,
    margin: float,
    n_qubits: int,
    n_gates: int,
    edges: Edges,
    seed: int,
    owners: np.ndarray | None = None,
    *,
    steps: int = STEPS,
) -> CompiledMeasurement:
    """The margin measurement with at most `n_gates` two-qubit gates.

    Parameters
    ----------
    vectors : ndarray of shape (rows, 2**register_qubits)
        Real or complex states. Qubits past the registers' start in |0⟩.
    targets : ndarray of shape (rows, classes)
        Each row's weight in each class. The columns sum to the priors.
    edges : list of pairs, or None
        The qubits that a gate may join. None allows every pair.
    owners : ndarray of int, optional
        For mixed states: row i is the sum of |v⟩⟨v| over the vectors whose owner is i.
    steps : int
        The optimiser's steps. A search can rank candidates with fewer.
    """
    if owners is None and len(vectors) != len(targets):
        raise ValueError(f"There are {len(vectors)} vectors, but {len(targets)} rows of targets.")
    owners = np.arange(len(vectors)) if owners is None else np.asarray(owners)
    if len(owners) != len(vectors) or not np.isin(owners, np.arange(len(targets))).all():
        raise ValueError("Each vector needs one owner, which is a row of the targets.")
    objective = RowObjective(vectors, owners, targets, margin, n_qubits, n_gates, edges)
    network, loss = objective.network, objective.loss
    angles = network.start(np.random.default_rng(seed), _SPREAD)
    even = loss.parameters(np.full((2**n_qubits, targets.shape[1]), 1 / targets.shape[1]))
    best = descend(objective, np.concatenate([angles, even]), steps).x
    angles, parameters = np.split(best, [network.n_angles])
    return CompiledMeasurement(network.circuit(angles), loss.table(parameters), METHOD)
