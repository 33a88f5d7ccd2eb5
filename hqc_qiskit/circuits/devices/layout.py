"""Patches of a device: choosing their qubits, and transpiling circuits into their gates."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import combinations
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Delay, Parameter, SessionEquivalenceLibrary
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import Operator
from qiskit.transpiler import Target, generate_preset_pass_manager
from qiskit.transpiler.passes import (
    BasisTranslator,
    GateDirection,
    Optimize1qGatesSimpleCommutation,
)

from ..steps import Placed, Step
from .hardware import (
    GATES,
    TILTING,
    Hardware,
    Place,
    bounded_gates,
    entangling,
    has_pairs,
    restrict,
    tilting,
    vendor_gates,
)

# --------------------------------------------------------------------------------------------------
# Transpiling, with a circuit's qubit i starting on the target's qubit i.

# Saving pulses takes time quadratic in the gates, and no device keeps a signal through more.
_MOST_CX_TO_TIDY = 300


def transpile_for_device(circuit: QuantumCircuit, target: Target) -> Placed:
    """Level 1, also for pairs with gates of different kinds, and with fewer pulses around CX."""
    if not has_pairs(target):
        return transpile_plainly(circuit, target)
    if len(entangling(target.operation_names)) > 1:
        # Where some pairs have CX and others ECR, Qiskit's own pipeline fails to turn gates round.
        routed, final = transpile_plainly(circuit, _both_ways(target))
        result = transpile_plainly(GateDirection(None, target)(routed), target).circuit
    else:
        result, final = transpile_plainly(circuit, target)
    has_pulses = {"sx", "rz"} <= set(target.operation_names)
    if has_pulses and 0 < result.count_ops().get("cx", 0) <= _MOST_CX_TO_TIDY:
        # SX passes through a CX's target, and RZ through its control, to join the next rotation.
        result = Optimize1qGatesSimpleCommutation(target=target, run_to_completion=True)(result)
    return Placed(result, final)


def translate(circuit: QuantumCircuit, target: Target) -> QuantumCircuit:
    """`circuit`, which is on physical qubits, with each gate that `target` lacks spelled out."""
    return BasisTranslator(SessionEquivalenceLibrary, [], target)(circuit)


def in_standard_gates(steps: list[Step], vendors: set[str]) -> list[Step]:
    """`steps` for Aer, with the `vendors` gates replaced by their maker's own rules."""
    translator, standard = BasisTranslator(SessionEquivalenceLibrary, list(GATES)), []
    for operation, qubits in steps:
        if operation.name not in vendors:
            standard.append(Step(operation, qubits))
        elif not operation.is_parameterized():
            standard.append(Step(UnitaryGate(Operator(operation)), qubits))
        else:
            alone = QuantumCircuit(len(qubits))
            alone.append(operation, alone.qubits)
            for part, own in Placed(translator(alone), []).steps():
                standard.append(Step(part, tuple(qubits[q] for q in own)))
    return standard


def _both_ways(target: Target) -> Target:
    """`target` with each two-qubit gate in the other direction too."""
    both = Target(num_qubits=target.num_qubits)
    for name, places in target.items():
        turned = {place[::-1]: details for place, details in places.items() if place}
        both.add_instruction(target.operation_from_name(name), turned | dict(places), name=name)
    return both


def transpile_plainly(circuit: QuantumCircuit, target: Target) -> Placed:
    """Level 1 with a fixed seed. Models in files of format 1 depend on its very gates."""
    # Qiskit's translator knows no way into RY and RZ alone, so U stands in and is spelled out.
    spell_out = TILTING.intersection(target.operation_names) == {"ry"}
    if spell_out:
        target = restrict(target, range(target.num_qubits))
        target.add_instruction(GATES["u"])
    if "delay" in circuit.count_ops():
        target = restrict(target, range(target.num_qubits))
        target.add_instruction(Delay(Parameter("t")))
    # Higher levels approximate small rotations, and change the amount of noise.
    result = generate_preset_pass_manager(
        1, target=target, initial_layout=list(range(circuit.num_qubits)), seed_transpiler=0
    ).run(circuit)
    placed = Placed.of(result, circuit.num_qubits)
    if not spell_out:
        return placed
    spelled = result.copy_empty_like()
    for item in result.data:
        if item.name == "u":
            theta, phi, lam = item.params
            spelled.rz(lam, item.qubits)
            spelled.ry(theta, item.qubits)
            spelled.rz(phi, item.qubits)
        else:
            spelled.append(item)
    return Placed(spelled, placed.final)


# --------------------------------------------------------------------------------------------------
# Patches and their working gates.

# Turning a gate round costs four one-qubit gates, so only a clearly worse direction is given up.
_WORSE_FACTOR, _WORSE_MARGIN = 2, 0.01

Gates = list[tuple[str, Place]]


def _avoided(target: Target) -> set[str]:
    """Two-qubit gates with bounds on their angles, which rows would break, if others serve."""
    names = entangling(target.operation_names)
    return names & bounded_gates(target) if names - bounded_gates(target) else set()


def working_gates(
    hardware: Hardware, target: Target
) -> tuple[dict[int, set[str]], dict[Place, Gates]]:
    """The operations of each qubit that can be turned and read, and the gates of their pairs."""
    single: dict[int, set[str]] = defaultdict(set)
    pairs: dict[Place, Gates] = defaultdict(list)
    two_qubit = (entangling(target.operation_names) | vendor_gates(target)) - _avoided(target)
    turning = tilting(target)
    for name, place in hardware.places(target):
        if len(place) == 1:
            single[place[0]].add(name)
        elif name in two_qubit:
            pairs[tuple(sorted(place))].append((name, place))
    single = {q: names for q, names in single.items() if "measure" in names and names & turning}
    working = {}
    for pair, gates in pairs.items():
        if all(qubit in single for qubit in pair):
            most = _WORSE_FACTOR * min(hardware.error(*gate) for gate in gates) + _WORSE_MARGIN
            working[pair] = [gate for gate in gates if hardware.error(*gate) <= most]
    return single, working


class Patch(NamedTuple):
    """The physical `qubits` that run one circuit, out of a device's `size` qubits.

    `target` has their gates, with the qubits renumbered from 0.
    """

    target: Target
    qubits: list[int]
    size: int
    transpile: Callable[[QuantumCircuit, Target], Placed] = transpile_for_device

    def edges(self) -> set[tuple[int, int]] | None:
        """The coupled pairs, or None if the target couples all."""
        coupling = self.target.build_coupling_map()
        return None if coupling is None else {(min(edge), max(edge)) for edge in coupling}

    def place(self, circuit: QuantumCircuit) -> Placed:
        """`circuit` in the device's gates, with its qubit i starting on the i-th of `qubits`."""
        return self.embed(self.transpile(circuit, self.target))

    def embed(self, local: Placed) -> Placed:
        """A circuit that was transpiled for `target`, on the physical qubits."""
        placed = QuantumCircuit(self.size)
        placed.add_register(*local.circuit.cregs)
        placed.compose(local.circuit, self.qubits, inplace=True, copy=False)
        return Placed(placed, [self.qubits[q] for q in local.final])


def place_on_each(
    circuit: QuantumCircuit, hardware: Hardware, target: Target, patches: Sequence[Sequence[int]]
) -> list[Placed]:
    """`circuit` on each of `patches`. Those with the same gates share one transpilation."""
    single, pairs = working_gates(hardware, target)
    known: dict[tuple[frozenset, ...], tuple[Patch, Placed]] = {}
    placed = []
    for qubits in map(list, patches):
        gates = frozenset(
            (name, *map(qubits.index, place))
            for pair in combinations(sorted(qubits), 2)
            for name, place in pairs.get(pair, ())
        )
        if (key := (gates, *(frozenset(single.get(q, ())) for q in qubits))) not in known:
            patch = cut_patch(hardware, target, qubits)
            known[key] = patch, patch.transpile(circuit, patch.target)
        patch, local = known[key]
        placed.append(patch._replace(qubits=qubits).embed(local))
    return placed


def cut_patch(
    hardware: Hardware, target: Target, qubits: list[int], *, plain: bool = False
) -> Patch:
    """The patch on `qubits`, without broken directions and gates that would escape the noise.

    A `plain` one keeps them all, and is transpiled by level 1 alone.
    """
    if plain:
        return Patch(restrict(target, qubits), qubits, target.num_qubits, transpile_plainly)
    single, pairs = working_gates(hardware, target)
    if faulty := [qubit for qubit in qubits if qubit not in single]:
        raise ValueError(f"The qubits {faulty} are faulty: the device has no gates for them.")
    listed = {(n, p) for n in entangling(target.operation_names) for p in target[n] if p}
    without = [*listed.difference(*pairs.values()), *((name, None) for name in _avoided(target))]
    return Patch(restrict(target, qubits, without), qubits, target.num_qubits)


# --------------------------------------------------------------------------------------------------
# Choosing qubits: a line of good, long-lived ones, wherever the device has one.

_BEAM_WIDTH = 300
# Only the best few sets try to leave the line, which keeps the search linear in the width.
_BRANCHING_WIDTH = 20
# A line loses to a tree only if it keeps under a third of the tree's contrast.
_BRANCH_COST = 1.2
# Short measurements put about 2, 7 and 14 gates on each coupling of 2, 4 and 6 qubits.
_GATES_PER_EDGE_AND_QUBIT, _MOST_GATES_PER_EDGE = 2, 10
# Each two-qubit gate comes with a rotation of both qubits, which takes two pulses.
_PULSES_PER_GATE = 2


_Beam = list[tuple[float, tuple[int, ...]]]


class _Costs(NamedTuple):
    """Minus the log of the contrast that each qubit, and each coupling, leaves."""

    qubits: dict[int, float]
    edges: dict[int, dict[int, float]]


def _loss(error: float, levels: int) -> float:
    """The cost of a depolarising channel with this average infidelity."""
    return -math.log(max(1e-9, 1 - error * levels / (levels - 1)))


def _costs(hardware: Hardware, target: Target, width: int) -> _Costs:
    single, pairs = working_gates(hardware, target)
    per_edge = min(_GATES_PER_EDGE_AND_QUBIT * (width - 1), _MOST_GATES_PER_EDGE)
    durations = {
        pair: fmean(hardware.duration(*gate) for gate in gates) for pair, gates in pairs.items()
    }
    # The rate at which a waiting qubit's Bloch vector shrinks, averaged over its three axes.
    decay = {q: fmean(1 / hardware.lifetimes(q)[axis] for axis in (0, 1, 1)) for q in single}
    # A gate on one coupling makes about half of the other qubits wait.
    waiting = max(0, width - 2) / 2
    typical_wait = waiting * median(durations.values() or [0])
    typical_decay = waiting * median(decay.values() or [0])
    qubits, turning = {}, tilting(target)
    for qubit, names in single.items():
        pulse = min(hardware.error(name, (qubit,)) for name in names & turning)
        qubits[qubit] = (
            _loss(hardware.error("measure", (qubit,)), 2)
            + _PULSES_PER_GATE * (per_edge + 2) * _loss(pulse, 2)
            + per_edge * typical_wait * decay[qubit]
        )
    edges: dict[int, dict[int, float]] = defaultdict(dict)
    for (a, b), gates in pairs.items():
        # A gate cannot be better than its qubits' relaxation allows, whatever is stated.
        relaxation = durations[a, b] * (decay[a] + decay[b]) * 4 / 5
        loss = max(relaxation, fmean(_loss(hardware.error(*gate), 4) for gate in gates))
        edges[a][b] = edges[b][a] = per_edge * (loss + durations[a, b] * typical_decay)
    return _Costs(qubits, edges)


def _grow(costs: _Costs, beam: _Beam, width: int) -> _Beam:
    """The cheapest connected sets of `width` qubits that extend those of `beam`, best first."""
    for _ in range(width - len(beam[0][1])):
        grown: dict[tuple[frozenset[int], int], tuple[float, tuple[int, ...]]] = {}
        for rank, (cost, path) in enumerate(beam):
            taken = frozenset(path)
            for old in path if rank < _BRANCHING_WIDTH or not grown else path[-1:]:
                for new in costs.edges[old].keys() - taken:
                    step = costs.edges[old][new] + costs.qubits[new]
                    found = cost + step + _BRANCH_COST * (old != path[-1]), (*path, new)
                    grown[taken, new] = min(found, grown.get((taken, new), found))
        if not grown:
            raise ValueError(f"The circuit needs {width} connected qubits, which the device lacks.")
        beam = heapq.nsmallest(_BEAM_WIDTH, grown.values())
    return beam


def choose_qubits(
    hardware: Hardware, target: Target, width: int, first: Sequence[int] = ()
) -> list[int]:
    """`width` connected qubits that begin with `first`, by a beam search."""
    costs = _costs(hardware, target, width)
    if len(costs.qubits) < width:
        raise ValueError(
            f"The circuit needs {width} qubits, and the device has {len(costs.qubits)} that work."
        )
    if not has_pairs(target):
        best = sorted(costs.qubits.keys() - set(first), key=lambda q: (costs.qubits[q], q))
        return [*first, *sorted(best[: width - len(first)])]
    starts: _Beam = sorted((cost, (qubit,)) for qubit, cost in costs.qubits.items())
    beam = _grow(costs, [(0.0, tuple(first))] if first else starts, width)
    # A line costs the same both ways, and an ancilla would follow its last qubit.
    ties = [path for cost, path in beam if math.isclose(cost, beam[0][0])]
    return list(min(ties, key=lambda path: (not costs.edges[path[-1]].keys() - set(path), path)))


# --------------------------------------------------------------------------------------------------
# Packing: more patches of the first one's shape, with an idle qubit between any two.

# A gate or a readout that fails this often is broken.
_BROKEN = 0.3
# For each qubit that a patch can start on, so many ways to go on are kept.
_WAYS_FROM_A_QUBIT = 16
# How much a patch's worth counts against the room that it takes: not at all, evenly, and mostly.
_WEIGHTS_OF_WORTH = (0, 1, 8)
# On a small chip, "auto" moves the first patch out of the others' way if it keeps this worth.
_SMALL_CHIP, _WORTH_MOVING = 40, 0.9


def chip_couplings(target: Target) -> list[tuple[int, int]]:
    """Every coupled pair, whether it works or not."""
    return sorted({(min(pair), max(pair)) for pair in target.qargs or () if len(pair or ()) == 2})


def _sound_costs(hardware: Hardware, target: Target, width: int) -> _Costs:
    """The costs of the qubits and couplings that are not broken."""
    costs, (single, pairs) = _costs(hardware, target, width), working_gates(hardware, target)
    needed = {*tilting(target), "measure"}
    qubits = {
        qubit: cost
        for qubit, cost in costs.qubits.items()
        if all(hardware.error(name, (qubit,)) < _BROKEN for name in single[qubit] & needed)
    }
    edges: dict[int, dict[int, float]] = defaultdict(dict)
    for (a, b), gates in pairs.items():
        if a in qubits and b in qubits and all(hardware.error(*g) < _BROKEN for g in gates):
            edges[a][b] = edges[b][a] = costs.edges[a][b]
    return _Costs(qubits, edges)


def _lookalikes(costs: _Costs, shape: set[tuple[int, int]], width: int) -> _Beam:
    """Sets of qubits that have the couplings `shape`, each in its cheapest order, best first."""
    order, links = [0], [list[int]()]
    while len(order) < width:
        joined = {
            new: [at for at, old in enumerate(order) if (min(old, new), max(old, new)) in shape]
            for new in range(width)
            if new not in order
        }
        order.append(next(new for new, olds in joined.items() if olds))
        links.append(joined[order[-1]])
    found: dict[frozenset[int], tuple[float, tuple[int, ...]]] = {}
    for start, own in costs.qubits.items():
        beam: _Beam = [(own, (start,))]
        for olds in links[1:]:
            grown = (
                (
                    cost + costs.qubits[new] + sum(costs.edges[new][path[at]] for at in olds),
                    (*path, new),
                )
                for cost, path in beam
                for new in costs.edges[path[olds[0]]]
                if new not in path and all(path[at] in costs.edges[new] for at in olds)
            )
            beam = heapq.nsmallest(_WAYS_FROM_A_QUBIT, grown)
        for cost, path in beam:
            # Rounded, so that a line and its reverse tie on every machine.
            way = round(cost, 9), tuple(path[order.index(q)] for q in range(width))
            found[frozenset(path)] = min(way, found.get(frozenset(path), way))
    return sorted(found.values())


def _packed(clashes: np.ndarray, worth: np.ndarray) -> list[int]:
    """Again and again, take the patch that is worth most against all that it rules out."""
    free, taken = np.ones(len(worth), dtype=bool), []
    while free.any():
        shares = worth[free] / (clashes[np.ix_(free, free)] @ worth[free])
        taken.append(int(np.flatnonzero(free)[shares.round(9).argmax()]))
        free &= ~clashes[taken[-1]]
    return sorted(taken)


class _Packing(NamedTuple):
    """Patches that keep apart, best first, and each one's contrast against the best possible."""

    patches: list[tuple[int, ...]]
    worth: np.ndarray


def _packings(hardware: Hardware, target: Target, like: Patch, taken: list[int]) -> list[_Packing]:
    """A few ways to fill the chip around the `taken` qubits with patches `like` this one."""
    width, near = len(like.qubits), np.eye(target.num_qubits)
    for a, b in chip_couplings(target):
        near[a, b] = near[b, a] = 1
    blocked = near[taken].sum(axis=0) > 0
    ways = _lookalikes(_sound_costs(hardware, target, width), like.edges() or set(), width)
    ways = [(cost, path) for cost, path in ways if not blocked[list(path)].any()]
    members = np.zeros((len(ways), target.num_qubits))
    for row, (_, path) in zip(members, ways, strict=True):
        row[list(path)] = 1
    clashes = members @ near @ members.T > 0
    worth = np.exp(-np.minimum([cost - ways[0][0] for cost, _ in ways], 20))
    found = (_packed(clashes, worth**weight) for weight in _WEIGHTS_OF_WORTH)
    return [_Packing([ways[at][1] for at in each], worth[each]) for each in found]


def making_room(hardware: Hardware, target: Target, best: Patch, count: int | None) -> list[int]:
    """The first patch's qubits: those of `best`, unless it is in the way of `count` patches."""
    if count is None and target.num_qubits > _SMALL_CHIP:
        return best.qubits
    most = 1 + max(len(each.patches) for each in _packings(hardware, target, best, best.qubits))
    if count is not None and most >= count:
        return best.qubits
    free = max(_packings(hardware, target, best, []), key=lambda each: len(each.patches))
    moves = len(free.patches) > most and (count is not None or free.worth[0] >= _WORTH_MOVING)
    return list(free.patches[0]) if moves else best.qubits


def pack(
    hardware: Hardware, target: Target, first: Patch, count: int | None
) -> list[tuple[int, ...]]:
    """The patches after `first`, best first: `count` in all, or with None a chip full of them."""
    packings = _packings(hardware, target, first, first.qubits)
    if count is None:
        return max(packings, key=lambda each: each.worth.sum()).patches
    if count > (most := 1 + max(len(each.patches) for each in packings)):
        raise ValueError(
            f"patches={count} is too many: with an idle qubit between them, {most} of this "
            f"{len(first.qubits)}-qubit circuit {'fits' if most == 1 else 'fit'} on the device. "
            f"Use patches={most} or patches='auto'."
        )
    enough = (each for each in packings if len(each.patches) >= count - 1)
    return max(enough, key=lambda each: each.worth[: count - 1].sum()).patches[: count - 1]
