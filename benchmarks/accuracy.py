"""Nested cross-validation of the self-tuning classifier against three usual ones."""

import sys

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    RepeatedStratifiedKFold,
    cross_val_score,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from hqc_qiskit import HelstromClassifierCV, load_dataset

# The defaults of the search were chosen with the first group in view, on other splits.
GROUPS = {
    "seen": """analcatdata_aids analcatdata_asbestos analcatdata_boxing1 analcatdata_boxing2
        appendicitis banana haberman Hill_Valley_with_noise Hill_Valley_without_noise lupus
        prnn_synth titanic vehicle""",
    "unseen": """breast_cancer bupa digits ecoli glass2 heart-statlog hepatitis ionosphere iris
        magic phoneme saheart segmentation sonar spect wine""",
}
MOST_ROWS = 600
SEED = 0


def classifiers() -> dict:
    svc = make_pipeline(StandardScaler(), SVC(class_weight="balanced"))
    grid = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.001, 0.01, 0.1, 1, 10]}
    plain = {"n_copies": [1, 2, 4, 8, 32], "rescale": [0.5, 1.0]}
    logistic = LogisticRegression(class_weight="balanced", max_iter=1000)
    return {
        "HQC, tuned": HelstromClassifierCV(),
        "HQC, plain grid": HelstromClassifierCV(plain, scoring="balanced_accuracy"),
        "RBF SVC, tuned": GridSearchCV(svc, grid, scoring="balanced_accuracy"),
        "random forest": RandomForestClassifier(class_weight="balanced", random_state=SEED),
        "logistic": make_pipeline(StandardScaler(), logistic),
    }


def measure(name: str) -> list[float]:
    """Each classifier's mean balanced accuracy over five folds, twice over on small sets."""
    data = load_dataset(name)
    X, y = data.X, data.y
    if len(y) > MOST_ROWS:
        X, _, y, _ = train_test_split(X, y, train_size=MOST_ROWS, stratify=y, random_state=SEED)
    folds = RepeatedStratifiedKFold(n_repeats=2 if len(y) < 400 else 1, random_state=SEED)
    scores = [
        cross_val_score(model, X, y, cv=folds, scoring="balanced_accuracy", error_score="raise")
        for model in classifiers().values()
    ]
    means = np.mean(scores, axis=1)
    print(name, means.round(4), file=sys.stderr, flush=True)
    return means.tolist()


def _row(title: str, values: np.ndarray) -> dict:
    cells = [f"**{v:.3f}**" if round(v, 3) == round(max(values), 3) else f"{v:.3f}" for v in values]
    return {"data": title} | dict(zip(classifiers(), cells, strict=True))


def _lead(scores: np.ndarray) -> dict:
    """The first classifier's mean lead over each other one, with its standard error over sets."""
    leads = scores[:, :1] - scores
    errors = leads.std(axis=0, ddof=1) / np.sqrt(len(leads))
    cells = [f"{m:+.3f} ± {e:.3f}" for m, e in zip(leads.mean(axis=0), errors, strict=True)]
    return {"data": "lead of HQC, tuned"} | dict(zip(classifiers(), ["", *cells[1:]], strict=True))


def run() -> list[dict]:
    rows, everything = [], []
    for group, names in GROUPS.items():
        scores = np.array([measure(name) for name in names.split()])
        rows += map(_row, names.split(), scores)
        rows += [_row(f"**mean of {len(scores)} {group}**", scores.mean(axis=0)), _lead(scores)]
        everything.append(scores)
    scores = np.vstack(everything)
    return [*rows, _row(f"**mean of all {len(scores)}**", scores.mean(axis=0)), _lead(scores)]
