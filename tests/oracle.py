"""HQC written out literally, with Kronecker products. It shares no code with the package."""

from functools import reduce

import numpy as np


def scale(train, y, rows, *, weights=None, standardize=True, rescale=1.0, encoding="stereographic"):
    rows = np.asarray(rows, dtype=float)
    if not standardize:
        return rows * rescale
    train = np.asarray(train, dtype=float)
    weights = np.ones(len(train)) if weights is None else weights
    weights = np.array([w / weights[y == label].sum() for w, label in zip(weights, y, strict=True)])
    mean = np.average(train, axis=0, weights=weights)
    spread = np.sqrt(np.average((train - mean) ** 2, axis=0, weights=weights))
    spread[np.ptp(train, axis=0) == 0] = np.inf
    length = np.sqrt(np.average((((train - mean) / spread) ** 2).sum(axis=1), weights=weights))
    rows = (rows - mean) / spread / (2 * length) * rescale
    if encoding == "stereographic":
        rows = np.array([x / (1 + (np.linalg.norm(x) / 0.8) ** 4) ** 0.25 for x in rows])
    return rows


def encode(x, encoding):
    length = np.linalg.norm(x)
    vector = {
        "stereographic": lambda: [*(2 * x), length**2 - 1],
        "amplitude": lambda: [*x, 1],
        "informative": lambda: [*(x / length), length] if length else [*x, 1],
    }[encoding]()
    return np.array(vector) / np.linalg.norm(vector)


class Oracle:
    def __init__(
        self, X, y, n_copies, *, priors="uniform", null_space="split", measurement="auto", **scaling
    ):
        self.X, self.y, self.n_copies, self.scaling = X, np.asarray(y), n_copies, scaling
        weights = scaling.get("weights")
        weights = np.ones(len(X)) if weights is None else weights
        members = [np.asarray(y) == label for label in np.unique(y)]
        states = self.states(X)
        self.centroids = np.array(
            [(states[m].T * weights[m]) @ states[m] / weights[m].sum() for m in members]
        )
        if isinstance(priors, str):
            priors = np.array([weights[m].sum() if priors == "empirical" else 1 for m in members])
        weighted = self.centroids * (np.array(priors) / np.sum(priors))[:, None, None]
        identity = np.eye(states.shape[1])
        if len(members) == 2:
            self.observable = weighted[1] - weighted[0]
            values, vectors = np.linalg.eigh(self.observable)
            self.bound = (1 + np.abs(values).sum()) / 2
            up, down = vectors[:, values > 1e-14], vectors[:, values < -1e-14]
            self.projectors = up @ up.T, down @ down.T, identity - up @ up.T - down @ down.T
            one = self.projectors[0] + self.projectors[2] * (0.5 if null_space == "split" else 1)
            self.effects = np.array([identity - one, one])
        if len(members) > 2 or measurement == "pretty-good":
            values, vectors = np.linalg.eigh(weighted.sum(axis=0))
            support = vectors[:, values > 1e-14]
            root = support / np.sqrt(values[values > 1e-14]) @ support.T
            self.effects = root @ weighted @ root + (identity - support @ support.T) / len(members)
        self.success = np.einsum("cij,cji->", self.effects, weighted)

    def states(self, rows):
        encoding = self.scaling.get("encoding", "stereographic")
        rows = scale(self.X, self.y, rows, **self.scaling)
        return np.array([reduce(np.kron, [encode(x, encoding)] * self.n_copies) for x in rows])

    def proba(self, rows):
        states = self.states(rows)
        return np.einsum("ri,cij,rj->rc", states, self.effects, states, optimize=True)

    def distances(self, rows):
        return np.array(
            [
                [
                    np.abs(np.linalg.eigvalsh(np.outer(s, s) - rho)).sum() / 2
                    for rho in self.centroids
                ]
                for s in self.states(rows)
            ]
        )


def effective_rows(targets):
    shares = targets.sum(axis=1) / targets.sum()
    return np.prod(shares**-shares)


def margin_ridge(targets, margin):
    return 3 / (effective_rows(targets) + 100) / (1 + margin)


def table_ridge(targets, margin):
    return (20 / (effective_rows(targets) + 50)) ** 2 / (1 + margin)


def blobs(n_rows, n_features, n_classes=2, seed=0):
    """Overlapping classes of unequal size, and ten more rows to predict."""
    rng = np.random.default_rng(seed)
    y = np.minimum(np.arange(n_rows) % (n_classes + 1), n_classes - 1)
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_classes, n_features))[y]
    return X, y, 1.3 * rng.normal(size=(10, n_features))


def nearly_discrete(n_rows, n_features, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, size=(n_rows + 10, n_features)) + 0.0
    X += 1e-7 * rng.integers(0, 2, size=X.shape)
    return X[:n_rows], np.arange(n_rows) % 2, X[n_rows:]


# name: (data, copies, parameters)
CASES = {
    "three levels": (blobs(40, 2), 3, {}),
    "one feature": (blobs(30, 1), 4, {"priors": "empirical"}),
    "five levels": (blobs(60, 4), 2, {"encoding": "amplitude", "rescale": 2.0}),
    "informative": (blobs(40, 3), 2, {"encoding": "informative", "priors": [0.3, 0.7]}),
    "raw": (blobs(40, 6), 1, {"standardize": False, "rescale": 0.4}),
    "few rows": (blobs(6, 3), 3, {}),
    "few rows, positive": (blobs(6, 3), 2, {"null_space": "positive"}),
    "nearly discrete": (nearly_discrete(200, 3), 2, {"standardize": False}),
    "nearly discrete, wide": (nearly_discrete(60, 7), 1, {"standardize": False}),
    "three classes": (blobs(60, 2, 3), 2, {}),
    "four classes, few rows": (blobs(8, 3, 4), 2, {"priors": "empirical"}),
    "pretty good for two": (blobs(40, 3), 1, {"measurement": "pretty-good"}),
}


def ridge_effects(matrices, y, alpha, priors=None, weights=None):
    """The ridge measurement, from least squares on the entries of each row's density matrix."""
    members = np.asarray(y)[:, None] == np.unique(y)
    n_classes, side = members.shape[1], matrices.shape[1]
    shares = members * (np.ones(len(y)) if weights is None else weights)[:, None]
    priors = np.ones(n_classes) if priors is None else np.asarray(priors, float)
    weights = shares / shares.sum(axis=0) @ priors / priors.sum()
    features, targets = matrices.reshape(len(y), -1).conj(), members - 1 / n_classes
    centred = features - weights @ features
    normal = centred.conj().T * weights @ centred + alpha * np.eye(side**2)
    slopes = np.linalg.solve(normal, centred.conj().T * weights @ targets)
    intercepts = (weights @ (targets - features @ slopes)).real
    observables = slopes.T.reshape(-1, side, side) + intercepts[:, None, None] * np.eye(side)
    # States that no training row overlaps see the intercepts alone.
    least = min(np.linalg.eigvalsh(observables).min(), intercepts.min())
    return (np.eye(side) - observables / least) / n_classes
