"""State preparation: one fixed tree of RY and CX gates, whose angles carry the row.

Qiskit's `StatePreparation` is wrong for amplitudes that nearly vanish or nearly coincide, and its
gates vary from row to row. Here each qubit, from the highest down, is rotated by an angle that
depends on the qubits above it. It starts in |0⟩, and padding never occurs, so m values of those
qubits take just m rotations and m − 1 CX gates.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from qiskit import QuantumCircuit, QuantumRegister
from qiskit.circuit import ParameterVector

from ..maths.linalg import matmul
from ..maths.states.products import register_qubits


def _gray_path(count: int) -> list[int]:
    """The numbers below `count`, ordered so that neighbours differ in one bit."""
    cube = 1 << (count.bit_length() - 1)
    head = [cube + value for value in _gray_path(count - cube)] if count > cube else []
    start = head[-1] - cube if head else 0
    return head + [start ^ step ^ (step >> 1) for step in range(cube)]


@lru_cache(maxsize=64)
def _multiplexer(count: int) -> tuple[list[int], np.ndarray, np.ndarray]:
    """The control bit of each CX, and the affine map from wanted angles to gate angles."""
    controls = [(a ^ b).bit_length() - 1 for a, b in pairwise(_gray_path(count))]
    signs, offsets = np.zeros((count, count)), np.zeros(count)
    signs[:, 0] = 1
    for position, bit in enumerate(controls, start=1):
        # X turns RY(φ)|0⟩ into RY(π − φ)|0⟩.
        flipped = (np.arange(count) >> bit) % 2 == 1
        signs[flipped] *= -1
        offsets[flipped] = np.pi - offsets[flipped]
        signs[:, position] = 1
    return controls, np.linalg.inv(signs), offsets


def _branches(levels: int, target: int) -> int:
    """How many values the qubits above `target` can take."""
    return -(-levels // 2 ** (target + 1))


def preparation_angles(states: np.ndarray) -> np.ndarray:
    """The template's angles for each real unit vector, shape (rows, parameters)."""
    n_rows, levels = states.shape
    amplitudes = np.zeros((n_rows, 2 ** register_qubits(levels)))
    amplitudes[:, :levels] = states
    layers = []
    for target in range(register_qubits(levels)):
        count = _branches(levels, target)
        zero, one = amplitudes[:, 0::2], amplitudes[:, 1::2]
        _, inverse, offsets = _multiplexer(count)
        layers.append(matmul(2 * np.arctan2(one, zero)[:, :count] - offsets, inverse.T))
        amplitudes = np.hypot(zero, one)
    return np.hstack(layers[::-1])


def preparation_template(levels: int, n_copies: int) -> QuantumCircuit:
    """The registers `copy0`, `copy1`, … side by side, all driven by the same parameters."""
    width = register_qubits(levels)
    counts = [_branches(levels, target) for target in range(width)]
    parameters = ParameterVector("angle", sum(counts))
    registers = [QuantumRegister(width, f"copy{copy}") for copy in range(n_copies)]
    circuit = QuantumCircuit(*registers, name="state")
    for register in registers:
        angles = iter(parameters)
        for target in reversed(range(width)):
            circuit.ry(next(angles), register[target])
            for bit in _multiplexer(counts[target])[0]:
                circuit.cx(register[target + 1 + bit], register[target])
                circuit.ry(next(angles), register[target])
    return circuit
