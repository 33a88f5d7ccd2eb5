import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, make_moons
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from hqc_qiskit.circuits.budget import RowObjective, fit_to_rows
from hqc_qiskit.circuits.gates import GateList
from tests.circuits.budget.plain import (
    accuracy,
    balanced,
    chances,
    encoded,
    line,
    margin_loss,
    outcomes_of,
    random_vectors,
)
from tests.oracle import table_ridge

VECTORS, TARGETS = random_vectors(np.random.default_rng(0), 12, 8), balanced(np.arange(12) % 2)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    ("n_vectors", "size", "n_qubits", "rank", "n_classes", "n_rows"),
    [
        pytest.param(5, 16, 4, None, 2, 5, id="few rows"),
        pytest.param(30, 8, 3, 3, 3, 30, id="observables"),
        pytest.param(30, 8, 3, 7, 4, 30, id="outcomes"),
        pytest.param(30, 4, 3, 3, 2, 11, id="mixed with an ancilla"),
        pytest.param(9, 2, 1, None, 2, 9, id="one qubit"),
    ],
)
def test_the_loss_and_its_gradient_are_those_of_qiskits_circuit(
    n_vectors, size, n_qubits, rank, n_classes, n_rows, is_complex
):
    rng = np.random.default_rng(size)
    vectors = random_vectors(rng, n_vectors, size, is_complex, rank)
    owners, targets = np.arange(n_vectors) % n_rows, rng.random((n_rows, n_classes))
    targets /= targets.sum()
    objective = RowObjective(vectors, owners, targets, 0.2, n_qubits, 5, line(n_qubits))
    cut = objective.ansatz.n_angles

    def plain(x):
        circuit = GateList(n_qubits, tuple(objective.ansatz.gates(x[:cut]))).circuit()
        outcomes = np.eye(n_rows)[owners].T @ outcomes_of(circuit, vectors)
        squares = x[cut:].reshape(n_classes, -1).T ** 2
        table = squares / squares.sum(axis=1, keepdims=True)
        return margin_loss(outcomes, table, targets, 0.2, table_ridge(targets, 0.2))

    x = rng.normal(size=cut + n_classes * 2**n_qubits)
    value, gradient = objective(x)
    assert value + 0.2 * np.log(n_classes) == pytest.approx(plain(x), abs=1e-12)
    for step in 1e-6 * rng.normal(size=(3, len(x))):
        assert 2 * gradient @ step == pytest.approx(plain(x + step) - plain(x - step), abs=1e-12)


@pytest.mark.parametrize("n_gates", [0, 1, 5, 12])
@pytest.mark.parametrize("edges", [None, [], line(5), [(1, 0), (1, 2), (2, 1), (3, 1), (3, 4)]])
def test_the_gates_keep_to_the_budget_and_the_edges(n_gates, edges):
    compiled = fit_to_rows(VECTORS, TARGETS, 0.1, 5, n_gates, edges, 0, steps=3)
    circuit = compiled.circuit
    pairs = [{circuit.find_bit(q).index for q in gate.qubits} for gate in circuit.data]
    pairs = [pair for pair in pairs if len(pair) == 2]
    assert len(pairs) == (0 if edges == [] else n_gates)
    assert edges is None or all(pair in map(set, edges) for pair in pairs)
    assert set(circuit.count_ops()) <= {"ry", "cz"}
    assert compiled.class_weights.min() >= 0
    assert_allclose(compiled.class_weights.sum(axis=1), np.ones(32))


def test_gates_run_side_by_side():
    circuit = fit_to_rows(VECTORS, TARGETS, 0.1, 7, 12, line(7), 0, steps=1).circuit
    assert circuit.depth(lambda gate: len(gate.qubits) == 2) == 4


def test_a_huge_budget_is_cut_to_what_can_help():
    compiled = fit_to_rows(VECTORS[:, :4], TARGETS, 0.1, 2, 10**9, None, 0)
    assert compiled.circuit.count_ops()["cz"] == 2


def test_the_seed_decides_the_result():
    first, again, other = (fit_to_rows(VECTORS, TARGETS, 0.1, 3, 4, None, s) for s in (1, 1, 2))
    assert first.circuit == again.circuit != other.circuit
    assert_array_equal(first.class_weights, again.class_weights)


def cancer():
    X, y = load_breast_cancer(return_X_y=True)
    components = PCA(15).fit_transform(scale(X))
    # The components keep their relative sizes, or the faint ones would be blown up.
    return encoded(components, 1, components.std(axis=0) / components.std()), y


def copies(data, n_copies):
    return encoded(data[0], n_copies), data[1]


@pytest.mark.parametrize(
    ("data", "least"),
    [
        (cancer(), 0.94),
        (copies(make_moons(400, noise=0.15, random_state=0), 2), 0.96),
        (copies(load_iris(return_X_y=True), 1), 0.9),
    ],
)
def test_twelve_gates_on_a_line_classify_held_out_rows(data, least):
    vectors, labels = data
    n_qubits = vectors.shape[1].bit_length() - 1
    compiled = fit_to_rows(
        vectors[::2], balanced(labels[::2]), 0.1, n_qubits, 12, line(n_qubits), 0
    )
    assert accuracy(chances(compiled, vectors[1::2]), balanced(labels[1::2])) > least


def test_ancillas_tell_more_classes_than_the_register_has_strings():
    # With this many rows, the ridge hardly holds the effects back.
    angles = np.arange(900) * np.pi / 3
    vectors, targets = np.c_[np.cos(angles), np.sin(angles)], balanced(np.arange(900) % 3)
    compiled = fit_to_rows(vectors, targets, 0.3, 2, 2, None, 0)
    # The best measurement of three states at 60° is right two times in three.
    assert (chances(compiled, vectors) * targets).sum() == pytest.approx(2 / 3, abs=0.01)


def test_states_that_differ_only_in_a_phase_are_told_apart():
    vectors = np.array([[1, 1j], [1, -1j]]) / np.sqrt(2)
    compiled = fit_to_rows(vectors, np.eye(2) / 2, 0.1, 1, 0, None, 0)
    assert_allclose(chances(compiled, vectors), np.eye(2), atol=1e-4)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"n_qubits": 40}, MemoryError, "40 qubits"),
        ({"n_qubits": 2}, ValueError, "cannot hold 8"),
        ({"n_gates": -1}, ValueError, "0 or more"),
        ({"edges": [(0, 3)]}, ValueError, "edge"),
        ({"edges": [(1, 1)]}, ValueError, "edge"),
        ({"margin": 0}, ValueError, "margin"),
        ({"vectors": VECTORS * np.nan}, ValueError, "finite"),
        ({"targets": -TARGETS}, ValueError, "negative"),
        ({"targets": TARGETS[1:]}, ValueError, "11 rows"),
        ({"owners": np.arange(1, 13)}, ValueError, "owner"),
    ],
)
def test_bad_input_is_refused(change, error, words):
    good = {"vectors": VECTORS, "targets": TARGETS, "margin": 0.1, "n_qubits": 3, "n_gates": 2}
    with pytest.raises(error, match=words):
        fit_to_rows(**good | {"edges": None, "seed": 0} | change)
