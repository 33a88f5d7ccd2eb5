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

from .accuracy import LARGE_SETS, load, scaled_svc
from .common import best_time, gaussian_classes, ratio, seconds, split

GRID = {"n_copies": [1, 2, 4, 8], "rescale": [0.5, 1.0]}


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
    for name in ("heart-statlog", "wine"):
        data = load_dataset(name)
        rows += _against_grid_search(name, data.X, data.y, None, folds)
    return rows


def _first_round(search: HelstromClassifierCV) -> HelstromClassifierCV:
    """A search of the same candidates without the final round, and so without the margin."""
    results = search.cv_results_
    finalists = results.get("finalist", [False] * len(results["params"]))
    first = [p for p, final in zip(results["params"], finalists, strict=True) if not final]
    return HelstromClassifierCV([{name: [value] for name, value in p.items()} for p in first])


def margin() -> list[dict]:
    """What the final round adds to the search, and one margin fit against an `SVC`."""
    rows, cases = [], [("heart-statlog", None), ("banana", 500), ("phoneme", 800), ("magic", 800)]
    for name, most_rows in cases + [(name, None) for name in LARGE_SETS]:
        (X, y), search = load(name, most_rows), HelstromClassifierCV()
        took = best_time(partial(search.fit, X, y))
        first = best_time(partial(_first_round(search).fit, X, y))
        job = f"`HelstromClassifierCV`, {name}, {len(X):,} × {X.shape[1]}"
        rows.append(_row(job, took, "its first round alone", first))
    X, _, y, _ = split("magic")
    took = best_time(partial(HelstromClassifier(3, measurement="margin").fit, X, y))
    rival = best_time(partial(scaled_svc().fit, X, y))
    return [*rows, _row("margin fit, magic, n = 3", took, "fit of an RBF `SVC`", rival)]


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
