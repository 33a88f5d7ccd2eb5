import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit_aer.primitives import SamplerV2
from scipy.stats import binomtest
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer

import hqc_qiskit as hq
from hqc_qiskit.maths.shots import mixing_p_value
from tests.chips import TRAINED, X, Y, chip, fitted, result_of, run, sampler, strings_of

ROWS, LABELS = X[200:], Y[200:]
DRIFTED = chip(misread=dict.fromkeys(range(8), 0.4))


@pytest.fixture(scope="module")
def model():
    return fitted()


@pytest.fixture(scope="module")
def job(model):
    return run(model.pub(ROWS), chip())


def test_an_unchanged_device_passes(model, job, tmp_path):
    hq.save_model(model, path := tmp_path / "model.hqc")
    loaded = hq.load_model(path, device=model.device)
    report = hq.check_run(loaded, job, ROWS, LABELS)
    assert report.passed
    assert report.to_dict() == json.loads(hq.check_run(model, job, ROWS, LABELS).to_json())
    assert report.overall.contrast.value == pytest.approx(1, abs=0.03)
    assert_allclose(report.forecast.mean(axis=0), model.vote_probabilities(ROWS), atol=1e-9)
    right = int((model.read(job).labels == LABELS).sum())
    interval = binomtest(right, 100).proportion_ci(method="wilson")
    assert report.accuracy["measured"] == pytest.approx((right / 100, *interval))
    forecast = hq.expected_accuracy(model.vote_probabilities(ROWS), LABELS, 1026).mean
    assert report.accuracy["forecast"].value == pytest.approx(forecast)
    ideal = hq.AerHelstromClassifier(shots=None, **TRAINED).fit(X[:200], Y[:200])
    assert report.accuracy["exact"].value == ideal.score(ROWS, LABELS)
    assert "agrees with" in str(report)


@pytest.mark.parametrize("patches", [1, 3])
def test_a_doubled_gate_error_is_flagged(patches):
    model = fitted(patches=patches)
    report = hq.check_run(model, run(model.pub(ROWS), chip(0.02)), ROWS)
    assert not report.passed
    assert report.overall.contrast.high < 1


def test_one_bad_patch_is_found_and_drawn(model):
    report = hq.check_run(model, run(model.pub(ROWS), chip(misread={3: 0.3, 4: 0.3})), ROWS)
    assert [sorted(each.qubits) for each in report.patches if not each.passed] == [[3, 4]]
    assert str(report).count("differs") == 2
    measured = report.plot().ax_.collections[0].get_offsets()[:, 1]
    assert_allclose(measured, report.counts.sum(axis=0)[:, 1] / 1026)
    worst = np.argmin(hq.ChipDisplay.from_estimator(model, report).quality)
    assert not report.patches[worst].passed
    stated = hq.ChipDisplay.from_estimator(model)
    assert sorted(stated.patches[np.argmin(stated.quality)]) == [6, 7]
    plt.close("all")


def test_intervals_cover_a_planted_loss_of_contrast_and_shift(model, job):
    """A fifth of the shots is replaced by one bit string."""
    rng, pub = np.random.default_rng(0), model.pub(ROWS)
    strings = strings_of(job) * (rng.random((3, 100, 342)) > 0.2)
    report = hq.check_run(model, result_of(strings, pub), ROWS)
    shift = 0.2 * (np.mean(model._model.runner.apparatus.tables, axis=0)[0, 1] - 0.5)
    for found, planted in [(report.overall.contrast, 0.8), (report.overall.shifts[1], shift)]:
        assert abs(found.value - planted) < found.high - found.low < 0.05


def test_the_bound_on_false_alarms_holds_at_few_shots():
    rng = np.random.default_rng(0)
    chances = rng.dirichlet([0.3] * 4, 10)
    p_values = np.array([mixing_p_value(rng.multinomial(3, chances), chances) for _ in range(200)])
    assert np.mean(p_values < 0.1) < 0.1


def test_other_results_are_refused(model, job):
    with pytest.raises(ValueError, match="100 rows, and X has 99"):
        hq.check_run(model, job, ROWS[1:])
    with pytest.raises(ValueError, match="99 test labels"):
        model.recalibrate(job, LABELS[1:])
    with pytest.raises(ValueError, match="another circuit or model"):
        hq.check_run(fitted(patches=2), job, ROWS)
    assert not hq.check_run(model, job, ROWS[::-1]).passed


def test_one_row_has_no_contrast(model):
    report = hq.check_run(model, run(model.pub(ROWS[:1], shots=1), chip()), ROWS[:1], LABELS[:1])
    assert json.loads(report.to_json())["overall"]["contrast"]["value"] is None
    assert "unknown" in str(report)


def test_many_classes_of_which_one_is_absent():
    y = np.array(list("abcd"))[np.where(np.arange(300) % 20, 1 + Y + (X[:, 0] > 1), 0)]
    model = hq.AerHelstromClassifier(device=hq.Device(chip(), patches=2), **TRAINED)
    model.fit(X[:200], y[:200], sample_weight=y[:200] != "a")
    job = run(model.pub(ROWS), chip())
    report = hq.check_run(model, job, ROWS, y[200:])
    assert report.passed
    assert report.accuracy["measured"].value == np.mean(model.read(job).labels == y[200:])
    assert report.accuracy["forecast"].value == pytest.approx(model.score(ROWS, y[200:]), abs=0.05)
    assert "Largest shift" in str(report)
    assert model.recalibrate(job, y[200:]).read(job).classes.tolist() == list("bcd")


@pytest.mark.parametrize("patches", [1, 3])
def test_recalibration_undoes_a_drift_in_readout(patches, tmp_path):
    model = fitted(sampler(chip()), patches)
    job, labelled = run(model.pub(ROWS), DRIFTED), run(model.pub(X[:100]), DRIFTED, 1)
    before = model.read(job)
    forecast = hq.check_run(model, job, ROWS, LABELS).accuracy["forecast"].value
    new = model.recalibrate(labelled, Y[:100])
    assert np.mean(before.labels == LABELS) < forecast - 0.05
    # Shot noise moves one job's accuracy by a row or two.
    jobs = [job, *(run(model.pub(ROWS), DRIFTED, seed) for seed in (2, 3, 4))]
    assert np.mean(new.read(jobs).labels == np.tile(LABELS, 4)) > forecast - 0.02
    assert_array_equal(model.read(job).counts, before.counts)
    hq.save_model(new.recalibrate(labelled, Y[:100]), tmp_path / "again.hqc")
    assert hq.load_model(tmp_path / "again.hqc", device=model.device).read(job).shots.all()
    hq.save_model(new, path := tmp_path / "model.hqc")
    loaded = hq.load_model(path, device=model.device)
    assert_array_equal(loaded.read(job).counts, new.read(job).counts)


def test_few_rows_leave_the_votes_near_the_old_ones(model):
    old, rows = (
        model.compile_measurement().class_weights,
        [*np.flatnonzero(Y == 0)[:1], *np.flatnonzero(Y)[:1]],
    )
    job = run(model.pub(X[rows]), chip())
    assert_allclose(
        model.recalibrate(job, [1, 0]).compile_measurement().class_weights, old, atol=0.1
    )
    with pytest.warns(UserWarning, match="no row of the classes"):
        assert_array_equal(model.recalibrate(job, [0, 0]).compile_measurement().class_weights, old)


def test_a_model_without_a_device_is_checked_and_recalibrated():
    model = hq.AerHelstromClassifier(2, random_state=0).fit(X[:200], Y[:200])
    job = run(model.pub(ROWS), None)
    assert hq.check_run(model, job, ROWS, LABELS).passed
    assert model.recalibrate(job, LABELS).score(ROWS, LABELS) >= model.score(ROWS, LABELS) - 0.02


def test_recalibration_suits_the_shots():
    X, y = load_breast_cancer(return_X_y=True)
    model = hq.AerHelstromClassifier(n_components=3, shots=16, random_state=0).fit(X[::2], y[::2])
    labelled = SamplerV2(seed=1).run([model.pub(X[::2][::3], shots=1024)]).result()
    new, job = model.recalibrate(labelled, y[::2][::3]), SamplerV2(seed=2).run([model.pub(X[1::2])])
    before, after = (np.mean(m.read(job.result()).labels == y[1::2]) for m in (model, new))
    assert after > before - 0.02


def test_a_job_that_lacks_a_class_changes_nothing(model):
    rows = X[Y == 0][:10]
    with pytest.warns(UserWarning, match="stay as they were"):
        new = model.recalibrate(run(model.pub(rows), chip()), [0] * 10)
    assert (new.success_probability_, new.training_) == (
        model.success_probability_,
        model.training_,
    )


def test_a_loaded_model_is_fitted_again_with_its_patches(tmp_path):
    model = hq.AerHelstromClassifier(device=hq.Device(chip(), patches=2), **TRAINED)
    hq.save_model(model.fit(X[:40], Y[:40]), tmp_path / "model")
    loaded = hq.load_model(tmp_path / "model", device=chip())
    assert len(clone(loaded).fit(X[:40], Y[:40]).resources().patches) == 2
