"""One stage on a sparse coupling map: the CX gates between its rotations.

Each CX onto the target adds a neighbour's bit to the parity that decides the sense of the next
rotation. The m rotations need parities whose signs are linearly independent on the m branches.
Distant bits reach a neighbour by CX gates between the controls, which are never undone.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from ..synthesis.gates import Pair
from .tree import parities

# An idle layer costs a register about half the fidelity that a CX does.
_DEPTH_COST = 0.5
# A parity is used only if its new part has this share of the largest squared length on offer,
# which keeps the map from wanted angles to gate angles well conditioned. It is irrational
# so that rounding never decides between the rational lengths.
_PIVOT_SHARE = 0.1 * np.sqrt(2)
# Of this many nearest parities, the one that adds least depth is next. A wider search gained 1%.
_CHOICES = 3


class Schedule(NamedTuple):
    """Gates, the number of CX among them, and the layer of each qubit's last CX."""

    gates: tuple[Pair, ...]
    n_cx: int
    busy: tuple[int, ...]

    @property
    def cost(self) -> float:
        return self.n_cx + _DEPTH_COST * max(self.busy)

    def then(self, gates: list[Pair]) -> "Schedule":
        n_cx, busy = self.n_cx, list(self.busy)
        for control, target in gates:
            if control >= 0:
                busy[control] = busy[target] = max(busy[control], busy[target]) + 1
                n_cx += 1
        return Schedule((*self.gates, *gates), n_cx, tuple(busy))


def _route(mask: int, target: int, children: dict[int, list[int]], keep: bool = True) -> list[Pair]:
    """CX gates that add the bits of `mask` further out to `target`, and drop its own if asked."""
    gates: list[Pair] = []
    for child in children[target]:
        wanted = bool(mask >> child & 1)
        if (inner := _route(mask, child, children, wanted)) or wanted:
            gates += [*inner, *([] if keep else [(target, child)]), (child, target)]
            keep = True
    return gates


def walk(
    schedule: Schedule,
    branches: np.ndarray,
    rotation: int,
    target: int,
    children: dict[int, list[int]],
) -> Schedule:
    """Add a stage's rotations to `schedule`, each time moving on to the cheapest new parity.

    `branches` are the bit strings of the controls, and `children` is their tree from the target.
    """
    controls = sorted(children.keys() - {target})
    subsets = parities(np.arange(2 ** len(controls)), 1 << np.arange(len(controls)))
    masks = subsets @ (1 << np.array(controls, dtype=int))
    routes = [[*_route(mask, target, children), (rotation, target)] for mask in masks.tolist()]
    nearest = np.argsort([len(route) for route in routes], kind="stable")
    subsets, routes = subsets[nearest], [routes[at] for at in nearest]
    # Each qubit holds a parity of the controls' first values, given as a row of `unseen`. That row
    # is what the parities used so far leave of its signs.
    holds = {qubit: 1 << at for at, qubit in enumerate(controls)} | {target: 0}
    unseen = np.asfortranarray(1.0 - 2 * parities(masks, branches))
    for _ in branches:
        added = np.bitwise_xor.reduce(subsets * np.array([holds[q] for q in controls], int), axis=1)
        lengths = np.einsum("ij,ij->i", unseen, unseen)[added ^ holds[target]]
        choices = np.flatnonzero(lengths > _PIVOT_SHARE * lengths.max())[:_CHOICES]
        best = min(choices, key=lambda at: schedule.then(routes[at]).cost)
        schedule = schedule.then(routes[best])
        for control, changed in routes[best][:-1]:
            holds[changed] ^= holds[control]
        seen = unseen[holds[target]] / np.sqrt(lengths[best])
        unseen = blas.dger(-1.0, blas.dgemv(1.0, unseen, seen), seen, a=unseen, overwrite_a=True)
    return schedule
