"""Rows that are circuits without parameters.

They travel as a table of numbers, shape (rows, gates, 2, 4), so that they can be sorted, merged
and hashed like other rows. Each gate has its code and three qubits, and below those the width of
its register and three angles. Rows with the same gates on the same qubits share one template.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Gate
from qiskit.quantum_info import DensityMatrix, Statevector

from ...maths.linalg import distinct_rows
from ...maths.memory import require_memory
from ...maths.states.given import without_phase
from .feature_map import SAME_STATE, state_gap
from .gate_list import GATE_NAMES, STANDARD_GATES, GateList, ListedGate, listed_gates

_NO_GATE = -1


def holds_circuits(inputs: np.ndarray) -> bool:
    return inputs.ndim == 4


def _is_unitary(circuit: QuantumCircuit) -> bool:
    return all(
        isinstance(i.operation, Gate) or i.name in ("barrier", "delay") for i in circuit.data
    )


def state_of(circuit: QuantumCircuit, index: int) -> np.ndarray:
    """The vector that row `index` prepares, or its density matrix if it resets or has channels."""
    if circuit.num_parameters or any(item.clbits for item in circuit.data):
        fault = "has unbound parameters" if circuit.num_parameters else "measures its qubits"
        raise ValueError(f"Row {index} is a circuit that {fault}, and so is no state.")
    kind = Statevector if _is_unitary(circuit) else DensityMatrix
    n_bytes = 64 * (2 if kind is Statevector else 4) ** circuit.num_qubits
    require_memory(n_bytes, f"The state of {circuit.num_qubits} qubits", "Use fewer qubits.")
    return kind(circuit).data


def _gates_of(circuit: QuantumCircuit) -> list[ListedGate] | None:
    """The circuit's plain gates, if they make its very state."""
    if circuit.num_parameters or not _is_unitary(circuit):
        return None
    try:
        gates = list(listed_gates(circuit, range(circuit.num_qubits)))
    except ValueError:
        return None
    if all(item.name in GATE_NAMES for item in circuit.data):
        return gates
    # Qiskit's definitions of StatePreparation and of unitaries can be wrong or approximate.
    [state] = GateList(circuit.num_qubits, tuple(gates)).states(np.empty((1, 0)))
    return gates if state_gap(state, Statevector(circuit).data) < SAME_STATE else None


def circuit_table(circuits: Sequence[QuantumCircuit]) -> np.ndarray | None:
    """The circuits as a table, or None if they can only be taken as states."""
    lists = [gates for circuit in circuits if (gates := _gates_of(circuit)) is not None]
    if len(lists) < len(circuits) or len({circuit.num_qubits for circuit in circuits}) != 1:
        return None
    table = np.zeros((len(lists), max(1, *map(len, lists)), 2, 4))
    table[:, :, 0, 0], table[:, :, 1, 0] = _NO_GATE, circuits[0].num_qubits
    for row, gates in zip(table, lists, strict=True):
        for (head, tail), (name, qubits, angles) in zip(row, gates, strict=False):
            head[: 1 + len(qubits)], tail[1 : 1 + len(angles)] = (
                (GATE_NAMES.index(name), *qubits),
                angles,
            )
    if (wrong := ~np.isfinite(table).all(axis=(1, 2, 3))).any():
        raise ValueError(f"Row {wrong.argmax()} is no state: it has an angle of NaN or infinity.")
    return table


@dataclass(frozen=True)
class CircuitShape:
    """The gates that some rows share. Every angle varies, and its inputs are their table."""

    gates: GateList
    is_mixed = False

    @classmethod
    def of(cls, row: np.ndarray) -> "CircuitShape":
        gates = []
        for position, (code, *qubits) in enumerate(row[:, 0].astype(int).tolist()):
            if code != _NO_GATE:
                like = STANDARD_GATES[GATE_NAMES[code]]
                angles = tuple(f"x{3 * position + k}" for k in range(len(like.params)))
                gates.append(ListedGate(like.name, tuple(qubits[: like.num_qubits]), angles))
        return cls(GateList(int(row[0, 1, 0]), tuple(gates)))

    @property
    def n_qubits(self) -> int:
        return self.gates.n_qubits

    @property
    def levels(self) -> int:
        return 2**self.n_qubits

    @property
    def is_real(self) -> bool:
        return self.gates.is_real

    def angles(self, inputs: np.ndarray) -> np.ndarray:
        if not holds_circuits(inputs) or [shape for _, shape in by_shape(inputs)] != [self]:
            raise ValueError(
                "This step runs one template, so its rows must be circuits with the same gates as "
                "the first training row, and only other angles. Or give all rows as states."
            )
        columns = [int(formula[1:]) for formula in self.gates.formulas]
        return inputs[:, :, 1, 1:].reshape(len(inputs), -1)[:, columns]

    def template(self, n_copies: int) -> QuantumCircuit:
        return self.gates.template(n_copies)


def by_shape(table: np.ndarray) -> list[tuple[np.ndarray, CircuitShape]]:
    """The rows of each shape, and that shape."""
    shapes, index = distinct_rows(table[:, :, 0])
    groups = [np.flatnonzero(index == number) for number in range(len(shapes))]
    return [(rows, CircuitShape.of(table[rows[0]])) for rows in groups]


def states_of_table(table: np.ndarray) -> np.ndarray:
    """Each row's state vector."""
    parts = [
        (rows, shape.gates.states(shape.angles(table[rows]))) for rows, shape in by_shape(table)
    ]
    order = np.argsort(np.concatenate([rows for rows, _ in parts]))
    return without_phase(np.concatenate([states for _, states in parts])[order])
