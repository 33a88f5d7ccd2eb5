"""Rows measured by a `SamplerV2`."""

from functools import cached_property

import numpy as np

from ...maths.linalg import apply_per_axis
from ...maths.statistics.readout import VoteTable, inverse_confusions, vote_table
from .base import Draw, Runner
from .gates import GateRunner
from .readings import votes_of
from .sampler_jobs import SamplerCircuit
from .sampler_options import is_seeded, rounded_shots


class SamplerRunner(Runner):
    """Sends jobs, and so gives counts only."""

    sends_jobs = True

    @cached_property
    def circuit(self) -> SamplerCircuit:
        """The circuit that `resources` describes. What is wrong with it shows before any job."""
        apparatus = self.apparatus
        apparatus.require_some_noise()
        n_read = apparatus.compiled.circuit.num_qubits
        return SamplerCircuit(apparatus.registers.placer, apparatus.placed, n_read)

    def rounded(self, shots: int) -> int:
        device = self.apparatus.registers.device
        return rounded_shots(device and device.source, shots)

    def success(self, inputs: np.ndarray, weights: np.ndarray) -> float | None:
        # Aer runs the same placed circuit with the noise that the sampler shows, and costs no job.
        simulator = GateRunner(self.apparatus)
        if self.apparatus.registers.placer.knows_noise and simulator.program.is_noisy:
            return simulator.success(inputs, weights)
        return None

    @cached_property
    def _table(self) -> VoteTable:
        return vote_table(self.apparatus.compiled.class_weights, self.circuit.calibrate())

    @property
    def dilution(self) -> float:
        return self._table.dilution

    def frequencies(self, inputs: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        n_strings = len(self.apparatus.compiled.class_weights)
        angles = self.apparatus.registers.preparation.angles(inputs)
        outcomes = self.circuit.all_outcomes(angles, shots, rng)
        seen = np.array([np.bincount(row, minlength=n_strings) / len(row) for row in outcomes])
        if (confusions := self.circuit.calibrate()) is None:
            return seen
        inverses = [inverse.T for inverse in reversed(inverse_confusions(confusions))]
        tensor = seen.T.reshape((2,) * len(inverses) + (-1,))
        return apply_per_axis(inverses, tensor).reshape(n_strings, -1).T

    def leads(self, inputs: np.ndarray, execution: str) -> np.ndarray:
        raise ValueError(
            "A sampler gives counts only. For exact probabilities, pass its backend as the device."
        )

    def shots_on(
        self, inputs: np.ndarray, cap: int, execution: str, rng: np.random.Generator
    ) -> Draw:
        if execution == "factored":
            raise ValueError("A sampler runs whole circuits, so execution='factored' is not valid.")
        angles = self.apparatus.registers.preparation.angles(inputs)
        circuit, stock = self.circuit, None

        def draw(rows: np.ndarray, shots: int, spent: int) -> np.ndarray:
            nonlocal stock
            # Calibration is the first job, so what would be refused after it is refused here.
            circuit.split(angles[rows], shots)
            votes = self._table.votes
            # A seeded simulator would repeat its shots in every round, so it runs once for all.
            if not spent and shots < cap and is_seeded(circuit.sampler):
                stock = circuit.all_outcomes(angles, cap, rng)
            if stock is None:
                return votes_of(circuit.all_outcomes(angles[rows], shots, rng), votes, rng)
            return votes_of(stock[rows, spent : spent + shots], votes, rng)

        return draw
