"""Data sets that need no network."""

import numpy as np

from .dataset import Dataset

BUNDLED_NAMES = ("breast_cancer", "iris", "wine", "digits")
STAND_IN_NAMES = ("moons", "gaussian")
BUILTIN_NAMES = BUNDLED_NAMES + STAND_IN_NAMES

_STAND_IN_ROWS = 200


def load_builtin(name: str) -> Dataset:
    """Return a set that ships with scikit-learn, or a stand-in for one of the paper's."""
    from sklearn import datasets

    if name in BUNDLED_NAMES:
        bunch = getattr(datasets, f"load_{name}")()
        X = np.asarray(bunch.data, dtype=np.float64)
        labels = np.asarray(bunch.target_names)[bunch.target]
        return Dataset(name, X, labels, tuple(map(str, bunch.feature_names)), "target")

    if name == "moons":
        X, y = datasets.make_moons(_STAND_IN_ROWS, noise=0.2, random_state=0)
    else:
        X, y = datasets.make_blobs(
            _STAND_IN_ROWS, centers=[(0, 0), (2, 2)], cluster_std=[1.0, 1.5], random_state=0
        )
    note = "Generated with a fixed seed, as a stand-in: the paper gives no recipe for this set."
    return Dataset(name, X, y, ("x1", "x2"), "target", (note,))
