import pytest
from matplotlib.figure import Figure
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from sklearn.exceptions import NotFittedError

from hqc_qiskit import HelstromClassifier, HelstromClassifierCV, TuningDisplay
from tests.oracle import blobs


def test_each_score_has_its_cell_and_the_winner_is_framed():
    grid = [{"n_copies": [4, 1], "rescale": [0.5]}, {"n_copies": [2], "rescale": [(1.0, 7.0)]}]
    search = HelstromClassifierCV(grid).fit(*blobs(30, 2)[:2])
    ax = Figure().subplots()
    display = TuningDisplay.from_estimator(search, ax=ax)
    assert display.n_copies == [1, 2, 4]
    assert display.settings == ["rescale=0.5", "rescale=1 to 7"]
    drawn = ax.images[0].get_array()
    assert drawn[[0, 0, 1], [2, 0, 1]].tolist() == search.cv_results_["mean_test_score"].tolist()
    assert drawn.count() == len(ax.texts) == 3
    column, row = ax.patches[0].get_center()
    assert drawn[round(row), round(column)] == search.best_score_


def test_it_needs_a_fitted_search():
    with pytest.raises(NotFittedError):
        TuningDisplay.from_estimator(HelstromClassifierCV())
    with pytest.raises(TypeError, match="not HelstromClassifier"):
        TuningDisplay.from_estimator(HelstromClassifier().fit(*blobs(10, 2)[:2]))


def test_finalists_have_rows_of_their_own():
    search = HelstromClassifierCV({"margin": [0.1, 0.3], "max_gates": [1]}, shots=9, cv=2)
    display = TuningDisplay.from_estimator(search.fit(*blobs(30, 2)[:2]), ax=Figure().subplots())
    assert display.settings[display.best[0]] == f"final: margin={search.best_params_['margin']}"
    assert display.scores[display.best] == search.best_score_
    assert display.score_name == "Held-out accuracy, weighted by the priors"


def test_feature_maps_that_differ_only_in_brackets_have_rows_of_their_own():
    a, b, c = ParameterVector("x", 3)
    maps = [QuantumCircuit(1) for _ in range(2)]
    # Qiskit displays both as x[0]/-x[1]*x[2]*2.
    for circuit, angle in zip(maps, [a / -b * c * 2, a / (-b * c) * 2], strict=True):
        circuit.ry(angle, 0)
    X, y, _ = blobs(30, 3)
    search = HelstromClassifierCV({"encoding": maps}).fit(1 + abs(X) / 9, y)
    display = TuningDisplay.from_estimator(search, ax=Figure().subplots())
    assert display.settings == ["encoding=map 1", "encoding=map 2"]
