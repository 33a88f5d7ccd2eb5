"""Class centroids from shots: drawn from Aer's centroids, or measured by a sampler."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from qiskit.circuit import ParameterVector

from ...maths.centroids import tomography
from ...maths.centroids.ensemble import MatrixEnsemble
from ...progress import step
from ..runners import Runner, SamplerRunner
from ..runners.sampler_jobs import SamplerCircuit
from .budgeted import measurement_within_budget
from .centroids import simulate_centroids
from .exact import measurement_for
from .records import Estimate, Task

# RZ and then RY by these angles turn the X, Y and Z bases into the one that is read.
_BASIS_ANGLES = np.array([[0, -np.pi / 2], [-np.pi / 2, -np.pi / 2], [0, 0]])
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


def tomography_on_aer(task: Task) -> Estimate:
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
    mitigated = registers.device is not None and registers.device.mitigate_readout
    return Estimate(
        _from_tallies(task, tallies, program.confusions if mitigated else None),
        _describe(task, "noisy Aer" if program.is_noisy else "ideal Aer"),
        truth.execution,
        program.is_noisy,
        partial(truth.success, priors=task.goal.priors),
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
    design = measurement_for if task.max_gates is None else measurement_within_budget
    runner = design(task, Estimate(centroids, "", "joint", False), SamplerRunner).runner
    assert isinstance(runner, SamplerRunner)
    _ = runner.circuit
    return runner


def tomography_on_sampler(task: Task) -> Estimate:
    """Measure random rows of each class in random Pauli bases."""
    registers, rng = task.registers, np.random.default_rng([task.seed, 0])
    runner = _rehearse(task)
    circuit, turns = registers.template(), ParameterVector("basis", 2 * registers.width)
    columns = {name: at for at, name in enumerate([*circuit.parameters, *turns])}
    for qubit in range(registers.width):
        circuit.rz(turns[2 * qubit], qubit)
        circuit.ry(turns[2 * qubit + 1], qubit)
    jobs = SamplerCircuit(registers.placer, registers.place(circuit), registers.width)
    rows, each = _draw_rows(task, runner, rng)
    bases = rng.integers(3, size=(*rows.shape, registers.width))
    angles = registers.preparation.angles(task.inputs)[rows.ravel()]
    values = np.hstack([angles, _BASIS_ANGLES[bases].reshape(rows.size, -1)])
    values = values[:, [columns[name] for name in circuit.parameters]]
    outcomes = jobs.all_outcomes(values, each, rng).reshape(*rows.shape, -1)
    tallies = [tomography.tally(*pair) for pair in zip(bases, outcomes, strict=True)]
    return Estimate(
        _from_tallies(task, tallies, jobs.calibrate()),
        _describe(task, "the sampler"),
        "joint",
        False,
        partial(_held_out_success, task, rng),
    )
