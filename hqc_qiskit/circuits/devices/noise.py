"""A device's noise as explicit channels, so that each stage can have it or not."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction
from qiskit.providers import BackendV2
from qiskit.quantum_info import SuperOp
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors
from qiskit_aer.utils import insert_noise

from ..aer import Step
from .hardware import Hardware
from .program import Program
from .schedule import Wait
from .sources import declared_model as declared_model
from .targets import entangling, restrict


def channel(matrix: np.ndarray) -> Instruction:
    """Aer's instruction for a superoperator. It need not preserve the trace."""
    return Instruction("superop", (len(matrix).bit_length() - 1) // 2, 0, [matrix])


def _backend_model(backend: BackendV2, qubits: Sequence[int]) -> NoiseModel:
    """The gate errors of `NoiseModel.from_backend` on some qubits: a whole device takes seconds."""
    patch = restrict(backend.target, qubits)
    model = NoiseModel()
    for name, place, error in basic_device_gate_errors(target=patch):
        model.add_quantum_error(error, name, [qubits[q] for q in place], warnings=False)
    return model


def require_noisy_name(model: NoiseModel, name: str) -> None:
    """Refuse a two-qubit gate that escapes the model's noise only by its name."""
    names = model.noise_instructions
    if name not in names and (noisy := entangling(names)):
        raise ValueError(
            f"The noise model has errors on {sorted(noisy)}, but the circuit is made of "
            f"{name} gates, which would stay noiseless. Add an error for {name}."
        )


class Noise:
    """The noise of `hardware` on the physical `qubits`, which are numbered from 0 here."""

    def __init__(self, hardware: Hardware, qubits: Sequence[int]) -> None:
        self._hardware = hardware
        self._qubits = list(qubits)
        if hardware.is_simulator:
            self._model = hardware.model or NoiseModel()
        else:
            self._model = _backend_model(hardware.source, qubits)
        self._noisy_names = set(self._model.noise_instructions)
        self._channels: dict[tuple[str, tuple[int, ...]], Instruction | None] = {}

    def after_gate(self, name: str, qubits: tuple[int, ...]) -> Instruction | None:
        """A gate's error. A gate that escapes the noise only by its name or place is refused."""
        physical = tuple(self._qubits[q] for q in qubits)
        hardware = self._hardware
        if hardware.follows_target and not hardware.target(1).instruction_supported(name, physical):
            raise ValueError(
                f"The circuit has {name} on qubits {physical}, which the backend lacks and so "
                "has no noise for. Make the pass manager for this backend."
            )
        if hardware.is_simulator and len(qubits) == 2:
            require_noisy_name(self._model, name)
        return self.channel_of(name, qubits)

    def while_waiting(self, qubit: int, seconds: float) -> Instruction | None:
        """Thermal relaxation towards |0⟩, if the qubit's lifetimes are known."""
        t1, t2 = self._hardware.lifetimes(self._qubits[qubit])
        excited, coherent = np.exp(-seconds / t1), np.exp(-seconds / t2)
        if coherent == 1:
            return None
        matrix = np.diag([1, coherent, coherent, excited]).astype(complex)
        matrix[0, 3] = 1 - excited
        return channel(matrix)

    def channel_of(self, name: str, qubits: tuple[int, ...]) -> Instruction | None:
        """The error that Aer attaches to the operation `name` on `qubits`, if any."""
        if name not in self._noisy_names:
            return None
        if (name, qubits) not in self._channels:
            probe = QuantumCircuit(max(self._qubits) + 1)
            probe.append(Instruction(name, len(qubits), 0, []), [self._qubits[q] for q in qubits])
            probe = insert_noise(probe, self._model)
            found = None
            if len(probe) > 1:
                found = channel(SuperOp(probe.data[1].operation).data)
            self._channels[name, qubits] = found
        return self._channels[name, qubits]

    def confusions(self, qubits: Sequence[int]) -> list[np.ndarray]:
        """For each qubit, the chance of each reading (column) for each true bit (row)."""
        hardware = self._hardware
        if not hardware.is_simulator:
            patch = restrict(hardware.target(1), [self._qubits[q] for q in qubits])
            known = {
                q: error.probabilities for (q,), error in basic_device_readout_errors(target=patch)
            }
            return [known.get(position, np.eye(2)) for position in range(len(qubits))]
        if any(len(matrix) != 2 for matrix in hardware.listed.readouts.values()):
            raise ValueError("Readout errors must act on one qubit each, as Aer measures.")
        return [hardware.listed.confusion(self._qubits[q]) for q in qubits]


def noisy_program(
    parts: Sequence[Sequence[Step | Wait]],
    active: list[int],
    final: list[int],
    noises: Sequence[Noise | None],
    options: dict[str, Any],
) -> Program:
    """The preparation and measurement in `parts`, each with its noise, and the readout's."""
    local = {physical: position for position, physical in enumerate(active)}
    started: set[int] = set()

    def with_noise(part: Sequence[Step | Wait], noise: Noise | None) -> list[Step]:
        steps = []
        for item in part:
            if isinstance(item, Wait):
                qubits: tuple[int, ...] = (local[item.qubit],)
                # Before its first gate a qubit is in |0⟩, which does not decay.
                decays = item.qubit in started
                error = noise.while_waiting(qubits[0], item.seconds) if noise and decays else None
            else:
                started.update(item.qubits)
                qubits = tuple(local[q] for q in item.qubits)
                steps.append(Step(item.operation, qubits))
                error = noise.after_gate(item.operation.name, qubits) if noise else None
            if error:
                steps.append(Step(error, qubits))
        return steps

    preparation, measurement = map(with_noise, parts, noises)
    read = [local[q] for q in final]
    confusions = [np.eye(2)] * len(read)
    if reading := noises[2]:
        errors = [(reading.channel_of("measure", (q,)), (q,)) for q in read]
        measurement += [Step(error, qubits) for error, qubits in errors if error]
        confusions = reading.confusions(read)
    return Program(len(active), preparation, measurement, read, confusions, options)
