"""The measurement of the chosen kind, whatever its circuit costs."""

from dataclasses import replace

from ...maths.bases.product import ProductBasis
from ...maths.bases.symmetric import SymmetricBasis
from ...maths.centroids.ensemble import Ensemble, KernelEnsemble, MatrixEnsemble, StateEnsemble
from ...maths.centroids.solvers import Solver
from ..apparatus import Apparatus
from ..runners import MatrixRunner, Runner
from ..synthesis import SYNTHESES
from .centroids import stages_of, state_ensemble
from .records import Estimate, Fit, Task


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
