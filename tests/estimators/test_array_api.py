"""Fitting where the arrays lie. Each other library that is installed is tested too."""

import importlib
import pickle
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone

from hqc_qiskit import (
    AerHelstromClassifier,
    HelstromClassifier,
    HelstromClassifierCV,
    QuantumNearestMeanClassifier,
    cross_check,
    load_model,
    save_model,
    shot_sweep,
)
from hqc_qiskit.maths import linalg, memory, solvers
from hqc_qiskit.maths.linalg import to_host
from hqc_qiskit.maths.measurements import margin, newton, ridge
from tests.oracle import blobs


@pytest.fixture(params=["array_api_strict", "torch", "cupy"])
def send(request):
    """Moves an array to a device, from which NumPy cannot read it unasked."""
    xp = pytest.importorskip(request.param)
    device = {}
    if xp is array_api_strict:
        device = {"device": xp.Device("device1")}
    elif request.param == "torch" and xp.cuda.is_available():
        device = {"device": "cuda"}
    with config_context(array_api_dispatch=True):
        yield lambda values: xp.asarray(values, **device)


def assert_in_kind(result, like, expected, atol=1e-9):
    assert (type(result), result.device) == (type(like), like.device)
    assert to_host(result).dtype == expected.dtype
    assert_allclose(to_host(result), expected, rtol=0, atol=atol)


def assert_same_fit(send, model, X, y, rows, weights=None, atol=1e-9):
    expected = clone(model).fit(X, y, weights)
    model = clone(model).fit(send(X), send(y), None if weights is None else send(weights))
    there = send(rows)
    assert type(model._model.measurement.vectors) is type(there)
    for method in ("predict_proba", "decision_function", "predict", "encode"):
        assert_in_kind(getattr(model, method)(there), there, getattr(expected, method)(rows), atol)
    assert model.success_probability_ == pytest.approx(expected.success_probability_, abs=atol)
    assert (model.solver_, model.rank_) == (expected.solver_, expected.rank_)
    return model, expected


@pytest.mark.parametrize("solver", ["symmetric", "gram"])
@pytest.mark.parametrize(
    ("measurement", "n_classes"),
    [("helstrom", 2), ("pretty-good", 2), ("pretty-good", 3), ("margin", 2), ("margin", 3)],
)
@pytest.mark.parametrize("n_rows", [8, 60])
def test_every_solver_and_measurement(send, n_rows, measurement, n_classes, solver, tmp_path):
    X, y, rows = blobs(n_rows, 3, n_classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, n_rows)
    model = HelstromClassifier(2, solver=solver, measurement=measurement)
    model, expected = assert_same_fit(send, model, X, y, rows, weights, atol=1e-8)
    there = send(rows)
    assert_in_kind(model.effects(), there, expected.effects(), atol=1e-7)
    assert_in_kind(model.centroids(), there, expected.centroids())
    assert model.helstrom_bound_ == pytest.approx(expected.helstrom_bound_, abs=1e-6)
    if measurement == "helstrom":
        assert_in_kind(model.observable(), there, expected.observable())
        assert_in_kind(model.projectors().null, there, expected.projectors().null)
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert_array_equal(loaded.priors_, expected.priors_)
    assert_in_kind(model.predict_proba(there), there, loaded.predict_proba(rows), atol=1e-12)
    assert_in_kind(loaded.predict_proba(there), there, loaded.predict_proba(rows), atol=0)


@pytest.mark.parametrize(
    ("shape", "params"),
    [
        ((300, 10, 3), {"n_copies": 4}),
        ((300, 10, 2), {"n_copies": 1000}),
        ((300, 14, 3), {"n_copies": 2}),
        ((500, 14, 3), {"n_copies": 2}),
        ((300, 14, 3), {"n_copies": 2, "solver": "gram"}),
        ((300, 4, 2), {"n_copies": 4, "max_rank": 40, "random_state": 0}),
        ((50, 4, 2), {"standardize": "whiten", "encoding": "amplitude"}),
        ((50, 4, 2), {"standardize": "compress", "n_components": 3, "encoding": "informative"}),
        ((50, 4, 2), {"standardize": False, "null_space": "positive"}),
    ],
)
def test_larger_forms_and_scalings_in_several_blocks(send, shape, params, monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_DEVICE_BLOCK_NUMBERS", 2**13)
    monkeypatch.setattr(solvers, "_EXACT_BLOCK", 64)
    X, y, rows = blobs(*shape)
    rows[0] *= 1e200
    model, expected = assert_same_fit(send, HelstromClassifier(**params), X, y, rows)
    many = np.tile(rows, (100, 1))
    assert_in_kind(model.predict_proba(send(many)), send(rows), expected.predict_proba(many))
    save_model(model, tmp_path / "model")
    proba = load_model(tmp_path / "model").predict_proba(rows)
    assert_allclose(proba, expected.predict_proba(rows), atol=1e-9)


@pytest.mark.parametrize("solver", ["symmetric", "gram"])
@pytest.mark.parametrize("weights", [[1, 0, 1], [0, 1, 0]], ids=["two left", "one left"])
def test_classes_without_weight_and_rows_that_coincide(send, weights, solver):
    X, y, rows = blobs(30, 2, 3)
    model = HelstromClassifier(2, solver=solver)
    assert_same_fit(send, model, X, y, rows, np.array(weights, dtype=float)[y])
    assert_same_fit(send, model, np.ones_like(X), y % 2, rows)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_no_large_matrix_comes_to_the_host(send, n_classes, monkeypatch):
    sizes = []

    def spy(array):
        if not isinstance(array, np.ndarray):
            sizes.append(np.prod(array.shape))
        return to_host(array)

    for name in ("centroids", "solvers", "linalg"):
        monkeypatch.setattr(importlib.import_module(f"hqc_qiskit.maths.{name}"), "to_host", spy)
    X, y, rows = blobs(400, 10, n_classes)
    for n_copies in (2, 8):
        HelstromClassifier(n_copies).fit(send(X), send(y)).predict_proba(send(rows))
    assert 0 < max(sizes) <= X.size


def test_text_labels_float32_and_pickle(send):
    X, y, rows = blobs(40, 2)
    X, rows, names = X.astype(np.float32), rows.astype(np.float32), np.array(["no", "yes"])[y]
    model = HelstromClassifier(2).fit(send(X), names)
    expected = HelstromClassifier(2).fit(X, names)
    assert_array_equal(model.predict(send(rows)), expected.predict(rows))
    copied = pickle.loads(pickle.dumps(model))
    assert_in_kind(copied.predict_proba(send(rows)), send(rows), expected.predict_proba(rows))


def test_bad_rows_and_rows_from_elsewhere_are_refused(send):
    X, y, rows = blobs(40, 2)
    model = HelstromClassifier().fit(send(X), y)
    with pytest.raises(ValueError, match=r"predict_proba\(\) must use the same namespace"):
        model.predict_proba(rows)
    with pytest.raises(ValueError, match="1 features"):
        model.predict(send(rows[:, :1]))
    with pytest.raises(ValueError, match="NaN"):
        model.predict(send(rows * np.nan))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.fit(send(X), y[1:])
    assert type(model.fit(X, y).predict(rows)) is np.ndarray


def test_the_memory_limit_is_the_devices(send, monkeypatch):
    X, y, _ = blobs(400, 10)
    monkeypatch.setattr(linalg, "device_memory", lambda array: 4 * 10**6)
    with pytest.raises(MemoryError, match=r"limit is 0\.003 GB"):
        HelstromClassifier(8).fit(send(X), y)
    HelstromClassifier(8).fit(X, y)


@pytest.mark.parametrize(
    "model", [QuantumNearestMeanClassifier(), HelstromClassifierCV({"n_copies": [1, 2]})]
)
def test_the_other_estimators_fetch_their_rows(send, model):
    X, y, rows = blobs(30, 2)
    expected = clone(model).fit(X, y).predict(rows)
    assert_array_equal(
        to_host(clone(model).fit(send(X), send(y), send(y + 0.0) ** 0).predict(send(rows))),
        expected,
    )


def test_studies_and_priors_fetch_their_arrays(send):
    X, y, _ = blobs(30, 2)
    data = [send(X), send(y)]
    assert cross_check(AerHelstromClassifier(random_state=0), *data).passed
    assert len(shot_sweep(HelstromClassifier(), *data, *data, shots=[1], repeats=2)) == 2
    model = HelstromClassifier(priors=send([0.3, 0.7])).fit(*data)
    assert_allclose(to_host(model.priors_), [0.3, 0.7])


@pytest.mark.parametrize(
    "params", [{}, {"solver": "symmetric"}, {"max_rank": 9, "random_state": 0}]
)
@pytest.mark.parametrize("largest_dense", [0, 200])
def test_the_ridge_measurement(send, params, largest_dense, monkeypatch):
    monkeypatch.setattr(ridge, "_LARGEST_DENSE", largest_dense)
    X, y, rows = blobs(40, 2, 3)
    model = HelstromClassifier(2, measurement="ridge", standardize="common", **params)
    expected, there = clone(model).fit(X, y), send(rows)
    model.fit(send(X), send(y))
    assert_in_kind(model.predict_proba(there), there, expected.predict_proba(rows), 1e-8)
    assert_in_kind(model.effects(), there, expected.effects(), 1e-8)
    assert model.success_probability_ == pytest.approx(expected.success_probability_)


def test_a_matrix_past_the_gpus_limit_is_diagonalised_on_the_host(send, monkeypatch):
    X, y, rows = blobs(40, 3)
    monkeypatch.setattr(linalg, "LARGEST_GPU_EIGH", 5)
    monkeypatch.setattr(linalg.namespace(send(X)).linalg, "eigh", None)
    assert_same_fit(send, HelstromClassifier(2), X, y, rows)


def test_cupy_works_on_the_arrays_own_gpu_and_reports_a_failed_factorisation(monkeypatch):
    """A stand-in for what CuPy documents: its errors are ignored unless they are asked for."""
    entered = []

    @contextmanager
    def errstate(linalg):
        entered.append(linalg)
        yield

    monkeypatch.setitem(sys.modules, "cupyx", SimpleNamespace(errstate=errstate))
    monkeypatch.setattr(linalg, "is_cupy_array", lambda array: True)
    assert linalg.cholesky(array_api_strict.asarray([[1.0, 2.0], [2.0, 1.0]])) is None
    with linalg.working_at(SimpleNamespace(device=errstate("second GPU"))):
        assert entered == ["raise", "second GPU"]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_iteration_of_the_margin_solver_fetches_once(n_classes, monkeypatch):
    xp, events = array_api_strict, []
    array = type(xp.asarray(0.0))

    def record(owner, name, event):
        usual = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: events.append(event) or usual(*a, **k))

    for name in ("__dlpack__", "__float__", "__bool__", "__int__", "__complex__"):
        record(array, name, "f")
    record(margin, "move_to", "s")
    record(margin._Loss, "curvature_times", "|")
    record(newton, "_newton_step", "\n")
    X, y, _ = blobs(60, 3, n_classes)
    rows = xp.asarray(X / np.linalg.norm(X, axis=1, keepdims=True), device=xp.Device("device1"))
    margin.margin_factors(rows, np.eye(n_classes)[y], 0.1)
    between_products = [part for line in "".join(events).split() for part in line.split("|")[1:-1]]
    assert len(between_products) > 5
    assert set(between_products) == {"f"}
