"""The tree on a sparse coupling map, planned backwards from the finished state.

Each stage frees its target. A target between its controls needs fewer gates than one at the end,
but leaves a hole. A chain of CX gates closes that with one gate per step, as the freed target may
start in any bit that the controls decide.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...maths.states.products import register_qubits
from ..synthesis.gates import Pair
from .tree import parities
from .walks import Schedule, walk

# The search keeps this many plans, and tries as many targets in each. More gained under 1%.
_WIDTH = 4
# A stage's work is cubic in its branches, so past this many levels only one plan is followed.
_SEARCHED_LEVELS = 256
# What all the stages of a plan cost for each branch of the first, roughly.
_COST_PER_BRANCH = 3


class _Plan(NamedTuple):
    """The last gates in reverse, and the qubits in use and their bit strings before those gates."""

    schedule: Schedule
    qubits: frozenset[int]
    strings: np.ndarray

    def branches(self, target: int) -> np.ndarray:
        return np.unique(self.strings & ~(1 << target))

    def outlook(self) -> float:
        fewest = min((len(self.branches(target)) for target in self.qubits), default=0)
        return self.schedule.cost + _COST_PER_BRANCH * fewest


def _paths(root: int, qubits: frozenset[int], edges: Sequence[Pair]) -> dict[int, list[int]]:
    """A shortest path through `qubits` from `root` to each of them that it reaches."""
    paths = [[root]]
    for path in paths:
        near = {qubit for edge in edges if path[-1] in edge for qubit in edge} & qubits
        paths += [[*path, qubit] for qubit in sorted(near - {known[-1] for known in paths})]
    return {path[-1]: path for path in paths}


def _permuted(strings: np.ndarray, gates: Sequence[Pair]) -> np.ndarray:
    """The bit strings after these CX gates."""
    for control, target in gates:
        strings = strings ^ (strings >> control & 1) << target
    return strings


def _freed(
    plan: _Plan, target: int, edges: Sequence[Pair], rotations: Sequence[int]
) -> Iterator[_Plan]:
    """Plans with one stage more, and one qubit fewer in use."""
    paths = _paths(target, plan.qubits, edges)
    children = {q: [end for end, path in paths.items() if path[-2:-1] == [q]] for q in paths}
    schedule, strings = plan.schedule, plan.branches(target)
    for rotation in reversed(rotations):
        done, schedule = len(schedule.gates), walk(schedule, strings, rotation, target, children)
        strings = _permuted(strings, [gate for gate in schedule.gates[done:] if gate[1] != target])
    for end, path in paths.items():
        # Only a leaf can leave without cutting the others apart.
        if len(children[end]) + (end != target) <= 1:
            # Starting as the parity of the path, the target lets the chain clear the path's end.
            chain, mask = list(pairwise(path)), sum(1 << qubit for qubit in path)
            filled = strings | parities(strings, [mask])[:, 0] << target
            yield _Plan(schedule.then(chain), plan.qubits - {end}, _permuted(filled, chain))


def _promising(plan: _Plan, edges: Sequence[Pair]) -> list[int]:
    """The targets, those with few branches and near controls first."""

    def rank(target: int) -> tuple[int, int]:
        paths = _paths(target, plan.qubits, edges)
        return len(plan.branches(target)), sum(map(len, paths.values()))

    return sorted(sorted(plan.qubits), key=rank)


def coupled_gates(levels: int, edges: Sequence[Pair], rotations: Sequence[int]) -> list[Pair]:
    """A preparation's gates with CX only on `edges`, by a beam search over the stages."""
    n_qubits = register_qubits(levels)
    qubits = frozenset(range(n_qubits))
    if len(_paths(0, qubits, edges)) < n_qubits:
        raise ValueError(f"The edges {list(edges)} do not connect a register's {n_qubits} qubits.")
    width = _WIDTH if levels <= _SEARCHED_LEVELS else 1
    beam = [_Plan(Schedule((), 0, (0,) * n_qubits), qubits, np.arange(levels))]
    for _ in range(n_qubits):
        options = [(plan, target) for plan in beam for target in _promising(plan, edges)[:width]]
        plans = [new for plan, target in options for new in _freed(plan, target, edges, rotations)]
        beam = sorted(plans, key=_Plan.outlook)[:width]
    return list(beam[0].schedule.gates[::-1])
