"""The result of synthesis."""

from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit

from ...maths.bases.product import ProductBasis
from ...maths.linalg import real_if_close
from ...maths.measurements.measurement import Measurement
from .verification import evolve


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

    @property
    def n_classes(self) -> int:
        """The columns of `class_weights`."""
        return self.class_weights.shape[1]

    def achieved(self, basis: ProductBasis) -> Measurement:
        """The measurement that these gates and this table really make on the registers."""
        amplitudes = real_if_close(evolve(self.circuit, np.eye(basis.size)))
        strings, labels = np.nonzero(self.class_weights)
        vectors = amplitudes[strings].conj().T * np.sqrt(self.class_weights[strings, labels])
        return Measurement(basis, vectors, labels, np.full(self.n_classes, 1 / self.n_classes))
