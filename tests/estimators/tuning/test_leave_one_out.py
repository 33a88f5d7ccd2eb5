import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from hqc_qiskit import HelstromClassifier, leave_one_out_decision
from tests.oracle import blobs, nearly_discrete

each_measurement = pytest.mark.parametrize("measurement", ["helstrom", "pretty-good"])


def refitted(model, X, y):
    folds = LeaveOneGroupOut().split(X, y, np.unique(X, axis=0, return_inverse=True)[1])
    return cross_val_predict(model, X, y, cv=folds, method="decision_function")


def repeated(n_rows, n_distinct, seed):
    """Equal rows, some of them in both classes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_distinct, 3))[rng.integers(n_distinct, size=n_rows)]
    return X, np.arange(n_rows) % 2


def with_outlier(X, y):
    return np.vstack([X, [[0.3, -0.2, 0.1]]]), np.append(y, 1)


def cancelling():
    """Each row is in both classes, so Λ vanishes once the one extra row is gone."""
    X = np.random.default_rng(0).normal(size=(6, 2))
    return np.vstack([X[:5], X]), np.repeat([0, 1], [5, 6])


DATA = {
    "full rank": (blobs(60, 2)[:2], 3),
    "few rows": (blobs(14, 4)[:2], 3),
    "as many rows as dimensions": (blobs(15, 2)[:2], 4),
    "two rows a class": ((blobs(4, 2)[0], np.array([0, 1, 0, 1])), 2),
    "equal rows": (repeated(31, 12, seed=1), 3),
    "cancelling rows": (cancelling(), 3),
    "nearly discrete": (nearly_discrete(40, 3)[:2], 2),
    "few distinct rows and a lone one": (with_outlier(*repeated(60, 5, seed=2)), 2),
}


@pytest.mark.parametrize("solver", ["symmetric", "gram"])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"null_space": "positive", "encoding": "informative"},
        {"priors": "empirical", "encoding": "amplitude"},
        {"priors": [0.3, 0.7], "rescale": 0.3},
        {"priors": [0.0, 1.0]},
        {"measurement": "pretty-good"},
        {"measurement": "pretty-good", "priors": "empirical", "rescale": 0.3},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", DATA)
def test_matches_refitting(name, params, solver):
    (X, y), n_copies = DATA[name]
    model = HelstromClassifier(n_copies, standardize=False, solver=solver, **params)
    np.testing.assert_allclose(
        leave_one_out_decision(model, X, y), refitted(model, X, y), atol=1e-6
    )


@pytest.mark.parametrize(("n_copies", "rescale"), [(8, 0.02), (8, 30.0), (40, 0.2), (300, 1.0)])
@each_measurement
def test_matches_refitting_on_nearly_parallel_or_orthogonal_states(n_copies, rescale, measurement):
    X, y, _ = blobs(50, 3)
    model = HelstromClassifier(
        n_copies, standardize=False, rescale=rescale, measurement=measurement
    )
    np.testing.assert_allclose(
        leave_one_out_decision(model, X, y), refitted(model, X, y), atol=1e-4
    )


@pytest.mark.parametrize("name", ["haberman", "lupus", "analcatdata_aids", "appendicitis"])
@each_measurement
def test_matches_refitting_on_real_data(pmlb, name, measurement):
    X, y = pmlb(name)
    model = HelstromClassifier(4, standardize=False, rescale=0.5, measurement=measurement)
    np.testing.assert_allclose(
        leave_one_out_decision(model, X, y), refitted(model, X, y), atol=1e-4
    )


def test_a_scaling_from_other_rows_comes_close_to_refitting():
    X, y, _ = blobs(30, 3)
    model = HelstromClassifier(2, standardize="whiten")
    found, expected = leave_one_out_decision(model, X, y), refitted(model, X, y)
    assert np.corrcoef(found, expected)[0, 1] > 0.9
    assert np.mean((found > 0) == y) == pytest.approx(np.mean((expected > 0) == y), abs=0.1)


@pytest.mark.parametrize("solver", ["symmetric", "gram"])
@pytest.mark.parametrize("priors", ["uniform", "empirical", [0.2, 0.5, 0.3]])
def test_the_ridge_matches_refitting_up_to_its_scale(priors, solver):
    X, y, _ = blobs(30, 2, 3)
    X[:4] = X[4:8][::-1]
    model = HelstromClassifier(2, standardize=False, measurement="ridge", priors=priors)
    found = leave_one_out_decision(model.set_params(solver=solver), X, y)
    ratios = found / refitted(model, X, y)
    np.testing.assert_allclose(ratios, ratios[:, [0, 0, 0]], rtol=1e-5)
    assert np.median(ratios) == pytest.approx(1, abs=0.05)


@each_measurement
def test_rows_in_many_blocks(measurement):
    X, y, _ = blobs(20_000, 2)
    model = HelstromClassifier(4, standardize=False, rescale=0.4, measurement=measurement)
    found = leave_one_out_decision(model, X, y)
    for row in (0, 1, 9_999, 19_998, 19_999):
        rest = clone(model).fit(np.delete(X, row, axis=0), np.delete(y, row))
        assert found[row] == pytest.approx(rest.decision_function(X[[row]])[0], abs=1e-6)


@each_measurement
def test_orthogonal_states_do_not_give_away_their_labels(measurement):
    X = np.random.default_rng(0).normal(size=(40, 30))
    assert not leave_one_out_decision(
        HelstromClassifier(200, measurement=measurement), X, np.arange(40) % 2
    ).any()


def test_takes_text_labels_and_leaves_the_estimator_alone():
    X, y, _ = blobs(30, 2)
    model = HelstromClassifier(2)
    before = dict(vars(model))
    flipped = leave_one_out_decision(model, X.tolist(), np.array(["yes", "no"])[y])
    np.testing.assert_allclose(flipped, -leave_one_out_decision(model, X, y), atol=1e-9)
    assert vars(model) == before


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({}, [0, 0, 1, 1, 2, 2], "two classes"),
        ({}, [0, 0, 0, 0, 0, 1], "only one row"),
        ({"max_rank": 2}, [0, 1] * 3, "max_rank"),
        ({"n_copies": 0}, [0, 1] * 3, "n_copies must be"),
    ],
)
def test_says_what_it_does_not_cover(params, y, message):
    with pytest.raises(ValueError, match=message):
        leave_one_out_decision(HelstromClassifier(**params), blobs(6, 2)[0], y)


def test_refuses_other_estimators():
    with pytest.raises(TypeError, match="not LogisticRegression"):
        leave_one_out_decision(LogisticRegression(), *blobs(6, 2)[:2])
