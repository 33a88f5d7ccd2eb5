import numpy as np
import pytest
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer.primitives import SamplerV2
from scipy.sparse import csr_array
from scipy.stats import binom
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

from hqc_qiskit import (
    AerHelstromClassifier,
    Device,
    HelstromClassifierCV,
    depolarizing_noise,
    load_model,
    save_model,
)
from hqc_qiskit.circuits.registers import Registers
from hqc_qiskit.circuits.training.forecast import Forecast
from tests.oracle import blobs

NOISE = depolarizing_noise(0.02, readout=0.02)
ONE = {"max_gates": [2]}
FOLDS = StratifiedKFold(2)


def line(n_qubits):
    edges = [[q + a, q + 1 - a] for q in range(n_qubits - 1) for a in (0, 1)]
    return GenericBackendV2(n_qubits, coupling_map=edges, seed=0)


@pytest.fixture(scope="module")
def default():
    X, y, _ = blobs(60, 5)
    return HelstromClassifierCV(device=NOISE, shots=31, max_qubits=3, cv=2).fit(X, y), X, y


def test_a_finalists_score_is_the_cross_validated_accuracy_of_its_shots(default):
    search, X, y = default
    model, expected = AerHelstromClassifier(**search.best_params_, device=NOISE, random_state=0), []
    for train, test in FOLDS.split(X, y):
        chances = model.fit(X[train], y[train]).vote_probabilities(X[test])
        right = binom.sf(15, 31, chances[np.arange(len(test)), y[test]])
        expected.append(np.mean([right[y[test] == label].mean() for label in (0, 1)]))
    assert search.best_score_ == pytest.approx(np.mean(expected))
    assert search.cv_results_["finalist"][search.best_index_]
    assert search.cv_results_["rank_test_score"][search.best_index_] == 1


def test_the_winner_is_the_fitted_simulated_classifier(default, tmp_path):
    search, X, y = default
    same = AerHelstromClassifier(**search.best_params_, device=NOISE, shots=31, random_state=0)
    np.testing.assert_array_equal(search.predict_proba(X), same.fit(X, y).predict_proba(X))
    save_model(search, tmp_path / "model")
    with pytest.raises(ValueError, match="Pass it again"):
        load_model(tmp_path / "model")
    loaded = load_model(tmp_path / "model", device=NOISE)
    assert (loaded.device, loaded.shots, loaded.best_params_) == (NOISE, 31, search.best_params_)
    np.testing.assert_array_equal(loaded.predict_proba(X), search.predict_proba(X))


def test_every_setting_is_varied_within_the_qubits(default):
    results = default[0].cv_results_
    for name in ("standardize", "rescale", "n_components", "margin", "max_gates"):
        assert len(set(results[f"param_{name}"])) > 1
    assert set(results["n_qubits"]) == {2, 3}
    assert default[0].best_estimator_.resources().qubits <= 3
    assert all(results["params"].count(params) == 1 for params in results["params"])


def test_noise_changes_the_winner():
    X = np.random.default_rng(0).uniform(-1, 1, (90, 3))
    X[:, 2] = X[:, 0] * X[:, 1]
    y = (np.linalg.norm(X[:, :2], axis=1) < 0.8) ^ (X[:, 0] > 0.6)
    grid = [{"max_gates": [64], "n_copies": [2]}, {"max_gates": [1]}]
    ideal = HelstromClassifierCV(grid, shots=1024, cv=FOLDS).fit(X, y)
    noisy = HelstromClassifierCV(grid, device=depolarizing_noise(0.2), cv=FOLDS).fit(X, y)
    assert (ideal.best_params_["max_gates"], noisy.best_params_["max_gates"]) == (64, 1)
    assert noisy.cv_results_["finalist"].tolist() == [False, True]
    assert (ideal.best_estimator_.device, noisy.best_estimator_.shots) == (None, 1024)


@pytest.mark.parametrize(
    "point",
    [
        {"measurement": "pretty-good", "max_gates": 4},
        {"measurement": "pretty-good", "max_gates": None},
        {"measurement": "margin", "max_gates": None},
        {"measurement": "margin", "max_gates": 4},
    ],
)
def test_a_forecast_without_noise_is_close_to_the_simulation(point):
    X, y, _ = blobs(60, 3, 3)
    grid = [{name: [value] for name, value in point.items()}] * 2
    results = HelstromClassifierCV(grid, shots=25, cv=FOLDS).fit(X, y).cv_results_
    assert results["finalist"][0]
    first, second = results["mean_test_score"]
    assert first == pytest.approx(second, abs=0.03 if point["max_gates"] else 1e-6)
    assert first > 0.5


def test_a_forecast_adds_up_the_error_rates_of_the_noisy_stages():
    noise, state = depolarizing_noise(0.04, one_qubit=0, readout=0.1), np.eye(4)[:1]
    # A depolarising chance p on two qubits is an average infidelity of 3p/4.
    for stages, errors in [
        (["preparation"], 2 * 0.03),
        (["measurement"], 5 * 0.03),
        (["readout"], 4 * 0.1),
    ]:
        registers = Registers.on(Device(noise, noisy_stages=stages), 4, 2, state)
        assert Forecast.of(registers, 4).survival(5) == pytest.approx(np.exp(-errors))


def test_a_sampler_gets_no_job_and_its_backend_stands_in(monkeypatch):
    X, y, _ = blobs(30, 3)
    backend = line(3)
    sampler = SamplerV2.from_backend(backend)
    monkeypatch.setattr(sampler, "run", lambda *_, **__: pytest.fail("a job was sent"))
    search = HelstromClassifierCV(ONE, device=sampler, shots=5, cv=FOLDS).fit(X, y)
    assert search.best_estimator_.device is sampler
    on_backend = HelstromClassifierCV(ONE, device=backend, shots=5, cv=FOLDS).fit(X, y)
    ideal = HelstromClassifierCV(ONE, shots=5, cv=FOLDS).fit(X, y)
    assert abs(search.best_score_ - on_backend.best_score_) < 1e-4
    assert abs(search.best_score_ - ideal.best_score_) > 1e-3


def test_candidates_must_fit_the_device():
    X, y, _ = blobs(30, 3)
    search = HelstromClassifierCV({"n_copies": [1, 2], **ONE}, device=line(3), cv=FOLDS)
    assert search.fit(X, y).cv_results_["param_n_copies"] == [1]
    with pytest.raises(ValueError, match="needs 4 qubits, and the device has 3"):
        search.set_params(param_grid={"n_copies": [2, 3]}).fit(X, y)


def test_many_classes_sparse_rows_weights_and_priors_by_label():
    y = np.repeat(list("abcdef"), 8)
    X = np.repeat(np.vstack([np.eye(3), -np.eye(3)]), 8, axis=0)
    X += np.random.default_rng(0).normal(scale=0.05, size=X.shape)
    priors = dict.fromkeys("abcdef", 1 / 6)
    search = HelstromClassifierCV({"margin": [0.03]}, shots=4096, priors=priors, scoring="accuracy")
    search.fit(csr_array(X), y, sample_weight=(y != "c") * (1 + np.arange(48) % 2))
    assert search.cv_results_["n_qubits"].tolist() == [3]
    assert search.best_score_ > 0.9
    np.testing.assert_array_equal(search.predict(X)[y != "c"], y[y != "c"])
    assert clone(search).fit(X, y, sample_weight=y == "a").predict(X[-2:]).tolist() == ["a", "a"]


def test_a_users_scorer_sees_the_shots():
    X, y, _ = blobs(60, 2)
    search = HelstromClassifierCV(ONE, shots=1, cv=FOLDS)
    expected = search.fit(X, y).best_score_
    sampled = search.set_params(scoring="balanced_accuracy").fit(X, y).best_score_
    assert sampled == pytest.approx(expected, abs=0.06)
    assert search.set_params(shots=1001).fit(X, y).best_score_ > expected + 0.1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"shots": 0}, "shots must be"),
        ({"device": "torino"}, "device must be"),
        ({"shots": 8, "param_grid": {"fit_shots": [100]}}, "a search for circuits can vary"),
        ({"param_grid": {"max_gates": [4]}}, "'max_gates', which is no parameter"),
        ({"shots": 8, "max_qubits": 1}, "needs 2 qubits"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        HelstromClassifierCV(**params).fit(*blobs(20, 2)[:2])


def test_merging_equal_rows_does_not_let_the_ridge_flatten_the_table():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(1000, 3))
    parity = X.sum(axis=1) % 2
    y = parity ^ (rng.random(1000) < 0.25)
    search = HelstromClassifierCV({"n_copies": [2]}, shots=1024, cv=2).fit(X, y)
    np.testing.assert_array_equal(search.predict(X), parity)
