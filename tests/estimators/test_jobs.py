from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import Sampler

import hqc_qiskit as hq
from hqc_qiskit.circuits.runners import jobs
from hqc_qiskit.circuits.synthesis import short
from hqc_qiskit.maths import stopping
from tests.estimators.mock_sampler import MockSampler
from tests.estimators.test_shot_noise import assert_binomial
from tests.oracle import blobs

X, Y, _ = blobs(30, 2)
CHANCES = hq.HelstromClassifier().fit(X, Y).predict_proba(X)[:, 1]


def estimator(sampler, mitigate=False, **params):
    device = hq.Device(sampler, mitigate_readout=mitigate)
    return hq.AerHelstromClassifier(device=device, **{"random_state": 0} | params)


def timeout():
    return "ERROR", TimeoutError("ran too long")


@pytest.fixture
def ten_rows_a_job(monkeypatch):
    monkeypatch.setattr(jobs, "MOST_EXECUTIONS", 1280)


def test_surplus_shots_are_used():
    samples = estimator(MockSampler(batch=64), shots=100).fit(X, Y).sample(X, random_state=0)
    assert_array_equal(samples.shots, 128)
    assert_binomial(samples.counts[:, 1], 128, CHANCES)


def test_surplus_shots_are_used_in_tomography():
    sampler = MockSampler(batch=64)
    model = estimator(sampler, fit_shots=256).fit(X, Y)
    exact = hq.HelstromClassifier().fit(X, Y)
    assert model.helstrom_bound_ == pytest.approx(exact.helstrom_bound_, abs=0.05)
    plain = estimator(MockSampler(), fit_shots=256).fit(X, Y)
    errors = [np.linalg.norm(m.centroids() - exact.centroids(padded=True)) for m in (model, plain)]
    assert errors[0] < errors[1]


def test_early_stopping_pays_for_no_look_that_a_surplus_has_passed():
    sampler = MockSampler(batch=64)
    samples = estimator(sampler, confidence=0.99).fit(X, Y).sample(X, random_state=0)
    assert samples.shots.sum() == sampler.bill
    assert (samples.shots.min(), samples.shots.max()) == (64, 1024)
    assert len(sampler.jobs) < samples.looks


def test_the_stopping_rule_keeps_its_risk_when_shots_are_rounded_up():
    rng, n_rows = np.random.default_rng(0), 60_000
    counts = stopping.sample_until_settled(
        lambda rows, shots, _: rng.multinomial(-(-shots // 64) * 64, [0.5, 0.5], size=len(rows)),
        n_rows,
        stopping.plan_looks(1024),
        0.99,
    )
    assert ((counts.sum(axis=1) < 1024) & (counts.argmax(axis=1) == 1)).mean() < 0.01


@pytest.mark.parametrize(
    ("twirling", "shots"),
    [
        ({}, 100),
        ({}, 2500),
        ({"num_randomizations": 3}, 100),
        ({"shots_per_randomization": 30}, 100),
        ({"num_randomizations": 2, "shots_per_randomization": 70}, 100),
    ],
)
def test_the_shots_of_ibms_twirling_are_foreseen_and_used(twirling, shots):
    options = {"twirling": {"enable_measure": True} | twirling}
    sampler = Sampler(GenericBackendV2(2, seed=0), options=options)
    [returned] = estimator(sampler, shots=shots).fit(X, Y).sample(X[:1]).shots
    assert returned == jobs.rounded_shots(sampler, shots) > shots


def test_a_shortfall_is_used_with_a_warning():
    class Stingy(MockSampler):
        def run(self, pubs, *, shots=None):
            return super().run(pubs, shots=40)

    with pytest.warns(UserWarning, match="40 shots a row for 1,024"):
        assert_array_equal(estimator(Stingy()).fit(X, Y).sample(X).shots, 40)


def test_ten_thousand_rows_are_split_at_ibms_limit():
    sampler = MockSampler({0: ("QUEUED", KeyboardInterrupt())}, most=10**7)
    with pytest.raises(KeyboardInterrupt):
        estimator(sampler).fit(X, Y).predict(np.resize(X, (10_000, 2)))
    assert [job.size for job in sampler.jobs] == [5_120_000] * 2


@pytest.mark.usefixtures("ten_rows_a_job")
@pytest.mark.parametrize(("rows", "shots", "n_jobs"), [(30, 100, 3), (30, 3000, 90)])
def test_all_parts_are_submitted_first_and_keep_their_rows(rows, shots, n_jobs):
    sampler = MockSampler(batch=64, most=1280)
    samples = estimator(sampler, shots=shots).fit(X, Y).sample(X[:rows], random_state=0)
    assert [kind for kind, _ in sampler.events] == ["submit"] * n_jobs + ["wait"] * n_jobs
    assert samples.shots.min() >= shots
    assert samples.shots.sum() == sampler.bill
    assert_binomial(samples.counts[:, 1], samples.shots, CHANCES[:rows])


@pytest.mark.usefixtures("ten_rows_a_job")
def test_a_seeded_simulator_does_not_repeat_its_shots_past_the_limit():
    circuit = estimator(SamplerV2(seed=1)).fit(X, Y)._model.runner.circuit
    outcomes = circuit.all_outcomes(np.ones((30, 3)), 128, np.random.default_rng(0))
    assert len(np.unique(outcomes, axis=0)) == 30


def test_a_seed_in_the_options_does_not_make_a_real_backend_a_simulator():
    options = SimpleNamespace(simulator=SimpleNamespace(seed_simulator=1))
    local, remote = SimpleNamespace(), SimpleNamespace(service=object())
    assert jobs.is_seeded(SimpleNamespace(options=options, backend=local))
    assert not jobs.is_seeded(SimpleNamespace(options=options, backend=remote))


def fit_and_predict(sampler, **params):
    return estimator(sampler, **params).fit(X, Y).predict_proba(X[:12])


@pytest.mark.parametrize(
    "params",
    [
        {"confidence": 0.99, "shots": 128, "mitigate": True},
        {"fit_shots": 24, "mitigate": True},
        {"fit_shots": 64, "mitigate": True, "measurement": "margin", "max_gates": 1},
    ],
    ids=["early stopping", "tomography", "refit"],
)
def test_whichever_job_fails_a_retry_pays_only_for_what_is_missing(params):
    smooth = MockSampler()
    expected = fit_and_predict(smooth, **params)
    assert len(smooth.jobs) >= 4
    for failing in range(len(smooth.jobs)):
        sampler, failures = MockSampler({failing: timeout()}), 0
        model = estimator(sampler, **params)
        for call in (lambda: model.fit(X, Y), lambda: model.predict_proba(X[:12])):  # noqa: B023
            try:
                found = call()
            except hq.SimulationError:
                failures, found = failures + 1, call()
        assert (failures, sampler.bill) == (1, smooth.bill)
        assert_allclose(found, expected)


@pytest.mark.parametrize("random_state", [0, None])
def test_a_fit_goes_on_in_a_new_estimator(random_state):
    sampler = MockSampler({1: timeout()})
    with pytest.raises(hq.SimulationError):
        estimator(sampler, fit_shots=24, random_state=random_state).fit(X, Y)
    estimator(sampler, fit_shots=24, random_state=random_state).fit(X, Y)
    assert [job.state for job in sampler.jobs] == ["DONE", "ERROR", "DONE"]


def test_an_unseeded_sample_goes_on_and_the_next_is_fresh():
    sampler = MockSampler({4: timeout()})
    model = estimator(sampler).fit(X, Y)
    with pytest.raises(hq.SimulationError):
        model.sample(X, total_shots=3000)
    spent = model.sample(X, total_shots=3000).shots.sum()
    assert spent == sampler.bill
    model.sample(X, total_shots=3000)
    assert sampler.bill == 2 * spent


def test_a_finished_call_leaves_no_shots_to_be_counted_again():
    sampler = MockSampler()
    model = estimator(sampler).fit(X, Y)
    first, second = (model.sample(X, random_state=0).counts for _ in range(2))
    assert len(sampler.jobs) == 2
    assert (first != second).any()


@pytest.mark.usefixtures("ten_rows_a_job")
@pytest.mark.parametrize(("state", "n_jobs"), [("ERROR", 4), ("RUNNING", 3), ("DONE", 3)])
def test_a_failed_part_is_named_and_the_others_are_kept(state, n_jobs):
    sampler = MockSampler({1: (state, ConnectionError("the line went dead"))})
    model = estimator(sampler, shots=128).fit(X, Y)
    with pytest.raises(hq.SimulationError, match=r"job-1.*ConnectionError: the line went") as info:
        model.predict(X)
    assert "pass_manager" not in str(info.value)
    assert isinstance(info.value.__cause__, ConnectionError)
    assert_binomial(128 * model.predict_proba(X)[:, 1], 128, CHANCES)
    assert (len(sampler.jobs), sampler.bill) == (n_jobs, 30 * 128)


@pytest.mark.usefixtures("ten_rows_a_job")
def test_parts_that_got_into_a_full_queue_are_kept():
    sampler = MockSampler(queue=2)
    model = estimator(sampler, shots=128).fit(X, Y)
    with pytest.raises(hq.SimulationError, match=r"refused a job.*the queue is full"):
        model.predict(X)
    model.predict(X)
    assert (len(sampler.jobs), sampler.bill) == (3, 30 * 128)


@pytest.mark.usefixtures("ten_rows_a_job")
def test_ctrl_c_cancels_what_is_queued_and_keeps_what_has_started():
    sampler = MockSampler({1: ("RUNNING", KeyboardInterrupt())})
    model = estimator(sampler, shots=128).fit(X, Y)
    with pytest.raises(KeyboardInterrupt) as info:
        model.predict(X)
    assert [job.state for job in sampler.jobs] == ["DONE", "RUNNING", "CANCELLED"]
    assert "job-1" in info.value.__notes__[0]
    model.predict(X)
    assert (len(sampler.jobs), sampler.bill) == (4, 30 * 128)


def test_a_device_without_room_for_the_ancillas_is_refused_before_tomography():
    sampler = MockSampler(backend=GenericBackendV2(2, seed=0))
    with pytest.raises(ValueError, match="the device has 2"):
        estimator(sampler, fit_shots=64).fit(X, np.arange(len(X)) % 3)
    assert not sampler.jobs


def test_a_measurement_that_cannot_be_compiled_is_refused_before_tomography(monkeypatch):
    monkeypatch.setattr(short, "MAX_GATES", 0)
    monkeypatch.setattr(short, "_FITS_TRIED", 0)
    sampler = MockSampler()
    with pytest.raises(ValueError, match="two-qubit gates"):
        estimator(sampler, n_copies=2, fit_shots=64).fit(X, Y)
    assert not sampler.jobs


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shots": 10**12}, "Holding"),
        ({"execution": "factored"}, "whole circuits"),
        ({"total_shots": 29}, "too few"),
    ],
)
def test_a_prediction_is_refused_before_its_calibration(options, cause):
    sampler = MockSampler()
    with pytest.raises((ValueError, MemoryError), match=cause):
        estimator(sampler, mitigate=True).fit(X, Y).sample(X, **options)
    assert not sampler.jobs
