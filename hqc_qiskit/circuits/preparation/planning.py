"""Choose a preparation's gates."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ...maths.states.products import register_qubits
from .tree import RY, RZ, Preparation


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
def _plan(levels: int, complex_amplitudes: bool) -> Preparation:
    gates = np.array(_all_to_all(levels, (RY, RZ) if complex_amplitudes else (RY,)))
    gates.flags.writeable = False
    return Preparation(levels, gates)


def plan_preparation(
    levels: int, edges: Iterable[Sequence[int]] | None = None, *, complex_amplitudes: bool = False
) -> Preparation:
    """The preparation of states with `levels` amplitudes. It does not use `edges` yet."""
    return _plan(levels, complex_amplitudes)
