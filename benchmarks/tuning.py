"""The time of leave-one-out and of the searches, against fits and grids that do the same job."""

from functools import partial

from sklearn.model_selection import GridSearchCV, LeaveOneOut

from hqc_qiskit import (
    HelstromClassifier,
    HelstromClassifierCV,
    leave_one_out_decision,
    load_dataset,
)
from hqc_qiskit.circuits.devices.device import fake_backend

from .accuracy import load, rivals
from .common import best_time, gaussian_classes, ratio, seconds

GRID = {"n_copies": [1, 2, 4, 8], "rescale": [0.5, 1.0]}
SIZES = [
    *((name, 240) for name in ("banana", "heart-statlog", "ionosphere", "vehicle")),
    *((name, 1000) for name in ("banana", "magic", "segmentation")),
    ("phoneme", 3000),
]


def _row(job: str, took: float, baseline: str, baseline_took: float) -> dict:
    faster = baseline_took >= took
    factor = ratio(baseline_took / took if faster else took / baseline_took)
    return {
        "job": job,
        "time": seconds(took),
        "against": baseline,
        "its time": seconds(baseline_took),
        "ratio": f"{factor} {'faster' if faster else 'as long'}",
    }


def _against_one_fit(name: str, n_copies: int, measurement: str) -> dict:
    data = load_dataset(name)
    model = HelstromClassifier(n_copies, measurement=measurement)
    return _row(
        f"`leave_one_out_decision`, {name}, n = {n_copies}, {measurement}",
        best_time(partial(leave_one_out_decision, model, data.X, data.y)),
        "one fit",
        best_time(partial(model.fit, data.X, data.y)),
    )


def _against_grid_search(title: str, X, y, grid: dict | None, splitters: dict) -> list[dict]:
    search = HelstromClassifierCV(grid)
    took = best_time(partial(search.fit, X, y), budget=3)
    same = [{name: [value] for name, value in p.items()} for p in search.cv_results_["params"]]
    job = f"`HelstromClassifierCV`, {title}, {len(same)} candidates"
    rows = []
    for name, cv in splitters.items():
        baseline = GridSearchCV(HelstromClassifier(), same, cv=cv)
        rows.append(
            _row(
                job,
                took,
                f"`GridSearchCV`, {name}",
                best_time(partial(baseline.fit, X, y), budget=3),
            )
        )
    return rows


def run() -> list[dict]:
    cases = [("banana", 4), ("phoneme", 4), ("ionosphere", 4)]
    rows = [_against_one_fit(*case, m) for m in ("helstrom", "pretty-good") for case in cases]
    folds = {"5 folds": 5}
    X, y = gaussian_classes(300, 4)
    rows += _against_grid_search("300 × 4", X, y, GRID, {"`LeaveOneOut`": LeaveOneOut()} | folds)
    return rows


def against_svc() -> list[dict]:
    """The default search against the tuned `SVC`."""
    rows = []
    for name, n_rows in SIZES:
        X, y = load(name, n_rows)
        took, rival = (
            best_time(partial(model.fit, X, y), budget=3)
            for model in (HelstromClassifierCV(), rivals()["RBF SVC, tuned"])
        )
        rows.append(_row(f"{name}, {len(X):,} × {X.shape[1]}", took, "the `SVC` grid", rival))
    return rows


def devices() -> list[dict]:
    """The whole search for a device, with its final fit."""
    rows = []
    X, y = load("breast_cancer", 500)
    cases = {
        "breast cancer, 500 × 15": (X[:, :15], y),
        "Gaussian, 500 × 15": gaussian_classes(500, 15),
        "banana, 500 × 2": load("banana", 500),
        "vehicle, 500 × 18, 4 classes": load("vehicle", 500),
    }
    for title, data in cases.items():
        row = {"data": title}
        for name in ("Torino", "Sherbrooke", "ideal gates"):
            device = None if name == "ideal gates" else fake_backend(name)
            search = HelstromClassifierCV(device=device, shots=1024)
            row[name] = seconds(best_time(partial(search.fit, *data), most=1))
        rows.append(row)
    return rows
