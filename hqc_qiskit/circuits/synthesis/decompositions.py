"""Exact circuits for real rotations and measurements, from cosine-sine decompositions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ... import progress
from ..gates import Gate
from .blocks import cz, gray_code_steps, inverse, placed, ry
from .fitting import fit_all_to_all, match_amplitudes
from .generic import completed, qubits_for
from .target import Target

# --------------------------------------------------------------------------------------------------
# Real rotations, by a Shannon decomposition that stays real.
#
# Blocks on three and four qubits are fitted, which takes a third fewer gates than splitting them.

_BLOCK_GATES = (0, 0, 2, 13, 59)


def selected_cost(n_targets: int, n_controls: int) -> int:
    """The two-qubit gates that `selected_rotations` takes if every fit converges."""
    if n_targets == 0:
        return 0
    if n_controls:
        between = 2 ** (n_targets + n_controls - 2) + 1
        return 2 * selected_cost(n_targets, n_controls - 1) + between
    if n_targets < len(_BLOCK_GATES):
        return _BLOCK_GATES[n_targets]
    return 2 * selected_cost(n_targets - 1, 1) + 2 ** (n_targets - 1) - 1


def selected_ry(angles: np.ndarray, target: int, controls: Sequence[int]) -> list[Gate]:
    """RY by `angles[j]` where the controls read j, then a CZ with the last control, if any."""
    if not controls:
        return [ry(target, angles.item())]
    steps = gray_code_steps(angles.ravel())
    return [g for angle, at in steps for g in (ry(target, angle), cz(controls[at], target))][:-1]


def cosine_sine(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split each orthogonal Q so that Qᵀ is: `first`, `selected_ry` by `angles`, then `restᵀ`.

    `first` and `rest` have shape (matrices, 2, half, half), with a block for each value of the
    top qubit. Those of `first` have determinant 1. So do those of `rest` if Q has, from 8 × 8 up.
    """
    half = matrices.shape[1] // 2
    parts = [scipy.linalg.cossin(matrix, p=half, q=half, separate=True) for matrix in matrices]
    left, angles, right = (np.array(part) for part in zip(*parts, strict=True))
    signs = np.sign(np.linalg.det(left))
    left[..., 0] *= signs[..., None]
    right[:, :, 0] *= signs[..., None]
    angles[:, 0] *= signs.prod(axis=1)
    reflected = np.linalg.det(right[:, 0]) < 0
    right[reflected, :, 0] *= -1
    angles[reflected, 0] += math.pi
    right[:, 1, half // 2 :] *= -1
    return left.swapaxes(2, 3), -2 * angles, right


def _planes(rotation: np.ndarray) -> np.ndarray:
    """A basis of determinant 1 in which `rotation` turns each consecutive pair of axes."""
    triangle, axes = scipy.linalg.schur(rotation)
    coupled = np.diag(triangle, -1) != 0
    paired = np.append(coupled, False) | np.append(False, coupled)
    # Axes that are fixed, or reversed, come in even numbers and pair up among themselves.
    axes = axes[:, np.argsort(np.where(paired, 0, np.sign(np.diag(triangle))), kind="stable")]
    axes[:, 0] *= np.sign(np.linalg.det(axes))
    return axes


def _demultiplex(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """W, RY angles and V with low = V R W and high = V Rᵀ W, where R turns the lowest qubit."""
    ratio = low @ high.swapaxes(1, 2)
    after = np.array([_planes(rotation) for rotation in ratio])
    turns = after.swapaxes(1, 2) @ ratio @ after
    even = np.arange(0, low.shape[1], 2)
    angles = np.arctan2(turns[:, even + 1, even], turns[:, even, even])
    rows = (after.swapaxes(1, 2) @ low).reshape(len(low), len(even), 2, -1)
    cos, sin = np.cos(angles / 2)[..., None, None], np.sin(angles / 2)[..., None, None]
    before = cos * rows + sin * rows[:, :, ::-1] * np.array([[1], [-1]])
    return before.reshape(low.shape), angles, after


def _euler_angles(quaternion: np.ndarray) -> tuple[float, float, float]:
    """Twice a, b and c in quaternion = exp(c i) exp(b j) exp(a i)."""
    one, i, j, k = quaternion
    total, difference = math.atan2(i, one), math.atan2(k, j)
    middle = math.atan2(math.hypot(j, k), math.hypot(one, i))
    return total - difference, 2 * middle, total + difference


def _two_qubit_rotation(rotation: np.ndarray) -> list[Gate]:
    """Two CZ gates. SO(4) is a product of two commuting groups of unit quaternions.

    In each, RY on one qubit is the first axis, and RY on the other between CZs is the second.
    """
    turn, flip, one = np.array([[0, -1], [1, 0]]), np.diag([1, -1]), np.eye(2)
    axes = [(np.kron(one, turn), np.kron(turn, flip)), (np.kron(turn, one), np.kron(flip, turn))]
    low, high = (np.array([np.eye(4), i, j, i @ j]) for i, j in axes)
    left, _, right = np.linalg.svd(np.einsum("aij,bjk,ik->ab", low, high, rotation))
    (a0, b0, c0), (a1, b1, c1) = _euler_angles(left[:, 0]), _euler_angles(right[0])
    middle = [cz(0, 1), ry(1, b0), ry(0, b1), cz(0, 1)]
    return [ry(0, a0), ry(1, a1), *middle, ry(0, c0), ry(1, c1)]


def rotation_gates(
    rotation: np.ndarray,
    rng: np.random.Generator | None = None,
    built: progress.Progress | None = None,
) -> list[Gate]:
    """Gates for a real matrix of determinant 1. Without `rng`, no block is fitted."""
    size, n_qubits = len(rotation), qubits_for(len(rotation))
    if n_qubits == 1:
        return [ry(0, 2 * math.atan2(rotation[1, 0], rotation[0, 0]))]
    if n_qubits == 2:
        return _two_qubit_rotation(rotation)
    if rng is not None and n_qubits < len(_BLOCK_GATES):
        goal = match_amplitudes(rotation, np.ones(rotation.shape, dtype=bool))
        if gates := fit_all_to_all(math.comb(size, 2), np.eye(size), goal, rng):
            return gates
    first, angles, rest = cosine_sine(rotation.T[None])
    lower, top = range(n_qubits - 1), n_qubits - 1
    return [
        *selected_rotations(first[0], lower, [top], rng, built),
        *selected_ry(angles, top, lower),
        *selected_rotations(rest[0].swapaxes(1, 2), lower, [top], rng, built),
    ]


def selected_rotations(
    rotations: np.ndarray,
    targets: Sequence[int],
    controls: Sequence[int],
    rng: np.random.Generator | None,
    built: progress.Progress | None = None,
) -> list[Gate]:
    """Apply `rotations[j]`, each of determinant 1, to the targets where the controls read j.

    `built` counts the two-qubit gates of the smallest blocks, which take nearly all the time.
    """
    if not targets:
        return []
    if not controls:
        gates = placed(rotation_gates(rotations[0], rng, built), targets)
        if built and len(targets) < len(_BLOCK_GATES):
            built.advance(min(built.total, built.done + _BLOCK_GATES[len(targets)]))
        return gates
    *others, top = controls
    before, angles, after = _demultiplex(*np.split(rotations, 2))
    lowest, selectors = targets[0], [*targets[1:], *others]
    middle = [cz(top, lowest), *selected_ry(angles, lowest, selectors), cz(top, lowest)]
    if len(targets) > 1 and len(selectors) > 1:
        # The CZ that `selected_ry` adds is undone inside the next blocks, at no cost.
        signs = np.ones(2 * angles.size)
        signs[angles.size + 1 :: 2] = -1
        after = after * signs.reshape(len(after), 1, -1)
    elif selectors:
        middle.append(cz(selectors[-1], lowest))
    return [
        *selected_rotations(before, targets, others, rng, built),
        *middle,
        *selected_rotations(after, targets, others, rng, built),
    ]


# --------------------------------------------------------------------------------------------------
# Measurements, for sizes too large to fit.
#
# They leave out every block that would only mix strings of one class, or act on no input.

MAX_GATES = 80_000


class _Multiplexor(NamedTuple):
    """Rotations of the lowest qubits, selected by `top` and `controls`, then an RY on `top`."""

    rotations: np.ndarray
    angles: np.ndarray
    top: int
    controls: Sequence[int]

    @property
    def lowest(self) -> range:
        return range(self.angles.shape[1].bit_length() - 1)

    @property
    def cost(self) -> int:
        return selected_cost(len(self.lowest), len(self.controls) + 1) + self.angles.size - 1

    def reflected(self) -> "_Multiplexor":
        """The same step, with the sign of the all-zero string reversed afterwards."""
        angles = self.angles.copy()
        angles[0, 0] += 2 * np.pi
        return self._replace(angles=angles)

    def gates(self, rng: np.random.Generator, built: progress.Progress) -> list[Gate]:
        blocks = np.concatenate(list(self.rotations))
        return [
            *selected_rotations(blocks, self.lowest, [self.top, *self.controls], rng, built),
            *selected_ry(self.angles.T, self.top, [*self.controls, *self.lowest]),
        ]


@dataclass(frozen=True)
class Decomposition:
    """A circuit whose cost is known before its blocks are turned into gates.

    It runs `steps`, then `rotation` on the lowest qubits, then the inverse of `undone`.
    `groups` are the strings of each of the target's groups.
    """

    steps: list[_Multiplexor]
    groups: list[np.ndarray]
    n_qubits: int
    rotation: np.ndarray | None = None
    undone: Sequence[_Multiplexor] = ()

    @property
    def cost(self) -> int:
        middle = 0 if self.rotation is None else selected_cost(qubits_for(len(self.rotation)), 0)
        return middle + sum(step.cost for step in [*self.steps, *self.undone])

    def solve(self, rng: np.random.Generator) -> tuple[list[Gate], list[np.ndarray]]:
        with progress.step("Gates", self.cost) as built:
            gates = [gate for step in self.steps for gate in step.gates(rng, built)]
            if self.rotation is not None:
                lowest = range(qubits_for(len(self.rotation)))
                gates += selected_rotations(self.rotation[None], lowest, [], rng, built)
            gates += inverse([gate for step in self.undone for gate in step.gates(rng, built)])
        return gates, self.groups


def _gather(columns: np.ndarray) -> tuple[list[_Multiplexor], np.ndarray]:
    """Steps that move orthonormal columns onto the fewest low qubits, and the columns there.

    Each step clears one qubit, as in a QR decomposition by a binary tree. For k columns on N
    qubits, that takes about k 2^N / 2 gates.
    """
    n_qubits, kept = qubits_for(len(columns)), qubits_for(columns.shape[1])
    steps = []
    for top in range(kept, n_qubits):
        spans, triangles = np.linalg.qr(
            columns.reshape(-1, 2 << kept, columns.shape[1]), "complete"
        )
        first, angles, rest = cosine_sine(spans)
        columns = np.vstack(rest[:, 0] @ triangles[:, : 1 << kept])
        steps.append(_Multiplexor(first, angles, top, range(top + 1, n_qubits)))
    return steps, columns


def _telling_bits(strings: list[int], n_bits: int) -> tuple[int, ...]:
    """The fewest bits that tell the strings apart."""
    choices = (bits for size in range(n_bits + 1) for bits in combinations(range(n_bits), size))
    masks = ((bits, sum(1 << bit for bit in bits)) for bits in choices)
    return next(bits for bits, mask in masks if len({s & mask for s in strings}) == len(strings))


def _separate(basis: np.ndarray, owners: np.ndarray) -> list[_Multiplexor]:
    """Steps that take column j of `basis` to strings with the same owner as string j."""
    n_qubits, blocks, steps = qubits_for(len(basis)), {0: basis}, []
    for top in reversed(range(n_qubits)):
        size = 2 << top
        mixed = [at for at in blocks if np.ptp(owners[at * size : (at + 1) * size])]
        if not mixed:
            break
        bits = _telling_bits(mixed, n_qubits)
        slots = [sum((at >> bit & 1) << i for i, bit in enumerate(bits)) for at in mixed]
        stacked = np.tile(np.eye(size), (2 ** len(bits), 1, 1))
        stacked[slots] = [blocks[at] for at in mixed]
        first, angles, rest = cosine_sine(stacked)
        steps.append(_Multiplexor(first, angles, top, [top + 1 + bit for bit in bits]))
        blocks = {
            2 * at + half: rest[slot, half]
            for at, slot in zip(mixed, slots, strict=True)
            for half in (0, 1)
        }
    return steps


def _consecutive(sizes: np.ndarray) -> list[np.ndarray]:
    return np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])


def _direct(target: Target, inputs: np.ndarray) -> Decomposition:
    """Dilate into the strings that no input occupies, and separate the groups."""
    n_strings, outcomes = len(inputs), completed(np.hstack(target.factors).T)
    basis = completed(inputs).copy()
    basis[:, : len(outcomes)] = basis[:, : len(outcomes)] @ outcomes.T
    sizes = target.group_sizes(n_strings)
    spare = np.repeat(np.arange(len(sizes)), sizes - np.append(target.ranks, 0))
    owners = np.concatenate([np.repeat(np.arange(len(target.ranks)), target.ranks), spare])
    order = np.argsort(owners, kind="stable")
    steps = _separate(basis[:, order], owners[order])
    return Decomposition(steps, _consecutive(sizes)[:-1], qubits_for(n_strings))


def _without_null_space(target: Target, inputs: np.ndarray) -> Decomposition:
    """Gather only the classes' vectors. All other strings then belong to the null space."""
    ranks, n_outside = target.ranks[: target.n_classes], len(inputs) - target.dimension
    # States that no input occupies make up the smaller classes' numbers, if there are enough.
    extra = (ranks.max() - ranks) * (np.sum(ranks.max() - ranks) <= n_outside)
    outside = np.linalg.qr(np.hstack([inputs, np.eye(len(inputs), extra.sum())]))[0]
    fillers = np.split(outside[:, target.dimension :], np.cumsum(extra)[:-1], axis=1)
    parts = [
        np.hstack([inputs @ f, more]) for f, more in zip(target.factors, fillers, strict=False)
    ]
    steps, vectors = _gather(np.hstack(parts))
    sizes = np.append(ranks + extra, len(vectors) - vectors.shape[1])
    steps += _separate(completed(vectors), np.repeat(np.arange(len(sizes)), sizes))
    sizes[-1] += len(inputs) - len(vectors)
    return Decomposition(steps, _consecutive(sizes), qubits_for(len(inputs)))


def _spread(target: Target, gathered: np.ndarray) -> Decomposition:
    """Apply the dilation's isometry, as the inverse of gathering its columns."""
    n_qubits = qubits_for(max(target.n_outcomes, len(gathered)))
    isometry = np.zeros((2**n_qubits, target.dimension))
    isometry[: target.n_outcomes] = np.hstack(target.factors).T
    undone, columns = _gather(isometry)
    start, end = completed(gathered), completed(columns).copy()
    if np.linalg.det(start) * np.linalg.det(end) < 0:
        # Gates have determinant 1, so the neighbouring step takes over one sign.
        end[0] *= -1
        undone[-1] = undone[-1].reflected()
    groups = _consecutive(target.ranks)
    return Decomposition([], groups, n_qubits, end @ start.T, undone)


def decompositions(target: Target, inputs: np.ndarray) -> Iterator[Decomposition]:
    """The exact circuits that apply. `inputs` holds the target's space as columns.

    Those whose first step alone is past `MAX_GATES` are not even computed.
    """
    n_qubits = qubits_for(len(inputs))

    def affordable(n_columns: int, n_strings: int = len(inputs)) -> bool:
        width = qubits_for(n_strings)
        kept = min(qubits_for(n_columns), width - 1)
        return selected_cost(kept, width - kept) <= MAX_GATES

    if target.n_outcomes <= len(inputs) and affordable(len(inputs)):
        yield _direct(target, inputs)
    has_null_group = target.is_projective and len(target.factors) > target.n_classes
    if has_null_group and affordable(target.dimension - target.ranks[-1]):
        yield _without_null_space(target, inputs)
    fills_inputs = qubits_for(target.dimension) == n_qubits and target.n_outcomes <= len(inputs)
    if not fills_inputs and affordable(target.dimension, max(len(inputs), target.n_outcomes)):
        steps, gathered = _gather(inputs)
        last = (_direct if target.n_outcomes <= len(gathered) else _spread)(target, gathered)
        yield replace(last, steps=steps + last.steps, n_qubits=max(n_qubits, last.n_qubits))
