"""The gates that run, against the measurement that they stand for."""

import numpy as np

from ...circuits.runners import MatrixRunner
from ...circuits.silent import silent_runner
from .trial import Finding, Trial, at_most, take_rows
from .watching import with_runner

# Synthesis is verified to 1e-9, and the transpiler drops rotations that are about as small.
_GATE_TOLERANCE = 1e-7
# The higher optimisation levels resynthesise pairs of qubits, to about 2e-5.
_RESYNTHESIS_TOLERANCE = 1e-3


def silent_difference(trial: Trial) -> Finding | None:
    """The placed circuit, with its noise switched off, makes the model's own measurement."""
    runner, device = trial.model._model.runner, trial.apparatus.registers.device
    if isinstance(runner, MatrixRunner) and device is None:
        return None
    silent = with_runner(trial.model, silent_runner(runner))
    execution = "auto" if isinstance(runner, MatrixRunner) else "joint"
    proba = silent.vote_probabilities(take_rows(trial.X_test, trial.few), execution=execution)
    rough = device is not None and device.pass_manager is not None
    gaps = np.abs(proba - trial.noiseless_proba[trial.few])
    return at_most(gaps, _RESYNTHESIS_TOLERANCE if rough else _GATE_TOLERANCE)
