"""Some rows through the whole circuit, where that takes seconds."""

import math
from typing import NamedTuple

import numpy as np

from ...circuits.devices.program import Program
from ...circuits.runners import MatrixRunner
from ...circuits.runners.simulated import AerRunner
from ...circuits.silent import silent_runner
from ...estimators.simulated import AerHelstromClassifier
from ...maths.measurements.kinds import KINDS
from ...maths.memory import memory_limit
from .rounding import exact_conditioning
from .trial import TOLERANCE, Finding, Trial, at_most, take_rows
from .watching import with_runner

_MOST_ROWS = 8
# For each of the two jobs, by Aer's forecast.
_SECONDS, _SECONDS_FOR_ONE_ROW = 1.5, 5.0
# A measurement without gates is one dense unitary. Wider ones take many seconds to build and send.
_WIDEST_UNITARY = 11
# NumPy, Qiskit and Aer each hold a few copies of that unitary.
_UNITARY_COPIES = 12


class JointRows(NamedTuple):
    """A model on Aer, the positions of test rows, their chances, and the gates that run."""

    model: AerHelstromClassifier
    rows: np.ndarray
    chances: np.ndarray
    program: Program


def _unitary_is_small(trial: Trial) -> bool:
    ancillas = KINDS[trial.model.measurement_].n_ancillas(trial.n_classes)
    width = trial.model.n_qubits_ + ancillas
    return width <= _WIDEST_UNITARY and _UNITARY_COPIES * 16 * 4**width <= memory_limit()


def joint_rows(trial: Trial) -> JointRows | None:
    """As many rows as are quick, if any. A sampler's circuit runs on Aer, without noise."""
    model, chances = trial.model, trial.chances
    if chances is None:
        model = with_runner(model, silent_runner(model._model.runner))
        chances = np.maximum(trial.noiseless_proba, 0)
    runner = model._model.runner
    assert isinstance(runner, AerRunner)
    if isinstance(runner, MatrixRunner) and not _unitary_is_small(trial):
        return None
    if (seconds := runner.joint.seconds_per_row) > _SECONDS_FOR_ONE_ROW:
        return None
    rows = trial.few[: min(_MOST_ROWS, math.ceil(_SECONDS / seconds))]
    return JointRows(model, rows, chances[rows], runner.joint.program)


def _lost_trace(program: Program) -> float:
    """Aer leaves the terms below 1e-8 out of an error, and only the joint run makes up for them."""
    steps = program.preparation + program.measurement
    channels = (
        (op.params[0], np.eye(2 ** len(on)).ravel()) for op, on in steps if op.name == "superop"
    )
    return float(sum(np.abs(trace @ matrix - trace).max() for matrix, trace in channels))


def joint_probability_difference(trial: Trial) -> Finding | None:
    """Running the registers apart and joining the results changes nothing."""
    if (joint := joint_rows(trial)) is None:
        return None
    X = take_rows(trial.X_test, joint.rows)
    whole = joint.model.vote_probabilities(X, execution="joint")
    # The rows' own chances are used, so that a fault in a large batch shows too.
    own = not trial.on_sampler and trial.model.execution != "joint"
    apart = joint.chances if own else joint.model.vote_probabilities(X, execution="auto")
    gaps = np.abs(whole - apart).max(axis=1)
    allowed = np.full(len(gaps), TOLERANCE + 2 * _lost_trace(joint.program))
    # A measurement in factors is multiplied out for the joint circuit, with rounding of its own.
    if isinstance(joint.model._model.runner, MatrixRunner) and (gaps > allowed).any():
        allowed += exact_conditioning(trial, joint.rows).allowance
    return at_most(gaps, allowed)
