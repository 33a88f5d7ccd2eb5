"""A simulated fit from start to end: the check of its size, tomography, and `fit_task`."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count, takewhile

import numpy as np

from ...maths import tomography
from ...maths.bases import MOST_DIMENSIONS, SymmetricBasis
from ...maths.centroids import MatrixEnsemble
from ...maths.memory import format_count, memory_limit, require_memory
from ...maths.tomography import tomography_bytes
from ...progress import step
from ..aer import most_qubits, require_qubits
from ..runners import GateRunner, MatrixRunner, Runner, SamplerRunner, TrajectoryRunner
from ..shadows import RandomBases
from ..synthesis import SYNTHESES
from .blocks import require_table, table_bytes
from .centroids import Fit, Task, simulate_centroids
from .measurement import measurement_within_budget

# --------------------------------------------------------------------------------------------------
# Refusing a task that is too large before any of it runs.

_NOISELESS = "Device(..., noisy_stages=['training', 'preparation'])"


def _copies_that_fit(fits: Callable[[int], bool]) -> str:
    most = len(list(takewhile(fits, count(1))))
    if not most:
        return "Not even one copy fits: reduce the features, as with n_components."
    return f"At most {most} {'copy fits' if most == 1 else 'copies fit'}."


def _joinable(levels: int, n_copies: int) -> bool:
    return n_copies == 1 or SymmetricBasis(levels, n_copies).size <= MOST_DIMENSIONS


def _way_without_gates(task: Task) -> str:
    registers, ways = task.registers, []
    if not _joinable(registers.preparation.levels, registers.n_copies) and registers.device:
        ways.append("Without a device, or with noisy_stages=[], any number does.")
    elif registers.has_noise_in("measurement", "readout"):
        ways.append(f"A noiseless measurement fits: {_NOISELESS}.")
    fits_table = table_bytes(registers.width, task.n_classes) <= memory_limit()
    if fits_table and registers.n_copies > 1 and task.kind.needs_coordinates:
        ways.append("With a number of shots and max_gates, Aer samples it by trajectories.")
    if task.wanted_synthesis != "auto" or task.max_gates is not None:
        ways.append("With synthesis='auto' and no max_gates, an ideal measurement needs no gates.")
    return " ".join(ways)


def _require_all_qubits(task: Task, other_way: str, *, purified: bool = False) -> None:
    """A `purified` register is simulated with as many qubits again."""
    register = task.registers.preparation.n_qubits * (2 if purified else 1)
    most = most_qubits(2 * task.n_classes)
    remedy = f"{_copies_that_fit(lambda n: n * register <= most)} {other_way}"
    require_qubits(task.registers.width, 2 * task.n_classes, remedy)


def require_room(task: Task) -> None:
    """Raise if any step of fitting or predicting is past its limit."""
    registers, levels = task.registers, task.registers.preparation.levels
    runner = task.runner_type
    if runner is TrajectoryRunner and registers.device and registers.device.patches != 1:
        raise ValueError(
            f"Patches are simulated with density matrices, and {registers.width} qubits are too "
            "many for one. Use patches=1, or fewer copies or features."
        )
    joint = runner.for_training(registers, task.execution)[1] == "joint"
    if task.is_mixed:
        why = "Mixed states have no smaller space than that of all qubits."
        _require_all_qubits(task, why, purified=joint or runner is GateRunner)
    if runner is GateRunner:
        _require_all_qubits(task, _way_without_gates(task))
    if runner is TrajectoryRunner:
        require_table(registers.width, task.n_classes)
    if joint:
        _require_all_qubits(task, "Use execution='auto'.")
    if task.takes_tomography:
        register = registers.preparation.n_qubits
        fitting = _copies_that_fit(
            lambda n: tomography_bytes(n * register, task.n_classes) <= memory_limit()
        )
        require_memory(
            tomography_bytes(registers.width, task.n_classes),
            f"Tomography of {registers.width:,} qubits",
            f"{fitting} With fit_shots=None, training needs no tomography.",
        )
    if runner is not MatrixRunner:
        if task.max_gates is None:
            SYNTHESES[task.synthesis].require(registers.symmetric_basis)
    elif task.is_mixed:
        return
    elif registers.has_noise_in("training", "preparation"):
        if not _joinable(levels, registers.n_copies):
            raise ValueError(
                f"{registers.n_copies:,} noisy copies take "
                f"{format_count(registers.symmetric_basis.size)} symmetric dimensions, and the "
                f"limit is {MOST_DIMENSIONS:,}. {_copies_that_fit(lambda n: _joinable(levels, n))} "
                "Without a device, or with noisy_stages=[], any number does."
            )
    elif task.kind.needs_coordinates:
        task.kind.solver(registers.n_copies).choose(len(task.inputs), levels, task.n_classes)


# --------------------------------------------------------------------------------------------------
# Tomography: shots drawn from Aer's centroids, or measured by a sampler.

# Several shots on each drawn row spare circuits, and errors still fall as 1/√shots as long as
# there are enough draws.
_MOST_SHOTS_A_DRAW, _FEWEST_DRAWS = 16, 256
# For the forecast: the time for each of a centroid's 6^qubits tallies.
_SECONDS_PER_TALLY = 1e-7


def _from_tallies(
    task: Task, tallies: Iterable[np.ndarray], undone: Sequence[np.ndarray] | None
) -> MatrixEnsemble:
    basis = task.registers.symmetric_basis
    centroids, forecast = [], _SECONDS_PER_TALLY * task.n_classes * 6**task.registers.width
    with step("Estimating the centroids", task.n_classes, forecast=forecast) as progress:
        for each in tallies:
            centroids.append(tomography.estimate_centroid(each, basis, undone, real=task.is_real))
            progress.advance(len(centroids))
    return MatrixEnsemble(task.registers.qubit_basis, np.array(centroids))


def _describe(task: Task, where: str) -> str:
    return f"tomography, {task.fit_shots:,} shots a class, on {where}"


def tomography_on_aer(task: Task) -> Fit:
    """Draw `fit_shots` shots from each simulated centroid, with readout error if it is noisy."""
    assert task.fit_shots is not None
    registers, rng = task.registers, np.random.default_rng([task.seed, 0])
    truth = simulate_centroids(task)
    program = registers.program(
        "training", "readout" if registers.has_noise_in("training") else None
    )
    tallies = (
        tomography.draw_tallies(rho, task.fit_shots, program.confusions, rng)
        for rho in truth.within(registers.qubit_basis).centroids
    )
    return Fit(
        _from_tallies(task, tallies, program.confusions if registers.mitigates_readout else None),
        _describe(task, "noisy Aer" if program.is_noisy else "ideal Aer"),
        truth.execution,
        program.is_noisy,
        partial(truth.success_of, priors=task.goal.priors),
    )


def _draw_rows(task: Task, runner: Runner, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """Random rows of each class, (classes, draws), and the shots of each: `fit_shots` at most."""
    assert task.fit_shots is not None
    each = min(_MOST_SHOTS_A_DRAW, max(1, task.fit_shots // _FEWEST_DRAWS))
    n_draws, each = runner.share_out(task.fit_shots, task.fit_shots // each, each)
    rows = [rng.choice(len(w), n_draws, p=w) for w in task.weights.T]
    return np.array(rows), each


def _held_out_success(task: Task, rng: np.random.Generator, runner: Runner) -> float:
    """How often new shots on random training rows name their class."""
    rows, each = _draw_rows(task, runner, rng)
    draw = runner.shots_on(task.inputs[rows.ravel()], each, "joint", rng)
    counts = draw(np.arange(rows.size), each, 0)
    by_class = counts.reshape(*rows.shape, -1).sum(axis=1)
    shares = by_class.diagonal() / by_class.sum(axis=1)
    return float(task.goal.priors @ shares)


def _rehearse(task: Task) -> Runner:
    """Build a measurement like the one to come, so that no job is paid for before a refusal.

    Shots give centroids of up to full rank, and those need the most gates and ancillas.
    """
    basis, rng = task.registers.qubit_basis, np.random.default_rng([task.seed, 5])
    shape = task.n_classes, basis.size, 2 * basis.size
    factors = rng.normal(size=shape) + (0 if task.is_real else 1j * rng.normal(size=shape))
    factors /= np.linalg.norm(factors, axis=(1, 2), keepdims=True)
    centroids = MatrixEnsemble(basis, factors @ factors.conj().transpose(0, 2, 1))
    runner = measurement_within_budget(task, Fit(centroids, "", "joint")).runner
    assert isinstance(runner, SamplerRunner)
    _ = runner.circuit
    # Tomography runs on the first patch alone.
    return SamplerRunner(runner.apparatus.each_patch()[0])


def tomography_on_sampler(task: Task) -> Fit:
    """Measure random rows of each class in random Pauli bases."""
    registers, rng = task.registers, np.random.default_rng([task.seed, 0])
    runner = _rehearse(task)
    circuit = RandomBases(registers)
    rows, each = _draw_rows(task, runner, rng)
    bases = rng.integers(3, size=(*rows.shape, registers.width))
    angles = registers.preparation.angles(task.inputs)[rows.ravel()]
    outcomes = circuit.sampled(angles, bases, each, rng).reshape(*rows.shape, -1)
    tallies = [tomography.tally(*pair) for pair in zip(bases, outcomes, strict=True)]
    return Fit(
        _from_tallies(task, tallies, circuit.on_sampler.calibrate()[0]),
        _describe(task, "the sampler"),
        "joint",
        held_out=partial(_held_out_success, task, rng),
        counts_all_noise=True,
    )


# --------------------------------------------------------------------------------------------------
# The whole fit.


_TOMOGRAPHY: dict[type[Runner], Callable[[Task], Fit]] = {
    MatrixRunner: tomography_on_aer,
    GateRunner: tomography_on_aer,
    TrajectoryRunner: tomography_on_aer,
    SamplerRunner: tomography_on_sampler,
}


def fit_task(task: Task) -> Fit:
    """Estimate the centroids, work out their measurement, and make it ready to run."""
    task.runner_type.require_execution(task.execution)
    require_room(task)
    refits_table = task.kind.trains_gates and task.max_gates is not None
    if task.fit_shots is not None and not (task.takes_tomography or refits_table):
        raise ValueError(
            f"Tomography gives only centroids, and the {task.kind.name} measurement needs every "
            "row. Leave fit_shots out, or set measurement='margin' and max_gates, so that "
            "fit_shots refits the vote table."
        )
    estimate = _TOMOGRAPHY[task.runner_type] if task.takes_tomography else simulate_centroids
    fit = measurement_within_budget(task, estimate(task))
    if not fit.is_noisy:
        fit.runner.apparatus.require_some_noise()
    if not fit.counts_all_noise:
        fit.on_device = partial(fit.runner.success, task.inputs, task.weights * task.goal.priors)
    return fit
