"""No score may come from rows that anything has learned from, on any path of the search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import accuracy_score, make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, StratifiedKFold

from hqc_qiskit import (
    HelstromClassifier,
    HelstromClassifierCV,
    depolarizing_noise,
    leave_one_out_decision,
)
from tests.oracle import blobs

SCALED = {"standardize": ["whiten", True], "n_components": [None, 3]}
FEW_QUBITS = {"max_qubits": 2, "cv": 2}
PATHS = {
    "default": {},
    "two rounds": {"max_rows": 40},
    "scorer": {"scoring": "roc_auc", "max_qubits": 13},
    "grid": {"param_grid": SCALED},
    "leave-one-out": {"param_grid": SCALED | {"measurement": ["ridge"]}, "cv": LeaveOneOut()},
    "splitter": {"param_grid": SCALED, "cv": KFold(4, shuffle=True, random_state=0)},
    "shots": {"shots": 1024, **FEW_QUBITS},
    "device": {"device": depolarizing_noise(0.001), **FEW_QUBITS},
}


def noise(kind):
    X = np.random.default_rng(0).normal(size=(100, 60))
    if kind == "equal rows":
        return np.tile(X, (2, 1)), np.arange(200) % 2
    return X, np.arange(100) % (5 if kind == "unequal classes" else 2) == 0


def means(search):
    return search.cv_results_["mean_test_score"]


@pytest.mark.parametrize("kind", ["plain", "unequal classes", "equal rows"])
@pytest.mark.parametrize("path", PATHS)
def test_noise_scores_as_chance(path, kind):
    scores = means(HelstromClassifierCV(**PATHS[path]).fit(*noise(kind)))
    assert scores.mean() == pytest.approx(0.5, abs=0.1)
    assert scores.max() < 0.7


@pytest.mark.parametrize("kind", ["unequal classes", "equal rows"])
@pytest.mark.parametrize("measurement", ["helstrom", "pretty-good", "ridge"])
def test_left_out_decisions_on_noise_are_chance(measurement, kind):
    X, y = noise(kind)
    model = HelstromClassifier(2, standardize="whiten", measurement=measurement)
    # A row's absence moves a regression's intercept against it, also when really refitting.
    least = 0.1 if measurement == "ridge" else 0.33
    assert least < roc_auc_score(y, leave_one_out_decision(model, X, y)) < 0.67


@pytest.mark.parametrize("params", [{}, {"cv": 3}, {"max_rows": 20}, {"shots": 64, **FEW_QUBITS}])
def test_repeated_rows_count_as_weights(params):
    X, y, _ = blobs(40, 3)
    counts = 1 + np.arange(40) % 3
    again = np.concatenate([np.flatnonzero(counts > n) for n in range(3)])
    weighted = HelstromClassifierCV(**params).fit(X, y, counts)
    repeated = HelstromClassifierCV(**params).fit(X[again], y[again])
    assert_allclose(means(repeated), means(weighted), atol=1e-3)
    assert repeated.best_index_ == weighted.best_index_


def test_the_score_weighs_classes_by_the_priors():
    X, y, _ = blobs(120, 2)
    grid = {"measurement": ["ridge"], "priors": [[0.5, 0.5], [0.05, 0.95], [0.95, 0.05]]}
    for shots, changes in [(None, {}), (256, {"measurement": ["margin"], "max_gates": [1]})]:
        for index in (1, 2):
            search = HelstromClassifierCV(grid | changes, priors=grid["priors"][index], shots=shots)
            assert search.fit(X, y).best_index_ == index


def test_priors_raise_the_recall_on_real_data(pmlb):
    X, y = pmlb("saheart")
    search = HelstromClassifierCV(priors=[0.1, 0.9]).fit(X[::2], y[::2])
    assert search.predict(X[1::2][y[1::2] == 1]).mean() > 0.9


def test_rare_far_out_classes_do_not_merge():
    rng, centres = np.random.default_rng(0), np.array([[0, 0], [60, 0], [90, 0]])
    y = np.repeat([0, 1, 2], [500, 6, 6])
    search = HelstromClassifierCV().fit(centres[y] + rng.normal(size=(512, 2)), y)
    assert search.predict(centres).tolist() == [0, 1, 2]


@pytest.mark.parametrize("routing", [None, True, False])
def test_weights_reach_the_scorer_as_in_grid_search(routing):
    (X, y, _), weights, grid = blobs(60, 2), 1.0 + np.arange(60) % 7, {"n_copies": [1, 2]}
    with config_context(enable_metadata_routing=routing is not None):
        scorer, model = make_scorer(accuracy_score), HelstromClassifier()
        if routing is not None:
            with pytest.raises(UnsetMetadataPassedError):
                HelstromClassifierCV(grid, scoring=scorer).fit(X, y, weights)
            scorer.set_score_request(sample_weight=routing)
            model.set_fit_request(sample_weight=True)
        ours = HelstromClassifierCV(grid, scoring=scorer, cv=3).fit(X, y, weights)
        theirs = GridSearchCV(model, grid, scoring=scorer, cv=3).fit(X, y, sample_weight=weights)
    assert_allclose(means(ours), means(theirs))


def test_a_callable_gets_weights_only_if_it_takes_them():
    (X, y, _), weights = blobs(30, 2), np.arange(30.0)
    search = HelstromClassifierCV({}, cv=[(range(20), range(20, 30))])
    search.set_params(scoring=lambda model, X, y, sample_weight: sample_weight.sum())
    assert search.fit(X, y, weights).best_score_ == weights[20:].sum()
    search.set_params(scoring=lambda model, X, y: len(y))
    assert search.fit(X, y, weights).best_score_ == 10


@pytest.mark.parametrize("cv", [StratifiedKFold(5), 5])
@pytest.mark.parametrize("n_bits", [2, 5])
def test_unshuffled_folds_of_few_distinct_rows_still_train(cv, n_bits):
    X = np.random.default_rng(0).integers(2, size=(500, n_bits))
    search = HelstromClassifierCV(cv=cv).fit(X, y := X[:, :3].sum(axis=1) % 2)
    assert search.score(X, y) == 1
    assert n_bits == 2 or search.best_score_ > 0.7


def test_a_global_phase_does_not_make_a_state_new():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    states = rng.normal(size=(40, 8)) + 1j * rng.normal(size=(40, 8))
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    same, turned = (np.vstack([states, phase * states]) for phase in (1, np.exp(0.7j)))
    search, model = (
        HelstromClassifierCV(encoding="precomputed"),
        HelstromClassifier(4, encoding="precomputed"),
    )
    assert search.fit(turned, y).best_score_ == pytest.approx(search.fit(same, y).best_score_)
    assert_allclose(*(leave_one_out_decision(model, X, y) for X in (same, turned)), atol=1e-6)


def test_classes_of_one_distinct_row_are_all_learned():
    y = np.arange(100) % 10
    assert HelstromClassifierCV().fit(y[:, None], y).score(y[:, None], y) == 1
