"""`Device`, the quantum chip that a model runs on or simulates, and what its source tells of it."""

import copy
import warnings
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, NoReturn, Self, TypeAlias

import numpy as np
from qiskit import QuantumCircuit
from qiskit.passmanager import BasePassManager
from qiskit.primitives import BaseSamplerV2, StatevectorSampler
from qiskit.providers import BackendV2, Options
from qiskit.transpiler import CouplingMap, Target, TranspilerError
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error
from qiskit_aer.primitives import SamplerV2

from ..steps import Placed

# --------------------------------------------------------------------------------------------------
# Snapshots: copies that later changes to a noise model or backend cannot reach.


class BackendSnapshot(BackendV2):
    """A backend's name, target, repetition delay and limit on shots, without its connection."""

    def __init__(self, backend: BackendV2) -> None:
        super().__init__(name=backend.name)
        self._target = copy.deepcopy(backend.target)
        self.default_rep_delay = getattr(backend, "default_rep_delay", None)
        self.MAX_SHOTS = getattr(backend, "MAX_SHOTS", None)

    @property
    def target(self) -> Target:
        return self._target

    @property
    def max_circuits(self) -> None:
        return None

    @classmethod
    def _default_options(cls) -> Options:
        return Options()

    def run(self, run_input: Any, **options: Any) -> NoReturn:
        raise NotImplementedError("A snapshot describes a backend, and runs no jobs.")


def detached(value: Any) -> Any:
    """A copy of all that can change in `value`.

    A deep copy of a large device's noise model takes a second. Aer replaces an error and never
    edits it, so the errors are shared here, and only what holds them is copied.
    """
    if isinstance(value, NoiseModel | AerSimulator):
        twin = copy.copy(value)
        vars(twin).update(detached(vars(value)))
        return twin
    if isinstance(value, BackendV2):
        return value if isinstance(value, BackendSnapshot) else BackendSnapshot(value)
    if isinstance(value, Options):
        return Options(**detached(dict(value)))
    if isinstance(value, dict):
        return {key: detached(item) for key, item in value.items()}
    if isinstance(value, list | set):
        return copy.copy(value)
    return copy.deepcopy(value) if isinstance(value, Target) else value


# --------------------------------------------------------------------------------------------------
# `Device`, and ready-made sources for it.

STAGES = ("training", "preparation", "measurement", "readout")

Source: TypeAlias = NoiseModel | BackendV2 | BaseSamplerV2


@dataclass(frozen=True, eq=False)
class Device:
    """A noise model, backend or sampler, and how to use it.

    Parameters
    ----------
    source : NoiseModel, BackendV2 or SamplerV2
        A noise model, a backend and a configured `AerSimulator` are all simulated in Aer. Only a
        sampler is sent jobs.
    noisy_stages : collection of str, default=all four
        Where noise acts: on state preparation in `fit` ("training") and in prediction
        ("preparation"), on the measurement's gates ("measurement"), and on "readout".
    mitigate_readout : bool, default=False
        Undo each qubit's readout error on average, at the price of more shot noise.
    qubits : sequence of int, optional
        The physical qubits to use, the registers' first. By default a connected set with low
        error rates is chosen.
    pass_manager : PassManager, optional
        Transpiles every circuit, and chooses the qubits. The default is optimisation level 1
        with a fixed seed.
    idle_decay : bool, default=True
        Let qubits relax while they wait, in a circuit scheduled as late as possible. It acts where
        a backend with gate durations and lifetimes is simulated, and in the noisy stages only.
    patches : int or "auto", default=1
        Run each row on so many separate parts of the chip at once, and split its shots evenly
        among them, rounded up. "auto" takes as many as cost no accuracy. `qubits` name the first.
        The simulation treats patches as independent: crosstalk is not modelled.

    Examples
    --------
    >>> Device(depolarizing_noise(0.01), noisy_stages=["measurement"])
    Device(NoiseModel on cx, sx, x; noisy stages: measurement)
    """

    source: Source
    _: KW_ONLY
    noisy_stages: Collection[str] = STAGES
    mitigate_readout: bool = False
    qubits: Sequence[int] | None = None
    pass_manager: BasePassManager | None = None
    idle_decay: bool = True
    patches: int | str = 1

    def __post_init__(self) -> None:
        if not isinstance(self.source, Source):
            raise ValueError(
                "device must be a NoiseModel, a BackendV2, a SamplerV2 or a Device, "
                f"not {self.source!r}."
            )
        if isinstance(self.noisy_stages, str) or not set(self.noisy_stages) <= set(STAGES):
            raise ValueError(
                f"noisy_stages must be a list out of {STAGES}, not {self.noisy_stages!r}."
            )
        if self.is_sampler and set(self.noisy_stages) != set(STAGES):
            raise ValueError("A sampler runs whole circuits, so noisy_stages cannot be chosen.")
        for name in ("mitigate_readout", "idle_decay"):
            if getattr(self, name) not in (True, False):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if not isinstance(self.pass_manager, BasePassManager | None):
            raise ValueError(f"pass_manager must be a PassManager, not {self.pass_manager!r}.")
        is_count = isinstance(self.patches, Integral) and not isinstance(self.patches, bool)
        if not (int(self.patches) >= 1 if is_count else str(self.patches) == "auto"):
            raise ValueError(
                f"patches must be 'auto' or a whole number from 1 up, not {self.patches!r}."
            )
        if self.patches != 1 and self.pass_manager is not None:
            raise ValueError("Give patches or pass_manager, not both: each chooses the layout.")
        # Any seed but a generator, which moves on, starts the same stream for each row.
        moving = np.random.Generator | np.random.BitGenerator | np.random.RandomState | None
        if isinstance(self.source, StatevectorSampler) and not isinstance(self.source.seed, moving):
            raise ValueError(
                "StatevectorSampler(seed=<int>) gives every row the same random shots. Pass it "
                "seed=numpy.random.default_rng(<int>), or use Aer's SamplerV2."
            )
        if self.qubits is not None:
            if self.pass_manager is not None:
                raise ValueError("Give qubits or pass_manager, not both: each chooses the layout.")
            listed = list(self.qubits) if isinstance(self.qubits, Collection) else []
            valid = {qubit for qubit in listed if isinstance(qubit, Integral) and int(qubit) >= 0}
            if not listed or len(valid) < len(listed):
                raise ValueError(
                    f"qubits must be distinct and non-negative whole numbers, not {self.qubits!r}."
                )

    @property
    def is_sampler(self) -> bool:
        return isinstance(self.source, BaseSamplerV2)

    def snapshot(self) -> Self:
        """A copy that later changes to the noise model, backend or lists do not reach.

        A sampler and a pass manager are shared, not copied.
        """
        return replace(
            self,
            source=detached(self.source),
            noisy_stages=tuple(self.noisy_stages),
            qubits=None if self.qubits is None else tuple(self.qubits),
        )

    def __repr__(self) -> str:
        name = type(self.source).__name__
        if isinstance(self.source, BackendV2):
            name = self.source.name
        elif isinstance(self.source, NoiseModel):
            name += f" on {', '.join(sorted(self.source.noise_instructions)) or 'nothing'}"
        if set(self.noisy_stages) != set(STAGES):
            name += f"; noisy stages: {', '.join(self.noisy_stages) or 'none'}"
        if self.qubits is not None:
            name += f"; qubits {list(self.qubits)}"
        if self.patches != 1:
            name += f"; patches: {self.patches}"
        return f"Device({name}{'; readout mitigated' * self.mitigate_readout})"

    def __sklearn_clone__(self) -> Self:
        # Nothing here changes, and a sampler may hold a connection that cannot be copied.
        return self


def as_device(device: Source | Device | None) -> Device | None:
    return device if device is None or isinstance(device, Device) else Device(device)


def depolarizing_noise(
    strength: float, *, one_qubit: float | None = None, readout: float = 0.0
) -> NoiseModel | None:
    """A noise model that depolarises after every CX with probability `strength`.

    `one_qubit` is the same for SX and X gates, a tenth of `strength` by default. `readout` is the
    chance that a bit is misread. If all three are 0 the result is None, the ideal device.
    """
    one_qubit = strength / 10 if one_qubit is None else one_qubit
    for name, value in [
        ("noise strength", strength),
        ("one_qubit", one_qubit),
        ("readout", readout),
    ]:
        if not 0 <= value <= 1:
            raise ValueError(f"The {name} must be a probability from 0 to 1, not {value!r}.")
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(strength, 2), "cx")
    model.add_all_qubit_quantum_error(depolarizing_error(one_qubit, 1), ["sx", "x"])
    if readout:
        model.add_all_qubit_readout_error(
            ReadoutError([[1 - readout, readout], [readout, 1 - readout]])
        )
    return None if model.is_ideal() else model


def fake_backends() -> dict[str, type[BackendV2]]:
    """The offline snapshots of IBM's devices, by name."""
    try:
        from qiskit_ibm_runtime import fake_provider
    except ImportError:
        raise ValueError("Fake devices need a package: pip install qiskit-ibm-runtime") from None
    return {
        attribute.removeprefix("Fake").removesuffix("V2").lower(): kind
        for attribute, kind in vars(fake_provider).items()
        if isinstance(kind, type) and issubclass(kind, BackendV2)
    }


def fake_backend(name: str) -> BackendV2:
    """An offline snapshot of an IBM device, such as "manila", from qiskit-ibm-runtime."""
    known = fake_backends()
    key = name.lower().removeprefix("fake").strip("_-").removesuffix("v2")
    if key not in known:
        raise ValueError(
            f"There is no fake device {name!r}. Choose from {', '.join(sorted(known))}."
        )
    return known[key]()


# --------------------------------------------------------------------------------------------------
# A source's backend, noise model and pause between shots.


def backend_of(sampler: object) -> BackendV2 | None:
    """A sampler's backend, if it shows one: some have an attribute, and some a method."""
    if isinstance(sampler, SamplerV2):
        # After `from_backend`, nothing public on Aer's sampler tells its gates or its noise.
        return sampler._backend
    backend = getattr(sampler, "backend", None)
    return backend() if callable(backend) else backend


def declared_model(source: NoiseModel | BackendV2 | None) -> NoiseModel | None:
    """The noise model that `source` is, or that it has been configured with."""
    if isinstance(source, AerSimulator):
        return source.options.noise_model
    return source if isinstance(source, NoiseModel) else None


def comes_from_backend(model: NoiseModel | None) -> bool:
    """Whether `NoiseModel.from_backend` made it, with the relaxation of waiting qubits."""
    # Aer keeps that relaxation in a pass, of which no public attribute shows a trace.
    return model is not None and bool(model._custom_noise_passes)


def _model_of_jobs(sampler: object) -> NoiseModel | None:
    """The noise model that a sampler sends with each job, in place of its backend's."""
    options = getattr(sampler, "options", None)
    found = [
        (getattr(options, "run_options", None) or {}).get("noise_model"),
        getattr(getattr(options, "simulator", None), "noise_model", None),
    ]
    return next((model for model in found if isinstance(model, NoiseModel)), None)


def hardware_of(device: Device) -> NoiseModel | BackendV2 | None:
    """What decides the gates and couplings. A sampler may not tell, or may take any gates."""
    if not device.is_sampler:
        return device.source
    backend, model = backend_of(device.source), _model_of_jobs(device.source)
    if not isinstance(backend, BackendV2):
        return model
    if not isinstance(backend, AerSimulator):
        return backend if model is None else AerSimulator.from_backend(backend, noise_model=model)
    if model is not None:
        backend = detached(backend)
        backend.set_options(noise_model=model)
    is_plain = declared_model(backend) is None and not backend.configuration().coupling_map
    return None if is_plain and isinstance(device.source, SamplerV2) else backend


def repetition_delay(device: Device) -> float:
    """The seconds between two shots: a sampler's option, the backend's default, or else 0."""
    execution = getattr(getattr(device.source, "options", None), "execution", None)
    backend = backend_of(device.source) or device.source
    found = [getattr(execution, "rep_delay", None), getattr(backend, "default_rep_delay", None)]
    return next((float(delay) for delay in found if isinstance(delay, int | float)), 0.0)


# --------------------------------------------------------------------------------------------------
# The options of a configured `AerSimulator`.

# These choose where and how fast a job runs, and leave its result alone.
_HONOURED = {
    "device",
    "max_memory_mb",
    "max_parallel_threads",
    "max_parallel_experiments",
    "max_parallel_shots",
    "statevector_parallel_threshold",
    "fusion_max_qubit",
    "fusion_threshold",
    "cuStateVec_enable",
    "batched_shots_gpu",
    "batched_shots_gpu_max_qubits",
    "num_threads_per_device",
    "blocking_enable",
    "blocking_qubits",
    "chunk_swap_buffer_qubits",
}
# Each job sets these for itself.
_OVERRULED = {
    "shots": "the estimator's shots decide",
    "seed_simulator": "the estimator's random_state decides",
    "memory": "only counts are kept",
    "fusion_enable": "each job decides",
    "runtime_parameter_bind_enable": "it is always on",
}
# All of these sample the distribution that the density-matrix method gives.
_EXACT_METHODS = ("automatic", "density_matrix", "statevector")


def run_options(source: object) -> dict[str, Any]:
    """The options to run with. One that we cannot honour is refused, or named in a warning."""
    if not isinstance(source, AerSimulator):
        return {}
    plain = AerSimulator()
    changed = {k: v for k, v in source.options.items() if v != plain.options.get(k)}
    changed.pop("noise_model", None)
    if (method := changed.pop("method", "automatic")) not in _EXACT_METHODS:
        raise ValueError(
            f"The AerSimulator has method={method!r}, and the classifier needs exact density "
            f"matrices. Use one of {_EXACT_METHODS}, or pass a SamplerV2 made from it."
        )
    if refused := sorted(set(changed) - _HONOURED - set(_OVERRULED)):
        raise ValueError(
            f"The AerSimulator sets {', '.join(f'{k}={changed[k]!r}' for k in refused)}, which the "
            "classifier's exact simulation cannot honour. Leave that out, or pass a SamplerV2."
        )
    if changed.get("device", "CPU") not in plain.available_devices():
        raise ValueError(
            f"The AerSimulator has device={changed['device']!r}, and this installation of Aer "
            f"offers only {', '.join(plain.available_devices())}."
        )
    for name in sorted(changed.keys() & _OVERRULED):
        warnings.warn(f"The AerSimulator's {name} has no effect: {_OVERRULED[name]}.", stacklevel=2)
    return {name: value for name, value in changed.items() if name in _HONOURED}


# --------------------------------------------------------------------------------------------------
# The couplings of a user's pass manager.


def probe_coupling(
    manager: BasePassManager, width: int, wanted: Collection[tuple[int, int]]
) -> set[tuple[int, int]] | None:
    """The pairs of logical qubits that `manager` couples when asked for the `wanted` ones.

    A manager that is free to choose finds just those. One with a fixed layout routes, and so shows
    the pairs that it has. None means that it couples all pairs, or that nothing was learned.
    """
    probe = QuantumCircuit(width)
    for pair in sorted(wanted):
        probe.cx(*pair)
    try:
        result = manager.run(probe)
    except TranspilerError:
        return None  # It may still take the whole circuit, which reports its own failure.
    if result.layout is None:
        return None
    start = result.layout.initial_index_layout(filter_ancillas=True)
    logical = {physical: position for position, physical in enumerate(start)}
    pairs = [
        sorted(logical[qubit] for qubit in step.qubits)
        for step in Placed.of(result, width).steps()
        if len(step.qubits) == 2 and set(step.qubits) <= set(logical)
    ]
    graph = CouplingMap(pairs)
    return {(a, b) for a, b in pairs} if graph.size() == width and graph.is_connected() else None
