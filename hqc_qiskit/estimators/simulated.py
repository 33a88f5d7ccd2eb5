"""The Helstrom Quantum Centroid classifier as circuits on Qiskit Aer."""

import hashlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..circuits.compiler import Resources, StoredCircuit
from ..circuits.devices.device import Device, Source, as_device
from ..circuits.experiment import AerExperiment, SamplerExperiment
from ..circuits.lab import Lab
from ..circuits.registers import require_qubits
from ..circuits.synthesis import CompiledMeasurement
from ..maths.bases.symmetric import SymmetricBasis
from ..maths.centroids.solvers import TrainingSet
from ..maths.measurements.measurement import Measurement, Projectors, helstrom
from ..maths.states.encoding import Encoder
from ..maths.statistics.readout import undilute
from ..maths.statistics.sequential import plan_looks, sample_until_settled
from .base import MeasuringClassifier
from .samples import Samples
from .validation import RandomState, check_parameter, check_parameters, draw_seed

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


@dataclass(frozen=True)
class SimulatedModel:
    """What `AerHelstromClassifier` learns, and the settings that it is bound to."""

    encoder: Encoder
    basis: SymmetricBasis
    centroids: np.ndarray
    measurement: Measurement
    bound: float | None
    execution: str
    synthesis: str
    seed: int


class AerHelstromClassifier(MeasuringClassifier):
    """The Helstrom Quantum Centroid classifier, simulated.

    Each row is prepared on n parallel registers. Aer's density-matrix method gives the class
    centroids, the measurement is worked out from those, and each shot of it votes for a class.

    Parameters
    ----------
    n_copies, rescale, encoding, standardize, priors, measurement, null_space
        As in `HelstromClassifier`. Each copy takes ⌈log₂(features + 1)⌉ qubits.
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
        How the measurement becomes gates. "auto" is "short", but without a device it simulates
        the measurement as one matrix.
    random_state : int, Generator, RandomState or None, default=None
        `fit` draws one seed from it. A prediction's shots come from that seed and the content
        of X, so all methods see the same counts on the same X.

    Attributes
    ----------
    classes_, priors_, measurement_
        As in `HelstromClassifier`.
    success_probability_ : float
        The chance that `effects()` names a simulated centroid's class. Noise in the measurement's
        gates and readout is not in it, unless it comes from held-out shots on a sampler.
    helstrom_bound_ : float
        The bound of the simulated centroids. That of estimated ones would be inflated, so with
        `fit_shots` it is `success_probability_`: on the true centroids, or on a sampler from
        held-out shots.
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

    _model: SimulatedModel

    def __init__(
        self,
        n_copies: int = 1,
        *,
        rescale: float | ArrayLike = 1.0,
        encoding: str = "stereographic",
        standardize: bool | str = True,
        priors: str | ArrayLike = "uniform",
        measurement: str = "auto",
        null_space: str = "split",
        shots: int | None = 1024,
        fit_shots: int | None = None,
        confidence: float | None = None,
        device: Source | Device | None = None,
        execution: str = "auto",
        synthesis: str = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.n_copies = n_copies
        self.rescale = rescale
        self.encoding = encoding
        self.standardize = standardize
        self.priors = priors
        self.measurement = measurement
        self.null_space = null_space
        self.shots = shots
        self.fit_shots = fit_shots
        self.confidence = confidence
        self.device = device
        self.execution = execution
        self.synthesis = synthesis
        self.random_state = random_state

    def _learn(self, data: TrainingSet, encoder: Encoder) -> SimulatedModel:
        self._plan_measurement(data)
        basis = SymmetricBasis(encoder.levels, int(self.n_copies))
        settings = self.execution, self.synthesis, draw_seed(self.random_state)
        self._open_lab(basis, *settings)
        if self.shots is None and (self.confidence is not None or self._lab.on_sampler):
            raise ValueError("With confidence, or on a sampler, shots must be a number, not None.")
        require_qubits(self._lab.width, 2 * data.n_classes)
        report = self._lab.fit(
            *data.merged(encoder),
            self.priors_,
            kind=self.measurement_,
            null_space=self.null_space,
            fit_shots=self.fit_shots,
        )
        self.n_qubits_, self.success_probability_ = self._lab.width, report.success
        self.training_, self.execution_ = report.training, report.execution
        return SimulatedModel(
            encoder, basis, report.centroids, report.measurement, report.bound, *settings
        )

    def _open_lab(self, basis: SymmetricBasis, execution: str, synthesis: str, seed: int) -> None:
        self._lab = Lab(basis, as_device(self.device), execution, synthesis, seed)
        self._fitted_device = self.device
        self._sampler_counts: dict[tuple[Any, ...], Samples] = {}

    def _reopen(self, circuit: StoredCircuit | None) -> None:
        """Make a loaded model ready to run."""
        model = self._model
        self._open_lab(model.basis, model.execution, model.synthesis, model.seed)
        self._lab.install(model.measurement)
        if circuit is not None:
            self._lab.compiler.restore(circuit)
        self._lab.require_some_noise()

    @property
    def _experiment(self) -> AerExperiment | SamplerExperiment:
        if self.device is not self._fitted_device:
            raise ValueError("device has changed since fit. Fit again to use it.")
        return self._lab.experiment

    def _sample(
        self, states: np.ndarray, shots: int, rng: np.random.Generator, execution: str
    ) -> Samples:
        looks = (shots,) if self.confidence is None else plan_looks(shots)
        draw = self._experiment.source(states, shots, execution, rng)
        counts = sample_until_settled(draw, len(states), looks, self.confidence)
        return Samples(counts, self.classes_, len(looks), self._experiment.dilution)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        check_parameters(self)
        states, experiment = self._model.encoder(X), self._experiment
        n_classes = len(self.classes_)
        if self.shots is None:
            chances = experiment.probabilities(states, self._model.execution)
            return undilute(chances, experiment.dilution, n_classes) - 1 / n_classes
        content = hashlib.blake2b(np.asarray(X + 0.0, dtype="<f8").tobytes(), digest_size=16)
        key = (content.digest(), self.shots, self.confidence)
        if (samples := self._sampler_counts.get(key)) is None:
            rng = np.random.default_rng([self._model.seed, 1, int.from_bytes(content.digest())])
            samples = self._sample(states, self.shots, rng, self._model.execution)
            # A sampler's shots cannot be drawn again from a seed, so they are remembered.
            if self._lab.on_sampler:
                self._sampler_counts[key] = samples
        return samples.proba - 1 / n_classes

    def sample(
        self,
        X: ArrayLike,
        *,
        shots: int | None = None,
        random_state: RandomState = None,
        execution: str | None = None,
    ) -> Samples:
        """Fresh shots on each row. `shots` and `execution` default to the estimator's own."""
        states = self.encode(X)
        if (shots := self.shots if shots is None else shots) is None:
            raise ValueError("This estimator has shots=None, so pass a number of shots.")
        execution = execution or self._model.execution
        for name, value in [
            ("shots", shots),
            ("execution", execution),
            ("random_state", random_state),
        ]:
            check_parameter(name, value)
        return self._sample(
            states, shots, np.random.default_rng(draw_seed(random_state)), execution
        )

    def vote_probabilities(self, X: ArrayLike, *, execution: str | None = None) -> np.ndarray:
        """The exact chance that one shot votes for each class, whatever `shots` is.

        It is `predict_proba` with `shots=None`, but for the random votes of readout mitigation.
        """
        states = self.encode(X)
        check_parameter("execution", execution := execution or self._model.execution)
        return self._experiment.probabilities(states, execution)

    def _state(self, x: Any) -> np.ndarray:
        if np.ndim(x) == 0:
            raise ValueError(f"Give the row as a list, array or Series, not a {type(x).__name__}.")
        if np.ndim(x) == 1:
            x = x.to_frame().T if hasattr(x, "to_frame") else [x]
        if len(x) != 1:
            raise ValueError(f"A circuit holds one row, and {len(x)} were given.")
        if hasattr(self, "feature_names_in_") and not hasattr(x, "columns"):
            import pandas as pd

            x = pd.DataFrame(x, columns=self.feature_names_in_)
        return self.encode(x)[0]

    def state_circuit(self, x: ArrayLike) -> "QuantumCircuit":
        """The gates that prepare one raw row on the n registers."""
        state = self._state(x)
        return self._lab.compiler.state_circuit(state)

    def compile_measurement(self) -> CompiledMeasurement:
        """The measurement's `.circuit`, each bit string's `.class_weights`, and the `.method`."""
        check_is_fitted(self)
        compiled = self._lab.compiler.compiled
        return replace(
            compiled, circuit=compiled.circuit.copy(), class_weights=compiled.class_weights.copy()
        )

    def circuit(self, x: ArrayLike) -> "QuantumCircuit":
        """The whole circuit for one raw row, with all qubits read: to draw, export or run."""
        state = self._state(x)
        return self._lab.compiler.circuit(state)

    def resources(self) -> Resources:
        """The qubits, two-qubit gates and depth of one row's circuit on the device."""
        check_is_fitted(self)
        return self._lab.compiler.resources()

    def centroids(self) -> np.ndarray:
        """The centroids on the registers' qubits, shape (classes, 2^qubits, 2^qubits)."""
        check_is_fitted(self)
        return self._model.centroids.copy()

    def observable(self) -> np.ndarray:
        """The Helstrom observable Λ = p₁ρ₁ − p₀ρ₀ of those centroids."""
        return self._observable(self.centroids())

    def projectors(self) -> Projectors:
        """The projectors (P₊, P₋, P₀) on the eigenspaces of that observable."""
        self._require_helstrom("projectors")
        return helstrom(self.observable())[0].projectors()

    def effects(self) -> np.ndarray:
        """The effects that the measurement's circuit is compiled to, before any gate noise."""
        check_is_fitted(self)
        return self._lab.compiler.on_qubits.effects()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = self.shots is not None or self.fit_shots is not None
        return tags
