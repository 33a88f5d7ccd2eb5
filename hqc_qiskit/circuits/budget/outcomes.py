"""What a compiled measurement does to states, found from its gates alone."""

import numpy as np

from ...maths.linalg import real_if_close, squared_moduli
from ...maths.memory import require_memory, row_blocks
from ..synthesis.compiled import CompiledMeasurement
from ..synthesis.verification import evolve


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
