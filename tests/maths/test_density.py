import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import random_density_matrix, random_statevector

import hqc_qiskit as hq


@pytest.mark.parametrize("p0", [0.5, 0.2])
def test_bound_of_two_pure_states_has_its_closed_form(p0):
    a, b = (random_statevector(3, seed=seed).data for seed in (0, 1))
    states = np.outer(a, a.conj()), np.outer(b, b.conj())
    overlap = abs(np.vdot(a, b)) ** 2
    expected = (1 + np.sqrt(1 - 4 * p0 * (1 - p0) * overlap)) / 2
    assert hq.helstrom_bound(*states, priors=[p0, 1 - p0]) == pytest.approx(expected)
    assert hq.trace_distance(*states) == pytest.approx(np.sqrt(1 - overlap))


@pytest.mark.parametrize("seed", range(4))
def test_measurements_of_complex_mixed_states(seed):
    rho0, rho1 = (random_density_matrix(5, rank=2, seed=2 * seed + k).data for k in (0, 1))
    bound = hq.helstrom_bound(rho0, rho1, priors=[0.4, 0.6])
    plus, minus, null = hq.helstrom_measurement(rho0, rho1, priors=[0.4, 0.6])
    assert np.trace(0.6 * plus @ rho1 + 0.4 * minus @ rho0) == pytest.approx(bound)
    assert np.trace(null) == pytest.approx(1)
    effects = hq.pretty_good_measurement([rho0, rho1], priors=[0.4, 0.6])
    assert_allclose(effects.sum(axis=0), np.eye(5), atol=1e-12)
    success = np.trace(0.4 * effects[0] @ rho0 + 0.6 * effects[1] @ rho1).real
    assert bound**2 <= success <= bound


def test_pretty_good_measurement_of_the_trine():
    angles = np.arange(3) * 2 * np.pi / 3
    states = np.array([np.outer(v, v) for v in zip(np.cos(angles), np.sin(angles), strict=True)])
    assert_allclose(hq.pretty_good_measurement(states), states * 2 / 3, atol=1e-12)


@pytest.mark.parametrize(("r", "s", "gain"), [(0.1, 0.4, 0.075), (0.6, 0.9, 0.075), (0.3, 0.7, 0)])
def test_the_three_cases_of_the_papers_appendix(r, s, gain):
    rho, sigma = np.diag([1 - r, r]), np.diag([1 - s, s])
    one = hq.helstrom_bound(rho, sigma)
    assert one == pytest.approx((1 + s - r) / 2)
    two = hq.helstrom_bound(np.kron(rho, rho), np.kron(sigma, sigma))
    assert two - one == pytest.approx(gain, abs=1e-12)


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (np.eye(2), "trace"),
        (np.eye(3) / 3, "shape"),
        ([1, 0, 0], "shape"),
        ([0.5, 0.5], "trace"),
        ([[0.5, 1], [0, 0.5]], "Hermitian"),
        ([[2, 0], [0, -1]], "negative"),
        ([[np.nan, 0], [0, 1]], "NaN"),
    ],
)
def test_what_is_no_density_matrix_is_refused(state, cause):
    with pytest.raises(ValueError, match=cause):
        hq.helstrom_bound(np.eye(2) / 2, state)
