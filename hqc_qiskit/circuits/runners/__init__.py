"""Runners turn rows into probabilities or counts. A model gets one of them, at `fit`."""

from ..registers import Registers
from .base import Draw, Runner
from .sampler import SamplerRunner
from .simulated import GateRunner, MatrixRunner
from .trajectories import TrajectoryRunner

# The names are those in model files.
RUNNERS: dict[str, type[Runner]] = {
    "matrix": MatrixRunner,
    "gates": GateRunner,
    "sampler": SamplerRunner,
    "trajectories": TrajectoryRunner,
}


def runner_for(registers: Registers, *, gates_wanted: bool, wide: bool = False) -> type[Runner]:
    """A sampler is sent jobs. On Aer, gates are simulated only where they matter or are wanted.

    Gates that are too `wide` for a density matrix are sampled by trajectories.
    """
    if registers.device and registers.device.is_sampler:
        return SamplerRunner
    if wide:
        return TrajectoryRunner
    is_noisy = registers.has_noise_in("measurement", "readout")
    # How many patches fit depends on the gates' ancillas.
    has_patches = registers.device is not None and registers.device.patches != 1
    return GateRunner if gates_wanted or is_noisy or has_patches else MatrixRunner


__all__ = [
    "RUNNERS",
    "Draw",
    "GateRunner",
    "MatrixRunner",
    "Runner",
    "SamplerRunner",
    "TrajectoryRunner",
    "runner_for",
]
