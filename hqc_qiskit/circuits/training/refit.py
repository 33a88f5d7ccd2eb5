"""Refitting a trained vote table on what the device really outputs for the training rows."""

from dataclasses import replace

import numpy as np

from ...maths.linalg import apply_per_axis
from ...maths.statistics.readout import inverse_confusions
from ..apparatus import Apparatus
from ..budget import refit_table
from ..devices.device import Device
from ..devices.placement import Placer, hardware_of
from ..runners import GateRunner, SamplerRunner
from .records import Task

# With fewer shots a row's frequencies say little, and with fewer rows the table overfits.
_SHOTS_A_ROW, _FEWEST_ROWS_A_CLASS = 256, 32
# Wide circuits simulate a sample of the rows: as many as Aer is forecast to run in this time.
_SIMULATED_SECONDS, _FEWEST_SIMULATED_ROWS = 5.0, 300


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


def _simulator_of(apparatus: Apparatus) -> GateRunner | None:
    """The apparatus on Aer: a sampler's backend or noise model stands in for it, if it has one."""
    registers, device = apparatus.registers, apparatus.registers.device
    if device is None or not device.is_sampler:
        return GateRunner(apparatus)
    if (simulated := stand_in(device)) is None:
        return None
    qubits = registers.placer.physical_qubits(apparatus.compiled.circuit.num_qubits)
    placer = Placer(simulated, registers.width, qubits)
    return GateRunner(replace(apparatus, registers=replace(registers, placer=placer)))


def _simulated(task: Task, runner: GateRunner, inputs: np.ndarray) -> np.ndarray:
    # Mitigation will undo the readout's error on average, so the table must not undo it too.
    device = task.registers.device
    misread = not (device and device.mitigate_readout)
    return runner.outcomes(inputs, misread=misread)


def _counted(
    task: Task, apparatus: Apparatus, inputs: np.ndarray, shots: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's frequencies of the bit strings, less the readout's error if it is mitigated."""
    if not task.on_sampler:
        chances = np.maximum(_simulated(task, GateRunner(apparatus), inputs), 0)
        return rng.multinomial(shots, chances / chances.sum(axis=1, keepdims=True)) / shots
    circuit, n_strings = SamplerRunner(apparatus).circuit, len(apparatus.compiled.class_weights)
    outcomes = circuit.all_outcomes(task.registers.preparation.angles(inputs), shots, rng)
    frequencies = np.array([np.bincount(row, minlength=n_strings) / len(row) for row in outcomes])
    if (confusions := circuit.calibrate()) is None:
        return frequencies
    inverses = [inverse.T for inverse in reversed(inverse_confusions(confusions))]
    tensor = frequencies.T.reshape((2,) * len(inverses) + (-1,))
    return apply_per_axis(inverses, tensor).reshape(n_strings, -1).T


def refitted(task: Task, apparatus: Apparatus) -> tuple[Apparatus, str]:
    """The apparatus with its new table, and in words what that was fitted on."""
    rng = np.random.default_rng([task.seed, 3])
    if task.fit_shots is not None:
        most = min(max(task.fit_shots // _SHOTS_A_ROW, _FEWEST_ROWS_A_CLASS), task.fit_shots)
        most = min(most, np.count_nonzero(task.weights, axis=0).max())
        inputs, targets = _some_rows(task, most, rng)
        outcomes = _counted(task, apparatus, inputs, task.fit_shots // most, rng)
        source = f"counts from {'the sampler' if task.on_sampler else 'Aer'}"
    else:
        runner = _simulator_of(apparatus)
        if runner is None or not runner.program.is_noisy:
            return apparatus, ""
        affordable = max(_FEWEST_SIMULATED_ROWS, _SIMULATED_SECONDS / runner.joint.seconds_per_row)
        inputs, targets = _some_rows(task, int(affordable) // task.n_classes + 1, rng)
        outcomes = _simulated(task, runner, inputs)
        source = "the noise model of the sampler's backend" if task.on_sampler else "noisy Aer"
    table = refit_table(outcomes, targets, task.goal.margin, apparatus.compiled.class_weights)
    gates = replace(apparatus.compiled, class_weights=table)
    return replace(apparatus, gates=gates), f" and the vote table refitted on {source}"
