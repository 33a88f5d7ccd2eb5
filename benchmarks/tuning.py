"""Leave-one-out against one fit, and the search against `GridSearchCV` on the same grid."""

from functools import partial

from sklearn.model_selection import GridSearchCV, LeaveOneOut

from hqc_qiskit import (
    HelstromClassifier,
    HelstromClassifierCV,
    leave_one_out_decision,
    load_dataset,
)

from .common import best_time, gaussian_classes, ratio, seconds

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
