"""Rows measured by a `SamplerV2`."""

from functools import cached_property

import numpy as np

from ...maths.statistics.readout import VoteTable, count_votes, vote_table
from .base import Draw, Runner
from .sampler_jobs import SamplerCircuit


class SamplerRunner(Runner):
    """Sends jobs, and so gives counts only."""

    @cached_property
    def circuit(self) -> SamplerCircuit:
        return SamplerCircuit(self.apparatus.registers.placer, self.apparatus.template())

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
        circuit, votes = self.circuit, self._table.votes
        angles = self.apparatus.registers.preparation.angles(inputs)
        stock = None

        def draw(rows: np.ndarray, shots: int, spent: int) -> np.ndarray:
            nonlocal stock
            # A seeded simulator would repeat its shots in every round, so it runs once for all.
            if not spent and shots < cap and circuit.repeats_itself(angles):
                stock = circuit.outcomes(angles, cap, rng)
            if stock is None:
                outcomes = circuit.outcomes(angles[rows], shots, rng)
            else:
                outcomes = stock[rows, spent : spent + shots]
            seen = np.array([np.bincount(row, minlength=len(votes)) for row in outcomes])
            return count_votes(seen, votes, rng)

        return draw
