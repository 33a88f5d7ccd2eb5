"""The Helstrom Quantum Centroid classifier as circuits on Qiskit Aer."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..circuits.devices.device import Device, Source, as_device
from ..circuits.preparation.feature_map import MappedEncoder
from ..circuits.registers import Registers
from ..circuits.synthesis import CompiledMeasurement
from ..circuits.training.fit import choose_runner, fit_task
from ..circuits.training.records import Task
from ..maths.centroids.training_set import TrainingSet
from ..maths.measurements.helstrom import fit_helstrom
from ..maths.measurements.measurement import Goal, Projectors
from ..maths.states.encoding import Encoding
from ..progress import shown
from .quantum_rows import is_precomputed
from .recipe import Priors, Recipe
from .running import RunningClassifier, SimulatedModel
from .validation import RandomState

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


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
        )
        self._check_shots(choose_runner(task))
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
