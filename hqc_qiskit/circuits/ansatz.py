"""The trainable circuit, layers of CZ and RY gates: where its gates go, and its derivatives.

Short circuits fit its angles exactly, and a budget of gates trains them on the data.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import cycle

import numpy as np

from ..maths.linalg import matmul
from .gates import Gate, Pair

Layer = Sequence[Pair]
# The pairs of qubits that a gate may join. None allows every pair.
Edges = Iterable[Sequence[int]] | None

# --------------------------------------------------------------------------------------------------
# Where the two-qubit gates go.


def sorted_edges(edges: Iterable[Sequence[int]], n_qubits: int) -> tuple[Pair, ...]:
    """Each undirected edge once, with its lower qubit first."""
    pairs = sorted({(int(min(edge)), int(max(edge))) for edge in edges})
    for first, second in pairs:
        if not 0 <= first < second < n_qubits:
            raise ValueError(f"The edge {first, second} does not join two of {n_qubits} qubits.")
    return tuple(pairs)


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


def fewest_gates(n_angles: int, n_qubits: int) -> int:
    """The shortest ansatz with that many angles: each CZ brings two."""
    return max(0, (n_angles - n_qubits + 1) // 2)


# --------------------------------------------------------------------------------------------------
# The circuit as a function of its angles.


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` in row-major order, which reshapes without a copy."""
    return matmul(right.T, left.T).T


def _bits(n_qubits: int) -> np.ndarray:
    return (np.arange(2**n_qubits) >> np.arange(n_qubits)[:, None]) & 1


class _Rotations:
    """RY gates on each of a few qubits, as one matrix."""

    def __init__(self, n_qubits: int) -> None:
        self.size, self._bits = 2**n_qubits, _bits(n_qubits)
        strings = np.arange(self.size)
        self._changed = strings[:, None] ^ strings
        self._signs = (-1.0) ** np.bitwise_count(~strings[:, None] & strings)

    @cached_property
    def generators(self) -> np.ndarray:
        """For each qubit, the flattened derivative of the matrix by its angle, at zero."""
        flips = self._changed == (1 << np.arange(len(self._bits)))[:, None, None]
        return (flips * self._signs / 2).reshape(len(flips), self.size**2)

    def matrices(self, angles: np.ndarray) -> np.ndarray:
        """One matrix per row of angles. An entry has a sine for each bit it changes."""
        halves = angles[:, :, None] / 2
        products = np.where(self._bits, np.sin(halves), np.cos(halves)).prod(axis=1)
        matrices = products.take(self._changed, axis=1)
        matrices *= self._signs
        return matrices


class Ansatz:
    """RY on every qubit, then layers of CZ gates with an RY after them on both qubits.

    A layer is a diagonal and then a Kronecker product of rotations, so it is simulated whole and
    not gate by gate. `run` gives the gradient of one loss, and `jacobian` that of every amplitude.

    Parameters
    ----------
    mirrored : bool
        Qubit i of the upper half shares its angles with qubit i of the lower half. For `jacobian`.
    is_complex : bool
        An RZ comes before each RY. For `run`.
    """

    def __init__(
        self,
        n_qubits: int,
        layers: Sequence[Layer],
        *,
        mirrored: bool = False,
        is_complex: bool = False,
    ) -> None:
        self.n_qubits, self._layers = n_qubits, [(), *layers]
        self._is_complex, self._n_sharing = is_complex, 2 if mirrored else 1
        bits = _bits(n_qubits)
        self._spins = bits - 0.5
        self._signs = np.ones((len(self._layers), 2**n_qubits))
        self._rotated = np.zeros((len(self._layers), n_qubits), dtype=bool)
        self._rotated[0] = True
        for signs, rotated, layer in zip(self._signs, self._rotated, self._layers, strict=True):
            for first, second in layer:
                signs *= 1 - 2 * (bits[first] & bits[second])
                rotated[[first, second]] = True
        own = self._rotated[:, : n_qubits // self._n_sharing]
        self._free = np.stack([own, own & is_complex])
        self.n_angles = int(self._free.sum())

    def _grids(self, angles: np.ndarray) -> np.ndarray:
        """The RY angles and the RZ angles, each by layer and qubit."""
        grids = np.zeros(self._free.shape)
        grids[self._free] = angles
        return np.concatenate([grids] * self._n_sharing, axis=2)

    def start(self, rng: np.random.Generator, spread: float) -> np.ndarray:
        """Angles near zero, but a quarter turn for each qubit's last RY.

        Every amplitude then interferes with every other, so all features show from the start.
        """
        grids = rng.normal(scale=spread, size=self._free.shape)
        last = len(self._layers) - 1 - self._rotated[::-1].argmax(axis=0)
        grids[0, last, np.arange(self.n_qubits)] += np.pi / 2
        return grids[self._free]

    def gates(self, angles: np.ndarray) -> list[Gate]:
        gates, grids = [], self._grids(angles).tolist()
        for layer, rotated, ry, rz in zip(self._layers, self._rotated, *grids, strict=True):
            gates += [Gate("cz", pair) for pair in layer]
            for qubit in np.flatnonzero(rotated).tolist():
                if self._is_complex:
                    gates.append(Gate("rz", (qubit,), (rz[qubit],)))
                gates.append(Gate("ry", (qubit,), (ry[qubit],)))
        return gates

    @cached_property
    def _halves(self) -> tuple[_Rotations, _Rotations]:
        return _Rotations(self.n_qubits // 2), _Rotations((self.n_qubits + 1) // 2)

    def folded(self, rows: np.ndarray) -> np.ndarray:
        """Vectors with shape (high, rows, low), by their high and low qubits. Others are in |0⟩."""
        if missing := 2**self.n_qubits - rows.shape[1]:
            rows = np.pad(rows, [(0, 0), (0, missing)])
        shaped = rows.reshape(len(rows), -1, 2 ** (self.n_qubits // 2))
        return np.ascontiguousarray(shaped.transpose(1, 0, 2))

    def run(
        self, angles: np.ndarray, inputs: np.ndarray
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """The outputs, shape (inputs, strings), and the map from their gradient to the angles'.

        The inputs are `folded`, so that the rotations of either half are a plain matrix product,
        and no matrix on all the qubits is ever built.
        """
        ry, rz = self._grids(angles)
        n_high, n_inputs, n_low = shape = inputs.shape
        lower, upper = self._halves
        cut = self.n_qubits // 2
        lows, highs = lower.matrices(ry[:, :cut]), upper.matrices(ry[:, cut:])
        diagonals = self._signs
        if self._is_complex:
            diagonals = diagonals * np.exp(1j * matmul(rz, self._spins))
        diagonals = diagonals.reshape(-1, n_high, 1, n_low)
        state, before_ry = inputs, []
        for diagonal, low, high in zip(diagonals, lows, highs, strict=True):
            before_ry.append(state * diagonal)
            state = product(before_ry[-1].reshape(-1, n_low), low.T)
            state = product(high, state.reshape(n_high, -1)).reshape(shape)

        def pullback(gradient: np.ndarray) -> np.ndarray:
            # Carrying the gradient's conjugate leaves nothing else to conjugate.
            back = self.folded(gradient.conj())
            by_low, by_high = np.empty_like(lows), np.empty_like(highs)
            by_phase = np.zeros(self._signs.shape)
            for at in reversed(range(len(before_ry))):
                state = before_ry[at]
                back = product(back.reshape(-1, n_low), lows[at])
                back = product(highs[at].T, back.reshape(n_high, -1))
                by_high[at] = product(back, state.reshape(n_high, -1).T).real
                by_low[at] = product(back.reshape(-1, n_low).T, state.reshape(-1, n_low)).real
                back = back.reshape(shape)
                if self._is_complex:
                    by_phase[at] = -np.einsum("hil,hil->hl", back, state).imag.ravel()
                back *= diagonals[at]
            by_ry = [
                matmul(pairs.reshape(len(pairs), -1), half.generators.T)
                for pairs, half in ((by_low, lower), (by_high, upper))
            ]
            return np.stack([np.hstack(by_ry), matmul(by_phase, self._spins.T)])[self._free]

        return state.transpose(1, 0, 2).reshape(n_inputs, -1), pullback

    @cached_property
    def _whole(self) -> tuple[_Rotations, np.ndarray]:
        """The rotations of all qubits, and each string with each qubit flipped."""
        flipped = np.arange(2**self.n_qubits) ^ (1 << np.arange(self.n_qubits))[:, None]
        return _Rotations(self.n_qubits), flipped

    def jacobian(
        self, angles: np.ndarray, inputs: np.ndarray, readout: np.ndarray
    ) -> tuple[np.ndarray, Callable[[], np.ndarray]]:
        """readoutᵀ U inputs, and a function for its derivatives, shape (angles, outputs, inputs).

        This serves few qubits, where one small matrix for each layer is fastest.
        """
        rotations, flipped = self._whole
        matrices = rotations.matrices(self._grids(angles)[0])
        matrices *= self._signs[:, None]
        forward = _after_each(matrices, inputs)

        def derivatives() -> np.ndarray:
            earlier = _after_each(matrices[:0:-1].transpose(0, 2, 1), readout)
            backward = np.concatenate([earlier[::-1], readout[None]])
            turned = forward.take(flipped, axis=1)
            turned *= self._spins[:, :, None]
            if self._n_sharing > 1:
                turned = turned.reshape(len(turned), self._n_sharing, -1, *inputs.shape).sum(axis=1)
            return (backward.transpose(0, 2, 1)[:, None] @ turned)[self._free[0]]

        return readout.T @ forward[-1], derivatives


def _after_each(matrices: np.ndarray, states: np.ndarray) -> np.ndarray:
    """The columns of `states` after each matrix in turn."""
    results = np.empty((len(matrices), *states.shape))
    for matrix, result in zip(matrices, results, strict=True):
        states = matrix.dot(states, out=result)
    return results
