"""Where a sampler or a simulator keeps its backend and its noise model."""

from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.primitives import SamplerV2

from .device import Device
from .snapshot import detached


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
    backend = backend_of(device.source) if device.is_sampler else device.source
    found = [getattr(execution, "rep_delay", None), getattr(backend, "default_rep_delay", None)]
    return next((float(delay) for delay in found if isinstance(delay, int | float)), 0.0)
