"""What the two runners on Aer share: the choice between joint and factored execution."""

from abc import abstractmethod

import numpy as np

from ...maths.linalg import distinct_rows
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

    def leads(self, inputs: np.ndarray, execution: str) -> np.ndarray:
        inputs, index = distinct_rows(inputs)
        if self.is_factored(execution):
            return self._factored_leads(inputs)[index]
        return self.joint.probabilities(self._angles(inputs))[index] - 1 / self.apparatus.n_classes

    def shots_on(
        self, inputs: np.ndarray, cap: int, execution: str, rng: np.random.Generator
    ) -> Draw:
        if not self.is_factored(execution):
            return self.joint.shots_on(self._angles(inputs), rng)
        chances = self.probabilities(inputs, execution)
        return lambda rows, shots, _: rng.multinomial(shots, chances[rows])
