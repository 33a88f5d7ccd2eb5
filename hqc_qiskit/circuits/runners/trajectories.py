"""The runner for gates on more qubits than a density matrix holds. Aer runs each shot by itself."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..aer import Trajectories, most_qubits, require_qubits
from ..registers import Registers
from .base import Draw
from .simulated import GateRunner, JointCircuit

# The chance of success is then known to a standard error of 0.004 or less.
_SUCCESS_SHOTS, _SUCCESS_ROWS = 2**14, 1024


class TrajectoryRunner(GateRunner):
    """Gives shots at any width. Exact probabilities under noise keep the density matrix's limit."""

    shots_source = noise_source = "Aer's trajectories"

    @classmethod
    def for_training(cls, registers: Registers, execution: str) -> tuple[Registers, str]:
        return registers, "auto"

    @classmethod
    def require_execution(cls, execution: str) -> None:
        if execution == "factored":
            raise ValueError("Trajectories are of whole circuits: use execution='auto'.")

    def _require_room(self, width: int) -> None:
        return

    def is_factored(self, execution: str) -> bool:
        self.require_execution(execution)
        return False

    @property
    def joint(self) -> JointCircuit:
        if self.program.is_noisy:
            n_matrices = 2 * self.apparatus.n_classes
            require_qubits(
                self.program.width,
                n_matrices,
                "Exact probabilities need them, as with shots=None, vote_probabilities and "
                "shot_sweep. With a number of shots, predict and sample run without them. Or use "
                f"fewer copies, on at most {most_qubits(n_matrices)} qubits.",
            )
        return super().joint

    @cached_property
    def _trajectories(self) -> Trajectories:
        return Trajectories(self.program)

    def _strings(
        self, inputs: np.ndarray, shots: int, rng: np.random.Generator, *, misread: bool = True
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions of rows, and some of their shots' bit strings."""
        for own, runner in self._parts(inputs):
            assert isinstance(runner, TrajectoryRunner)
            angles = runner._angles(inputs[own])
            for rows, strings in runner._trajectories.strings(angles, shots, rng, misread=misread):
                yield own[rows], strings

    def cell_frequencies(
        self, inputs: np.ndarray, shots: int, rng: np.random.Generator, cells: np.ndarray
    ) -> np.ndarray:
        """`frequencies`, summed over the bit strings that have the same number in `cells`."""
        misread = not self.apparatus.registers.mitigates_readout
        seen = np.zeros((len(inputs), cells.max() + 1))
        for rows, strings in self._strings(inputs, shots, rng, misread=misread):
            np.add.at(seen, (rows[:, None], cells[strings]), 1 / shots)
        return seen

    def _shots_on(self, inputs: np.ndarray, execution: str, rng: np.random.Generator) -> Draw:
        self.require_execution(execution)

        def draw(rows: np.ndarray, shots: int, _: int) -> np.ndarray:
            counts = np.zeros((len(rows), self.apparatus.n_classes), dtype=np.int64)
            for own, strings in self._strings(inputs[rows], shots, rng):
                counts[own] += rng.multinomial(1, self._table.votes[strings]).sum(axis=1)
            return counts

        return draw

    def success(self, inputs: np.ndarray, weights: np.ndarray) -> float | None:
        """An estimate from shots that the model's seed decides."""
        if not (self.apparatus.registers.placer.knows_noise and self.program.is_noisy):
            return None
        rng = np.random.default_rng([self.apparatus.seed, 6])
        # Evenly spaced draws give each row its share with far less scatter than random ones.
        totals = np.cumsum(weights)
        drawn = np.searchsorted(
            totals / totals[-1], (np.arange(_SUCCESS_ROWS) + 0.5) / _SUCCESS_ROWS
        )
        rows, labels = np.divmod(drawn, weights.shape[1])
        blocks = self._strings(inputs[rows], _SUCCESS_SHOTS // _SUCCESS_ROWS, rng)
        hits = sum(self._table.votes[strings, labels[own, None]].sum() for own, strings in blocks)
        return float(hits / _SUCCESS_SHOTS)
