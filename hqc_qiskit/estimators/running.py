"""A fitted simulated classifier at work: shots, probabilities and what they cost."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..circuits.apparatus import Apparatus, Resources
from ..circuits.runners import Runner, SamplerRunner
from ..maths.statistics.sequential import plan_looks, sample_until_settled
from ..progress import shown
from .base import MeasuringClassifier, MeasuringModel
from .samples import Samples
from .validation import RandomState, check_parameter, draw_seed


def _digest(X: np.ndarray) -> bytes:
    """A hash of the values alone, whatever their type or the sign of a zero."""
    values = np.asarray(X)
    is_complex = np.iscomplexobj(values) and values.imag.any()
    values = values.astype("<c16") if is_complex else np.asarray(values.real, dtype="<f8")
    return hashlib.blake2b((values + values.dtype.type(0)).tobytes(), digest_size=16).digest()


@dataclass(frozen=True)
class SimulatedModel(MeasuringModel):
    """What `AerHelstromClassifier` learns.

    A sampler's shots cannot be drawn again from a seed, so `paid` remembers them.
    """

    runner: Runner
    paid: dict[tuple[Any, ...], Samples] = field(default_factory=dict)


class RunningClassifier(MeasuringClassifier):
    """A classifier whose measurement is carried out by a runner."""

    shots: int | None
    confidence: float | None
    execution: str
    _model: SimulatedModel
    _live_parameters = ("shots", "confidence", "verbose")

    @property
    def _apparatus(self) -> Apparatus:
        self._check_fit()
        return self._model.runner.apparatus

    def _check_shots(self, *, on_sampler: bool) -> None:
        check_parameter("shots", self.shots)
        check_parameter("confidence", self.confidence)
        if self.shots is None and (self.confidence is not None or on_sampler):
            raise ValueError("With confidence, or on a sampler, shots must be a number, not None.")

    def _inputs_of(self, X: np.ndarray) -> np.ndarray:
        """Validated rows as the registers' preparation takes them."""
        return self._model.encoder(X)

    def _inputs(self, X: ArrayLike) -> np.ndarray:
        """The same for raw rows."""
        return self._inputs_of(self._rows(X))

    def _sample(
        self, inputs: np.ndarray, shots: int, rng: np.random.Generator, execution: str
    ) -> Samples:
        runner = self._model.runner
        looks = (shots,) if self.confidence is None else plan_looks(shots)
        draw = runner.shots_on(inputs, shots, execution, rng)
        counts = sample_until_settled(draw, len(inputs), looks, self.confidence)
        return Samples(counts, self.classes_[self._present], len(looks), runner.dilution)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        runner, inputs = self._model.runner, self._inputs_of(X)
        on_sampler = isinstance(runner, SamplerRunner)
        self._check_shots(on_sampler=on_sampler)
        if len(self._present) == 1:
            return np.zeros((len(X), 1))
        if self.shots is None:
            return runner.leads(inputs, self.execution) / (1 - runner.dilution)
        content = _digest(X)
        key = (content, X.shape, self.shots, self.confidence)
        if (samples := self._model.paid.get(key)) is None:
            seed = [runner.apparatus.seed, 1, int.from_bytes(content)]
            samples = self._sample(inputs, self.shots, np.random.default_rng(seed), self.execution)
            if on_sampler:
                self._model.paid[key] = samples
        return samples.proba - 1 / len(self._present)

    def sample(
        self,
        X: ArrayLike,
        *,
        shots: int | None = None,
        random_state: RandomState = None,
        execution: str | None = None,
    ) -> Samples:
        """Fresh shots on each row. `shots` and `execution` default to the estimator's own."""
        inputs = self._inputs(X)
        if (shots := self.shots if shots is None else shots) is None:
            raise ValueError("This estimator has shots=None, so pass a number of shots.")
        execution = execution or self.execution
        for name, value in [
            ("shots", shots),
            ("confidence", self.confidence),
            ("execution", execution),
            ("random_state", random_state),
        ]:
            check_parameter(name, value)
        rng = np.random.default_rng(draw_seed(random_state))
        with shown(self.verbose):
            return self._sample(inputs, shots, rng, execution)

    def vote_probabilities(self, X: ArrayLike, *, execution: str | None = None) -> np.ndarray:
        """The exact chance that one shot votes for each class, whatever `shots` is.

        It is `predict_proba` with `shots=None`, but for the random votes of readout mitigation.
        """
        inputs = self._inputs(X)
        check_parameter("execution", execution := execution or self.execution)
        with shown(self.verbose):
            return self._for_all_classes(self._model.runner.probabilities(inputs, execution))

    def resources(self) -> Resources:
        """The qubits, gates, depth and duration of one row's circuit on the device."""
        with shown(self.verbose):
            return self._apparatus.resources(self.shots)
