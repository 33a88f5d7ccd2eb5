import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer import AerSimulator, noise
from qiskit_aer.primitives import SamplerV2
from scipy.stats import binom, chi2

import hqc_qiskit as hq
from hqc_qiskit.maths import stopping
from tests.oracle import blobs

X, Y, ROWS = blobs(60, 2)
EXACT = hq.HelstromClassifier(2).fit(X, Y)
executions = pytest.mark.parametrize("execution", ["joint", "factored"])


def fitted(n=2, **params):
    return hq.AerHelstromClassifier(n, **{"random_state": 0} | params).fit(X, Y)


def assert_binomial(counts, shots, chance):
    z = (counts - shots * chance) / np.sqrt(shots * chance * (1 - chance))
    assert abs(z.mean()) < 4 / np.sqrt(len(z))
    assert 1e-4 < chi2.cdf(np.square(z - z.mean()).sum(), len(z) - 1) < 1 - 1e-4


@executions
@pytest.mark.parametrize("noisy", [False, True])
def test_counts_are_binomial_across_rows_equal_rows_and_seeds(execution, noisy):
    model = fitted(
        execution=execution, device=hq.depolarizing_noise(0.01, readout=0.02) if noisy else None
    )
    chance = model.vote_probabilities(X)[:, 1]
    assert_binomial(model.sample(X, random_state=0).counts[:, 1], 1024, chance)
    equal = model.sample(X[[0] * 150], random_state=0).counts[:, 1]
    assert_binomial(equal, 1024, chance[0])
    by_seed = [model.sample(X[:1], random_state=seed).counts[0, 1] for seed in range(40)]
    assert_binomial(np.array(by_seed), 1024, chance[0])


@executions
def test_neighbouring_rows_get_independent_shots(execution):
    n_rows = 3000
    model = fitted(1, execution=execution, device=hq.depolarizing_noise(0.01, readout=0.02))
    counts = model.sample(X[[0] * n_rows], shots=32, random_state=0).counts[:, 1]
    for lag in (1, 2, 3):
        assert abs(np.corrcoef(counts[lag:], counts[:-lag])[0, 1]) < 4 / np.sqrt(n_rows)


def test_shots_in_the_null_space_toss_a_coin_each():
    model = hq.AerHelstromClassifier(2, execution="joint").fit(X[:2], Y[:2])
    counts = model.sample(ROWS[[0] * 150], random_state=0).counts[:, 1]
    assert_binomial(counts, 1024, model.vote_probabilities(ROWS)[0, 1])


@pytest.mark.parametrize("shots", [1, 2, 7, 64])
def test_closed_forms_agree_with_simulation(shots):
    proba, repeats = EXACT.predict_proba(X), 2000
    labels = fitted().sample(np.tile(X, (repeats, 1)), shots=shots, random_state=0).labels
    labels = labels.reshape(repeats, -1)
    flips = (labels != EXACT.predict(X)).mean(axis=0)
    assert_allclose(flips, hq.flip_probability(proba, shots), atol=4 * 0.5 / repeats**0.5)
    for balanced, scores in [
        (False, (labels == Y).mean(axis=1)),
        (True, np.mean([(labels[:, c == Y] == c).mean(axis=1) for c in (0, 1)], axis=0)),
    ]:
        mean, std = hq.expected_accuracy(proba, Y, shots, balanced=balanced)
        assert scores.mean() == pytest.approx(mean, abs=4 * std / repeats**0.5)
        assert scores.std() == pytest.approx(std, rel=0.1)


def test_shots_needed_is_the_least_that_suffices():
    proba = EXACT.predict_proba(X)
    needed = hq.shots_needed(proba, 0.97)
    rates = [1 - hq.flip_probability(proba, shots).mean() for shots in range(1, needed + 1)]
    assert rates[-1] >= 0.97 > max(rates[:-1])
    labels = fitted().sample(np.tile(X, (500, 1)), shots=needed, random_state=0).labels
    assert (labels == np.tile(EXACT.predict(X), 500)).mean() == pytest.approx(0.97, abs=0.005)
    assert hq.shots_needed([0.5, 0.9]) is None


@pytest.mark.parametrize(
    "call",
    [
        lambda: hq.flip_probability(np.full((2, 3), 0.5), 5),
        lambda: hq.flip_probability([1.2], 5),
        lambda: hq.flip_probability([0.2], 0),
        lambda: hq.expected_accuracy([0.2, 0.3], ["a", "b"], 5),
        lambda: hq.shots_needed([0.2], 1),
    ],
)
def test_closed_forms_refuse_bad_input(call):
    with pytest.raises(ValueError, match=r"two classes|must|0 and 1"):
        call()


@pytest.mark.parametrize("chances", [[0.5, 0.5], [0.34, 0.33, 0.33]])
def test_the_stopping_rule_keeps_its_risk(chances):
    rng, looks = np.random.default_rng(0), stopping.plan_looks(1024)
    counts = stopping.sample_until_settled(
        lambda rows, shots, _: rng.multinomial(shots, chances, size=len(rows)), 60_000, looks, 0.99
    )
    wrong = ((counts.sum(axis=1) < 1024) & (counts.argmax(axis=1) != 0)).mean()
    assert wrong < 0.01 + 3 * (0.01 / 60_000) ** 0.5
    if len(chances) == 2:
        planned = stopping.wrong_stop_chance(looks, stopping.stopping_level(looks, 0.99, 2))
        assert 0.008 < planned <= 0.01
        assert wrong == pytest.approx(planned, abs=0.0015)


@executions
def test_confidence_saves_shots_and_keeps_labels_and_intervals(execution):
    rows = np.tile(X, (10, 1))
    model = fitted(confidence=0.99, execution=execution)
    samples, proba = model.sample(rows, random_state=0), EXACT.predict_proba(rows)
    assert samples.shots.max() <= 1024
    assert samples.shots.mean() < 1024 / 3
    flips = (samples.labels != EXACT.predict(rows)).mean()
    assert flips < hq.flip_probability(proba, 1024).mean() + 0.015
    low, high = samples.interval(0.9)
    assert ((low <= proba) & (proba <= high)).mean() >= 0.9
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


def test_intervals_are_clopper_pearson():
    low, high = hq.Samples(np.array([[7, 13], [0, 20]]), np.arange(2)).interval()
    assert binom.sf(6, 20, low[0, 0]) == pytest.approx(0.025)
    assert binom.cdf(7, 20, high[0, 0]) == pytest.approx(0.025)
    assert (low[1, 0], high[1, 1]) == (0, 1)


def test_intervals_divide_their_risk_among_the_looks():
    low, high = hq.Samples(np.array([[7, 13]]), np.arange(2), looks=5).interval()
    assert binom.sf(6, 20, low[0, 0]) == pytest.approx(0.005)
    assert binom.cdf(7, 20, high[0, 0]) == pytest.approx(0.005)
    assert fitted(confidence=0.99).sample(X).looks == len(stopping.plan_looks(1024)) > 1


def centroid_error(shots, truth, repeats=6, **params):
    estimates = [
        fitted(fit_shots=shots, random_state=s, **params).centroids() for s in range(repeats)
    ]
    for rho in estimates[0]:
        assert np.trace(rho) == pytest.approx(1)
        assert np.linalg.eigvalsh(rho)[0] > -1e-12
    return np.sqrt(np.square(np.abs(np.array(estimates) - truth)).sum(axis=(2, 3)).mean())


@pytest.mark.parametrize("noisy", [False, True])
def test_tomography_error_falls_as_one_over_root_shots(noisy):
    model = noise.NoiseModel()
    model.add_quantum_error(noise.coherent_unitary_error(np.diag([1, 1j])), "sx", [0])
    model.add_all_qubit_readout_error([[0.95, 0.05], [0.1, 0.9]])
    device = hq.Device(model, mitigate_readout=True) if noisy else None
    truth = fitted(device=device).centroids()
    few, many = (centroid_error(shots, truth, device=device) for shots in (10**5, 10**7))
    assert few / many == pytest.approx(10, rel=0.3)


def test_symmetry_beats_plain_pauli_tomography_with_twice_the_shots():
    from benchmarks.shot_noise import plain_pauli_tomography

    truth, rng = EXACT.centroids(padded=True), np.random.default_rng(0)
    errors = [plain_pauli_tomography(rho, 8100, rng) - rho for rho in truth for _ in range(3)]
    assert centroid_error(4050, truth) < np.sqrt(np.square(np.abs(errors)).sum(axis=(1, 2)).mean())


def test_few_training_shots_do_not_look_better():
    model = fitted(fit_shots=100, shots=None)
    assert hq.helstrom_bound(*model.centroids()) > EXACT.helstrom_bound_ > model.helstrom_bound_
    proba = model.predict_proba(X)
    assert model.helstrom_bound_ == pytest.approx(
        np.mean([proba[c == Y, c].mean() for c in (0, 1)])
    )


class Counting(SamplerV2):
    jobs = 0

    def run(self, pubs, *, shots=None):
        self.jobs += 1
        return super().run(pubs, shots=shots)


def test_a_sampler_gets_few_jobs_and_gives_binomial_counts():
    sampler = Counting(seed=1)
    model = fitted(device=sampler)
    assert (sampler.jobs, model.training_) == (0, "density matrices on ideal Aer")
    rows = np.vstack([X, X[[0] * 60]])
    proba = model.predict_proba(rows)
    assert_array_equal(model.predict(rows), proba.argmax(axis=1))
    assert sampler.jobs == 1
    assert_binomial(1024 * proba[:, 1], 1024, EXACT.predict_proba(rows)[:, 1])
    unseeded = Counting()
    fitted(device=unseeded, confidence=0.99).predict(X)
    assert 3 < unseeded.jobs <= 12


@pytest.mark.parametrize(
    "sampler",
    [
        SamplerV2(seed=1),
        SamplerV2(options={"run_options": {"seed_simulator": 1}}),
        SamplerV2.from_backend(AerSimulator(seed_simulator=1)),
        BackendSamplerV2(backend=AerSimulator(seed_simulator=1)),
    ],
)
def test_a_seeded_sampler_does_not_repeat_its_shots_in_later_rounds(sampler):
    model = fitted(device=sampler)
    draw = model._model.runner.shots_on(
        model.encode(X[:1]), 1280, "joint", np.random.default_rng(0)
    )
    counts = np.array([draw(np.arange(1), 64, 64 * k)[0, 1] for k in range(20)])
    assert_binomial(counts, 64, EXACT.predict_proba(X)[0, 1])


def test_tomography_on_a_sampler():
    sampler = Counting(seed=1)
    model = fitted(device=sampler, fit_shots=8192)
    assert sampler.jobs == 2
    assert model.training_ == "tomography, 8,192 shots a class, on the sampler"
    assert np.linalg.norm(model.centroids() - EXACT.centroids(padded=True), axis=(1, 2)).max() < 0.2
    true_success = np.einsum("cij,cji->", model.effects(), EXACT.centroids(padded=True)) / 2
    assert model.helstrom_bound_ == pytest.approx(true_success, abs=0.025)


def runtime_sampler(backend):
    from qiskit_ibm_runtime import SamplerV2 as RuntimeSampler

    return RuntimeSampler(backend, options={"simulator": {"seed_simulator": 2}})


@pytest.mark.parametrize(
    "make",
    [
        lambda backend: BackendSamplerV2(backend=backend, options={"seed_simulator": 2}),
        lambda backend: runtime_sampler(backend),
        lambda backend: hq.Device(
            SamplerV2.from_backend(backend, seed=2),
            pass_manager=generate_preset_pass_manager(1, backend, seed_transpiler=0),
        ),
    ],
)
def test_samplers_on_a_backend_see_its_noise(make):
    backend = hq.fake_backend("manila")
    device = make(backend)
    twin = hq.Device(
        backend,
        noisy_stages=["preparation", "measurement", "readout"],
        pass_manager=getattr(device, "pass_manager", None),
        idle_decay=False,  # these samplers do not schedule their circuits
    )
    expected = fitted(device=twin).vote_probabilities(X[:20])[:, 1]
    assert_binomial(
        fitted(device=device).sample(X[:20], random_state=0).counts[:, 1], 1024, expected
    )


def test_readout_mitigation_on_a_sampler():
    model = noise.NoiseModel()
    model.add_all_qubit_readout_error([[0.95, 0.05], [0.15, 0.85]])
    sampler = SamplerV2(seed=0, options={"backend_options": {"noise_model": model}})
    plain, mitigated = (
        fitted(device=hq.Device(sampler, mitigate_readout=m), shots=8192).predict_proba(ROWS)
        for m in (False, True)
    )
    ideal = EXACT.predict_proba(ROWS)
    assert np.abs(mitigated - ideal).mean() < np.abs(plain - ideal).mean() / 2


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"device": SamplerV2(), "shots": None}, "shots must be a number"),
        ({"confidence": 0.9, "shots": None}, "shots must be a number"),
        ({"device": SamplerV2(), "execution": "factored"}, "whole circuits"),
        ({"device": hq.Device(SamplerV2(), qubits=[4, 5, 6, 7])}, "shows no backend"),
        (
            {"device": SamplerV2(options={"backend_options": {"noise_model": noise.NoiseModel()}})},
            "touches no",
        ),
        ({"device": StatevectorSampler(seed=1)}, "same random shots"),
    ],
)
def test_impossible_combinations_are_refused(params, cause):
    with pytest.raises(ValueError, match=cause):
        fitted(**params)


def test_a_sampler_with_gates_of_its_own_needs_no_pass_manager():
    sampler = SamplerV2.from_backend(GenericBackendV2(4, seed=0, noise_info=False), seed=0)
    counts = fitted(device=sampler).sample(X, random_state=0).counts
    assert_binomial(counts[:, 1], 1024, EXACT.predict_proba(X)[:, 1])
