"""A model's rows as a PUB that users submit themselves, and its result as counts."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import PrimitiveResult, PubResult

from ..apparatus import Apparatus
from .readings import bit_strings, fingerprint, sweep_values, votes_of, with_reading
from .sampler_options import JobLimits


class Pub(NamedTuple):
    """What `SamplerV2.run` takes: a circuit, one row of values for each row of X, and the shots."""

    circuit: QuantumCircuit
    parameter_values: np.ndarray
    shots: int


def _register(apparatus: Apparatus, labels: np.ndarray) -> str:
    """A name for the classical register that stands for all that gives its bits their meaning.

    Every sampler must return that name, whereas metadata is optional. The placement is left out,
    since it may change with the device's calibration before the result is read.
    """
    if (device := apparatus.registers.device) and device.mitigate_readout:
        raise ValueError(
            "Readout mitigation needs calibration circuits, and a PUB holds one circuit. Fit with "
            "mitigate_readout=False, or pass the sampler as the device and call predict or sample."
        )
    compiled = apparatus.compiled
    meaning = compiled.class_weights.astype("<f8").tobytes(), list(map(str, labels.tolist()))
    return f"hqc_{fingerprint(compiled.circuit, *meaning)}"


def make_pub(apparatus: Apparatus, labels: np.ndarray, inputs: np.ndarray, shots: int) -> Pub:
    """The circuit that is simulated, with its reading, for these rows."""
    placer, placed = apparatus.registers.placer, apparatus.placed
    JobLimits.of(placer, placed).require(len(inputs), shots)
    register, n_read = _register(apparatus, labels), apparatus.compiled.circuit.num_qubits
    circuit = with_reading(placer, placed, n_read, register)
    values = sweep_values(apparatus.registers.preparation.angles(inputs))
    placer.require_valid_angles(circuit, values)
    return Pub(circuit, values, shots)


def _pub_results(result: Any) -> Iterable[PubResult]:
    if isinstance(result, PubResult):
        return [result]
    if isinstance(result, PrimitiveResult | list | tuple) and len(result):
        return [each for part in result for each in _pub_results(part)]
    raise ValueError(
        "read takes what a sampler's job.result() returns, one of its entries, or a list of "
        f"these, not {result!r:.80}."
    )


def read_counts(apparatus: Apparatus, labels: np.ndarray, result: Any) -> np.ndarray:
    """Counts per row and class. The same result always gives the same counts."""
    register, counts = _register(apparatus, labels), []
    for part in _pub_results(result):
        if register not in part.data:
            raise ValueError(
                f"This is the result of another circuit or model: it holds {list(part.data)}, and "
                f"this model's PUB is read into {register!r}. Use the model that made the PUB."
            )
        outcomes = bit_strings(part, register)
        # Bit strings that classes share draw their votes, which must differ between results.
        rng = np.random.default_rng([apparatus.seed, 4, *outcomes.sum(axis=1)[:64].tolist()])
        counts.append(votes_of(outcomes, apparatus.compiled.class_weights, rng))
    return np.vstack(counts)
