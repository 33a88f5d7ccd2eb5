"""Which options of a configured `AerSimulator` apply to our jobs."""

import warnings
from typing import Any

from qiskit_aer import AerSimulator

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
