import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, cross_val_score

from hqc_qiskit import HelstromClassifier, HelstromClassifierCV
from hqc_qiskit.estimators.tuning.margin_sizes import margin_copies
from hqc_qiskit.maths.centroids.training_set import TrainingSet


def nested_spheres(n_rows):
    """A sharp boundary through the bulk of the rows, which centroids place badly."""
    X = np.random.default_rng(0).normal(size=(n_rows, 6))
    return X, (X[:, :4] ** 2).sum(axis=1) + 2 * X[:, 4] * X[:, 5] > 3


@pytest.fixture(scope="module")
def search():
    X, y = nested_spheres(800)
    return HelstromClassifierCV(max_rows=80, cv=GroupKFold(2)).fit(X, y, groups=np.arange(800) % 2)


def test_the_margin_measurement_wins_on_many_rows(search):
    X, y = nested_spheres(2000)
    table = pd.DataFrame(search.cv_results_)
    first = table[~table.finalist].sort_values("rank_test_score").params.iloc[0]
    assert table[table.finalist].params.iloc[0] == first
    assert search.best_params_["measurement"] == "margin"
    assert search.n_search_rows_ == 80
    beaten = HelstromClassifier(**first).fit(X[:800], y[:800])
    assert search.score(X[800:], y[800:]) > beaten.score(X[800:], y[800:]) + 0.02


def test_finalists_get_the_balanced_accuracy_of_the_given_folds_on_more_rows(search):
    X, y = nested_spheres(800)
    expected = cross_val_score(
        HelstromClassifier(**search.best_params_),
        X,
        y,
        groups=np.arange(800) % 2,
        cv=GroupKFold(2),
        scoring="balanced_accuracy",
    )
    docked = 0.01 * np.ndim(search.best_params_["rescale"])
    assert search.best_score_ == pytest.approx(expected.mean() - docked)


@pytest.mark.parametrize(
    ("shape", "n_classes", "most"),
    [
        ((499, 2), 2, 0),
        ((500, 2), 2, 7),
        ((15_000, 10), 2, 2),
        ((4_000, 5), 2, 4),
        ((1_800, 19), 7, 1),
        ((5_000, 10), 100, 0),
        ((1_000, 100), 2, 0),
        ((10**6, 50), 2, 0),
    ],
)
def test_it_is_tried_only_where_it_can_pay(shape, n_classes, most):
    index = np.arange(shape[0])
    data = TrainingSet(np.broadcast_to(index[:, None], shape), index % n_classes, None, n_classes)
    assert margin_copies(data, 10_000) == list(range(1, most + 1))


def test_equal_rows_count_once():
    data = TrainingSet(np.arange(2000)[:, None] % 499, np.arange(2000) % 2, None, 2)
    assert margin_copies(data, None) == []
