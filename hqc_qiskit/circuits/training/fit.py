"""The three choices of a simulated fit: its runner, its centroids, and its measurement."""

from collections.abc import Callable
from functools import partial

from ..runners import Runner, runner_for
from .budgeted import measurement_within_budget
from .centroids import ideal_centroids, simulate_centroids
from .exact import measurement_for
from .limits import require_room
from .records import Estimate, Fit, Task
from .tomography import tomography_on_aer, tomography_on_sampler


def choose_runner(task: Task) -> type[Runner]:
    """The runner of a task. All that differs on a sampler follows from this one choice."""
    asked = task.wanted_synthesis != "auto" or task.max_gates is not None
    runner_type = runner_for(task.registers, gates_wanted=asked)
    if runner_type.sends_jobs and task.execution == "factored":
        raise ValueError("A sampler runs whole circuits, so execution='factored' is not valid.")
    return runner_type


def _choose_centroids(task: Task, runner_type: type[Runner]) -> Callable[[Task], Estimate]:
    refits_table = task.kind.form == "rows" and task.max_gates is not None
    if task.fit_shots is not None and task.kind.needs_rows and not refits_table:
        raise ValueError(
            f"Tomography gives only centroids, and the {task.kind.name} measurement needs every "
            "row. Leave fit_shots out, or set measurement='margin' and max_gates, so that "
            "fit_shots refits the vote table."
        )
    if task.fit_shots is None or task.kind.needs_rows:
        return ideal_centroids if runner_type.sends_jobs else simulate_centroids
    return tomography_on_sampler if runner_type.sends_jobs else tomography_on_aer


def fit_task(task: Task) -> Fit:
    """Estimate the centroids, work out their measurement, and make it ready to run."""
    runner_type = choose_runner(task)
    require_room(task, runner_type)
    estimate = _choose_centroids(task, runner_type)(task)
    design = measurement_for if task.max_gates is None else measurement_within_budget
    fit = design(task, estimate, runner_type)
    if not estimate.is_noisy:
        fit.runner.apparatus.require_some_noise()
    # Held-out shots on a sampler have met all of its noise already.
    if not (estimate.held_out and runner_type.sends_jobs):
        weights = task.weights * task.goal.priors
        fit = fit._replace(on_device=partial(fit.runner.success, task.inputs, weights))
    # The noise of estimated centroids would inflate their bound, the more so the fewer the shots.
    return fit._replace(bound=fit.success) if estimate.held_out else fit
