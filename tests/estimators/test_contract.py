import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hqc_qiskit import (
    AerHelstromClassifier,
    Device,
    HelstromClassifier,
    QuantumNearestMeanClassifier,
    depolarizing_noise,
)
from tests.oracle import blobs

X, Y, ROWS = blobs(60, 2)
models = pytest.mark.parametrize(
    "model",
    [
        HelstromClassifier(2),
        QuantumNearestMeanClassifier(2),
        AerHelstromClassifier(2, random_state=0),
        AerHelstromClassifier(device=Device(depolarizing_noise(0.01)), random_state=0),
    ],
    ids=["exact", "nearest mean", "ideal", "noisy"],
)


@parametrize_with_checks(
    [
        HelstromClassifier(),
        HelstromClassifier(2, solver="gram"),
        HelstromClassifier(measurement="helstrom"),
        HelstromClassifier(2, measurement="ridge"),
        QuantumNearestMeanClassifier(),
        AerHelstromClassifier(),
        AerHelstromClassifier(shots=None),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@models
def test_strings_frames_float32_read_only_and_pickle(model):
    narrow = X.astype(np.float32)
    narrow.flags.writeable = False
    expected = clone(model).fit(narrow.astype(float), Y).predict(narrow.astype(float))
    names = np.array(["né", "oui"])
    assert_array_equal(clone(model).fit(narrow, names[Y]).predict(narrow), names[expected])
    table = pd.DataFrame(narrow, columns=["a", "b"])
    fitted = clone(model).fit(table, pd.Series(names[Y]))
    assert_array_equal(fitted.predict(table), names[expected])
    assert_allclose(
        pickle.loads(pickle.dumps(fitted)).decision_function(table), fitted.decision_function(table)
    )
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(table[["b", "a"]])


@models
def test_pipeline_in_a_parallel_grid_search(model):
    pipeline = make_pipeline(MinMaxScaler(), model)
    grid = {f"{pipeline.steps[1][0]}__rescale": [0.5, 1.0]}
    serial, parallel = (
        GridSearchCV(pipeline, grid, cv=2, n_jobs=jobs, error_score="raise").fit(X, Y)
        for jobs in (1, 2)
    )
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in (serial, parallel)))


@pytest.mark.parametrize("kind", [HelstromClassifier, AerHelstromClassifier])
@pytest.mark.parametrize(
    ("params", "data", "cause"),
    [
        ({}, (np.where(X > 1, np.nan, X), Y), "NaN"),
        ({}, (np.where(X > 1, np.inf, X), Y), "infinity"),
        ({}, (X, 0 * Y), "one class"),
        ({}, (X, X[:, 0]), "continuous"),
        ({}, (X, np.array(["a", None] * 30)), "missing values"),
        ({}, (X, Y, Y - 0.5), "negative"),
        ({"n_copies": 0}, (X, Y), "n_copies"),
        ({"n_copies": 1.5}, (X, Y), "n_copies"),
        ({"rescale": np.nan}, (X, Y), "rescale"),
        ({"encoding": "stereo"}, (X, Y), "'stereographic'"),
        ({"standardize": "no"}, (X, Y), "standardize"),
        ({"priors": [0.5, 0.6]}, (X, Y), "sum to 1"),
        ({"priors": "equal"}, (X, Y), "priors"),
        ({"measurement": "helstrom"}, (X, np.arange(60) % 3), "3 classes"),
        ({"null_space": "positive"}, (X, np.arange(60) % 3), "null_space"),
        ({"random_state": -1}, (X, Y), "random_state"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_stale_model(kind, params, data, cause):
    model = kind().fit(X, Y).set_params(**params)
    with pytest.raises(ValueError, match=cause):
        model.fit(*data)
    with pytest.raises(NotFittedError):
        model.predict(ROWS)


@pytest.mark.parametrize("kind", [int, np.int64, np.random.RandomState, np.random.default_rng])
def test_every_kind_of_random_state_repeats(kind):
    first, second = (
        AerHelstromClassifier(random_state=kind(1)).fit(X, Y).predict_proba(ROWS) for _ in range(2)
    )
    assert_array_equal(first, second)
