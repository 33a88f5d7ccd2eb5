"""Draws the README's picture: `python docs/build_overview.py`."""

from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split

import hqc_qiskit as hq

X, X_test, y, y_test = train_test_split(
    *make_moons(1000, noise=0.2, random_state=0), random_state=0
)
model = hq.AerHelstromClassifier(n_copies=3, shots=64, random_state=0).fit(X, y)
figure = Figure((10, 3.4), layout="constrained")
left, right = figure.subplots(1, 2)
hq.DecisionRegionDisplay.from_estimator(model, X_test, y_test, ax=left)
sweep = hq.shot_sweep(model, X, y, X_test, y_test, noise=[0, 0.01, 0.03])
hq.ShotSweepDisplay.from_sweep(sweep, ax=right)
figure.savefig(Path(__file__).parent / "images" / "overview.png", dpi=100)
