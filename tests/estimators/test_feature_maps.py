import builtins

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import (
    efficient_su2,
    pauli_feature_map,
    real_amplitudes,
    z_feature_map,
    zz_feature_map,
)
from qiskit.quantum_info import Statevector
from sklearn.base import clone

import hqc_qiskit as hq
from hqc_qiskit.circuits.gates import STANDARD_GATES
from hqc_qiskit.circuits.preparation.formulas import evaluate, from_infix
from tests.quantum_oracle import QuantumOracle, matrices


def nonlinear():
    a, b = ParameterVector("feature", 2)
    circuit = QuantumCircuit(2)
    circuit.u((a * b).sin(), a**2, 0.3, 0)
    circuit.cry((b / 7).arccos() - a.abs().log(), 0, 1)
    circuit.barrier()
    circuit.rzz(2**a * (-b).exp() + (a - 1).sign() * b.arctan(), 0, 1)
    return circuit


MAPS = {
    "zz": zz_feature_map(2),
    "barriers": zz_feature_map(2, insert_barriers=True),
    "product": z_feature_map(2),
    "pauli": pauli_feature_map(2, paulis=["Y", "XZ"]),
    "real": real_amplitudes(2, reps=1),
    "wrapped": QuantumCircuit(1).compose(efficient_su2(1, reps=0).to_gate()),
    "nonlinear": nonlinear(),
}


def data(circuit):
    X = np.random.default_rng(0).uniform(0.1, 3, (35, circuit.num_parameters))
    states = [Statevector(circuit.assign_parameters(x)).data for x in X]
    return X[:30], (X[:30].sum(axis=1) > X.sum(axis=1).mean()).astype(int), X[30:], states


@pytest.mark.parametrize("name", MAPS)
def test_both_paths_match_qiskits_states(name):
    X, y, rows, states = data(MAPS[name])
    expected = QuantumOracle(states[:30], y, 2).proba(states[30:])
    exact = hq.HelstromClassifier(2, encoding=MAPS[name]).fit(X, y)
    assert_allclose(matrices(exact.encode(rows)), matrices(states[30:]), atol=1e-12)
    assert_allclose(exact.predict_proba(rows), expected, atol=1e-9)
    noiseless = hq.Device(hq.fake_backend("lima"), noisy_stages=[])
    for options in [{}, {"execution": "joint"}, {"device": noiseless, "synthesis": "short"}]:
        model = hq.AerHelstromClassifier(2, encoding=MAPS[name], shots=None, **options).fit(X, y)
        assert_allclose(model.predict_proba(rows), expected, atol=1e-8)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, gate in STANDARD_GATES.items()
        if gate.params and gate.num_qubits and name != "delay"
    ],
)
def test_every_standard_gate_with_angles(name):
    like = STANDARD_GATES[name]
    circuit = QuantumCircuit(like.num_qubits)
    circuit.u(1, 2, 3, range(like.num_qubits))
    circuit.append(like.base_class(*ParameterVector("x", len(like.params))), circuit.qubits)
    X, y, _, states = data(circuit)
    expected = QuantumOracle(states[:30], y, 1)
    for kind in (hq.HelstromClassifier, hq.AerHelstromClassifier):
        model = kind(encoding=circuit).fit(X, y)
        assert_allclose(model.centroids(), expected.centroids, atol=1e-12)
    assert_allclose(model.vote_probabilities(X), expected.proba(states[:30]), atol=1e-8)


def test_the_users_own_gates_run_on_each_register():
    X, y, rows, _ = data(MAPS["zz"])
    model = hq.AerHelstromClassifier(3, encoding=MAPS["zz"]).fit(X, y)
    counts = model.state_circuit(rows[0]).count_ops()
    assert counts == {name: 3 * count for name, count in MAPS["zz"].count_ops().items()}


def test_features_are_scaled_only_on_request():
    X, y, rows, _ = data(MAPS["zz"])
    plain = hq.HelstromClassifier(encoding=MAPS["zz"])
    doubled = clone(plain).set_params(rescale=2).fit(X, y).predict_proba(rows)
    assert_allclose(doubled, plain.fit(2 * X, y).predict_proba(2 * rows), atol=1e-12)
    reduced = clone(plain).set_params(standardize=True, n_components=2)
    wide, new = np.c_[X, X @ [1, 2]], np.c_[rows, rows @ [1, 2]]
    expected = clone(reduced).fit(wide, y).predict_proba(new)
    assert_allclose(reduced.fit(5 * wide + 1, y).predict_proba(5 * new + 1), expected, atol=1e-9)


@pytest.mark.parametrize("kind", [hq.HelstromClassifier, hq.AerHelstromClassifier])
@pytest.mark.parametrize("name", ["zz", "nonlinear"])
def test_a_file_keeps_the_map_without_qpy_or_eval(name, kind, tmp_path, monkeypatch):
    X, y, rows, _ = data(MAPS[name])
    model = kind(2, encoding=MAPS[name], random_state=0).fit(X, y)
    save_model, load_model = hq.save_model, hq.load_model
    save_model(model, tmp_path / "model")  # importing needs eval
    for module, function in [(qpy, "dump"), (qpy, "load"), (builtins, "eval")]:
        monkeypatch.setattr(module, function, None)
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    monkeypatch.undo()
    assert_allclose(loaded.predict_proba(rows), model.predict_proba(rows), atol=1e-12)
    assert_allclose(clone(loaded).fit(X, y).centroids(), model.centroids(), atol=1e-12)


def test_a_map_that_is_edited_after_fit_changes_nothing(tmp_path):
    circuit = zz_feature_map(2)
    X, y, rows, _ = data(circuit)
    model = hq.HelstromClassifier(encoding=circuit).fit(X, y)
    expected = model.predict_proba(rows)
    circuit.h(0)
    assert_allclose(model.predict_proba(rows), expected)


@pytest.mark.parametrize("formula", ["open('f')", "x0.real", "x9", "1j * x0", "x0 +"])
def test_a_formula_is_arithmetic_only(formula):
    with pytest.raises(ValueError, match="formula of the features"):
        evaluate(formula, [np.ones(2)])
    with pytest.raises(ValueError, match="formula of the features"):
        evaluate(from_infix(formula), [np.ones(2)])


def test_bad_maps_are_refused():
    X, y, _, _ = data(MAPS["zz"])
    measuring = zz_feature_map(2)
    measuring.measure_all()
    for circuit, rows, cause in [
        (zz_feature_map(3), X, "3 parameters, but the rows have 2"),
        (QuantumCircuit(2), X, "has none"),
        (measuring, X, "'measure'"),
        (nonlinear(), 10 * X, "arccos.* has no value at x ="),
    ]:
        with pytest.raises(ValueError, match=cause):
            hq.HelstromClassifier(encoding=circuit).fit(rows, y)
