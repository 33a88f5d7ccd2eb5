"""Problems, and plain ways to score a compiled measurement, which share no code with the fits."""

import numpy as np
from qiskit.quantum_info import Operator
from scipy.special import log_softmax

from hqc_qiskit.maths.encoding import fit_encoder
from hqc_qiskit.maths.states import register_qubits, tensor_power


def line(n_qubits):
    return [(qubit, qubit + 1) for qubit in range(n_qubits - 1)]


def random_vectors(rng, n_rows, size, is_complex=False, rank=None):
    def normal(*shape):
        return rng.normal(size=shape) + (1j * rng.normal(size=shape) if is_complex else 0)

    vectors = normal(n_rows, rank or size) @ normal(rank or size, size)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def balanced(labels):
    members = np.eye(labels.max() + 1)[labels]
    return members / members.sum(axis=0) / members.shape[1]


def encoded(X, n_copies, rescale=1.0):
    states = fit_encoder(X, rescale=rescale)(X)
    return tensor_power(states, n_copies, 2 ** register_qubits(states.shape[1]))


def outcomes_of(circuit, vectors):
    return np.abs(vectors @ Operator(circuit).data[:, : vectors.shape[1]].T) ** 2


def chances(compiled, vectors):
    return outcomes_of(compiled.circuit, vectors) @ compiled.class_weights


def accuracy(probabilities, targets):
    return targets[np.arange(len(targets)), probabilities.argmax(axis=1)].sum() / targets.sum()


def margin_loss(outcomes, table, targets, margin, ridge):
    entropy = -(targets * log_softmax(outcomes @ table / margin, axis=1)).sum()
    return margin * entropy + ridge * ((table - 1 / table.shape[1]) ** 2).sum()
