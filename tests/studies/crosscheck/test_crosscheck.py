import json
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import random_density_matrix, random_statevector
from qiskit_aer.primitives import SamplerV2
from scipy.sparse import coo_array
from scipy.stats import binom
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import hqc_qiskit as hq
from hqc_qiskit import progress
from hqc_qiskit.circuits.runners.simulated import AerRunner
from hqc_qiskit.estimators import validation
from hqc_qiskit.maths.encoding import ENCODINGS
from hqc_qiskit.maths.measurements.kinds import KINDS
from hqc_qiskit.maths.shots import counts_p_value, repeats_p_value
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


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("n_classes", "n_copies"), [(2, 300), (3, 40), (4, 300)])
def test_barely_independent_states_raise_no_alarm(seed, n_classes, n_copies):
    x = np.random.default_rng(seed).normal(size=(75, 1))
    model = hq.AerHelstromClassifier(n_copies, shots=None)
    report = hq.cross_check(model, x[:60], np.arange(60) % n_classes, x[60:])
    assert report.passed, report


def test_a_failure_is_printed():
    report = replace(check(), failures=("centroid_distance",))
    assert "FAILED" in repr(report)
    assert "FAILED" in report._repr_html_()
    assert [line.label for line in report.lines() if line.passed is False] == [
        "Centroid trace distance"
    ]


def test_only_details_show_the_checks_that_held():
    report = check()
    assert len(report.summary()) == 6
    for text in (repr(report), report._repr_html_()):
        assert "Label agreement" in text
        assert "Centroid" not in text
    assert all(line.label in report.details() for line in report.lines())
    assert sum(line.passed is True for line in report.lines()) == len(report.checks)


@pytest.mark.parametrize("device", [None, hq.depolarizing_noise(0.01)])
def test_what_has_no_oracle_skips_that_one_check(monkeypatch, device):
    known = set(check(measurement="pretty-good", device=device).checks)
    monkeypatch.setitem(ENCODINGS, "toy", lambda x, s: ENCODINGS["amplitude"](2 * x, 4 * s))
    monkeypatch.setitem(KINDS, "toy", replace(KINDS["pretty-good"], name="toy"))
    for name, skipped in [("encoding", "encoding_error"), ("measurement", "formula_error")]:
        monkeypatch.setitem(validation.RULES, name, (lambda _: True, "anything"))
        report = check(**{"measurement": "pretty-good", "device": device, name: "toy"})
        assert report.passed, report
        assert known - set(report.checks) == {skipped}


@pytest.mark.parametrize("params", [{}, {"confidence": 0.99}, {"device": SamplerV2()}])
def test_predictions_are_made_from_the_rounds_that_the_check_reads(params):
    model = hq.AerHelstromClassifier(shots=64, **params).fit(X, Y)
    samples = model.predict_samples(ROWS)
    assert samples.proba == pytest.approx(model.predict_proba(ROWS))
    for rows, counts in samples.rounds:
        samples.counts[rows] -= counts
    assert not samples.counts.any()
    assert model.predict_samples(ROWS).counts.any()


def test_the_test_rows_are_simulated_once(monkeypatch):
    plain, sizes = AerRunner._by_part, []
    monkeypatch.setattr(AerRunner, "_by_part", lambda *a: sizes.append(len(a[1])) or plain(*a))
    check(confidence=0.99)
    assert sizes.count(len(X)) == 1


def test_the_p_values_of_correct_runs_are_spread():
    model = hq.AerHelstromClassifier(shots=16)
    reports = [hq.cross_check(model.set_params(random_state=s), X[:20], Y[:20]) for s in range(30)]
    assert all(report.passed for report in reports)
    p_values = np.array([(r.counts_p_value, r.joint_counts_p_value) for r in reports])
    assert 0.02 < (p_values < 0.2).mean() < 0.3


@pytest.mark.parametrize("confidence", [None, 0.99])
def test_bad_luck_is_put_right_by_fresh_shots(monkeypatch, confidence):
    plain, seeds = AerRunner.shots_on, []

    def unlucky_once(runner, inputs, cap, execution, rng):
        seeds.append(rng.bit_generator.state)
        draw, order = plain(runner, inputs, cap, execution, rng), -1 if seeds[-1] == seeds[0] else 1
        return lambda *args: draw(*args)[:, ::order]

    monkeypatch.setattr(AerRunner, "shots_on", unlucky_once)
    report = check(confidence=confidence)
    assert report.passed, report
    assert report.repeated == ("counts_p_value",)


def test_repeats_lose_no_power():
    rng = np.random.default_rng(0)
    chances, rows = rng.dirichlet([5, 5], 30), np.tile(np.arange(30), 8)
    # Each fault is so small that one run finds it only some of the time.
    stray = chances + np.outer(np.arange(30) == 0, [0.06, -0.06])
    for wrong in (chances + np.array([0.01, -0.01]), stray):
        once = [counts_p_value(rng.multinomial(1024, wrong), chances, rng) for _ in range(40)]
        assert 0.1 < np.mean(np.array(once) < 5e-4) < 0.9
        for _ in range(40):
            assert repeats_p_value(rng.multinomial(1024, wrong[rows]), rows, chances, rng) < 5e-4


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


def test_a_sampler_gets_the_jobs_of_one_fit_and_one_prediction(monkeypatch):
    sampler, jobs = SamplerV2(), []
    run = sampler.run
    monkeypatch.setattr(sampler, "run", lambda *a, **kw: jobs.append(1) or run(*a, **kw))
    device = hq.Device(sampler, mitigate_readout=True)
    model = hq.AerHelstromClassifier(device=device, shots=16, fit_shots=16, random_state=0)
    model.fit(X, Y).predict(ROWS)
    plain = len(jobs)
    assert hq.cross_check(model, X, Y, ROWS).passed
    assert len(jobs) == 2 * plain > 0


def test_bad_input():
    with pytest.raises(TypeError, match="AerHelstromClassifier"):
        hq.cross_check(hq.HelstromClassifier(), X, Y)
    with pytest.raises(ValueError, match="label 7 is in no training row"):
        hq.cross_check(hq.AerHelstromClassifier(), X, Y, ROWS, [7] * 10)


def test_a_pipeline_is_checked_on_its_transformed_rows():
    x, y, rows = blobs(40, 6)
    pipeline = make_pipeline(PCA(2), hq.AerHelstromClassifier(2, random_state=0))
    report = hq.cross_check(pipeline, x, y, rows)
    assert report.passed
    assert not hasattr(pipeline[0], "components_")
    assert report.simulated_proba == pytest.approx(pipeline.fit(x, y).predict_proba(rows), abs=0.1)
    exact = make_pipeline(PCA(2), hq.HelstromClassifier(2)).fit(x, y)
    assert report.exact_proba == pytest.approx(exact.predict_proba(rows))


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"measurement": "margin"},
        {"device": hq.Device(hq.depolarizing_noise(0.01), noisy_stages=["training"])},
    ],
)
def test_many_copies_give_the_same_lines_and_say_what_ran(params):
    few, many = (
        hq.cross_check(hq.AerHelstromClassifier(n, random_state=0, **params), X[:30], Y[:30])
        for n in (1, 12)
    )
    assert few.passed, few
    assert many.passed, many
    assert [line.label for line in few.lines()] == [line.label for line in many.lines()]
    assert set(few.checks) - set(many.checks) == {
        "joint_probability_difference",
        "joint_counts_p_value",
    }
    assert (few.n_joint_rows, many.n_joint_rows, many.joint_counts_p_value) == (8, 0, None)
    assert ("Joint circuit: probability difference", "-", None) in many.lines()


def test_it_keeps_to_the_memory_limit(monkeypatch):
    monkeypatch.setenv("HQC_QISKIT_MEMORY_GB", "0.03")
    tracemalloc.start()
    report = hq.cross_check(hq.AerHelstromClassifier(5, random_state=0), X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.passed
    assert "formula_error" in report.checks
    assert peak < 0.03e9


def test_a_budget_is_reported_apart_from_noise():
    alone, noisy = check(max_gates=1), check(max_gates=1, device=hq.depolarizing_noise(1e-9))
    assert alone.passed, alone
    assert noisy.passed, noisy
    assert alone.departure is None
    model, exact = alone.estimator, hq.HelstromClassifier(2).fit(X, Y)
    change = model.success_probability_ - exact.success_probability_
    assert alone.budget.success_change == pytest.approx(change)
    gap = np.abs(model.vote_probabilities(X) - exact.predict_proba(X)).max()
    assert alone.budget.max_probability_change == pytest.approx(gap)
    assert noisy.budget.max_probability_change > 0.01
    assert noisy.departure.max_probability_change < 1e-6
    assert json.loads(json.dumps(noisy.to_dict()))["budget"]["max_gates"] == 1


def test_a_device_that_leaves_no_signal_is_named():
    def misread(chance):
        return hq.depolarizing_noise(0, readout=chance)

    model = hq.AerHelstromClassifier(random_state=0)
    mild, dead = (
        hq.cross_check(model.set_params(device=misread(p)), X[:, :1], Y) for p in (0.1, 0.49)
    )
    assert [mild.departure.contrast, dead.departure.contrast] == pytest.approx([0.8, 0.02])
    assert (mild.no_signal, dead.no_signal, dead.passed) == (False, True, True)
    assert "passed (the device leaves no signal)" in repr(dead)


def test_the_expected_agreement_of_three_classes():
    x, y, _ = blobs(1500, 2, 3)
    report = hq.cross_check(hq.AerHelstromClassifier(shots=16, random_state=0), x, y)
    assert report.helstrom_bound is None
    assert report.expected_label_agreement < 0.9
    assert report.label_agreement == pytest.approx(report.expected_label_agreement, abs=0.04)


def row_circuit(row):
    circuit = QuantumCircuit(2)
    circuit.ry(X[row // 2, 0], 0)
    circuit.cx(0, 1) if row % 4 < 2 else circuit.h(1)
    circuit.rz(X[row // 2, 1], 1)
    return circuit


@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        (zz_feature_map(2), X[:16]),
        ("precomputed", [random_statevector(3, seed=seed) for seed in range(16)]),
        ("precomputed", [random_density_matrix(2, seed=seed) for seed in range(16)]),
        ("precomputed", [row_circuit(row) for row in range(16)]),
        ("stereographic", coo_array(X[:16])),
    ],
)
@pytest.mark.parametrize(
    "params", [{"n_copies": 6}, {"measurement": "margin"}, {"max_gates": 2, "fit_shots": 1000}]
)
def test_every_form_of_rows_passes(encoding, rows, params):
    model = hq.AerHelstromClassifier(encoding=encoding, random_state=0, **params)
    report = hq.cross_check(model, rows, Y[:16])
    assert report.passed, report
    assert {"encoding_error", "formula_error", "centroid_distance"} <= set(report.checks)


def test_the_reports_estimator_is_an_ordinary_one():
    report = check()
    model = pickle.loads(pickle.dumps(report.estimator))
    assert (model.predict_proba(X) == report.simulated_proba).all()


def test_verbose_shows_the_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0.0)
    check()
    assert not capsys.readouterr().err
    check(verbose=True)
    assert "Cross-checking" in capsys.readouterr().err


def test_a_factored_measurement_on_raw_data_raises_no_alarm():
    data = hq.load_dataset("wine")
    model = hq.AerHelstromClassifier(2, standardize=False, encoding="amplitude", random_state=1)
    report = hq.cross_check(model, data.X[::2], data.y[::2], data.X[1::2])
    assert report.joint_probability_difference is not None
    assert report.passed, report
