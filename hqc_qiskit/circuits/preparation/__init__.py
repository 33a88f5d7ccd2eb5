"""State preparation: one fixed tree of rotations and CX gates, whose angles carry the row.

Qiskit's `StatePreparation` is wrong for amplitudes that nearly vanish or nearly coincide, and its
gates vary from row to row.
"""

from .vectors import Preparation, plan_preparation

__all__ = ["Preparation", "plan_preparation"]
