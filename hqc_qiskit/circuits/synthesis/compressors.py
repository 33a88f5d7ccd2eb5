"""Circuits, independent of the data, that move the symmetric subspace onto fewer qubits.

The copies are split into blocks, and each block is compressed by itself. Small blocks that have
no known compressor get a fitted one, on top of the best split of their own copies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ...maths.bases.symmetric import SymmetricBasis
from .dilation import qubits_for
from .fitting import fit_all_to_all
from .gates import Gate, count_cz, placed, transform
from .known_compressors import ALL_TO_ALL, Catalogue
from .objectives import stay_in_groups
from .tables import placed_strings

_MAX_FITTED_CONDITIONS = 64
# Without them most attempts stall, which would dominate the time to compile.
_SPARE_ANGLES = 6


@dataclass(frozen=True, eq=False)
class Compressor:
    """Gates after which every ψ^⊗n lies on the `active` qubits, with all others in |0⟩.

    If `mirrored`, exchanging the two halves of `active` leaves those states as they are.
    `cleared` are the other qubits that should be the first to serve as ancillas.
    """

    basis: SymmetricBasis
    gates: list[Gate]
    active: list[int]
    mirrored: bool = False
    cleared: Sequence[int] = ()

    @property
    def n_qubits(self) -> int:
        return qubits_for(self.basis.levels) * self.basis.n_copies

    @property
    def cost(self) -> int:
        return count_cz(self.gates)

    @cached_property
    def outputs(self) -> np.ndarray:
        """The symmetric basis after the gates, as columns on the active qubits."""
        isometry = self.basis.isometry(2 ** qubits_for(self.basis.levels))
        strings = placed_strings(np.arange(2 ** len(self.active)), self.active)
        return transform(self.gates, self.n_qubits, isometry)[strings]

    def widened(self, width: int) -> list[int]:
        """The active qubits, then cleared ones and then new ones, up to `width` in all."""
        return list(dict.fromkeys([*self.active, *self.cleared, *range(width)]))[:width]

    def beside(self, other: "Compressor") -> "Compressor":
        """This one on the first registers, and `other` on the next."""
        shifted = range(self.n_qubits, self.n_qubits + other.n_qubits)
        return Compressor(
            SymmetricBasis(self.basis.levels, self.basis.n_copies + other.basis.n_copies),
            self.gates + placed(other.gates, shifted),
            self.active + [shifted[qubit] for qubit in other.active],
            mirrored=other is self,
        )


def known(catalogue: Catalogue, basis: SymmetricBasis) -> list[Compressor]:
    entries = catalogue.get((basis.levels, basis.n_copies), [])
    return [Compressor(basis, gates, list(active)) for gates, active in entries]


def _squeezed(compressor: Compressor) -> list[Compressor]:
    """The compressor with a fitted circuit that clears its last active qubit, if that is cheap."""
    size, half = compressor.basis.size, 2 ** (len(compressor.active) - 1)
    if size > half or size * half > _MAX_FITTED_CONDITIONS:
        return []
    goal = stay_in_groups(np.array([size]), np.split(np.arange(2 * half), 2))
    n_angles = size * half + _SPARE_ANGLES
    gates = fit_all_to_all(n_angles, compressor.outputs, goal, np.random.default_rng(0))
    if gates is None:
        return []
    gates = compressor.gates + placed(gates, compressor.active)
    return [Compressor(compressor.basis, gates, compressor.active[:-1])]


def cheapest_by_width(candidates: list[Compressor]) -> list[Compressor]:
    """For each number of active qubits, ascending, the cheapest that no narrower one beats."""
    kept: list[Compressor] = []
    for candidate in sorted(candidates, key=lambda c: (len(c.active), c.cost, not c.mirrored)):
        if not kept or candidate.cost < kept[-1].cost:
            kept.append(candidate)
    return kept


@cache
def _blocks(basis: SymmetricBasis) -> list[Compressor]:
    """The compressors for a block of copies, beside which others follow."""
    found = compressors(basis)
    return cheapest_by_width(found + _squeezed(found[0]))


@cache
def compressors(basis: SymmetricBasis) -> list[Compressor]:
    """The choices before a measurement, from the narrowest to the one without gates.

    Fitted compressors serve only parts of the copies. On all of them, one would cost as many
    gates as it saves.
    """
    levels, n_copies = basis.levels, basis.n_copies
    if n_copies == 1:
        return [Compressor(basis, [], list(range(qubits_for(levels))))]
    split = [
        first.beside(second)
        for fewer in range(1, n_copies // 2 + 1)
        for first in _blocks(SymmetricBasis(levels, n_copies - fewer))
        for second in _blocks(SymmetricBasis(levels, fewer))
    ]
    return cheapest_by_width(known(ALL_TO_ALL, basis) + split)
