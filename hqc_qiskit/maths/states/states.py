"""The states of many rows, one register at a time. No matrix on n registers is held."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array, conj, is_complex, namespace
from ..linalg import squared_lengths
from ..memory import format_count, require_memory


@dataclass(frozen=True)
class PureStates:
    """One unit vector ψ for each row, shape (rows, levels). Every register holds ψ."""

    vectors: Array

    def __len__(self) -> int:
        return self.vectors.shape[0]


@dataclass(frozen=True)
class MixedStates:
    """Each register's density matrix for each row. Their Kronecker product is the row's state.

    `registers` have shape (rows, levels, levels), the last copy first. Under noise they may
    differ, and those that do not are one array.
    """

    registers: tuple[np.ndarray, ...]

    def __len__(self) -> int:
        return len(self.registers[0])

    def truncated(self, levels: int) -> Self:
        """Without the levels that only pad a register to whole qubits."""
        return type(self)(tuple(matrices[:, :levels, :levels] for matrices in self.registers))

    def components(self) -> tuple[np.ndarray, np.ndarray]:
        """Vectors v on all registers, whose v v† add up to the states, and the row of each."""
        side = math.prod(matrices.shape[1] for matrices in self.registers)
        require_memory(
            32 * len(self) * side**2,
            f"Holding {len(self):,} mixed states of {format_count(side)} dimensions",
            "Use fewer copies or rows, or a measurement that needs only the centroids.",
        )
        products = np.ones((len(self), 1, 1))
        for matrices in self.registers:
            values, vectors = np.linalg.eigh(matrices)
            factors = (vectors * np.sqrt(np.maximum(values, 0))[:, None]).swapaxes(1, 2)
            size = products.shape[1] * factors.shape[1]
            products = np.einsum("rai,rbj->rabij", products, factors).reshape(-1, size, size)
        vectors = products.reshape(-1, side)
        kept = np.flatnonzero(squared_lengths(vectors) > np.finfo(float).eps)
        return vectors[kept], kept // side


States = PureStates | MixedStates


def copies_of(states: np.ndarray, n_copies: int) -> States:
    """Vectors (rows, levels) or density matrices (rows, levels, levels) on `n_copies` registers."""
    return PureStates(states) if states.ndim == 2 else MixedStates((states,) * n_copies)


def concatenated(blocks: list[States]) -> States:
    """The rows of all blocks, which are of one kind."""
    if pure := [block.vectors for block in blocks if isinstance(block, PureStates)]:
        return PureStates(np.concatenate(pure))
    mixed = [block.registers for block in blocks if isinstance(block, MixedStates)]
    distinct = {id(parts[0]): parts for parts in zip(*mixed, strict=True)}
    joined = {key: np.concatenate(parts) for key, parts in distinct.items()}
    return MixedStates(tuple(joined[id(matrices)] for matrices in mixed[0]))


def real_vectors(states: Array) -> Array:
    """Real vectors whose dot products are the tr(ρσ) of these vectors or density matrices."""
    xp = namespace(states)
    matrices = states if states.ndim == 3 else states[:, :, None] * conj(states)[:, None, :]
    flat = xp.reshape(matrices, (states.shape[0], -1))
    return xp.real(flat) + xp.imag(flat) if is_complex(flat) else flat
