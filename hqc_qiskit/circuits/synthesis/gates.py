"""Real circuits, as lists of RY and CZ gates."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit

from .verification import evolve

Pair = tuple[int, int]


class Gate(NamedTuple):
    """An RY rotation on one qubit, or a CZ on two."""

    qubits: tuple[int, ...]
    angle: float = 0.0


def ry(qubit: int, angle: float) -> Gate:
    return Gate((qubit,), float(angle))


def cz(first: int, second: int) -> Gate:
    return Gate((first, second))


def cx(control: int, target: int) -> list[Gate]:
    return [ry(target, -math.pi / 2), cz(control, target), ry(target, math.pi / 2)]


def move(source: int, cleared: int) -> list[Gate]:
    """Swap a qubit with one in |0⟩."""
    return cx(source, cleared) + cx(cleared, source)


def swap(first: int, second: int) -> list[Gate]:
    return move(first, second) + cx(first, second)


def count_cz(gates: Iterable[Gate]) -> int:
    return sum(len(gate.qubits) == 2 for gate in gates)


def placed(gates: Iterable[Gate], qubits: Sequence[int]) -> list[Gate]:
    """The same gates, with qubit i moved to `qubits[i]`."""
    return [Gate(tuple(qubits[at] for at in gate.qubits), gate.angle) for gate in gates]


def inverse(gates: Sequence[Gate]) -> list[Gate]:
    return [Gate(qubits, -angle) for qubits, angle in reversed(gates)]


def to_circuit(gates: Iterable[Gate], n_qubits: int) -> QuantumCircuit:
    """The Qiskit circuit, up to a sign, with consecutive rotations merged."""
    circuit = QuantumCircuit(n_qubits)
    pending = [0.0] * n_qubits

    def flush(qubits: Iterable[int]) -> None:
        for qubit in qubits:
            angle, pending[qubit] = math.remainder(pending[qubit], math.tau), 0.0
            if abs(angle) > 1e-14:
                circuit.ry(angle, qubit)

    for qubits, angle in gates:
        if len(qubits) == 1:
            pending[qubits[0]] += angle
        else:
            flush(qubits)
            circuit.cz(*qubits)
    flush(range(n_qubits))
    return circuit


def transform(gates: Iterable[Gate], n_qubits: int, states: np.ndarray) -> np.ndarray:
    """The gates applied to each real column, up to a common sign."""
    return np.ascontiguousarray(evolve(to_circuit(gates, n_qubits), states).real)
