"""What every runner does."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from ..apparatus import Apparatus

# (indices of rows, shots for each, shots that they have had) -> counts, shape (rows, classes)
Draw = Callable[[np.ndarray, int, int], np.ndarray]


class Runner(ABC):
    """Measures rows on an apparatus. `inputs` are what its preparation takes, one for each row."""

    def __init__(self, apparatus: Apparatus) -> None:
        self.apparatus = apparatus

    @property
    def dilution(self) -> float:
        """The share of votes that readout mitigation casts at random."""
        return 0.0

    @abstractmethod
    def leads(self, inputs: np.ndarray, execution: str) -> np.ndarray:
        """The chance that one shot votes for each class, less 1/classes."""

    def probabilities(self, inputs: np.ndarray, execution: str) -> np.ndarray:
        """The chance that one shot votes for each class, shape (rows, classes)."""
        chances = np.maximum(self.leads(inputs, execution) + 1 / self.apparatus.n_classes, 0)
        return chances / chances.sum(axis=1, keepdims=True)

    @abstractmethod
    def shots_on(
        self, inputs: np.ndarray, cap: int, execution: str, rng: np.random.Generator
    ) -> Draw:
        """A source of up to `cap` fresh shots on each of these rows."""
