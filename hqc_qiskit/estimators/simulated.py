"""The Helstrom Quantum Centroid classifier as circuits on Qiskit Aer."""

import hashlib
import warnings
from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..circuits.apparatus import Apparatus, Resources
from ..circuits.devices.device import Device, Source, as_device
from ..circuits.preparation.users import MappedEncoder
from ..circuits.registers import Registers
from ..circuits.runners import Draw, Runner, TrajectoryRunner, runner_for
from ..circuits.runners.jobs import kept, resumable
from ..circuits.runners.sampler import Pub, make_pub, read_counts, read_histograms, register_of
from ..circuits.synthesis import CompiledMeasurement
from ..circuits.training.centroids import Task
from ..circuits.training.fit import fit_task
from ..circuits.training.tables import recalibrated
from ..maths.centroids import TrainingSet
from ..maths.encoding import Encoding
from ..maths.measurements.helstrom import fit_helstrom
from ..maths.measurements.margin import lead_wanted
from ..maths.measurements.measurement import Goal, Projectors
from ..maths.stopping import (
    first_shots,
    later_rounds,
    plan_looks,
    sample_until_settled,
    spend_budget,
)
from ..maths.votes import undilute
from ..progress import shown
from .base import MeasuringClassifier, MeasuringModel, Priors, Recipe
from .validation import (
    COUNT,
    RandomState,
    check_parameter,
    class_indices,
    draw_seed,
    is_precomputed,
)

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

# --------------------------------------------------------------------------------------------------
# The counts of a run, with their intervals.


class RoundCounts(NamedTuple):
    """One round of shots: the positions of its rows, and their counts."""

    rows: np.ndarray
    counts: np.ndarray


def _recording(draw: Draw, rounds: list[RoundCounts]) -> Draw:
    """`draw`, which now also adds each round to `rounds`."""

    def recorded(rows: np.ndarray, shots: int, spent: int) -> np.ndarray:
        counts = draw(rows, shots, spent)
        rounds.append(RoundCounts(rows, counts.copy()))
        return counts

    return recorded


@dataclass(frozen=True, eq=False)
class Samples:
    """How often the shots of each row voted for each class.

    Attributes
    ----------
    counts : ndarray of shape (rows, classes)
    classes : ndarray of shape (classes,)
    looks : int
        The planned rounds, which is 1 without `confidence` or `total_shots`.
    dilution : float
        The share of votes that readout mitigation cast at random. `proba` and the intervals
        leave them out.
    rounds : sequence of (rows, counts)
        The rounds that were drawn: the positions of each one's rows, and their counts in it.
        It is empty for a result that was `read`.
    """

    counts: np.ndarray
    classes: np.ndarray
    looks: int = 1
    dilution: float = 0.0
    rounds: Sequence[RoundCounts] = field(default=(), repr=False)

    @property
    def shots(self) -> np.ndarray:
        """The shots that each row got."""
        return self.counts.sum(axis=1)

    @property
    def labels(self) -> np.ndarray:
        """The class with most votes in each row. A tie goes to the first."""
        return self.classes[self.counts.argmax(axis=1)]

    @property
    def proba(self) -> np.ndarray:
        """The estimated class probabilities."""
        shares = undilute(self.counts / self.shots[:, None], self.dilution, len(self.classes))
        return shares / shares.sum(axis=1, keepdims=True)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper Clopper–Pearson bounds on each probability, each (rows, classes).

        The risk is divided among the planned looks, so they hold wherever a row stopped.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level!r}.")
        tail = (1 - level) / (2 * self.looks)
        others = self.shots[:, None] - self.counts

        def lower(hits: np.ndarray, misses: np.ndarray) -> np.ndarray:
            return np.where(hits > 0, betaincinv(np.maximum(hits, 1), misses + 1, tail), 0.0)

        low, high = lower(self.counts, others), 1 - lower(others, self.counts)
        n_classes = len(self.classes)
        return undilute(low, self.dilution, n_classes), undilute(high, self.dilution, n_classes)


# --------------------------------------------------------------------------------------------------
# A fitted simulated classifier at work: shots, probabilities and what they cost.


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
        rounds: list[RoundCounts] = []
        draw = _recording(runner.shots_on(inputs, shots, execution, rng), rounds)
        counts = sample_until_settled(draw, len(inputs), looks, self.confidence)
        return Samples(counts, self.classes_[self._present], len(looks), runner.dilution, rounds)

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
        first = runner.executions(first) * runner.apparatus.n_patches
        cap = first + sum(each.shots for each in later_rounds(n_rows, total, first))
        rounds: list[RoundCounts] = []
        draw = _recording(runner.shots_on(inputs, cap, execution, rng), rounds)
        counts, n_rounds = spend_budget(draw, n_rows, total, rng)
        return Samples(counts, self.classes_[self._present], n_rounds, runner.dilution, rounds)

    def _prediction_samples(self, X: np.ndarray, shots: int) -> Samples:
        """The model's seed and the validated rows decide these shots."""
        runner, content = self._model.runner, _digest(X)
        key = (content, X.shape, shots, self.confidence)
        if (samples := self._model.paid.get(key)) is None:
            rng = np.random.default_rng([runner.apparatus.seed, 1, int.from_bytes(content)])
            with resumable(runner.apparatus.registers.device):
                samples = self._sample(self._inputs_of(X), shots, rng, self.execution)
            if runner.sends_jobs:
                self._model.paid[key] = samples
        return samples

    def _scores(self, X: np.ndarray) -> np.ndarray:
        runner = self._model.runner
        self._check_shots(type(runner))
        if len(self._present) == 1:
            return np.zeros((len(X), 1))
        if self.shots is not None:
            return self._prediction_samples(X, self.shots).proba - 1 / len(self._present)
        return runner.decision_values(self._inputs_of(X), self.execution) / (1 - runner.dilution)

    def predict_samples(self, X: ArrayLike) -> Samples:
        """The very shots that `predict`, `predict_proba` and `decision_function` use on X.

        After one of those on the same X, a sampler gets no new job. For fresh shots, use `sample`.
        """
        rows = self._rows(X)
        self._check_shots(type(self._model.runner))
        if self.shots is None:
            raise ValueError("This estimator has shots=None, so it predicts without shots.")
        with shown(self.verbose):
            # A sampler's shots are kept, and the caller may write to these.
            return deepcopy(self._prediction_samples(rows, self.shots))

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
        Patches split the shots, so the PUB asks for those of one patch.
        """
        inputs, shots = self._inputs(X), self._shots_or_own(shots)
        each = self._model.runner.executions(shots)
        with shown(self.verbose):
            return make_pub(self._apparatus, self.classes_[self._present], inputs, each)

    def read(self, result: Any) -> Samples:
        """The counts and labels in a sampler's result for a `pub` of this model, saved or not.

        The rows of several PUBs, in one result or in a list of results, follow one another.
        """
        apparatus, classes = self._apparatus, self.classes_[self._present]
        with shown(self.verbose):
            return Samples(read_counts(apparatus, classes, result).sum(axis=0), classes)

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


# --------------------------------------------------------------------------------------------------
# The Helstrom Quantum Centroid classifier as circuits on Qiskit Aer.


def _inputs_for(encoder: Encoding, X: np.ndarray) -> np.ndarray:
    """What the registers are prepared from: a feature map's own gates take the features."""
    return encoder.features(X) if isinstance(encoder, MappedEncoder) else encoder(X)


class AerHelstromClassifier(RunningClassifier):
    """The Helstrom Quantum Centroid classifier, simulated.

    Each row is prepared on n parallel registers. The states that Aer finds there give the class
    centroids, the measurement is worked out from those, and each shot of it votes for a class.

    `shots`, `confidence` and `verbose` may be changed on a fitted model. After a change to any
    other parameter it must be fitted again. It keeps its own copy of the device's noise.

    Parameters
    ----------
    n_copies, rescale, encoding, standardize, n_components, priors
        As in `HelstromClassifier`.
    measurement, margin, alpha, null_space
        As in `HelstromClassifier`. Each copy takes ⌈log₂(features + 1)⌉ qubits. A feature
        map, and rows that are circuits, run gate by gate on each register.
    shots : int or None, default=1024
        Shots for each predicted row. None gives the exact outcome probabilities.
    fit_shots : int or None, default=None
        Estimate each centroid by tomography, from this many shots.
    confidence : float or None, default=None
        Stop a row's shots once its label is this sure, with `shots` as the cap. That makes
        `predict_proba` coarser.
    device : NoiseModel, BackendV2, SamplerV2, Device or None, default=None
        None is ideal Aer.
    execution : {"auto", "joint", "factored"}, default="auto"
        "joint" runs each row's whole circuit, and Aer samples it. "factored" runs each distinct
        register, joins the results, and draws the shots. "auto" is factored wherever the two
        are equal.
    synthesis : {"auto", "short", "generic"}, default="auto"
        How the measurement becomes gates. "auto" is "short", but it simulates a noiseless
        measurement as one matrix, which has no limit on qubits.
    max_gates : int or None, default=None
        Spend at most this many two-qubit gates on the measurement, on the device's own couplings.
        If the exact circuit needs more, the best measurement that so many can make is trained.
        With `shots`, a circuit too wide for a density matrix is then sampled by trajectories.
    random_state : int, Generator, RandomState or None, default=None
        `fit` draws one seed from it. A prediction's shots come from that seed and the content
        of X, so all methods see the same counts on the same X.
    verbose : bool, default=False
        Report each long step on standard error, with the time that it will still take.

    Attributes
    ----------
    classes_, priors_, measurement_
        As in `HelstromClassifier`.
    success_probability_ : float
        The chance that one shot on a training row votes for its class, on the device as
        configured: with the noise of all its noisy stages, and the random votes of readout
        mitigation. On a sampler it comes from held-out shots after tomography, and else from the
        noise of the sampler's backend. If the sampler shows none, it is the noiseless chance.
        With trajectories it is estimated from 16,384 shots.
    helstrom_bound_ : float
        The bound of the simulated centroids. That of estimated ones would be inflated, so with
        `fit_shots` it is the chance that `effects()` names a true centroid's class, or on a
        sampler `success_probability_`. For noisy centroids on over 13 qubits it is a lower
        estimate, from their symmetric part.
    n_qubits_ : int
        The registers' qubits, without ancillas.
    execution_ : str
        How the training rows ran.
    training_ : str
        Where the centroids came from, in words.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(100, noise=0.1, random_state=0)
    >>> model = AerHelstromClassifier(n_copies=2, shots=256, random_state=0).fit(X, y)
    >>> model.n_qubits_, model.sample(X[:3]).shots.tolist()
    (4, [256, 256, 256])
    """

    _runs_circuits = True

    def __init__(
        self,
        n_copies: int = 1,
        *,
        rescale: float | ArrayLike = 1.0,
        encoding: "str | QuantumCircuit" = "stereographic",
        standardize: bool | str = "auto",
        n_components: int | None = None,
        priors: Priors = "uniform",
        measurement: str = "auto",
        margin: float = 0.1,
        alpha: float = 1e-3,
        null_space: str = "split",
        shots: int | None = 1024,
        fit_shots: int | None = None,
        confidence: float | None = None,
        device: Source | Device | None = None,
        execution: str = "auto",
        synthesis: str = "auto",
        max_gates: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_copies = n_copies
        self.rescale = rescale
        self.encoding = encoding
        self.standardize = standardize
        self.n_components = n_components
        self.priors = priors
        self.measurement = measurement
        self.margin = margin
        self.alpha = alpha
        self.null_space = null_space
        self.shots = shots
        self.fit_shots = fit_shots
        self.confidence = confidence
        self.device = device
        self.execution = execution
        self.synthesis = synthesis
        self.max_gates = max_gates
        self.random_state = random_state
        self.verbose = verbose

    def _learn(self, data: TrainingSet, recipe: Recipe, encoder: Encoding) -> SimulatedModel:
        kind, goal = self._plan_measurement(data, recipe)
        device = as_device(self.device)
        rows, weights = data.merged()
        inputs = _inputs_for(encoder, rows)
        feature_map = encoder.feature_map if isinstance(encoder, MappedEncoder) else None
        snapshot = device and device.snapshot()
        task = Task(
            registers=Registers.on(snapshot, encoder.levels, recipe.n_copies, inputs, feature_map),
            inputs=inputs,
            weights=weights,
            kind=kind,
            goal=goal,
            execution=self.execution,
            wanted_synthesis=self.synthesis,
            fit_shots=self.fit_shots,
            max_gates=self.max_gates,
            seed=self._seed_for(inputs, self.random_state),
            shots=self.shots,
        )
        self._check_shots(task.runner_type)
        fit = fit_task(task)
        self.n_qubits_ = task.registers.width
        self.training_, self.execution_ = fit.training, fit.execution
        return SimulatedModel(
            encoder, fit.centroids, goal.priors, fit.bound, fit.runner, fit.real_success
        )

    @cached_property
    def success_probability_(self) -> float:
        """The chance that one shot on a training row, drawn by the priors, votes for its class.

        It is computed when it is first asked for, and sends no job.
        """
        check_is_fitted(self)
        assert self._model.success is not None
        with shown(self.verbose):
            return self._model.success()

    def _inputs_of(self, X: np.ndarray) -> np.ndarray:
        return _inputs_for(self._model.encoder, X)

    def recalibrate(self, result: Any, y: ArrayLike) -> Self:
        """A new fitted model, with each patch's votes refitted on a returned job of labelled rows.

        `result` is as in `read`, and `y` has the labels of its rows. No job is sent, and this model
        stays as it is. The new one reads every job of the same circuit, earlier ones too. With few
        rows in any class its votes stay near the old ones. It still simulates the device as that
        was at `fit`, so use it on real counts.
        """
        apparatus, classes = self._apparatus, self.classes_[self._present]
        seen = read_histograms(apparatus, classes, result)
        members = class_indices(self.classes_, y, seen.shape[1])[:, None] == self._present
        if not (usable := members.any(axis=1)).any():
            raise ValueError("y has only classes that the model was fitted without.")
        goal = Goal(self._model.priors, margin=lead_wanted(float(self.margin), len(classes)))
        if lacking := classes[~members.any(axis=0) & (goal.priors > 0)].tolist():
            warnings.warn(
                f"y has no row of the classes {lacking}, so the votes stay as they were.",
                stacklevel=2,
            )
            return copy(self)
        register, seen = register_of(apparatus, classes), seen[:, usable]
        shots = self.shots or int(seen[:, 0].sum())
        with shown(self.verbose):
            new, success = recalibrated(apparatus, seen, members[usable], goal, register, shots)
        other, wide = copy(self), isinstance(self._model.runner, TrajectoryRunner)
        runner = runner_for(new.registers, gates_wanted=True, wide=wide)(new)
        other._model = replace(self._model, runner=runner, success=None, paid={})
        other.success_probability_ = success
        other.training_ = f"{self.training_}, recalibrated on a job of {usable.sum():,} rows"
        return other

    def _one_row(self, x: Any) -> np.ndarray:
        if is_precomputed(self.encoding):
            return self._inputs([x])
        if np.ndim(x) == 0:
            raise ValueError(f"Give the row as a list, array or Series, not a {type(x).__name__}.")
        if np.ndim(x) == 1:
            x = x.to_frame().T if hasattr(x, "to_frame") else [x]
        if len(x) != 1:
            raise ValueError(f"A circuit holds one row, and {len(x)} were given.")
        if hasattr(self, "feature_names_in_") and not hasattr(x, "columns"):
            import pandas as pd

            x = pd.DataFrame(x, columns=self.feature_names_in_)
        return self._inputs(x)

    def state_circuit(self, x: ArrayLike) -> "QuantumCircuit":
        """The gates that prepare one raw row on the n registers."""
        return self._apparatus.state_circuit(self._one_row(x))

    def compile_measurement(self) -> CompiledMeasurement:
        """The measurement's `.circuit`, each bit string's `.class_weights`, and the `.method`."""
        with shown(self.verbose):
            compiled = self._apparatus.compiled
        class_weights = self._for_all_classes(compiled.class_weights.copy())
        return CompiledMeasurement(compiled.circuit.copy(), class_weights, compiled.method)

    def circuit(self, x: ArrayLike) -> "QuantumCircuit":
        """The whole circuit for one raw row, with all qubits read: to draw, export or simulate.

        It is not transpiled. For a device, `pub` gives the circuit as it is placed there.
        """
        with shown(self.verbose):
            return self._apparatus.circuit(self._one_row(x))

    def centroids(self) -> np.ndarray:
        """The centroids on the registers' qubits, shape (classes, 2^qubits, 2^qubits).

        Like the other dense matrices they are built on request, and refused past the memory limit.
        """
        basis = self._apparatus.registers.qubit_basis
        return self._for_all_classes(self._model.dense_centroids(basis).centroids.copy(), axis=0)

    def observable(self) -> np.ndarray:
        """The Helstrom observable Λ = p₁ρ₁ − p₀ρ₀ of those centroids."""
        return self._observable(self._apparatus.registers.qubit_basis)

    def projectors(self) -> Projectors:
        """The projectors (P₊, P₋, P₀) on the eigenspaces of that observable."""
        self._require_projectors()
        centroids = self._model.dense_centroids(self._apparatus.registers.qubit_basis)
        return fit_helstrom(centroids, Goal(self._model.priors)).measurement.projectors()

    def effects(self) -> np.ndarray:
        """The effects of the measurement that runs, before any gate noise."""
        return self._for_all_classes(self._apparatus.on_qubits().effects(), axis=0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = self.shots is not None or self.fit_shots is not None
        return tags
