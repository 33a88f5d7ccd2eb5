"""Measurements as circuits of plain gates, with a table from bit strings to classes."""

from .compiled import CompiledMeasurement
from .generic import dilate, synthesize_generic
from .methods import SYNTHESES, synthesis_for
from .short import synthesize_short

__all__ = [
    "SYNTHESES",
    "CompiledMeasurement",
    "dilate",
    "synthesis_for",
    "synthesize_generic",
    "synthesize_short",
]
