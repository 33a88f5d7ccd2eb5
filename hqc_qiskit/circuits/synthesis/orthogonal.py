"""Exact circuits for real rotations, by a Shannon decomposition that stays real.

Blocks on three and four qubits are fitted, which takes a third fewer gates than splitting them.
"""

import math
from collections.abc import Sequence

import numpy as np
import scipy.linalg

from .dilation import qubits_for
from .fitting import fit_all_to_all
from .gates import Gate, cz, placed, ry
from .multiplexor import gray_code_steps
from .objectives import match_amplitudes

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


def rotation_gates(rotation: np.ndarray, rng: np.random.Generator | None = None) -> list[Gate]:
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
        *selected_rotations(first[0], lower, [top], rng),
        *selected_ry(angles, top, lower),
        *selected_rotations(rest[0].swapaxes(1, 2), lower, [top], rng),
    ]


def selected_rotations(
    rotations: np.ndarray,
    targets: Sequence[int],
    controls: Sequence[int],
    rng: np.random.Generator | None,
) -> list[Gate]:
    """Apply `rotations[j]`, each of determinant 1, to the targets where the controls read j."""
    if not targets:
        return []
    if not controls:
        return placed(rotation_gates(rotations[0], rng), targets)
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
        *selected_rotations(before, targets, others, rng),
        *middle,
        *selected_rotations(after, targets, others, rng),
    ]
