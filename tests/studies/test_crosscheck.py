import json

import numpy as np
import pandas as pd
import pytest
from qiskit_aer.primitives import SamplerV2
from scipy.stats import binom

import hqc_qiskit as hq
from hqc_qiskit.circuits.preparation import Preparation
from hqc_qiskit.circuits.runners import gates, joint
from hqc_qiskit.maths.statistics.goodness import counts_p_value
from tests.oracle import CASES, blobs

X, Y, ROWS = blobs(120, 2)


def check(**params):
    return hq.cross_check(hq.AerHelstromClassifier(2, **{"random_state": 0} | params), X, Y)


def test_a_billion_shots_pass():
    assert check(shots=10**9).passed


def test_test_labels_need_their_rows():
    with pytest.raises(ValueError, match="X_test"):
        hq.cross_check(hq.AerHelstromClassifier(), X, Y, y_test=1 - Y)


@pytest.mark.parametrize("case", CASES)
def test_correct_runs_pass(case):
    (x, y, rows), n, params = CASES[case]
    report = hq.cross_check(hq.AerHelstromClassifier(n, random_state=0, **params), x, y, rows)
    assert report.passed, report
    assert report.projector_difference < 1e-7
    assert report.exact_balanced_accuracy is None


def test_ill_conditioned_rows_raise_no_alarm():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 2)) * [1, 3e-4]
    model = hq.AerHelstromClassifier(3, standardize=False, random_state=0)
    report = hq.cross_check(model, x, np.arange(60) % 2, rng.normal(size=(40, 2)))
    assert report.max_probability_difference > 1e-9
    assert report.passed, report


def test_swapped_qubit_order_fails(monkeypatch):
    permute = gates.permute_qubits
    monkeypatch.setattr(gates, "permute_qubits", lambda m, order: permute(m, order[::-1]))
    assert {"max_probability_difference", "joint_probability_difference"} <= set(
        check(synthesis="short").failures
    )


def test_a_wrong_angle_fails(monkeypatch):
    angles = Preparation.angles
    monkeypatch.setattr(Preparation, "angles", lambda *a: angles(*a) + np.array([1e-6, 0, 0]))
    report = check()
    assert "centroid_distance" in report.failures
    assert "FAILED" in repr(report)
    assert "FAILED" in report._repr_html_()


@pytest.mark.parametrize(
    ("execution", "moved", "failure"),
    [("joint", 8, "counts_p_value"), ("factored", 40, "joint_counts_p_value")],
)
def test_a_biased_sampler_fails(monkeypatch, execution, moved, failure):
    count = joint.count_votes
    monkeypatch.setattr(joint, "count_votes", lambda *a: count(*a) + np.array([-moved, moved]))
    assert failure in check(execution=execution).failures


def test_correct_runs_keep_the_false_alarm_rate():
    model = hq.AerHelstromClassifier(shots=16)
    reports = [hq.cross_check(model.set_params(random_state=s), X[:20], Y[:20]) for s in range(100)]
    assert sum(not report.passed for report in reports) <= binom.ppf(0.995, 100, 1e-3)
    p_values = np.array([(r.counts_p_value, r.joint_counts_p_value) for r in reports])
    assert 0.02 < (p_values < 0.2).mean() < 0.28


@pytest.mark.parametrize(("shots", "n_classes"), [(1, 2), (1024, 2), (20, 3)])
def test_the_p_value_is_valid(shots, n_classes):
    rng = np.random.default_rng(0)
    chances = np.vstack([rng.dirichlet([0.3] * n_classes, 10), np.eye(n_classes)])
    p_values = np.array(
        [counts_p_value(rng.multinomial(shots, chances), chances, rng) for _ in range(600)]
    )
    assert (p_values < 0.05).sum() <= binom.ppf(0.999, 600, 0.05)


def test_counts_that_are_too_even_or_too_weak_fail():
    rng = np.random.default_rng(0)
    chances = rng.dirichlet([2, 2], 200)
    assert counts_p_value(np.rint(1024 * chances).astype(int), chances, rng) < 1e-6
    assert counts_p_value(rng.multinomial(1024, 0.96 * chances + 0.02), chances, rng) < 1e-6


@pytest.mark.parametrize(
    "params",
    [
        {"device": hq.depolarizing_noise(0.02, readout=0.02), "confidence": 0.99},
        {"device": hq.Device(hq.depolarizing_noise(0.02, readout=0.02), mitigate_readout=True)},
        {"fit_shots": 300, "shots": None},
    ],
)
def test_expected_noise_is_reported_and_is_no_fault(params):
    report = check(**params)
    assert report.passed, report
    assert report.departure.centroid_distance > 1e-2 > 1e-9 > report.centroid_distance
    assert report.departure.max_probability_change > 0.01
    assert report.departure.null_space_weight == 0
    assert json.loads(json.dumps(report.to_dict()))["passed"] is True


def test_null_space_weight_is_that_of_the_exact_projector():
    model = hq.AerHelstromClassifier(2, device=hq.depolarizing_noise(1e-6), random_state=0)
    report = hq.cross_check(model, X[:3], Y[:3], ROWS)
    split, positive = (
        hq.HelstromClassifier(2, null_space=rule).fit(X[:3], Y[:3]).predict_proba(ROWS)[:, 1]
        for rule in ("split", "positive")
    )
    assert report.departure.null_space_weight == pytest.approx(2 * (positive - split).mean())


def test_a_sampler_is_named_and_frames_work():
    model = hq.AerHelstromClassifier(device=SamplerV2(seed=0), random_state=0)
    report = hq.cross_check(model, pd.DataFrame(X, columns=["a", "b"]), Y)
    assert report.passed
    assert "on ideal Aer. Predicted on Device(SamplerV2)" in repr(report)
    assert "counts are not tested" in repr(report)
    assert report.departure.max_probability_change is None


def test_bad_input():
    with pytest.raises(TypeError, match="AerHelstromClassifier"):
        hq.cross_check(hq.HelstromClassifier(), X, Y)
    with pytest.raises(ValueError, match="label 7 is in no training row"):
        hq.cross_check(hq.AerHelstromClassifier(), X, Y, ROWS, [7] * 10)
