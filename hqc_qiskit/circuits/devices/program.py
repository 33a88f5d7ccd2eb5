"""A circuit on physical qubits, and the gates and channels that simulate it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit

from ..steps import Step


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
        used = (qubits for op, qubits in self.steps() if op.name not in ("barrier", "delay"))
        return sorted(set(self.final).union(*used))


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

    @property
    def is_noisy(self) -> bool:
        misread = any(not np.array_equal(matrix, np.eye(2)) for matrix in self.confusions)
        steps = self.preparation + self.measurement
        return misread or any(step.operation.name == "superop" for step in steps)
