import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import Statevector
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import hqc_qiskit as hq
from hqc_qiskit.circuits.aer import Template
from tests.oracle import blobs

X, Y, _ = blobs(120, 2)
DATA = X[:60], Y[:60], X[60:], Y[60:]
MODEL = hq.AerHelstromClassifier(random_state=0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_simulation_confirms_the_closed_forms(n_classes):
    x, y, _ = blobs(120, 2, n_classes)
    data = x[:60], y[:60], x[60:], y[60:]
    table = hq.shot_sweep(
        MODEL, *data, shots=[2, 101], n_copies=[1, 2], noise=[0, 0.02], repeats=1500
    )
    assert len(table) == 2 * 2 * 2 * 1500
    groups = table.groupby(["n_copies", "noise", "shots"])
    means = groups.mean()
    assert_allclose(means["balanced_accuracy"], means["expected_balanced_accuracy"], atol=0.006)
    assert_allclose(
        groups["balanced_accuracy"].std(), means["expected_balanced_accuracy_std"], rtol=0.1
    )
    assert_allclose(means["agreement"], means["expected_agreement"], atol=0.006)
    assert means.loc[(2, 0.02, 2), "agreement"] < means.loc[(2, 0, 2), "agreement"]
    exact = hq.HelstromClassifier(2).fit(*data[:2]).predict(data[2])
    assert_allclose(
        means.loc[2, "exact_balanced_accuracy"], balanced_accuracy_score(data[3], exact)
    )


def test_each_row_is_simulated_once(monkeypatch):
    rows, run = [], Template.states
    monkeypatch.setattr(Template, "states", lambda *a, **k: rows.append(len(a[1])) or run(*a, **k))
    hq.shot_sweep(MODEL, *DATA)
    assert sum(rows) == 120


def test_the_exact_classifier_in_a_pipeline_sweeps_as_the_simulated_one_on_its_rows(monkeypatch):
    scaler, options = MinMaxScaler().fit(DATA[0]), {"shots": [1, 33], "n_copies": [1, 3]}
    scaled = scaler.transform(DATA[0]), DATA[1], scaler.transform(DATA[2]), DATA[3]
    simulated = hq.shot_sweep(hq.AerHelstromClassifier(standardize=False), *scaled, **options)
    monkeypatch.delattr(Template, "states")
    pipeline = make_pipeline(MinMaxScaler(), hq.HelstromClassifier(standardize=False))
    exact = hq.shot_sweep(pipeline, *DATA, **options)
    pd.testing.assert_frame_equal(*(t.filter(regex="^ex|needed") for t in (exact, simulated)))
    with pytest.raises(ValueError, match="needs an AerHelstromClassifier"):
        hq.shot_sweep(pipeline, *DATA, noise=[0.01])
    with pytest.raises(TypeError, match="not a MinMaxScaler"):
        hq.shot_sweep(scaler, *DATA)


def test_noise_that_leaves_no_signal_is_marked():
    table = hq.shot_sweep(MODEL, *DATA, shots=1, n_copies=2, noise=[0, 0.01, 0.6], repeats=1)
    assert table["no_signal"].tolist() == [False, False, True]


def test_many_classes_and_processes():
    x, y, _ = blobs(60, 2, 3)
    serial, parallel = (
        hq.shot_sweep(MODEL, x, y, x, y, shots=[1, 10**9], n_copies=[1, 2], n_jobs=jobs)
        for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(serial, parallel)
    assert np.isfinite(serial["shots_needed"]).all()
    assert (serial.query("shots > 1")["agreement"] == 1).all()
    assert serial.query("shots == 1")["agreement"].mean() < 0.8


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"shots": [0]}, "shots"), ({"shots": []}, "empty"), ({"noise": [2]}, "probability")],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        hq.shot_sweep(MODEL, *DATA, **options)


def test_displays_draw_their_data_on_the_callers_axes():
    _, axes = plt.subplots(1, 2)
    table = hq.shot_sweep(MODEL, *DATA, shots=[1, 16], repeats=5)
    assert hq.ShotSweepDisplay.from_sweep(table, ax=axes[0]).ax_ is axes[0]
    assert_allclose(
        list(axes[0].lines[0].get_ydata()), table.groupby("shots")["balanced_accuracy"].mean()
    )
    hq.BoundDisplay.from_estimator(hq.HelstromClassifier(), X, Y, n_copies=[3, 1], ax=axes[1])
    assert axes[1].lines[0].get_ydata()[1] == hq.HelstromClassifier(3).fit(X, Y).helstrom_bound_


@pytest.mark.parametrize(("given", "drawn"), [(2, [2]), ({3, 1}, [1, 3])])
def test_the_bound_takes_copies_as_the_sweep_does(given, drawn):
    display = hq.BoundDisplay.from_estimator(hq.HelstromClassifier(), X, Y, n_copies=given)
    assert display.n_copies.tolist() == drawn


def test_the_bound_of_many_classes_is_the_best_of_any_measurement():
    x, y, _ = blobs(60, 2, 3)
    pipeline = make_pipeline(MinMaxScaler(), hq.HelstromClassifier())
    [bound] = hq.BoundDisplay.from_estimator(pipeline, x, y, n_copies=1).bounds
    model = pipeline.fit(x, y)[-1]
    assert bound == model.helstrom_bound_ > model.success_probability_


@pytest.mark.parametrize("kind", [hq.HelstromClassifier, hq.AerHelstromClassifier])
def test_states_that_differ_only_in_their_imaginary_part(kind):
    states, y = [Statevector.from_label(label) for label in "rlrl"], [0, 1, 0, 1]
    model = kind(encoding="precomputed")
    assert (hq.shot_sweep(model, states, y, states, y, shots=1)["accuracy"] == 1).all()
    assert_allclose(hq.BoundDisplay.from_estimator(model, states, y, n_copies=[1, 2]).bounds, 1)
    axes = hq.CentroidDisplay.from_estimator(model.fit(states, y)).axes_
    for ax, sign in zip(axes, [-1, 1], strict=False):
        assert_allclose(ax.images[0].get_array(), [[0.5, sign / 2], [0, 0.5]], atol=1e-12)


def test_displays_look_inside_pipelines_and_searches():
    simulated = make_pipeline(MinMaxScaler(), hq.AerHelstromClassifier(2, shots=4)).fit(X, Y)
    search = make_pipeline(MinMaxScaler(), hq.HelstromClassifierCV({"n_copies": [2]})).fit(X, Y)
    display = hq.DecisionRegionDisplay.from_estimator(simulated, X, Y, resolution=5)
    cells = np.column_stack([axis.ravel() for axis in display.grid])
    assert display.shots == 4
    assert_allclose(display.proba.ravel(), search.predict_proba(cells)[:, 1], atol=1e-9)
    assert hq.CentroidDisplay.from_estimator(search).centroids.shape == (2, 9, 9)
    with pytest.raises(TypeError, match="needs a Helstrom classifier"):
        hq.CentroidDisplay.from_estimator(hq.QuantumNearestMeanClassifier().fit(X, Y))


def test_labels_stay_plain_text_in_every_display():
    labels = np.array([r"$\nonsense$", "_<b>"])[Y]
    table = pd.DataFrame(X, columns=[r"$\bad$", "b"])
    report = hq.cross_check(MODEL, table, labels)
    displays = [
        hq.ProbabilityDisplay.from_report(report),
        hq.CentroidDisplay.from_estimator(report.estimator),
        hq.DecisionRegionDisplay.from_estimator(report.estimator, table, labels, resolution=10),
    ]
    for display in displays:
        # Drawing would raise if Matplotlib took these for mathematics.
        display.figure_.savefig(io.BytesIO(), format="png")
    assert_allclose(displays[0].ax_.collections[-1].get_offsets()[:, 0], report.exact_proba[:, 1])
    assert np.abs(displays[1].spectrum).sum() == pytest.approx(2 * report.helstrom_bound - 1)
    assert len(displays[2].ax_.get_legend().get_texts()) == 2
