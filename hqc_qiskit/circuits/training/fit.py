"""The three choices of a simulated fit: its runner, its centroids, and its measurement."""

from collections.abc import Callable

from ..runners import GateRunner, MatrixRunner, Runner, SamplerRunner
from .budgeted import measurement_within_budget
from .centroids import simulate_centroids
from .exact import measurement_for
from .limits import require_room
from .records import Estimate, Fit, Task
from .tomography import tomography_on_aer, tomography_on_sampler


def _choose_runner(task: Task) -> type[Runner]:
    """Gates are simulated only where they matter or were asked for."""
    if task.on_sampler:
        if task.execution == "factored":
            raise ValueError("A sampler runs whole circuits, so execution='factored' is not valid.")
        return SamplerRunner
    asked = task.wanted_synthesis != "auto" or task.max_gates is not None
    return (
        GateRunner
        if asked or task.registers.has_noise_in("measurement", "readout")
        else MatrixRunner
    )


def _choose_centroids(task: Task) -> Callable[[Task], Estimate]:
    refits_table = task.kind.form == "rows" and task.max_gates is not None
    if task.fit_shots is not None and task.kind.needs_rows and not refits_table:
        raise ValueError(
            f"Tomography gives only centroids, and the {task.kind.name} measurement needs every "
            "row. Leave fit_shots out, or set measurement='margin' and max_gates, so that "
            "fit_shots refits the vote table."
        )
    if task.fit_shots is None or task.kind.needs_rows:
        return simulate_centroids
    return tomography_on_sampler if task.on_sampler else tomography_on_aer


def fit_task(task: Task) -> Fit:
    """Estimate the centroids, work out their measurement, and make it ready to run."""
    runner_type = _choose_runner(task)
    require_room(task, runner_type)
    estimate = _choose_centroids(task)(task)
    design = measurement_for if task.max_gates is None else measurement_within_budget
    fit = design(task, estimate, runner_type)
    if not estimate.is_noisy:
        fit.runner.apparatus.require_some_noise()
    # The noise of estimated centroids would inflate their bound, the more so the fewer the shots.
    return fit._replace(bound=fit.success) if estimate.held_out else fit
