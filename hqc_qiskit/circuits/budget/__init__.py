"""The best measurement that a given number of two-qubit gates can make on a device's edges."""

from .centroids import fit_keeping_leads, fit_to_centroids
from .network import outcome_amplitudes, outcome_probabilities
from .rows import fit_to_rows, refit_table

__all__ = [
    "fit_keeping_leads",
    "fit_to_centroids",
    "fit_to_rows",
    "outcome_amplitudes",
    "outcome_probabilities",
    "refit_table",
]
