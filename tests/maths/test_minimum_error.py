"""The minimum-error measurement, against closed forms and the conditions for an optimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hqc_qiskit.maths.measurements import discrimination
from hqc_qiskit.maths.measurements.discrimination import minimum_error


def ensemble(seed, ranks, dimension, kind=complex, decay=1.0):
    rng = np.random.default_rng(seed)
    centroids = []
    for rank, prior in zip(ranks, rng.dirichlet(np.full(len(ranks), 5)), strict=True):
        real, imaginary = rng.normal(size=(2, dimension, rank))
        root = real if kind is float else real + 1j * imaginary
        root *= decay ** np.arange(dimension)[:, None]
        centroids.append(prior * root @ root.conj().T / np.linalg.norm(root) ** 2)
    return np.array(centroids)


def assert_valid(result, centroids):
    assert_allclose(result.effects.sum(axis=0), np.eye(centroids.shape[1]), atol=1e-12)
    assert np.linalg.eigvalsh(result.effects).min() > -1e-12
    achieved = np.einsum("cab,cba->", centroids, result.effects)
    assert achieved == pytest.approx(result.success, abs=1e-12)


@pytest.mark.parametrize(("n_copies", "expected"), [(1, 2 / 3), (2, 1 / 2 + 2**0.5 / 3)])
def test_three_states_at_sixty_degrees(n_copies, expected):
    kets = [np.array([np.cos(angle), np.sin(angle)]) for angle in np.radians([0, 60, 120])]
    kets = [np.kron(ket, ket) if n_copies == 2 else ket for ket in kets]
    result = minimum_error(np.array([np.outer(ket, ket) / 3 for ket in kets]))
    assert result.success == pytest.approx(expected, abs=1e-12)
    assert 0 <= result.gap < 1e-12


@pytest.mark.parametrize("seed", range(6))
def test_two_states_reach_the_helstrom_bound(seed):
    centroids = ensemble(seed, [1 + seed, 6], 6)
    bound = (1 + np.abs(np.linalg.eigvalsh(centroids[1] - centroids[0])).sum()) / 2
    result = minimum_error(centroids)
    assert result.success - 1e-14 <= bound <= result.success + result.gap + 1e-14
    assert result.gap < 1.1e-7


def test_classical_states_give_each_outcome_to_its_likeliest_state():
    joint = np.random.default_rng(0).dirichlet(np.ones(24)).reshape(4, 6)
    result = minimum_error(np.array([np.diag(row) for row in joint]))
    assert result.success == pytest.approx(joint.max(axis=0).sum(), abs=1e-7)


@pytest.mark.parametrize("seed", range(30))
def test_random_ensembles_meet_the_conditions_for_an_optimum(seed):
    rng = np.random.default_rng(seed)
    dimension, kind = rng.choice([1, 2, 5, 16]), [float, complex][seed % 2]
    ranks = rng.integers(1, dimension + 1, size=rng.integers(3, 7))
    centroids = ensemble(seed, ranks, dimension, kind, decay=rng.choice([1, 0.2]))
    result = minimum_error(centroids)
    assert_valid(result, centroids)
    assert result.gap < 1.1e-7
    dual = (centroids @ result.effects).sum(axis=0)
    assert np.linalg.eigvalsh((dual + dual.conj().T) / 2 - centroids).min() > -2e-7


@pytest.mark.parametrize("steps", [0, 2, 8])
def test_the_gap_of_an_unfinished_search_covers_the_optimum(steps, monkeypatch):
    centroids = ensemble(1, [8, 8, 3], 8)
    best = minimum_error(centroids).success
    monkeypatch.setattr(discrimination, "_MOST_STEPS", steps)
    result = minimum_error(centroids)
    assert_valid(result, centroids)
    assert result.success + 1e-6 < best < result.success + result.gap


def test_what_no_state_reaches_is_shared_evenly_and_a_prior_may_be_zero():
    centroids = np.array([np.diag(row) for row in [(0.5, 0, 0), (0, 0.5, 0), (0, 0, 0)]])
    diagonals = minimum_error(centroids).effects.diagonal(axis1=1, axis2=2)
    assert_allclose(diagonals, [(1, 0, 1 / 3), (0, 1, 1 / 3), (0, 0, 1 / 3)], atol=1e-12)


def test_states_that_differ_by_a_tiny_amplitude_keep_their_lead():
    kets = np.array([[1, 5e-8], [1, -5e-8]])
    result = minimum_error(np.array([np.outer(ket, ket) / 2 for ket in kets]))
    assert result.success == pytest.approx(0.5 + 5e-8, abs=1e-12)


def test_too_large_a_problem_is_refused(monkeypatch):
    monkeypatch.setenv("HQC_QISKIT_MEMORY_GB", "0.001")
    with pytest.raises(MemoryError, match="3 states in 100 dimensions"):
        minimum_error(np.array([np.eye(100) / 300] * 3))
