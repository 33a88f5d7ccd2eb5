import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, load_wine, make_moons

from hqc_qiskit.circuits.budget import fit_to_centroids
from tests.circuits.budget.plain import balanced, chances, encoded, line, random_vectors


def factors_of(vectors, targets):
    return [np.linalg.qr(vectors.conj() * np.sqrt(t)[:, None], "r").conj().T for t in targets.T]


def share_of_helstroms_lead(vectors, targets, n_gates):
    n_qubits = vectors.shape[1].bit_length() - 1
    compiled = fit_to_centroids(factors_of(vectors, targets), n_qubits, n_gates, line(n_qubits), 0)
    assert compiled.circuit.count_ops().get("cz", 0) <= n_gates
    difference = vectors.T * (targets[:, 0] - targets[:, 1]) @ vectors.conj()
    lead = np.abs(np.linalg.eigvalsh(difference)).sum() / 2
    return ((chances(compiled, vectors) * targets).sum() - 0.5) / lead


@pytest.mark.parametrize(
    ("data", "n_copies"),
    [
        (load_wine(return_X_y=True), 1),
        (load_iris(return_X_y=True), 2),
        (make_moons(200, noise=0.2, random_state=0), 2),
    ],
)
def test_twelve_gates_keep_most_of_helstroms_lead(data, n_copies):
    X, y = data
    assert 0.85 < share_of_helstroms_lead(encoded(X, n_copies), balanced(y % 2), 12) < 1 + 1e-9


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("size", [2, 4, 8])
def test_enough_gates_reach_helstroms_bound(size, is_complex):
    vectors = random_vectors(np.random.default_rng(size), 10, size, is_complex)
    share = share_of_helstroms_lead(vectors, balanced(np.arange(10) % 2), 20)
    assert share == pytest.approx(1, abs=2e-3)


def test_three_states_at_sixty_degrees_give_two_thirds():
    angles = np.arange(3) * np.pi / 3
    vectors = np.c_[np.cos(angles), np.sin(angles)]
    compiled = fit_to_centroids(factors_of(vectors, np.eye(3) / 3), 2, 2, [(0, 1)], 0)
    assert np.trace(chances(compiled, vectors)) / 3 == pytest.approx(2 / 3, abs=1e-4)


def test_equal_classes_share_every_string_and_an_empty_class_gets_none():
    factor = random_vectors(np.random.default_rng(0), 4, 4).T / np.sqrt(8)
    compiled = fit_to_centroids([factor, factor[:, :0], factor], 2, 1, None, 0)
    assert_allclose(compiled.class_weights, [[0.5, 0, 0.5]] * 4)


def test_too_many_qubits_are_refused():
    with pytest.raises(MemoryError, match="60 qubits"):
        fit_to_centroids([np.eye(2), np.eye(2)], 60, 12, None, 0)
