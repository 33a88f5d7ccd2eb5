import numpy as np
import pandas as pd
import pytest
from qiskit.circuit.library import z_feature_map
from qiskit.quantum_info import Statevector
from sklearn.datasets import make_circles
from sklearn.model_selection import GroupKFold, cross_val_score

import hqc_qiskit as hq
from hqc_qiskit import HelstromClassifier, HelstromClassifierCV
from hqc_qiskit.estimators.tuning.holdout import Pool
from hqc_qiskit.maths.centroids import TrainingSet
from hqc_qiskit.maths.measurements.ridge import feature_factors
from tests.oracle import blobs, encode, scale


def circles_in_noise(n_rows):
    """Two features that matter, neither by its mean, and six that do not."""
    X, y = make_circles(n_rows, noise=0.1, factor=0.4, random_state=0)
    return np.column_stack([X, np.random.default_rng(0).normal(size=(n_rows, 6))]), y


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_factor_is_the_slope_of_the_decision_along_its_feature(n_classes):
    X, y, _ = blobs(30, 3, n_classes)
    x, weights = scale(X, y, X), 1 / np.bincount(y)[y]
    model = HelstromClassifier(2, measurement="ridge", alpha=1 / 30, encoding="precomputed")

    def states(rows):
        return np.array([encode(row, "stereographic") for row in rows])

    proba = model.fit(states(x), y).predict_proba
    slopes = [proba(states(x + step)) - proba(states(x - step)) for step in 1e-5 * np.eye(3)]
    squares = np.square(slopes).sum(axis=2) @ weights
    [found] = feature_factors(TrainingSet(X, y, None, n_classes), 1)
    np.testing.assert_allclose(found, np.sqrt(squares / squares.mean()), atol=1e-4)


def test_the_default_search_beats_equal_scales_and_can_be_saved(tmp_path):
    X, y = circles_in_noise(400)
    search = HelstromClassifierCV().fit(X[:120], y[:120])
    equal = HelstromClassifierCV({"n_copies": [1, 2, 4, 8]}).fit(X[:120], y[:120])
    assert search.score(X[120:], y[120:]) > max(0.9, equal.score(X[120:], y[120:]) + 0.05)
    hq.save_model(search, tmp_path / "model")
    loaded = hq.load_model(tmp_path / "model")
    assert loaded.best_params_ == search.best_params_
    np.testing.assert_array_equal(loaded.decision_function(X), search.decision_function(X))


def test_three_features_are_found_among_two_hundred():
    X, y = np.random.default_rng(0).normal(size=(650, 200)), np.arange(650) % 2
    X[:, :3] += 1.5 * y[:, None]
    assert HelstromClassifierCV().fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.85


def test_finalists_are_scored_on_more_rows():
    (X, y, _), folds = blobs(150, 1), {"groups": np.arange(150) % 2}
    search = HelstromClassifierCV(max_rows=50, cv=GroupKFold(2), scoring="neg_log_loss")
    table = pd.DataFrame(search.fit(X, y, **folds).cv_results_)
    first = table[~table.finalist].sort_values("rank_test_score").params.iloc[0]
    assert table[table.finalist].params.iloc[0] == first
    assert (search.n_search_rows_, table.finalist[search.best_index_]) == (150, True)
    winner = HelstromClassifier(**search.best_params_)
    expected = cross_val_score(winner, X, y, cv=GroupKFold(2), scoring="neg_log_loss", **folds)
    assert search.best_score_ == pytest.approx(expected.mean())


@pytest.mark.parametrize(("n_classes", "budget", "most"), [(2, 6, 3), (3, 5, 1)])
def test_the_winner_runs_within_the_qubit_budget(n_classes, budget, most):
    X, y, new = blobs(40, 2, n_classes)
    search = HelstromClassifierCV(max_qubits=budget, priors="empirical").fit(X, y)
    assert max(search.cv_results_["param_n_copies"]) == most
    assert search.best_estimator_.priors == "empirical"
    simulated = hq.AerHelstromClassifier(**search.best_params_, shots=None).fit(X, y)
    assert simulated.circuit(new[0]).num_qubits <= budget
    np.testing.assert_allclose(simulated.predict_proba(new), search.predict_proba(new), atol=1e-7)


def test_the_search_fits_in_the_memory_limit(monkeypatch):
    monkeypatch.setenv("HQC_QISKIT_MEMORY_GB", "0.003")
    X, y = circles_in_noise(500)
    with pytest.raises(MemoryError):
        HelstromClassifier(4, measurement="ridge").fit(X[:400], y[:400])
    search = HelstromClassifierCV(max_rows=None).fit(X[:400], y[:400])
    assert search.best_estimator_.max_rank < 400
    assert search.score(X[400:], y[400:]) > 0.9


def test_a_sample_keeps_rare_classes_and_the_classes_weights():
    labels = np.repeat([0, 1, 2], [9_000, 997, 3])
    sample = Pool.of(TrainingSet(np.arange(1e4)[:, None], labels, None, 3)).sample(1000)
    assert np.bincount(sample.data.labels).tolist() == [900, 100, 3]
    np.testing.assert_allclose(sample.data.class_totals(), [9_000, 997, 3])
    assert sample.origins[:900].max() > 8_000


@pytest.mark.parametrize("n_bits", [1, 2, 3, 5])
def test_a_few_rows_that_come_again_and_again_are_learned(n_bits):
    X = np.random.default_rng(0).integers(2, size=(300, n_bits))
    assert HelstromClassifierCV().fit(X, X.sum(axis=1) % 2).score(X, X.sum(axis=1) % 2) == 1


def real_states():
    X, y, _ = blobs(40, 4)
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


@pytest.mark.parametrize("circuits", [{}, {"shots": 64, "cv": 2, "max_qubits": 2}])
def test_the_default_search_runs_on_states_and_feature_maps(circuits):
    X, y = real_states()
    search = HelstromClassifierCV(encoding="precomputed", **circuits).fit(X, y)
    assert len(search.cv_results_["params"]) > 3
    np.testing.assert_allclose(search.predict_proba(-X), search.predict_proba(X), atol=1e-9)
    X, y = make_circles(80, noise=0.05, factor=0.3, random_state=0)
    mapped = HelstromClassifierCV(encoding=z_feature_map(2, reps=1), **circuits)
    assert mapped.fit(100 * X[:50], y[:50]).score(100 * X[50:], y[50:]) > 0.85
    assert mapped.best_estimator_.encoding is mapped.encoding


def test_the_default_search_runs_on_density_matrices():
    X, y = real_states()
    mixed = 0.8 * np.einsum("ri,rj->rij", X, X) + 0.05 * np.eye(4)
    search = HelstromClassifierCV(encoding="precomputed").fit(mixed, y)
    assert max(search.cv_results_["param_n_copies"]) == 4
    assert search.score(mixed, y) > 0.7


@pytest.mark.parametrize("model", [HelstromClassifierCV(), HelstromClassifier()])
def test_states_are_not_taken_for_a_table(model):
    X, y = real_states()
    vectors = list(map(Statevector, X))
    for rows in (vectors, pd.Series(vectors), list(1j * X), X[:, :, None] * X[:, None, :]):
        with pytest.raises(ValueError, match="encoding='precomputed'"):
            model.fit(rows, y)
    with pytest.raises(ValueError, match="encoding='precomputed'"):
        model.fit(2 * X, y).predict(vectors)


def test_rows_that_may_be_states_get_a_warning():
    with pytest.warns(UserWarning, match="encoding='precomputed'"):
        HelstromClassifierCV({}).fit(*real_states())
