"""A published circuit worked out by `qiskit.quantum_info`, apart from our own runners."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator, Statevector

from ..maths.linalg import matmul
from .synthesis import CompiledMeasurement


def reference_votes(circuit: QuantumCircuit, class_weights: np.ndarray) -> np.ndarray:
    """The chance of a vote for each class, from a whole circuit that reads every qubit."""
    unread = circuit.remove_final_measurements(inplace=False)
    return Statevector(unread).probabilities() @ class_weights


def reference_effects(compiled: CompiledMeasurement, n_register_qubits: int) -> np.ndarray:
    """Each class's effect on the registers, with the ancillas in |0⟩."""
    outputs = Operator(compiled.circuit).data[:, : 2**n_register_qubits]
    return np.array([matmul(outputs.conj().T * w, outputs) for w in compiled.class_weights.T])


def entangling_gates(circuit: QuantumCircuit) -> int:
    """The gates on several qubits after the first barrier, or in all if there is none."""
    names = [item.name for item in circuit.data]
    start = names.index("barrier") if "barrier" in names else 0
    return sum(len(item.qubits) > 1 and item.name != "barrier" for item in circuit.data[start:])
