"""From a logical circuit to the gates and channels that a device would apply."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.transpiler import Target, TranspilerError
from qiskit_aer.noise import NoiseModel

from ..aer import Step
from .device import Device
from .layout import choose_qubits
from .noise import Noise
from .targets import restrict, target_of, transpile_in_place


class Placed(NamedTuple):
    """A circuit on physical qubits, and where each logical qubit ends up."""

    circuit: QuantumCircuit
    final: list[int]


@dataclass(frozen=True)
class Program:
    """A placed circuit on its active qubits alone, cut at its first barrier, with its noise."""

    width: int
    preparation: list[Step]
    measurement: list[Step]
    final: list[int]
    confusions: list[np.ndarray]

    @property
    def method(self) -> str:
        """The fastest of Aer's methods that is exact here."""
        return "density_matrix" if self.is_noisy else "statevector"

    @property
    def is_noisy(self) -> bool:
        misread = any(not np.array_equal(matrix, np.eye(2)) for matrix in self.confusions)
        steps = self.preparation + self.measurement
        return misread or any(step.operation.name == "superop" for step in steps)


def backend_of(sampler: object) -> BackendV2 | None:
    """A sampler's backend, if it shows one: some have an attribute, and some a method."""
    backend = getattr(sampler, "backend", None)
    return backend() if callable(backend) else backend


def hardware_of(device: Device) -> NoiseModel | BackendV2 | None:
    """What decides the gates and couplings. A sampler may not tell."""
    if not device.is_sampler:
        return device.source
    aer_options = getattr(getattr(device.source, "options", None), "backend_options", {})
    return backend_of(device.source) or aer_options.get("noise_model")


class Placer:
    """Transpiles all circuits of one model, so that its registers keep their qubits."""

    def __init__(self, device: Device | None, n_register_qubits: int) -> None:
        self.device = device
        self._n_register_qubits = n_register_qubits
        self._patches: dict[int, tuple[Target, list[int], int] | None] = {}
        self._noises: dict[tuple[int, ...], Noise] = {}

    def _find_patch(self, width: int) -> tuple[Target, list[int], int] | None:
        """The target for `width` qubits, their physical numbers, and the device's size."""
        if self.device is None or self.device.pass_manager is not None:
            return None
        if (hardware := hardware_of(self.device)) is None:
            if self.device.qubits is not None:
                raise ValueError("This sampler shows no backend: choose qubits by a pass_manager.")
            return None
        qubits = None if self.device.qubits is None else list(self.device.qubits)
        if qubits is not None and len(qubits) < width:
            raise ValueError(f"The circuit needs {width} qubits, and Device names {len(qubits)}.")
        needed = width if qubits is None else max(qubits) + 1
        target = target_of(hardware, needed)
        if target.num_qubits < needed:
            raise ValueError(
                f"The circuit needs {needed} qubits, and the device has {target.num_qubits}. "
                "Use fewer copies or features, or a larger device."
            )
        qubits = (qubits or choose_qubits(target, self._n_register_qubits, width))[:width]
        patch = restrict(target, qubits)
        if (coupling := patch.build_coupling_map()) and not coupling.is_connected():
            raise ValueError(f"The qubits {qubits} are not connected on this device.")
        return patch, qubits, target.num_qubits

    def _patch(self, width: int) -> tuple[Target, list[int], int] | None:
        if width not in self._patches:
            self._patches[width] = self._find_patch(width)
        return self._patches[width]

    def require_room(self) -> None:
        """Refuse a device that cannot hold the registers."""
        self._patch(self._n_register_qubits)

    def coupling(self) -> list[tuple[int, int]] | None:
        """The couplings among the registers' qubits, or None if all pairs are or may be."""
        width = self._n_register_qubits
        patch = self._patch(width)
        coupling = patch[0].build_coupling_map() if patch else None
        edges = {(min(edge), max(edge)) for edge in coupling or ()}
        return sorted(edges) if 0 < len(edges) < width * (width - 1) // 2 else None

    def place(self, circuit: QuantumCircuit) -> Placed:
        """Transpile `circuit` for the device."""
        width = circuit.num_qubits
        try:
            if self.device is not None and self.device.pass_manager is not None:
                placed = self.device.pass_manager.run(circuit)
                return Placed(placed, _final_layout(placed, width))
            if (patch := self._patch(width)) is None:
                return Placed(circuit, list(range(width)))
            target, qubits, size = patch
            local = transpile_in_place(circuit, target)
        except TranspilerError as error:
            raise ValueError(f"The circuit does not fit the device: {error.message}") from error
        placed = QuantumCircuit(size)
        placed.add_register(*local.cregs)
        placed.compose(local, qubits, inplace=True, copy=False)
        return Placed(placed, [qubits[q] for q in _final_layout(local, width)])

    def program(self, placed: Placed, stages: Sequence[str | None]) -> Program:
        """Add noise. The three `stages` name what is before the barrier, after it, and read."""
        index = {wire: position for position, wire in enumerate(placed.circuit.qubits)}
        parts: tuple[list[Step], list[Step]] = ([], [])
        side = 0
        for item in placed.circuit.data:
            if item.name == "barrier":
                side = 1
            elif item.name == "delay":
                raise ValueError(
                    "Scheduled circuits are not simulated. Drop the pass manager's scheduling, "
                    "or pass Aer's SamplerV2 as the device."
                )
            else:
                parts[side].append(Step(item.operation, tuple(index[q] for q in item.qubits)))
        used = {q for part in parts for step in part for q in step.qubits}
        active = sorted(used.union(placed.final))
        local = {physical: position for position, physical in enumerate(active)}
        final = [local[q] for q in placed.final]
        before, after, reading = (self._noise(stage, active) for stage in stages)

        def with_noise(steps: list[Step], noise: Noise | None) -> list[Step]:
            result = []
            for operation, physical in steps:
                qubits = tuple(local[q] for q in physical)
                result.append(Step(operation, qubits))
                if noise and (error := noise.after_gate(operation.name, qubits)):
                    result.append(Step(error, qubits))
            return result

        measurement = with_noise(parts[1], after)
        confusions = [np.eye(2)] * len(final)
        if reading:
            errors = [(reading.channel_of("measure", (q,)), (q,)) for q in final]
            measurement += [Step(error, qubits) for error, qubits in errors if error]
            confusions = reading.confusions(final)
        return Program(len(active), with_noise(parts[0], before), measurement, final, confusions)

    def _noise(self, stage: str | None, active: list[int]) -> Noise | None:
        if self.device is None or stage not in self.device.noisy_stages:
            return None
        if tuple(active) not in self._noises:
            self._noises[tuple(active)] = Noise(hardware_of(self.device), active)
        return self._noises[tuple(active)]


def _final_layout(circuit: QuantumCircuit, width: int) -> list[int]:
    return circuit.layout.final_index_layout() if circuit.layout else list(range(width))
