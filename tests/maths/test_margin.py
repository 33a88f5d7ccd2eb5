"""The margin measurement, against SciPy's general solver and its own limits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import NonlinearConstraint, minimize
from scipy.special import log_softmax
from scipy.stats import unitary_group

from hqc_qiskit.maths.measurements import margin as row_sample
from hqc_qiskit.maths.measurements import newton
from hqc_qiskit.maths.measurements.margin import RowStates, margin_factors
from tests.oracle import margin_ridge

pytestmark = pytest.mark.filterwarnings("error")


def problem(seed, n_rows, dimension, n_classes, kind=float):
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % n_classes
    rows = rng.normal(size=(n_rows, dimension)) + rng.normal(size=(n_classes, dimension))[labels]
    if kind is complex:
        rows = rows + 1j * (rng.normal(size=rows.shape) + np.roll(rows, 1, axis=1))
    targets = np.eye(n_classes)[labels] * rng.uniform(0.2, 1, (n_rows, 1))
    targets[0] = targets.max()
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), targets / targets.sum()


def effects(*args, **options):
    return np.array([f @ f.conj().T for f in margin_factors(*args, **options)])


def densities(rows):
    return np.einsum("ia,ib->iab", rows, rows.conj())


def chances(states, found):
    return np.einsum("iab,cba->ic", states, found).real


def objective(found, states, targets, margin):
    loss = -margin * (targets * log_softmax(chances(states, found) / margin, axis=1)).sum()
    roots = np.sqrt(np.linalg.eigvalsh(found).clip(0)).sum()
    return loss - 4 * margin_ridge(targets, margin) * len(found) ** -1.5 * roots


def general_solution(states, targets, margin):
    """SLSQP on the effects' own entries, with their eigenvalues as constraints."""
    size, n_classes = states.shape[1], targets.shape[1]

    def unpack(numbers):
        # Small units keep the first step inside the valid measurements.
        free = numbers.reshape(-1, size, size) / 5
        free = free + free.mT + 1j * (free - free.mT) + np.eye(size) / n_classes
        return np.array([*free, np.eye(size) - free.sum(axis=0)])

    result = minimize(
        lambda numbers: objective(unpack(numbers), states, targets, margin),
        np.zeros((n_classes - 1) * size**2),
        method="SLSQP",
        jac="3-point",
        constraints=NonlinearConstraint(
            lambda numbers: np.linalg.eigvalsh(unpack(numbers)).ravel(), 1e-5, np.inf
        ),
        options={"ftol": 1e-14, "maxiter": 500},
    )
    return unpack(result.x)


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize(("n_classes", "margin"), [(2, 0.1), (2, 0.5), (3, 0.1), (4, 0.03)])
@pytest.mark.parametrize("mixed", [False, True])
def test_a_general_solver_finds_the_same_measurement(kind, n_classes, margin, mixed):
    rows, targets = problem(1, 24, 3, n_classes, kind)
    states, owners = densities(rows), None
    if mixed:
        owners, targets = np.arange(24) % 12, targets[:12] / targets[:12].sum()
        rows = rows * np.sqrt(np.repeat([0.7, 0.2], 12))[:, None]
        states = densities(rows).reshape(2, 12, 3, 3).sum(axis=0)
    ours = effects(rows, targets, margin, owners)
    theirs = general_solution(states, targets, margin)
    values = [objective(found, states, targets, margin) for found in (ours, theirs)]
    assert values[0] <= values[1] + 1e-12
    assert_allclose(ours, theirs, rtol=0, atol=1e-5)


@pytest.mark.parametrize("kind", [float, complex])
def test_it_tends_to_the_helstrom_measurement(kind):
    rows, targets = problem(2, 60, 5, 2, kind)
    values, vectors = np.linalg.eigh(np.tensordot(targets @ [-1, 1], densities(rows), 1))
    positive = vectors[:, values > 0] @ vectors[:, values > 0].conj().T
    margins = [0.1, 10, 1e3, 1e6, 1e300]
    gaps = [np.abs(effects(rows, targets, margin)[1] - positive).max() for margin in margins]
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[0] > 0.05 and gaps[-2] < 1e-5


def test_three_classes_tend_to_the_least_error():
    angles = np.pi * np.arange(3) / 3
    rows = np.column_stack([np.cos(angles), np.sin(angles)])
    assert_allclose(effects(rows, np.eye(3) / 3, 1e9), 2 / 3 * densities(rows), rtol=0, atol=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_it_is_valid_and_blind_to_basis_order_phases_and_scale(seed):
    rng = np.random.default_rng(seed)
    n_rows, dimension, n_classes = (rng.choice(c) for c in ([5, 40, 700], [2, 7, 12], [2, 3, 5]))
    margin = rng.choice([1e-3, 0.01, 0.1, 1, 100])
    rows, targets = problem(seed, n_rows, dimension, n_classes, [float, complex][seed % 2])
    found = effects(rows, targets, margin)
    total = found.sum(axis=0)
    assert_allclose(total @ total, total, rtol=0, atol=1e-12)
    assert_allclose(rows @ total.T, rows, rtol=0, atol=1e-12)

    turn = unitary_group.rvs(dimension + 2, random_state=rng)[:dimension]
    turned = rows @ turn * np.exp(2j * np.pi * rng.random((n_rows, 1)))
    order = rng.permutation(n_rows)
    other = effects(turned[order], 7 * targets[order], margin)
    assert_allclose(
        chances(densities(turned), other), chances(densities(rows), found), rtol=0, atol=1e-9
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_what_no_row_reaches_is_shared_evenly_and_weightless_rows_change_nothing(n_classes):
    rows, targets = problem(3, 30, 4, n_classes)
    expected = np.array([np.eye(6) / n_classes] * n_classes)
    expected[:, :4, :4] = effects(rows, targets, 0.1)
    wider = np.vstack([np.pad(rows, [(0, 0), (0, 2)]), np.full(6, 6**-0.5)])
    assert_allclose(
        effects(wider, np.pad(targets, [(0, 1), (0, 0)]), 0.1), expected, rtol=0, atol=1e-9
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_class_without_a_prior_never_leads(n_classes):
    rows, targets = problem(4, 30, 4, n_classes)
    targets[:, 0] = 0
    assert chances(densities(rows), effects(rows, targets, 0.1)).argmax(axis=1).min() > 0


def test_many_blocks_of_rows_give_what_one_gives(monkeypatch):
    rows, targets = problem(5, 100, 4, 3)
    whole = effects(rows, targets, 0.1)
    monkeypatch.setattr("hqc_qiskit.maths.measurements.margin.CACHED_NUMBERS", 1)
    monkeypatch.setattr("hqc_qiskit.maths.measurements.margin._FEWEST_BLOCK_ROWS", 7)
    assert_allclose(effects(rows, targets, 0.1), whole, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_sample_of_rows_saves_work_and_changes_nothing(n_classes, kind, monkeypatch):
    rows, targets = problem(9, 1500, 12, n_classes, kind)
    # As in real encodings, a few directions hold most of the weight.
    rows = rows * 0.6 ** np.arange(12)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    sums, mixture = [], RowStates.mixture
    monkeypatch.setattr(RowStates, "mixture", lambda *args: sums.append(1) or mixture(*args))
    helped, work = effects(rows, targets, 0.02), len(sums)
    monkeypatch.setattr(row_sample, "_SAMPLE_SCALE", 0)
    assert_allclose(effects(rows, targets, 0.02), helped, rtol=0, atol=1e-9)
    assert work < 0.8 * (len(sums) - work)


def test_stopping_early_warns_and_stays_valid(monkeypatch):
    monkeypatch.setattr(newton, "_MOST_STEPS", 1)
    with pytest.warns(UserWarning, match="stopped at a gradient"):
        found = effects(*problem(7, 30, 4, 3), 0.1)
    assert_allclose(found.sum(axis=0), np.eye(4), rtol=0, atol=1e-12)


@pytest.mark.parametrize("margin", [0, -1, 1e-9, np.inf, np.nan])
def test_a_margin_out_of_range_is_refused(margin):
    with pytest.raises(ValueError, match="margin must be finite and at least 1e-06"):
        margin_factors(*problem(8, 9, 2, 2), margin)


def test_too_large_a_problem_is_refused(monkeypatch):
    monkeypatch.setenv("HQC_QISKIT_MEMORY_GB", "0.001")
    with pytest.raises(MemoryError, match="margin measurement of 300 states in 100 dimensions"):
        margin_factors(*problem(8, 300, 100, 2), 0.1)
