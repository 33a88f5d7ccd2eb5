"""Circuits that end in a reading, what identifies them, and the bit strings that come back."""

import hashlib
from numbers import Real

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.primitives import BitArray, PubResult

from ...maths.memory import require_memory
from ...maths.statistics.readout import count_votes
from ..devices.placement import Placed, Placer

# Histograms over all bit strings are made for this many numbers at a time.
_HISTOGRAM_BLOCK = 2**20


def with_reading(placer: Placer, placed: Placed, n_read: int, register: str) -> QuantumCircuit:
    """The very gates of `placed`, and then logical qubit i read into bit i of `register`.

    A circuit without angles gets a rotation about Z, which changes no reading. Samplers cannot
    sweep without one, and with gate twirling IBM's local mode then reads most shots as zeros.
    """
    circuit, bits = placed.circuit.copy(), ClassicalRegister(n_read, register)
    if not circuit.parameters:
        idle = QuantumCircuit(circuit.num_qubits)
        idle.rz(Parameter("idle"), placed.final[0])
        circuit.compose(placer.translated(idle), inplace=True)
    circuit.add_register(bits)
    circuit.measure(placed.final[:n_read], bits)
    return circuit


def sweep_values(angles: np.ndarray) -> np.ndarray:
    """The rows' `angles` as a circuit from `with_reading` takes them."""
    return angles if angles.shape[1] else np.zeros((len(angles), 1))


def fingerprint(circuit: QuantumCircuit, *more: object) -> str:
    """A hash of the gates and of plain values, which is the same in every process."""
    gates = [
        (op.name, qubits, [float(p) if isinstance(p, Real) else str(p) for p in op.params])
        for op, qubits in Placed(circuit, []).steps()
    ]
    return hashlib.blake2b(repr((gates, more)).encode(), digest_size=12).hexdigest()


def require_shots(n_rows: int, shots: int) -> None:
    """Refuse more bit strings than the memory holds."""
    require_memory(
        32 * n_rows * shots,
        f"Holding {shots:,} shots for each of {n_rows:,} rows",
        "Predict fewer rows at a time, or use fewer shots.",
    )


def bit_strings(result: PubResult, register: str) -> np.ndarray:
    """A result's readings of `register` as integers, shape (rows, shots)."""
    bits = result.data[register]
    if not isinstance(bits, BitArray) or not bits.num_shots:
        raise ValueError("The result holds no bit strings. It needs meas_type='classified'.")
    array = bits.array.reshape(-1, *bits.array.shape[-2:])
    return array @ 256 ** np.arange(array.shape[-1])[::-1]


def votes_of(outcomes: np.ndarray, votes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Counts per row and class, from each row's bit strings."""
    size, counts = max(1, _HISTOGRAM_BLOCK // len(votes)), []
    for start in range(0, len(outcomes), size):
        seen = [np.bincount(row, minlength=len(votes)) for row in outcomes[start : start + size]]
        counts.append(count_votes(np.array(seen), votes, rng))
    return np.vstack(counts)
