import io

import numpy as np
import pytest
import scipy.linalg
from qiskit import qasm3, qpy
from qiskit.quantum_info import Operator
from qiskit.synthesis import qs_decomposition

from hqc_qiskit.circuits.synthesis import dilate, generic, synthesize_generic, synthesize_short
from hqc_qiskit.maths.bases import ProductBasis
from hqc_qiskit.maths.measurements.measurement import Measurement
from hqc_qiskit.maths.memory import LIMIT_VARIABLE
from tests.circuits.synthesis.problems import Problem, effects_of, measurement_of, two_qubit_gates


def random_measurement(dimension, ranks, dtype):
    rng = np.random.default_rng(dimension)
    factors = [rng.normal(size=(dimension, rank, 2)) @ [1, 1j] / dimension for rank in ranks]
    factors = [factor if dtype is complex else factor.real for factor in factors]
    return measurement_of(ProductBasis(dimension, 1), [factor / 3 for factor in factors])


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    ("dimension", "ranks", "n_qubits"),
    [
        (2, (1, 1), 1),
        (8, (8, 8), 3),
        (8, (1, 2), 3),
        (8, (0, 0), 3),
        (8, (2, 2, 1), 3),
        (4, (3, 3, 2), 3),
        (4, (9, 9, 9), 4),
    ],
)
def test_unitary_and_circuit_have_the_effects_on_the_whole_space(dimension, ranks, n_qubits, dtype):
    measurement = random_measurement(dimension, ranks, dtype)
    unitary, class_weights = dilate(measurement)
    assert unitary.shape == (2**n_qubits, 2**n_qubits)
    assert dtype is complex or np.isrealobj(unitary)
    np.testing.assert_allclose(unitary @ unitary.conj().T, np.eye(2**n_qubits), atol=1e-13)
    compiled = synthesize_generic(measurement)
    for found in [(unitary, class_weights), (compiled.circuit, compiled.class_weights)]:
        np.testing.assert_allclose(effects_of(*found, dimension), measurement.effects(), atol=1e-9)


def test_inaccurate_vectors_still_give_a_unitary():
    exact = Problem(3, 1, (2, 1, 1)).measurement
    noise = 1e-3 * np.random.default_rng(0).normal(size=exact.vectors.shape)
    unitary, class_weights = dilate(
        Measurement(exact.basis, exact.vectors + noise, exact.labels, exact.null_shares)
    )
    np.testing.assert_allclose(unitary @ unitary.T, np.eye(4), atol=1e-13)
    np.testing.assert_allclose(effects_of(unitary, class_weights, 4), exact.effects(), atol=1e-2)


def test_unused_strings_level_the_classes():
    _, class_weights = dilate(random_measurement(4, (4, 4, 2), float))
    np.testing.assert_allclose(class_weights.mean(axis=0), 1 / 3)


def test_circuit_is_exact_where_qiskit_rounds():
    generator = np.random.default_rng(1).normal(size=(4, 4))
    vectors = scipy.linalg.expm(3e-6 * (generator - generator.T))
    measurement = Measurement(ProductBasis(4, 1), vectors, np.arange(4) % 2, np.array([0.5, 0.5]))
    unitary, class_weights = dilate(measurement)
    rounded = effects_of(qs_decomposition(unitary.astype(complex)), class_weights, 4)
    if np.abs(rounded - measurement.effects()).max() < 1e-8:
        pytest.skip("this version of Qiskit is exact here")
    compiled = synthesize_generic(measurement)
    actual = effects_of(compiled.circuit, compiled.class_weights, 4)
    np.testing.assert_allclose(actual, measurement.effects(), atol=1e-9)


@pytest.mark.parametrize("dtype", [float, complex])
def test_circuit_is_exact_however_often_qiskit_is_wrong(dtype, monkeypatch):
    def wrong(unitary):
        circuit = qs_decomposition(unitary)
        circuit.rx(1e-7, 0)
        return circuit

    monkeypatch.setattr(generic, "qs_decomposition", wrong)
    measurement = random_measurement(8, (3, 2), dtype)
    compiled = synthesize_generic(measurement)
    actual = effects_of(compiled.circuit, compiled.class_weights, 8)
    np.testing.assert_allclose(actual, measurement.effects(), atol=1e-11)


def test_a_panic_in_qiskit_is_survived_and_an_interrupt_is_not(monkeypatch):
    def fail(unitary):
        raise failure

    monkeypatch.setattr(generic, "qs_decomposition", fail)
    measurement = random_measurement(4, (2, 2), float)
    failure = type("PanicException", (BaseException,), {})
    compiled = synthesize_generic(measurement)
    actual = effects_of(compiled.circuit, compiled.class_weights, 4)
    np.testing.assert_allclose(actual, measurement.effects(), atol=1e-11)
    failure = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        synthesize_generic(measurement)


def test_generic_count_is_qiskits():
    assert two_qubit_gates(synthesize_generic(random_measurement(16, (16, 16), complex))) <= 100


def test_circuits_export():
    problem = Problem(1, 3)
    embedded = problem.measurement.within(problem.qubits)
    short = synthesize_short(problem.measurement, seed=0)
    for circuit in (synthesize_generic(embedded).circuit, short.circuit):
        assert Operator(qasm3.loads(qasm3.dumps(circuit))).equiv(circuit)
        qpy.dump(circuit, file := io.BytesIO())
        assert qpy.load(io.BytesIO(file.getvalue())) == [circuit]


def test_large_sizes_are_refused(monkeypatch):
    with pytest.raises(ValueError, match="10 qubits"):
        synthesize_generic(
            Measurement(ProductBasis(2, 10), np.eye(1024, 2), np.arange(2), np.array([0.5, 0.5]))
        )
    with pytest.raises(ValueError, match="10 qubits"):
        synthesize_generic(random_measurement(128, (128,) * 5, float))
    monkeypatch.setenv(LIMIT_VARIABLE, "1e-6")
    with pytest.raises(MemoryError, match="4 qubits"):
        dilate(random_measurement(16, (2, 2), float))


def test_dimension_must_be_a_power_of_two():
    with pytest.raises(ValueError, match="not 3"):
        dilate(random_measurement(3, (1, 1), float))
