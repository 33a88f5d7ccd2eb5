import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    cross_val_predict,
)

from hqc_qiskit import HelstromClassifier, HelstromClassifierCV
from tests.oracle import blobs

GRID = {"n_copies": [1, 3], "rescale": [0.3, 0.8], "standardize": [False]}


def means(search):
    return search.cv_results_["mean_test_score"]


def refitted(search, X, y, cv, method):
    models = [HelstromClassifier(**params) for params in search.cv_results_["params"]]
    return [cross_val_predict(model, X, y, cv=cv, method=method) for model in models]


@pytest.mark.parametrize(("cv", "n_classes"), [(None, 2), (LeaveOneOut(), 2), (LeaveOneOut(), 3)])
def test_leave_one_out_scores_match_refitting(cv, n_classes):
    X, y, _ = blobs(24, 2, n_classes)
    search = HelstromClassifierCV(GRID, scoring="balanced_accuracy", cv=cv).fit(X, y)
    answers = refitted(search, X, y, LeaveOneOut(), "predict")
    np.testing.assert_allclose(means(search), [balanced_accuracy_score(y, a) for a in answers])
    assert search.cv_method_ == ("leave-one-out" if n_classes == 2 else "folds")


def test_default_score_follows_its_formula():
    X, y, _ = blobs(24, 2)
    search = HelstromClassifierCV(GRID).fit(X, y)
    margins = np.array(refitted(search, X, y, LeaveOneOut(), "decision_function")) * (2 * y - 1)
    weights = 0.5 / np.bincount(y)[y]
    widths = np.abs(margins) @ weights
    expected = norm.cdf(margins / widths[:, None]) @ weights
    np.testing.assert_allclose(means(search), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("scoring", "n_classes"),
    [
        ("roc_auc", 2),
        ("neg_log_loss", 2),
        ("f1_macro", 3),
        ("neg_log_loss", 3),
        (lambda model, X, y: np.mean(X[:, 0] * (model.predict(X) == y)), 2),
    ],
)
def test_folds_match_grid_search(scoring, n_classes):
    X, y, new = blobs(45, 3, n_classes)
    y = np.array(["c", "a", "b"])[y]
    grid = [
        {"n_copies": [1, 2], "rescale": [0.5, 1.0], "priors": ["uniform", "empirical"]},
        {"standardize": ["whiten"], "encoding": ["amplitude"]},
        {"n_copies": [2], "max_rank": [4], "random_state": [0]},
    ]
    ours = HelstromClassifierCV(grid, scoring=scoring, cv=3).fit(X, y)
    theirs = GridSearchCV(HelstromClassifier(), grid, scoring=scoring, cv=3).fit(X, y)
    for column in ("split2_test_score", "mean_test_score", "std_test_score"):
        np.testing.assert_allclose(ours.cv_results_[column], theirs.cv_results_[column], atol=1e-9)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    winner = HelstromClassifier(**ours.best_params_).fit(X, y)
    np.testing.assert_array_equal(ours.predict_proba(new), winner.predict_proba(new))


def test_groups_reach_the_splitter():
    X, y, _ = blobs(40, 2)
    groups, settings = np.arange(40) // 10, {"scoring": "neg_log_loss", "cv": GroupKFold(4)}
    ours = HelstromClassifierCV(GRID, **settings).fit(X, y, groups=groups)
    theirs = GridSearchCV(HelstromClassifier(), GRID, **settings).fit(X, y, groups=groups)
    np.testing.assert_allclose(means(ours), means(theirs))


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
def test_folds_that_lack_a_class_are_scored_together():
    X, y, _ = blobs(30, 2, 3)
    X, y = X[np.argsort(y)], np.sort(y)
    search = HelstromClassifierCV(GRID, scoring="accuracy", cv=KFold(3)).fit(X, y)
    answers = refitted(search, X, y, KFold(3), "predict")
    np.testing.assert_allclose(means(search), [np.mean(y == a) for a in answers])


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_weights_count_as_repeated_rows(scoring):
    X, y, _ = blobs(40, 2)
    counts, groups = np.arange(40) % 4, np.arange(40) // 20
    search = HelstromClassifierCV(GRID, scoring=scoring, cv=GroupKFold(2))
    expected = means(search.fit(X.repeat(counts, 0), y.repeat(counts), None, groups.repeat(counts)))
    np.testing.assert_allclose(means(search.fit(X, y, counts, groups)), expected)


def test_only_many_different_weights_rule_out_the_shortcut():
    X, y, _ = blobs(20, 2)
    search = HelstromClassifierCV(GRID)
    assert search.fit(X, y, np.full(20, 3.0)).cv_method_ == "leave-one-out"
    assert search.fit(X, y, np.arange(20.0)).cv_method_ == "folds"


@pytest.mark.parametrize("y", [[0, 0, 0, 0, 1], [0, 0, 1, 1, 2], [0, 1, 2, 3, 4], [0, 1]])
def test_tiny_classes(y):
    X = np.column_stack([y, np.arange(len(y)) / 10])
    search = HelstromClassifierCV({"n_copies": [4, 8]}).fit(X, y)
    assert search.predict(X).tolist() == y
    assert np.isfinite(means(search)).all() == (len(set(y)) < len(y))


def test_a_tie_goes_to_the_fewest_qubits():
    search = HelstromClassifierCV({"n_copies": [4, 2, 3]}, scoring=lambda *_: 1.0)
    assert search.fit(*blobs(20, 2)[:2]).best_params_ == {"n_copies": 2}


def test_processes_and_progress_change_nothing(capsys):
    X, y, _ = blobs(30, 2, 3)
    quiet = HelstromClassifierCV(GRID).fit(X, y)
    assert capsys.readouterr() == ("", "")
    loud = HelstromClassifierCV(GRID, n_jobs=2, verbose=True).fit(X, y)
    assert "Trying candidates: 0 of 4" in capsys.readouterr().err
    np.testing.assert_allclose(means(loud), means(quiet), atol=1e-12)


def test_data_frames():
    X, y, _ = blobs(30, 2)
    frame = pd.DataFrame(X, columns=["a", "b"], index=np.arange(30)[::-1])
    search = HelstromClassifierCV(GRID, cv=3).fit(frame, pd.Series(y, index=frame.index))
    np.testing.assert_allclose(means(search), means(HelstromClassifierCV(GRID, cv=3).fit(X, y)))
    assert pd.DataFrame(search.cv_results_)["param_n_copies"].tolist() == [1, 1, 3, 3]
    with pytest.raises(ValueError, match="feature names"):
        search.predict(frame[["b", "a"]])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"param_grid": {"copies": [1]}}, "'copies', which is no parameter"),
        ({"param_grid": {"n_copies": [1, 0]}}, "n_copies must be"),
        ({"param_grid": []}, "empty"),
        ({"scoring": ["accuracy", "f1"]}, "one scorer's name"),
        ({"scoring": "acuracy"}, "not a valid scoring value"),
        ({"scoring": lambda *_: np.nan, "param_grid": GRID}, "NaN for every candidate"),
        ({"max_qubits": 1}, "needs 2 qubits"),
        ({"max_rows": 0}, "max_rows must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"cv": []}, "no split"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        HelstromClassifierCV(**params).fit(*blobs(20, 2)[:2])


def test_groups_are_not_ignored():
    with pytest.raises(ValueError, match="groups need a splitter"):
        HelstromClassifierCV().fit(*blobs(20, 2)[:2], groups=np.arange(20))


def test_the_untuned_classifier_is_a_finalist_on_ideal_gates():
    results = HelstromClassifierCV(shots=64).fit(*blobs(40, 2)[:2]).cv_results_
    assert results["params"][-1]["max_gates"] is None
    assert results["finalist"][-1]
