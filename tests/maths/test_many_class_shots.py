"""Shot noise among many classes, against every possible count and against simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multinomial

from hqc_qiskit.maths.shots import expected_accuracy, flip_probability, shots_needed

THREE = [[1 / 3] * 3, [0.5, 0, 0.5], [0.001, 0.49, 0.509], [0.3, 0.36, 0.34], [0, 1, 0]]
FOUR = [[0.25] * 4, [0.1, 0.4, 0.2, 0.3], [0.02, 0.01, 0.9, 0.07], [0, 0.5, 0.5, 0]]


def winning_chances(row, shots):
    """Each class's chance to win, summed over all counts."""
    free = np.indices((shots + 1,) * (len(row) - 1)).reshape(len(row) - 1, -1).T
    counts = np.column_stack([free, shots - free.sum(axis=1)])
    counts = counts[counts[:, -1] >= 0]
    return np.bincount(counts.argmax(axis=1), multinomial.pmf(counts, shots, row), len(row))


def all_winning_chances(row, shots):
    return 1 - flip_probability([row] * len(row), shots, labels=range(len(row)))


@pytest.mark.parametrize(
    ("rows", "shots", "tolerance"),
    [(THREE, shots, 1e-7) for shots in (1, 2, 3, 4, 30, 255, 256)]
    + [(THREE, shots, 1e-3) for shots in (257, 258, 500)]
    + [(FOUR, shots, 1e-7) for shots in (1, 2, 5, 24)],
)
def test_every_label_agrees_with_the_sum_over_all_counts(rows, shots, tolerance):
    for row in rows:
        expected = winning_chances(row, shots)
        assert_allclose(all_winning_chances(row, shots), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("shots", [7, 100, 300, 10_001, 10**9])
def test_ten_classes_agree_with_simulation(shots):
    rng = np.random.default_rng(shots)
    row = rng.dirichlet(np.full(10, shots / 5))
    repeats = 400_000
    wins = np.bincount(rng.multinomial(shots, row, repeats).argmax(axis=1), minlength=10)
    assert_allclose(all_winning_chances(row, shots), wins / repeats, rtol=0, atol=0.002)


@pytest.mark.parametrize("shots", [1, 2, 64, 257, 1024, 10_002, 10**9, 10**15])
def test_a_class_that_never_comes_up_changes_nothing(shots):
    rng = np.random.default_rng(0)
    one = (0.5 + rng.normal(size=2000) / np.sqrt(shots)).clip(0, 1)
    labels = rng.integers(2, size=len(one))
    three = np.column_stack([1 - one, 0 * one, one])
    expected = flip_probability(one, shots, labels=labels)
    assert_allclose(flip_probability(three, shots, labels=2 * labels), expected, atol=1e-3)


def test_the_label_of_a_tied_row_is_the_first():
    assert flip_probability([[0, 0.5, 0.5]], 2) == pytest.approx(0.25)


@pytest.mark.parametrize("balanced", [False, True])
def test_expected_accuracy_agrees_with_simulation(balanced):
    rng = np.random.default_rng(1)
    proba = rng.dirichlet([3, 4, 5, 6], 30)
    labels = np.where(rng.random(30) < 0.7, proba.argmax(axis=1), 1)
    right = rng.multinomial(12, proba, (20_000, 30)).argmax(axis=2) == labels
    groups = [labels == c for c in np.unique(labels)] if balanced else [labels >= 0]
    scores = np.mean([right[:, group].mean(axis=1) for group in groups], axis=0)
    found = expected_accuracy(proba, labels, 12, balanced=balanced)
    assert_allclose(found, (scores.mean(), scores.std()), atol=0.002)


@pytest.mark.parametrize("row", [[0.6, 0.3, 0.1], [0.1, 0.3, 0.6], [0.62, 0.38, 0], [0, 0, 1]])
@pytest.mark.parametrize("agreement", [0.5, 0.8, 0.95])
def test_shots_needed_is_the_least_that_suffices(row, agreement):
    needed = shots_needed([row], agreement)
    rates = [winning_chances(row, shots)[np.argmax(row)] for shots in range(1, needed + 1)]
    assert rates[-1] >= agreement > max(rates[:-1], default=0)


def test_no_number_of_shots_settles_a_tie_or_a_wrong_label():
    assert shots_needed([[0.4, 0.4, 0.2]]) is None
    assert shots_needed([[0.5, 0.3, 0.2]], labels=[1]) is None


@pytest.mark.parametrize(
    ("proba", "labels", "message"),
    [
        ([[0.2, 0.2, 0.2]], None, "sum to 1"),
        ([[1.0]], None, "column for every class"),
        ([[0.2, 0.3, np.nan]], None, "must hold probabilities"),
        *[([[0.2, 0.3, 0.5]], bad, "0 and 2") for bad in ([3], [-1], [0.5], [True], ["a"], [0, 1])],
    ],
)
def test_bad_input_is_refused(proba, labels, message):
    with pytest.raises(ValueError, match=message):
        flip_probability(proba, 5, labels=labels)
