"""Small devices and circuits that the tests of this folder share."""

from functools import cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Delay, Parameter
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import DensityMatrix, SuperOp
from qiskit.transpiler import CouplingMap
from sklearn.datasets import make_moons

import hqc_qiskit as hq
from hqc_qiskit.circuits.devices.device import BackendSnapshot
from hqc_qiskit.circuits.devices.hardware import restrict

X, Y = make_moons(80, noise=0.2, random_state=0)
STAGES = ("preparation", "measurement", "readout")

fake = cache(hq.fake_backend)


def line(width):
    return GenericBackendV2(width, coupling_map=CouplingMap.from_line(width), seed=1)


def part_of(backend, qubits, without=()):
    """A backend of some qubits only, whose noise model is quick to make."""
    part = BackendSnapshot(backend)
    part._target = restrict(backend.target, qubits, without)
    part.target.add_instruction(Delay(Parameter("t")), {(q,): None for q in range(len(qubits))})
    return part


def fitted(device, n_copies=1, x=X, **params):
    params = {"shots": None, "random_state": 0} | params
    return hq.AerHelstromClassifier(n_copies, device=device, **params).fit(x, Y)


def two_registers(seed=0, n_gates=9):
    """Two registers of two qubits, a barrier, and random gates along the line."""
    rng = np.random.default_rng(seed)
    circuit = QuantumCircuit(4)

    def block(a, b):
        circuit.cx(a, b)
        circuit.ry(rng.uniform(0, 3), a)
        circuit.ry(rng.uniform(0, 3), b)

    for low in (0, 2):
        circuit.ry(rng.uniform(1, 2), low + 1)
        block(low + 1, low)
    circuit.barrier()
    for low in rng.integers(3, size=n_gates).tolist():
        block(*rng.permutation([low, low + 1]).tolist())
    return circuit


def evolved(steps, width):
    """The state after `steps`, by Qiskit's plain linear algebra."""
    state = DensityMatrix.from_int(0, 2**width)
    for operation, qubits in steps:
        is_channel = operation.name == "superop"
        state = state.evolve(SuperOp(operation.params[0]) if is_channel else operation, qubits)
    return state


def outcomes(program):
    """The chance of each bit string, readout error included."""
    state = evolved(program.preparation + program.measurement, program.width)
    confusion = np.eye(1)
    for matrix in program.confusions:
        confusion = np.kron(matrix, confusion)
    return state.probabilities(program.final) @ confusion
