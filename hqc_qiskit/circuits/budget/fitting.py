"""What the fits share: their checks and their optimiser."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from ...maths.linalg import real_if_close
from ...maths.memory import format_count, require_memory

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
