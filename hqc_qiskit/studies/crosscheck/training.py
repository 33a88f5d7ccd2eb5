"""Training on a device or by tomography, which the twin with ideal gates does not go through."""

import math
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from sklearn.base import clone

from ...circuits.registers import Registers
from ...circuits.silent import ideal_sampler
from ...estimators.simulated import AerHelstromClassifier
from ...maths.bases.product import ProductBasis
from ...maths.bases.symmetric import SymmetricBasis
from ...maths.centroids.ensemble import StateEnsemble
from ...maths.linalg import distinct_rows
from ...maths.measurements.measurement import Measurement
from .agreement import LARGEST_DENSE, matrices
from .formulas import DEFINITIONS
from .trial import Finding, Trial, at_most, uses_tomography

# Shots drawn from Aer's centroids cost nothing, and so many show a fault of about 1e-4.
_MANY_SHOTS = 10**12
# A sampler runs its shots, 16 to a circuit.
_MOST_SAMPLER_SHOTS, _SHOTS_A_CIRCUIT = 2**14, 16
# Bernstein's bound at this exponent is passed once in 500 million, for one centroid.
_EXPONENT = 20
# The pretty good measurement divides by eigenvalues down to 1e-14, which noise leaves many of.
_DESIGN_TOLERANCE = 1e-7


def _rerun(trial: Trial, registers: Registers, basis: SymmetricBasis | ProductBasis) -> np.ndarray:
    """The centroids of the states that `registers` hold in training."""
    inputs, index = distinct_rows(trial.model._inputs(trial.X))
    weights = np.column_stack([np.bincount(index, column) for column in trial.shares.T])
    parts = (
        StateEnsemble(basis, states, weights[rows[block]]).within(basis).centroids
        for rows, each in registers.split(inputs)
        for block, states in each.in_stage("training", "auto").blocks(inputs[rows])
    )
    return reduce(np.add, parts)


def _radius(registers: Registers, shots: int) -> float:
    """The Frobenius distance from the true centroid that `shots` shots in Pauli bases explain.

    One shot's estimate has the squared norm 5^N on N qubits, and a variance of at most 2^N in any
    direction. Averaging by symmetry and the step to the nearest density matrix only shorten the
    error. Under noise, shrinking the part without symmetry can double it.
    """
    width, device = registers.width, registers.device
    gain, bias = 1.0, 0.0
    if device and device.is_sampler:
        # Shots on one circuit share their row and bases. Mitigation finds nothing to undo here.
        shots //= min(_SHOTS_A_CIRCUIT, shots)
    elif device and registers.has_noise_in("training"):
        confusions = np.array(registers.program("training", "readout").confusions)
        lost = confusions[:, 0, 1] + confusions[:, 1, 0]
        skew = np.abs(confusions[:, 0, 1] - confusions[:, 1, 0])
        gain = 2.0
        if device.mitigate_readout:
            gain *= np.prod((1 + skew) / np.abs(1 - lost))
        else:
            bias = np.prod(1 + lost + math.sqrt(3) * skew) - 1
    typical = math.sqrt(5**width / shots)
    tail = math.sqrt(2 * _EXPONENT * 2**width / shots) + _EXPONENT * typical / math.sqrt(shots)
    return float(gain * (typical + tail) + bias)


def tomography_error(trial: Trial) -> Finding | None:
    """The estimate's error as a share of what its shots explain, and so for a far finer one.

    A sampler's true centroids are unknown, so a noiseless one takes its place.
    """
    model, registers = trial.model, trial.apparatus.registers
    if not uses_tomography(model):
        return None

    def refitted(**params: Any) -> AerHelstromClassifier:
        # Only the centroids matter here, and no gates are the quickest to train.
        other = clone(model).set_params(max_gates=model.max_gates and 0).set_params(**params)
        return other.fit(trial.X, trial.y)

    if trial.on_sampler:
        shots = min(model.fit_shots or 0, _MOST_SAMPLER_SHOTS)
        stand_in = refitted(fit_shots=shots, device=ideal_sampler(trial.rng), max_gates=0)
        models = [stand_in, refitted(fit_shots=_MANY_SHOTS, device=None)]
        registers = registers.without_device()
    else:
        models = [model, refitted(fit_shots=_MANY_SHOTS)]
    truth = _rerun(trial, registers, registers.qubit_basis)
    shares = [
        np.linalg.norm(each.centroids() - truth, axis=(1, 2)).max()
        / _radius(each._apparatus.registers, each.fit_shots or 0)
        for each in models
    ]
    return at_most(shares, 1)


def _small_basis(trial: Trial) -> SymmetricBasis | ProductBasis:
    registers = trial.apparatus.registers
    small = registers.qubit_basis.size <= LARGEST_DENSE or trial.states.ndim == 3
    return registers.qubit_basis if small else registers.symmetric_basis


def _design_gap(model: AerHelstromClassifier) -> float:
    """How far the measurement's success is from that of its kind, on the model's own centroids."""
    measurement = model._apparatus.measurement
    assert isinstance(measurement, Measurement)
    assert isinstance(measurement.basis, SymmetricBasis | ProductBasis)
    weighted = model.priors_[:, None, None] * matrices(model._model.centroids, measurement.basis)
    # Real gates see only the real part of a state.
    weighted = weighted if np.iscomplexobj(effects := measurement.effects()) else weighted.real
    success = np.einsum("cij,cji->", effects, weighted).real
    return float(abs(success - DEFINITIONS[model.measurement_](weighted).success))


def training_difference(trial: Trial) -> Finding | None:
    """The centroids are those of the device's training circuit, and the measurement is theirs."""
    model, registers = trial.model, trial.apparatus.registers
    if not trial.departs:
        return None
    gaps, measurement = [], trial.apparatus.measurement
    if measurement is not None and isinstance(measurement.basis, SymmetricBasis | ProductBasis):
        if model.measurement_ in DEFINITIONS:
            gaps.append(_design_gap(model))
        else:
            gaps.append(np.abs(trial.noiseless_proba - trial.exact_proba).max())
    if registers.has_noise_in("training") and not trial.on_sampler:
        basis = _small_basis(trial)
        silent = _rerun(trial, replace(registers, silent=True), basis)
        gaps.append(np.abs(silent - matrices(trial.exact._model.centroids, basis)).max())
        if not uses_tomography(model):
            noisy = _rerun(trial, registers, basis)
            gaps.append(np.abs(noisy - matrices(model._model.centroids, basis)).max())
    return at_most(gaps, _DESIGN_TOLERANCE) if gaps else None
