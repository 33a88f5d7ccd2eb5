"""A fitted simulated classifier at work: shots, probabilities and what they cost."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..circuits.apparatus import Apparatus, Resources
from ..circuits.runners import Runner
from ..circuits.runners.pubs import Pub, make_pub, read_counts
from ..circuits.runners.shelf import kept, resumable
from ..maths.statistics.allocation import first_shots, later_rounds, spend_budget
from ..maths.statistics.sequential import plan_looks, sample_until_settled
from ..progress import shown
from .base import MeasuringClassifier, MeasuringModel
from .samples import Samples
from .validation import COUNT, RandomState, check_parameter, draw_seed


def _digest(X: np.ndarray) -> bytes:
    """A hash of the values alone, whatever their type or the sign of a zero."""
    values = np.asarray(X)
    is_complex = np.iscomplexobj(values) and values.imag.any()
    values = values.astype("<c16") if is_complex else np.asarray(values.real, dtype="<f8")
    return hashlib.blake2b((values + values.dtype.type(0)).tobytes(), digest_size=16).digest()


@dataclass(frozen=True)
class SimulatedModel(MeasuringModel):
    """What `AerHelstromClassifier` learns.

    A sampler's shots cannot be drawn again from a seed, so `paid` remembers them. `success`
    finds the chance of success on the device, and a model from a file has only its result.
    """

    runner: Runner
    success: Callable[[], float] | None = None
    paid: dict[tuple[Any, ...], Samples] = field(default_factory=dict)


class RunningClassifier(MeasuringClassifier):
    """A classifier whose measurement is carried out by a runner."""

    shots: int | None
    confidence: float | None
    execution: str
    device: Any
    _model: SimulatedModel
    _live_parameters = ("shots", "confidence", "verbose")

    @property
    def _apparatus(self) -> Apparatus:
        self._check_fit()
        return self._model.runner.apparatus

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        with resumable(self.device):
            return super().fit(X, y, sample_weight)

    fit.__doc__ = MeasuringClassifier.fit.__doc__

    @staticmethod
    def _seed_for(rows: np.ndarray, random_state: RandomState) -> int:
        """A seed. The retry of a failed call on a sampler gets the same, and so the same jobs."""
        seed = draw_seed(random_state)
        return seed if isinstance(random_state, Integral) else kept(_digest(rows), seed)

    def _check_shots(self, runner_type: type[Runner]) -> None:
        check_parameter("shots", self.shots)
        check_parameter("confidence", self.confidence)
        if self.shots is None and (self.confidence is not None or runner_type.sends_jobs):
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

    def _sample_within(
        self, inputs: np.ndarray, shots: int, rng: np.random.Generator, execution: str
    ) -> Samples:
        runner, n_rows, total = self._model.runner, len(inputs), shots
        first = first_shots(n_rows, total)
        least = runner.rounded(first)
        if n_rows * least > total:
            raise ValueError(
                f"total_shots={total:,} is too few for {n_rows:,} rows: each gets at least {least}."
            )
        cap = first + sum(each.shots for each in later_rounds(n_rows, total, first))
        draw = runner.shots_on(inputs, cap, execution, rng)
        counts, n_rounds = spend_budget(draw, n_rows, total, rng)
        return Samples(counts, self.classes_[self._present], n_rounds, runner.dilution)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        runner, inputs = self._model.runner, self._inputs_of(X)
        self._check_shots(type(runner))
        if len(self._present) == 1:
            return np.zeros((len(X), 1))
        if self.shots is None:
            return runner.leads(inputs, self.execution) / (1 - runner.dilution)
        content = _digest(X)
        key = (content, X.shape, self.shots, self.confidence)
        if (samples := self._model.paid.get(key)) is None:
            seed = [runner.apparatus.seed, 1, int.from_bytes(content)]
            rng = np.random.default_rng(seed)
            with resumable(runner.apparatus.registers.device):
                samples = self._sample(inputs, self.shots, rng, self.execution)
            if runner.sends_jobs:
                self._model.paid[key] = samples
        return samples.proba - 1 / len(self._present)

    def _shots_or_own(self, shots: int | None) -> int:
        if (shots := self.shots if shots is None else shots) is None:
            raise ValueError("This estimator has shots=None, so pass a number of shots.")
        check_parameter("shots", shots)
        return int(shots)

    def sample(
        self,
        X: ArrayLike,
        *,
        shots: int | None = None,
        total_shots: int | None = None,
        random_state: RandomState = None,
        execution: str | None = None,
    ) -> Samples:
        """Fresh shots on each row. `shots` and `execution` default to the estimator's own.

        `total_shots` is one budget for all rows, in place of `shots` and `confidence`. It is never
        passed, and goes in up to seven rounds to the rows whose labels are least settled.
        """
        inputs, execution = self._inputs(X), execution or self.execution
        if total_shots is None:
            spend, amount = self._sample, self._shots_or_own(shots)
        elif shots is None:
            check_parameter("total_shots", total_shots, COUNT)
            spend, amount = self._sample_within, int(total_shots)
        else:
            raise ValueError("Give shots for each row or total_shots for all, not both.")
        check_parameter("confidence", self.confidence)
        check_parameter("execution", execution)
        check_parameter("random_state", random_state)
        with shown(self.verbose), resumable(self._apparatus.registers.device):
            rng = np.random.default_rng(self._seed_for(inputs, random_state))
            return spend(inputs, amount, rng, execution)

    def pub(self, X: ArrayLike, *, shots: int | None = None) -> Pub:
        """A PUB for `SamplerV2.run`: the circuit as placed on the device, and each row's values.

        It is the tuple `(circuit, parameter_values, shots)`. Every row gets all `shots`, by default
        the estimator's own, whatever `confidence` is. Without a device it is not transpiled.
        """
        inputs, shots = self._inputs(X), self._shots_or_own(shots)
        with shown(self.verbose):
            return make_pub(self._apparatus, self.classes_[self._present], inputs, shots)

    def read(self, result: Any) -> Samples:
        """The counts and labels in a sampler's result for a `pub` of this model, saved or not.

        The rows of several PUBs, in one result or in a list of results, follow one another.
        """
        apparatus, classes = self._apparatus, self.classes_[self._present]
        with shown(self.verbose):
            return Samples(read_counts(apparatus, classes, result), classes)

    def vote_probabilities(self, X: ArrayLike, *, execution: str | None = None) -> np.ndarray:
        """The exact chance that one shot votes for each class, whatever `shots` is.

        It is `predict_proba` with `shots=None`, but for the random votes of readout mitigation.
        """
        inputs = self._inputs(X)
        check_parameter("execution", execution := execution or self.execution)
        with shown(self.verbose):
            return self._for_all_classes(self._model.runner.probabilities(inputs, execution))

    def resources(self) -> Resources:
        """The qubits, gates, depth and duration of one row's circuit on the device.

        A prediction takes about `seconds_per_row * len(X)` of the device's time.
        """
        with shown(self.verbose):
            apparatus, runner = self._apparatus, self._model.runner
            return apparatus.resources(self.shots and runner.rounded(self.shots))
