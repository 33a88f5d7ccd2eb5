"""Circuits as steps on numbered qubits: placed on a device, with noise, and merged for Aer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Instruction
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import Operator

from ..progress import counted

# --------------------------------------------------------------------------------------------------
# Steps, and merging them.

# The label of a barrier inside a user's own circuit. The one without it starts the measurement.
USERS_BARRIER = "kept"


class Step(NamedTuple):
    """A gate or a noise channel, and the qubits that it acts on."""

    operation: Instruction
    qubits: tuple[int, ...]


class Wait(NamedTuple):
    """A qubit that idles for so long."""

    qubit: int
    seconds: float


def measurement_start(steps: Sequence[Step]) -> int:
    """The position of the barrier after the preparation, or the end if there is none."""
    ours = (op.name == "barrier" and op.label != USERS_BARRIER for op, _ in steps)
    return next((position for position, found in enumerate(ours) if found), len(steps))


def channel(matrix: np.ndarray) -> Instruction:
    """Aer's instruction for a superoperator. It need not preserve the trace."""
    return Instruction("superop", (len(matrix).bit_length() - 1) // 2, 0, [matrix])


def _is_fixed(operation: Instruction) -> bool:
    known = isinstance(operation, Gate) or operation.name == "superop"
    return known and not operation.is_parameterized()


def _kron(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """`np.kron` of square matrices, without the overhead that small ones would mostly be."""
    return (high[:, None, :, None] * low[:, None]).reshape(len(high) * len(low), -1)


def _unitary(gate: Instruction) -> np.ndarray:
    return gate.to_matrix() if hasattr(gate, "__array__") else Operator(gate).data


def _on_pair(matrix: np.ndarray, is_second: bool) -> np.ndarray:
    """One qubit's unitary or superoperator, on the first or the second qubit of a pair."""
    one = np.eye(len(matrix))
    high, low = (matrix, one) if is_second else (one, matrix)
    if len(matrix) == 2:
        return _kron(high, low)
    # A superoperator's index has the column's bits above the row's, so the two interleave.
    shape = (2, 2, 2, 2)
    return np.einsum("abcd,efgh->aebfcgdh", high.reshape(shape), low.reshape(shape)).reshape(16, 16)


def _product(steps: list[Step], qubits: tuple[int, ...]) -> Step:
    """One step for several on `qubits`: a unitary, unless there is a channel among them."""
    if len(steps) == 1:
        return steps[0]
    is_noisy = any(step.operation.name == "superop" for step in steps)
    matrices = []
    for operation, own in steps:
        if operation.name == "superop":
            matrix = operation.params[0]
        else:
            matrix = _unitary(operation)
            matrix = _kron(matrix.conj(), matrix) if is_noisy else matrix
        matrices.append(matrix if own == qubits else _on_pair(matrix, own[0] == qubits[1]))
    total = reduce(np.matmul, reversed(matrices))
    return Step(channel(total) if is_noisy else UnitaryGate(total, check_input=False), qubits)


def merged(steps: Iterable[Step]) -> list[Step]:
    """The same map in fewer steps, since Aer pays for each step in each row.

    Runs of fixed one-qubit steps become one. A noisy two-qubit gate, its channel and the runs
    around them become one too. Two-qubit gates are never joined with each other.
    """
    runs: dict[int, list[Step]] = {}
    given, done = list(steps), list[Step]()
    # For a qubit whose last step in `done` is a noisy pair, that step's position.
    pairs: dict[int, int] = {}

    def ended(qubits: Iterable[int]) -> list[Step]:
        return [_product(runs.pop(qubit), (qubit,)) for qubit in qubits if qubit in runs]

    def flush(qubits: Iterable[int]) -> None:
        for qubit in qubits:
            if (at := pairs.pop(qubit, None)) is None:
                done.extend(ended([qubit]))
            else:
                done[at] = _product([done[at], *ended([qubit])], done[at].qubits)

    taken = -1
    for position, step in enumerate(counted("Merging gates with their noise", given)):
        if position == taken:
            continue
        if len(step.qubits) == 1 and _is_fixed(step.operation):
            runs.setdefault(step.qubits[0], []).append(step)
        elif position + 1 < len(given) and _is_noisy_pair(step, given[position + 1]):
            taken = position + 1
            pairs |= dict.fromkeys(step.qubits, len(done))
            done.append(_product([*ended(step.qubits), step, given[taken]], step.qubits))
        else:
            flush(step.qubits)
            done.append(step)
    flush(list(runs))
    return done


def _is_noisy_pair(first: Step, second: Step) -> bool:
    """Whether these are a fixed two-qubit gate and its channel, in either order."""
    if len(first.qubits) != 2 or first.qubits != second.qubits:
        return False
    operations = first.operation, second.operation
    return all(map(_is_fixed, operations)) and sum(op.name == "superop" for op in operations) == 1


# --------------------------------------------------------------------------------------------------
# A placed circuit, and the program that simulates it.


class Placed(NamedTuple):
    """A circuit on physical qubits, and where each logical qubit ends up."""

    circuit: QuantumCircuit
    final: list[int]

    @classmethod
    def of(cls, transpiled: QuantumCircuit, width: int) -> "Placed":
        layout = transpiled.layout
        return cls(transpiled, layout.final_index_layout() if layout else list(range(width)))

    def steps(self) -> Iterator[Step]:
        """Every instruction, with the numbers of its physical qubits."""
        index = {wire: position for position, wire in enumerate(self.circuit.qubits)}
        for item in self.circuit.data:
            yield Step(item.operation, tuple(index[wire] for wire in item.qubits))

    @property
    def active(self) -> list[int]:
        """The physical qubits that the circuit uses, in ascending order."""
        items = (item for item in self.circuit.data if item.name not in ("barrier", "delay"))
        used = {wire for item in items for wire in item.qubits}
        return sorted({*self.final, *(self.circuit.find_bit(wire).index for wire in used)})


@dataclass(frozen=True)
class Program:
    """A placed circuit on its active qubits alone, cut at its first barrier, with its noise.

    `options` are those of a configured `AerSimulator`, for `Template.run`.
    """

    width: int
    preparation: list[Step]
    measurement: list[Step]
    final: list[int]
    confusions: list[np.ndarray]
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def method(self) -> str:
        """The fastest of Aer's methods that is exact here."""
        return "density_matrix" if self.is_noisy else "statevector"

    @cached_property
    def is_noisy(self) -> bool:
        misread = any(not np.array_equal(matrix, np.eye(2)) for matrix in self.confusions)
        steps = self.preparation + self.measurement
        return misread or any(step.operation.name == "superop" for step in steps)
