"""A Qiskit feature map: the exact path's encoding, and the simulated path's preparation."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.quantum_info import Statevector

from ...maths.states.encoding import Encoder, columns_of
from ...maths.states.given import without_phase
from .formulas import evaluate
from .gate_list import GateList, listed_gates

# Qiskit's definitions of gates are exact to about this, where they are exact at all.
SAME_STATE = 1e-10


def state_gap(first: np.ndarray, second: np.ndarray) -> float:
    """The distance between two unit vectors, at their best relative phase."""
    return float(np.linalg.norm(first * np.exp(1j * np.angle(np.vdot(first, second))) - second))


@dataclass(frozen=True)
class FeatureMap:
    """Gates whose angles are formulas of the features. Its inputs are rows of features."""

    gates: GateList
    n_features: int
    is_mixed = False

    @classmethod
    def of(cls, circuit: QuantumCircuit) -> Self:
        """Feature k drives `circuit.parameters[k]`."""
        if not circuit.num_parameters:
            raise ValueError("A feature map needs one parameter for each feature, and has none.")
        names = [Parameter(f"x{k}") for k in range(circuit.num_parameters)]
        gates = listed_gates(circuit.assign_parameters(names), range(circuit.num_qubits))
        return cls(GateList(circuit.num_qubits, tuple(gates)), len(names))

    @property
    def n_qubits(self) -> int:
        return self.gates.n_qubits

    @property
    def levels(self) -> int:
        return 2**self.n_qubits

    @property
    def is_real(self) -> bool:
        return self.gates.is_real

    def angles(self, inputs: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            columns = [evaluate(formula, list(inputs.T)) for formula in self.gates.formulas]
        for formula, column in zip(self.gates.formulas, columns, strict=True):
            if not np.isfinite(column).all():
                row = inputs[np.isfinite(column).argmin()].tolist()
                raise ValueError(f"The feature map's angle {formula} has no value at x = {row}.")
        return np.array(columns).reshape(-1, len(inputs)).T

    def template(self, n_copies: int) -> QuantumCircuit:
        return self.gates.template(n_copies)

    def circuit(self) -> QuantumCircuit:
        """The map as Qiskit's circuit again, with the parameters x[0], x[1], …"""
        features = list(ParameterVector("x", self.n_features))
        return self.gates.circuit([evaluate(formula, features) for formula in self.gates.formulas])

    def require_same_state(self, circuit: QuantumCircuit, row: np.ndarray) -> None:
        """Compare with Qiskit's own state for one row, which takes no gate apart."""
        angles = self.angles(row[None])
        [state] = self.gates.states(angles)
        # Rounding grows with the angles, which raw features can make huge.
        allowed = SAME_STATE * (1 + 1e-3 * np.abs(angles).sum())
        if (gap := state_gap(state, Statevector(circuit.assign_parameters(row)).data)) > allowed:
            raise ValueError(
                f"The feature map's state differs by {gap:.2g} from that of its gates: Qiskit only "
                "approximates one of its operations. Pass the gates, as from circuit.decompose()."
            )


@dataclass(frozen=True)
class MappedEncoder:
    """Rows are scaled, and then drive a feature map. Of `scaling` only the scaling is used."""

    scaling: Encoder
    feature_map: FeatureMap

    @property
    def levels(self) -> int:
        return self.feature_map.levels

    def features(self, X: np.ndarray) -> np.ndarray:
        return self.scaling.centred(columns_of(X)).T * self.scaling.gain

    def __call__(self, X: np.ndarray) -> np.ndarray:
        angles = self.feature_map.angles(self.features(X))
        return without_phase(self.feature_map.gates.states(angles))


def mapped_encoder(circuit: QuantumCircuit, scaling: Encoder, X: np.ndarray) -> MappedEncoder:
    """The encoder of `circuit`, checked on a row of X."""
    encoder = MappedEncoder(scaling, FeatureMap.of(circuit))
    [row] = encoder.features(X[:1])
    if len(row) != circuit.num_parameters:
        raise ValueError(
            f"The feature map has {circuit.num_parameters} parameters, but the rows have "
            f"{len(row)} features. It needs one for each: n_components can reduce the features."
        )
    encoder.feature_map.require_same_state(circuit, row)
    return encoder
