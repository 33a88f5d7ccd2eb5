"""The gates that run, against the measurement that they stand for."""

import numpy as np

from ...circuits.reference import entangling_gates, reference_effects, reference_votes
from ...circuits.runners import MatrixRunner
from ...circuits.silent import silent_runner
from ...maths.bases.product import ProductBasis
from .agreement import LARGEST_DENSE
from .trial import Finding, Trial, at_most, take_rows, uses_tomography
from .watching import with_runner

# Synthesis is verified to 1e-9, and the transpiler drops rotations that are about as small.
_GATE_TOLERANCE = 1e-7
# The higher optimisation levels resynthesise pairs of qubits, to about 2e-5.
_RESYNTHESIS_TOLERANCE = 1e-3
_PUBLISHED_ROWS = 4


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


def published_difference(trial: Trial) -> Finding | None:
    """The circuit and table that users get against the effects, the success and the predictions."""
    model = trial.model
    if model.max_gates is None:
        return None
    compiled, rows = model.compile_measurement(), trial.few[:_PUBLISHED_ROWS]
    inputs = model._inputs(take_rows(trial.X_test, rows))
    circuits = (trial.apparatus.circuit(row[None]) for row in inputs)
    votes = np.array([reference_votes(circuit, compiled.class_weights) for circuit in circuits])
    gaps = [np.abs(votes - trial.noiseless_proba[rows]).max()]
    if trial.chances is not None and model.device is None:
        gaps.append(np.abs(trial.chances - trial.noiseless_proba).max())
    if 2**compiled.circuit.num_qubits <= LARGEST_DENSE:
        effects = reference_effects(compiled, model.n_qubits_)
        gaps.append(_gap_of_effects(trial, effects))
    return at_most(gaps, _GATE_TOLERANCE)


def _gap_of_effects(trial: Trial, effects: np.ndarray) -> float:
    model, gaps = trial.model, effects - trial.model.effects()
    if (exact := trial.apparatus.measurement) and not isinstance(exact.basis, ProductBasis):
        # An exact circuit is free to do anything with states that no n copies can be in.
        basis = trial.apparatus.registers.symmetric_basis
        inside = basis.embedding(trial.apparatus.registers.qubit_basis)
        return float(np.abs(inside.T @ gaps @ inside).max())
    if uses_tomography(model) or model.device is not None:
        return float(np.abs(gaps).max())
    success = model.priors_ @ np.einsum("cij,cji->c", effects, model.centroids()).real
    return max(float(np.abs(gaps).max()), abs(success - model.success_probability_))


def two_qubit_gates(trial: Trial) -> Finding | None:
    """The measurement keeps to `max_gates`, as it is published and as it is placed."""
    if (budget := trial.model.max_gates) is None:
        return None
    return at_most(entangling_gates(trial.apparatus), budget)
