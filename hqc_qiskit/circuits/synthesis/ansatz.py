"""Layers of RY and CZ gates, and fitting their angles to a target."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle

import numpy as np
from scipy.linalg import blas, lapack

from .gates import Gate, Pair, cz, ry
from .generic import qubits_for

# --------------------------------------------------------------------------------------------------
# A layer of RY, then layers of CZ gates that each have an RY after them on both qubits.

Layer = Sequence[Pair]


def round_robin(n_qubits: int) -> list[Layer]:
    """Layers of disjoint pairs in which every two qubits meet once."""
    seats = n_qubits + n_qubits % 2 - 1
    layers = [
        [(turn, seats)]
        + [((turn + gap) % seats, (turn - gap) % seats) for gap in range(1, seats // 2 + 1)]
        for turn in range(seats)
    ]
    return [[pair for pair in layer if max(pair) < n_qubits] for layer in layers]


def disjoint_layers(edges: Iterable[Pair]) -> list[Layer]:
    """The edges, each in the first layer where both its qubits are free."""
    layers: list[list[Pair]] = []
    for edge in edges:
        free = (layer for layer in layers if all(set(edge).isdisjoint(pair) for pair in layer))
        if (layer := next(free, None)) is None:
            layers.append([edge])
        else:
            layer.append(edge)
    return list(layers)


def mirrored_layers(half: int) -> list[Layer]:
    """Layers on two blocks of `half` qubits that exchanging the blocks leaves as they are."""
    layers: list[Layer] = []
    for inside in round_robin(half):
        idle = set(range(half)).difference(*inside)
        across = [(qubit, qubit + half) for qubit in idle]
        layers.append([p for a, b in inside for p in ((a, b), (a + half, b + half))] + across)
        layers.append([p for a, b in inside for p in ((a, b + half), (a + half, b))] + across)
    facing = [] if half % 2 else [[(qubit, qubit + half) for qubit in range(half)]]
    return [*layers[::2], *facing, *layers[1::2]]


def repeated(pattern: Sequence[Layer], n_gates: int, step: int = 1) -> list[Layer]:
    """Repeat `pattern` up to `n_gates`. The first layer is cut short, at a multiple of `step`."""
    layers: list[Layer] = []
    for layer in cycle(pattern):
        if n_gates <= 0 or not layer:
            break
        layers.append(layer[: n_gates + -n_gates % step])
        n_gates -= len(layer)
    return layers[::-1]


class Ansatz:
    """The circuit as a function of its angles, with derivatives.

    If `mirrored`, qubit i of the upper half shares its angles with qubit i of the lower half.
    """

    def __init__(self, n_qubits: int, layers: Sequence[Layer], *, mirrored: bool = False) -> None:
        self.n_qubits, self.layers = n_qubits, [(), *layers]
        strings = np.arange(2**n_qubits)
        self._bits = (strings >> np.arange(n_qubits)[:, None]) & 1
        self._flipped = strings ^ (1 << np.arange(n_qubits))[:, None]
        self._changed = strings[:, None] ^ strings
        self._rotation_signs = (-1.0) ** np.bitwise_count(~strings[:, None] & strings)
        self._cz_signs = np.ones((len(self.layers), 1, len(strings)))
        self._rotated = np.zeros((len(self.layers), n_qubits), dtype=bool)
        self._rotated[0] = True
        for at, layer in enumerate(self.layers):
            for first, second in layer:
                self._cz_signs[at] *= 1 - 2 * (self._bits[first] & self._bits[second])
                self._rotated[at, [first, second]] = True
        self._n_sharing = 2 if mirrored else 1
        self._free = self._rotated[:, : n_qubits // self._n_sharing]
        self.n_angles = int(self._free.sum())

    def _grid(self, angles: np.ndarray) -> np.ndarray:
        grid = np.zeros(self._free.shape)
        grid[self._free] = angles
        return np.hstack([grid] * self._n_sharing)

    def gates(self, angles: np.ndarray) -> list[Gate]:
        gates = []
        for layer, rotated, row in zip(self.layers, self._rotated, self._grid(angles), strict=True):
            gates += [cz(*pair) for pair in layer]
            gates += [ry(qubit, row[qubit]) for qubit in np.flatnonzero(rotated).tolist()]
        return gates

    def matrices(self, angles: np.ndarray) -> np.ndarray:
        """Each layer's matrix. An entry has a sine for each bit it changes, else a cosine."""
        halves = self._grid(angles)[:, :, None] / 2
        products = np.where(self._bits, np.sin(halves), np.cos(halves)).prod(axis=1)
        matrices = products.take(self._changed, axis=1)
        matrices *= self._rotation_signs
        matrices *= self._cz_signs
        return matrices

    @staticmethod
    def forward(matrices: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The columns of `inputs` after each layer."""
        states = np.empty((len(matrices), *inputs.shape))
        for matrix, state in zip(matrices, states, strict=True):
            inputs = matrix.dot(inputs, out=state)
        return states

    @staticmethod
    def backward(matrices: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The states after each layer that end as the columns of `outputs`."""
        earlier = Ansatz.forward(matrices[:0:-1].transpose(0, 2, 1), outputs)
        return np.concatenate([earlier[::-1], outputs[None]])

    def derivatives(self, backward: np.ndarray, forward: np.ndarray) -> np.ndarray:
        """The derivatives of outputsᵀ U inputs, shape (angles, outputs, inputs)."""
        n_layers, n_strings, n_inputs = forward.shape
        turned = forward.take(self._flipped, axis=1)
        turned *= self._bits[:, :, None] - 0.5
        if self._n_sharing > 1:
            turned = turned.reshape(n_layers, self._n_sharing, -1, n_strings, n_inputs).sum(axis=1)
        derivatives = backward.transpose(0, 2, 1)[:, None] @ turned
        return derivatives[self._free]


def fewest_gates(n_angles: int, n_qubits: int) -> int:
    """The shortest ansatz with that many angles: each CZ brings two."""
    return max(0, (n_angles - n_qubits + 1) // 2)


# --------------------------------------------------------------------------------------------------
# Residuals that vanish when a circuit's outputs are right.
#
# All are amplitudes. Probabilities are flat where they reach zero, and converge slowly there.

# Maps derivatives of the outputs, (angles, strings, inputs), to those of the residuals.
Linearisation = Callable[[np.ndarray], np.ndarray]
Objective = Callable[[np.ndarray], tuple[np.ndarray, Linearisation]]


def match_amplitudes(wanted: np.ndarray, counted: np.ndarray) -> Objective:
    """The outputs must equal `wanted` wherever `counted` is true."""
    entries = np.flatnonzero(counted)

    def linearisation(derivatives: np.ndarray) -> np.ndarray:
        return derivatives.reshape(len(derivatives), -1).take(entries, axis=1)

    return lambda outputs: ((outputs - wanted).take(entries), linearisation)


def stay_in_groups(ranks: np.ndarray, groups: Sequence[np.ndarray]) -> Objective:
    """The inputs come in groups of `ranks`, and each must land on its own group's strings."""
    wrong = np.ones((sum(map(len, groups)), ranks.sum()), dtype=bool)
    owners = np.repeat(np.arange(len(ranks)), ranks)
    for at, strings in enumerate(groups):
        wrong[np.ix_(strings, owners == at)] = False
    # Inputs that fill their strings leave no room for others, which saves those residuals.
    full = [strings for strings, rank in zip(groups, ranks, strict=False) if len(strings) == rank]
    if full:
        wrong[max(full, key=len)] = False
    return match_amplitudes(np.zeros(wrong.shape), wrong)


def _match_effect(factor: np.ndarray, strings: np.ndarray) -> Objective:
    """The outputs B on `strings` must have BᵀB = F Fᵀ.

    In the effect's eigenbasis, B must be Q diag(s) for some isometry Q. The residual is B's
    distance from the nearest such matrix, without the directions in which only Q changes.
    """
    rank = factor.shape[1]
    axes, lengths, _ = np.linalg.svd(factor)
    support, kernel = axes[:, :rank], axes[:, rank:]
    row, column = np.triu_indices(rank)
    norms = np.hypot(lengths[row], lengths[column]) * np.where(row == column, np.sqrt(2), 1)
    upper, lower = lengths[row] / norms, lengths[column] / norms

    def objective(outputs: np.ndarray) -> tuple[np.ndarray, Linearisation]:
        left, _, right = np.linalg.svd(outputs[strings] @ support * lengths, full_matrices=False)
        nearest = left @ right

        def linearisation(derivatives: np.ndarray) -> np.ndarray:
            block = derivatives[:, strings]
            inside = nearest.T @ block @ support
            symmetric = upper * inside[:, row, column] + lower * inside[:, column, row]
            return np.hstack([symmetric, (block @ kernel).reshape(len(block), -1)])

        residuals = linearisation(outputs[None])[0]
        residuals[np.flatnonzero(row == column)] -= lengths
        return residuals, linearisation

    return objective


def match_effects(factors: Sequence[np.ndarray], groups: Sequence[np.ndarray]) -> Objective:
    """Each group of strings must have the effect F Fᵀ, and a last, extra group no amplitude."""
    unused = np.zeros((len(factors[0]), 0))
    parts = [_match_effect(*pair) for pair in zip([*factors, unused], groups, strict=True)]

    def objective(outputs: np.ndarray) -> tuple[np.ndarray, Linearisation]:
        residuals, maps = zip(*(part(outputs) for part in parts), strict=True)
        return np.concatenate(residuals), lambda slopes: np.hstack([m(slopes) for m in maps])

    return objective


# --------------------------------------------------------------------------------------------------
# Levenberg–Marquardt on an ansatz's angles, with a stated effort.

MAX_STEPS = 80
_RESIDUAL_NORM = 1e-12
_STALL_STEPS, _STALL_RATIO = 10, 0.7


def gate_counts(fewest: int, *, projective: bool = True) -> list[int]:
    """The gates of each attempt. A few spare ones make a fit converge much sooner."""
    if not projective:
        # Effects close to projectors are about as hard as those, with up to twice the conditions.
        return np.linspace(fewest, 2 * fewest + 4, 8 if fewest < 50 else 4, dtype=int).tolist()
    n_attempts = 16 if fewest < 50 else 6 if fewest < 250 else 3
    return [
        fewest + attempt // 3 + math.floor(fewest * 0.01 * (1 + attempt**2 / 2))
        for attempt in range(n_attempts)
    ]


def _descend(
    ansatz: Ansatz, angles: np.ndarray, inputs: np.ndarray, readout: np.ndarray, goal: Objective
) -> np.ndarray | None:
    """Angles at which the residuals vanish, or None if they stall or the steps run out."""
    costs, damping, trial = [math.inf], 0.2, angles
    for _ in range(MAX_STEPS):
        matrices = ansatz.matrices(trial)
        forward = ansatz.forward(matrices, inputs)
        residuals, linearise = goal(readout.T @ forward[-1])
        cost = float(residuals @ residuals)
        if cost < _RESIDUAL_NORM**2:
            return trial
        if cost < costs[-1]:
            angles, damping = trial, damping / 2
            jacobian = linearise(ansatz.derivatives(ansatz.backward(matrices, readout), forward))
            normal, gradient = blas.dsyrk(1.0, jacobian.T, trans=1), jacobian @ residuals
        else:
            cost, damping = costs[-1], damping * 4
        costs.append(cost)
        if len(costs) > _STALL_STEPS and cost > _STALL_RATIO * costs[-1 - _STALL_STEPS]:
            break
        # Damping in proportion to the cost keeps convergence quadratic despite spare angles.
        damped = normal.copy(order="F")
        np.fill_diagonal(damped, normal.diagonal() + damping * cost + 1e-12)
        _, step, failed = lapack.dposv(damped, gradient, overwrite_a=True)
        if failed:
            break
        trial = angles - step
    return None


def fit(
    attempts: Iterable[Ansatz],
    inputs: np.ndarray,
    goal: Objective,
    rng: np.random.Generator,
    readout: np.ndarray | None = None,
) -> list[Gate] | None:
    """The gates of the first ansatz U that meets `goal` on the outputs readoutᵀ U inputs."""
    readout = np.eye(len(inputs)) if readout is None else readout
    for ansatz in attempts:
        # Quarter turns mix best: an RY near 0 or π nearly commutes with its neighbours.
        start = rng.normal(rng.choice([-math.pi / 2, math.pi / 2], ansatz.n_angles), 0.4)
        angles = _descend(ansatz, start, inputs, readout, goal)
        if angles is not None:
            return ansatz.gates(angles)
    return None


def fit_all_to_all(
    n_angles: int, inputs: np.ndarray, goal: Objective, rng: np.random.Generator
) -> list[Gate] | None:
    """`fit` with CZ gates between all pairs of qubits in turn, from `n_angles` angles up."""
    n_qubits = qubits_for(len(inputs))
    counts, pattern = gate_counts(fewest_gates(n_angles, n_qubits)), round_robin(n_qubits)
    return fit((Ansatz(n_qubits, repeated(pattern, n)) for n in counts), inputs, goal, rng)
