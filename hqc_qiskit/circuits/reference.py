"""A published circuit worked out by `qiskit.quantum_info`, apart from our own runners."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator, Statevector

from ..maths.linalg import matmul
from .apparatus import Apparatus
from .steps import measurement_start
from .synthesis import CompiledMeasurement


def reference_votes(circuit: QuantumCircuit, class_weights: np.ndarray) -> np.ndarray:
    """The chance of a vote for each class, from a whole circuit that reads its first qubits."""
    unread = circuit.remove_final_measurements(inplace=False)
    return Statevector(unread).probabilities(list(range(circuit.num_clbits))) @ class_weights


def reference_effects(compiled: CompiledMeasurement, n_register_qubits: int) -> np.ndarray:
    """Each class's effect on the registers, with the ancillas in |0⟩."""
    outputs = Operator(compiled.circuit).data[:, : 2**n_register_qubits]
    return np.array([matmul(outputs.conj().T * w, outputs) for w in compiled.class_weights.T])


def entangling_gates(apparatus: Apparatus) -> list[int]:
    """The measurement's gates on several qubits: as it is published, and as it is placed."""
    steps = list(apparatus.placed.steps())
    placed = [qubits for op, qubits in steps[measurement_start(steps) :] if op.name != "barrier"]
    return [apparatus.compiled.circuit.num_nonlocal_gates(), sum(len(q) > 1 for q in placed)]
