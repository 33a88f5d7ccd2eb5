import numpy as np
import pytest
from numpy.testing import assert_allclose

from hqc_qiskit.maths import inverse_root, linalg
from hqc_qiskit.maths.centroids import factor_of
from hqc_qiskit.maths.inverse_root import poles, tridiagonal_inverse_root


def random_matrix(rng, shape, kind):
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if kind is complex else 0)


@pytest.mark.parametrize("least", [1, 0.3, 1e-3, 1e-7, 1e-9, 1e-10, 1e-11, 2e-14])
def test_the_poles_give_the_inverse_square_root(least):
    shifts, weights = poles(least, 1)
    x = np.geomspace(least, 1, 2000)
    assert_allclose((weights / (x[:, None] + shifts)).sum(axis=1), x**-0.5, rtol=1e-11)


@pytest.mark.parametrize("size", [2, 31, 32, 33, 100])
def test_the_root_of_a_tridiagonal_matrix_that_falls_apart(size):
    rng = np.random.default_rng(size)
    main, side = rng.uniform(2, 3, size), rng.uniform(-1, 1, size - 1)
    side[5::40] = 0
    values, vectors = np.linalg.eigh(np.diag(main) + np.diag(side, -1))
    found = tridiagonal_inverse_root(main, side, values[0])
    assert_allclose(found, vectors / np.sqrt(values) @ vectors.T, atol=1e-12)


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize(
    ("n_zeros", "middle"),
    [(0, inverse_root.DenseRoot), (7, inverse_root.SpectralRoot)],
    ids=["full", "cut"],
)
@pytest.mark.parametrize("size", [64, 150])
def test_the_root_is_that_of_the_known_spectrum(size, n_zeros, middle, kind):
    rng = np.random.default_rng(size)
    vectors = np.linalg.qr(random_matrix(rng, (size, size), kind))[0][:, n_zeros:]
    values = np.geomspace(1e-6, 0.5, size - n_zeros)
    root = inverse_root.inverse_root(np.tril(vectors * values @ vectors.conj().T), 1e-14)
    assert isinstance(root.middle, middle)
    expected = vectors / np.sqrt(values) @ vectors.conj().T
    for rows in (random_matrix(rng, (9, size), complex), rng.normal(size=(1, size))):
        assert_allclose(root.times(rows), rows @ expected.T, atol=1e-6)


def test_a_slightly_negative_matrix_gets_a_factor_of_its_positive_part():
    matrix = np.array([[1, 0, 0], [0, 1e-15, 1e-7], [0, 1e-7, 0]])
    factor = factor_of(matrix)
    assert_allclose(factor @ factor.T, matrix, atol=1e-7)


def test_the_largest_side_is_the_last_whose_workspace_fits_32_bits():
    for workspace in (lambda n: 2 * n**2 + 6 * n + 1, lambda n: 2 * n**2 + 5 * n + 1):
        assert workspace(linalg.LARGEST_EIGH) < 2**31 <= workspace(linalg.LARGEST_EIGH + 1)


@pytest.mark.parametrize("kind", [float, complex])
def test_the_drivers_for_larger_sides_agree(kind, monkeypatch):
    rows = random_matrix(np.random.default_rng(0), (20, 30), kind) / 30
    matrix = rows.T @ rows.conj()
    expected = inverse_root.inverse_root(matrix.copy(), 1e-14).times(rows)
    monkeypatch.setattr(linalg, "LARGEST_EIGH", 10)
    monkeypatch.setattr(inverse_root, "LARGEST_EIGH", 10)
    values, vectors = linalg.eigh(matrix)
    assert_allclose(vectors * values @ vectors.conj().T, matrix, atol=1e-13)
    assert_allclose(inverse_root.inverse_root(matrix, 1e-14).times(rows), expected, atol=1e-10)
