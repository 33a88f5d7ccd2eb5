"""A user's circuit gives the state that Qiskit gives it, on every row and on both paths."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import (
    AnnotatedOperation,
    ControlModifier,
    Gate,
    Instruction,
    InverseModifier,
    Parameter,
    ParameterVector,
    PowerModifier,
    library,
)
from qiskit.circuit.random import random_circuit
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import (
    Pauli,
    SparsePauliOp,
    Statevector,
    random_clifford,
    random_hermitian,
    random_statevector,
    random_unitary,
)
from qiskit.synthesis import QDrift
from qiskit.transpiler import CouplingMap
from sklearn.base import clone

import hqc_qiskit as hq
from hqc_qiskit.circuits.gates import STANDARD_GATES
from hqc_qiskit.circuits.preparation import formulas, translation
from hqc_qiskit.circuits.preparation.users import CircuitRows, FeatureMap
from hqc_qiskit.estimators.validation import as_states
from tests.quantum_oracle import matrices

pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")

A, B = ParameterVector("feature", 2)
X_PLUS_Z = SparsePauliOp(["X", "Z"])
TIMES = [[0], [0.5], [1], [1.5]]
# Qiskit's own state preparation has fidelity 0 with this.
NEARLY_SPARSE = np.array([1e-7, 0, 0, 0, 1, 1e-7, 0, 1]) / np.sqrt(2)


def holding(*operations, width=None):
    circuit = QuantumCircuit(width or max(operation.num_qubits for operation in operations))
    for operation in operations:
        circuit.append(operation, range(operation.num_qubits))
    return circuit


def labels(rows):
    return np.arange(len(rows)) % 2


def encoded(circuit, X):
    return hq.HelstromClassifier(encoding=circuit).fit(X, labels(X)).encode(X)


def assert_same_states(found, wanted):
    assert_allclose(matrices(found), matrices([np.asarray(s) for s in wanted]), atol=1e-10)


def assert_follows_qiskit(circuit, X, *, on_aer=True):
    """As a map, as a saved map, and as rows."""
    bound = [circuit.assign_parameters(x) for x in X]
    wanted = [Statevector(each).data for each in bound]
    assert_same_states(encoded(circuit, X), wanted)
    assert_same_states(encoded(FeatureMap.of(circuit).circuit(), X), wanted)
    assert_same_states(as_states(bound), wanted)
    if isinstance(kept := as_states(bound, keep_circuits=True), CircuitRows):
        assert_same_states(kept.states(), wanted)
        assert_same_states([Statevector(each).data for each in kept.circuits()], wanted)
    for encoding, rows in [(circuit, X), ("precomputed", bound)] * on_aer:
        model = hq.AerHelstromClassifier(encoding=encoding).fit(rows, labels(X))
        means = [np.mean(matrices(wanted[k::2]), axis=0) for k in (0, 1)]
        assert_allclose(model.centroids(), means, atol=1e-10)


def test_an_evolution_is_exact_on_every_row():
    circuit = holding(library.PauliEvolutionGate(X_PLUS_Z, A))
    assert abs(encoded(circuit, TIMES)[-1, 1]) ** 2 == pytest.approx(0.363, abs=1e-3)
    assert_follows_qiskit(circuit, TIMES)


def test_a_formula_keeps_its_brackets():
    states = encoded(holding(library.RYGate(2 / (-A * B))), [[1, 1], [1, 2]])
    assert_allclose(states[1], [0.878, -0.479], atol=1e-3)


def test_a_formula_in_an_old_file_keeps_its_value():
    old = formulas.from_infix("2/-x0*x1 - acos(x0/4)**2")
    assert formulas.evaluate(old, [3.0, 2.0]) == pytest.approx(-4 / 3 - np.arccos(0.75) ** 2)


@pytest.mark.parametrize("count", [30, 1000])
@pytest.mark.parametrize("gate", [library.RYGate, library.CRYGate])
def test_the_mean_of_many_features(gate, count, tmp_path):
    circuit = holding(library.HGate(), gate(sum(ParameterVector("x", count)) / count))
    X = np.random.default_rng(0).uniform(0, 3, (4, count))
    model = hq.HelstromClassifier(encoding=circuit).fit(X, labels(X))
    wanted = [Statevector(holding(library.HGate(), gate(x.mean()))) for x in X]
    assert_same_states(model.encode(X), wanted)
    assert not failures(circuit, X)
    hq.save_model(model, tmp_path / "model")
    assert_allclose(hq.load_model(tmp_path / "model").encode(X), model.encode(X))


@pytest.mark.parametrize("idle", [library.RZGate(0.0 * B), library.GlobalPhaseGate(B)])
def test_a_feature_without_effect(idle):
    assert_follows_qiskit(holding(library.RYGate(A), idle), [[1, 2], [3, 4], [5, 6]])


def random_formula(rng, parameters, depth):
    if depth == 0:
        return parameters[rng.integers(len(parameters))]
    inner = random_formula(rng, parameters, depth - 1)
    if rng.random() < 0.3:
        names = [
            "__neg__",
            "abs",
            "arccos",
            "arcsin",
            "arctan",
            "conjugate",
            "cos",
            "exp",
            "log",
            "sign",
            "sin",
            "tan",
        ]
        return getattr(inner, rng.choice(names))()
    other = [-1, 2, 3, 0.5, -1.7][rng.integers(5)]
    if rng.random() < 0.6:
        other = random_formula(rng, parameters, rng.integers(depth))
    function = getattr(operator, rng.choice(["add", "sub", "mul", "truediv", "pow"]))
    return function(inner, other) if rng.random() < 0.5 else function(other, inner)


def test_random_formulas():
    rng, compared = np.random.default_rng(0), 0
    for _ in range(800):
        try:
            angle = random_formula(rng, ParameterVector("v", 3), rng.integers(1, 6))
            circuit = holding(library.RYGate(angle))
            X = rng.uniform(-2, 2, (2, circuit.num_parameters))
            bound = [circuit.assign_parameters(x) for x in X]
        except (ArithmeticError, RuntimeError, TypeError, QiskitError):
            continue
        if not all(abs(each.data[0].params[0]) < 1e3 for each in bound):
            continue
        try:
            states = encoded(circuit, X)
        except ValueError as error:
            # Qiskit passes through complex numbers, as in abs(log(-1)), and we refuse to.
            assert "no value" in str(error) or "no real formula" in str(error)
            continue
        wanted = [Statevector(each).data for each in bound]
        assert_allclose(matrices(states), matrices(wanted), atol=1e-8, err_msg=str(angle))
        compared += 1
    assert compared > 400


def random_operation(rng, angle, width):
    seed, size = int(rng.integers(2**31)), int(rng.integers(1, width + 1))
    paulis = ["".join(rng.choice(list("IXYZ"), size)) for _ in range(3)]
    terms = SparsePauliOp(paulis, rng.normal(size=3))
    kind = rng.integers(12)
    if kind < 3:
        likes = [g for g in STANDARD_GATES.values() if isinstance(g, Gate)]
        likes = [g for g in likes if 0 < g.num_qubits <= width]
        like = likes[seed % len(likes)]
        return like.base_class(*(angle() for _ in like.params))
    if kind < 6 and width > 1:
        control = ControlModifier(count := int(rng.integers(1, width)), seed % 2**count)
        others = [InverseModifier(), PowerModifier(2), PowerModifier(-1)][: rng.integers(3)]
        inner = random_operation(rng, angle, width - count)
        modifiers = list(rng.permutation([control, *others]))
        if isinstance(inner, AnnotatedOperation):  # Qiskit cannot bind nested ones.
            return AnnotatedOperation(inner.base_op, inner.modifiers + modifiers)
        return AnnotatedOperation(inner, modifiers)
    if kind < 8:
        return library.PauliEvolutionGate(terms, angle())
    if kind == 8:
        inner = holding(library.PauliEvolutionGate(terms, angle()), library.RXGate(angle()))
        inner.global_phase = 0.4
        return inner.to_gate()
    return [
        library.PermutationGate(rng.permutation(size)),
        library.UnitaryGate(random_unitary(2**size, seed=seed)),
        library.HamiltonianGate(random_hermitian(2**size, seed=seed), 0.7),
        library.DiagonalGate(np.exp(1j * rng.normal(size=2**size))),
        library.QFTGate(size),
        library.PauliGate(paulis[0]),
        library.PauliProductRotationGate(Pauli(paulis[0]), angle()),
        AnnotatedOperation(library.XGate(), PowerModifier(0.3)),
    ][rng.integers(8)]


@pytest.mark.parametrize("seed", range(24))
def test_random_circuits(seed):
    rng, circuit = np.random.default_rng(seed), QuantumCircuit(3)

    def angle():
        return [A, B, 2 / (-A * B), (A - B).sin(), 0.3][rng.integers(5)]

    circuit.initialize(random_statevector(4, seed=seed), [2, 0])
    circuit.u(A, B, 1, 1)
    circuit.append(random_clifford(2, seed=seed), [1, 2])
    for _ in range(5):
        operation = random_operation(rng, angle, 3)
        circuit.append(operation, rng.permutation(3)[: operation.num_qubits].tolist())
    assert_follows_qiskit(circuit, rng.uniform(0.2, 3, (3, 2)), on_aer=seed < 3)


@pytest.mark.parametrize(
    "operation",
    [
        library.PauliEvolutionGate(SparsePauliOp(["XX", "ZZ"], [1, 2]), A, synthesis=QDrift()),
        library.PauliEvolutionGate([SparsePauliOp("X"), SparsePauliOp("Z")], A).control(),
        library.PauliEvolutionGate(SparsePauliOp(["XXI", "IZZ", "YII"]), A),
        library.UnitaryGate(library.RXXGate(1e-6).to_matrix()),
        library.UnitaryGate(random_unitary(16, seed=0)),
        library.StatePreparation(NEARLY_SPARSE),
    ],
)
def test_operations_whose_definition_is_inexact(operation):
    turn = holding(library.RYGate(A), library.HGate(), library.CHGate()).to_gate()
    assert_follows_qiskit(holding(turn, operation), TIMES)


@pytest.mark.parametrize("state", [NEARLY_SPARSE, "+r1", 5])
def test_initialize_is_exact(state):
    circuit = QuantumCircuit(3)
    circuit.initialize(state)
    circuit.rx(A, 0)
    assert_follows_qiskit(circuit, TIMES)


def test_initialize_on_an_entangled_qubit_leaves_a_mixed_state():
    circuit = holding(library.HGate(), library.CXGate(), library.Initialize([0.6, 0.8]))
    wanted = np.kron(np.eye(2) / 2, np.outer([0.6, 0.8], [0.6, 0.8]))
    assert_allclose(as_states([holding(circuit.to_instruction())])[0], wanted, atol=1e-12)


class ParameterizedInitialize(Instruction):
    """As in qiskit-machine-learning's `raw_feature_vector`."""

    def __init__(self, amplitudes):
        super().__init__(type(self).__name__, len(amplitudes).bit_length() - 1, 0, amplitudes)

    def _define(self):
        self.definition = holding(library.Initialize(np.array(self.params, float), normalize=True))


def test_raw_feature_vector(tmp_path):
    circuit = holding(ParameterizedInitialize(ParameterVector("x", 8)[:]))
    X = np.r_[np.random.default_rng(0).normal(size=(3, 8)), [NEARLY_SPARSE]]
    assert_follows_qiskit(circuit, X)
    circuit.cry(circuit.parameters[0], 0, 2)
    assert_follows_qiskit(circuit, X)
    model = hq.AerHelstromClassifier(encoding=circuit, shots=None).fit(X, labels(X))
    hq.save_model(model, tmp_path / "model")
    loaded = hq.load_model(tmp_path / "model")
    assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-10)
    assert hq.cross_check(clone(loaded), X, labels(X)).encoding_error < 1e-12
    with pytest.raises(ValueError, match="all zero"):
        model.predict(0 * X)


class Lying(Gate):
    """Its matrix and its definition agree at 0 only."""

    def __init__(self, angle):
        super().__init__("lying", 1, [angle])

    def _define(self):
        self.definition = holding(library.RXGate(self.params[0]))

    def __array__(self, dtype=None, copy=None):
        return library.RYGate(float(self.params[0])).to_matrix()


@pytest.mark.parametrize(
    ("operations", "cause"),
    [
        ([library.PauliEvolutionGate(SparsePauliOp(["X" * 7, "Z" * 7]), A)], "do not commute"),
        ([AnnotatedOperation(library.RXGate(A), PowerModifier(0.5))], "to the power 0.5"),
        ([Lying(A)], "'lying'"),
        ([library.RVGate(A, 1, 2)], "'rv'"),
        ([library.RXGate(A), library.Initialize([0.6, 0.8])], "that it has used"),
    ],
)
def test_a_map_without_exact_gates_is_refused_and_the_remedy_works(operations, cause):
    circuit = holding(*operations)
    with pytest.raises(ValueError, match=f"{cause}.*encoding='precomputed'"):
        encoded(circuit, TIMES)
    bound = [circuit.assign_parameters(x) for x in TIMES]
    assert_same_states(encoded("precomputed", bound), map(Statevector, bound))


def test_trotter_steps_are_taken_on_request():
    evolution = library.PauliEvolutionGate(SparsePauliOp(["X" * 7, "Z" * 7]), A)
    assert_follows_qiskit(holding(evolution).decompose(), TIMES, on_aer=False)


@pytest.mark.parametrize("kind", [hq.HelstromClassifier, hq.AerHelstromClassifier])
def test_transpiled_rows_keep_their_labels(kind):
    rows = [QuantumCircuit(2), QuantumCircuit(2)]
    for k, row in enumerate(rows):
        row.x(k)
        row.swap(0, 1)
    model = kind(encoding="precomputed").fit(rows, [0, 1])
    assert model.predict([transpile(row, optimization_level=2) for row in rows]).tolist() == [0, 1]


@pytest.mark.parametrize("qubits", [[2, 0, 1], [30, 28, 29], [5, 1, 3]])
@pytest.mark.parametrize("keep", [False, True])
def test_any_layout_is_undone(qubits, keep):
    rows = [random_circuit(3, 4, seed=seed) for seed in range(4)]
    options = {"coupling_map": CouplingMap.from_line(40), "initial_layout": qubits}
    options |= {"basis_gates": ["u", "cx"], "optimization_level": 1, "seed_transpiler": 0}
    for row in rows:
        row.barrier()
    states = as_states([transpile(row, **options) for row in rows], keep_circuits=keep)
    states = states.states() if isinstance(states, CircuitRows) else states
    assert_same_states(states, map(Statevector, rows))
    circuit = library.zz_feature_map(3)
    X = np.random.default_rng(0).uniform(0, 3, (2, 3))
    if np.ptp(qubits) == 2:
        assert_same_states(encoded(transpile(circuit, **options), X), encoded(circuit, X))
    else:
        with pytest.raises(ValueError, match="before transpiling"):
            encoded(transpile(circuit, **options), X)


def waiting(angle, length, unit):
    circuit = holding(library.RXGate(angle))
    circuit.delay(length, 0, unit)
    return circuit


@pytest.mark.parametrize("unit", ["us", "dt"])
@pytest.mark.parametrize("as_map", [True, False])
def test_a_delay_relaxes_its_qubit(as_map, unit, tmp_path):
    backend = hq.fake_backend("manila")
    circuit = waiting(A, 200 if unit == "us" else round(200e-6 / backend.dt), unit)
    rows = [[0], [np.pi]] if as_map else [circuit.assign_parameters([a]) for a in (0, np.pi)]
    ideal = hq.AerHelstromClassifier(encoding=circuit if as_map else "precomputed", shots=None)
    assert_allclose(ideal.fit(rows, [0, 1]).predict_proba(rows), np.eye(2), atol=1e-9)
    assert ideal.state_circuit(rows[1]).count_ops()["delay"] == 1
    model = clone(ideal).set_params(device=hq.Device(backend, qubits=[0])).fit(rows, [0, 1])
    survival = np.exp(-200e-6 / backend.target.qubit_properties[0].t1)
    assert survival == pytest.approx(0.22, abs=0.005)
    assert model.centroids()[1][1, 1] == pytest.approx(survival, abs=1e-3)
    assert model.predict_proba(rows)[1, 1] == pytest.approx(survival, abs=0.06)
    hq.save_model(ideal, tmp_path / "model")
    assert hq.load_model(tmp_path / "model").state_circuit(rows[1]) == ideal.state_circuit(rows[1])


def test_each_row_waits_its_own_time():
    backend, lengths = hq.fake_backend("manila"), [20, 200]
    rows = [waiting(np.pi, length, "us") for length in lengths]
    model = hq.AerHelstromClassifier(encoding="precomputed", device=hq.Device(backend, qubits=[0]))
    wanted = np.exp(-1e-6 * np.array(lengths) / backend.target.qubit_properties[0].t1)
    assert_allclose(np.array(model.fit(rows, [0, 1]).centroids())[:, 1, 1], wanted, atol=1e-3)


@pytest.mark.parametrize("name", ["manila", "cairo", "torino"])
def test_a_delay_reaches_the_device_on_every_copy(name):
    circuit = holding(library.RYGate(A), library.CXGate())
    circuit.delay(2, 1, "us")
    device = hq.fake_backend(name)
    model = hq.AerHelstromClassifier(2, encoding=circuit, device=device, max_gates=2)
    pub = model.fit(TIMES, labels(TIMES)).pub(TIMES)
    assert pub[0].count_ops()["delay"] == 2


def test_a_delay_that_cannot_act_does_not_pass_in_silence():
    with pytest.raises(ValueError, match="fixed length"):
        encoded(waiting(1, Parameter("t"), "us"), TIMES)
    model = hq.AerHelstromClassifier(encoding=waiting(A, 1, "us"))
    with pytest.raises(ValueError, match="A delay"):
        model.set_params(device=hq.depolarizing_noise(0.01)).fit(TIMES, labels(TIMES))
    (row := waiting(1, 1, "us")).reset(0)
    with pytest.warns(UserWarning, match="delays have no effect"):
        as_states([row], keep_circuits=True)


def test_kets_are_vectors():
    states = np.array([random_statevector(3, seed=seed).data for seed in range(4)])
    for kets in (states[:, :, None], [states[0], *states[1:, :, None]]):
        assert_same_states(encoded("precomputed", kets), states)
        model = hq.AerHelstromClassifier(encoding="precomputed", shots=None)
        assert hq.cross_check(model, kets, labels(states)).encoding_error < 1e-12


def test_wide_rows_are_applied_in_runs():
    rows = [random_circuit(14, 6, seed=seed) for seed in range(2)]
    overlaps = [np.vdot(Statevector(r).data, s) for r, s in zip(rows, as_states(rows), strict=True)]
    assert_allclose(np.abs(overlaps), 1, atol=1e-12)


def failures(encoding, rows):
    model = hq.AerHelstromClassifier(encoding=encoding, shots=None, random_state=0)
    return set(hq.cross_check(model, rows, labels(rows)).failures)


def test_the_cross_check_catches_a_trotter_step(monkeypatch):
    circuit = holding(library.PauliEvolutionGate(X_PLUS_Z, A))
    assert not failures(circuit, TIMES)
    monkeypatch.setattr(
        translation, "_evolution", lambda op, *rest: translation._of_circuit(op.definition, *rest)
    )
    assert failures(circuit, TIMES) == {"encoding_error"}


def test_the_cross_check_catches_lost_brackets(monkeypatch):
    circuit, X = holding(library.RYGate(2 / (-A * B))), [[1, 1], [1, 2], [2, 3]]
    assert not failures(circuit, X)
    wrong = formulas.from_infix("2/-x0*x1")
    monkeypatch.setattr(formulas, "_postfix", lambda *_: wrong)
    with pytest.raises(ValueError, match="this version of Qiskit"):
        encoded(circuit, X)
    monkeypatch.setattr(formulas, "_require_same_value", lambda _: None)
    assert failures(circuit, X) == {"encoding_error"}


def test_the_cross_check_catches_wrong_gates_of_rows(monkeypatch):
    rows = [holding(library.CRXGate(k), library.RYGate(k), library.CXGate()) for k in (1, 2, 3)]
    assert not failures("precomputed", rows)
    plain = CircuitRows.angles_for
    monkeypatch.setattr(CircuitRows, "angles_for", lambda *args: plain(*args) * (1 + 1e-6))
    assert failures("precomputed", rows) == {"encoding_error"}
