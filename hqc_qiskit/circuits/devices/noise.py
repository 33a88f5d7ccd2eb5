"""A device's noise as explicit channels, so that each stage can have it or not."""

from collections.abc import Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction
from qiskit.providers import BackendV2
from qiskit.quantum_info import SuperOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors
from qiskit_aer.utils import insert_noise

from .targets import entangling, restrict


def channel(matrix: np.ndarray) -> Instruction:
    """Aer's instruction for a superoperator. It need not preserve the trace."""
    return Instruction("superop", (len(matrix).bit_length() - 1) // 2, 0, [matrix])


def _backend_model(backend: BackendV2, qubits: Sequence[int]) -> NoiseModel:
    """`NoiseModel.from_backend` for some qubits only: a whole device takes seconds."""
    patch = restrict(backend.target, qubits)
    model = NoiseModel()
    for place, error in basic_device_readout_errors(target=patch):
        model.add_readout_error(error, [qubits[q] for q in place], warnings=False)
    for name, place, error in basic_device_gate_errors(target=patch):
        model.add_quantum_error(error, name, [qubits[q] for q in place], warnings=False)
    return model


def declared_model(source: NoiseModel | BackendV2 | None) -> NoiseModel | None:
    """The noise model that `source` is, or that it has been configured with."""
    if isinstance(source, AerSimulator):
        return source.options.noise_model
    return source if isinstance(source, NoiseModel) else None


class Noise:
    """The noise of `source` on the physical `qubits`, which are numbered from 0 here."""

    def __init__(self, source: NoiseModel | BackendV2, qubits: Sequence[int]) -> None:
        model = declared_model(source)
        simulated = model is not None or isinstance(source, AerSimulator)
        self._target = None if simulated else source.target
        self._model = (model or NoiseModel()) if simulated else _backend_model(source, qubits)
        self._qubits = list(qubits)
        self._noisy_names = set(self._model.noise_instructions)
        self._channels: dict[tuple[str, tuple[int, ...]], Instruction | None] = {}

    def after_gate(self, name: str, qubits: tuple[int, ...]) -> Instruction | None:
        """A gate's error. A gate that escapes the noise only by its name or place is refused."""
        physical = tuple(self._qubits[q] for q in qubits)
        if self._target is not None and not self._target.instruction_supported(name, physical):
            raise ValueError(
                f"The circuit has {name} on qubits {physical}, which the backend lacks and so "
                "has no noise for. Make the pass manager for this backend."
            )
        noisy = entangling(self._noisy_names)
        if self._target is None and len(qubits) == 2 and noisy and name not in self._noisy_names:
            raise ValueError(
                f"The noise model has errors on {sorted(noisy)}, but the circuit is made of "
                f"{name} gates, which would stay noiseless. Add an error for {name}."
            )
        return self.channel_of(name, qubits)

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
        matrices = {}
        for error in self._model.to_dict()["errors"]:
            if error["type"] == "roerror":
                if len(error["probabilities"]) != 2:
                    raise ValueError("Readout errors must act on one qubit each, as Aer measures.")
                qubit = error["gate_qubits"][0][0] if "gate_qubits" in error else None
                matrices[qubit] = np.array(error["probabilities"])
        return [matrices.get(self._qubits[q], matrices.get(None, np.eye(2))) for q in qubits]
