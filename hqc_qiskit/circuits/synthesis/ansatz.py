"""A layer of RY, then layers of CZ gates that each have an RY after them on both qubits."""

from collections.abc import Iterable, Sequence
from itertools import cycle

import numpy as np

from .gates import Gate, Pair, cz, ry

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
