"""Rows measured by a `SamplerV2`."""

from functools import cached_property

import numpy as np

from ...maths.statistics.readout import VoteTable, vote_table
from .base import Draw, Runner
from .readings import require_shots, require_sweep, votes_of
from .sampler_jobs import SamplerCircuit
from .sampler_options import is_seeded, rounded_shots


class SamplerRunner(Runner):
    """Sends jobs, and so gives counts only."""

    @cached_property
    def circuit(self) -> SamplerCircuit:
        """The circuit that `resources` describes. What is wrong with it shows before any job."""
        apparatus = self.apparatus
        apparatus.require_some_noise()
        n_read = apparatus.compiled.circuit.num_qubits
        return SamplerCircuit(apparatus.registers.device, apparatus.placed, n_read)

    def rounded(self, shots: int) -> int:
        """The shots that a row is known to get when `shots` are asked for."""
        return rounded_shots(self.circuit.sampler, shots)

    @cached_property
    def _table(self) -> VoteTable:
        return vote_table(self.apparatus.compiled.class_weights, self.circuit.calibrate())

    @property
    def dilution(self) -> float:
        return self._table.dilution

    def leads(self, inputs: np.ndarray, execution: str) -> np.ndarray:
        raise ValueError(
            "A sampler gives counts only. For exact probabilities, pass its backend as the device."
        )

    def shots_on(
        self, inputs: np.ndarray, cap: int, execution: str, rng: np.random.Generator
    ) -> Draw:
        if execution == "factored":
            raise ValueError("A sampler runs whole circuits, so execution='factored' is not valid.")
        angles = require_sweep(self.apparatus.registers.preparation.angles(inputs))
        circuit, stock = self.circuit, None

        def draw(rows: np.ndarray, shots: int, spent: int) -> np.ndarray:
            nonlocal stock
            # Calibration is the first job, so what would be refused after it is refused here.
            require_shots(len(rows), self.rounded(shots))
            votes = self._table.votes
            # A seeded simulator would repeat its shots in every round, so it runs once for all.
            if not spent and shots < cap and is_seeded(circuit.sampler):
                stock = circuit.all_outcomes(angles, cap, rng)
            if stock is None:
                return votes_of(circuit.all_outcomes(angles[rows], shots, rng), votes, rng)
            return votes_of(stock[rows, spent : spent + shots], votes, rng)

        return draw
