"""Real circuits as lists of RY and CZ gates, and the compiled measurement that they end in."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit

from ...maths.bases import ProductBasis
from ...maths.linalg import apply_per_axis, matmul, real_if_close
from ...maths.measurements.measurement import Measurement

# --------------------------------------------------------------------------------------------------
# Run a finished circuit on many states at once, to check it before use.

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


# --------------------------------------------------------------------------------------------------
# Real circuits, as lists of RY and CZ gates.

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


# --------------------------------------------------------------------------------------------------
# The result of synthesis.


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


# --------------------------------------------------------------------------------------------------
# Tables from bit strings to classes, under which noise favours no class.


def balanced(used: np.ndarray, n_strings: int) -> np.ndarray:
    """Append rows to `used` for the strings that only noise reaches, to level the classes."""
    n_free = n_strings - len(used)
    if not n_free:
        return used
    totals = used.sum(axis=0)
    level = np.min((np.cumsum(np.sort(totals)) + n_free) / np.arange(1, len(totals) + 1))
    shortfall = np.maximum(level - totals, 0)
    return np.vstack([used, np.tile(shortfall / shortfall.sum(), (n_free, 1))])


def table(groups: list[np.ndarray], shares: np.ndarray, n_strings: int) -> np.ndarray:
    """Give each group's strings its row of `shares`. All other strings level the classes."""
    used = np.concatenate(groups)
    rows = np.repeat(shares, [len(group) for group in groups], axis=0)
    order = np.concatenate([used, np.setdiff1d(np.arange(n_strings), used)])
    return balanced(rows, n_strings)[np.argsort(order)]


def deal_by_parity(strings: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Positions in `strings` for each group, the even strings first.

    Parity depends on every qubit, so none of an ansatz's last gates goes to waste.
    """
    order = np.argsort(np.bitwise_count(strings) % 2, kind="stable")
    return np.split(order, np.cumsum(sizes)[:-1])


def placed_strings(strings: np.ndarray, qubits: Sequence[int]) -> np.ndarray:
    """The strings with bit i moved to `qubits[i]`."""
    return ((strings[:, None] >> np.arange(len(qubits))) & 1) @ (1 << np.array(qubits))
