import numpy as np
import pytest
from matplotlib.figure import Figure
from qiskit import QuantumCircuit
from qiskit.circuit.library import z_feature_map, zz_feature_map
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict, cross_val_score

from hqc_qiskit import (
    AerHelstromClassifier,
    HelstromClassifier,
    HelstromClassifierCV,
    TuningDisplay,
    depolarizing_noise,
    leave_one_out_decision,
    load_model,
    save_model,
)
from tests.oracle import blobs

STATES = {"encoding": ["precomputed"], "n_copies": [1, 2]}
SCORED = {"scoring": "neg_log_loss", "cv": 2}


def vectors(n_rows=16):
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 2
    X = rng.normal(size=(n_rows, 2)) + 1j * rng.normal(size=(n_rows, 2)) + 3 * np.eye(2)[y]
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def matrices():
    X, y = vectors()
    return 0.8 * np.einsum("ri,rj->rij", X, X.conj()) + 0.1 * np.eye(2), y


def circuits():
    """Rows of two shapes. The longer one meets more noise."""
    y, rows = np.arange(12) % 2, []
    for index, label in enumerate(y):
        rows.append(circuit := QuantumCircuit(2))
        circuit.ry(2.0 * label + index / 20, 0)
        for _ in range(5 * (index % 3 == 0)):
            circuit.cx(0, 1)
            circuit.rx(0.1, 0)
    return rows, y


@pytest.mark.parametrize("rows", [vectors, matrices, circuits])
def test_states_score_as_in_grid_search(rows):
    X, y = rows()
    ours = HelstromClassifierCV(STATES, **SCORED).fit(X, y)
    theirs = GridSearchCV(HelstromClassifier(), STATES, **SCORED).fit(X, y)
    for column in ("split0_test_score", "mean_test_score"):
        np.testing.assert_allclose(ours.cv_results_[column], theirs.cv_results_[column], atol=1e-7)
    assert ours.cv_results_["n_qubits"].tolist() == ([2, 4] if rows is circuits else [1, 2])
    method = HelstromClassifierCV(STATES).fit(X, y).cv_method_
    assert method == ("folds" if rows is matrices else "leave-one-out")


@pytest.mark.parametrize("rows", [vectors, matrices, circuits])
def test_finalists_run_the_rows_as_they_were_given(rows):
    (X, y), noise = rows(), depolarizing_noise(0.1)
    grid = {"encoding": ["precomputed"], "max_gates": [1]}
    search = HelstromClassifierCV(grid, device=noise, shots=1, cv=[(range(8), range(8, 12))])
    model = AerHelstromClassifier(**search.fit(X, y).best_params_, device=noise, random_state=0)
    chances = model.fit(X[:8], y[:8]).vote_probabilities(X[8:12])
    assert search.best_score_ == pytest.approx(chances[range(4), y[8:12]].mean())


@pytest.mark.parametrize("measurement", ["helstrom", "pretty-good"])
@pytest.mark.parametrize("encoding", ["precomputed", zz_feature_map(2)])
def test_leave_one_out_of_complex_states(encoding, measurement):
    X, y = vectors() if isinstance(encoding, str) else blobs(16, 2)[:2]
    model = HelstromClassifier(2, encoding=encoding, measurement=measurement)
    expected = cross_val_predict(model, X, y, cv=LeaveOneOut(), method="decision_function")
    np.testing.assert_allclose(leave_one_out_decision(model, X, y), expected, atol=1e-4)


def test_what_states_rule_out():
    with pytest.raises(ValueError, match="density matrices"):
        leave_one_out_decision(HelstromClassifier(encoding="precomputed"), *matrices())
    with pytest.raises(ValueError, match="either states or features"):
        HelstromClassifierCV({"encoding": ["precomputed", "amplitude"]}).fit(*vectors())


def test_the_search_chooses_among_feature_maps(tmp_path):
    X, y, new = blobs(24, 3)
    grid = {"encoding": [zz_feature_map(3), z_feature_map(3), "amplitude"], "n_copies": [1, 2]}
    ours = HelstromClassifierCV(grid, **SCORED).fit(X, y)
    models = [HelstromClassifier(**params) for params in ours.cv_results_["params"]]
    expected = [cross_val_score(model, X, y, **SCORED).mean() for model in models]
    scores = ours.cv_results_["mean_test_score"]
    np.testing.assert_allclose(scores, expected, atol=1e-7)
    assert ours.cv_results_["n_qubits"].tolist() == [3, 6, 3, 6, 2, 4]
    save_model(ours, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(new), ours.predict_proba(new))
    for search in (ours, loaded):
        display = TuningDisplay.from_estimator(search, ax=Figure().subplots())
        assert display.settings == ["encoding=map 1", "encoding=map 2", "encoding=amplitude"]
        np.testing.assert_array_equal(display.scores.ravel(), scores)


def test_a_long_feature_map_loses_on_a_noisy_device():
    X, y, _ = blobs(24, 2)
    short = z_feature_map(2, reps=1)
    long = short.copy()
    for _ in range(60):
        long.cx(0, 1)
        long.barrier()
    grid = {"encoding": [long, short], "rescale": [0.2]}
    search = HelstromClassifierCV(grid, device=depolarizing_noise(0.1), shots=64).fit(X, y)
    assert search.best_params_["encoding"] is short
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(0.5, abs=0.02)
