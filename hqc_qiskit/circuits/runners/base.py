"""What every runner does."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import ClassVar, Self

import numpy as np

from ...maths.votes import through_readout
from ..apparatus import Apparatus
from ..registers import Registers

# (indices of rows, shots for each, shots that they have had) -> counts, shape (rows, classes)
Draw = Callable[[np.ndarray, int, int], np.ndarray]
# Training on fewer rows of a class would show those rows, and not the class.
_FEWEST_ROWS = 32


def read_through(chances: np.ndarray, confusions: Sequence[np.ndarray]) -> np.ndarray:
    """Each row's chances of the bit strings, after one confusion matrix for each qubit."""
    return through_readout(chances.T, [matrix.T for matrix in confusions]).T


class Runner(ABC):
    """Measures rows on an apparatus. `inputs` are what its preparation takes, one for each row."""

    # Whether shots are bought from a device, and so cannot be drawn again from a seed.
    sends_jobs: ClassVar[bool] = False
    # In a fit's description: where shots come from, and where simulated outcomes do.
    shots_source: ClassVar[str] = "Aer"
    noise_source: ClassVar[str] = "noisy Aer"

    def __init__(self, apparatus: Apparatus) -> None:
        self.apparatus = apparatus

    def remembering(self) -> Self:
        """A runner that simulates equal requests only once, for a caller that repeats them."""
        return self

    @classmethod
    def for_training(cls, registers: Registers, execution: str) -> tuple[Registers, str]:
        """The registers on which Aer finds the training rows' states, and how it runs them."""
        return registers, execution

    @classmethod
    def require_execution(cls, execution: str) -> None:
        """Refuse a way of running rows that this runner does not have. By default it has all."""
        return

    @classmethod
    def execution_of(cls, execution: str) -> str:
        """How this runner runs the rows that Aer ran by `execution` in training."""
        return execution

    def _angles(self, inputs: np.ndarray) -> np.ndarray:
        return self.apparatus.registers.preparation.angles(inputs)

    def executions(self, shots: int) -> int:
        """The shots of each patch, and so of the whole circuit, that give a row `shots` or more."""
        return -(-shots // self.apparatus.n_patches)

    def rounded(self, shots: int) -> int:
        """The shots that a row is known to get when `shots` are asked for."""
        return self.executions(shots) * self.apparatus.n_patches

    def share_out(self, total: int, n_rows: int, each: int) -> tuple[int, int]:
        """Up to `n_rows` rows, and the shots to ask for each, that cost `total` at most.

        That is `each` shots, unless they would be rounded up.
        """
        each = max(1, bisect_right(range(1, each + 1), each, key=self.rounded))
        least, spent = min(n_rows, _FEWEST_ROWS), self.rounded(each)
        if total // spent < least:
            if (n_patches := self.apparatus.n_patches) > 1:
                raise ValueError(
                    f"On {n_patches} patches each row gets at least {spent:,} shots, so "
                    f"fit_shots={total:,} pays for too few rows. Use at least "
                    f"{_FEWEST_ROWS * spent:,}, or fewer patches."
                )
            raise ValueError(
                f"The sampler's twirling gives each row at least {spent:,} shots, so "
                f"fit_shots={total:,} pays for too few rows. Use at least "
                f"{_FEWEST_ROWS * spent:,}, or lower twirling.shots_per_randomization."
            )
        return min(n_rows, total // spent), each

    def success(self, inputs: np.ndarray, weights: np.ndarray) -> float | None:
        """The chance that one shot votes for the class of a row, with all of the device's noise.

        `weights`, shape (rows, classes), are the chances of each row with each class. None means
        that no noise is known.
        """
        if not self.apparatus.registers.placer.knows_noise:
            return None
        return min(1.0, float(np.sum(weights * self.probabilities(inputs, "auto"))))

    @property
    def dilution(self) -> float:
        """The share of votes that readout mitigation casts at random."""
        return 0.0

    @abstractmethod
    def decision_values(self, inputs: np.ndarray, execution: str) -> np.ndarray:
        """The chance that one shot votes for each class, less 1/classes."""

    def probabilities(self, inputs: np.ndarray, execution: str) -> np.ndarray:
        """The chance that one shot votes for each class, shape (rows, classes)."""
        chances = np.maximum(
            self.decision_values(inputs, execution) + 1 / self.apparatus.n_classes, 0
        )
        return chances / chances.sum(axis=1, keepdims=True)

    @abstractmethod
    def frequencies(self, inputs: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        """Frequencies, shape (patches, rows, bit strings), less readout error if mitigated."""

    @abstractmethod
    def shots_on(
        self, inputs: np.ndarray, cap: int, execution: str, rng: np.random.Generator
    ) -> Draw:
        """A source of up to `cap` fresh shots on each of these rows."""
