"""The measurement of a simulated fit: exact, or trained for a budget of gates and a device."""

from dataclasses import replace

import numpy as np

from ...maths.bases import ProductBasis, SymmetricBasis
from ...maths.centroids import (
    Ensemble,
    MatrixEnsemble,
    RowEnsemble,
    StateEnsemble,
    factor_of,
)
from ...maths.measurements.kinds import PRETTY_GOOD
from ...maths.measurements.measurement import Goal
from ...maths.states import PureStates, register_qubits
from ...progress import counted, step
from ..aer import most_qubits
from ..ansatz import Edges
from ..apparatus import Apparatus
from ..budget import STEPS, fit_to_centroids, fit_to_many_centroids, fit_to_rows, refit_table
from ..devices.device import Device, hardware_of
from ..runners import MatrixRunner, TrajectoryRunner
from ..synthesis import SYNTHESES, CompiledMeasurement
from .blocks import (
    WIDEST_BLOCK,
    centroid_table,
    margin_cells,
    noiseless_chances,
    plan_blocks,
    side_by_side,
)
from .centroids import Fit, Task, stages_of, state_ensemble
from .tables import on_patches, rows_and_shots

# --------------------------------------------------------------------------------------------------
# The exact measurement, whatever its circuit costs.


def ideal_states(task: Task, fit: Fit) -> StateEnsemble:
    """The training rows' noiseless states, from Aer."""
    centroids = fit.centroids
    if isinstance(centroids, StateEnsemble) and not fit.is_noisy:
        return centroids
    parts = stages_of(task, task.registers.without_device(), "factored")
    return state_ensemble(task, parts, task.registers.symmetric_basis)


def _ensemble(
    task: Task, fit: Fit, basis: SymmetricBasis | ProductBasis, *, real: bool
) -> Ensemble:
    """The rows or the centroids in `basis`, whichever the kind is fitted to."""
    if task.kind.needs_rows:
        return replace(ideal_states(task, fit), basis=basis).as_rows()
    ensemble = fit.within(basis)
    # Real gates see only the real part, and noise alone makes the centroids of real states complex.
    return MatrixEnsemble(basis, ensemble.centroids.real) if real and task.is_real else ensemble


def measurement_for(task: Task, fit: Fit) -> Fit:
    """Fit the measurement in the smallest space that the states and the gates allow."""
    registers, centroids, kind = task.registers, fit.centroids, task.kind
    solver = kind.solver(registers.n_copies)
    is_pure = not (task.is_mixed or registers.has_noise_in("training", "preparation"))
    if task.runner_type is MatrixRunner and is_pure and isinstance(centroids, StateEnsemble):
        _, ensemble, centroids, _ = solver.solve(centroids.states, centroids.weights)
    elif kind.needs_coordinates:
        basis = SYNTHESES[task.synthesis].covers(registers.symmetric_basis)
        ensemble = _ensemble(task, fit, basis, real=isinstance(basis, SymmetricBasis))
    else:
        states = ideal_states(task, fit)
        ensemble = solver.solve(states.states, states.weights).ensemble
    found = kind.fit(ensemble, task.goal)
    runner = task.runner_type(Apparatus(registers, found.measurement, task.synthesis, task.seed))
    if fit.is_noisy or fit.held_out:
        success, bound = fit.success_of(runner, task.goal.priors), None
    else:
        success, bound = found.success, found.bound
    from_ideal = fit.is_noisy and kind.needs_rows
    how = ", with the measurement from the rows' ideal states" if from_ideal else ""
    return replace(fit, centroids=centroids).measured(runner, success, bound, how)


def stand_in(device: Device | None) -> Device | None:
    """What Aer simulates in a sampler's place: its backend or noise model, if it shows one."""
    hardware = device and hardware_of(device)
    return None if device is None or hardware is None else replace(device, source=hardware)


# --------------------------------------------------------------------------------------------------
# The best measurement within `max_gates`.

# An exact circuit for r outcomes in S dimensions takes about r·S/8 gates, and hardly ever fewer
# than half of that. Larger ones are not even compiled.
_DIMENSIONS_PER_GATE = 16


def _exact_fit(task: Task, fit: Fit, budget: int) -> Fit | None:
    """The exact measurement, if its circuit on the device is within the budget."""
    size = SYNTHESES[task.synthesis].covers(task.registers.symmetric_basis).size
    n_outcomes = size if fit.is_noisy else min(size, len(task.inputs))
    if n_outcomes * size > _DIMENSIONS_PER_GATE * (budget + 1):
        return None
    exact = measurement_for(task, fit)
    try:
        n_gates = exact.runner.apparatus.resources().measurement_two_qubit_gates
    except (
        ValueError,
        MemoryError,
    ):  # past the limits of synthesis, or the device lacks the ancillas
        return None
    return exact if n_gates <= budget else None


def budget_qubits(width: int, n_classes: int) -> int:
    """Trained gates add ancillas only where there would be more classes than bit strings."""
    return max(width, register_qubits(n_classes))


def train_gates(
    ensemble: Ensemble,
    goal: Goal,
    n_gates: int,
    edges: Edges,
    seed: int,
    steps: int = STEPS,
    *,
    ancillas: bool = True,
) -> CompiledMeasurement:
    """Gates for an ensemble on the registers' qubits.

    Rows get the margin measurement, from `steps` steps, and centroids the best one for one shot.
    """
    width = register_qubits(ensemble.basis.size)
    n_qubits = budget_qubits(width, len(goal.priors)) if ancillas else width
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


def _with_patches(task: Task, fit: Fit) -> Fit:
    fit.runner = task.runner_type(on_patches(task, fit.runner.apparatus, refit=False)[0])
    return fit


# Unless `fit_shots` says otherwise, so many trajectories refit the table, over all classes.
_REFIT_TRAJECTORIES = 2**15


def _trained_blocks(task: Task, states: StateEnsemble, budget: int) -> list[CompiledMeasurement]:
    registers, blocks = task.registers, list[CompiledMeasurement]()
    widest, edges = min(WIDEST_BLOCK, most_qubits(2 * task.n_classes)), registers.placer.coupling()
    plan = plan_blocks(registers.n_copies, registers.preparation.n_qubits, widest, budget, edges)
    for n_copies, n_gates, inside in counted("Training blocks of copies", list(plan)):
        basis = ProductBasis.of_qubits(registers.preparation.levels, n_copies)
        own = replace(states, basis=basis)
        ensemble = own.as_rows() if task.kind.needs_rows else own.within(basis)
        # Blocks from other starts see other sides of a row.
        seed = task.seed + len(blocks)
        blocks.append(train_gates(ensemble, task.goal, n_gates, inside, seed, ancillas=False))
    return blocks


def _measurement_in_blocks(task: Task, fit: Fit, budget: int) -> Fit:
    """Gates and a table for a circuit that is too wide to be trained whole."""
    states = ideal_states(task, fit)
    assert isinstance(states.states, PureStates)
    vectors, own_targets = states.states.vectors, states.weights * task.goal.priors
    blocks = _trained_blocks(task, states, budget)
    circuit, how = (
        side_by_side(blocks),
        f", with {len(blocks)} blocks of gates trained on the rows' ideal states",
    )

    def runner_with(table: np.ndarray) -> TrajectoryRunner:
        gates = CompiledMeasurement(circuit, table, "budget")
        return TrajectoryRunner(Apparatus(task.registers, None, task.synthesis, task.seed, gates))

    if not task.kind.trains_gates:
        runner = runner_with(centroid_table(circuit, vectors, own_targets))
    else:
        cells, table = margin_cells(blocks, vectors, own_targets, task.goal.margin)
        runner = runner_with(table[cells])
        if task.fit_shots is not None or runner.program.is_noisy:
            rng = np.random.default_rng([task.seed, 3])
            total = task.fit_shots or _REFIT_TRAJECTORIES // task.n_classes
            inputs, targets, shots = rows_and_shots(task, runner, total, rng)
            outcomes = runner.cell_frequencies(inputs, shots, rng, cells)
            runner = runner_with(refit_table(outcomes, targets, task.goal.margin, table)[cells])
            how += f" and the vote table refitted on {runner.shots_source}"
    success = np.sum(own_targets * noiseless_chances(runner.apparatus.compiled, vectors))
    return fit.measured(runner, float(success), None, how)


def measurement_within_budget(task: Task, fit: Fit) -> Fit:
    """Train gates and a vote table, unless there is no budget or the exact circuit is within it.

    The gates are found once, for the first patch, and the other patches repeat them.
    """
    if task.max_gates is None or task.n_classes == 1:
        return _with_patches(task, measurement_for(task, fit))
    budget = int(task.max_gates)
    if not task.kind.trains_gates and (exact := _exact_fit(task, fit, budget)):
        return _with_patches(task, exact)
    if not task.kind.needs_coordinates:
        raise ValueError(
            f"The {task.kind.name} measurement takes more than max_gates={budget} two-qubit gates, "
            "and has no shorter form. Use measurement='margin', which is trained for its gates."
        )
    if task.runner_type is TrajectoryRunner:
        return _measurement_in_blocks(task, fit, budget)
    edges = task.registers.placer.coupling(budget_qubits(task.registers.width, task.n_classes))
    with step("Training the measurement's gates"):
        ensemble = _ensemble(task, fit, task.registers.qubit_basis, real=True)
        gates = train_gates(ensemble, task.goal, budget, edges, task.seed)
    apparatus, how = Apparatus(task.registers, None, task.synthesis, task.seed, gates), ""
    if task.kind.trains_gates:
        apparatus, table = on_patches(task, apparatus, refit=True)
        how = f", with gates trained on the rows' ideal states{table}"
    runner = task.runner_type(apparatus)
    fit = fit.measured(runner, fit.success_of(runner, task.goal.priors), None, how)
    return fit if task.kind.trains_gates else _with_patches(task, fit)
