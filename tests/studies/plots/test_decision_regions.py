"""Decision regions for any number of classes."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs

import hqc_qiskit as hq


def draw(n_classes):
    angles = 2 * np.pi * np.arange(n_classes) / n_classes
    centres = np.column_stack([np.cos(angles), np.sin(angles)])
    X, y = make_blobs(20 * n_classes, centers=centres, cluster_std=0.1, random_state=0)
    model = hq.HelstromClassifier(3).fit(X, y)
    ax = Figure().subplots()
    return (
        hq.DecisionRegionDisplay.from_estimator(model, X, y, resolution=15, ax=ax),
        model,
        centres,
    )


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_each_class_has_a_region_in_the_colour_of_its_dots(n_classes):
    display, model, centres = draw(n_classes)
    regions, dots = display.ax_.collections[:n_classes], display.ax_.collections[-n_classes:]
    colours = [tuple(each.get_facecolor()[0, :3]) for each in dots]
    assert len(set(colours)) == n_classes
    assert [tuple(region.get_facecolor()[0, :3]) for region in regions] == colours
    inside = np.array([region.get_paths()[0].contains_points(centres) for region in regions])
    assert (inside == np.eye(n_classes)[model.predict(centres)].T).all()


def test_the_shade_is_the_chance_of_a_flip_among_all_classes():
    grid, proba = np.meshgrid([0.0, 1.0], [0.0, 1.0]), np.tile([0.2, 0.5, 0.3], (2, 2, 1))
    points = dict.fromkeys("abc", np.zeros((1, 2)))
    ax = hq.DecisionRegionDisplay(grid, proba, 2, points).plot(Figure().subplots()).ax_
    # In two shots the middle class wins twice, or ties with the last: 0.25 + 0.3.
    assert ax.collections[3].zmax == pytest.approx(1 - 0.55)
