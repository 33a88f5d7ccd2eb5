"""Each row's whole circuit in Aer: all registers and the measurement together."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit_aer.noise import NoiseModel, ReadoutError

from ...maths.linalg import apply_per_axis, matmul
from ...maths.statistics.readout import count_votes, through_readout
from ...progress import tracked
from ..aer import Template, job_blocks, job_seed
from ..devices.placement import Program
from ..factors import aer_seconds
from .base import Draw

# For one row in one job: Aer holds all its shots in memory, and cannot be interrupted.
_MOST_SHOTS = 2**20


@dataclass(frozen=True)
class JointCircuit:
    """A program with its measurement, and the chance that each reading votes for each class."""

    program: Program
    votes: np.ndarray

    @property
    def seconds_per_row(self) -> float:
        """Roughly how long Aer takes."""
        program = self.program
        steps = program.preparation + program.measurement
        # A gate on k qubits mixes 2^k amplitudes, or 4^k entries of a density matrix.
        wide = sum(aer_seconds(1, len(qubits), program.method) for _, qubits in steps)
        narrow = aer_seconds(1, 2, program.method)
        return aer_seconds(max(len(steps), round(wide / narrow)), program.width, program.method)

    def _template(self) -> tuple[Template, dict[str, Any]]:
        program = self.program
        steps = program.preparation + program.measurement
        options = program.options | {"method": program.method}
        return Template(steps, program.width, len(program.final)), options

    def _jobs(self, n_rows: int, saved_numbers: int) -> Iterator[slice]:
        blocks, forecast = job_blocks(n_rows, saved_numbers), n_rows * self.seconds_per_row
        return tracked("Running whole circuits in Aer", blocks, n_rows, forecast=forecast)

    def _unread(self, angles: np.ndarray) -> Iterator[np.ndarray]:
        """Blocks of the rows' chances of each bit string, before any readout error."""
        template, options = self._template()
        template.circuit.save_probabilities(self.program.final)
        for rows in self._jobs(len(angles), len(self.votes)):
            yield np.array([data.probabilities for data in template.run(angles[rows], **options)])

    def outcomes(self, angles: np.ndarray, *, misread: bool) -> np.ndarray:
        """Each row's chance of each bit string, with readout error if it is `misread`."""
        chances = np.vstack(list(self._unread(angles)))
        if not misread:
            return chances
        confusions = [matrix.T for matrix in reversed(self.program.confusions)]
        tensor = chances.T.reshape((2,) * len(confusions) + (-1,))
        return apply_per_axis(confusions, tensor).reshape(-1, len(angles)).T

    def probabilities(self, angles: np.ndarray) -> np.ndarray:
        """The chance that one shot votes for each class."""
        votes = through_readout(self.votes, self.program.confusions)
        return np.vstack([matmul(chances, votes) for chances in self._unread(angles)])

    def shots_on(self, angles: np.ndarray, rng: np.random.Generator) -> Draw:
        """A source of Aer's own shots on these rows."""
        program, votes = self.program, self.votes
        template, options = self._template()
        template.circuit.measure(program.final, template.circuit.clbits)
        options["noise_model"] = readout = NoiseModel()
        for qubit, confusion in zip(program.final, program.confusions, strict=True):
            readout.add_readout_error(ReadoutError(confusion), [qubit])

        def histograms(values: np.ndarray, shots: int) -> np.ndarray:
            seen = np.zeros((len(values), len(votes)), dtype=np.int64)
            for spent in range(0, shots, _MOST_SHOTS):
                batch = min(_MOST_SHOTS, shots - spent)
                results = template.run(values, shots=batch, seed_simulator=job_seed(rng), **options)
                for histogram, data in zip(seen, results, strict=True):
                    histogram[[int(key, 16) for key in data.counts]] += list(data.counts.values())
            return seen

        def draw(rows: np.ndarray, shots: int, _: int) -> np.ndarray:
            counts = np.empty((len(rows), votes.shape[1]), dtype=np.int64)
            for block in self._jobs(len(rows), max(8 * len(votes), shots // 4)):
                seen = histograms(angles[rows[block]], shots)
                counts[block] = count_votes(seen, votes, rng)
            return counts

        return draw
