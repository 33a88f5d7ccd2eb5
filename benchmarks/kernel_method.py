"""The pretty good measurement beside the kernel method of HQC's authors (arXiv 2303.15353).

Both forms of that method are written out plainly here, and the faster one counts. Like the
classifier, they start from raw rows, which they standardise and encode.
"""

import math
import time
from collections import Counter
from functools import cache
from itertools import combinations_with_replacement, product

import numpy as np

import hqc_qiskit as hq
from hqc_qiskit.maths.bases import symmetric_dimension

from .common import best_time, gaussian_classes, seconds, split

ROWS, FEATURES, COPIES, CLASSES = (500, 1200, 2500), (4, 12, 40), (2, 4, 8), (3, 10)
REAL_CASES = [
    ("vehicle", 4),
    ("digits", 4),
    ("segmentation", 4),
    ("phoneme", 8),
    ("Hill_Valley_with_noise", 4),
]
_CUT = 1e-14
# NumPy's BLAS and SciPy's each keep their threads spinning for a moment after a call.
_SPIN_SECONDS = 0.12


def _states(X, y, X_test):
    """The states of both sets of rows, and each training row's weight."""
    weights = 1 / np.bincount(y)[y] / (y.max() + 1)
    mean = weights @ X
    spread = np.sqrt(weights @ (X - mean) ** 2)
    varies = spread > 1e-12
    gain = 0.5 * varies / (np.where(varies, spread, 1) * np.sqrt(varies.sum()))

    def encode(rows):
        x = (rows - mean) * gain
        x /= (1 + ((x**2).sum(axis=1, keepdims=True) / 0.64) ** 2) ** 0.25
        squared = (x**2).sum(axis=1, keepdims=True)
        return np.hstack([2 * x, squared - 1]) / (squared + 1)

    return encode(X), encode(X_test), weights


def _probabilities(amplitudes, y):
    proba = amplitudes**2 @ np.eye(y.max() + 1)[y]
    return proba + (1 - proba.sum(axis=1, keepdims=True)) / proba.shape[1]


def by_gram_matrix(X, y, X_test, n_copies):
    """Each class gets the squares of its own entries of G^(−1/2) k."""
    train, test, weights = _states(X, y, X_test)
    roots = np.sqrt(weights)
    values, vectors = np.linalg.eigh((train @ train.T) ** n_copies * np.outer(roots, roots))
    vectors = vectors[:, values > _CUT]
    rotated = ((test @ train.T) ** n_copies * roots) @ vectors
    return _probabilities(rotated / np.sqrt(values[values > _CUT]) @ vectors.T, y)


@cache
def _monomials(levels, degree):
    variables = list(combinations_with_replacement(range(levels), degree))
    repeats = [math.prod(map(math.factorial, Counter(v).values())) for v in variables]
    return np.array(variables).T, np.sqrt(math.factorial(degree) / np.array(repeats))


def by_thin_svd(X, y, X_test, n_copies):
    """The same from the symmetric coordinates Φ = U S Vᵀ, as G^(−1/2) k = U Vᵀ φ."""
    train, test, weights = _states(X, y, X_test)
    variables, gains = _monomials(train.shape[1], n_copies)
    train, test = (math.prod((s[:, v] for v in variables), start=gains) for s in (train, test))
    left, values, right = np.linalg.svd(train * np.sqrt(weights)[:, None], full_matrices=False)
    kept = values**2 > _CUT
    return _probabilities(test @ right[kept].T @ left[:, kept].T, y)


def _timed(work):
    results = []
    time.sleep(_SPIN_SECONDS)
    return best_time(lambda: results.append(work()), budget=0.3), results[-1]


def compare(X, X_test, y, n_copies):
    """The seconds of the faster baseline and of ours, and the largest gap in probability."""
    share = symmetric_dimension(X.shape[1] + 1, n_copies) / len(X)
    # Outside these shares of dimensions to rows, one form is several times slower than the other.
    forms = [by_gram_matrix] * (share > 0.25) + [by_thin_svd] * (share < 1)
    theirs, expected = min(
        (_timed(lambda form=form: form(X, y, X_test, n_copies)) for form in forms),
        key=lambda result: result[0],
    )
    model = hq.HelstromClassifier(n_copies, measurement="pretty-good")
    ours, proba = _timed(lambda: model.fit(X, y).predict_proba(X_test))
    return theirs, ours, np.abs(proba - expected).max()


def _on_grid(n_rows, n_features, n_copies, n_classes):
    X = gaussian_classes(n_rows * 5 // 4, n_features)[0]
    y = np.arange(len(X)) % n_classes
    X += np.random.default_rng(0).normal(size=(n_classes, n_features))[y] / np.sqrt(n_features)
    return compare(X[:n_rows], X[n_rows:], y[:n_rows], n_copies)


def grid() -> list[dict]:
    """Fit, and predict a quarter as many rows, for every shape. Cells are speed-ups."""
    shapes = list(product(ROWS, FEATURES, COPIES, CLASSES))
    results = np.array([_on_grid(*shape) for shape in shapes])
    speed_ups = dict(zip(shapes, results[:, 0] / results[:, 1], strict=True))
    rows = [
        {"training rows": f"{size:,}", "features": features}
        | {
            f"{n} copies, {count} classes": f"{speed_ups[size, features, n, count]:.2f}x"
            for n, count in product(COPIES, CLASSES)
        }
        for size, features in product(ROWS, FEATURES)
    ]
    totals = {
        "geometric mean": f"{np.exp(np.log(list(speed_ups.values())).mean()):.2f}x",
        "least": f"{min(speed_ups.values()):.2f}x",
        "largest probability difference": f"{results[:, 2].max():.0e}",
    }
    blank = dict.fromkeys(rows[0], "")
    return rows + [blank | {"training rows": k, "features": v} for k, v in totals.items()]


def real_data() -> list[dict]:
    rows = []
    for name, n_copies in REAL_CASES:
        X, X_test, y, _ = split(name)
        y = np.unique(y, return_inverse=True)[1]
        theirs, ours, gap = compare(X, X_test, y, n_copies)
        rows.append(
            {
                "data": name,
                "training rows": len(X),
                "copies": n_copies,
                "kernel method": seconds(theirs),
                "hqc_qiskit": seconds(ours),
                "speed-up": f"{theirs / ours:.2f}x",
                "probability difference": f"{gap:.0e}",
            }
        )
    return rows
