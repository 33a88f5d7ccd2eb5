"""Mixed states, prepared as one half of a pure state on twice the qubits."""

from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit, QuantumRegister

from ...maths.states.products import register_qubits
from .tree import Preparation


@dataclass(frozen=True)
class Purified:
    """`tree` prepares √ρ, read as a vector. Its upper qubits are a reference that is never read."""

    levels: int
    tree: Preparation
    is_mixed = True

    @staticmethod
    def tree_levels(levels: int) -> int:
        return levels * 2 ** register_qubits(levels)

    @property
    def n_qubits(self) -> int:
        return register_qubits(self.levels)

    @property
    def is_real(self) -> bool:
        return self.tree.is_real

    def angles(self, inputs: np.ndarray) -> np.ndarray:
        if inputs.ndim == 2:
            inputs = inputs[:, :, None] * inputs[:, None].conj()
        values, vectors = np.linalg.eigh(inputs)
        # The square root would blow eigenvalues of rounding size up to 1e-8.
        values[values < self.levels * np.finfo(float).eps] = 0
        roots = (vectors * np.sqrt(values)[:, None]) @ vectors.conj().swapaxes(1, 2)
        padding = [(0, 0), (0, 0), (0, 2**self.n_qubits - self.levels)]
        return self.tree.angles(np.pad(roots.swapaxes(1, 2), padding).reshape(len(inputs), -1))

    def template(self, n_copies: int) -> QuantumCircuit:
        """The registers `copy0`, `copy1`, …, and after all of them `reference0`, …"""
        copies, references = (
            [QuantumRegister(self.n_qubits, f"{name}{copy}") for copy in range(n_copies)]
            for name in ("copy", "reference")
        )
        circuit, one = QuantumCircuit(*copies, *references, name="state"), self.tree.template(1)
        for copy, reference in zip(copies, references, strict=True):
            circuit.compose(one, [*copy, *reference], inplace=True)
        return circuit
