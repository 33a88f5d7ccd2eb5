"""The channel of one gate or one wait. Aer takes long to build one, so fits share them."""

from functools import lru_cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Instruction
from qiskit.providers import QubitProperties
from qiskit.quantum_info import SuperOp
from qiskit.transpiler import InstructionProperties, Target
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_gate_errors
from qiskit_aer.utils import insert_noise

from ..steps import channel
from .model_errors import Place

# A few megabytes, and all the gates of a large device.
_MOST_CACHED = 1024


@lru_cache(_MOST_CACHED)
def stated_channel(
    error: float, duration: float, lifetimes: tuple[tuple[float, float], ...]
) -> Instruction | None:
    """What `NoiseModel.from_backend` puts after a gate on qubits with these T1 and T2."""
    width = len(lifetimes)
    target = Target(qubit_properties=[QubitProperties(t1, t2) for t1, t2 in lifetimes])
    stated = InstructionProperties(duration, error)
    target.add_instruction(Gate("gate", width, []), {tuple(range(width)): stated})
    errors = [found for *_, found in basic_device_gate_errors(target=target) if not found.ideal()]
    return channel(SuperOp(errors[0].to_instruction()).data) if errors else None


_by_id: dict[str, Instruction] = {}


def model_channel(model: NoiseModel, error_id: str, name: str, place: Place) -> Instruction:
    """The error that `model` attaches to `name` on `place`, which Aer knows by `error_id`."""
    if (found := _by_id.get(error_id)) is None:
        if len(_by_id) >= _MOST_CACHED:
            _by_id.clear()
        probe = QuantumCircuit(max(place) + 1)
        probe.append(Instruction(name, len(place), 0, []), place)
        error = insert_noise(probe, model).data[1].operation
        found = _by_id[error_id] = channel(SuperOp(error).data)
    return found


def relaxation(seconds: float, t1: float, t2: float) -> Instruction | None:
    """A wait: the population of |1⟩ falls as exp(−t/T1), and the coherence as exp(−t/T2)."""
    excited, coherent = np.exp(-seconds / t1), np.exp(-seconds / t2)
    if coherent == 1:
        return None
    matrix = np.diag([1, coherent, coherent, excited]).astype(complex)
    matrix[0, 3] = 1 - excited
    return channel(matrix)
