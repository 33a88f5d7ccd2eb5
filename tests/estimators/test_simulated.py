import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import qasm3, qpy
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator

from hqc_qiskit import AerHelstromClassifier, HelstromClassifier, SimulationError
from hqc_qiskit.circuits.runners import simulated
from hqc_qiskit.circuits.synthesis import methods
from tests.oracle import CASES, Oracle, blobs

executions = pytest.mark.parametrize("execution", ["joint", "factored"])


@executions
@pytest.mark.parametrize("case", CASES)
def test_matches_the_tensor_power_oracle(case, execution):
    (X, y, rows), n, params = CASES[case]
    oracle = Oracle(X, y, n, **params)
    model = AerHelstromClassifier(n, shots=None, execution=execution, **params).fit(X, y)
    assert model.execution_ == execution
    assert_allclose(model.predict_proba(rows), oracle.proba(rows), rtol=0, atol=1e-9)
    assert model.success_probability_ == pytest.approx(oracle.success, abs=1e-9)
    exact = HelstromClassifier(n, **params).fit(X, y)
    assert_allclose(model.centroids(), exact.centroids(padded=True), atol=1e-12)
    if model.measurement_ == "helstrom":
        assert model.helstrom_bound_ == pytest.approx(oracle.bound, abs=1e-12)
        assert_allclose(model.projectors(), exact.projectors(padded=True), atol=1e-7)


@pytest.mark.parametrize("synthesis", ["short", "generic"])
@pytest.mark.parametrize(
    "case", ["one feature", "raw", "few rows, positive", "nearly discrete", "three classes"]
)
def test_published_circuits_give_the_same_probabilities(case, synthesis):
    (X, y, rows), n, params = CASES[case]
    expected = Oracle(X, y, n, **params).proba(rows)
    model = AerHelstromClassifier(n, shots=None, synthesis=synthesis, random_state=0, **params)
    compiled = model.fit(X, y).compile_measurement()
    for x, proba in zip(rows[:3], expected, strict=False):
        apart = compiled.circuit.compose(model.state_circuit(x), front=True)
        whole = model.circuit(x).remove_final_measurements(inplace=False)
        for circuit in (apart, whole):
            outcome = Statevector(circuit).probabilities() @ compiled.class_weights
            assert_allclose(outcome, proba, rtol=0, atol=1e-9)
    for execution in ("joint", "factored"):
        assert_allclose(model.vote_probabilities(rows, execution=execution), expected, atol=1e-9)


def test_circuits_are_named_and_survive_export():
    X, y, _ = blobs(40, 2, 3)
    table = pd.DataFrame(X, columns=["a", "b"])
    model = AerHelstromClassifier(2, random_state=0).fit(table, y)
    circuit = model.circuit(table.iloc[0])
    assert circuit == model.circuit(X[0]) == model.circuit(table[:1])
    assert [register.name for register in circuit.qregs] == ["copy0", "copy1", "ancilla"]
    buffer = io.BytesIO()
    qpy.dump(circuit, buffer)
    assert qpy.load(io.BytesIO(buffer.getvalue())) == [circuit]
    first, second = (
        Statevector(c.remove_final_measurements(inplace=False))
        for c in (circuit, qasm3.loads(qasm3.dumps(circuit)))
    )
    assert first.equiv(second)
    size = model.resources()
    assert size.qubits == circuit.num_qubits
    assert (
        size.two_qubit_gates == circuit.num_nonlocal_gates() == size.measurement_two_qubit_gates + 2
    )
    with pytest.raises(ValueError, match="one row"):
        model.circuit(table)


def test_compiling_happens_once_and_only_when_needed(monkeypatch):
    calls = []
    original = methods.synthesize_short
    monkeypatch.setattr(
        methods, "synthesize_short", lambda *a, **k: calls.append(1) or original(*a, **k)
    )
    X, y, rows = blobs(30, 2)
    model = AerHelstromClassifier(2, random_state=3).fit(X, y)
    model.predict(rows)
    assert not calls
    model.compile_measurement().circuit.clear()
    circuit = model.circuit(rows[0])
    assert len(calls) == 1
    assert circuit == AerHelstromClassifier(2, random_state=3).fit(X, y).circuit(rows[0])


@executions
def test_all_methods_rest_on_the_same_counts(execution):
    X, y, _ = blobs(80, 2)
    state = np.random.get_state()  # noqa: NPY002
    model = AerHelstromClassifier(2, shots=4, execution=execution).fit(X, y)
    proba = model.predict_proba(X)
    assert (proba == 0.5).any()
    assert_array_equal(model.predict(X), proba.argmax(axis=1))
    assert_allclose(model.decision_function(X), proba @ [-1, 1])
    assert not np.array_equal(model.predict_proba(X[:-1]), proba[:-1])
    assert not np.array_equal(model.sample(X).counts, model.sample(X).counts)
    assert_array_equal(*(model.sample(X, random_state=1).counts for _ in range(2)))
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002


def test_a_failed_job_raises(monkeypatch):
    run = AerSimulator.run
    monkeypatch.setattr(
        AerSimulator, "run", lambda *a, **options: run(*a, **options | {"method": "stabilizer"})
    )
    with pytest.raises(SimulationError, match="Aer job failed"):
        AerHelstromClassifier().fit(*blobs(10, 2)[:2])


@pytest.mark.parametrize(("n", "qubits"), [(4, "20"), (1000, "5,000")])
def test_too_many_qubits_are_refused(n, qubits):
    with pytest.raises(MemoryError, match=f"{qubits} qubits.*GB.*At most 2 copies fit"):
        AerHelstromClassifier(n, execution="joint").fit(*blobs(10, 30)[:2])


@executions
def test_memory_does_not_grow_with_rows(execution):
    peaks = []
    for n_rows in (150, 600):
        X, y, _ = blobs(n_rows, 1)
        tracemalloc.start()
        AerHelstromClassifier(7, execution=execution).fit(X, y).predict(X[:20])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 450 * 4**7 * 8 / 10


def test_shots_split_over_jobs_add_up_and_are_independent(monkeypatch):
    monkeypatch.setattr(simulated, "_MOST_SHOTS", 10)
    X, y, rows = blobs(40, 2)
    model = AerHelstromClassifier(execution="joint").fit(X, y)
    samples = model.sample(np.repeat(rows[:1], 400, axis=0), shots=55, random_state=0)
    chance = model.vote_probabilities(rows[:1])[0, 1]
    assert (samples.shots == 55).all()
    assert samples.counts[:, 1].var() == pytest.approx(55 * chance * (1 - chance), rel=0.25)
