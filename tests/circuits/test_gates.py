import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Operator, Statevector

from hqc_qiskit.circuits.gates import (
    GATE_NAMES,
    STANDARD_GATES,
    WITHOUT_EFFECT,
    Gate,
    GateList,
    evolve,
)


def test_evolve_matches_qiskit():
    circuit = random_circuit(6, 12, max_operands=3, seed=0)
    circuit.global_phase = 0
    assert_allclose(evolve(circuit, np.eye(64)), Operator(circuit).data, atol=1e-12)


@pytest.mark.parametrize("n_qubits", [3, 14])
def test_each_rows_state_matches_qiskit_for_every_gate(n_qubits):
    rng = np.random.default_rng(0)
    gates = [Gate("u", (qubit,), tuple(rng.random(3))) for qubit in range(n_qubits)]
    for name in sorted(set(GATE_NAMES).difference(WITHOUT_EFFECT)):
        like = STANDARD_GATES[name]
        qubits = rng.permutation(n_qubits)[: like.num_qubits].tolist()
        gates.append(Gate(name, tuple(qubits), ("x0", 0.3, "x1")[: len(like.params)]))
    listed, rows = GateList(n_qubits, tuple(gates)), rng.normal(size=(2, 2))
    expected = [Statevector(listed.circuit(row)).data for row in rows]
    assert_allclose(listed.states(rows), expected, atol=1e-13)


def test_arrays_give_the_circuit_back():
    circuit = random_circuit(4, 30, seed=0)
    circuit.global_phase = 0.3
    assert GateList.from_arrays(GateList.of(circuit).arrays()).circuit() == circuit


@pytest.mark.parametrize("name", ["barrier", "draw"])
def test_arrays_hold_standard_gates_only(name):
    with pytest.raises(ValueError, match="no standard gate"):
        GateList.from_arrays(GateList(1, (Gate(name, (0,)),)).arrays())
