import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from hqc_qiskit import (
    AerHelstromClassifier,
    HelstromClassifier,
    HelstromClassifierCV,
    load_model,
    save_model,
)
from tests.oracle import Oracle, blobs

SCALES = (0.5, 1.0, 2.0)


def skewed():
    X, _, new = blobs(40, 3)
    y = np.arange(40) % 2
    mix = np.array([[1, 0.8, 0], [0, 0.5, 0], [0, 0.2, 1]])
    return np.exp(X @ mix / 2), y, np.exp(new @ mix / 2)


def scaled_by_hand(X, new, kind):
    both = (np.vstack([X, new]) - X.mean(axis=0)) / X.std(axis=0)
    train = slice(len(X))
    if kind == "compress":
        both = np.arcsinh(1.5 * both)
        both = (both - both[train].mean(axis=0)) / both[train].std(axis=0)
    if kind == "whiten":
        both = both @ fractional_matrix_power(np.corrcoef(X.T) + 0.005 * np.eye(3), -0.5)
    both *= np.array(SCALES) / (2 * np.sqrt(np.square(both[train]).sum(axis=1).mean()))
    return both[train], both[len(X) :]


@pytest.mark.parametrize("kind", [True, "whiten", "compress"])
def test_both_estimators_match_scaling_by_hand(kind):
    X, y, new = skewed()
    train, rows = scaled_by_hand(X, new, kind)
    expected = Oracle(train, y, 2, standardize=False, encoding="amplitude").proba(rows)
    params = {"standardize": kind, "rescale": SCALES, "encoding": "amplitude"}
    for model in (HelstromClassifier(2, **params), AerHelstromClassifier(2, shots=None, **params)):
        np.testing.assert_allclose(model.fit(X, y).predict_proba(new), expected, atol=1e-8)


@pytest.mark.parametrize("kind", ["whiten", "compress"])
def test_weights_count_as_repeated_rows(kind):
    X, y, new = skewed()
    counts = np.arange(len(X)) % 4
    model = HelstromClassifier(standardize=kind)
    expected = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).encode(new)
    np.testing.assert_allclose(model.fit(X, y, counts).encode(new), expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["whiten", "compress"])
def test_units_constant_features_and_far_rows_do_no_harm(kind):
    X, y, new = skewed()
    model = HelstromClassifier(2, standardize=kind)
    expected = model.fit(X, y).decision_function(new)

    def changed(rows):
        return np.column_stack([rows * [1e200, 1, 1e-200], np.full(len(rows), 7.0)])

    model.fit(changed(X), y)
    np.testing.assert_allclose(model.decision_function(changed(new)), expected, atol=1e-8)
    far = model.encode([[1e300, -1e300, 1e300, 0]])
    assert np.linalg.norm(far) == pytest.approx(1)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"rescale": [1.0, 2.0]}, "2 numbers, but X has 3 features"),
        ({"rescale": [1.0, 0.0, 1.0]}, "rescale must be"),
        ({"rescale": np.ones((3, 1))}, "rescale must be"),
        ({"n_components": 4}, "only 3 feature"),
        ({"standardize": "white"}, "standardize must be"),
    ],
)
def test_bad_scalings(params, message):
    with pytest.raises(ValueError, match=message):
        HelstromClassifier(**params).fit(*skewed()[:2])


@pytest.mark.parametrize("sizes", [[900, 50, 50], [480, 10, 10]])
@pytest.mark.parametrize(
    "model", [*map(HelstromClassifier, [2, 4, 32]), HelstromClassifierCV()], ids=repr
)
def test_rare_classes_far_out_stay_apart(model, sizes):
    y = np.repeat([0, 1, 2], sizes)
    X = np.random.default_rng(0).normal(10 * y)[:, None]
    assert model.fit(X, y).score(X, y) == 1


def test_longer_rows_get_other_states():
    model = HelstromClassifier().fit([[0], [1]], [0, 1])
    states = model.encode(np.arange(1.0, 30)[:, None])
    assert (np.diff(states[:, 0]) > 0).all()


@pytest.mark.parametrize("kind", [True, "whiten", False])
def test_components_are_those_of_pca(kind):
    X, y, new = skewed()
    scaler = StandardScaler(with_std=bool(kind)).fit(X)
    train, rows = (scaler.transform(part) * SCALES for part in (X, new))
    typical = np.sqrt(np.mean(np.square(SCALES))) if kind else 1
    pca = PCA(2).fit(train / typical)
    train, rows = pca.transform(train / typical), pca.transform(rows / typical)
    if kind == "whiten":
        train, rows = (part / np.sqrt(train.var(axis=0) + 0.005) for part in (train, rows))
    gain = typical / (2 * np.sqrt(train.var(axis=0).sum())) if kind else 1
    expected = Oracle(gain * train, y, 2, standardize=False, encoding="amplitude").proba(
        gain * rows
    )
    params = {"standardize": kind, "rescale": SCALES, "encoding": "amplitude", "n_components": 2}
    for model in (HelstromClassifier(2, **params), AerHelstromClassifier(2, shots=None, **params)):
        np.testing.assert_allclose(model.fit(X, y).predict_proba(new), expected, atol=1e-8)
    assert model.n_qubits_ == 4


@pytest.mark.parametrize("n_components", [None, 3, 12])
@pytest.mark.parametrize("kind", [False, True, "whiten"])
def test_more_features_than_rows_scale_as_with_every_row_repeated(kind, n_components):
    X, y, new = blobs(10, 14)
    model = HelstromClassifier(standardize=kind, n_components=n_components)
    # Directions past the rows' rank are arbitrary, but the training rows have nothing along them.
    rows = X if n_components == 12 else new
    expected = model.fit(np.tile(X, (2, 1)), np.tile(y, 2)).encode(rows)
    np.testing.assert_allclose(model.fit(X, y).encode(rows), expected, atol=1e-9)


@pytest.mark.parametrize("params", [{"n_components": 7}, {"standardize": "whiten"}])
def test_wide_rows_need_no_square_matrix(params, monkeypatch, tmp_path):
    monkeypatch.setenv("HQC_QISKIT_MEMORY_GB", "0.1")
    X, y, new = blobs(30, 20_000)
    model = HelstromClassifier(**params).fit(X, y)
    assert model.score(X, y) == 1
    save_model(model, tmp_path / "model")
    np.testing.assert_array_equal(load_model(tmp_path / "model").encode(new), model.encode(new))
