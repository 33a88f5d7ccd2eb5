import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import DensityMatrix, Kraus, Statevector, SuperOp, partial_trace

from hqc_qiskit.circuits import aer
from hqc_qiskit.circuits.steps import Step, channel

DAMPING = Kraus([np.diag([1, 0.8]), np.array([[0, 0.6], [0, 0]])])


def template(noisy):
    a, circuit = ParameterVector("a", 2), QuantumCircuit(2)
    circuit.ry(a[0] + 1, 0)
    circuit.cx(0, 1)
    circuit.rx(2 * a[1] - a[0], 1)
    steps = [Step(i.operation, tuple(map(circuit.qubits.index, i.qubits))) for i in circuit.data]
    return circuit, aer.Template(steps + [Step(channel(SuperOp(DAMPING).data), (1,))] * noisy, 2)


@pytest.mark.parametrize("n_rows", [1, 7, 101])
def test_rows_that_share_an_experiment_get_their_own_noisy_states(n_rows, monkeypatch):
    angles, (circuit, noisy) = np.random.default_rng(0).normal(size=(n_rows, 2)), template(True)
    experiments, run = [], aer._run
    monkeypatch.setattr(aer, "_run", lambda *args: experiments.append(len(args[2])) or run(*args))
    states = (DensityMatrix(circuit.assign_parameters(row)).evolve(DAMPING, [1]) for row in angles)
    expected = [partial_trace(state, [0]).data for state in states]
    np.testing.assert_allclose(noisy.states(angles, [1]), expected, atol=1e-14)
    assert experiments[0] <= max(n_rows // 4, 7)


def test_state_vectors_too():
    angles, (circuit, ideal) = np.random.default_rng(0).normal(size=(101, 2)), template(False)
    expected = np.array([Statevector(circuit.assign_parameters(row)).data for row in angles])
    found = ideal.states(angles, None, method="statevector")
    np.testing.assert_allclose(np.abs((found.conj() * expected).sum(axis=1)), 1, atol=1e-14)
