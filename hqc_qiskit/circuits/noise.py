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

from .targets import restrict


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


class Noise:
    """The noise of `source` on the physical `qubits`, which are numbered from 0 here."""

    def __init__(self, source: NoiseModel | BackendV2, qubits: Sequence[int]) -> None:
        if isinstance(source, AerSimulator):
            source = source.options.noise_model or NoiseModel()
        self._model = source if isinstance(source, NoiseModel) else _backend_model(source, qubits)
        self._qubits = list(qubits)
        self._noisy_names = set(self._model.noise_instructions)
        self._channels: dict[tuple[str, tuple[int, ...]], Instruction | None] = {}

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
