"""State preparation: one fixed tree of rotations and CX gates, whose angles carry the row.

Qiskit's `StatePreparation` is wrong for amplitudes that nearly vanish or nearly coincide, and its
gates vary from row to row.
"""

import numpy as np
from qiskit import QuantumCircuit

from .planning import plan_preparation
from .tree import Preparation

__all__ = ["Preparation", "plan_preparation", "preparation_angles", "preparation_template"]


def preparation_angles(states: np.ndarray) -> np.ndarray:
    """The all-to-all template's angles for each real unit vector, shape (rows, parameters)."""
    return plan_preparation(states.shape[1]).angles(states)


def preparation_template(levels: int, n_copies: int) -> QuantumCircuit:
    """The all-to-all template for real states."""
    return plan_preparation(levels).template(n_copies)
