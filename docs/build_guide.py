"""Draws the picture of the first page: `python docs/build_guide.py`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import hqc_qiskit as hq

rng = np.random.default_rng(0)
y = np.repeat([0, 1], 12)
X = rng.normal(2.2 * y)[:, None]
new_row, shots = [[1.3]], 20

figure = Figure((13, 3.4), layout="constrained")
states, centroids, copies, votes = figure.subplots(1, 4)
model = hq.HelstromClassifier().fit(X, y)
turn = np.linspace(0, 2 * np.pi, 200)
circle = np.array([np.cos(turn), np.sin(turn)])

for state, label in zip(model.encode(X), y, strict=True):
    states.arrow(
        0, 0, *state, color=f"C{label}", lw=0.7, head_width=0.04, length_includes_head=True
    )
for label, (rho, effect) in enumerate(zip(model.centroids(), model.effects(), strict=True)):
    values, axes = np.linalg.eigh(rho)
    centroids.fill(
        *(axes * np.sqrt(values) @ circle), f"C{label}", alpha=0.35, label=f"class {label}"
    )
    direction = np.linalg.eigh(effect)[1][:, -1]
    centroids.plot(*np.outer(direction, [-1, 1]), f"C{label}--")
centroids.plot([], [], "k--", label="measurement")
centroids.legend(loc="upper center", ncols=3, fontsize=8, columnspacing=0.8, frameon=False)
for ax, title in [(states, "1. Each row is a state"), (centroids, "2. Each class is a centroid")]:
    ax.plot(*circle, color="lightgrey", zorder=0)
    ax.set(title=title, aspect="equal", xlim=(-1.3, 1.3), ylim=(-1.1, 1.3))
    ax.set_axis_off()

line = np.linspace(X.min(), X.max(), 300)[:, None]
for n, style in [(1, "k-"), (8, "k:")]:
    proba = hq.HelstromClassifier(n).fit(X, y).predict_proba(line)[:, 1]
    copies.plot(line, proba, style, label=f"{n} {'copy' if n == 1 else 'copies'}")
copies.scatter(X, y, c=[f"C{label}" for label in y], s=14)
copies.set(
    title="3. Copies follow finer detail", xlabel="The feature", ylabel="Probability of class 1"
)
copies.legend(loc="center left", frameon=False)

simulated = hq.AerHelstromClassifier(shots=shots, random_state=0).fit(X, y)
[counts] = simulated.sample(new_row, random_state=0).counts
chance = simulated.vote_probabilities(new_row)[0, 1]
votes.bar_label(votes.bar(["class 0", "class 1"], counts, color=["C0", "C1"]))
votes.set(title="4. Shots vote", ylabel="Votes", ylim=(0, shots + 1), yticks=range(0, shots + 1, 5))
votes.set_xlabel(f"{shots} shots on a row of probability {chance:.2f}")
figure.savefig(Path(__file__).parent / "images" / "guide.png", dpi=100)
