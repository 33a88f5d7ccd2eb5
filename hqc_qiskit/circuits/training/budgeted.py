"""The best measurement of the chosen kind that `max_gates` two-qubit gates can make."""

from dataclasses import replace

import numpy as np

from ...maths.centroids.ensemble import Ensemble, MatrixEnsemble, RowEnsemble, factor_of
from ...maths.measurements.kinds import PRETTY_GOOD
from ...maths.measurements.measurement import Goal
from ...maths.states.products import register_qubits
from ...progress import step
from ..apparatus import Apparatus
from ..budget import fit_keeping_leads, fit_to_centroids, fit_to_rows
from ..budget.layers import Edges
from ..budget.rows import STEPS
from ..runners import Runner
from ..synthesis import SYNTHESES, CompiledMeasurement
from .exact import ideal_states, measurement_for
from .records import Estimate, Fit, Task
from .refit import refitted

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
    return fit_keeping_leads(factors, confusion, *circuit)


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
