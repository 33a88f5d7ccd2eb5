"""Simulated against exact HQC on the same data. `run.py` lists what is checked."""

from .run import cross_check

__all__ = ["cross_check"]
