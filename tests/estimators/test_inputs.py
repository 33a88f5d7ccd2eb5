"""Sparse rows, priors by label, and classes that sample weights leave empty."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import hqc_qiskit as hq
from tests.oracle import blobs

MODELS = {
    "symmetric": hq.HelstromClassifier(2, solver="symmetric"),
    "gram": hq.HelstromClassifier(2, solver="gram"),
    "margin": hq.HelstromClassifier(measurement="margin"),
    "nearest mean": hq.QuantumNearestMeanClassifier(),
    "simulated": hq.AerHelstromClassifier(random_state=0),
    "noisy": hq.AerHelstromClassifier(device=hq.depolarizing_noise(0.01), random_state=0),
    "search": hq.HelstromClassifierCV({"n_copies": [1, 2]}),
}
models = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@models
def test_sparse_rows_give_what_dense_ones_do(model):
    X, y, rows = blobs(40, 3)
    X[X < 0], rows[rows < 0] = 0, 0
    expected = clone(model).fit(X, y).decision_function(rows)
    fitted = clone(model).fit(scipy.sparse.csc_matrix(X), y)
    assert_allclose(fitted.decision_function(scipy.sparse.coo_array(rows)), expected, atol=1e-9)


def test_a_one_hot_column_in_a_pipeline():
    table = pd.DataFrame({"town": [f"town {k % 20}" for k in range(100)], "size": np.arange(100.0)})
    columns = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    assert scipy.sparse.issparse(columns.fit_transform(table))
    y = np.arange(100) % 2
    assert make_pipeline(columns, hq.HelstromClassifier()).fit(table, y).score(table, y) == 1


def test_sparse_rows_are_never_dense_all_at_once():
    X = scipy.sparse.random_array((100_000, 150), density=0.01, rng=0, format="csr")
    tracemalloc.start()
    # Each thread holds blocks of its own, so the peak would depend on the machine.
    with threadpool_limits(1):
        hq.HelstromClassifier().fit(X, np.arange(100_000) % 2).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 150 * 8 / 2


@pytest.mark.parametrize("name", ["gram", "simulated", "search"])
def test_priors_by_label(name):
    X, y, rows = blobs(40, 2)
    labels, model = np.array(["well", "ill"])[y], clone(MODELS[name])
    expected = model.set_params(priors=[0.7, 0.3]).fit(X, labels).predict_proba(rows)
    for priors in ({"well": 0.3, "ill": 0.7}, pd.Series({"well": 0.3, "ill": 0.7})):
        assert_allclose(
            model.set_params(priors=priors).fit(X, labels).predict_proba(rows), expected
        )
    with pytest.raises(ValueError, match=r"priors names \['well', 'sick'\].*'ill', 'well'"):
        model.set_params(priors={"well": 0.3, "sick": 0.7}).fit(X, labels)


@models
@pytest.mark.parametrize("kept", [[0, 2], [1]])
def test_a_class_without_weight_keeps_its_column_and_is_never_predicted(model, kept, tmp_path):
    X, y, rows = blobs(40, 2, 3)
    weights = np.isin(y, kept)
    fitted = clone(model).fit(X, y, weights)
    assert_array_equal(fitted.classes_, [0, 1, 2])
    assert_array_equal(fitted.decision_function(rows).argmax(axis=1), fitted.predict(rows))
    expected = clone(model).fit(X[weights], y[weights]).predict(rows) if len(kept) > 1 else 1
    assert_array_equal(fitted.predict(rows), expected)
    if hasattr(fitted, "predict_proba"):
        assert_allclose(fitted.predict_proba(rows)[:, kept].sum(axis=1), 1)
    hq.save_model(fitted, tmp_path / "model")
    loaded = hq.load_model(tmp_path / "model", device=getattr(model, "device", None))
    assert_allclose(loaded.decision_function(rows), fitted.decision_function(rows))


@pytest.mark.parametrize("sizes", [[100, 3], [50, 50, 3]])
def test_bagging_with_a_rare_class(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(0).normal(6 * np.c_[y, y % 2], 1)
    bag = BaggingClassifier(hq.HelstromClassifier(2), 50, random_state=0).fit(X, y)
    assert any(not member.priors_.all() for member in bag.estimators_)
    decisions = bag.decision_function(X)
    assert_array_equal(decisions > 0 if len(sizes) == 2 else decisions.argmax(axis=1), y)
    assert bag.score(X, y) == 1
