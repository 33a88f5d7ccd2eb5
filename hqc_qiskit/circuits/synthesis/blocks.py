"""The pieces that exact circuits are built from: RY and CZ gates, and multiplexed rotations."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from qiskit import QuantumCircuit
from scipy.linalg import cossin, schur

from ...maths.linalg import apply_per_axis
from ..gates import Gate, evolve

# --------------------------------------------------------------------------------------------------
# Real circuits, of RY and CZ gates only.


def ry(qubit: int, angle: float) -> Gate:
    return Gate("ry", (qubit,), (float(angle),))


def cz(first: int, second: int) -> Gate:
    return Gate("cz", (first, second))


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
    return [Gate(name, tuple([qubits[at] for at in own]), angles) for name, own, angles in gates]


def inverse(gates: Sequence[Gate]) -> list[Gate]:
    return [ry(g.qubits[0], -float(g.angles[0])) if g.angles else g for g in reversed(gates)]


def to_circuit(gates: Iterable[Gate], n_qubits: int) -> QuantumCircuit:
    """The Qiskit circuit, up to a sign, with consecutive rotations merged."""
    circuit = QuantumCircuit(n_qubits)
    pending = [0.0] * n_qubits

    def flush(qubits: Iterable[int]) -> None:
        for qubit in qubits:
            angle, pending[qubit] = math.remainder(pending[qubit], math.tau), 0.0
            if abs(angle) > 1e-14:
                circuit.ry(angle, qubit)

    for _, qubits, angles in gates:
        if len(qubits) == 1:
            pending[qubits[0]] += float(angles[0])
        else:
            flush(qubits)
            circuit.cz(*qubits)
    flush(range(n_qubits))
    return circuit


def transform(gates: Iterable[Gate], n_qubits: int, states: np.ndarray) -> np.ndarray:
    """The gates applied to each real column, up to a common sign."""
    return np.ascontiguousarray(evolve(to_circuit(gates, n_qubits), states).real)


# --------------------------------------------------------------------------------------------------
# Rotations whose angle depends on the bits of other qubits.

_MEAN_AND_HALF_DIFFERENCE = np.array([[0.5, 0.5], [0.5, -0.5]])


def gray_code_steps(angles: np.ndarray) -> list[tuple[float, int]]:
    """A rotation by `angles[j]` where the controls read j, as alternating rotations and flips.

    Each step rotates the target, then reverses its sense of rotation under the control with the
    given position. There must be at least one control. The last step names the highest.
    """
    n_controls = len(angles).bit_length() - 1
    per_bit = angles.reshape((2,) * n_controls)
    walsh = apply_per_axis([_MEAN_AND_HALF_DIFFERENCE] * n_controls, per_bit).ravel()
    codes = [step ^ (step >> 1) for step in range(len(angles))]
    return [
        (float(walsh[code]), (code ^ following).bit_length() - 1)
        for code, following in zip(codes, [*codes[1:], 0], strict=True)
    ]


def multiplexed(name: str, angles: np.ndarray, qubits: Sequence[int]) -> Iterator[Gate]:
    """A rotation of the last qubit, by one of `angles` for each value of the others."""
    *controls, target = qubits
    if not controls:
        yield Gate(name, (target,), (angles.item(),))
        return
    for angle, at in gray_code_steps(angles):
        yield Gate(name, (target,), (angle,))
        yield Gate("cx", (controls[at], target))


def shannon_factors(
    unitary: np.ndarray, qubits: Sequence[int]
) -> Iterator[np.ndarray | tuple[Gate, ...]]:
    """One step of the quantum Shannon decomposition, without Qiskit's approximate shortcuts.

    In the order in which they act, it gives four unitaries on all qubits but the last, and between
    them the gates of three multiplexed rotations.
    """

    def either(zero: np.ndarray, one: np.ndarray) -> Iterator[np.ndarray | tuple[Gate, ...]]:
        """One of two unitaries, chosen by the last qubit: V D W or V D† W, with D diagonal."""
        squares, basis = schur(zero @ one.conj().T, output="complex")
        phases = np.angle(squares.diagonal())
        yield np.exp(0.5j * phases)[:, None] * (basis.conj().T @ one)
        yield tuple(multiplexed("rz", -phases, qubits))
        yield basis

    half = len(unitary) // 2
    after, tilts, before = cossin(unitary.astype(complex), half, half, separate=True)
    yield from either(*before)
    yield tuple(multiplexed("ry", 2 * tilts, qubits))
    yield from either(*after)
