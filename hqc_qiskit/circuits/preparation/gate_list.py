"""A user's circuit as a plain list of gates that Aer knows, with angles that rows can drive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit, QuantumRegister
from qiskit.circuit import Barrier, Instruction, ParameterExpression, ParameterVector
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import Operator

from ...maths.linalg import matmul
from ...maths.memory import require_memory, row_blocks
from ..steps import USERS_BARRIER

_REAL = ("barrier", "ccx", "cx", "cz", "h", "id", "ry", "swap", "x", "z")
# What Aer's density-matrix method runs as it is. Other gates are replaced by their definitions.
GATE_NAMES = (
    *_REAL,
    *("cy", "ecr", "p", "r", "rx", "rxx", "ryy", "rz", "rzx", "rzz"),
    *("s", "sdg", "sx", "sxdg", "t", "tdg", "u", "y"),
)
STANDARD_GATES = get_standard_gate_name_mapping() | {"barrier": Barrier(1)}
_WITHOUT_EFFECT = ("delay", "global_phase")
# Every entry of those gates is a sum of exp(i k θ / 2) over these k, in each angle θ.
_FREQUENCIES = np.arange(-2, 3)
_CACHED_NUMBERS = 2**16


class ListedGate(NamedTuple):
    """Each angle is a number, or a formula that names what varies from row to row."""

    name: str
    qubits: tuple[int, ...]
    angles: tuple[float | str, ...]


def _gate(name: str, angles: Sequence[Any]) -> Instruction:
    if name == "barrier":
        return Barrier(1, label=USERS_BARRIER)
    return STANDARD_GATES[name].base_class(*angles)


def listed_gates(circuit: QuantumCircuit, qubits: Sequence[int]) -> Iterator[ListedGate]:
    """The circuit's gates on `qubits`. One that is no gate or has no definition is refused."""
    place = dict(zip(circuit.qubits, qubits, strict=True))
    for item in circuit.data:
        own = tuple(place[qubit] for qubit in item.qubits)
        if item.name in _WITHOUT_EFFECT:
            continue
        if item.name == "barrier":
            # It keeps the transpiler from merging gates, each of which has its own noise.
            yield from (ListedGate("barrier", (qubit,), ()) for qubit in own)
        elif item.name in GATE_NAMES and item.is_standard_gate():
            varies = (isinstance(p, ParameterExpression) and p.parameters for p in item.params)
            angles = (str(p) if v else float(p) for p, v in zip(item.params, varies, strict=True))
            yield ListedGate(item.name, own, tuple(angles))
        elif (definition := getattr(item.operation, "definition", None)) is not None:
            yield from listed_gates(definition, own)
        else:
            raise ValueError(f"The circuit holds {item.name!r}, which is not made of gates.")


@cache
def _fourier_terms(name: str) -> np.ndarray:
    """The gate's matrix for each combination of frequencies, from `Operator` at a few angles."""
    n_angles = len(STANDARD_GATES[name].params)
    grid = 4 * np.pi * np.arange(len(_FREQUENCIES)) / len(_FREQUENCIES)
    points = product(grid, repeat=n_angles)
    samples = np.array([Operator(_gate(name, point)).data.ravel() for point in points])
    transform = np.exp(-0.5j * np.outer(_FREQUENCIES, grid)) / len(grid)
    terms = np.asarray(reduce(np.kron, [np.ones((1, 1)), *[transform] * n_angles])) @ samples
    # The exact terms are zero or of order one, and zeros keep real gates real.
    return np.where(np.abs(terms) > 1e-9, terms, 0)


def _matrices(name: str, angles: Sequence[np.ndarray]) -> np.ndarray:
    """The gate's matrix for each row's angles, shape (side, side, rows), or for all rows."""
    waves = np.ones((1, 1))
    for angle in angles:
        waves = waves[:, None] * np.exp(0.5j * np.outer(_FREQUENCIES, angle))
        waves = waves.reshape(-1, waves.shape[-1])
    side = 2 ** STANDARD_GATES[name].num_qubits
    return matmul(_fourier_terms(name).T, waves).reshape(side, side, -1)


@dataclass(frozen=True)
class GateList:
    """The gates of one register."""

    n_qubits: int
    gates: tuple[ListedGate, ...]

    @cached_property
    def formulas(self) -> list[str]:
        """The distinct angles that vary. They are the template's parameters, in this order."""
        varying = (a for gate in self.gates for a in gate.angles if isinstance(a, str))
        return list(dict.fromkeys(varying))

    @property
    def is_real(self) -> bool:
        return all(gate.name in _REAL for gate in self.gates)

    def circuit(self, values: Sequence[Any]) -> QuantumCircuit:
        """The gates, with one of `values` for each formula."""
        circuit, known = (
            QuantumCircuit(self.n_qubits),
            dict(zip(self.formulas, values, strict=True)),
        )
        for name, qubits, angles in self.gates:
            values = [known[angle] if isinstance(angle, str) else angle for angle in angles]
            circuit.append(_gate(name, values), qubits, copy=False)
        return circuit

    def template(self, n_copies: int) -> QuantumCircuit:
        """The registers `copy0`, `copy1`, … side by side, all driven by the same parameters."""
        one = self.circuit(ParameterVector("angle", len(self.formulas)))
        registers = [QuantumRegister(self.n_qubits, f"copy{copy}") for copy in range(n_copies)]
        circuit = QuantumCircuit(*registers, name="state")
        for register in registers:
            circuit.compose(one, register, inplace=True)
        return circuit

    def states(self, angles: np.ndarray) -> np.ndarray:
        """The state vector for each row of `angles`, which has a column for each formula."""
        levels = 2**self.n_qubits
        job = f"Holding {len(angles):,} states of {self.n_qubits} qubits"
        require_memory(48 * len(angles) * levels, job, "Use fewer qubits or rows.")
        states = np.empty((len(angles), levels), dtype=complex)
        for rows in row_blocks(len(angles), levels, _CACHED_NUMBERS):
            states[rows] = self._evolve(angles[rows])
        return states

    def _evolve(self, angles: np.ndarray) -> np.ndarray:
        columns = dict(zip(self.formulas, angles.T, strict=True))
        tensor = np.zeros((2,) * self.n_qubits + (len(angles),), dtype=complex)
        tensor[(0,) * self.n_qubits] = 1
        for name, qubits, own in self.gates:
            if name == "barrier":
                continue
            values = [
                columns[angle] if isinstance(angle, str) else np.array([angle]) for angle in own
            ]
            matrices = _matrices(name, values)
            axes = [self.n_qubits - 1 - qubit for qubit in reversed(qubits)]
            view = np.moveaxis(tensor, axes, range(len(axes)))
            parts = [view[bits] for bits in product((0, 1), repeat=len(axes))]
            # Most gates have one or two entries a row, so only those are applied.
            used = np.abs(_fourier_terms(name)).any(axis=0).reshape(len(parts), -1)
            new = [
                sum(row[column] * parts[column] for column in np.flatnonzero(mask))
                for row, mask in zip(matrices, used, strict=True)
            ]
            for part, value in zip(parts, new, strict=True):
                part[...] = value
        return tensor.reshape(-1, len(angles)).T
