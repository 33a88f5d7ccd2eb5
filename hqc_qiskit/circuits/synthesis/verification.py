"""Run a finished circuit on many states at once, to check it before use."""

from collections.abc import Iterator

import numpy as np
from qiskit import QuantumCircuit

from ...maths.linalg import matmul

TOLERANCE = 1e-9
MAX_PROBES = 64
_FUSED_QUBITS = 4

_Step = tuple[np.ndarray, list[int]]


def _apply(steps: list[_Step], states: np.ndarray, qubits: list[int]) -> np.ndarray:
    """Apply matrices to the columns of `states`, whose bit i is `qubits[i]`."""
    tensor = states.reshape((2,) * len(qubits) + (-1,))
    # The axes stay wherever the last step left them, which saves a copy per step.
    axes = [*reversed(qubits), -1]
    final_axes, shape = axes, tensor.shape
    for matrix, targets in steps:
        moved = targets[::-1] + [axis for axis in axes if axis not in targets]
        tensor = tensor.transpose([axes.index(axis) for axis in moved])
        tensor, axes = matrix.dot(tensor.reshape(len(matrix), -1)).reshape(shape), moved
    return tensor.transpose([axes.index(axis) for axis in final_axes]).reshape(states.shape)


def _runs(circuit: QuantumCircuit) -> Iterator[tuple[list[_Step], list[int]]]:
    """Runs of consecutive gates that together touch only a few qubits."""
    index = {qubit: at for at, qubit in enumerate(circuit.qubits)}
    steps: list[_Step] = []
    touched: set[int] = set()
    for instruction in circuit.data:
        targets = [index[qubit] for qubit in instruction.qubits]
        if len(touched.union(targets)) > _FUSED_QUBITS:
            yield steps, sorted(touched)
            steps, touched = [], set()
        steps.append((instruction.matrix, targets))
        touched.update(targets)
    if steps:
        yield steps, sorted(touched)


def evolve(circuit: QuantumCircuit, states: np.ndarray) -> np.ndarray:
    """The circuit applied to each column, less its global phase. Missing qubits start in |0⟩."""
    padded = np.zeros((2**circuit.num_qubits, states.shape[1]), dtype=complex)
    padded[: len(states)] = states
    fused = [
        (_apply(steps, np.eye(2 ** len(qubits), dtype=complex), qubits), qubits)
        for steps, qubits in _runs(circuit)
    ]
    return _apply(fused, padded, list(range(circuit.num_qubits)))


def _probes(dimension: int) -> np.ndarray:
    """A whole basis, or for a large space random vectors that keep Frobenius norms on average."""
    if dimension <= MAX_PROBES:
        return np.eye(dimension)
    return np.random.default_rng(0).standard_normal((dimension, MAX_PROBES)) / np.sqrt(MAX_PROBES)


def realises_unitary(circuit: QuantumCircuit, unitary: np.ndarray, tolerance: float) -> bool:
    """Whether the two agree in the Frobenius norm, up to a global phase."""
    probes = _probes(len(unitary))
    actual, expected = evolve(circuit, probes), matmul(unitary, probes)
    phase = np.exp(1j * np.angle(np.vdot(expected, actual)))
    return bool(np.linalg.norm(actual - phase * expected) < tolerance)


def realises_effects(
    circuit: QuantumCircuit, class_weights: np.ndarray, subspace: np.ndarray, effects: np.ndarray
) -> bool:
    """Whether the circuit has the given effects between the columns of `subspace`.

    The Frobenius norm of the difference bounds the error of a probability on any state there.
    """
    probes = _probes(subspace.shape[1])
    outputs = evolve(circuit, matmul(subspace, probes))
    for weights, effect in zip(class_weights.T, effects, strict=True):
        actual = matmul(outputs.conj().T * weights, outputs)
        if not np.linalg.norm(actual - matmul(probes.T, matmul(effect, probes))) < TOLERANCE:
            return False
    return True
