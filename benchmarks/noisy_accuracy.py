"""Accuracy on circuits: the search on fake devices, and what a budget of gates keeps."""

from hqc_qiskit import AerHelstromClassifier, HelstromClassifier, HelstromClassifierCV
from hqc_qiskit.circuits.devices.device import fake_backend

from .accuracy import SEED, grouped, load, measure, rivals, score_row

# The search for a device was developed on the first group, on other rows and splits.
GROUPS = {
    "seen": """analcatdata_asbestos analcatdata_boxing1 appendicitis banana bupa haberman
        heart-statlog Hill_Valley_with_noise ionosphere magic phoneme sonar spect titanic""",
    "unseen": """analcatdata_aids analcatdata_boxing2 glass2 hepatitis Hill_Valley_without_noise
        lupus prnn_synth saheart""",
}
MOST_ROWS, SHOTS, GATES = 800, 1024, 12
# Two copies up to seven features, and else one.
BUDGET_SETS = {
    "banana": 2,
    "haberman": 2,
    "phoneme": 2,
    "bupa": 2,
    "appendicitis": 2,
    "glass2": 1,
    "saheart": 1,
    "magic": 1,
    "heart-statlog": 1,
    "iris": 2,
    "wine": 1,
}


def devices() -> list[dict]:
    models = {
        name: HelstromClassifierCV(device=fake_backend(name), shots=SHOTS)
        for name in ("Torino", "Sherbrooke")
    } | rivals()
    # These two stand apart from the means: one is not from PMLB, and the other is there already.
    whole = [
        score_row(f"{name}, all rows", models, measure(name, models))
        for name in ("breast_cancer", "banana")
    ]
    return grouped(GROUPS, models, most_rows=MOST_ROWS) + whole


def budget() -> list[dict]:
    """One shot's chance of success on the centroids, for the exact and for a short circuit."""
    rows = []
    for name, n_copies in BUDGET_SETS.items():
        X, y = load(name, MOST_ROWS)
        exact = HelstromClassifier(n_copies).fit(X, y)
        short = AerHelstromClassifier(n_copies, max_gates=GATES, random_state=SEED).fit(X, y)
        chance = 1 / len(exact.classes_)
        kept = (short.success_probability_ - chance) / (exact.success_probability_ - chance)
        rows.append(
            {
                "data": name,
                "features": X.shape[1],
                "copies": n_copies,
                "measurement": exact.measurement_,
                "exact": f"{exact.success_probability_:.3f}",
                f"{GATES} gates": f"{short.success_probability_:.3f}",
                "lead kept": f"{kept:.0%}",
            }
        )
    return rows
