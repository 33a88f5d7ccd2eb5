"""Checks of the simulated centroids, measurement and gates against the exact classifier."""

import math
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree
from sklearn.base import clone

from ...circuits.reference import (
    entangling_gates,
    ideal_sampler,
    noiseless_runner,
    reference_effects,
    reference_votes,
)
from ...circuits.registers import Registers
from ...circuits.runners import MatrixRunner
from ...circuits.runners.simulated import AerRunner
from ...circuits.steps import Program
from ...estimators.internals import Internals
from ...estimators.simulated import AerHelstromClassifier
from ...maths.bases import MOST_DIMENSIONS, ProductBasis, SymmetricBasis
from ...maths.centroids import Centroids, StateEnsemble
from ...maths.linalg import distinct_rows, eigvalsh, matmul
from ...maths.measurements.kinds import KINDS
from ...maths.measurements.measurement import Measurement
from ...maths.memory import memory_limit
from ...maths.states import PureStates, without_phase
from .exact import exact_conditioning, success_rounding
from .oracle import DEFINITIONS
from .pair import TOLERANCE, Finding, Pair, at_most, take_rows, uses_tomography

# --------------------------------------------------------------------------------------------------
# The simulation with ideal gates against the exact classifier.

# The margin measurement and the ridge's scale come from iterations that stop at about 1e-9.
_ITERATED_TOLERANCE = 1e-7
# Matrices on all qubits are compared up to this side. Larger ones take seconds each.
LARGEST_DENSE = 512
# States this close differ only by rounding.
_SAME_STATE = 1e-13


def tolerance_of(pair: Pair) -> float:
    return _ITERATED_TOLERANCE if KINDS[pair.exact.measurement_].needs_rows else TOLERANCE


def matrices(centroids: Centroids, basis: SymmetricBasis | ProductBasis) -> np.ndarray:
    """The centroids, or their part in `basis`."""
    return centroids.within(centroids.basis if centroids.basis == basis else basis).centroids


def _pure_rows(centroids: Centroids) -> tuple[np.ndarray, np.ndarray] | None:
    """The states, as real points without their phases, and the weights, if both are kept."""
    if isinstance(centroids, StateEnsemble) and isinstance(centroids.states, PureStates):
        vectors = without_phase(centroids.states.vectors)
        return np.hstack([vectors.real, vectors.imag]), centroids.weights
    return None


def _distance_by_rows(
    ours: tuple[np.ndarray, np.ndarray], exact: tuple[np.ndarray, np.ndarray], n_copies: int
) -> float:
    """An upper bound: n copies of two states are at most √n times as far apart as one.

    Each state is paired with the nearest exact one, and equal ones pool their weights.
    """
    tree = KDTree(exact[0])
    pools = np.array([min(near) for near in tree.query_ball_point(exact[0], _SAME_STATE)])
    apart, nearest = tree.query(ours[0])
    moved = np.zeros_like(exact[1])
    np.add.at(moved, pools, exact[1])
    np.subtract.at(moved, pools[nearest], ours[1])
    bounds = np.sqrt(n_copies) * apart @ ours[1] + np.abs(moved).sum(axis=0) / 2
    return min(1.0, float(bounds.max()))


def distance_from_exact(pair: Pair, model: AerHelstromClassifier) -> float | None:
    """The largest trace distance of a centroid, in the smallest form that holds both."""
    ours, exact = Internals(model).centroids, Internals(pair.exact).centroids
    registers = pair.apparatus.registers
    if (own_rows := _pure_rows(ours)) and (exact_rows := _pure_rows(exact)):
        return _distance_by_rows(own_rows, exact_rows, pair.n_copies)
    basis: SymmetricBasis | ProductBasis = registers.symmetric_basis
    on_qubits = isinstance(ours.basis, ProductBasis)
    if on_qubits and (pair.states.ndim == 3 or ours.basis.size <= LARGEST_DENSE):
        basis = registers.qubit_basis
    elif (on_qubits or pair.by_trajectories) and basis.size > MOST_DIMENSIONS:
        return None
    gaps = (a - b for a, b in zip(matrices(ours, basis), matrices(exact, basis), strict=True))
    # What noise has moved out of the basis is missing from the trace.
    return max(float(np.abs(v).sum() + abs(v.sum())) / 2 for v in map(eigvalsh, gaps))


def centroid_distance(pair: Pair) -> Finding | None:
    distance = distance_from_exact(pair, pair.ideal)
    return None if distance is None else at_most(distance)


def bound_difference(pair: Pair) -> Finding:
    """The chances of success, and for two classes the bounds. For more, those are costly."""
    names = ["success_probability_"] + ["helstrom_bound_"] * (pair.n_classes == 2)
    gaps = [getattr(pair.ideal, name) - getattr(pair.exact, name) for name in names]
    return at_most(gaps, tolerance_of(pair) + success_rounding(pair.exact))


def max_probability_difference(pair: Pair) -> Finding:
    """Every test row, to the tolerance and what rounding explains in that row."""
    gaps = np.abs(pair.ideal.vote_probabilities(pair.X_test) - pair.exact_proba).max(axis=1)
    allowed = np.full(len(gaps), tolerance_of(pair))
    if len(doubtful := np.flatnonzero(gaps > allowed)) and tolerance_of(pair) == TOLERANCE:
        allowed[doubtful] += exact_conditioning(pair, doubtful).allowance
    return at_most(gaps, allowed)


def projector_difference(pair: Pair) -> float | None:
    """The root-mean-square length of (E − E')Ψ over the training states, for the worst class."""
    size = pair.apparatus.registers.qubit_basis.size
    if size > LARGEST_DENSE or 16 * (4 * pair.n_classes + 4) * size**2 > memory_limit():
        return None
    mean_state = pair.exact.centroids(padded=True).mean(axis=0)
    gaps = pair.ideal.effects() - pair.exact.effects(padded=True)
    return float(np.sqrt(max(0.0, *(np.vdot(gap, matmul(gap, mean_state)).real for gap in gaps))))


# --------------------------------------------------------------------------------------------------
# Training on a device or by tomography, which the model with ideal gates does not go through.

# Shots drawn from Aer's centroids cost nothing, and so many show a fault of about 1e-4.
_MANY_SHOTS = 10**12
# A sampler runs its shots, 16 to a circuit.
_MOST_SAMPLER_SHOTS, _SHOTS_A_CIRCUIT = 2**14, 16
# Bernstein's bound at this exponent is passed once in 500 million, for one centroid.
_EXPONENT = 20
# The pretty good measurement divides by eigenvalues down to 1e-14, which noise leaves many of.
_DESIGN_TOLERANCE = 1e-7


def _rerun(pair: Pair, registers: Registers, basis: SymmetricBasis | ProductBasis) -> np.ndarray:
    """The centroids of the states that `registers` hold in training."""
    inputs, index = distinct_rows(Internals(pair.model).inputs(pair.X))
    weights = np.column_stack([np.bincount(index, column) for column in pair.shares.T])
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


def tomography_error(pair: Pair) -> Finding | None:
    """The estimate's error as a share of what its shots explain, and so for a far finer one.

    A sampler's true centroids are unknown, so a noiseless one takes its place.
    """
    model, registers = pair.model, pair.apparatus.registers
    if not uses_tomography(model):
        return None

    def refitted(**params: Any) -> AerHelstromClassifier:
        # Only the centroids matter here, and no gates are the quickest to train.
        other = clone(model).set_params(max_gates=model.max_gates and 0).set_params(**params)
        return other.fit(pair.X, pair.y)

    if pair.on_sampler:
        shots = min(model.fit_shots or 0, _MOST_SAMPLER_SHOTS)
        stand_in = refitted(fit_shots=shots, device=ideal_sampler(pair.rng), max_gates=0)
        models = [stand_in, refitted(fit_shots=_MANY_SHOTS, device=None)]
        registers = registers.without_device()
    else:
        models = [model, refitted(fit_shots=_MANY_SHOTS)]
    truth = _rerun(pair, registers, registers.qubit_basis)
    shares = [
        np.linalg.norm(each.centroids() - truth, axis=(1, 2)).max()
        / _radius(Internals(each).runner.apparatus.registers, each.fit_shots or 0)
        for each in models
    ]
    return at_most(shares, 1)


def _small_basis(pair: Pair) -> SymmetricBasis | ProductBasis:
    registers = pair.apparatus.registers
    small = registers.qubit_basis.size <= LARGEST_DENSE or pair.states.ndim == 3
    return registers.qubit_basis if small else registers.symmetric_basis


def _design_gap(pair: Pair) -> float:
    """How far the measurement's success is from that of its kind, on the model's own centroids."""
    model, measurement = pair.model, pair.apparatus.measurement
    assert isinstance(measurement, Measurement)
    assert isinstance(measurement.basis, SymmetricBasis | ProductBasis)
    weighted = model.priors_[:, None, None] * matrices(
        Internals(model).centroids, measurement.basis
    )
    # Real gates see only the real part of a state.
    weighted = weighted if np.iscomplexobj(effects := measurement.effects()) else weighted.real
    success = np.einsum("cij,cji->", effects, weighted).real
    return float(abs(success - DEFINITIONS[model.measurement_](weighted).success))


def training_difference(pair: Pair) -> Finding | None:
    """The centroids are those of the device's training circuit, and the measurement is theirs."""
    model, registers = pair.model, pair.apparatus.registers
    if not pair.departs:
        return None
    gaps, measurement = [], pair.apparatus.measurement
    if measurement is not None and isinstance(measurement.basis, SymmetricBasis | ProductBasis):
        if model.measurement_ in DEFINITIONS:
            gaps.append(_design_gap(pair))
        elif KINDS[model.measurement_].needs_rows:
            # Such a kind is fitted to the rows' ideal states, whatever the noise.
            gaps.append(np.abs(pair.noiseless_proba - pair.exact_proba).max())
    basis = _small_basis(pair)
    too_large = pair.by_trajectories and basis.size > MOST_DIMENSIONS
    if registers.has_noise_in("training") and not (pair.on_sampler or too_large):
        noiseless = _rerun(pair, replace(registers, noiseless=True), basis)
        gaps.append(np.abs(noiseless - matrices(Internals(pair.exact).centroids, basis)).max())
        if not uses_tomography(model):
            noisy = _rerun(pair, registers, basis)
            gaps.append(np.abs(noisy - matrices(Internals(model).centroids, basis)).max())
    return at_most(gaps, _DESIGN_TOLERANCE) if gaps else None


# --------------------------------------------------------------------------------------------------
# The gates that run, against the measurement that they stand for.

# Synthesis is verified to 1e-9, and the transpiler drops rotations that are about as small.
_GATE_TOLERANCE = 1e-7
# The higher optimisation levels resynthesise pairs of qubits, to about 2e-5.
_RESYNTHESIS_TOLERANCE = 1e-3
_PUBLISHED_ROWS = 4


def silent_difference(pair: Pair) -> Finding | None:
    """The placed circuit, with its noise switched off, makes the model's own measurement."""
    runner, device = pair.runner, pair.apparatus.registers.device
    if isinstance(runner, MatrixRunner) and device is None:
        return None
    noiseless = Internals(pair.model).with_runner(noiseless_runner(runner))
    execution = "auto" if isinstance(runner, MatrixRunner) else "joint"
    proba = noiseless.vote_probabilities(take_rows(pair.X_test, pair.few), execution=execution)
    resynthesised = device is not None and device.pass_manager is not None
    gaps = np.abs(proba - pair.noiseless_proba[pair.few])
    return at_most(gaps, _RESYNTHESIS_TOLERANCE if resynthesised else _GATE_TOLERANCE)


def published_difference(pair: Pair) -> Finding | None:
    """The circuit and table that users get against the effects, the success and the predictions."""
    model = pair.model
    if model.max_gates is None:
        return None
    compiled, rows = model.compile_measurement(), pair.few[:_PUBLISHED_ROWS]
    inputs = Internals(model).inputs(take_rows(pair.X_test, rows))
    circuits = (pair.apparatus.circuit(row[None]) for row in inputs)
    votes = np.array([reference_votes(circuit, compiled.class_weights) for circuit in circuits])
    gaps = [np.abs(votes - pair.noiseless_proba[rows]).max()]
    if pair.chances is not None and model.device is None:
        gaps.append(np.abs(pair.chances - pair.noiseless_proba).max())
    if 2**compiled.circuit.num_qubits <= LARGEST_DENSE:
        effects = reference_effects(compiled, model.n_qubits_)
        gaps.append(_gap_of_effects(pair, effects))
    return at_most(gaps, _GATE_TOLERANCE)


def _gap_of_effects(pair: Pair, effects: np.ndarray) -> float:
    model, gaps = pair.model, effects - pair.model.effects()
    if (exact := pair.apparatus.measurement) and not isinstance(exact.basis, ProductBasis):
        # An exact circuit is free to do anything with states that no n copies can be in.
        basis = pair.apparatus.registers.symmetric_basis
        inside = basis.embedding(pair.apparatus.registers.qubit_basis)
        return float(np.abs(inside.T @ gaps @ inside).max())
    if uses_tomography(model) or model.device is not None:
        return float(np.abs(gaps).max())
    success = model.priors_ @ np.einsum("cij,cji->c", effects, model.centroids()).real
    return max(float(np.abs(gaps).max()), abs(success - model.success_probability_))


def two_qubit_gates(pair: Pair) -> Finding | None:
    """The measurement keeps to `max_gates`, as it is published and as it is placed."""
    if (budget := pair.model.max_gates) is None:
        return None
    return at_most(entangling_gates(pair.apparatus), budget)


# --------------------------------------------------------------------------------------------------
# Some rows through the whole circuit, where that takes seconds.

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


def _unitary_is_small(pair: Pair) -> bool:
    ancillas = KINDS[pair.model.measurement_].n_ancillas(pair.n_classes)
    width = pair.model.n_qubits_ + ancillas
    return width <= _WIDEST_UNITARY and _UNITARY_COPIES * 16 * 4**width <= memory_limit()


def joint_rows(pair: Pair) -> JointRows | None:
    """As many rows as are quick, if any. A sampler's circuit runs on Aer, without noise."""
    model, chances = pair.model, pair.chances
    if chances is None:
        model = Internals(model).with_runner(noiseless_runner(pair.runner))
        chances = np.maximum(pair.noiseless_proba, 0)
    runner = Internals(model).runner
    assert isinstance(runner, AerRunner)
    if isinstance(runner, MatrixRunner) and not _unitary_is_small(pair):
        return None
    if (seconds := runner.joint.seconds_per_row) > _SECONDS_FOR_ONE_ROW:
        return None
    rows = pair.few[: min(_MOST_ROWS, math.ceil(_SECONDS / seconds))]
    return JointRows(model, rows, chances[rows], runner.joint.program)


def _lost_trace(program: Program) -> float:
    """Aer leaves the terms below 1e-8 out of an error, and only the joint run makes up for them."""
    steps = program.preparation + program.measurement
    channels = (
        (op.params[0], np.eye(2 ** len(on)).ravel()) for op, on in steps if op.name == "superop"
    )
    return float(sum(np.abs(trace @ matrix - trace).max() for matrix, trace in channels))


def joint_probability_difference(pair: Pair) -> Finding | None:
    """Running the registers apart and joining the results changes nothing."""
    if pair.by_trajectories or (joint := joint_rows(pair)) is None:
        return None
    X = take_rows(pair.X_test, joint.rows)
    whole = joint.model.vote_probabilities(X, execution="joint")
    # The rows' own chances are used, so that a fault in a large batch shows too.
    own = not pair.on_sampler and pair.model.execution != "joint"
    apart = joint.chances if own else joint.model.vote_probabilities(X, execution="auto")
    gaps = np.abs(whole - apart).max(axis=1)
    allowed = np.full(len(gaps), TOLERANCE + 2 * _lost_trace(joint.program))
    # A measurement in factors is multiplied out for the joint circuit, with rounding of its own.
    if isinstance(pair.runner, MatrixRunner) and (gaps > allowed).any():
        allowed += exact_conditioning(pair, joint.rows).allowance
    return at_most(gaps, allowed)
