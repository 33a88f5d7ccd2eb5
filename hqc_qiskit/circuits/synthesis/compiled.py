"""The result of synthesis."""

from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit


@dataclass(frozen=True)
class CompiledMeasurement:
    """A circuit after which every qubit is read, and what each bit string means.

    Attributes
    ----------
    circuit : QuantumCircuit
        Standard gates only, on the registers' qubits and then any ancillas, which start in |0⟩.
    class_weights : ndarray of shape (2**num_qubits, n_classes)
        Each bit string's share of each class. Qubit 0 is the lowest bit of the row index.
    method : str
        The construction that gave the circuit.
    """

    circuit: QuantumCircuit
    class_weights: np.ndarray
    method: str
