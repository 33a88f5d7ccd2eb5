"""Circuits too wide for a density matrix. A low memory limit makes six qubits so."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons

import hqc_qiskit as hq
from hqc_qiskit.circuits.runners import trajectories
from hqc_qiskit.circuits.training import measurement
from hqc_qiskit.circuits.training.blocks import noiseless_chances, plan_blocks
from hqc_qiskit.cli.main import main
from hqc_qiskit.estimators.internals import Internals
from hqc_qiskit.maths.shots import counts_p_value
from hqc_qiskit.maths.states import tensor_power

NOISE = hq.depolarizing_noise(0.03, readout=0.03)
X, Y = make_moons(24, noise=0.1, random_state=0)


@pytest.fixture
def limit(monkeypatch):
    monkeypatch.setattr(measurement, "_REFIT_TRAJECTORIES", 2048)
    monkeypatch.setattr(trajectories, "_SUCCESS_SHOTS", 2048)
    monkeypatch.setattr(trajectories, "_SUCCESS_ROWS", 64)
    monkeypatch.setenv("HQC_QISKIT_MEMORY_GB", "3e-4")
    return lambda gigabytes: monkeypatch.setenv("HQC_QISKIT_MEMORY_GB", str(gigabytes))


def wide(n_copies=3, **params):
    params = {"device": NOISE, "max_gates": 4, "shots": 300, "random_state": 0} | params
    return hq.AerHelstromClassifier(n_copies, **params)


@pytest.mark.parametrize(
    ("kind", "device"), [("auto", NOISE), ("margin", hq.Device(NOISE, mitigate_readout=True))]
)
def test_shots_and_success_follow_the_density_matrix(kind, device, limit, tmp_path):
    model = wide(measurement=kind, device=device).fit(X, Y)
    assert ("trajectories" in model.training_) == (kind == "margin")
    assert model.resources().measurement_two_qubit_gates == 4
    counts, success = model.predict_samples(X[:6]).counts, model.success_probability_
    hq.save_model(model, tmp_path / "model")
    loaded = hq.load_model(tmp_path / "model", device=device)
    assert_array_equal(loaded.predict_samples(X[:6]).counts, counts)
    with pytest.raises(MemoryError, match="With a number of shots"):
        model.vote_probabilities(X)
    limit(1)
    chances = model.vote_probabilities(X)
    assert counts_p_value(counts, chances[:6], np.random.default_rng(0)) > 1e-3
    assert success == pytest.approx(chances[np.arange(len(Y)), Y].mean(), abs=0.03)
    assert (chances.argmax(axis=1) == Y).mean() > 0.8


@pytest.mark.parametrize(("kind", "n_classes"), [("auto", 2), ("auto", 3), ("margin", 2)])
def test_the_table_reads_all_blocks(kind, n_classes, limit):
    labels = np.where(X[:, 0] > 1.3, n_classes - 1, Y)
    model = wide(device=None, measurement=kind).fit(X, labels)
    gates, states = model.compile_measurement(), Internals(model).inputs(X)
    limit(1)
    powers = tensor_power(states, 3, 4)
    expected = np.einsum("ri,cij,rj->rc", powers, model.effects(), powers).real
    assert_allclose(noiseless_chances(gates, states), expected, atol=1e-12)
    hits = [expected[labels == label, label].mean() for label in range(n_classes)]
    assert model.success_probability_ == pytest.approx(np.mean(hits))
    assert (expected.argmax(axis=1) == labels).mean() > 0.9
    table = gates.class_weights.reshape(4, 16, n_classes)
    assert np.ptp(table, axis=0).max() > 0.1 < np.ptp(table, axis=1).max()


def test_blocks_share_the_gates_and_keep_their_own_couplings():
    line = [(qubit, qubit + 1) for qubit in range(9) if qubit != 7]
    assert list(plan_blocks(5, 2, 6, 11, line)) == [
        (3, 6, [[0, 1], [1, 2], [2, 3], [3, 4], [4, 5]]),
        (2, 5, [[0, 1], [2, 3]]),
    ]


def test_twenty_qubits_on_a_backend():
    pytest.importorskip("qiskit_ibm_runtime")
    model = wide(10, device=hq.fake_backend("kolkata"), max_gates=6, shots=25)
    assert model.fit(X, Y).score(X, Y) > 0.9
    assert (model.resources().qubits, model.resources().measurement_two_qubit_gates) == (20, 6)


def test_the_cross_check_passes_and_a_sweep_is_refused(limit):
    report = hq.cross_check(wide(shots=50), X, Y, X[:6], Y[:6])
    assert report.passed
    assert {"silent_difference", "counts_p_value", "published_difference"} <= set(report.checks)
    assert "not tested" in report.provenance()
    with pytest.raises(MemoryError, match="shot_sweep"):
        hq.shot_sweep(wide(), X, Y, X, Y)


def test_a_circuit_without_signal_is_announced_with_a_budget_that_keeps_some():
    model = hq.AerHelstromClassifier(
        2, device=hq.depolarizing_noise(0.1), synthesis="generic", random_state=0
    )
    with pytest.warns(hq.NoSignalWarning) as caught:
        model.fit(X, Y).predict(X)
    [message] = (str(warning.message) for warning in caught)
    assert f"{model.resources().two_qubit_gates} two-qubit gates" in message
    budget = int(message.partition("max_gates=")[2].partition(",")[0])
    with warnings.catch_warnings(action="error"):
        assert model.set_params(max_gates=budget, shots=None).fit(X, Y).score(X, Y) > 0.8


def test_a_command_announces_it_once(tmp_path, capsys):
    np.savetxt(
        path := tmp_path / "rows.csv", np.c_[X, Y], delimiter=",", header="a,b,y", comments=""
    )
    main(["compare", str(path), "--copies", "2", "--noise", "0.9", "--splits", "2"])
    assert capsys.readouterr().err.count("hardly any signal") == 1


def test_the_search_announces_its_winner_only():
    grid = {"n_copies": [2], "max_gates": [6, 8]}
    search = hq.HelstromClassifierCV(grid, cv=2, device=hq.depolarizing_noise(0.9), shots=10)
    with pytest.warns(hq.NoSignalWarning) as caught:
        search.fit(X, Y)
    assert len(caught) == 1
