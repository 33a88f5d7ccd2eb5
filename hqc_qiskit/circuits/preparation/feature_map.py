"""A Qiskit feature map: the exact path's encoding, and the simulated path's preparation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Self

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from ...maths.states.encoding import Encoder, columns_of
from ...maths.states.given import without_phase
from .formulas import Angle, evaluate, feature_names, readable
from .gate_list import AMPLITUDES, GateList, ListedGate
from .planning import plan_preparation
from .translation import listed_gates, tree_gates, unit_vectors


def _values(angles: Sequence[Angle], features: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """Each angle for each row, shape (rows, angles)."""
    values = np.empty((len(angles), len(inputs)))
    for column, angle in zip(values, angles, strict=True):
        column[:] = evaluate(str(angle), features)
        if not np.isfinite(column).all():
            row = inputs[np.isfinite(column).argmin()].tolist()
            raise ValueError(
                f"The feature map's angle {readable(str(angle))} has no value at x = {row}."
            )
    return values.T


@dataclass(frozen=True)
class FeatureMap:
    """Gates whose angles are formulas of the features. Its inputs are rows of features."""

    listed: GateList
    n_features: int
    is_mixed = False

    @classmethod
    def of(cls, circuit: QuantumCircuit) -> Self:
        """Feature k drives `circuit.parameters[k]`."""
        if not circuit.num_parameters:
            raise ValueError("A feature map needs one parameter for each feature, and has none.")
        width, gates = listed_gates(circuit, feature_names(circuit.parameters))
        return cls(GateList(width, tuple(gates)), circuit.num_parameters)

    @cached_property
    def gates(self) -> GateList:
        """With a tree for each set of amplitudes. Its angles count as further features."""
        further = (f"x{k}" for k in count(self.n_features))
        gates: list[ListedGate] = []
        for gate in self.listed.gates:
            if gate.name == AMPLITUDES:
                gates += tree_gates(plan_preparation(len(gate.angles)), gate.qubits, further)
            else:
                gates.append(gate)
        return GateList(self.listed.n_qubits, tuple(gates))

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
        features = list(inputs.T)
        for gate in self.listed.gates:
            if gate.name == AMPLITUDES:
                states = unit_vectors(_values(gate.angles, features, inputs))
                features += list(plan_preparation(len(gate.angles)).angles(states).T)
        return _values(self.gates.formulas, features, inputs)

    def template(self, n_copies: int) -> QuantumCircuit:
        return self.gates.template(n_copies)

    def circuit(self) -> QuantumCircuit:
        """The map as Qiskit's circuit again, with the parameters x[0], x[1], …"""
        features = list(ParameterVector("x", self.n_features))
        circuit = self.listed.circuit([evaluate(each, features) for each in self.listed.formulas])
        # A feature that drives no gate must keep its place among the parameters.
        circuit.global_phase = sum(set(features).difference(circuit.parameters))
        return circuit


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
    """The encoder of `circuit`, which must have a parameter for each scaled feature of X."""
    encoder = MappedEncoder(scaling, FeatureMap.of(circuit))
    [row] = encoder.features(X[:1])
    if len(row) != circuit.num_parameters:
        raise ValueError(
            f"The feature map has {circuit.num_parameters} parameters, but the rows have "
            f"{len(row)} features. It needs one for each: n_components can reduce the features."
        )
    return encoder
