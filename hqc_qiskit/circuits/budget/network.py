"""The trainable circuit: its outputs for many inputs, and the gradient from one backward pass.

Each layer is a diagonal (its CZ and RZ gates) and then RY gates. Those are a Kronecker product of
two small matrices, on the high and the low qubits. States are kept with shape (high, inputs, low),
so that both are plain matrix products and no matrix on all the qubits is ever built.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from qiskit import QuantumCircuit
from scipy.optimize import OptimizeResult, minimize

from ...maths.linalg import matmul, real_if_close, squared_moduli
from ...maths.memory import format_count, require_memory, row_blocks
from ..synthesis.ansatz import Layer, disjoint_layers, fewest_gates, repeated, round_robin
from ..synthesis.gates import CompiledMeasurement, Pair, evolve

# --------------------------------------------------------------------------------------------------
# The trainable circuit: its outputs for many inputs, and the gradient from one backward pass.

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


# --------------------------------------------------------------------------------------------------
# Where the two-qubit gates go.

Edges = Iterable[Sequence[int]] | None


def sorted_edges(edges: Iterable[Sequence[int]], n_qubits: int) -> tuple[Pair, ...]:
    """Each undirected edge once, with its lower qubit first."""
    pairs = sorted({(int(min(edge)), int(max(edge))) for edge in edges})
    for first, second in pairs:
        if not 0 <= first < second < n_qubits:
            raise ValueError(f"The edge {first, second} does not join two of {n_qubits} qubits.")
    return tuple(pairs)


def useful_gates(n_qubits: int, n_gates: int) -> int:
    """The budget, cut to the gates whose angles are enough to choose any basis."""
    if n_gates < 0:
        raise ValueError(f"The number of gates must be 0 or more, not {n_gates}.")
    return min(n_gates, fewest_gates(2**n_qubits * (2**n_qubits - 1) // 2, n_qubits))


def gate_layers(n_qubits: int, n_gates: int, edges: Edges) -> list[Layer]:
    """Layers of disjoint edges, which take turns until `n_gates` are spent."""
    if edges is None:
        return repeated(round_robin(n_qubits), n_gates)
    return repeated(disjoint_layers(sorted_edges(edges, n_qubits)), n_gates)


# --------------------------------------------------------------------------------------------------
# What a compiled measurement does to states, found from its gates alone.


def outcome_amplitudes(compiled: CompiledMeasurement, vectors: np.ndarray) -> np.ndarray:
    """Each row's amplitude for each bit string, shape (rows, 2**num_qubits).

    If the rows are a basis and A is the result, class c has the effect Ā diag(w_c) Aᵀ in it,
    where w_c is that class's column of `class_weights`.
    """
    n_strings = 2**compiled.circuit.num_qubits
    # The complex result, and the copy that drops a zero imaginary part.
    require_memory(
        24 * len(vectors) * n_strings,
        f"Running {len(vectors):,} states through {compiled.circuit.num_qubits} qubits",
        "Use fewer rows, copies or features.",
    )
    amplitudes = np.empty((len(vectors), n_strings), dtype=complex)
    for rows in row_blocks(len(vectors), n_strings):
        amplitudes[rows] = evolve(compiled.circuit, vectors[rows].T).T
    return real_if_close(amplitudes)


def outcome_probabilities(compiled: CompiledMeasurement, vectors: np.ndarray) -> np.ndarray:
    """Each row's distribution over bit strings. Times `class_weights`, it is that over classes."""
    return squared_moduli(outcome_amplitudes(compiled, vectors))


# --------------------------------------------------------------------------------------------------
# What the fits share: their checks and their optimiser.

METHOD = "budget"
# Arrays of the outputs' size that a step holds, besides one for each layer.
_WORKING_ARRAYS = 8
# L-BFGS keeps 25 vectors, and each string has a parameter in them for each class.
_OPTIMISER_VECTORS = 40


def checked_vectors(vectors: np.ndarray, n_qubits: int, n_gates: int, n_classes: int) -> np.ndarray:
    """The rows in double precision, and real if they can be. Refuse a fit past the memory limit."""
    n_vectors, size = vectors.shape
    if size > 2**n_qubits:
        raise ValueError(f"{n_qubits} qubits cannot hold {size} amplitudes.")
    # At worst each gate has its own layer. Many vectors are followed through a basis per class.
    per_layer = min(n_vectors, n_classes * size) + _WORKING_ARRAYS
    n_arrays = (n_gates + 1) * per_layer + _WORKING_ARRAYS * n_vectors
    require_memory(
        (16 if np.iscomplexobj(vectors) else 8)
        * (n_arrays + _OPTIMISER_VECTORS * n_classes)
        * 2**n_qubits,
        f"Fitting {format_count(n_gates)} gates on {n_qubits} qubits to {n_vectors:,} vectors",
        "Use fewer gates, rows, copies or features.",
    )
    if not (np.isfinite(vectors).all() and vectors.any()):
        raise ValueError("The states must be finite, and not all zero.")
    return real_if_close(np.asarray(vectors, dtype=np.result_type(vectors, float)))


def descend(
    objective: Callable[..., tuple[float, np.ndarray]], start: np.ndarray, steps: int, *args: float
) -> OptimizeResult:
    """At most `steps` steps of L-BFGS on a function that returns its value and gradient."""
    options = {"maxiter": steps, "ftol": 1e-11, "gtol": 1e-9}
    return minimize(objective, start, args, jac=True, method="L-BFGS-B", options=options)
