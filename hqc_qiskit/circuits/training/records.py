"""What goes into training, and what comes out."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...maths.bases.product import ProductBasis
from ...maths.bases.symmetric import SymmetricBasis
from ...maths.centroids.ensemble import Centroids, MatrixEnsemble
from ...maths.measurements.kinds import Kind
from ...maths.measurements.measurement import Goal
from ..registers import Registers
from ..runners import Runner
from ..synthesis import synthesis_for


@dataclass(frozen=True)
class Task:
    """What to fit. `inputs` are the distinct rows as the preparation takes them.

    Each column of `weights`, shape (rows, classes), sums to 1.
    """

    registers: Registers
    inputs: np.ndarray
    weights: np.ndarray
    kind: Kind
    goal: Goal
    execution: str
    wanted_synthesis: str
    fit_shots: int | None
    max_gates: int | None
    seed: int

    @property
    def n_classes(self) -> int:
        return self.weights.shape[1]

    @cached_property
    def is_real(self) -> bool:
        """Whether the states are real and pure, but for what noise does to them."""
        parts = self.registers.split(self.inputs)
        return not self.is_mixed and all(each.preparation.is_real for _, each in parts)

    @property
    def is_mixed(self) -> bool:
        return self.registers.preparation.is_mixed

    @property
    def synthesis(self) -> str:
        """The row of `SYNTHESES` that serves these states."""
        return synthesis_for(self.wanted_synthesis, is_real=self.is_real, is_mixed=self.is_mixed)


@dataclass
class Estimate:
    """The centroids that training found, and in words how.

    Where they come from shots, `held_out` gives a runner's success on the true ones.
    """

    centroids: Centroids
    description: str
    execution: str
    is_noisy: bool
    held_out: Callable[[Runner], float] | None = None
    _matrices: dict[SymmetricBasis | ProductBasis, MatrixEnsemble] = field(default_factory=dict)

    def within(self, basis: SymmetricBasis | ProductBasis) -> MatrixEnsemble:
        if basis not in self._matrices:
            self._matrices[basis] = self.centroids.within(basis)
        return self._matrices[basis]

    def success(self, runner: Runner, priors: np.ndarray) -> float:
        """The chance that the runner's measurement, without its noise, names a centroid's class."""
        if self.held_out is not None:
            return self.held_out(runner)
        measurement = runner.apparatus.measurement or runner.apparatus.on_qubits()
        assert isinstance(measurement.basis, SymmetricBasis | ProductBasis)
        basis = measurement.basis
        return measurement.within(basis).success(self.within(basis), priors)


class Fit(NamedTuple):
    """A runner with its apparatus, and what users can ask about it. `bound` may be left open.

    `success` leaves out the noise of prediction, which `on_device` adds when it is called.
    """

    runner: Runner
    centroids: Centroids
    success: float
    bound: float | None
    training: str
    execution: str
    on_device: Callable[[], float | None] | None = None

    def real_success(self) -> float:
        """The chance of success on the device as configured, or NaN if Aer cannot find it."""
        try:
            found = self.on_device() if self.on_device else None
        except (MemoryError, ValueError) as error:
            warnings.warn(f"success_probability_ is not known. {error}", stacklevel=4)
            return math.nan
        return self.success if found is None else found
