import numpy as np
import pytest
from sklearn.datasets import make_circles

from hqc_qiskit import (
    AerHelstromClassifier,
    HelstromClassifier,
    HelstromClassifierCV,
    load_model,
    save_model,
)
from hqc_qiskit.estimators.tuning.exact_plan import ExactPlan
from hqc_qiskit.estimators.tuning.scales import feature_scales
from hqc_qiskit.estimators.tuning.splits import Splitter, sample_rows
from hqc_qiskit.maths.centroids.training_set import TrainingSet
from tests.oracle import blobs


def circles_in_noise(n_rows):
    """Two features that matter, neither by its mean, and six that do not."""
    X, y = make_circles(n_rows, noise=0.1, factor=0.4, random_state=0)
    return np.column_stack([X, np.random.default_rng(0).normal(size=(n_rows, 6))]), y


def most_copies(n_rows, n_features):
    data = TrainingSet(*blobs(n_rows, n_features)[:2], None, 2)
    plan = ExactPlan(Splitter(data, None, None, (), ()), None, None, "uniform", None)
    return max(params["n_copies"] for params in plan.start())


def test_scales_find_the_features_that_matter():
    X, y = circles_in_noise(150)
    scales = feature_scales(TrainingSet(np.column_stack([X, np.ones(150)]), y, None, 2))
    assert scales[:2].min() > 2 * scales[2:8].max()
    assert scales[8] == 1
    assert np.mean(scales**2) == pytest.approx(1)


def test_the_default_search_beats_equal_scales_and_can_be_saved(tmp_path):
    X, y = circles_in_noise(400)
    search = HelstromClassifierCV().fit(X[:120], y[:120])
    equal = HelstromClassifierCV({"n_copies": [1, 2, 4, 8]}).fit(X[:120], y[:120])
    assert search.score(X[120:], y[120:]) > max(0.9, equal.score(X[120:], y[120:]) + 0.05)
    save_model(search, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert loaded.best_params_ == search.best_params_
    np.testing.assert_array_equal(loaded.decision_function(X), search.decision_function(X))


@pytest.mark.parametrize(("n_rows", "docked"), [(80, 0.01), (25, 0.02)])
def test_learned_scales_are_docked(n_rows, docked):
    X, y, _ = blobs(n_rows, 2)
    default = HelstromClassifierCV().fit(X, y).cv_results_
    same = [{name: [value] for name, value in params.items()} for params in default["params"]]
    plain = HelstromClassifierCV(same).fit(X, y).cv_results_
    learned = np.array([np.ndim(rescale) for rescale in default["param_rescale"]])
    assert learned.sum() == 10
    np.testing.assert_allclose(
        default["mean_test_score"], plain["mean_test_score"] - learned * docked
    )


@pytest.mark.parametrize(("n_classes", "budget", "copies"), [(2, 6, {1, 2, 3}), (3, 5, {1})])
def test_the_winner_runs_within_the_qubit_budget(n_classes, budget, copies):
    X, y, new = blobs(40, 2, n_classes)
    search = HelstromClassifierCV(max_qubits=budget, priors="empirical").fit(X, y)
    assert set(search.cv_results_["param_n_copies"]) == copies
    assert search.best_estimator_.priors == "empirical"
    simulated = AerHelstromClassifier(**search.best_params_, shots=None).fit(X, y)
    assert simulated.circuit(new[0]).num_qubits <= budget
    np.testing.assert_allclose(simulated.predict_proba(new), search.predict_proba(new), atol=1e-7)


def test_copies_shrink_with_the_cost_of_the_final_fit():
    assert most_copies(200, 10) == 32
    assert most_copies(19_000, 10) == 4


def test_the_grid_fits_in_the_memory_limit(monkeypatch):
    monkeypatch.setenv("HQC_QISKIT_MEMORY_GB", "0.002")
    X, y, _ = blobs(400, 5)
    with pytest.raises(MemoryError):
        HelstromClassifier(8).fit(X, y)
    search = HelstromClassifierCV(max_rows=50).fit(X, y)
    assert max(search.cv_results_["param_n_copies"]) == 4
    assert search.n_search_rows_ == 50
    whole = HelstromClassifier(**search.best_params_).fit(X, y)
    np.testing.assert_array_equal(search.decision_function(X), whole.decision_function(X))


def test_the_sample_keeps_rare_classes():
    labels = np.repeat([0, 1, 2], [9_000, 997, 3])
    rows = sample_rows(TrainingSet(np.zeros((10_000, 1)), labels, None, 3), 1000)
    assert np.bincount(labels[rows]).tolist() == [900, 100, 3]
    assert rows[:900].max() > 8_000
