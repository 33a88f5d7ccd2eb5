"""Circuits of standard gates as plain arrays, which are safe to read from a file."""

import io
from itertools import islice
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit, qpy
from qiskit.circuit.library import get_standard_gate_name_mapping

_STANDARD = get_standard_gate_name_mapping()


class GateArrays(NamedTuple):
    """The gates' names, and all their qubits and all their angles, one gate after another."""

    n_qubits: int
    names: np.ndarray
    qubits: np.ndarray
    angles: np.ndarray
    global_phase: float


def to_arrays(circuit: QuantumCircuit) -> GateArrays:
    index = {qubit: position for position, qubit in enumerate(circuit.qubits)}
    return GateArrays(
        circuit.num_qubits,
        np.array([item.name for item in circuit.data], dtype=str),
        np.array([index[qubit] for item in circuit.data for qubit in item.qubits], dtype=np.int32),
        np.array([angle for item in circuit.data for angle in item.params], dtype=float),
        float(circuit.global_phase),
    )


def to_circuit(arrays: GateArrays) -> QuantumCircuit:
    circuit = QuantumCircuit(arrays.n_qubits, global_phase=arrays.global_phase)
    qubits, angles = iter(arrays.qubits.tolist()), iter(arrays.angles.tolist())
    for name in arrays.names.tolist():
        if name not in _STANDARD:
            raise ValueError(f"The stored circuit has {name!r}, which is no standard gate.")
        like = _STANDARD[name]
        gate = like.base_class(*islice(angles, len(like.params)))
        circuit.append(gate, list(islice(qubits, like.num_qubits)), copy=False)
    return circuit


def from_qpy(data: np.ndarray) -> GateArrays:
    """Read the QPY bytes that files of format 1 hold."""
    [circuit] = qpy.load(io.BytesIO(data.tobytes()))
    return to_arrays(circuit)
