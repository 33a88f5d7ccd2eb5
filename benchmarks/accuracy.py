"""Nested cross-validation of the self-tuning classifier against usual ones."""

import os
import sys

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import (
    GridSearchCV,
    RepeatedStratifiedKFold,
    cross_val_score,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from hqc_qiskit import HelstromClassifier, HelstromClassifierCV, load_dataset

SMALL_SETS = """analcatdata_aids analcatdata_asbestos analcatdata_boxing1 analcatdata_boxing2
    appendicitis banana breast_cancer bupa digits ecoli glass2 haberman heart-statlog hepatitis
    Hill_Valley_with_noise Hill_Valley_without_noise ionosphere iris lupus magic phoneme prnn_synth
    saheart segmentation sonar spect titanic vehicle wine"""
LARGE_SETS = "banana dis magic optdigits page-blocks phoneme splice waveform-40"
MOST_ROWS = 600
# Below this, one round of folds is too noisy.
FEW_ROWS = 400
SEED = 0


def scaled_svc():
    return make_pipeline(StandardScaler(), SVC(class_weight="balanced"))


def rivals() -> dict:
    grid = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.001, 0.01, 0.1, 1, 10]}
    trees = HistGradientBoostingClassifier(class_weight="balanced", random_state=SEED)
    return {
        "RBF SVC, tuned": GridSearchCV(scaled_svc(), grid, scoring="balanced_accuracy"),
        "boosted trees": trees,
    }


def load(name: str, most_rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    data = load_dataset(name)
    X, y = data.X, data.y
    if most_rows and len(y) > most_rows:
        X, _, y, _ = train_test_split(X, y, train_size=most_rows, stratify=y, random_state=SEED)
    return X, y


def measure(
    name: str, models: dict, most_rows: int | None = None, few_rows: int = 0, n_folds: int = 5
) -> np.ndarray:
    """Each model's mean balanced accuracy over the folds, twice over below `few_rows` rows."""
    X, y = load(name, most_rows)
    folds = RepeatedStratifiedKFold(
        n_splits=n_folds, n_repeats=2 if len(y) < few_rows else 1, random_state=SEED
    )
    scores = [
        cross_val_score(model, X, y, cv=folds, scoring="balanced_accuracy", error_score="raise")
        for model in models.values()
    ]
    means = np.mean(scores, axis=1)
    print(name, means.round(4), file=sys.stderr, flush=True)
    return means


def score_row(title: str, models: dict, values: np.ndarray) -> dict:
    cells = [f"**{v:.3f}**" if round(v, 3) == round(max(values), 3) else f"{v:.3f}" for v in values]
    return {"data": title} | dict(zip(models, cells, strict=True))


def summary(title: str, models: dict, scores: np.ndarray, against: str) -> list[dict]:
    """The means, and each one's distance from that of `against` with its standard error."""
    leads = scores - scores[:, [list(models).index(against)]]
    errors = leads.std(axis=0, ddof=1) / np.sqrt(len(leads))
    cells = [f"{m:+.3f} ± {e:.3f}" for m, e in zip(leads.mean(axis=0), errors, strict=True)]
    lead = {"data": f"lead over {against}"} | dict(zip(models, cells, strict=True)) | {against: ""}
    return [score_row(f"**mean of {title}**", models, scores.mean(axis=0)), lead]


def grouped(
    groups: dict[str, str], models: dict, against: str = "RBF SVC, tuned", **sizes: int
) -> list[dict]:
    """Rows for each set, each group and all sets."""
    rows, everything = [], []
    for group, names in groups.items():
        scores = np.array([measure(name, models, **sizes) for name in names.split()])
        rows += [score_row(n, models, s) for n, s in zip(names.split(), scores, strict=True)]
        rows += summary(f"{len(scores)} {group}", models, scores, against)
        everything.append(scores)
    scores = np.vstack(everything)
    return rows + summary(f"all {len(scores)}", models, scores, against) * (len(groups) > 1)


def small() -> list[dict]:
    logistic = LogisticRegression(class_weight="balanced", max_iter=1000)
    models = {"HQC, tuned": HelstromClassifierCV()} | rivals()
    models["random forest"] = RandomForestClassifier(class_weight="balanced", random_state=SEED)
    models["logistic"] = make_pipeline(StandardScaler(), logistic)
    return grouped({"sets": SMALL_SETS}, models, most_rows=MOST_ROWS, few_rows=FEW_ROWS)


def large() -> list[dict]:
    models = {"HQC, tuned": HelstromClassifierCV(), "boosted trees": rivals()["boosted trees"]}
    return grouped({"sets": LARGE_SETS}, models, "boosted trees", n_folds=3)


def suite() -> list[dict]:
    """Each family of the generated sets, whose last 60 rows are the test rows."""
    models = {"HQC, tuned": HelstromClassifierCV(), "RBF SVC, tuned": rivals()["RBF SVC, tuned"]}
    families: dict[str, list] = {}
    with np.load(os.environ["HQC_QISKIT_SUITE"]) as sets:
        for name, table in sets.items():
            (X, y), (new, truth) = ((part[:, :-1], part[:, -1]) for part in np.split(table, [-60]))
            scores = [
                balanced_accuracy_score(truth, m.fit(X, y).predict(new)) for m in models.values()
            ]
            families.setdefault(name.partition("/")[0], []).append(scores)
    rows = [score_row(name, models, np.mean(own, axis=0)) for name, own in families.items()]
    scores = np.vstack(list(families.values()))
    return rows + summary(f"all {len(scores)}", models, scores, "RBF SVC, tuned")


def margin() -> list[dict]:
    """The margin measurement beside the paper's, with nothing tuned."""
    rows = []
    for name, n_copies in [("banana", 2), ("breast_cancer", 1), ("magic", 3)]:
        models = {
            "Helstrom": HelstromClassifier(n_copies),
            "margin 0.1": HelstromClassifier(n_copies, measurement="margin", margin=0.1),
            "RBF SVC": scaled_svc(),
            "boosted trees": rivals()["boosted trees"],
        }
        rows.append(score_row(f"{name}, n = {n_copies}", models, measure(name, models)))
    return rows
