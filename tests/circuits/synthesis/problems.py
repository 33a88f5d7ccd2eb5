"""Measurements to synthesise, and literal checks of the circuits."""

from functools import reduce

import numpy as np
from qiskit.quantum_info import Operator, Statevector

from hqc_qiskit.maths.bases import ProductBasis, SymmetricBasis
from hqc_qiskit.maths.centroids import MatrixEnsemble
from hqc_qiskit.maths.measurements.kinds import kind_of
from hqc_qiskit.maths.measurements.measurement import Goal


def measurement_of(basis, factors, null_space="split"):
    """The usual measurement of the weighted centroids F F†."""
    count = len(factors)
    ensemble = MatrixEnsemble(basis, np.array([count * f @ f.conj().T for f in factors]))
    goal = Goal(np.full(count, 1 / count), null_space)
    return kind_of("auto", count).fit(ensemble, goal).measurement


def unit_rows(rng, n_rows, levels):
    rows = rng.normal(size=(n_rows, levels))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def tensor_powers(states, n_copies):
    width = 1 << (states.shape[1] - 1).bit_length()
    padded = np.pad(states, ((0, 0), (0, width - states.shape[1])))
    return np.array([reduce(np.kron, [state] * n_copies) for state in padded])


class Problem:
    """Random classes with the given numbers of rows, and equal priors."""

    def __init__(self, features, n_copies, rows=(60, 60), *, null_space="split", seed=0):
        rng = np.random.default_rng(seed)
        self.basis = SymmetricBasis(features + 1, n_copies)
        classes = [unit_rows(rng, n_rows, features + 1) for n_rows in rows]
        factors = [
            self.basis.coordinates(states)[0].T / np.sqrt(len(rows) * max(1, len(states)))
            for states in classes
        ]
        self.measurement = measurement_of(self.basis, factors, null_space)
        self.qubits = ProductBasis.of_qubits(features + 1, n_copies)
        self.states = np.vstack([classes[0][:1], unit_rows(rng, 3, features + 1)])

    def error(self, compiled):
        """The largest error of a class probability, on literal tensor powers."""
        coordinates, _ = self.basis.coordinates(self.states)
        exact = np.einsum("ri,cij,rj->rc", coordinates, self.measurement.effects(), coordinates)
        powers = tensor_powers(self.states, self.basis.n_copies)
        powers = np.pad(powers, ((0, 0), (0, len(compiled.class_weights) - powers.shape[1])))
        strings = [Statevector(power).evolve(compiled.circuit).probabilities() for power in powers]
        return np.abs(strings @ compiled.class_weights - exact).max()


def effects_of(unitary, class_weights, dimension):
    """Each class's effect on the registers, with the ancillas in |0⟩."""
    columns = Operator(unitary).data[:, :dimension]
    return np.einsum("si,sc,sj->cij", columns.conj(), class_weights, columns)


def two_qubit_gates(compiled):
    return compiled.circuit.num_nonlocal_gates()
