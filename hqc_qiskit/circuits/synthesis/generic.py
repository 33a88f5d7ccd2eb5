"""Any measurement as one dense unitary, and Qiskit's synthesis of it."""

from dataclasses import replace

import numpy as np
import scipy.linalg
from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.synthesis import OneQubitEulerDecomposer, qs_decomposition

from ...maths.linalg import matmul, real_if_close
from ...maths.measurements.measurement import Measurement
from ...maths.memory import format_count, require_memory
from ...progress import counted, step
from ..gates import GateList
from .blocks import shannon_factors
from .compiled import TOLERANCE, CompiledMeasurement, balanced, realises_unitary

# --------------------------------------------------------------------------------------------------
# A measurement as one dense unitary, after which every qubit is read.

# An outcome with a smaller amplitude has a probability below 1e-12 on every state.
NEGLIGIBLE_AMPLITUDE = 1e-6


def qubits_for(n_states: int) -> int:
    """The fewest qubits that hold `n_states` orthogonal states."""
    return max(1, int(n_states - 1).bit_length())


def completed(columns: np.ndarray) -> np.ndarray:
    """A unitary that begins with the given orthonormal columns."""
    dimension, given = columns.shape
    if given == dimension:
        return columns
    if not given:
        return np.eye(dimension, dtype=columns.dtype)
    # `scipy.linalg.qr` applies up to 128 reflections one at a time, which is many times slower.
    factorise, apply = scipy.linalg.get_lapack_funcs(("geqrt", "gemqrt"), (columns,))
    reflections, blocks, _ = factorise(min(given, 128), columns)
    identity = np.eye(dimension, dtype=reflections.dtype, order="F")
    unitary, _ = apply(reflections, blocks, identity, overwrite_c=True)
    unitary[:, :given] = columns
    return unitary


def _is_orthonormal(vectors: np.ndarray) -> bool:
    probe = np.random.default_rng(0).standard_normal((vectors.shape[1], 2))
    returned = matmul(vectors.conj().T, matmul(vectors, probe))
    return bool(np.abs(returned - probe).max(initial=0) < 1e-12)


def polished(measurement: Measurement) -> tuple[Measurement, np.ndarray]:
    """The nearest exact measurement with the fewest outcomes, and a basis of its support.

    Negligible outcomes are dropped, and a circuit can only realise effects that still add up to
    a projector.
    """
    vectors = real_if_close(measurement.vectors)
    if _is_orthonormal(vectors):
        return replace(measurement, outcomes=vectors), vectors
    classes, parts = np.unique(measurement.labels), []
    for label in classes:
        axes, lengths, _ = scipy.linalg.svd(
            vectors[:, measurement.labels == label], full_matrices=False, lapack_driver="gesvd"
        )
        parts.append((axes * lengths)[:, lengths > NEGLIGIBLE_AMPLITUDE])
    labels = np.repeat(classes, [part.shape[1] for part in parts])
    left, lengths, right = scipy.linalg.svd(np.hstack(parts), full_matrices=False)
    support = left[:, lengths > 0.5]
    vectors = matmul(support, right[lengths > 0.5])
    return replace(measurement, outcomes=vectors, labels=labels), support


def n_strings_needed(measurement: Measurement) -> int:
    """One for each outcome of a polished measurement, and each dimension of its null space."""
    rank = round(float(np.linalg.norm(measurement.vectors)) ** 2)
    return len(measurement.labels) + len(measurement.vectors) - rank


def dilate(measurement: Measurement) -> tuple[np.ndarray, np.ndarray]:
    """The unitary that realises `measurement` on the whole register space, and its table.

    Orthonormal vectors need no ancilla. Others get a Naimark dilation on as few as hold all
    outcomes: they are the highest qubits, and start in |0⟩.

    Returns
    -------
    unitary : ndarray of shape (2**num_qubits, 2**num_qubits)
        Real if the vectors are.
    class_weights : ndarray of shape (2**num_qubits, n_classes)
        Each bit string's share of each class.
    """
    dimension = len(measurement.vectors)
    if dimension != 2 ** qubits_for(dimension):
        raise ValueError(f"A measurement on qubits needs 2^N dimensions, not {dimension}.")
    measurement, support = polished(measurement)
    rank, n_outcomes = support.shape[1], len(measurement.labels)
    n_used = n_strings_needed(measurement)
    size = 2 ** qubits_for(n_used)
    require_memory(
        3 * size**2 * support.itemsize,
        f"The measurement's unitary on {qubits_for(size)} qubits",
        "Use fewer copies or features.",
    )
    null_rows = np.tile(measurement.null_shares, (dimension - rank, 1))
    class_weights = balanced(np.vstack([measurement.class_weights, null_rows]), size)
    outcomes = measurement.vectors.conj().T
    if n_outcomes == rank:
        return completed(measurement.vectors).conj().T, class_weights
    unitary = np.zeros((size, size), dtype=support.dtype)
    unitary[:n_outcomes, :dimension] = outcomes
    unitary[:n_outcomes, dimension:n_used] = completed(matmul(outcomes, support))[:, rank:]
    unitary[n_outcomes:n_used, :dimension] = completed(support)[:, rank:].conj().T
    np.fill_diagonal(unitary[n_used:, n_used:], 1)
    return unitary, class_weights


# --------------------------------------------------------------------------------------------------
# Qiskit's synthesis of a measurement's unitary, repaired where it is only approximate.

MAX_QUBITS = 9
# Among the thousands of blocks of a larger unitary, Qiskit nearly always rounds one.
_MAX_QUBITS_AT_ONCE = 8
# For the forecast: the time for each entry of the unitary.
_SECONDS_PER_ENTRY = 3e-5


def require_generic(n_qubits: int) -> None:
    """Refuse a size that would take too many gates."""
    if n_qubits > MAX_QUBITS:
        raise ValueError(
            f"Generic synthesis on {n_qubits:,} qubits would need about "
            f"{format_count(4**n_qubits * 11 // 24)} two-qubit gates, and the limit is "
            f"{MAX_QUBITS} qubits. Use fewer copies or features, or max_gates. Real, pure states "
            'can also take synthesis="short".'
        )


def _qiskit_circuit(unitary: np.ndarray) -> QuantumCircuit | None:
    """Qiskit's circuit if it is exact: it rounds two-qubit blocks that lie near simpler ones."""
    # Qiskit fails on a matrix that is unitary only to 1e-13. One Newton step repairs that.
    cleaned = 1.5 * unitary - 0.5 * matmul(unitary, matmul(unitary.conj().T, unitary))
    try:
        circuit = qs_decomposition(cleaned)
    except BaseException as error:
        # A failure in its Rust code has a type that cannot be imported, and is no `Exception`.
        if isinstance(error, QiskitError) or type(error).__name__ == "PanicException":
            return None
        raise
    plain = all(instruction.is_standard_gate() for instruction in circuit.data)
    return circuit if plain and realises_unitary(circuit, unitary, TOLERANCE / 10) else None


def _exact_circuit(unitary: np.ndarray) -> QuantumCircuit:
    """Qiskit's circuit, or else one step of the Shannon decomposition and four smaller tries."""
    n_qubits = qubits_for(len(unitary))
    if n_qubits == 1:
        return OneQubitEulerDecomposer("U")(unitary)
    if n_qubits <= _MAX_QUBITS_AT_ONCE and (circuit := _qiskit_circuit(unitary)) is not None:
        return circuit
    circuit = QuantumCircuit(n_qubits)
    for factor in counted("Factors", list(shannon_factors(unitary, range(n_qubits)))):
        part = (
            GateList(n_qubits, factor).circuit()
            if isinstance(factor, tuple)
            else _exact_circuit(factor)
        )
        circuit.compose(part, range(part.num_qubits), inplace=True)
    return circuit


def synthesize_generic(measurement: Measurement) -> CompiledMeasurement:
    """A verified circuit for `measurement` on the whole register space. Vectors may be complex.

    It takes about 0.46 · 4^N two-qubit gates on N qubits, and more than `MAX_QUBITS` are refused.
    """
    require_generic(qubits_for(len(measurement.vectors)))
    n_qubits = qubits_for(n_strings_needed(polished(measurement)[0]))
    require_generic(n_qubits)
    unitary, class_weights = dilate(measurement)
    circuit = QuantumCircuit(n_qubits)
    with step(f"Synthesising {n_qubits} qubits", forecast=_SECONDS_PER_ENTRY * unitary.size):
        circuit.compose(_exact_circuit(unitary.astype(complex)), inplace=True)
    if not realises_unitary(circuit, unitary, 4 * TOLERANCE):
        raise RuntimeError(f"The generic circuit on {n_qubits} qubits failed its verification.")
    return CompiledMeasurement(circuit, class_weights, "generic")
