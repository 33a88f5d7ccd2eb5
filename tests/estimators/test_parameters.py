"""Every parameter, in every mode that takes it, has a test here that fails when it is ignored."""

import inspect
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer.primitives import SamplerV2

import hqc_qiskit as hq
from hqc_qiskit import progress
from tests.estimators.mock_sampler import MockSampler
from tests.oracle import Oracle, blobs
from tests.quantum_oracle import QuantumOracle, random_states

Exact, Nearest = hq.HelstromClassifier, hq.QuantumNearestMeanClassifier
Aer = hq.AerHelstromClassifier

NOISE = hq.depolarizing_noise(0.05, readout=0.1)
FAINT = hq.depolarizing_noise(1e-6)
MISREADING = hq.depolarizing_noise(0, readout=0.2)
MITIGATED = hq.Device(MISREADING, mitigate_readout=True)
FAINT_STATES = hq.Device(FAINT, noisy_stages=["training", "preparation"])
BACKEND = GenericBackendV2(5, seed=1)
SAMPLER = SamplerV2(seed=0)
TRAINED = {"measurement": "margin", "max_gates": 1}

# mode: (estimator, classes, parameters, how near it comes to the oracle, if it aims at it)
MODES = {
    "symmetric": (Exact, 2, {"solver": "symmetric"}, 1e-9),
    "gram": (Exact, 2, {"solver": "gram"}, 1e-9),
    "low rank": (Exact, 2, {"max_rank": 3, "solver": "gram"}, None),
    "pretty good": (Exact, 3, {}, 1e-9),
    "pretty good, gram": (Exact, 3, {"solver": "gram"}, 1e-9),
    "margin": (Exact, 2, {"measurement": "margin"}, None),
    "margin of three": (Exact, 3, {"measurement": "margin", "solver": "gram"}, None),
    "ridge": (Exact, 2, {"measurement": "ridge", "alpha": 0.03}, None),
    "Aer, ridge": (Aer, 2, {"measurement": "ridge"}, None),
    "nearest": (Nearest, 2, {"solver": "symmetric"}, 1e-9),
    "nearest, gram": (Nearest, 3, {"solver": "gram"}, 1e-9),
    "Aer": (Aer, 2, {}, 1e-9),
    "Aer, pretty good": (Aer, 3, {}, 1e-9),
    "Aer, margin": (Aer, 2, {"measurement": "margin"}, None),
    "joint": (Aer, 2, {"execution": "joint"}, 1e-9),
    "short": (Aer, 2, {"synthesis": "short"}, 1e-7),
    "generic": (Aer, 2, {"synthesis": "generic"}, 1e-7),
    "noisy states": (Aer, 2, {"device": FAINT_STATES}, 1e-2),
    "noisy gates": (Aer, 2, {"device": FAINT}, 1e-2),
    "noisy margin": (Aer, 2, {"device": FAINT_STATES, "measurement": "margin"}, None),
    "mitigated": (Aer, 2, {"device": MITIGATED}, 1e-7),
    "tomography": (Aer, 2, {"fit_shots": 10**9}, 2e-2),
    "sampler": (Aer, 2, {"device": SAMPLER, "shots": 1000}, 7e-2),
    "budget": (Aer, 2, {"max_gates": 0}, None),
    "budget of three": (Aer, 3, {"max_gates": 0}, None),
    "trained": (Aer, 2, TRAINED, None),
    "trained, refitted": (Aer, 2, TRAINED | {"device": NOISE}, None),
    "trained, counted": (Aer, 2, TRAINED | {"fit_shots": 10**5}, None),
}


def modes(*estimators):
    return [mode for mode, row in MODES.items() if row[0] in estimators]


def data(mode):
    return blobs(16, 2, MODES[mode][1], seed=3)


X, Y, ROWS = data("Aer")
WEIGHTS = np.random.default_rng(0).uniform(0.1, 1, 16) ** 2


def build(mode, **changes):
    estimator, _, params, _ = MODES[mode]
    exact = {"shots": None} if estimator is Aer else {}
    return estimator(**{"random_state": 0} | exact | params | changes)


def fit(mode, sample_weight=None, **changes):
    return build(mode, **changes).fit(*data(mode)[:2], sample_weight=sample_weight)


def aer(**changes):
    return fit("Aer", **changes)


NOTICED = defaultdict(set)


def notices(names, *owners, modes=None):
    """Enter a test in the table for these parameters, and run it in each of `modes`."""
    for owner in owners:
        NOTICED[owner].update(names.split())
    return pytest.mark.parametrize("mode", modes) if modes else lambda test: test


def in_every_mode(names, *estimators):
    return notices(names, *estimators, modes=modes(*estimators))


def test_no_parameter_is_missing_from_the_table():
    owners = [hq.Device, Exact, Nearest, Aer]
    owners += [
        method
        for owner in owners
        for name, method in inspect.getmembers(owner, inspect.isfunction)
        if not name.startswith("_") and method.__module__.startswith("hqc_qiskit")
    ]
    inputs = {"self", "X", "x", "y", "result"}
    missing = {
        f"{owner.__qualname__}({name})"
        for owner in owners
        for name in inspect.signature(owner).parameters.keys() - inputs - NOTICED[owner]
    }
    assert not missing


def outputs(model, rows):
    return model.distances(rows) if isinstance(model, Nearest) else model.predict_proba(rows)


def expected(model, oracle, rows):
    return oracle.distances(rows) if isinstance(model, Nearest) else oracle.proba(rows)


@in_every_mode("n_copies rescale encoding standardize n_components", Exact, Nearest, Aer)
@notices("sample_weight", Exact.fit, Nearest.fit, Aer.fit)
def test_the_states_and_their_weights_are_the_oracles(mode):
    """All of these differ from their defaults at once, so that one fit answers for each."""
    _, n_classes, _, tolerance = MODES[mode]
    (train, y, rows), rescale = blobs(16, 2, n_classes), np.array([0.5, 1.5])
    params = {"encoding": "amplitude", "standardize": False}
    model = build(mode, n_copies=2, rescale=rescale, n_components=1, **params)
    model.fit(train, y, sample_weight=WEIGHTS)

    shares = WEIGHTS / np.bincount(y, WEIGHTS)[y]
    axis = np.linalg.eigh(np.cov((train * rescale).T, aweights=shares))[1][:, -1:]
    mean = np.average(train, axis=0, weights=shares)
    train, projected = ((each - mean) * rescale @ axis for each in (train, rows))
    sign = np.sign(projected[0, 0] * model.encode(rows)[0, 0])
    oracle = Oracle(sign * train, y, 2, weights=WEIGHTS, **params)
    states = oracle.states(sign * projected)
    assert_allclose([np.kron(psi, psi) for psi in model.encode(rows)], states, atol=1e-9)
    if tolerance:
        wanted = expected(model, oracle, sign * projected)
        assert_allclose(outputs(model, rows), wanted, atol=tolerance)
    else:
        assert_allclose(model.centroids(), oracle.centroids, atol=0.01)


@notices("sample_weight", Exact.fit, Aer.fit, modes=[m for m in MODES if MODES[m][3] is None])
def test_a_heavy_row_is_won_for_its_class(mode):
    train, y, _ = data(mode)
    # Raw rows keep the weights from acting through the scaling alone.
    params = {"standardize": False, "encoding": "amplitude"}
    before = fit(mode, **params).predict_proba(train)[np.arange(16), y]
    worst = before.argmin()
    model = fit(mode, np.where(np.arange(16) == worst, 1000, 1), **params)
    assert model.predict_proba(train)[worst, y[worst]] > before[worst] + 0.05


@in_every_mode("priors", Exact, Aer)
def test_priors(mode):
    (train, y, rows), (_, n_classes, _, tolerance) = data(mode), MODES[mode]
    priors = [0.35, 0.65] if n_classes == 2 else [0.1, 0.2, 0.7]
    if tolerance:
        model, oracle = fit(mode, priors=priors), Oracle(train, y, 1, priors=priors)
        assert_allclose(model.predict_proba(rows), oracle.proba(rows), atol=tolerance)
        return
    # Where the classes overlap fully, only the priors tell them apart.
    train = np.random.default_rng(0).permutation(train)
    for favoured in (0, 1):
        priors = np.where(np.arange(n_classes) == favoured, 1 - 0.01 * (n_classes - 1), 0.01)
        model = build(mode, priors=priors).fit(train, y)
        assert np.mean(model.predict(train) == favoured) > 0.9
        if "device" not in MODES[mode][2] and "fit_shots" not in MODES[mode][2]:
            success = np.einsum("c,cij,cji->", priors, model.centroids(), model.effects())
            assert model.success_probability_ == pytest.approx(success)


@notices("priors sample_weight fit_shots", Aer)
def test_tomography_on_a_sampler_follows_the_weights_and_the_priors():
    weights, priors = np.where(np.arange(16) < 3, 100.0, 1.0), [0.2, 0.8]
    params = {"standardize": False, "encoding": "amplitude", "priors": priors}
    train = np.array([[0.5], [0.0], [0.0], *[[-2.0]] * 13])
    model = build("sampler", fit_shots=200, **params).fit(train, Y, sample_weight=weights)
    oracle = Oracle(train, Y, 1, weights=weights, **params)
    assert_allclose(model.centroids(), oracle.centroids, atol=0.2)
    assert model.success_probability_ == pytest.approx(oracle.success, abs=0.08)
    assert not np.allclose(model.centroids(), oracle.centroids, atol=1e-3)


@notices("measurement", Exact, Aer, modes=[m for m in modes(Exact, Aer) if MODES[m][3]])
def test_measurement(mode):
    (train, y, rows), (_, n_classes, _, tolerance) = data(mode), MODES[mode]
    if n_classes > 2:
        with pytest.raises(ValueError, match="binary"):
            fit(mode, measurement="helstrom")
        return
    wanted = Oracle(train, y, 1, measurement="pretty-good").proba(rows)
    found = fit(mode, measurement="pretty-good").predict_proba(rows)
    assert_allclose(found, wanted, atol=tolerance)


@notices("measurement margin", Exact, Aer)
@notices("", modes=[m for m in MODES if MODES[m][2].get("measurement") == "margin"])
def test_a_wide_margin_gives_the_rows_a_larger_lead(mode):
    train, y, _ = data(mode)
    shares = 1 / np.bincount(y)[y]
    narrow, wide = (
        np.average(fit(mode, margin=margin).predict_proba(train)[np.arange(16), y], weights=shares)
        for margin in (0.02, 2)
    )
    # A trained table is stretched to full contrast, which hides the direction.
    assert abs(wide - narrow) > 1e-4 if "max_gates" in MODES[mode][2] else wide > narrow + 0.01


@notices("null_space", Exact, Aer)
@notices("", modes=["symmetric", "gram", "Aer", "joint", "short", "generic", "sampler"])
def test_null_space(mode):
    params = {"standardize": False, "null_space": "positive"}
    model = build(mode, **params).fit(X[:2], Y[:2])
    wanted = Oracle(X[:2], Y[:2], 1, **params).proba(ROWS)
    assert_allclose(model.predict_proba(ROWS), wanted, atol=MODES[mode][3])
    assert np.abs(wanted - Oracle(X[:2], Y[:2], 1, standardize=False).proba(ROWS)).max() > 0.2


def feature_map():
    circuit, x = QuantumCircuit(1), ParameterVector("x", 2)
    circuit.ry(x[0], 0)
    circuit.rz(x[1], 0)
    return circuit


@pytest.mark.parametrize("rows", ["feature map", "vectors", "matrices"])
@notices("encoding n_copies", Exact, Nearest, Aer, modes=["pretty good", "nearest", "Aer"])
def test_quantum_rows_take_copies_scales_and_weights(mode, rows):
    states, y, new = random_states(8, 2, rank=2 if rows == "matrices" else None)
    train, test, params = states, new, {"encoding": "precomputed"}
    if rows == "feature map":
        train, test, params = X[:8], ROWS, {"encoding": feature_map(), "rescale": [2, 3]}
        states, new = (
            np.array([Statevector(feature_map().assign_parameters(x * [2, 3])).data for x in each])
            for each in (train, test)
        )
    repeats = np.arange(8) % 3 + 1
    model = build(mode, n_copies=2, **params, **{"solver": "auto"} if mode == "nearest" else {})
    oracle = QuantumOracle(states.repeat(repeats, axis=0), y.repeat(repeats), 2)
    found = outputs(model.fit(train, y, sample_weight=repeats), test)
    assert_allclose(found, expected(model, oracle, new), atol=1e-7)


LINEAR = ["symmetric", "pretty good", "margin", "nearest"]


@notices("solver", Exact, Nearest, modes=LINEAR)
def test_solver(mode):
    train, y, _ = data(mode)
    for solver, rank in [("symmetric", 10), ("gram", 4)]:
        model = build(mode, n_copies=3, solver=solver).fit(train[:4], y[:4])
        assert (model.solver_, model.rank_) == (solver, rank)


@notices("max_rank random_state", Exact, Nearest, modes=LINEAR)
def test_max_rank_and_the_seed_of_its_basis(mode):
    first, again, other = (
        fit(mode, n_copies=4, solver="auto", max_rank=4, random_state=seed) for seed in (0, 0, 1)
    )
    assert first.rank_ == 4
    assert_array_equal(outputs(first, ROWS), outputs(again, ROWS))
    assert not np.allclose(outputs(first, ROWS), outputs(other, ROWS))


@in_every_mode("verbose", Exact, Nearest, Aer)
def test_verbose(mode, monkeypatch):
    # No step on so few rows is long enough to be reported.
    opened, display = [], progress._Display
    monkeypatch.setattr(progress, "_Display", lambda: opened.append(mode) or display())
    model = fit(mode, verbose=True)
    assert len(opened) == 1
    model.predict(ROWS[:1])
    assert len(opened) == 2


@notices("padded", Exact.centroids, Exact.observable, Exact.projectors, Exact.effects)
@pytest.mark.parametrize("method", ["centroids", "observable", "projectors", "effects"])
def test_padded(method):
    matrices = getattr(fit("symmetric", n_copies=2), method)
    plain, padded = np.array(matrices()), np.array(matrices(padded=True))
    used = [4 * high + low for high in range(3) for low in range(3)]
    assert padded.shape[-1] == 16
    assert_allclose(padded[..., used, :][..., used], plain, atol=1e-12)


@notices("sample_weight", Exact.score, Nearest.score, Aer.score)
@notices("", modes=["symmetric", "nearest", "Aer"])
def test_the_weights_of_a_score(mode):
    model = fit(mode)
    labels = np.where(np.arange(16) < 8, model.predict(X), 1 - model.predict(X))
    share = WEIGHTS[:8].sum() / WEIGHTS.sum()
    assert model.score(X, labels, sample_weight=WEIGHTS) == pytest.approx(share)


DRAWING = ["Aer", "joint", "short", "noisy states", "noisy gates", "trained", "sampler"]


def drawing(mode, **changes):
    return fit(mode, **changes, **{"device": MockSampler()} if mode == "sampler" else {})


@notices("shots confidence", Aer, modes=DRAWING)
@notices("shots total_shots", Aer.sample)
@notices("shots", Aer.pub)
def test_the_number_of_shots(mode):
    model, rows = drawing(mode, shots=7), X[:3]
    votes = 7 * model.predict_proba(rows)
    assert_allclose(votes, votes.round(), atol=1e-9)
    assert model.sample(rows, random_state=0).shots.tolist() == [7] * 3
    assert model.sample(rows, shots=11, random_state=0).shots.tolist() == [11] * 3
    assert 200 < model.sample(rows, total_shots=300, random_state=0).shots.sum() <= 300
    assert (model.pub(rows).shots, model.pub(rows, shots=11).shots) == (7, 11)

    full = model.set_params(shots=1000).predict_proba(rows)
    assert not np.array_equal(model.set_params(confidence=0.6).predict_proba(rows), full)
    hasty = model.sample(rows, random_state=0).shots.sum()
    careful = model.set_params(confidence=1 - 1e-9).sample(rows, random_state=0).shots.sum()
    assert hasty < careful


@notices("random_state", Aer, Aer.sample, modes=DRAWING[:-1])
def test_the_seed_of_the_shots(mode):
    models = [fit(mode, shots=1000, random_state=seed) for seed in (0, 0, 1)]
    predicted = [model.predict_proba(X[:4]) for model in models]
    sampled = [models[0].sample(X[:4], random_state=seed).counts for seed in (0, 0, 1)]
    for first, again, other in (predicted, sampled):
        assert_array_equal(first, again)
        assert not np.array_equal(first, other)


@notices("fit_shots random_state", Aer, modes=["Aer", "mitigated", "budget"])
def test_the_error_of_tomography_falls_with_its_shots(mode):
    truth = aer().centroids()
    few, other, many = (
        np.abs(fit(mode, fit_shots=shots, random_state=seed).centroids() - truth).max()
        for shots, seed in [(100, 0), (100, 1), (10**7, 0)]
    )
    assert few != other
    assert many < 0.005 < few


@notices("fit_shots", Aer)
@pytest.mark.parametrize("params", [{}, TRAINED], ids=["tomography", "vote table"])
def test_a_sampler_is_paid_for_fit_shots_in_each_class(params):
    sampler = MockSampler()
    build("sampler", device=sampler, fit_shots=8, **params).fit(X[[0, 1, 2, 3]], Y[[0, 1, 2, 3]])
    assert sampler.jobs[0].size == 2 * 8


@notices("execution", Aer, modes=["Aer", "short", "noisy states", "tomography", "trained"])
@notices("execution", Aer.sample, Aer.vote_probabilities)
def test_execution(mode):
    model = fit(mode, execution="joint", shots=1000)
    assert model.execution_ == "joint"
    own, joint, factored = (
        model.sample(X[:4], random_state=0, execution=execution).counts
        for execution in (None, "joint", "factored")
    )
    assert_array_equal(own, joint)
    assert not np.array_equal(joint, factored)
    # The two ways agree but for their rounding.
    own, joint, factored = (
        model.vote_probabilities(X, execution=execution)
        for execution in (None, "joint", "factored")
    )
    assert_array_equal(own, joint)
    assert 0 < np.abs(joint - factored).max() < 1e-9


@notices("synthesis", Aer, modes=["Aer", "noisy gates", "tomography", "sampler"])
def test_a_short_circuit_is_shorter_than_a_generic_one(mode):
    short, generic = (
        build(mode, n_copies=3, synthesis=synthesis).fit(X[:, :1], Y).resources()
        for synthesis in ("short", "generic")
    )
    assert short.two_qubit_gates < generic.two_qubit_gates


@notices(
    "max_gates", Aer, modes=["Aer", "Aer, pretty good", "Aer, margin", "noisy gates", "sampler"]
)
def test_max_gates(mode):
    train, y, _ = data(mode)
    model = build(mode, n_copies=3, max_gates=1).fit(train[:, :1], y)
    assert model.resources().measurement_two_qubit_gates == 1


@notices("device", Aer)
@notices("source noisy_stages", hq.Device)
@pytest.mark.parametrize("stage", ["training", "preparation", "measurement", "readout"])
def test_each_stage_is_noisy_only_if_it_is_named(stage):
    model, ideal = aer(device=hq.Device(NOISE, noisy_stages=[stage])), aer()
    assert np.allclose(model.centroids(), ideal.centroids()) == (stage != "training")
    states = np.pad(model.encode(ROWS), [(0, 0), (0, 1)])
    noiseless = np.einsum("ri,cij,rj->rc", states, model.effects(), states)
    assert np.allclose(model.predict_proba(ROWS), noiseless) == (stage == "training")


@notices("mitigate_readout", hq.Device)
@pytest.mark.parametrize("on_sampler", [False, True])
@pytest.mark.parametrize("mitigate", [False, True])
def test_mitigate_readout(mitigate, on_sampler):
    sampler = SamplerV2(seed=0, options={"backend_options": {"noise_model": MISREADING}})
    device = hq.Device(sampler if on_sampler else MISREADING, mitigate_readout=mitigate)
    train, rows = X[:, :1], np.array([[-3.0], [3.0]])
    model = build("Aer", device=device, shots=4000).fit(train, Y)
    ideal = Oracle(train, Y, 1).proba(rows)
    wanted = ideal if mitigate else 0.2 + 0.6 * ideal
    assert_allclose(model.predict_proba(rows), wanted, atol=0.06)
    assert_allclose(model.sample(rows, random_state=0).proba, wanted, atol=0.06)
    assert_allclose(model.sample(rows, total_shots=20_000, random_state=0).proba, wanted, atol=0.1)


@notices("qubits pass_manager", hq.Device)
@pytest.mark.parametrize("source", [BACKEND, MockSampler(backend=BACKEND)], ids=["Aer", "sampler"])
@pytest.mark.parametrize("way", ["qubits", "pass_manager"])
def test_the_chosen_qubits_are_used_in_their_order(way, source):
    manager = generate_preset_pass_manager(1, BACKEND, initial_layout=[4, 2], seed_transpiler=0)
    device = hq.Device(source, **{way: [4, 2] if way == "qubits" else manager})
    assert aer(device=device, shots=10).resources().physical_qubits == (4, 2)


@notices("patches", hq.Device)
def test_patches_split_the_shots():
    line = GenericBackendV2(8, coupling_map=[[q, q + 1] for q in range(7)], seed=1)
    for patches, shots in [(1, 60), (2, 30), ("auto", 20)]:
        model = aer(device=hq.Device(line, qubits=[0, 1], patches=patches))
        assert model.pub(ROWS, shots=60).shots == shots


@notices("idle_decay", hq.Device)
@pytest.mark.parametrize("stage", ["training", "preparation", "measurement"])
def test_idle_decay_acts_in_each_noisy_stage(stage):
    device = hq.Device(BACKEND, noisy_stages=[stage], qubits=[0, 1, 2])
    train, y, _ = blobs(16, 4)
    waiting, frozen = (
        build("Aer", device=replace(device, idle_decay=decay)).fit(train, y)
        for decay in (True, False)
    )
    assert 1e-7 < np.abs(waiting.predict_proba(train) - frozen.predict_proba(train)).max() < 0.05


@notices("alpha", Exact, Aer, modes=["ridge", "Aer, ridge"])
def test_a_smaller_ridge_fits_the_rows_more_closely(mode):
    X, y, _ = data(mode)
    close, smooth = (fit(mode, n_copies=4, alpha=alpha).score(X, y) for alpha in (1e-9, 1.0))
    assert smooth < close == 1
