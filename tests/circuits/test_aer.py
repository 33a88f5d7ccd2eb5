import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import DensityMatrix, Kraus, Statevector, SuperOp, partial_trace
from qiskit_aer.noise import NoiseModel, ReadoutError, amplitude_damping_error, depolarizing_error
from scipy.stats import chisquare

from hqc_qiskit import Device
from hqc_qiskit.circuits import aer
from hqc_qiskit.circuits.aer import Trajectories
from hqc_qiskit.circuits.apparatus import Apparatus
from hqc_qiskit.circuits.registers import Registers
from hqc_qiskit.circuits.runners.simulated import JointCircuit
from hqc_qiskit.circuits.steps import Step, channel
from hqc_qiskit.circuits.synthesis import CompiledMeasurement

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
    monkeypatch.setattr(aer, "thread_count", lambda: 3)
    monkeypatch.setattr(aer, "_STEPS_A_LANE", 9)
    experiments, run = [], aer._run
    monkeypatch.setattr(aer, "_run", lambda *args: experiments.append(len(args[2])) or run(*args))
    states = (DensityMatrix(circuit.assign_parameters(row)).evolve(DAMPING, [1]) for row in angles)
    expected = [partial_trace(state, [0]).data for state in states]
    np.testing.assert_allclose(noisy.states(angles, [1]), expected, atol=1e-14)
    assert experiments[0] <= max((n_rows + 1) // 2, 7)


def test_state_vectors_too():
    angles, (circuit, ideal) = np.random.default_rng(0).normal(size=(101, 2)), template(False)
    expected = np.array([Statevector(circuit.assign_parameters(row)).data for row in angles])
    found = ideal.states(angles, None, method="statevector")
    np.testing.assert_allclose(np.abs((found.conj() * expected).sum(axis=1)), 1, atol=1e-14)


def wide_program(device):
    """Noisy registers and gates between all their qubits, in both directions."""
    registers = Registers.on(Device(device), 3, 2)
    gates, rng = QuantumCircuit(registers.width), np.random.default_rng(0)
    for pair in [(0, 1), (3, 1), (2, 0), (2, 3), (1, 2)]:
        gates.cx(*pair)
        for qubit in pair:
            gates.ry(rng.normal(), qubit)
    compiled = CompiledMeasurement(gates, np.ones((2**registers.width, 1)), "test")
    placed = Apparatus(registers, None, "auto", 0, compiled).placed
    angles = registers.preparation.angles(np.array([[0.6, 0, 0.8], [2 / 3, -1 / 3, 2 / 3]]))
    return registers.with_noise(placed, ["preparation", "measurement", "readout"]), angles


def lopsided_noise():
    """No symmetry of this noise hides a wrong order of qubits, or a transposed matrix."""
    model = NoiseModel()
    damping = amplitude_damping_error(0.3).tensor(amplitude_damping_error(0.05))
    model.add_all_qubit_quantum_error(damping.compose(depolarizing_error(0.05, 2)), "cx")
    model.add_all_qubit_readout_error(ReadoutError([[0.98, 0.02], [0.15, 0.85]]))
    return model


@pytest.mark.parametrize("widest_vector", [12, 0])
def test_trajectories_follow_the_density_matrix(widest_vector, monkeypatch):
    monkeypatch.setattr(aer, "WIDEST_VECTOR", widest_vector)
    program, angles = wide_program(lopsided_noise())
    chances = JointCircuit(program, np.ones((16, 1))).outcomes(angles, misread=True)
    seen, shots = np.zeros_like(chances), 2500
    for rows, strings in Trajectories(program).strings(angles, shots, np.random.default_rng(0)):
        seen[rows] += [np.bincount(row, minlength=16) for row in strings]
    assert (seen.sum(axis=1) == shots).all()
    assert chisquare(seen.ravel(), shots * chances.ravel(), sum_check=False).pvalue > 1e-3


def test_slow_rows_go_in_short_jobs_and_quick_ones_in_one():
    sizes = [rows.stop - rows.start for rows in aer.job_blocks(80, 1, 0.25)]
    assert sizes == [4, 16, 16, 16, 16, 12]
    assert list(aer.job_blocks(80, 1, 1e-4)) == [slice(0, 80)]
