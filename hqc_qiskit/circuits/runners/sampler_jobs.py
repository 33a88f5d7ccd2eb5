"""Circuits on a `SamplerV2`: the rows go as a parameter sweep, in as few jobs as are allowed."""

import warnings
from collections.abc import Sequence

import numpy as np
from qiskit import QuantumCircuit

from ...maths.statistics.readout import measured_confusions, require_readable
from ..devices.placement import Placed, Placer
from .jobs import REGISTER, Check, Sweep, run_jobs
from .readings import require_shots, sweep_values, with_reading
from .sampler_options import JobLimits, rounded_shots

CALIBRATION_SHOTS = 8192


class SamplerCircuit:
    """A parameterised circuit as placed on a sampler, with its first `n_read` qubits read."""

    def __init__(self, placer: Placer, placed: Placed, n_read: int) -> None:
        assert placer.device is not None
        self._placer, self._placed, self._n_read = placer, placed, n_read
        self.sampler, self._mitigates = placer.device.source, placer.device.mitigate_readout
        self._circuit = with_reading(placer, placed, n_read, REGISTER)

    def split(self, angles: np.ndarray, shots: int) -> tuple[int, int]:
        """The blocks and repeats of `JobLimits.split`, or else why these rows cannot be sent."""
        require_shots(len(angles), rounded_shots(self.sampler, shots))
        self._placer.require_valid_angles(self._circuit, sweep_values(angles))
        return JobLimits.of(self._placer, self._placed).split(len(angles), shots)

    def _run(
        self,
        blocks: Sequence[Sequence[Sweep]],
        repeats: int,
        shots: int,
        check: Check | None = None,
    ) -> np.ndarray:
        """The bit strings of all rows, from `repeats` jobs for each block."""
        requests = [block for block in blocks for _ in range(repeats)]
        jobs = run_jobs(self.sampler, requests, -(-shots // repeats), check)
        joined = [
            np.hstack(parts)
            for at in range(0, len(jobs), repeats)
            for parts in zip(*jobs[at : at + repeats], strict=True)
        ]
        if (returned := min(block.shape[1] for block in joined)) < shots:
            warnings.warn(
                f"The sampler returned {returned:,} shots a row for {shots:,}.", stacklevel=3
            )
        return np.vstack([block[:, :returned] for block in joined])

    def all_outcomes(self, angles: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        """The bit strings of each row as integers, in as many columns as the sampler returned."""
        n_blocks, repeats = self.split(angles, shots)
        # A seeded simulator gives each position the same stream in every job.
        order = rng.permutation(len(angles))
        blocks = np.array_split(sweep_values(angles)[order], n_blocks)
        return self._run([[(self._circuit, b)] for b in blocks], repeats, shots)[np.argsort(order)]

    def _all_in(self, bit: int) -> Sweep:
        read = self._placed.final[: self._n_read]
        circuit = QuantumCircuit(self._circuit.num_qubits)
        if bit:
            circuit.x(read)
        placed = Placed(self._placer.translated(circuit), read)
        return with_reading(self._placer, placed, len(read), REGISTER), np.zeros((1, 1))

    def calibrate(self) -> list[np.ndarray] | None:
        """Each read qubit's confusion matrix, from all 0 and all 1, if mitigation is wanted."""
        if not self._mitigates:
            return None
        zeros, ones = self._all_in(0), self._all_in(1)

        def check(sweep: Sweep, outcomes: np.ndarray) -> None:
            require_readable(outcomes, int(sweep is ones), self._placed.final[: self._n_read])

        n_blocks, repeats = JobLimits.of(self._placer, self._placed).split(2, CALIBRATION_SHOTS)
        blocks = [[zeros, ones]] if n_blocks == 1 else [[zeros], [ones]]
        both = self._run(blocks, repeats, CALIBRATION_SHOTS, check)
        return measured_confusions(both, self._n_read)
