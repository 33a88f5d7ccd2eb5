"""`PauliFeatures` and `Shadow`, against Qiskit's own states and plain loops."""

import os
import pickle
import subprocess
import sys
import tracemalloc
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.random import random_circuit
from qiskit.primitives import StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import (
    DensityMatrix,
    SparsePauliOp,
    Statevector,
    random_density_matrix,
    random_statevector,
)
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, amplitude_damping_error
from qiskit_aer.primitives import SamplerV2
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import hqc_qiskit as hq
from hqc_qiskit import PauliFeatures, Shadow
from tests.estimators.mock_sampler import MockSampler


def factors(name):
    return [(word[0], int(word[1:])) for word in name.split()]


def expected(state, names):
    terms = (("".join(p for p, _ in f), [q for _, q in f], 1) for f in map(factors, names))
    operators = (SparsePauliOp.from_sparse_list([term], state.num_qubits) for term in terms)
    return np.array([state.expectation_value(operator).real for operator in operators])


def table(rows, *args, **params):
    return PauliFeatures(*args, **params).set_output(transform="pandas").fit(rows).transform(rows)


def noise(rng, snapshots=30, qubits=3):
    return Shadow(*(rng.integers(n, size=(snapshots, qubits)) for n in (3, 2)))


def asymmetric(width=3):
    """X0 = 1, Y1 = −1, and Z = −1 on the last qubit."""
    circuit = QuantumCircuit(width)
    circuit.h([0, 1])
    circuit.sdg(1)
    circuit.x(width - 1)
    return circuit


def entangled(width=3):
    """Qubits 0, 1 and the last hold one state, whatever the width."""
    circuit, last = QuantumCircuit(width), width - 1
    circuit.ry(1.0, 0)
    circuit.cx(0, last)
    circuit.rx(0.8, 1)
    circuit.cx(last, 1)
    circuit.sx(0)
    return circuit


def assert_within_shot_noise(found, truth, shots):
    """The errors are as large as independent shots make them, and no larger."""
    matches = shots / 3.0 ** np.array([len(name.split()) for name in found.columns])
    scores = (found.to_numpy() - truth) * np.sqrt(matches / np.maximum(1 - truth**2, 0.2))
    assert np.abs(scores).max() < 4.5
    assert 0.55 < scores.std() < 1.3


@pytest.mark.parametrize("couplings", [[(2, 0), (2, 1)], CouplingMap([(0, 2), (2, 0), (1, 2)])])
def test_strings_lie_on_connected_qubits(couplings):
    names = table([np.eye(16)[0]], 9, couplings=couplings).columns
    supports = list(dict.fromkeys(tuple(q for _, q in factors(name)) for name in names))
    assert supports == [(0,), (1,), (2,), (3,), (0, 2), (1, 2), (0, 1, 2)]
    assert len(set(names)) == len(names) == 4 * 3 + 2 * 9 + 27
    assert list(names[11:14]) == ["Z3", "X0 X2", "X0 Y2"]
    assert [table([np.eye(16)[0]], couplings=c).shape[1] for c in ("line", "all")] == [39, 66]


def test_every_kind_of_row_gives_qiskits_values():
    circuit, reset = random_circuit(4, 5, seed=1), random_circuit(4, 2, seed=2)
    reset.reset(1)
    routed = transpile(circuit, coupling_map=CouplingMap.from_line(6), seed_transpiler=0)
    vector, mixed = random_statevector(16, seed=0), random_density_matrix(16, seed=0)
    rows = [vector, circuit, mixed, reset, vector.data, routed, QuantumCircuit(4)]
    states = [vector, Statevector(circuit), mixed, DensityMatrix(reset), vector]
    states += [Statevector(circuit), Statevector.from_label("0000")]
    found = table(rows, 3, couplings="all")
    np.testing.assert_allclose(found, [expected(s, found.columns) for s in states], atol=1e-5)


def test_matrix_product_states_are_exact_with_distant_gates():
    circuit = random_circuit(13, 3, seed=3)
    circuit.rzx(0.4, 11, 2)
    circuit.ecr(7, 0)
    found = table([circuit], couplings=[(0, 7), (2, 11), (3, 4), (12, 5)])
    np.testing.assert_allclose(found, [expected(Statevector(circuit), found.columns)], atol=1e-7)


def test_shadows_give_the_mean_of_the_matching_snapshots():
    rows = [noise(np.random.default_rng(n), n, 4) for n in (1, 40, 3000)]
    found = table(rows, 3, couplings="all")
    for row, values in zip(rows, found.to_numpy(), strict=True):
        for name, value in zip(found.columns, values, strict=True):
            letters, qubits = zip(*factors(name), strict=True)
            match = (row.bases[:, qubits] == ["XYZ".index(p) for p in letters]).all(axis=1)
            signs = (-1.0) ** row.outcomes[match][:, qubits].sum(axis=1)
            assert value == pytest.approx(signs.mean() if match.any() else 0)


def test_qiskits_results_keep_the_order_of_qubits():
    bases, circuits = np.array([[0, 1, 2], [2, 2, 2], [0, 0, 1]]), []
    for setting in bases:
        circuits.append(circuit := asymmetric())
        for qubit in np.flatnonzero(setting == 1):
            circuit.sdg(qubit)
        for qubit in np.flatnonzero(setting < 2):
            circuit.h(qubit)
        circuit.measure_all()
    results = StatevectorSampler(seed=np.random.default_rng(0)).run(circuits, shots=20).result()
    bits = [result.data.meas for result in results]
    swept = type(bits[0])(np.array([each.array for each in bits]), 3)
    given = [bits, swept, [each.get_counts() for each in bits]]
    rows = [Shadow.from_qiskit(bases, each) for each in given]
    found = table([*rows, Shadow.from_qiskit(bases[0], bits[0].get_counts())])
    assert (found[["X0", "Y1", "Z2", "Y1 Z2"]] == [1, -1, -1, 1]).all(axis=None)
    assert (found.iloc[:3] == found.iloc[0]).all(axis=None)


@pytest.mark.parametrize(
    "row", [entangled(), random_statevector(8, seed=0), random_density_matrix(8, rank=2, seed=0)]
)
def test_ideal_shots_follow_the_state(row):
    found = table([row] * 2, 3, couplings="all", shots=20_000, random_state=0)
    assert_within_shot_noise(found, expected(DensityMatrix(row), found.columns), 20_000)
    assert not found.iloc[0].equals(found.iloc[1])


def test_a_hundred_qubits_take_little_memory():
    params = {"couplings": [(0, 1), (1, 99), (0, 99)], "random_state": 0}
    narrow = table([entangled()], 3, couplings="all")
    names = [name.replace("2", "99") for name in narrow.columns]
    tracemalloc.start()
    exact, found = (table([entangled(100)], 3, shots=n, **params)[names] for n in (None, 3000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    truth = expected(Statevector(entangled()), narrow.columns)
    np.testing.assert_allclose(exact, [truth], atol=1e-9)
    assert_within_shot_noise(found, truth, 3000)
    assert peak < 3e7


@pytest.mark.parametrize("width", [3, 13])
def test_shots_have_the_noise_of_the_device(width):
    damping, model = amplitude_damping_error(0.5), NoiseModel()
    model.add_all_qubit_quantum_error(damping.tensor(damping), "cx")
    plain = QuantumCircuit(3)
    for item in entangled().data:
        plain.append(item)
        for qubit in item.qubits if item.name == "cx" else ():
            plain.append(damping.to_quantumchannel().to_instruction(), [qubit])
    names = table([plain], couplings="all").columns
    pairs = list(combinations([0, 1, width - 1], 2))
    found = table([entangled(width)], couplings=pairs, shots=700, device=model, random_state=0)
    found = found[[name.replace("2", str(width - 1)) for name in names]]
    assert_within_shot_noise(found, expected(DensityMatrix(plain), names), 700)


@pytest.mark.parametrize("on_sampler", [False, True])
def test_readout_errors_act_and_can_be_undone(on_sampler):
    model = NoiseModel()
    model.add_readout_error(ReadoutError([[1, 0], [0.3, 0.7]]), [2])
    source = SamplerV2(seed=0, options={"backend_options": {"noise_model": model}})
    for mitigate, z in [(False, -0.4), (True, -1)]:
        device = hq.Device(
            source if on_sampler else model, mitigate_readout=mitigate, qubits=[0, 1, 2]
        )
        found = table([asymmetric()], 1, shots=600, device=device, random_state=0).iloc[0]
        np.testing.assert_allclose(found[["X0", "Y1", "Z2"]], [1, -1, z], atol=0.25)


def test_delays_decay_in_the_noisy_stages():
    circuit, backend = QuantumCircuit(1), GenericBackendV2(2, seed=0)
    circuit.x(0)
    circuit.delay(10**9, 0)
    device = hq.Device(backend, noisy_stages=["preparation"])
    features = PauliFeatures(shots=30, device=device, random_state=0)
    assert features.fit_transform([circuit])[0, 2] == -1
    assert features.transform([circuit])[0, 2] == 1


def test_a_sampler_reads_more_qubits_than_an_integer_holds():
    sampler = SamplerV2.from_backend(AerSimulator(method="matrix_product_state"), seed=0)
    found = table([asymmetric(70)], 1, shots=20, device=sampler, random_state=0)
    assert found[["X0", "Y1", "Z68", "Z69"]].to_numpy().tolist() == [[1, -1, 1, -1]]


def test_a_failed_call_keeps_its_jobs_and_surplus_shots_count():
    sampler = MockSampler({1: ("ERROR", RuntimeError("lost"))}, batch=4)
    features = clone(PauliFeatures(1, shots=40, device=sampler))
    rows = [asymmetric(), QuantumCircuit(3), asymmetric()]
    with pytest.raises(hq.SimulationError, match="lost"):
        features.fit_transform(rows)
    assert features.fit_transform(rows)[:, -1].tolist() == [-1, 1, -1]
    assert sampler.bill == 3 * 40 * 4


@pytest.mark.parametrize("row", [entangled(), random_statevector(8, seed=0)])
def test_a_seed_repeats_a_call_and_other_rows_get_other_shots(row):
    def first(count, seed):
        return PauliFeatures(shots=50, random_state=seed).fit_transform([row] * count)[0].tolist()

    assert first(2, 0) == first(2, 0)
    assert first(3, 0) != first(2, 0) != first(2, 1)


def test_a_pipeline_learns_from_simulation_and_not_from_noise():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    vectors = [np.cos(np.array([0, np.pi / 2]) - angle) for angle in rng.normal(y * 1.5, 0.1)]
    features = PauliFeatures(shots=300, random_state=0)
    model = make_pipeline(features, hq.HelstromClassifierCV({"n_copies": [1, 2]}))
    assert cross_val_score(model, vectors, y, cv=2).min() > 0.9
    assert cross_val_score(model, [noise(rng) for _ in y], y, cv=2).mean() < 0.68
    model = clone(model.set_output(transform="pandas")).fit(vectors, y)
    measured = pd.Series([Shadow([[2]] * 5, [[bit]] * 5) for bit in (1, 0)], index=["a", "b"])
    model, measured = pickle.loads(pickle.dumps((model, measured)))
    assert model.predict(measured).tolist() == [1, 0]
    assert model[0].transform(measured.to_frame())["Z0"].to_dict() == {"a": -1, "b": 1}


def test_real_shadows_give_their_exact_correlations():
    if not (file := os.environ.get("HQC_QISKIT_TEST_SHADOWS")):
        pytest.skip("HQC_QISKIT_TEST_SHADOWS names no file of shadows")
    with np.load(Path(file)) as data:
        rows, zz = list(map(Shadow, data["bases"], data["outcomes"])), data["zz"]
    a, b = np.triu_indices(zz.shape[1], 1)
    found = table(rows, couplings="all")[[f"Z{i} Z{j}" for i, j in zip(a, b, strict=True)]]
    assert np.sqrt(np.mean((found.to_numpy() - zz[:, a, b]) ** 2)) < 0.097


def test_shadows_and_vectors_need_no_qiskit():
    code = (
        "import sys, hqc_qiskit as hq\n"
        "hq.PauliFeatures(shots=5).fit_transform([hq.Shadow([[0]], [[1]]), [0, 1]])\n"
        "assert 'qiskit' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def changed(width, change):
    circuit = asymmetric(width)
    change(circuit)
    return [circuit]


ONE, WIDE = Shadow([[0, 1]], [[0, 1]]), noise(np.random.default_rng(0), 2, 100)
NOISY = {"shots": 5, "device": hq.depolarizing_noise(0.1)}
MISTAKES = {
    "bases must be 0, 1 or 2.* not 3": lambda: Shadow([[3]], [[0]]),
    "bases must be 0, 1 or 2.* not 'X'": lambda: Shadow([["X"]], [[0]]),
    "outcomes must be 0 .* not -1": lambda: Shadow([[0]], [[-1]]),
    "not nan": lambda: Shadow([[0]], [[np.nan]]),
    "recipes, come first": lambda: Shadow([[0, 1]], [[2, 1]]),
    "shape .snapshots, qubits.": lambda: Shadow([0], [0]),
    "same number of qubits": lambda: Shadow([[0], [0, 1]], [[0]]),
    "but outcomes has": lambda: Shadow([[0, 1]], [[0]]),
    "2 settings, but the results have 1": lambda: Shadow.from_qiskit([[0], [1]], {"0": 1}),
    "results have 2 bits": lambda: Shadow.from_qiskit([0], {"01": 1}),
    "whole number of shots": lambda: Shadow.from_qiskit([0], {"0": 0.5}),
    "must be a BitArray": lambda: Shadow.from_qiskit([0], "0"),
    "X is one Shadow": lambda: table(ONE),
    "no rows": lambda: table([]),
    "Row 1 has 100 qubits, but row 0 has 2": lambda: table([ONE, WIDE]),
    "the training rows had 2": lambda: PauliFeatures().fit([ONE]).transform([WIDE]),
    "Row 0 has the shape .3,.": lambda: table([[1, 0, 0]]),
    "Row 0 has the shape .2, 1, 2.": lambda: table([(ONE.bases, ONE.outcomes)]),
    "Row 1 is no state vector": lambda: table([ONE, [1, 1, 0, 0]]),
    "Row 1 is no density matrix": lambda: table([ONE, np.eye(4)]),
    "weight must be": lambda: table([ONE], 0),
    "shots must be": lambda: table([ONE], shots=0),
    "couplings must be .* not 'ring'": lambda: table([ONE], couplings="ring"),
    "two different qubits": lambda: table([ONE], couplings=[(1, 1)]),
    "only the qubits 0 to 1": lambda: table([ONE], couplings=[(0, 2)]),
    "set shots": lambda: table([ONE], device=NOISY["device"]),
    "device must be": lambda: table([ONE], shots=1, device="torino"),
    "runs only circuits": lambda: table([[1, 0]], **NOISY),
    "measures its qubits": lambda: table(changed(40, QuantumCircuit.measure_all)),
    "Row 1 .* NaN": lambda: table([ONE, *changed(2, lambda c: c.rx(np.nan, 0))]),
    "no qubits": lambda: table([QuantumCircuit(0)]),
    "unbound": lambda: table(changed(3, lambda c: c.rx(Parameter("a"), 0))),
    "made of gates.* resets": lambda: table(changed(3, lambda c: c.reset(0)), **NOISY),
    "more than 12 qubits": lambda: table(changed(40, lambda c: c.reset(0))),
    "Use make_pipeline": lambda: hq.HelstromClassifier().fit([ONE, ONE], [0, 1]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(message):
    with pytest.raises(ValueError, match=message):
        MISTAKES[message]()


@pytest.mark.parametrize("couplings", ["line", "all", CouplingMap.from_grid(10, 10)])
def test_too_many_features_are_refused(couplings, monkeypatch):
    monkeypatch.setenv("HQC_QISKIT_MEMORY_GB", "1")
    with pytest.raises(MemoryError, match="lower weight"):
        PauliFeatures(50, couplings=couplings).fit([WIDE])
