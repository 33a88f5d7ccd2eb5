"""Rows that are states: vectors, density matrices, Qiskit's types and circuits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import StatePreparation
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import DensityMatrix, Statevector, partial_trace
from qiskit_aer import noise
from sklearn.model_selection import cross_val_score

import hqc_qiskit as hq
from tests.quantum_oracle import QuantumOracle, matrices, powers, random_states

# name: (states, labels and rows to predict), copies, measurement
CASES = {
    "qubit": (random_states(20, 2), 3, "auto"),
    "qutrit": (random_states(30, 3), 2, "auto"),
    "real": (random_states(30, 4, real=True), 2, "auto"),
    "few rows": (random_states(6, 4), 2, "auto"),
    "three classes": (random_states(30, 3, 3), 2, "auto"),
    "pretty good": (random_states(20, 4), 1, "pretty-good"),
}
MIXED = {
    "mixed qubit": (random_states(20, 2, rank=2), 3, "auto"),
    "mixed qutrit": (random_states(15, 3, 3, rank=2), 2, "auto"),
    "mixed real": (random_states(20, 2, rank=2, real=True), 2, "auto"),
}
EVERY = CASES | MIXED


def exact(n=1, **params):
    return hq.HelstromClassifier(n, encoding="precomputed", **params)


def simulated(n=1, **params):
    params = {"shots": None, "random_state": 0} | params
    return hq.AerHelstromClassifier(n, encoding="precomputed", **params)


@pytest.mark.parametrize(
    ("case", "solver"),
    [*((c, s) for c in CASES for s in ("symmetric", "gram")), *((c, "auto") for c in MIXED)],
)
def test_exact_path_matches_literal_tensor_powers(case, solver):
    (X, y, rows), n, measurement = EVERY[case]
    oracle = QuantumOracle(X, y, n, measurement)
    model = exact(n, measurement=measurement, solver=solver).fit(X, y)
    assert_allclose(model.predict_proba(rows), oracle.proba(rows), rtol=0, atol=1e-9)
    assert_allclose(model.centroids(), oracle.centroids, atol=1e-12)
    assert_allclose(model.effects(), oracle.effects, atol=1e-8)
    assert model.success_probability_ == pytest.approx(oracle.success, abs=1e-9)
    best = hq.minimum_error_measurement(oracle.centroids).success
    assert model.helstrom_bound_ == pytest.approx(best, abs=1e-6)
    nearest = hq.QuantumNearestMeanClassifier(n, encoding="precomputed", solver=solver).fit(X, y)
    assert_allclose(nearest.distances(rows), oracle.distances(rows), atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"execution": "joint"}, {"synthesis": "short"}], ids=str)
@pytest.mark.parametrize("case", EVERY)
def test_simulated_path_matches_literal_tensor_powers(case, options):
    (X, y, rows), n, measurement = EVERY[case]
    n = 1 if case == "mixed qutrit" and options else n
    oracle = QuantumOracle(X, y, n, measurement)
    model = simulated(n, measurement=measurement, **options).fit(X, y)
    assert_allclose(model.predict_proba(rows), oracle.proba(rows), rtol=0, atol=1e-8)
    assert model.success_probability_ == pytest.approx(oracle.success, abs=1e-9)


@pytest.mark.parametrize("case", ["qubit", "mixed real"])
def test_the_published_circuit_prepares_and_measures_the_state(case):
    (X, y, rows), _, _ = EVERY[case]
    model = simulated(2).fit(X, y)
    prepared = Statevector(model.state_circuit(rows[0]))
    rho = partial_trace(prepared, range(2, prepared.num_qubits))
    assert_allclose(rho.data, powers(rows, 2)[0], atol=1e-12)
    circuit = model.circuit(rows[0])
    unread = Statevector(circuit.remove_final_measurements(inplace=False))
    votes = (
        unread.probabilities(range(circuit.num_clbits)) @ model.compile_measurement().class_weights
    )
    assert_allclose(votes, QuantumOracle(X, y, 2).proba(rows)[0], atol=1e-8)


@pytest.mark.parametrize("make", [exact, simulated])
@pytest.mark.parametrize("case", ["qutrit", "real"])
def test_a_global_phase_changes_nothing(case, make):
    (X, y, rows), n, _ = CASES[case]
    phases = np.exp(1j * np.arange(len(X)))[:, None]
    turned = make(n).fit(X * phases, y).predict_proba(rows * phases[-5:])
    assert_allclose(turned, make(n).fit(X, y).predict_proba(rows), atol=1e-10)


@pytest.mark.parametrize("make", [exact, simulated])
def test_every_form_of_the_same_states_gives_one_model(make):
    X, y, rows = random_states(12, 4)
    expected = QuantumOracle(X, y, 2).proba(rows)

    def prepared(state):
        circuit = QuantumCircuit(2)
        circuit.initialize(state)
        return circuit

    def each(kind):
        return lambda states: [kind(state) for state in states]

    def mixture(states):
        return [[list, Statevector, DensityMatrix][k % 3](s) for k, s in enumerate(states)]

    forms = [np.array, matrices, each(Statevector), each(DensityMatrix), each(prepared), mixture]
    for form, other in zip(forms, [*forms[1:], forms[0]], strict=True):
        assert_allclose(make(2).fit(form(X), y).predict_proba(other(rows)), expected, atol=1e-9)
    for form in (np.array, matrices):
        model = make(2).fit(form(X).astype(np.complex64), y)
        assert_allclose(model.predict_proba(rows), expected, atol=1e-4)


def test_pure_density_matrices_get_any_number_of_copies():
    X, y, _ = random_states(20, 8)
    assert exact(500).fit(matrices(X), y).score(X, y) == simulated(500).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("make", [exact, simulated])
@pytest.mark.parametrize(("n_rows", "levels"), [(40, 2), (4, 6)], ids=["symmetric", "gram"])
def test_a_model_of_one_kind_of_states_predicts_any_other(n_rows, levels, make):
    kinds = [{"real": True}, {}, {"rank": 2}]
    for trained in kinds:
        X, y, _ = random_states(n_rows, levels, **trained)
        model, oracle = make(3).fit(X, y), QuantumOracle(X, y, 3)
        for predicted in kinds:
            rows = random_states(1, levels, seed=1, **predicted)[2]
            assert_allclose(model.predict_proba(rows), oracle.proba(rows), atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"execution": "joint"}, {"synthesis": "generic"}], ids=str)
def test_circuits_of_many_shapes_run_as_they_are(options):
    circuits = [random_circuit(2, seed % 4, seed=seed) for seed in range(16)]
    states, y = [Statevector(circuit).data for circuit in circuits], np.arange(12) % 3 % 2
    expected = QuantumOracle(states[:12], y, 1).proba(states[12:])
    model = simulated(**options).fit(circuits[:12], y)
    assert_allclose(model.predict_proba(circuits[12:]), expected, atol=1e-8)
    assert_allclose(exact().fit(circuits[:12], y).predict_proba(circuits[12:]), expected, atol=1e-9)
    shares = model.set_params(shots=40_000, confidence=0.999).sample(circuits[12:], random_state=0)
    low, high = shares.interval(0.9999)
    assert ((low <= expected + 1e-9) & (expected - 1e-9 <= high)).all()


def test_a_circuits_own_gates_get_the_noise():
    def flipped(times):
        circuit = QuantumCircuit(1)
        for _ in range(times):
            circuit.x(0)
            circuit.barrier()
        return circuit

    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(noise.depolarizing_error(0.1, 1), "x")
    device = hq.Device(model, noisy_stages=["preparation"])
    fitted = simulated(device=device).fit([flipped(0), flipped(1)], [0, 1])
    proba = fitted.predict_proba([flipped(times) for times in range(4)])[:, 1]
    assert_allclose(proba, [0.5 - 0.5 * (-0.9) ** times for times in range(4)], atol=1e-12)


def test_qiskits_faulty_state_preparation_is_not_run():
    state = np.array([1e-7, 0, 0, 0, 1, 1e-7, 0, 1]) / np.sqrt(2)
    circuits = [QuantumCircuit(3), QuantumCircuit(3)]
    circuits[1].append(StatePreparation(state), range(3))
    expected = [np.eye(8)[0], Statevector(circuits[1]).data]
    assert_allclose(simulated().fit(circuits, [0, 1]).centroids(), matrices(expected), atol=1e-9)


@pytest.mark.parametrize("case", ["qutrit", "mixed real"])
def test_margin_budget_noise_tomography_and_files_follow(case, tmp_path):
    (X, y, rows), _, _ = EVERY[case]
    margin = exact(2, measurement="margin").fit(X, y)
    literal = np.einsum("cij,rji->rc", margin.effects(), powers(rows, 2)).real
    assert_allclose(margin.predict_proba(rows), literal, atol=1e-9)
    assert_allclose(
        simulated(2, measurement="margin").fit(X, y).predict_proba(rows), literal, atol=1e-7
    )
    truth, device = exact().fit(X, y), hq.depolarizing_noise(0.002)
    for params in [
        {"device": device},
        {"fit_shots": 10**6},
        {"max_gates": 2},
        {"max_gates": 2, "measurement": "margin", "device": device},
    ]:
        model = simulated(**params).fit(X, y)
        assert 0.5 < model.success_probability_ <= truth.helstrom_bound_ + 1e-9
        assert_allclose(model.centroids(), truth.centroids(padded=True), atol=0.02)
        hq.save_model(model, tmp_path / "model")
        loaded = hq.load_model(tmp_path / "model", device=params.get("device"))
        assert_allclose(loaded.predict_proba(rows), model.predict_proba(rows), atol=1e-12)


def test_lists_of_states_work_in_cross_validation():
    X, y, _ = random_states(30, 4)
    scores = [cross_val_score(exact(2), rows, y) for rows in (X, [Statevector(x) for x in X])]
    assert_allclose(*scores)


def measured():
    circuit = QuantumCircuit(1)
    circuit.measure_all()
    return circuit


def unbound():
    circuit = QuantumCircuit(1)
    circuit.rx(Parameter("a"), 0)
    return circuit


@pytest.mark.parametrize("make", [exact, simulated])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([1, 1], "Row 2 is no state vector: it has norm 1.41421"),
        ([np.nan, 1], "Row 2 .* NaN"),
        ([[1, 0], [0, 1]], "Row 2 .* trace 2"),
        ([[1.5, 0], [0, -0.5]], "Row 2 .* not positive"),
        ([[0.5, 0.5], [0, 0.5]], "Row 2 .* not Hermitian"),
        ([1, 0, 0], "Row 2 has 3 levels, but row 0 has 2"),
        ([[1, 0, 0], [0, 0, 0]], "Row 2 is no vector or square matrix"),
        (QuantumCircuit(2), "Row 2 has 4 levels"),
        (measured(), "Row 2 .* measures"),
        (unbound(), "Row 2 .* unbound"),
    ],
)
def test_a_bad_state_is_named(bad, cause, make):
    with pytest.raises(ValueError, match=cause):
        make().fit([[1, 0], [0, 1], bad], [0, 1, 1])


def test_other_bad_input():
    model = exact().fit(np.eye(2), [0, 1])
    for rows, cause in [
        (np.eye(3), "3 levels, but the training rows had 2"),
        (Statevector([1, 0]), "one Statevector"),
        (np.array([1, 0]), "single state in a list"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.predict(rows)
    with pytest.raises(ValueError, match="encoding='precomputed'"):
        hq.HelstromClassifier().fit(1j * np.eye(2), [0, 1])
    with pytest.raises(ValueError, match="cannot be scaled"):
        exact(rescale=2).fit(np.eye(2), [0, 1])
    for make in (exact, simulated):
        with pytest.raises(MemoryError, match=r"(?i)mixed states"):
            make(30).fit(*random_states(4, 2, rank=2)[:2])


def test_three_states_at_sixty_degrees():
    angles = np.radians([0, 60, 120])
    trine = np.c_[np.cos(angles), np.sin(angles)]
    for n, best in [(1, 2 / 3), (2, 0.5 + np.sqrt(2) / 3)]:
        for make in (exact, simulated):
            assert make(n).fit(trine, range(3)).helstrom_bound_ == pytest.approx(best, abs=1e-7)


def test_mixed_rows_get_the_right_gates_on_a_model_of_real_pure_states():
    X, y, _ = random_states(30, 2, real=True)
    rows = random_states(1, 2, rank=2)[2]
    model = simulated(2, device=hq.depolarizing_noise(1e-6)).fit(X, y)
    assert_allclose(model.predict_proba(rows), QuantumOracle(X, y, 2).proba(rows), atol=1e-3)
    with pytest.raises(ValueError, match="pure states only"):
        model.circuit(rows[0])
