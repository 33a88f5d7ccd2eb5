"""Circuits, independent of the data, that move the symmetric subspace onto fewer qubits.

The copies are split into blocks, and each block is compressed by itself. Small blocks that have
no known compressor get a fitted one, on top of the best split of their own copies. On a coupling
map, the result is then routed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np
from qiskit.transpiler import CouplingMap
from qiskit.transpiler.passes import SabreSwap

from ...maths.bases import SymmetricBasis
from ..ansatz import Ansatz
from ..gates import Gate, GateList, Pair
from .blocks import count_cz, cx, cz, move, placed, swap, to_circuit, transform
from .compiled import placed_strings
from .decompositions import rotation_gates
from .fitting import fit_all_to_all, stay_in_groups
from .generic import qubits_for

# --------------------------------------------------------------------------------------------------
# Compressors whose layouts are much shorter than counting their conditions would suggest.
#
# Each is an `Ansatz` with one CZ a layer, on the pairs of digits. `tools/find_compressors.py`
# finds such angles.


def ansatz_of(layout: str) -> Ansatz:
    pairs = [(int(word[0]), int(word[1])) for word in layout.split()]
    return Ansatz(1 + max(map(max, pairs)), [[pair] for pair in pairs])


def _gates(layout: str, angles: str) -> list[Gate]:
    return ansatz_of(layout).gates(np.array(angles.split(), dtype=float))


# Three copies of a qubit, onto two qubits. The third reads 1 on exactly the states that are not
# symmetric.
_THREE_QUBITS = _gates(
    "02 01 12 02 02",
    """
    2.6721068514189925 -0.4694858021707997 1.101310524624096 1.5707963267948966
    -1.5707963267948966 0.7853981633974483 1.5707963267948966 -1.6591593537978095
    -0.9644132268939174 -0.6230939394893933 -0.9553166181245092 -0.15922423811492292
    -1.424893463375172
    """,
)

# In a symmetric state, the registers' low bits are symmetric exactly if their high bits are.
_THREE_QUQUARTS = [*placed(_THREE_QUBITS, [0, 2, 4]), *placed(_THREE_QUBITS, [1, 3, 5]), *cx(4, 5)]

_THREE_QUTRITS = _THREE_QUQUARTS + _gates(
    "13 13 34 03 13 02 04 34 34 04 34",
    """
    0.2633193950095327 0.2633193950095327 2.7604698784219064 1.1896735516270098 0.0
    -1.5707963267948966 1.5707963267948966 1.5707963267948966 2.617993877991495 1.0471975511965983
    -3.141592653589793 1.5707963267948966 -3.141592653589793 0.5195552578839715 0.7853981633974483
    1.0471975511965983 1.169432908347762 2.094395102393195 0.0 -2.356194490192344
    2.526112944919406 -3.141592653589793 2.526112944919406 0.5259762622412785 -2.526112944919406
    1.5694495269757862 -0.6154797086703869
    """,
)

_TWO_QUTRITS = _gates(
    "02 13 12 13 12 01 23 13 23",
    """
    1.5707963267948966 -3.141592653589793 0.0 -1.5707963267948966 -1.5707963267948968
    -1.5707963267948966 2.356194490192344 1.5707963267948966 -1.5707963267948966
    0.9553166181245096 2.356194490192345 2.356194490192345 0.0 0.9553166181245096
    -0.7989690464233079 -1.0471975511965974 0.0 -0.7853981633974483 -1.5401625626755422
    2.356194490192345 -0.6325524526202742 2.356194490192345
    """,
)

_THREE_QUBITS_ON_A_LINE = _gates(
    "12 01 01 12 01 12",
    """
    -1.7123013831188727 -1.712301383118873 3.000087597265817 1.5707963267948966 1.5707963267948966
    1.5707963267948966 0.7853981633974483 -3.1415926535897927 -1.5707963267948966
    -1.5707963267948966 0.9553166181245094 -2.776743431413277 2.3561944901923453
    -2.3157985673430392 0.9553166181245094
    """,
)

# Sorting the low bits from the high ones puts the two third qubits side by side.
_THREE_QUQUARTS_ON_A_LINE = [
    *swap(1, 2),
    *swap(3, 4),
    *swap(2, 3),
    *placed(_THREE_QUBITS_ON_A_LINE, [0, 1, 2]),
    *placed(_THREE_QUBITS_ON_A_LINE, [5, 4, 3]),
    *cx(2, 3),
    *move(4, 3),
    *move(5, 4),
]

_THREE_QUTRITS_ON_A_LINE = _THREE_QUQUARTS_ON_A_LINE + _gates(
    "01 34 12 23 34 01 12 23 12 23 12 23 12 01 01",
    """
    2.6352383750893007 2.358265987357786 0.0 -2.439057833056399 -0.5063542785004924 0.0
    2.0943951023931953 1.0471975511965979 0.0 -1.0471975511965979 0.0 1.5707963267948963
    1.0471975511965976 1.0896649712113442 0.4601384944693568 -3.002368497366109 1.0047301311818506
    -2.356194490192345 1.5707963267948966 0.5741893183525163 1.5707963267948968 -1.282573288904341
    -0.9553166181245094 -2.1862760354652835 -3.1415926535897927 -0.7853981633974483
    -1.8030297199081808 2.4953508171759973 2.5795542547828005 2.205919787023257
    -2.6799536954868066 1.5707963267948966 1.5707963267948963 1.5707963267948968
    -2.4264902442164447
    """,
)

# By levels and copies: the gates, and the qubits that keep the state.
Catalogue = dict[tuple[int, int], list[tuple[list[Gate], range]]]

ALL_TO_ALL: Catalogue = {
    (2, 3): [(_THREE_QUBITS, range(2))],
    (3, 2): [(_TWO_QUTRITS, range(3))],
    (3, 3): [(_THREE_QUTRITS, range(4)), (_THREE_QUQUARTS, range(5))],
    (4, 3): [(_THREE_QUQUARTS, range(5))],
}

ON_A_LINE: Catalogue = {
    (3, 3): [(_THREE_QUTRITS_ON_A_LINE, range(1, 5))],
    (4, 3): [(_THREE_QUQUARTS_ON_A_LINE, range(5))],
}


# --------------------------------------------------------------------------------------------------
# The choice of compressors when any two qubits can be joined.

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

    def move_to(self, other: "Compressor") -> "Compressor":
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
        first.move_to(second)
        for fewer in range(1, n_copies // 2 + 1)
        for first in _blocks(SymmetricBasis(levels, n_copies - fewer))
        for second in _blocks(SymmetricBasis(levels, fewer))
    ]
    return cheapest_by_width(known(ALL_TO_ALL, basis) + split)


# --------------------------------------------------------------------------------------------------
# Compressors on a coupling map, leaving the active qubits next to each other.

_ROUTING_SEEDS = 4


def _coupling_map(edges: tuple[Pair, ...], n_qubits: int) -> CouplingMap:
    """The undirected map, which must connect exactly the qubits 0 to `n_qubits` − 1."""
    coupling = CouplingMap([*edges, *((second, first) for first, second in edges)])
    if coupling.size() != n_qubits or not coupling.is_connected():
        raise ValueError(
            f"coupling must connect the registers' qubits 0 to {n_qubits - 1} and no others, "
            f"but it is {list(edges)}."
        )
    return coupling


def _shortened(gates: list[Gate]) -> list[Gate]:
    """A run of gates on one pair needs at most two CZs, or three if it has an odd number."""
    n_cz = count_cz(gates)
    if n_cz <= 3:
        return gates
    pair = next(gate.qubits for gate in gates if len(gate.qubits) == 2)
    local = [gate._replace(qubits=tuple(map(pair.index, gate.qubits))) for gate in gates]
    odd = [cz(0, 1)] * (n_cz % 2)
    return placed(rotation_gates(transform(local + odd, 2, np.eye(4))) + odd, pair)


def _merged(gates: list[Gate]) -> list[Gate]:
    """Merge each swap with the gates next to it on the same pair."""
    runs: list[list[Gate]] = []
    latest: dict[int, int] = {}
    for gate in gates:
        at = latest.get(gate.qubits[0])
        if at is None or at != latest.get(gate.qubits[-1]):
            at = len(runs)
            runs.append([])
            latest.update(dict.fromkeys(gate.qubits, at))
        runs[at].append(gate)
    return [gate for run in runs for gate in _shortened(run)]


def _brought_together(
    active: list[int], centre: int, coupling: CouplingMap
) -> tuple[list[Gate], list[int]]:
    """Move the active qubits towards `centre` until they are connected, and say where they end."""
    gates, ends = [], {centre: centre}
    for qubit in sorted(active, key=lambda qubit: coupling.distance(qubit, centre))[1:]:
        _, *path = coupling.shortest_undirected_path(qubit, centre)
        here = qubit
        for there in path:
            if there in ends.values():
                break
            gates += move(here, there)
            here = there
        ends[qubit] = here
    return gates, [ends[qubit] for qubit in active]


def _swapped(
    compressor: Compressor, coupling: CouplingMap, seed: int
) -> tuple[list[Gate], list[int]]:
    """The gates with swaps between them, and where each active qubit ends."""
    circuit = SabreSwap(coupling, "decay", seed=seed, trials=1)(
        to_circuit(compressor.gates, compressor.n_qubits)
    )
    gates, active = [], compressor.active
    for gate in GateList.of(circuit).gates:
        if gate.name == "swap":
            a, b = gate.qubits
            gates += swap(a, b)
            active = [{a: b, b: a}.get(qubit, qubit) for qubit in active]
        else:
            gates.append(gate)
    return gates, active


def _routed(compressor: Compressor, coupling: CouplingMap) -> Compressor:
    """The shortest of a few routings of `compressor`."""
    if not compressor.gates:
        return replace(compressor, mirrored=False)
    candidates = []
    for seed in range(_ROUTING_SEEDS):
        gates, active = _swapped(compressor, coupling, seed)
        options = (_brought_together(active, centre, coupling) for centre in active)
        moves, active = min(options, key=lambda option: len(option[0]))
        distances = coupling.distance_matrix[active].min(axis=0)
        nearest = np.argsort(distances, kind="stable")[len(active) :].tolist()
        gates = _merged(gates + moves)
        candidates.append(Compressor(compressor.basis, gates, active, cleared=nearest))
    return min(candidates, key=lambda candidate: candidate.cost)


@lru_cache(maxsize=64)
def routed_compressors(basis: SymmetricBasis, edges: tuple[Pair, ...]) -> list[Compressor]:
    """The choices before a measurement, with gates only on `edges`."""
    choices = compressors(basis) + known(ON_A_LINE, basis)
    coupling = _coupling_map(edges, choices[0].n_qubits)
    return cheapest_by_width([_routed(choice, coupling) for choice in choices])
