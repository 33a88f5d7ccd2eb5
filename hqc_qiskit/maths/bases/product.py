"""Coordinates on the whole space of n registers: the plain tensor product."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..states.products import product_expectations, product_sums, register_qubits, tensor_power
from ..states.states import MixedStates


@dataclass(frozen=True)
class ProductBasis:
    """All `levels ** n_copies` products of levels. States of fewer levels are padded with zeros."""

    levels: int
    n_copies: int

    @classmethod
    def of_qubits(cls, levels: int, n_copies: int) -> Self:
        """The bit strings of registers that are padded to whole qubits."""
        return cls(2 ** register_qubits(levels), n_copies)

    @property
    def size(self) -> int:
        return self.levels**self.n_copies

    def coordinates(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates of ψ^⊗n for each row ψ, and the log of a factor left out (none here)."""
        return tensor_power(states, self.n_copies, self.levels), np.zeros(len(states))

    def embedding(self, larger: "ProductBasis") -> np.ndarray:
        """This basis as columns, in the coordinates of a `larger` one."""
        digits = np.indices((self.levels,) * self.n_copies).reshape(self.n_copies, -1)
        columns = np.zeros((larger.size, self.size))
        positions = np.ravel_multi_index(tuple(digits), (larger.levels,) * self.n_copies)
        columns[positions, np.arange(self.size)] = 1
        return columns

    def _padded(self, states: MixedStates) -> list[np.ndarray]:
        if len(states.registers) < self.n_copies:  # one matrix on all registers
            return list(states.registers)
        padding = (0, self.levels - states.registers[0].shape[1])
        return [np.pad(rho, [(0, 0), padding, padding]) for rho in states.registers]

    def means(self, states: MixedStates, weights: np.ndarray) -> np.ndarray:
        """The states' sum under each column of `weights`."""
        return product_sums(self._padded(states), weights)

    def expectations(self, states: MixedStates, operators: np.ndarray) -> np.ndarray:
        """Each state's expectation of each operator, shape (rows, operators)."""
        return product_expectations(self._padded(states), operators)
