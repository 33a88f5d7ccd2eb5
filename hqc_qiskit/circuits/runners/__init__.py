"""Runners turn rows into probabilities or counts. A model gets one of them, at `fit`."""

from .base import Draw, Runner
from .gates import GateRunner
from .matrix import MatrixRunner
from .sampler import SamplerRunner

# The names are those in model files.
RUNNERS: dict[str, type[Runner]] = {
    "matrix": MatrixRunner,
    "gates": GateRunner,
    "sampler": SamplerRunner,
}

__all__ = ["RUNNERS", "Draw", "GateRunner", "MatrixRunner", "Runner", "SamplerRunner"]
