import numpy as np
import pytest
from qiskit.quantum_info import DensityMatrix

from hqc_qiskit.circuits.synthesis import fitting, short, synthesize_generic, synthesize_short
from hqc_qiskit.maths.bases import ProductBasis, SymmetricBasis
from hqc_qiskit.maths.measurements.measurement import Measurement
from tests.circuits.synthesis.problems import Problem, two_qubit_gates

EVEN = np.array([0.5, 0.5])


def compile_short(problem, **options):
    return synthesize_short(problem.measurement, **{"seed": 0, **options})


@pytest.mark.parametrize(
    ("features", "n_copies", "limit"),
    [(2, 2, 20), (3, 2, 30), (2, 3, 60), (3, 3, 140), (7, 2, 450), (2, 4, 300)],
)
def test_counts_stay_within_their_limits(features, n_copies, limit):
    problem = Problem(features, n_copies)
    compiled = compile_short(problem)
    assert compiled.method == "fitted"
    assert two_qubit_gates(compiled) <= limit
    assert set(compiled.circuit.count_ops()) == {"ry", "cz"}
    assert problem.error(compiled) < 1e-10


SMALL = [
    (1, 1, (9, 9), "split"),
    (1, 2, (9, 9), "split"),
    (1, 5, (9, 9), "split"),
    (2, 1, (9, 9), "split"),
    (10, 1, (20, 20), "split"),
    (6, 1, (1, 2), "split"),
    (2, 2, (1, 1), "split"),
    (3, 2, (2, 3), "positive"),
    (2, 3, (3, 2), "split"),
    (2, 2, (0, 3), "split"),
    (1, 1, (5, 5, 5), "split"),
    (2, 1, (9, 9, 9), "split"),
    (2, 2, (9, 9, 9), "split"),
    (2, 2, (2, 1, 1), "split"),
    (3, 2, (4, 4, 4), "split"),
    (3, 1, (1, 2, 9, 9, 3), "split"),
]


@pytest.mark.parametrize(("features", "n_copies", "rows", "null_space"), SMALL)
def test_exact_and_no_longer_than_generic(features, n_copies, rows, null_space):
    problem = Problem(features, n_copies, rows, null_space=null_space)
    compiled = compile_short(problem)
    assert problem.error(compiled) < 1e-10
    np.testing.assert_allclose(compiled.class_weights.sum(axis=1), 1)
    assert compiled.class_weights.min() >= 0
    generic = synthesize_generic(problem.measurement.within(problem.qubits))
    assert two_qubit_gates(compiled) <= two_qubit_gates(generic)


@pytest.mark.parametrize(("features", "n_copies", "rows", "null_space"), SMALL[4:])
def test_fits_that_fail_fall_back_on_an_exact_circuit(
    features, n_copies, rows, null_space, monkeypatch
):
    problem = Problem(features, n_copies, rows, null_space=null_space)
    compile_short(Problem(features, n_copies))  # Compressors are cached, and should not fail.
    monkeypatch.setattr(fitting, "MAX_STEPS", 1)
    compiled = compile_short(problem)
    assert compiled.method in {"cosine-sine", "generic"}
    assert problem.error(compiled) < 1e-10


def test_a_wrong_fit_is_not_used(monkeypatch):
    honest = short.fit

    def slightly_wrong(*arguments):
        return [g._replace(angles=tuple(a + 1e-7 for a in g.angles)) for g in honest(*arguments)]

    monkeypatch.setattr(short, "fit", slightly_wrong)
    problem = Problem(2, 2)
    compiled = compile_short(problem)
    assert compiled.method == "cosine-sine"
    assert problem.error(compiled) < 1e-10


def test_two_classes_beyond_a_fit_take_half_the_generic_count():
    problem = Problem(100, 1, (50, 200))
    problem.states = problem.states[:2]
    compiled = compile_short(problem)
    assert compiled.method == "cosine-sine"
    assert two_qubit_gates(compiled) <= 0.55 * 7319
    assert problem.error(compiled) < 1e-10


def test_a_measurement_that_needs_no_gates_gets_none():
    measurement = Measurement(SymmetricBasis(8, 1), np.eye(8), np.arange(8) % 2, EVEN)
    compiled = synthesize_short(measurement, seed=0)
    assert (compiled.method, two_qubit_gates(compiled)) == ("generic", 0)


@pytest.mark.parametrize(
    ("n_outcomes", "null_shares", "expected"),
    [(0, [0.5, 0.5], [0.5, 0.5]), (6, [0.5, 0.5], [0, 1]), (2, [0, 1], [0, 1])],
)
def test_constant_answers_need_no_circuit(n_outcomes, null_shares, expected):
    labels = np.ones(n_outcomes, dtype=int)
    measurement = Measurement(
        SymmetricBasis(3, 2), np.eye(6, n_outcomes), labels, np.array(null_shares, dtype=float)
    )
    compiled = synthesize_short(measurement, seed=0)
    assert (compiled.method, compiled.circuit.size()) == ("constant", 0)
    np.testing.assert_array_equal(compiled.class_weights, [expected] * 16)


@pytest.mark.parametrize(
    ("features", "n_copies", "rows"),
    [
        (2, 2, (2, 80)),
        (3, 2, (80, 3)),
        (2, 3, (2, 80)),
        (2, 3, (1, 4)),
        (2, 2, (30, 9, 5)),
        (2, 2, (5, 3, 1)),
    ],
)
def test_noise_favours_no_class_on_unbalanced_data(features, n_copies, rows):
    problem = Problem(features, n_copies, rows)
    vectors, labels = problem.measurement.vectors, problem.measurement.labels
    ranks = [np.linalg.matrix_rank(vectors[:, labels == c], tol=1e-5) for c in range(len(rows))]
    assert np.ptp(ranks) >= 1
    compiled = compile_short(problem)
    size = len(compiled.class_weights)
    strings = DensityMatrix(np.eye(size) / size).probabilities()
    np.testing.assert_allclose(strings @ compiled.class_weights, 1 / len(rows))


def test_the_seed_fixes_the_circuit():
    problem = Problem(2, 3)
    first, again, other = (compile_short(problem, seed=seed).circuit for seed in (1, 1, 2))
    assert first == again != other


LINE = [(0, 1), (2, 1), (2, 3), (3, 4), (4, 5)]
TREE = [(0, 1), (1, 2), (1, 3), (3, 4), (5, 2)]


@pytest.mark.parametrize(
    ("features", "n_copies", "rows", "coupling", "most"),
    [
        (2, 3, (60, 60), LINE, 72),
        (2, 3, (60, 60), TREE, 95),
        (1, 6, (60, 60), TREE, 70),
        (3, 2, (60, 60), TREE[:3], 32),
        (2, 2, (3, 3, 3), LINE[:3], 45),
    ],
)
def test_fits_keep_to_the_coupling(features, n_copies, rows, coupling, most):
    problem = Problem(features, n_copies, rows)
    compiled = compile_short(problem, coupling=coupling)
    circuit = compiled.circuit
    used = {frozenset(circuit.find_bit(q).index for q in gate.qubits) for gate in circuit.data}
    assert {pair for pair in used if len(pair) == 2} <= set(map(frozenset, coupling))
    assert two_qubit_gates(compiled) <= most
    assert problem.error(compiled) < 1e-10


@pytest.mark.parametrize("coupling", [[], [(0, 1), (2, 3)], LINE, [(0, 1), (1, 2), (2, 7)]])
def test_coupling_must_connect_the_registers(coupling):
    with pytest.raises(ValueError, match="qubits 0 to 3"):
        compile_short(Problem(2, 2), coupling=coupling)


@pytest.mark.parametrize(
    ("levels", "n_copies", "message"),
    [(3, 9, "18 qubits"), (64, 2, "2,080 dimensions"), (31, 2, "80,000 two-qubit gates on 10")],
)
def test_large_sizes_are_refused(levels, n_copies, message):
    basis = SymmetricBasis(levels, n_copies)
    measurement = Measurement(basis, np.eye(basis.size), np.arange(basis.size) % 2, EVEN)
    with pytest.raises(ValueError, match=message):
        synthesize_short(measurement, seed=0)


@pytest.mark.parametrize(("kind", "phase"), [(ProductBasis, 1), (SymmetricBasis, 1j)])
def test_measurement_must_be_real_and_symmetric(kind, phase):
    with pytest.raises(ValueError, match="must be real"):
        synthesize_short(Measurement(kind(3, 1), phase * np.eye(3, 2), np.arange(2), EVEN), seed=0)
