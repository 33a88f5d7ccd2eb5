import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, minimize
from sklearn.datasets import make_moons

from hqc_qiskit.circuits.budget import fit_to_rows, refit_table
from tests.circuits.budget.plain import accuracy, balanced, encoded, line, margin_loss, outcomes_of
from tests.oracle import table_ridge


@pytest.mark.parametrize("margin", [0.03, 0.1, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_refit_is_a_general_solvers_optimum_at_full_contrast(n_classes, margin):
    rng = np.random.default_rng(n_classes)
    outcomes = rng.dirichlet(np.ones(8), size=90)
    targets = balanced((outcomes[:, :n_classes] + 0.1 * rng.random((90, n_classes))).argmax(axis=1))
    ridge = table_ridge(targets, margin)
    best = minimize(
        lambda x: margin_loss(outcomes, x.reshape(8, -1), targets, margin, ridge),
        np.full(8 * n_classes, 1 / n_classes),
        method="SLSQP",
        bounds=[(0, 1)] * (8 * n_classes),
        constraints=LinearConstraint(np.kron(np.eye(8), np.ones(n_classes)), 1, 1),
        tol=1e-13,
    ).x.reshape(8, -1)
    # This start is certain of everything, and mostly wrong.
    start = np.eye(n_classes)[(np.arange(8) + 1) % n_classes]
    stretched = (best - best.min()) / (1 - n_classes * best.min())
    assert_allclose(refit_table(outcomes, targets, margin, start), stretched, atol=2e-3)


def test_the_refit_undoes_a_shifted_boundary():
    X, y = make_moons(400, noise=0.15, random_state=0)
    vectors, targets = encoded(X, 2), balanced(y)
    compiled = fit_to_rows(vectors, targets, 0.1, 4, 8, line(4), 0)
    noisy = 0.6 * outcomes_of(compiled.circuit, vectors)
    noisy[:, compiled.class_weights[:, 0].argmax()] += 0.4
    assert accuracy(noisy @ compiled.class_weights, targets) < 0.8
    table = refit_table(noisy, targets, 0.1, compiled.class_weights)
    assert accuracy(noisy @ table, targets) > 0.93


def test_outcomes_that_say_nothing_get_even_shares():
    even = np.full((4, 2), 0.5)
    assert_allclose(refit_table(np.full((6, 4), 0.25), balanced(np.arange(6) % 2), 0.1, even), even)


@pytest.mark.parametrize(
    ("outcomes", "words"),
    [(np.full((2, 2), 512), "sum to 1"), (np.full((2, 2), np.nan), "sum"), (np.eye(3), "shape")],
)
def test_bad_outcomes_are_refused(outcomes, words):
    with pytest.raises(ValueError, match=words):
        refit_table(outcomes, np.eye(2) / 2, 0.1, np.eye(2))
