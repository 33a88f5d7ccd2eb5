import numpy as np
import pytest
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import Sampler

import hqc_qiskit as hq
from hqc_qiskit.maths.stopping import spend_budget
from tests.estimators.mock_sampler import MockSampler
from tests.estimators.test_shot_noise import assert_binomial
from tests.oracle import blobs

X, Y, _ = blobs(30, 2)


def fitted(**params):
    return hq.AerHelstromClassifier(random_state=0, **params).fit(X, Y)


def spend(chances, total, rng, batch=1):
    def draw(rows, shots, _):
        return rng.multinomial(-(-shots // batch) * batch, chances[rows])

    return spend_budget(draw, len(chances), total, rng)


def test_any_budget_is_nearly_spent_and_never_passed():
    rng = np.random.default_rng(0)
    for _ in range(300):
        n_rows, batch = int(10 ** rng.uniform(0, 2.5)), rng.choice([1, 64])
        total = int(n_rows * batch * 10 ** rng.uniform(0, 4))
        chances = rng.dirichlet(np.ones(rng.integers(1, 4)), n_rows)
        counts, n_rounds = spend(chances, total, rng, batch)
        shots = counts.sum(axis=1)
        assert 0.7 * total - shots.min() <= shots.sum() <= total
        assert shots.min() >= 1
        assert len(set(shots)) <= n_rounds <= 7


@pytest.mark.parametrize("chance", [0.5, 0.6, 0.8])
def test_intervals_hold_for_every_probability(chance):
    counts, n_rounds = spend(
        np.tile([chance, 1 - chance], (20_000, 1)), 2 * 10**6, np.random.default_rng(0)
    )
    low, high = hq.Samples(counts, np.arange(2), n_rounds).interval(0.9)
    assert (low[:, 0] > chance).mean() <= 0.05
    assert (high[:, 0] < chance).mean() <= 0.05


def test_a_budget_beats_an_even_split_of_five_times_the_shots(pmlb):
    rows, labels = pmlb("banana")
    model = hq.AerHelstromClassifier(3).fit(rows, labels)
    proba, rows = model.vote_probabilities(rows), np.tile(rows, (10, 1))
    samples = model.sample(rows, total_shots=100 * len(rows), random_state=0)
    wrong = samples.counts.argmax(axis=1) != np.tile(proba.argmax(axis=1), 10)
    assert wrong.mean() < hq.flip_probability(proba, 500).mean()


@pytest.mark.parametrize("batch", [1, 64])
def test_a_sampler_is_paid_no_more_than_the_budget(batch):
    sampler = MockSampler(batch=batch)
    samples = fitted(device=sampler, confidence=0.99).sample(X, total_shots=9000, random_state=0)
    assert 8500 < samples.shots.sum() == sampler.bill <= 9000
    assert len(sampler.jobs) == samples.looks
    decision_values = np.abs(fitted().vote_probabilities(X)[:, 1] - 0.5)
    assert decision_values[samples.shots.argmax()] < np.median(decision_values)


@pytest.mark.parametrize("params", [{"execution": "joint"}, {"device": SamplerV2(seed=1)}])
def test_simulators_give_fresh_shots_in_every_round(params):
    samples = fitted(**params).sample(X, total_shots=3000, random_state=0)
    assert 2800 < samples.shots.sum() <= 3000
    assert_binomial(samples.counts[:, 1], samples.shots, fitted().vote_probabilities(X)[:, 1])


def test_a_budget_that_cannot_be_kept_is_refused():
    twirling = Sampler(hq.fake_backend("manila"), options={"twirling": {"enable_measure": True}})
    with pytest.raises(ValueError, match="each gets at least 64"):
        fitted(device=twirling).sample(X, total_shots=1000)
    with pytest.raises(ValueError, match="not both"):
        fitted().sample(X, shots=10, total_shots=1000)
    with pytest.raises(ValueError, match="total_shots must be a whole number"):
        fitted().sample(X, total_shots=1e5)
