"""Refitting a trained vote table on what the device really outputs for the training rows."""

from dataclasses import replace

import numpy as np

from ..apparatus import Apparatus
from ..budget import refit_table
from ..devices.device import Device
from ..devices.placement import hardware_of
from ..runners import GateRunner, Runner
from .records import Task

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
