import pickle
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SuperOp
from qiskit.transpiler import InstructionProperties, generate_preset_pass_manager
from qiskit_aer.noise.device import basic_device_gate_errors
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import Sampler

import hqc_qiskit as hq
from hqc_qiskit.circuits import aer
from hqc_qiskit.circuits.devices import layout
from hqc_qiskit.circuits.devices.hardware import Hardware, stated_channel
from hqc_qiskit.circuits.training.tables import simulated_outcomes, worth_keeping
from hqc_qiskit.cli.main import main
from hqc_qiskit.estimators.internals import Internals
from tests.chips import EDGES, LINE, TRAINED, X, Y, chip, fitted, result_of, run, sampler
from tests.estimators.mock_sampler import MockSampler
from tests.oracle import blobs
from tests.quantum_oracle import random_states

ROWS = X[200:206]
SKEWED = chip(misread={3: 0.25, 7: 0.2})


@pytest.fixture(scope="module")
def model():
    return fitted(SKEWED)


@pytest.fixture(scope="module")
def torino():
    backend = hq.fake_backend("torino")
    train, y, rows = blobs(60, 7)
    device = hq.Device(backend, patches=24)
    return backend, hq.AerHelstromClassifier(device=device, **TRAINED).fit(train, y), rows


def shares(samples):
    return samples.counts / samples.shots[:, None]


@pytest.mark.parametrize(
    ("params", "y"), [({"measurement": "auto", "max_gates": None}, Y), ({}, Y + (X[:, 0] > 1))]
)
def test_the_forecast_is_what_the_pub_gives_on_aer(params, y):
    model = fitted(SKEWED, y=y, **params)
    chances = model.vote_probabilities(ROWS)
    assert_allclose(
        shares(model.read(run(model.pub(ROWS, shots=12_000), SKEWED))), chances, atol=0.02
    )
    for execution in ("joint", "factored"):
        drawn = model.sample(ROWS, shots=12_000, random_state=0, execution=execution)
        assert_allclose(shares(drawn), chances, atol=0.02)


def test_each_patch_has_the_table_that_it_would_get_alone(model):
    apparatus = model._model.runner.apparatus
    assert np.abs(apparatus.tables[0] - apparatus.tables[2]).max() > 0.03
    alone = hq.AerHelstromClassifier(device=hq.Device(SKEWED, qubits=apparatus.others[1].qubits))
    alone.set_params(**TRAINED).fit(X[:200], Y[:200])
    assert_allclose(apparatus.tables[2], alone.compile_measurement().class_weights, atol=0.005)
    runner, inputs = model._model.runner, model._inputs(X[:100])
    for at, found in enumerate(simulated_outcomes(runner, inputs, np.random.default_rng(0))):
        assert_allclose(found, runner.outcomes(inputs, at), atol=3e-3)


def test_patches_are_apart_sound_and_save_time(torino):
    backend, model, _ = torino
    size, target = model.resources(), backend.target
    assert len(size.patches) == 24
    assert size.patches[0] == size.physical_qubits
    for one, other in combinations(size.patches, 2):
        assert min(backend.coupling_map.distance(a, b) for a in one for b in other) > 1
    circuit = model.pub(torino[2]).circuit
    for item in circuit.data:
        place = tuple(circuit.find_bit(qubit).index for qubit in item.qubits)
        assert item.name == "barrier" or (target[item.name][place].error or 0) < 0.3
    assert size.seconds_per_row == pytest.approx(43 * (size.duration + backend.default_rep_delay))


def test_more_than_64_bits_are_read_each_by_its_own_table(torino):
    _, model, rows = torino
    strings = np.random.default_rng(0).integers(8, size=(24, 2))
    tables, inside = np.random.default_rng(1).dirichlet([1, 1], (24, 8)), Internals(model)
    model = inside.with_runner(type(inside.runner)(inside.runner.apparatus.with_tables(tables)))
    pub = model.pub(rows[:2], shots=24 * 4000)
    assert (pub.circuit.num_clbits, pub.shots) == (72, 4000)
    expected = np.mean([table[own] for table, own in zip(tables, strings, strict=True)], axis=0)
    result = result_of(np.repeat(strings[..., None], 4000, axis=2), pub)
    assert_allclose(model.read(result).proba, expected, atol=0.006)


def test_directed_couplings_get_gates_that_they_have():
    edges = [pair[::-1] if pair == [3, 4] else pair for pair in EDGES]
    backend = GenericBackendV2(8, ["ecr", "rz", "sx", "x"], coupling_map=edges, seed=0)
    circuit = fitted(backend).pub(ROWS).circuit
    used = {
        tuple(circuit.find_bit(q).index for q in i.qubits) for i in circuit.get_instructions("ecr")
    }
    assert used == {(0, 1), (4, 3), (6, 7)}
    backend.target.update_instruction_properties("ecr", (6, 7), InstructionProperties(1e-7, 1.0))
    with pytest.raises(ValueError, match="2 of this 2-qubit circuit fit"):
        fitted(backend)


def test_the_best_patch_makes_room_for_others():
    line = GenericBackendV2(5, coupling_map=EDGES[:4], seed=0)
    for pair in [(0, 1), (3, 4)]:
        line.target.update_instruction_properties("cx", pair, InstructionProperties(1e-7, 0.05))
    model = hq.AerHelstromClassifier(device=hq.Device(line, patches=2)).fit(X[:20], Y[:20])
    assert sorted(map(sorted, model.resources().patches)) == [[0, 1], [3, 4]]


def test_the_gates_are_transpiled_once_and_each_patch_runs_one_small_job(monkeypatch):
    transpiled, jobs = [], []
    plain, plain_run = layout.transpile_plainly, aer._run
    monkeypatch.setattr(layout, "transpile_plainly", lambda *a: transpiled.append(1) or plain(*a))
    monkeypatch.setattr(aer, "_run", lambda *a: jobs.append(len(a[2])) or plain_run(*a))
    fitted(patches=1)
    one = len(transpiled), len(jobs), sum(jobs)
    fitted(patches="auto")
    assert (len(transpiled), len(jobs), sum(jobs)) == (2 * one[0], 2 * one[1] + 2, 2 * one[2] + 64)


def test_stated_channels_are_those_of_aer(torino):
    hardware = Hardware(torino[0])
    target = layout.restrict(torino[0].target, qubits := [18, 19, 20])
    for name, local, error in basic_device_gate_errors(target=target):
        place = tuple(qubits[q] for q in local)
        stated = hardware.error(name, place), hardware.duration(name, place)
        ours = stated_channel(*stated, tuple(map(hardware.lifetimes, place)))
        assert_allclose(ours.params[0] if ours else np.eye(4), SuperOp(error).data, atol=1e-9)


def test_auto_leaves_out_a_patch_that_has_lost_the_signal():
    noise = chip(misread={6: 0.55, 7: 0.55})
    assert len(fitted(noise, 3).resources().patches) == 3
    assert [sorted(p) for p in fitted(noise, "auto").resources().patches] == [[0, 1], [3, 4]]


def test_auto_leaves_out_a_shifted_patch_but_not_equal_ones():
    lead = np.linspace(-0.2, 0.2, 100)
    targets = np.eye(2)[(lead > 0).astype(int)] / 100
    leads = np.array([np.column_stack([-each, each]) for each in (lead, lead, 0.9 * lead + 0.2)])
    assert worth_keeping(leads, targets, 1024) == [0, 1]


@pytest.mark.parametrize("on_sampler", [False, True])
def test_shots_are_rounded_up_to_the_patches(on_sampler):
    model = fitted(sampler(SKEWED) if on_sampler else SKEWED)
    for asked, given in [(1, 3), (2, 3), (100, 102)]:
        assert set(model.sample(ROWS, shots=asked).shots) == {given}
        assert model.pub(ROWS, shots=asked).shots == given // 3
    for total in (18, 200, 1001):
        assert 0.8 * total < model.sample(ROWS, total_shots=total).shots.sum() <= total
    with pytest.raises(ValueError, match="each gets at least 3"):
        model.sample(ROWS, total_shots=17)
    spent = model.set_params(confidence=0.99).sample(X[200:230], shots=200, random_state=0).shots
    assert (spent.min() < 50, spent.max(), (spent % 3).max()) == (True, 201, 0)


@pytest.mark.parametrize("on_sampler", [False, True])
def test_each_patch_is_mitigated_by_its_own_readout(on_sampler):
    exact = {"measurement": "auto", "max_gates": None}
    source = sampler(chip(0.0001, {3: 0.25, 7: 0.2})) if on_sampler else chip(0.0001, {3: 0.25})
    model = fitted(source, device={"mitigate_readout": True}, **exact)
    wanted = hq.HelstromClassifier().fit(X[:200], Y[:200]).predict_proba(ROWS)
    assert_allclose(model.sample(ROWS, shots=12_000, random_state=0).proba, wanted, atol=0.035)


@pytest.mark.parametrize("source", [SKEWED, sampler(SKEWED)], ids=["Aer", "sampler"])
def test_fit_shots(source, model):
    counted = fitted(source, fit_shots=8_192)
    assert "counts from" in counted.training_
    forecasts = (
        hq.check_run(each, run(each.pub(ROWS), SKEWED), ROWS).forecast for each in (counted, model)
    )
    assert_allclose(*forecasts, atol=0.06)
    with pytest.raises(ValueError, match=r"On 3 patches .* at least 96,"):
        fitted(source, fit_shots=50)
    tomography = fitted(source, measurement="auto", max_gates=None, fit_shots=100)
    assert len(tomography.resources().patches) == 3


def test_twirling_rounds_the_shots_of_each_patch():
    twirling = MockSampler(batch=64, backend=LINE)
    twirling.options = Sampler(LINE, options={"twirling": {"enable_gates": True}}).options
    model = fitted(twirling, 2, shots=200)
    size = model.resources()
    assert size.seconds_per_row == pytest.approx(128 * size.duration)
    assert set(model.sample(ROWS[:2]).shots) == {256}
    assert model.sample(ROWS[:2], total_shots=700).shots.sum() == 2 * twirling.bill - 512 <= 700
    with pytest.raises(ValueError, match="each gets at least 128"):
        model.sample(ROWS[:2], total_shots=255)


def test_saving_keeps_patches_and_tables(model, tmp_path):
    hq.save_model(model, path := tmp_path / "model.hqc")
    result = run(model.pub(ROWS), SKEWED)
    loaded = hq.load_model(path, device=hq.Device(SKEWED, qubits=[0, 1]))
    for other in (loaded, pickle.loads(pickle.dumps(model))):
        assert other.resources() == model.resources()
        assert_array_equal(other.predict_proba(ROWS), model.predict_proba(ROWS))
        assert_array_equal(other.read(result).counts, model.read(result).counts)
    with pytest.warns(UserWarning, match="other error rates"):
        hq.load_model(path, device=hq.Device(chip(misread={3: 0.25}), qubits=[0, 1]))
    with pytest.raises(ValueError, match="keeps its patches"):
        hq.load_model(path, device=hq.Device(SKEWED, patches=2))


def test_the_search_and_the_command_line(capsys):
    grid = {"n_copies": [1, 2], "max_gates": [2]}
    search = hq.HelstromClassifierCV(grid, device=hq.Device(chip(), patches=2), shots=64)
    size = search.fit(X[:40], Y[:40]).best_estimator_.resources()
    assert (len(size.patches), size.qubits) == (2, 2)
    options = "--copies 1 --device guadalupe --patches 3 --measurement margin --max-gates 2"
    assert main(["compare", "moons", *options.split()]) == 0
    assert "Circuit: patches" in capsys.readouterr().out


def test_refusals():
    with pytest.raises(ValueError, match="3 of this 2-qubit circuit fit"):
        fitted(patches=4)
    for bad in (0, -1, 1.5, True, "all", None, [1]):
        with pytest.raises(ValueError, match="patches must be"):
            hq.Device(LINE, patches=bad)
    with pytest.raises(ValueError, match="patches or pass_manager"):
        hq.Device(LINE, patches=2, pass_manager=generate_preset_pass_manager(1, LINE))
    for source in (hq.depolarizing_noise(0.01), SamplerV2()):
        with pytest.raises(ValueError, match="no coupling map"):
            hq.AerHelstromClassifier(device=hq.Device(source, patches=2)).fit(X, Y)
    with pytest.raises(ValueError, match="runs on one patch"):
        hq.PauliFeatures(shots=10, device=hq.Device(LINE, patches=2)).fit(random_states(2, 2)[0])
    wide = hq.Device(GenericBackendV2(20, seed=0), patches=2)
    with pytest.raises(ValueError, match="20 qubits are too many"):
        hq.AerHelstromClassifier(10, device=wide, **TRAINED).fit(X[:20], Y[:20])
    pure = hq.AerHelstromClassifier(encoding="precomputed", device=hq.Device(LINE, patches=2))
    pure.fit(*random_states(8, 2)[:1], np.arange(8) % 2)
    with pytest.raises(ValueError, match="Mixed states take more qubits"):
        pure.predict(random_states(2, 2, rank=2)[0])
