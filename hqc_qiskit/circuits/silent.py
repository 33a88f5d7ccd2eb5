"""A fitted apparatus with its noise switched off: the same gates, for the cross-check."""

from dataclasses import replace

import numpy as np
from qiskit_aer.primitives import SamplerV2

from .aer import job_seed
from .apparatus import Apparatus
from .devices.device import Device
from .devices.placement import Placer
from .runners import GateRunner, MatrixRunner, Runner, SamplerRunner


def silent_runner(runner: Runner) -> GateRunner | MatrixRunner:
    """What `runner` runs, placed as it is, on Aer without noise."""
    apparatus = runner.apparatus
    registers = replace(apparatus.registers, silent=True)
    if isinstance(runner, MatrixRunner):
        return MatrixRunner(replace(apparatus, registers=registers))
    silent = replace(apparatus, registers=registers, gates=apparatus.compiled)
    vars(silent)["placed"] = apparatus.placed
    return GateRunner(silent)


def ideal_sampler(rng: np.random.Generator) -> Device:
    """Aer's sampler without noise. It is seeded, and so gives the same shots in every job."""
    return Device(SamplerV2(seed=job_seed(rng)))


def ideal_sampler_runner(apparatus: Apparatus, rng: np.random.Generator) -> SamplerRunner:
    """The apparatus's gates, sent to a sampler that has no noise."""
    placer = Placer(ideal_sampler(rng), apparatus.registers.width)
    registers = replace(apparatus.registers, placer=placer)
    return SamplerRunner(replace(apparatus, registers=registers, gates=apparatus.compiled))
