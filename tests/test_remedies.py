"""What an error message tells the user to do, works."""

import re
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.primitives import StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import SamplerV2
from scipy.sparse import csr_array
from sklearn.decomposition import TruncatedSVD
from sklearn.pipeline import make_pipeline

import hqc_qiskit as hq
from hqc_qiskit.cli.main import main
from tests.oracle import blobs
from tests.quantum_oracle import random_states

NOISE = hq.depolarizing_noise(0.01, readout=0.01)
NOISY_STATES = hq.Device(NOISE, noisy_stages=["training", "preparation"])
NO_STAGES = hq.Device(NOISE, noisy_stages=[])
BACKEND = GenericBackendV2(3, seed=0)
SAMPLER = SamplerV2(seed=0)
MPS = AerSimulator(method="matrix_product_state")
SINGLE = AerSimulator(precision="single")
X, Y, _ = blobs(8, 2)
COMPLEX = {"encoding": "precomputed", "X": random_states(8, 2)[0]}
MIXED = {"encoding": "precomputed", "X": random_states(8, 2, rank=2)[0]}
PURE_ROWS = {"encoding": "precomputed", "X": random_states(8, 2, real=True)[0]}


def manager(backend=BACKEND, **options):
    return generate_preset_pass_manager(1, backend, seed_transpiler=0, **options)


def errors_on(*gates):
    model = NoiseModel()
    for gate in gates:
        model.add_all_qubit_quantum_error(depolarizing_error(0.01, 2), gate)
    return model


def rotations(n_parameters):
    circuit = QuantumCircuit(1)
    for angle in ParameterVector("x", n_parameters):
        circuit.ry(angle, 0)
    return circuit


def fixed_circuits():
    zero, one = QuantumCircuit(1), QuantumCircuit(1)
    zero.z(0)
    one.x(0)
    return [zero, one]


def exact(estimator=hq.HelstromClassifier, *, rows=8, features=2, classes=2, X=None, **options):
    """Fit, and then call the method `then` with `arguments`: by default, predict two rows."""
    then, arguments = options.pop("then", "predict"), options.pop("arguments", {})
    train, y, _ = blobs(rows if X is None else len(X), features, classes)
    train = train if X is None else X
    model = estimator(random_state=0, **options).fit(train, y)
    if then in ("predict", "sample", "pub", "vote_probabilities"):
        arguments = {"X": train[:2]} | arguments
    return getattr(model, then)(**arguments)


def aer(**options):
    return exact(hq.AerHelstromClassifier, **{"shots": 10} | options)


def on_device(source=BACKEND, **options):
    return aer(device=hq.Device(source, **options))


def seeded_sampler(seed=0, sampler=StatevectorSampler):
    return aer(device=sampler(seed=seed))


def sparse(*steps):
    rows = csr_array(np.eye(40, 3000))
    make_pipeline(*steps, hq.HelstromClassifier()).fit(rows, np.arange(40) % 2)


def reloaded(fitted_on=None, device=None):
    hq.save_model(hq.AerHelstromClassifier(device=fitted_on, random_state=0).fit(X, Y), "model.npz")
    hq.load_model("model.npz", device=device).predict(X)


def changed(refit=False, set_back=False):
    model = hq.HelstromClassifier().fit(X, Y).set_params(n_copies=2)
    model = model.fit(X, Y) if refit else model.set_params(n_copies=1 if set_back else 2)
    model.predict(X)


def read(reader=1, unwrap=lambda job: job.result()):
    models = {n: hq.AerHelstromClassifier(n, random_state=0).fit(X[:, :1], Y) for n in (1, 2)}
    models[reader].read(unwrap(SAMPLER.run([models[1].pub(X[:1, :1])])))


def swept(estimator=hq.AerHelstromClassifier, noise=None, **params):
    hq.shot_sweep(
        estimator(random_state=0, **params), X, Y, X, Y, shots=[1], noise=noise, repeats=2
    )


def one_state(wrap=lambda state: state):
    model = hq.HelstromClassifier(encoding="precomputed").fit(COMPLEX["X"], Y)
    model.predict(wrap(COMPLEX["X"][0]))


def accuracy_of(labels=lambda classes, y: y):
    model = hq.HelstromClassifier().fit(X, Y + 5)
    hq.expected_accuracy(model.predict_proba(X), labels(model.classes_, Y + 5), 10)


def most_copies(message):
    return {"n_copies": int(re.search(r"At most (\d+) cop", message)[1])}


def example_rank(message):
    return {"max_rank": int(re.search(r"max_rank=(\d+)", message)[1]), "solver": "auto"}


def least_shots(message):
    return {"arguments": {"total_shots": 2 * int(re.search(r"at least (\d+)", message)[1])}}


ONE_COPY, TINY = {"n_copies": 1}, {"gigabytes": 1e-4}
FEWER = {"fewer copies": ONE_COPY}
WIDE = {"features": 1, "n_copies": 6, "device": NOISE, "max_gates": 0}
NO_GATES = {"synthesis": "auto", "max_gates": None}

# refusal: (call, its options, {words of the message: the change to the options that they ask for})
# A change may be a function of the message. `gigabytes` is the memory limit.
REFUSALS = {
    "Helstrom for three classes": (
        exact,
        {"classes": 3, "measurement": "helstrom"},
        {"measurement='auto'": {"measurement": "auto"}},
    ),
    "no positive class": (
        exact,
        {"classes": 3, "null_space": "positive"},
        {"null_space='split'": {"null_space": "split"}},
    ),
    "no projectors": (
        exact,
        {"measurement": "margin", "then": "projectors"},
        {"effects()": {"then": "effects"}},
    ),
    "rank of the symmetric solver": (
        exact,
        {"solver": "symmetric", "max_rank": 2},
        {"solver='gram'": {"solver": "gram"}, "'auto'": {"solver": "auto"}},
    ),
    "solver for mixed states": (
        exact,
        MIXED | {"solver": "gram", "max_rank": 2},
        {"solver='auto' and max_rank=None": {"solver": "auto", "max_rank": None}},
    ),
    "complex features": (
        exact,
        {"X": COMPLEX["X"]},
        {"encoding='precomputed'": {"encoding": "precomputed"}},
    ),
    "scaled states": (
        exact,
        COMPLEX | {"rescale": 2},
        {"leave out": {"rescale": 1.0}},
    ),
    "one state": (one_state, {}, {"in a list": {"wrap": lambda state: [state]}}),
    "too many features for the map": (
        exact,
        {"encoding": rotations(1)},
        {"n_components": {"n_components": 1}},
    ),
    "changed since fit": (
        changed,
        {},
        {"Fit again": {"refit": True}, "set it back": {"set_back": True}},
    ),
    "labels for indices": (accuracy_of, {}, {"np.searchsorted": {"labels": np.searchsorted}}),
    "solver's memory": (
        exact,
        TINY | {"rows": 100, "n_copies": 12},
        {"max_rank": example_rank, "sets it": {"gigabytes": 1}} | FEWER,
    ),
    "solver's memory, for a margin": (
        exact,
        TINY | {"rows": 100, "n_copies": 12, "measurement": "margin"},
        {"max_rank": example_rank} | FEWER,
    ),
    "solver's memory, for the nearest mean": (
        exact,
        TINY | {"estimator": hq.QuantumNearestMeanClassifier, "rows": 100, "n_copies": 12},
        {"max_rank": example_rank} | FEWER,
    ),
    "margin's memory": (
        exact,
        TINY | {"rows": 40, "n_copies": 4, "measurement": "margin"},
        {"fewer copies": ONE_COPY, "features": {"features": 1}, "rows": {"rows": 8}},
    ),
    "dense matrices": (
        exact,
        TINY | {"n_copies": 4, "then": "effects"},
        {"features": {"features": 1}, "Predictions": {"then": "predict"}} | FEWER,
    ),
    "principal directions": (
        exact,
        TINY | {"rows": 12, "features": 300, "standardize": "whiten"},
        {"standardize=True": {"standardize": True}, "fewer features": {"features": 5}},
    ),
    "sparse rows": (
        lambda steps=(): sparse(*steps),
        TINY,
        {"TruncatedSVD": {"steps": [TruncatedSVD(2, random_state=0)]}},
    ),
    "copies of mixed states": (exact, TINY | MIXED | {"n_copies": 6}, FEWER),
    "every mixed state": (
        exact,
        TINY
        | {"encoding": "precomputed", "X": random_states(20, 2, rank=2)[0]}
        | {"n_copies": 4, "measurement": "margin"},
        {"only the centroids": {"measurement": "auto"}} | FEWER,
    ),
    "wide register": (
        aer,
        TINY | {"features": 100},
        {"fewer features": {"features": 2}, "components": {"n_components": 2, "features": 40}},
    ),
    "noisy gates": (
        aer,
        TINY | {"features": 1, "n_copies": 6, "device": NOISE},
        {"At most": most_copies, "noisy_stages=['training'": {"device": NOISY_STATES}},
    ),
    "noisy gates without shots": (
        aer,
        TINY | {"features": 1, "n_copies": 6, "device": NOISE, "shots": None, "max_gates": 0},
        {"a number of shots and max_gates": {"shots": 10}},
    ),
    "probabilities from trajectories": (
        aer,
        TINY | WIDE | {"then": "vote_probabilities"},
        {"predict": {"then": "predict"}, "sample": {"then": "sample"}} | FEWER,
    ),
    "factored trajectories": (
        aer,
        TINY | WIDE | {"execution": "factored"},
        {"execution='auto'": {"execution": "auto"}},
    ),
    "wide vote table": (aer, WIDE | {"n_copies": 30}, FEWER),
    "noisy gates that were asked for": (
        aer,
        TINY | {"features": 1, "n_copies": 6, "device": NOISE, "synthesis": "short"},
        {"synthesis='auto' and no max_gates": {"device": NOISY_STATES} | NO_GATES},
    ),
    "noisy gates on very many copies": (
        aer,
        {"n_copies": 50, "device": NOISE},
        {"Without a device": {"device": None}, "noisy_stages=[]": {"device": NO_STAGES}},
    ),
    "not one noisy copy": (
        aer,
        TINY | {"features": 40, "device": NOISE},
        {"n_components": {"n_components": 2}},
    ),
    "very many noisy copies": (
        aer,
        {"n_copies": 50, "device": NOISY_STATES},
        {"Without a device": {"device": None}, "noisy_stages=[]": {"device": NO_STAGES}},
    ),
    "ideal gates": (
        aer,
        TINY | {"features": 1, "n_copies": 6, "max_gates": 0, "shots": None},
        {"At most": most_copies, "synthesis='auto' and no max_gates": NO_GATES},
    ),
    "gates on mixed states": (
        aer,
        TINY | MIXED | {"n_copies": 6, "synthesis": "generic"},
        {"At most": most_copies},
    ),
    "noisy gates on mixed states": (
        aer,
        TINY | MIXED | {"n_copies": 6, "device": NOISE},
        {"At most": most_copies},
    ),
    "joint execution on mixed states": (
        aer,
        TINY | MIXED | {"n_copies": 6, "execution": "joint"},
        {"At most": most_copies},
    ),
    "joint execution": (
        aer,
        TINY | {"features": 1, "n_copies": 6, "execution": "joint"},
        {"At most": most_copies, "execution='auto'": {"execution": "auto"}},
    ),
    "tomography's memory": (
        aer,
        TINY | {"features": 1, "n_copies": 6, "fit_shots": 100},
        {"At most": most_copies, "fit_shots=None": {"fit_shots": None}},
    ),
    "tomography for a margin": (
        aer,
        {"measurement": "margin", "fit_shots": 100},
        {"and max_gates": {"max_gates": 1}, "Leave fit_shots out": {"fit_shots": None}},
    ),
    "long generic circuit": (
        aer,
        {"features": 1, "n_copies": 10, "synthesis": "generic", "device": SAMPLER, "rows": 2},
        {'synthesis="short"': {"synthesis": "short", "then": "get_params"}} | FEWER,
    ),
    "long generic circuit on complex states": (
        aer,
        COMPLEX | {"n_copies": 10, "device": SAMPLER},
        {"Real, pure states": PURE_ROWS | {"synthesis": "short", "then": "get_params"}} | FEWER,
    ),
    "wide short circuit": (
        aer,
        {"features": 1, "n_copies": 17, "device": SAMPLER},
        FEWER,
    ),
    "short circuit for a mixed row": (
        aer,
        PURE_ROWS | {"n_copies": 2, "then": "circuit", "arguments": {"x": MIXED["X"][0]}},
        {"synthesis='generic'": {"synthesis": "generic"}},
    ),
    "mitigation for a mixed row": (
        aer,
        PURE_ROWS
        | {"n_copies": 2, "device": hq.Device(NOISE, mitigate_readout=True)}
        | {"arguments": {"X": MIXED["X"][:2]}},
        {"synthesis='generic'": {"synthesis": "generic"}},
    ),
    "small device": (
        aer,
        {"n_copies": 2, "device": BACKEND},
        {"features": {"features": 1}, "larger device": {"device": GenericBackendV2(5, seed=0)}}
        | FEWER,
    ),
    "qubits that the device lacks": (
        on_device,
        {"qubits": [2, 3]},
        {"from 0 to 2": {"qubits": [2, 0]}},
    ),
    "qubits and a pass manager": (
        on_device,
        {"qubits": [0, 1], "pass_manager": manager()},
        {"qubits": {"pass_manager": None}, "pass_manager": {"qubits": None}},
    ),
    "qubits on a bare sampler": (
        on_device,
        {"source": StatevectorSampler(seed=np.random.default_rng(0)), "qubits": [2, 1]},
        {"pass_manager": {"qubits": None, "pass_manager": manager(initial_layout=[2, 1])}},
    ),
    "another backend's pass manager": (
        on_device,
        {"pass_manager": manager(GenericBackendV2(3, ["cz", "rz", "sx", "x"], seed=0))},
        {"for this backend": {"pass_manager": manager()}},
    ),
    "gates without an error": (
        on_device,
        {"source": errors_on("cz"), "pass_manager": manager()},
        {"Add an error for cx": {"source": errors_on("cz", "cx")}},
    ),
    "noise that touches nothing": (
        aer,
        {"features": 1, "device": errors_on("cx")},
        {"device=None": {"device": None}},
    ),
    "simulator's method": (
        aer,
        {"device": MPS},
        {
            "density_matrix": {"device": AerSimulator(method="density_matrix")},
            "SamplerV2": {"device": SamplerV2.from_backend(MPS, seed=0)},
        },
    ),
    "simulator's option": (
        aer,
        {"device": SINGLE},
        {
            "Leave that out": {"device": AerSimulator()},
            "SamplerV2": {"device": SamplerV2.from_backend(SINGLE, seed=0)},
        },
    ),
    "sampler's seed": (
        seeded_sampler,
        {},
        {"default_rng": {"seed": np.random.default_rng(0)}, "Aer's": {"sampler": SamplerV2}},
    ),
    "probabilities from a sampler": (
        aer,
        {"device": SamplerV2.from_backend(BACKEND, seed=0), "then": "vote_probabilities"},
        {"its backend": {"device": BACKEND}},
    ),
    "shots in memory": (
        aer,
        TINY | {"device": SAMPLER, "shots": 2000},
        {"fewer rows": {"arguments": {"X": X[:1]}}, "fewer shots": {"shots": 100}},
    ),
    "confidence without shots": (
        aer,
        {"confidence": 0.9, "shots": None},
        {"must be a number": {"shots": 10}},
    ),
    "a sample without shots": (
        aer,
        {"shots": None, "then": "sample"},
        {"pass a number": {"arguments": {"shots": 5}}},
    ),
    "two budgets": (
        aer,
        {"then": "sample", "arguments": {"shots": 5, "total_shots": 50}},
        {"each row": {"arguments": {"shots": 5}}, "for all": {"arguments": {"total_shots": 50}}},
    ),
    "too small a budget": (
        aer,
        {"then": "sample", "arguments": {"total_shots": 1}},
        {"at least": least_shots},
    ),
    "mitigation in a PUB": (
        aer,
        {"device": hq.Device(NOISE, mitigate_readout=True), "then": "pub"},
        {
            "mitigate_readout=False": {"device": NOISE},
            "sampler as the device": {
                "device": hq.Device(SAMPLER, mitigate_readout=True),
                "then": "sample",
            },
        },
    ),
    "circuits of several shapes": (
        aer,
        {"encoding": "precomputed", "X": fixed_circuits(), "then": "pub"},
        {"rows as states": {"X": [Statevector(row) for row in fixed_circuits()]}},
    ),
    "another model's result": (read, {"reader": 2}, {"the model that made": {"reader": 1}}),
    "a job for its result": (
        read,
        {"unwrap": lambda job: job},
        {
            "job.result()": {"unwrap": lambda job: job.result()},
            "one of its entries": {"unwrap": lambda job: job.result()[0]},
            "a list": {"unwrap": lambda job: [job.result()]},
        },
    ),
    "file without its device": (reloaded, {"fitted_on": NOISE}, {"device=...": {"device": NOISE}}),
    "device for an ideal file": (reloaded, {"device": NOISE}, {"fit again": {"fitted_on": NOISE}}),
    "sweep on a sampler": (swept, {"device": SAMPLER}, {"a backend": {"device": BACKEND}}),
    "sweep with two noises": (
        swept,
        {"device": NOISE, "noise": [0.01]},
        {"a device": {"noise": None}, "sweep over noise": {"device": None}},
    ),
    "sweep without gates": (
        swept,
        {"estimator": hq.HelstromClassifier, "noise": [0.01]},
        {"AerHelstromClassifier": {"estimator": hq.AerHelstromClassifier}},
    ),
}


@pytest.fixture
def attempt(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(call, options):
        options = dict(options)
        monkeypatch.setenv("HQC_QISKIT_MEMORY_GB", str(options.pop("gigabytes", 1)))
        call(**options)

    return run


@pytest.mark.parametrize("refusal", REFUSALS)
def test_each_remedy_works(refusal, attempt):
    call, options, remedies = REFUSALS[refusal]
    with pytest.raises((ValueError, MemoryError)) as caught:
        attempt(call, options)
    message = str(caught.value)
    for words, change in remedies.items():
        assert words in message
        attempt(call, options | (change(message) if callable(change) else change))


@pytest.mark.parametrize(
    ("refusal", "useless"),
    [
        ("gates on mixed states", "needs no gates"),
        ("noisy gates on mixed states", "noiseless"),
        ("joint execution on mixed states", "execution='auto'"),
        ("wide short circuit", "max_gates"),
        ("noisy gates on very many copies", "trajectories"),
        ("qubits that the device lacks", "fewer copies"),
    ],
)
def test_a_remedy_that_cannot_work_is_not_named(refusal, useless, attempt):
    with pytest.raises((ValueError, MemoryError)) as caught:
        attempt(*REFUSALS[refusal][:2])
    assert useless not in str(caught.value)


@pytest.mark.parametrize(
    ("refused", "words", "mended"),
    [
        ("--mitigate", "--readout-error", "--mitigate --readout-error 0.01"),
        ("--margin 0.2", "--measurement margin", "--margin 0.2 --measurement margin"),
        ("--device manila --noise 0.01", "Leave out --noise", "--device manila"),
        ("--device nowhere", "athens", "--device athens"),
        ("--plot figure.txt", ".svg", "--plot figure.svg"),
    ],
)
def test_each_remedy_on_the_command_line_works(refused, words, mended, capsys, attempt):
    if "--device" in refused:
        pytest.importorskip("qiskit_ibm_runtime")
    rows, labels, _ = blobs(16, 1)
    Path("rows.csv").write_text("x,label\n" + "".join(map("{},{}\n".format, rows[:, 0], labels)))
    command = "compare rows.csv --copies 1 "
    assert main((command + refused).split()) == 2
    assert words in capsys.readouterr().err
    assert main((command + mended).split()) == 0
