"""Choose a preparation's gates."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ...maths.states.products import register_qubits
from ..budget.layers import Edges, sorted_edges
from ..synthesis.gates import Pair
from .coupled import coupled_gates
from .tree import RY, RZ, Preparation, require_levels


def _gray_path(count: int) -> list[int]:
    """The numbers below `count`, ordered so that neighbours differ in one bit."""
    cube = 1 << (count.bit_length() - 1)
    head = [cube + value for value in _gray_path(count - cube)] if count > cube else []
    start = head[-1] - cube if head else 0
    return head + [start ^ step ^ (step >> 1) for step in range(cube)]


def _all_to_all(levels: int, rotations: Sequence[int]) -> list[tuple[int, int]]:
    """Each qubit from the highest down. Padding never occurs, so it costs no gates."""
    gates = []
    for target in reversed(range(register_qubits(levels))):
        path = _gray_path(-(-levels // 2 ** (target + 1)))
        for rotation in rotations:
            gates.append((rotation, target))
            for before, after in pairwise(path):
                gates += [(target + (before ^ after).bit_length(), target), (rotation, target)]
    return gates


@lru_cache(maxsize=64)
def _plan(levels: int, edges: tuple[Pair, ...] | None, rotations: tuple[int, ...]) -> Preparation:
    gates = _all_to_all(levels, rotations)
    if edges is not None and not {(low, high) for high, low in gates if high >= 0} <= set(edges):
        gates = coupled_gates(levels, edges, rotations)
    shared = np.array(gates)
    shared.flags.writeable = False
    return Preparation(levels, shared)


def plan_preparation(
    levels: int, edges: Edges = None, *, complex_amplitudes: bool = False
) -> Preparation:
    """The gates that prepare any state of `levels` amplitudes, with qubit 0 as the lowest bit.

    Parameters
    ----------
    edges : list of pairs, or None
        The qubits of one register that a CX may join, in either direction. None allows every pair.
    complex_amplitudes : bool
        Whether RZ gates set phases too, which doubles the CX gates.
    """
    levels = int(levels)
    require_levels(levels)
    pairs = None if edges is None else sorted_edges(edges, register_qubits(levels))
    return _plan(levels, pairs, (RY, RZ) if complex_amplitudes else (RY,))
