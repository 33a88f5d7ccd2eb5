"""Circuits on a `SamplerV2`: the rows go as a parameter sweep, in as few jobs as are allowed."""

import warnings

import numpy as np

from ..devices.device import Device
from ..devices.placement import Placed
from . import sampler_options
from .jobs import REGISTER, run_jobs
from .readings import require_shots, require_sweep, with_reading
from .sampler_options import TWIRLED_SHOTS, is_seeded, rounded_shots

CALIBRATION_SHOTS = 8192


class SamplerCircuit:
    """A parameterised circuit as placed on a sampler, with its first `n_read` qubits read."""

    def __init__(self, device: Device | None, placed: Placed, n_read: int) -> None:
        assert device is not None
        self._device, self.sampler = device, device.source
        self._circuit = with_reading(placed, n_read, REGISTER)

    def _room_for(self, shots: int) -> int:
        """The rows that fit in one job, even if the sampler rounds their shots up."""
        most = max(rounded_shots(self.sampler, shots), -(-shots // TWIRLED_SHOTS) * TWIRLED_SHOTS)
        return sampler_options.MOST_EXECUTIONS // most

    def _split(self, n_rows: int, shots: int) -> tuple[int, int]:
        """The number of blocks of rows, and of times that each must run to get its shots."""
        # A seeded simulator would give every part the same randomness, and it has no limit.
        if is_seeded(self.sampler):
            return 1, 1
        repeats = -(-shots // sampler_options.MOST_EXECUTIONS)
        return -(-n_rows // max(1, self._room_for(-(-shots // repeats)))), repeats

    def all_outcomes(self, values: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        """The bit strings of each row as integers, in as many columns as the sampler returned."""
        require_shots(len(values), rounded_shots(self.sampler, shots))
        n_blocks, repeats = self._split(len(values), shots)
        # A seeded simulator gives each position the same stream in every job.
        order = rng.permutation(len(values))
        blocks = np.array_split(require_sweep(values)[order], n_blocks)
        requests = [[(self._circuit, block)] for block in blocks for _ in range(repeats)]
        parts = run_jobs(self.sampler, requests, -(-shots // repeats))
        joined = [np.hstack(parts[at : at + repeats]) for at in range(0, len(parts), repeats)]
        if (returned := min(block.shape[1] for block in joined)) < shots:
            warnings.warn(
                f"The sampler returned {returned:,} shots a row for {shots:,}.", stacklevel=2
            )
        return np.vstack([block[:, :returned] for block in joined])[np.argsort(order)]

    def calibrate(self) -> list[np.ndarray] | None:
        """Each read qubit's confusion matrix, from all 0 and all 1, if mitigation is wanted."""
        if not self._device.mitigate_readout:
            return None
        readings = [item for item in self._circuit.data if item.name == "measure"]
        zeros, ones = self._circuit.copy_empty_like(), self._circuit.copy_empty_like()
        ones.x([item.qubits[0] for item in readings])
        for circuit in (zeros, ones):
            circuit.global_phase = 0
            for item in readings:
                circuit.append(item)
        once = np.empty((1, 0))
        both = run_jobs(self.sampler, [[(zeros, once), (ones, once)]], CALIBRATION_SHOTS)
        bits = np.arange(len(readings))
        read_one = np.transpose([((outcomes.T >> bits) & 1).mean(axis=0) for outcomes in both])
        return [np.column_stack([1 - chance, chance]) for chance in read_one]
