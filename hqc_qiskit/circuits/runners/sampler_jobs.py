"""Circuits on a `SamplerV2`: all rows go as one parameter sweep, in one job."""

from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit_aer.primitives import SamplerV2

from ...errors import SimulationError
from ...maths.memory import require_memory
from ..apparatus import measured
from ..devices.placement import Placer, backend_of

CALIBRATION_SHOTS = 8192


def _shows_fixed_seed(sampler: Any) -> bool:
    options = getattr(sampler, "options", None)
    backend = backend_of(sampler)
    holders = [options, getattr(options, "simulator", None), getattr(backend, "options", None)]
    seeds = [getattr(sampler, "seed", None), *(getattr(h, "seed_simulator", None) for h in holders)]
    return any(isinstance(seed, int | np.integer) for seed in seeds)


class SamplerCircuit:
    """A parameterised circuit, transpiled once, with all its qubits read."""

    def __init__(self, placer: Placer, circuit: QuantumCircuit) -> None:
        assert placer.device is not None
        self._device = placer.device
        self._circuit = placer.place(measured(circuit)).circuit

    def _run(self, pubs: list[tuple[Any, ...]], shots: int) -> list[np.ndarray]:
        try:
            results = self._device.source.run(pubs, shots=shots).result()
        except QiskitError as error:
            raise SimulationError(
                f"The sampler's job failed: {error.message} If its circuits must be transpiled, "
                "pass Device(sampler, pass_manager=...)."
            ) from error
        arrays = [result.data.outcome.array for result in results]
        if any(array.shape[-2] != shots for array in arrays):
            raise SimulationError(f"The sampler did not return the {shots} shots asked of it.")
        return [array @ 256 ** np.arange(array.shape[-1])[::-1] for array in arrays]

    def outcomes(self, values: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        """The bit strings of each row as integers, shape (rows, shots)."""
        require_memory(
            32 * len(values) * shots,
            f"Holding {shots:,} shots for each of {len(values):,} rows",
            "Predict fewer rows at a time, or use fewer shots.",
        )
        # A seeded simulator gives each position the same stream in every job.
        order = rng.permutation(len(values))
        [outcomes] = self._run([(self._circuit, values[order])], shots)
        return outcomes[np.argsort(order)]

    def repeats_itself(self, values: np.ndarray) -> bool:
        """Whether the sampler is a seeded simulator, which gives the same shots in every job."""
        if _shows_fixed_seed(self._device.source):
            return True
        # Aer's sampler hides a seed that is set on its backend, but trying it costs nothing.
        trial = [(self._circuit, values[:1])]
        is_aer = isinstance(self._device.source, SamplerV2)
        return is_aer and np.array_equal(self._run(trial, 256), self._run(trial, 256))

    def calibrate(self) -> list[np.ndarray] | None:
        """Each read qubit's confusion matrix, from all 0 and all 1, if mitigation is wanted."""
        if not self._device.mitigate_readout:
            return None
        readings = [item for item in self._circuit.data if item.name == "measure"]
        zeros, ones = self._circuit.copy_empty_like(), self._circuit.copy_empty_like()
        ones.x([item.qubits[0] for item in readings])
        for circuit in (zeros, ones):
            circuit.global_phase = 0
            for item in readings:
                circuit.append(item)
        outcomes = np.array(self._run([(zeros,), (ones,)], CALIBRATION_SHOTS))
        read_one = [((outcomes >> bit) & 1).mean(axis=1) for bit in range(len(readings))]
        return [np.column_stack([1 - chance, chance]) for chance in read_one]
