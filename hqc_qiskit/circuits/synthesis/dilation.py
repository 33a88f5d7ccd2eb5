"""A measurement as one dense unitary, after which every qubit is read."""

from dataclasses import replace

import numpy as np
import scipy.linalg

from ...maths.linalg import matmul, real_if_close
from ...maths.measurements.measurement import Measurement
from ...maths.memory import require_memory
from .tables import balanced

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
