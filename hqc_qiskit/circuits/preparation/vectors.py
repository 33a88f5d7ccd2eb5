"""Preparing state vectors and density matrices with a tree of RY, RZ and CX gates.

`Preparation` finds the angles that make a state, and `plan_preparation` chooses the tree: in closed
form if any two qubits can be joined, and by a search on a sparse coupling map.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from scipy.linalg import blas

from ...maths.linalg import matmul, real_if_close
from ...maths.memory import require_memory
from ...maths.states import register_qubits
from ...progress import step
from ..ansatz import Edges, sorted_edges
from ..gates import Angle, Gate, GateList, Pair

# --------------------------------------------------------------------------------------------------
# A preparation's gates, and the angles with which they make a given state.
#
# The state grows by one bit per stage. A stage turns one qubit, its target, by an angle that
# depends on the earlier bits, whose possible values are the stage's branches. A CX onto the target
# reverses the sense of its rotations on some branches, so m rotations can give m branches any
# angles. Every other CX only permutes amplitudes, which the angles absorb.

# What a rotation has in place of a control.
RY, RZ = -1, -2


def require_levels(levels: int) -> None:
    """Refuse a number of amplitudes that cannot be prepared."""
    if levels < 2:
        raise ValueError(f"A state needs at least 2 amplitudes, not {levels}.")
    # The last stage holds a few square matrices, with a row for every second bit string.
    require_memory(
        8 * 4 ** register_qubits(levels),
        f"Preparing states of {levels:,} amplitudes",
        "Use fewer features or components.",
    )


def _tree_size(levels: int, is_mixed: bool) -> int:
    return levels * 2 ** register_qubits(levels) if is_mixed else levels


def parities(strings: np.ndarray, masks: list[int] | np.ndarray) -> np.ndarray:
    """Whether each bit string has an odd number of each mask's bits, shape (strings, masks)."""
    return np.bitwise_count(strings[:, None] & np.asarray(masks, dtype=int)).astype(int) & 1


@dataclass
class _Masks:
    """For each rotation of a stage, the earlier bits whose parity has flipped the target."""

    ry: list[int] = field(default_factory=list)
    rz: list[int] = field(default_factory=list)


class _Stage(NamedTuple):
    """The affine maps from the angles and phases that the branches want to those of the gates."""

    branches: np.ndarray
    offsets: np.ndarray
    ry: np.ndarray
    rz: np.ndarray


def _trace(gates: np.ndarray, n_qubits: int) -> tuple[list[_Masks], list[int]]:
    """The stages, and the bits whose parity each qubit ends with. The newest bit is the lowest."""
    stages: list[_Masks] = []
    holds, turning, flips = [0] * n_qubits, None, 0
    for control, target in gates.tolist():
        if control == RY:
            if target != turning:
                stages.append(_Masks())
                holds, turning, flips = [mask << 1 for mask in holds], target, 0
            flips ^= holds[target] >> 1
            stages[-1].ry.append(flips)
            holds[target] = 1
        elif control == RZ:
            stages[-1].rz.append(holds[target] >> 1)
        else:
            holds[target] ^= holds[control]
            turning = None if control == turning else turning
    return stages, holds


# For the forecast of `_solve`, which inverts a matrix.
_SECONDS_PER_CUBED_BRANCH = 6e-11


def _solve(masks: _Masks, branches: np.ndarray) -> _Stage:
    flipped = parities(branches, masks.ry)
    # X turns RY(φ)|0⟩ into RY(π − φ)|0⟩.
    ry = np.linalg.inv(1.0 - 2 * (flipped ^ flipped[:, -1:]))
    rz = np.linalg.inv(1.0 - 2 * parities(branches, masks.rz)) if masks.rz else ry[:0]
    return _Stage(branches, np.pi * flipped[:, -1], ry, rz)


@dataclass(frozen=True, eq=False)
class Preparation:
    """The gates that prepare any state of one register.

    Attributes
    ----------
    levels : int
        The number of amplitudes. The register's further amplitudes are zero.
    gates : ndarray of shape (n_gates, 2)
        The control and target of each CX. A control of −1 stands for an RY by the next angle,
        and one of −2 for an RZ.
    is_mixed : bool
        Whether it prepares density matrices. The gates then act on twice the qubits, and make √ρ
        read as a vector. The upper qubits are a reference that is never read.
    """

    levels: int
    gates: np.ndarray
    is_mixed: bool = False

    def __post_init__(self) -> None:
        require_levels(self._size)
        gates, lowest = self.gates, [RZ, 0]
        if not (
            gates.dtype.kind == "i"
            and gates.shape[1:] == (2,)
            and ((gates >= lowest) & (gates < register_qubits(self._size))).all()
            and (gates[:, 0] != gates[:, 1]).all()
            and gates[:1, 0].tolist() == [RY]
        ):
            raise self._not_a_tree()

    def _not_a_tree(self) -> ValueError:
        return ValueError(f"These gates do not prepare states of {self.levels} amplitudes.")

    @property
    def n_qubits(self) -> int:
        return register_qubits(self.levels)

    @property
    def _size(self) -> int:
        """The amplitudes of the vector that the gates make."""
        return _tree_size(self.levels, self.is_mixed)

    @property
    def complex_amplitudes(self) -> bool:
        return bool((self.gates[:, 0] == RZ).any())

    @property
    def is_real(self) -> bool:
        return not self.complex_amplitudes

    @cached_property
    def _stages(self) -> tuple[list[_Stage], np.ndarray]:
        """The stages from last to first, and the level that each value of their bits ends as."""
        width = register_qubits(self._size)
        traced, holds = _trace(self.gates, width)
        order = parities(np.arange(2**width), holds) @ (1 << np.arange(width))
        if len(traced) != width or len(np.unique(order)) != len(order):
            raise self._not_a_tree()
        stages, occurs = [], order < self._size
        for masks in reversed(traced):
            occurs = occurs[0::2] | occurs[1::2]
            branches = np.flatnonzero(occurs)
            counts = len(branches), len(branches) * self.complex_amplitudes
            if (len(masks.ry), len(masks.rz)) != counts:
                raise self._not_a_tree()
            forecast = _SECONDS_PER_CUBED_BRANCH * len(branches) ** 3
            with step(f"Solving for {len(branches):,} angles", forecast=forecast):
                stages.append(_solve(masks, branches))
        return stages, order

    def angles(self, states: np.ndarray) -> np.ndarray:
        """The template's angles for each state, shape (rows, parameters).

        A real preparation keeps the state's sign. A complex one leaves a global phase.
        """
        if self.is_mixed:
            states = self._purified(states)
        if states.ndim != 2:
            raise ValueError("This step prepares state vectors only, as the training rows were.")
        if states.shape[1] != self._size:
            raise ValueError(f"The states have {states.shape[1]} amplitudes, not {self._size}.")
        stages, order = self._stages
        padded = np.pad(real_if_close(states), [(0, 0), (0, len(order) - self._size)])
        amplitudes, phases = padded[:, order].astype(np.result_type(padded, float)), None
        if self.complex_amplitudes:
            amplitudes, phases = np.abs(amplitudes), np.angle(amplitudes)
        elif np.iscomplexobj(amplitudes):
            raise ValueError("This preparation makes real states only, and these are complex.")
        layers = []
        for branches, offsets, ry, rz in stages:
            if phases is not None:
                zero, one = phases[:, 0::2], phases[:, 1::2]
                layers.append(matmul((one - zero)[:, branches], rz.T))
                phases = (zero + one) / 2
            zero, one = amplitudes[:, 0::2], amplitudes[:, 1::2]
            layers.append(matmul(2 * np.arctan2(one, zero)[:, branches] - offsets, ry.T))
            amplitudes = np.hypot(zero, one)
        return np.hstack(layers[::-1])

    def _purified(self, inputs: np.ndarray) -> np.ndarray:
        """√ρ as a vector, for each density matrix or state vector."""
        if inputs.ndim == 2:
            inputs = inputs[:, :, None] * inputs[:, None].conj()
        values, vectors = np.linalg.eigh(inputs)
        # The square root would blow eigenvalues of rounding size up to 1e-8.
        values[values < self.levels * np.finfo(float).eps] = 0
        roots = (vectors * np.sqrt(values)[:, None]) @ vectors.conj().swapaxes(1, 2)
        padding = [(0, 0), (0, 0), (0, 2**self.n_qubits - self.levels)]
        return np.pad(roots.swapaxes(1, 2), padding).reshape(len(inputs), -1)

    def gates_on(self, qubits: Sequence[int], angles: Iterator[Angle]) -> Iterator[Gate]:
        """The gates on these qubits, each rotation with the next of `angles`."""
        for control, target in self.gates.tolist():
            if control in (RY, RZ):
                yield Gate("ry" if control == RY else "rz", (qubits[target],), (next(angles),))
            else:
                yield Gate("cx", (qubits[control], qubits[target]))

    def template(self, n_copies: int) -> QuantumCircuit:
        """The circuit of all copies, with a parameter for each column of `angles`."""
        width = register_qubits(self._size)
        tree = GateList(width, tuple(self.gates_on(range(width), (f"x{k}" for k in count()))))
        return tree.template(n_copies, n_references=width - self.n_qubits)


# --------------------------------------------------------------------------------------------------
# One stage on a sparse coupling map: the CX gates between its rotations.
#
# Each CX onto the target adds a neighbour's bit to the parity that decides the sense of the next
# rotation. The m rotations need parities whose signs are linearly independent on the m branches.
# Distant bits reach a neighbour by CX gates between the controls, which are never undone.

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


# --------------------------------------------------------------------------------------------------
# The tree on a sparse coupling map, searched backwards from the finished state.
#
# Each stage frees its target. A target between its controls needs fewer gates than one at the end,
# but leaves a hole. A chain of CX gates closes that with one gate per step, as the freed target may
# start in any bit that the controls decide.

# The search keeps this many suffixes, and tries as many targets in each. More gained under 1%.
_WIDTH = 4
# A stage's work is cubic in its branches, so past this many levels only one suffix is followed.
_SEARCHED_LEVELS = 256
# What all the stages of a tree cost for each branch of the first, roughly.
_COST_PER_BRANCH = 3


class _Suffix(NamedTuple):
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
    suffix: _Suffix, target: int, edges: Sequence[Pair], rotations: Sequence[int]
) -> Iterator[_Suffix]:
    """Suffixes with one stage more, and one qubit fewer in use."""
    paths = _paths(target, suffix.qubits, edges)
    children = {q: [end for end, path in paths.items() if path[-2:-1] == [q]] for q in paths}
    schedule, strings = suffix.schedule, suffix.branches(target)
    for rotation in reversed(rotations):
        done, schedule = len(schedule.gates), walk(schedule, strings, rotation, target, children)
        strings = _permuted(strings, [gate for gate in schedule.gates[done:] if gate[1] != target])
    for end, path in paths.items():
        # Only a leaf can leave without cutting the others apart.
        if len(children[end]) + (end != target) <= 1:
            # Starting as the parity of the path, the target lets the chain clear the path's end.
            chain, mask = list(pairwise(path)), sum(1 << qubit for qubit in path)
            filled = strings | parities(strings, [mask])[:, 0] << target
            yield _Suffix(schedule.then(chain), suffix.qubits - {end}, _permuted(filled, chain))


def _promising(suffix: _Suffix, edges: Sequence[Pair]) -> list[int]:
    """The targets, those with few branches and near controls first."""

    def rank(target: int) -> tuple[int, int]:
        paths = _paths(target, suffix.qubits, edges)
        return len(suffix.branches(target)), sum(map(len, paths.values()))

    return sorted(sorted(suffix.qubits), key=rank)


def coupled_gates(levels: int, edges: Sequence[Pair], rotations: Sequence[int]) -> list[Pair]:
    """A preparation's gates with CX only on `edges`, by a beam search over the stages."""
    n_qubits = register_qubits(levels)
    qubits = frozenset(range(n_qubits))
    if len(_paths(0, qubits, edges)) < n_qubits:
        raise ValueError(f"The edges {list(edges)} do not connect a register's {n_qubits} qubits.")
    width = _WIDTH if levels <= _SEARCHED_LEVELS else 1
    beam = [_Suffix(Schedule((), 0, (0,) * n_qubits), qubits, np.arange(levels))]
    for _ in range(n_qubits):
        options = [
            (suffix, target) for suffix in beam for target in _promising(suffix, edges)[:width]
        ]
        longer = [
            new for suffix, target in options for new in _freed(suffix, target, edges, rotations)
        ]
        beam = sorted(longer, key=_Suffix.outlook)[:width]
    return list(beam[0].schedule.gates[::-1])


# --------------------------------------------------------------------------------------------------
# The tree for all-to-all coupling, and the choice between the two.


def _gray_path(size: int) -> list[int]:
    """The numbers below `size`, ordered so that neighbours differ in one bit."""
    cube = 1 << (size.bit_length() - 1)
    head = [cube + value for value in _gray_path(size - cube)] if size > cube else []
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
def _shared_tree(
    levels: int, edges: tuple[Pair, ...] | None, rotations: tuple[int, ...], is_mixed: bool
) -> Preparation:
    size = _tree_size(levels, is_mixed)
    gates = _all_to_all(size, rotations)
    if edges is not None and not {(low, high) for high, low in gates if high >= 0} <= set(edges):
        gates = coupled_gates(size, edges, rotations)
    shared = np.array(gates)
    shared.flags.writeable = False
    return Preparation(levels, shared, is_mixed)


def plan_preparation(
    levels: int, edges: Edges = None, *, complex_amplitudes: bool = False, is_mixed: bool = False
) -> Preparation:
    """The gates that prepare any state of `levels` amplitudes, with qubit 0 as the lowest bit.

    Parameters
    ----------
    edges : list of pairs, or None
        The qubits of one register that a CX may join, in either direction. None allows every pair.
    complex_amplitudes : bool
        Whether RZ gates set phases too, which doubles the CX gates.
    is_mixed : bool
        Whether the states are density matrices. The edges then cover the reference qubits too.
    """
    levels = int(levels)
    require_levels(size := _tree_size(levels, is_mixed))
    pairs = None if edges is None else sorted_edges(edges, register_qubits(size))
    return _shared_tree(levels, pairs, (RY, RZ) if complex_amplitudes else (RY,), is_mixed)
