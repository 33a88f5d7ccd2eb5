"""The trainable circuit: its outputs for many inputs, and the gradient from one backward pass.

Each layer is a diagonal (its CZ and RZ gates) and then RY gates. Those are a Kronecker product of
two small matrices, on the high and the low qubits. States are kept with shape (high, inputs, low),
so that both are plain matrix products and no matrix on all the qubits is ever built.
"""

from collections.abc import Callable, Sequence

import numpy as np
from qiskit import QuantumCircuit

from ...maths.linalg import matmul
from ..synthesis.ansatz import Layer

Pullback = Callable[[np.ndarray], np.ndarray]


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` in row-major order, which reshapes without a copy."""
    return matmul(right.T, left.T).T


def _bits(n_qubits: int) -> np.ndarray:
    return (np.arange(2**n_qubits) >> np.arange(n_qubits)[:, None]) & 1


class _Half:
    """RY gates on each of a few qubits, as one matrix."""

    def __init__(self, n_qubits: int) -> None:
        self.size, self._bits = 2**n_qubits, _bits(n_qubits)
        strings = np.arange(self.size)
        self._changed = strings[:, None] ^ strings
        self._signs = (-1.0) ** np.bitwise_count(~strings[:, None] & strings)
        flips = self._changed == (1 << np.arange(n_qubits))[:, None, None]
        self.generators = (flips * self._signs / 2).reshape(n_qubits, self.size**2)

    def matrices(self, angles: np.ndarray) -> np.ndarray:
        """One matrix per row of angles. An entry has a sine for each bit it changes."""
        halves = angles[:, :, None] / 2
        products = np.where(self._bits, np.sin(halves), np.cos(halves)).prod(axis=1)
        return products.take(self._changed, axis=1) * self._signs


class Network:
    """RY on every qubit, then layers of CZ gates with an RY after them on both qubits.

    If the inputs are complex, an RZ comes before each RY.

    Parameters
    ----------
    inputs : ndarray of shape (n_inputs, 2**register_qubits)
        The vectors that the circuit acts on. Further qubits start in |0⟩.
    """

    def __init__(self, n_qubits: int, layers: Sequence[Layer], inputs: np.ndarray) -> None:
        self.n_qubits, self._layers = n_qubits, [(), *layers]
        self._is_complex, self._cut = np.iscomplexobj(inputs), n_qubits // 2
        self._low, self._high = _Half(self._cut), _Half(n_qubits - self._cut)
        self._inputs = self._folded(np.pad(inputs, [(0, 0), (0, 2**n_qubits - inputs.shape[1])]))
        bits = _bits(n_qubits)
        self._spins = bits - 0.5
        self._signs = np.ones((len(self._layers), 2**n_qubits))
        self._rotated = np.zeros((len(self._layers), n_qubits), dtype=bool)
        self._rotated[0] = True
        for signs, rotated, layer in zip(self._signs, self._rotated, self._layers, strict=True):
            for first, second in layer:
                signs *= 1 - 2 * (bits[first] & bits[second])
                rotated[[first, second]] = True
        self._free = np.stack([self._rotated, self._rotated & self._is_complex])
        self.n_angles = int(self._free.sum())

    def _folded(self, rows: np.ndarray) -> np.ndarray:
        shaped = rows.reshape(len(rows), self._high.size, self._low.size)
        return np.ascontiguousarray(shaped.transpose(1, 0, 2))

    def _grids(self, angles: np.ndarray) -> np.ndarray:
        """The RY angles and the RZ angles, each by layer and qubit."""
        grids = np.zeros(self._free.shape)
        grids[self._free] = angles
        return grids

    def start(self, rng: np.random.Generator, spread: float) -> np.ndarray:
        """Angles near zero, but a quarter turn for each qubit's last RY.

        Every amplitude then interferes with every other, so all features show from the start.
        """
        grids = rng.normal(scale=spread, size=self._free.shape)
        last = len(self._layers) - 1 - self._rotated[::-1].argmax(axis=0)
        grids[0, last, np.arange(self.n_qubits)] += np.pi / 2
        return grids[self._free]

    def circuit(self, angles: np.ndarray) -> QuantumCircuit:
        circuit = QuantumCircuit(self.n_qubits)
        for layer, rotated, ry, rz in zip(
            self._layers, self._rotated, *self._grids(angles), strict=True
        ):
            for pair in layer:
                circuit.cz(*pair)
            for qubit in np.flatnonzero(rotated).tolist():
                if self._is_complex:
                    circuit.rz(rz[qubit], qubit)
                circuit.ry(ry[qubit], qubit)
        return circuit

    def run(self, angles: np.ndarray) -> tuple[np.ndarray, Pullback]:
        """The outputs, shape (inputs, strings), and the map from their gradient to the angles'."""
        ry, rz = self._grids(angles)
        n_high, n_inputs, n_low = shape = self._inputs.shape
        lows, highs = (
            self._low.matrices(ry[:, : self._cut]),
            self._high.matrices(ry[:, self._cut :]),
        )
        diagonals = self._signs
        if self._is_complex:
            diagonals = diagonals * np.exp(1j * matmul(rz, self._spins))
        diagonals = diagonals.reshape(-1, n_high, 1, n_low)
        state, before_ry = self._inputs, []
        for diagonal, low, high in zip(diagonals, lows, highs, strict=True):
            before_ry.append(state * diagonal)
            state = product(before_ry[-1].reshape(-1, n_low), low.T)
            state = product(high, state.reshape(n_high, -1)).reshape(shape)

        def pullback(gradient: np.ndarray) -> np.ndarray:
            # Carrying the gradient's conjugate leaves nothing else to conjugate.
            back = self._folded(gradient.conj())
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
                for pairs, half in ((by_low, self._low), (by_high, self._high))
            ]
            return np.stack([np.hstack(by_ry), matmul(by_phase, self._spins.T)])[self._free]

        return state.transpose(1, 0, 2).reshape(n_inputs, -1), pullback
