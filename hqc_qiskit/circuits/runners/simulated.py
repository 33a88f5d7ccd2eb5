"""What the two runners on Aer share: the choice between joint and factored execution."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from ...maths.linalg import distinct_rows
from ..registers import Registers
from .base import Draw, Runner
from .joint import JointCircuit


class AerRunner(Runner):
    """Runs each row's whole circuit, or each distinct register and then joins the results."""

    @property
    @abstractmethod
    def joint(self) -> JointCircuit:
        """The whole circuit. One that is too large is refused."""

    @abstractmethod
    def is_factored(self, execution: str) -> bool: ...

    @abstractmethod
    def _factored_leads(self, inputs: np.ndarray) -> np.ndarray: ...

    def _angles(self, inputs: np.ndarray) -> np.ndarray:
        return self.apparatus.registers.preparation.angles(inputs)

    @abstractmethod
    def _for(self, registers: Registers) -> "AerRunner":
        """The same measurement after another preparation."""

    def _parts(self, inputs: np.ndarray) -> list[tuple[np.ndarray, "AerRunner"]]:
        """The rows that share a preparation, and their runner."""
        own = self.apparatus.registers
        return [
            (rows, self if each is own else self._for(each)) for rows, each in own.split(inputs)
        ]

    def _by_part(
        self, inputs: np.ndarray, run: Callable[["AerRunner", np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """One row of results for each input. Equal inputs run once."""
        inputs, index = distinct_rows(inputs)
        parts = self._parts(inputs)
        results = np.vstack([run(runner, inputs[rows]) for rows, runner in parts])
        return results[np.argsort(np.concatenate([rows for rows, _ in parts]))[index]]

    def _leads(self, inputs: np.ndarray, execution: str) -> np.ndarray:
        if self.is_factored(execution):
            return self._factored_leads(inputs)
        return self.joint.probabilities(self._angles(inputs)) - 1 / self.apparatus.n_classes

    def leads(self, inputs: np.ndarray, execution: str) -> np.ndarray:
        return self._by_part(inputs, lambda runner, own: runner._leads(own, execution))

    def outcomes(self, inputs: np.ndarray) -> np.ndarray:
        """Each row's chance of each bit string, with readout error unless it is mitigated."""
        device = self.apparatus.registers.device
        misread = not (device and device.mitigate_readout)
        return self._by_part(
            inputs, lambda runner, own: runner.joint.outcomes(runner._angles(own), misread=misread)
        )

    def frequencies(self, inputs: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        chances = np.maximum(self.outcomes(inputs), 0)
        return rng.multinomial(shots, chances / chances.sum(axis=1, keepdims=True)) / shots

    def _shots_on(self, inputs: np.ndarray, execution: str, rng: np.random.Generator) -> Draw:
        if not self.is_factored(execution):
            return self.joint.shots_on(self._angles(inputs), rng)
        chances = self.probabilities(inputs, execution)
        return lambda rows, shots, _: rng.multinomial(shots, chances[rows])

    def shots_on(
        self, inputs: np.ndarray, cap: int, execution: str, rng: np.random.Generator
    ) -> Draw:
        parts = self._parts(inputs)
        draws = [(own, runner._shots_on(inputs[own], execution, rng)) for own, runner in parts]

        def draw(rows: np.ndarray, shots: int, spent: int) -> np.ndarray:
            counts = np.empty((len(rows), self.apparatus.n_classes), dtype=np.int64)
            for own, part in draws:
                if (among := np.isin(rows, own)).any():
                    counts[among] = part(np.searchsorted(own, rows[among]), shots, spent)
            return counts

        return draw
