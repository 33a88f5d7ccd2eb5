"""The measurement of a simulated fit: exact, or trained for a budget of gates and a device."""

from dataclasses import replace

import numpy as np

from ...maths.bases import ProductBasis, SymmetricBasis
from ...maths.centroids import (
    Ensemble,
    KernelEnsemble,
    MatrixEnsemble,
    RowEnsemble,
    StateEnsemble,
    factor_of,
)
from ...maths.measurements.kinds import PRETTY_GOOD
from ...maths.measurements.measurement import Goal
from ...maths.solvers import Solver
from ...maths.states import register_qubits
from ...progress import step
from ..ansatz import Edges
from ..apparatus import Apparatus
from ..budget import STEPS, fit_to_centroids, fit_to_many_centroids, fit_to_rows, refit_table
from ..devices.device import Device, hardware_of
from ..runners import GateRunner, MatrixRunner, Runner
from ..synthesis import SYNTHESES, CompiledMeasurement
from .centroids import Estimate, Fit, Task, stages_of, state_ensemble

# --------------------------------------------------------------------------------------------------
# The measurement of the chosen kind, whatever its circuit costs.


def ideal_states(task: Task, estimate: Estimate) -> StateEnsemble:
    """The training rows' noiseless states, from Aer."""
    centroids = estimate.centroids
    if isinstance(centroids, StateEnsemble) and not estimate.is_noisy:
        return centroids
    parts = stages_of(task, task.registers.without_device(), "factored")
    return state_ensemble(task, parts, task.registers.symmetric_basis)


def _ensemble(
    task: Task, estimate: Estimate, basis: SymmetricBasis | ProductBasis
) -> Ensemble | KernelEnsemble:
    if task.kind.form == "kernel":
        states = ideal_states(task, estimate)
        return Solver(basis.n_copies, form="kernel").solve(states.states, states.weights).ensemble
    if task.kind.form == "rows":
        return replace(ideal_states(task, estimate), basis=basis).as_rows()
    ensemble = estimate.within(basis)
    if task.is_real and isinstance(basis, SymmetricBasis):
        # The short circuit is real, and noise alone makes these centroids complex.
        return MatrixEnsemble(basis, ensemble.centroids.real)
    return ensemble


def measurement_for(task: Task, estimate: Estimate, runner_type: type[Runner]) -> Fit:
    """Fit the measurement in the smallest space that the states and the gates allow."""
    registers, centroids = task.registers, estimate.centroids
    all_pure = runner_type is MatrixRunner and not registers.has_noise_in("training", "preparation")
    if all_pure and not task.is_mixed and isinstance(centroids, StateEnsemble):
        solver = Solver(registers.n_copies, form=task.kind.form)
        _, ensemble, centroids, _ = solver.solve(centroids.states, centroids.weights)
    else:
        basis = SYNTHESES[task.synthesis].covers(registers.symmetric_basis)
        ensemble = _ensemble(task, estimate, basis)
    found = task.kind.fit(ensemble, task.goal)
    runner = runner_type(Apparatus(registers, found.measurement, task.synthesis, task.seed))
    if estimate.is_noisy or estimate.held_out:
        success, bound = estimate.success(runner, task.goal.priors), None
    else:
        success, bound = found.success, found.bound
    description = estimate.description
    if estimate.is_noisy and task.kind.needs_rows:
        description += ", with the measurement from the rows' ideal states"
    return Fit(runner, centroids, success, bound, description, estimate.execution)


# --------------------------------------------------------------------------------------------------
# Refitting a trained vote table on what the device really outputs for the training rows.

# With fewer shots a row's frequencies say little, and with fewer rows the table overfits.
_SHOTS_A_ROW, _FEWEST_ROWS_A_CLASS = 256, 32
# Wide circuits simulate a sample of the rows, whose density matrices have this many entries in all.
_SIMULATED_ENTRIES, _FEWEST_SIMULATED_ROWS = 2**24, 300


def _some_rows(task: Task, most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The inputs of up to `most` rows of each class, and their weight in each class."""
    weights = task.weights.copy()
    for column in weights.T:
        if np.count_nonzero(column) > most:
            column[:] = (
                np.bincount(
                    rng.choice(len(column), most, replace=False, p=column), minlength=len(column)
                )
                / most
            )
    kept = weights.any(axis=1)
    return task.inputs[kept], weights[kept] * task.goal.priors


def stand_in(device: Device | None) -> Device | None:
    """What Aer simulates in a sampler's place: its backend or noise model, if it shows one."""
    if device is None or not device.is_sampler:
        return device
    hardware = hardware_of(device)
    return None if hardware is None else replace(device, source=hardware)


def refitted(task: Task, runner: Runner) -> tuple[Apparatus, str]:
    """The runner's apparatus with its new table, and in words what that was fitted on.

    Mitigation will undo the readout's error on average, so the table is fitted without that error.
    """
    apparatus, rng = runner.apparatus, np.random.default_rng([task.seed, 3])
    if task.fit_shots is not None:
        most = min(max(task.fit_shots // _SHOTS_A_ROW, _FEWEST_ROWS_A_CLASS), task.fit_shots)
        most = min(most, np.count_nonzero(task.weights, axis=0).max())
        most, shots = runner.share_out(task.fit_shots, most, task.fit_shots // most)
        inputs, targets = _some_rows(task, most, rng)
        outcomes = runner.frequencies(inputs, shots, rng)
        source = f"counts from {'the sampler' if runner.sends_jobs else 'Aer'}"
    else:
        simulator = GateRunner(apparatus)
        if not (task.registers.placer.knows_noise and simulator.program.is_noisy):
            return apparatus, ""
        n_rows = max(_FEWEST_SIMULATED_ROWS, _SIMULATED_ENTRIES // 4**simulator.program.width)
        inputs, targets = _some_rows(task, n_rows // task.n_classes + 1, rng)
        outcomes = simulator.outcomes(inputs)
        source = "the noise model of the sampler's backend" if runner.sends_jobs else "noisy Aer"
    table = refit_table(outcomes, targets, task.goal.margin, apparatus.compiled.class_weights)
    gates = replace(apparatus.compiled, class_weights=table)
    return replace(apparatus, gates=gates), f" and the vote table refitted on {source}"


# --------------------------------------------------------------------------------------------------
# The best measurement of the chosen kind that `max_gates` two-qubit gates can make.

# An exact circuit for r outcomes in S dimensions takes about r·S/8 gates, and hardly ever fewer
# than half of that. Larger ones are not even compiled.
_DIMENSIONS_PER_GATE = 16


def _exact_fit(
    task: Task, estimate: Estimate, runner_type: type[Runner], budget: int
) -> Fit | None:
    """The exact measurement, if its circuit on the device is within the budget."""
    size = SYNTHESES[task.synthesis].covers(task.registers.symmetric_basis).size
    n_outcomes = size if estimate.is_noisy else min(size, len(task.inputs))
    if n_outcomes * size > _DIMENSIONS_PER_GATE * (budget + 1):
        return None
    fit = measurement_for(task, estimate, runner_type)
    try:
        n_gates = fit.runner.apparatus.resources().measurement_two_qubit_gates
    except ValueError:  # past the limits of synthesis, or the device lacks the ancillas
        return None
    return fit if n_gates <= budget else None


def budget_qubits(width: int, n_classes: int) -> int:
    """Trained gates add ancillas only where there would be more classes than bit strings."""
    return max(width, register_qubits(n_classes))


def train_gates(
    ensemble: Ensemble, goal: Goal, n_gates: int, edges: Edges, seed: int, steps: int = STEPS
) -> CompiledMeasurement:
    """Gates for an ensemble on the registers' qubits.

    Rows get the margin measurement, from `steps` steps, and centroids the best one for one shot.
    """
    n_qubits = budget_qubits(register_qubits(ensemble.basis.size), len(goal.priors))
    circuit = n_qubits, n_gates, edges, seed
    if isinstance(ensemble, RowEnsemble):
        vectors, targets = ensemble.coordinates, ensemble.weights * goal.priors
        return fit_to_rows(vectors, targets, goal.margin, *circuit, ensemble.owners, steps=steps)
    weighted = zip(goal.priors, ensemble.centroids, strict=True)
    factors = [factor_of(prior * rho) for prior, rho in weighted]
    if len(factors) == 2:
        return fit_to_centroids(factors, *circuit)
    effects = PRETTY_GOOD.fit(ensemble, goal).measurement.effects()
    confusion = np.einsum("cij,kji->ck", ensemble.centroids, effects).real
    return fit_to_many_centroids(factors, confusion, *circuit)


def _ensemble_on_qubits(task: Task, estimate: Estimate) -> Ensemble:
    basis = task.registers.qubit_basis
    if task.kind.needs_rows:
        return replace(ideal_states(task, estimate), basis=basis).as_rows()
    centroids = estimate.within(basis).centroids
    # Real gates see only the real part of a state.
    return MatrixEnsemble(basis, centroids.real if task.is_real else centroids)


def measurement_within_budget(task: Task, estimate: Estimate, runner_type: type[Runner]) -> Fit:
    """Train gates and a vote table, unless the exact circuit is short enough."""
    budget = int(task.max_gates or 0)
    if task.n_classes == 1:
        return measurement_for(task, estimate, runner_type)
    if task.kind.form != "rows" and (fit := _exact_fit(task, estimate, runner_type, budget)):
        return fit
    if task.kind.form == "kernel":
        raise ValueError(
            f"The {task.kind.name} measurement takes more than max_gates={budget} two-qubit gates, "
            "and has no shorter form. Use measurement='margin', which is trained for its gates."
        )
    with step("Training the measurement's gates"):
        edges = task.registers.placer.coupling(budget_qubits(task.registers.width, task.n_classes))
        gates = train_gates(
            _ensemble_on_qubits(task, estimate), task.goal, budget, edges, task.seed
        )
    apparatus = Apparatus(task.registers, None, task.synthesis, task.seed, gates)
    description = estimate.description
    if task.kind.needs_rows:
        apparatus, how = refitted(task, runner_type(apparatus))
        description += f", with gates trained on the rows' ideal states{how}"
    runner = runner_type(apparatus)
    success = estimate.success(runner, task.goal.priors)
    return Fit(runner, estimate.centroids, success, None, description, estimate.execution)
