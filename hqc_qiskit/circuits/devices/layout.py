"""Which physical qubits to use: a line of good, long-lived qubits, wherever the device has one."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from qiskit.transpiler import Target

from .hardware import Hardware
from .patch import working_gates
from .targets import has_pairs, tilting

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
