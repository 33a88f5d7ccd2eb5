import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit_aer.primitives import SamplerV2
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import hqc_qiskit as hq
from tests.oracle import blobs

X, Y, _ = blobs(90, 3, 3)
LABELS = np.array(["a", "b", "c"])[Y]
DATA = X[:45], LABELS[:45], X[45:], LABELS[45:]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_curves_are_the_scores_of_real_shots():
    model = hq.AerHelstromClassifier(shots=8, device=hq.depolarizing_noise(0.1), random_state=0)
    display = hq.GateBudgetDisplay.from_estimator(model, *DATA, max_gates=[3, 0])
    assert display.max_gates.tolist() == [0, 3]
    for drawn, device in zip(display.ax_.lines, [None, model.device], strict=False):
        fitted = clone(model).set_params(max_gates=3, device=device).fit(*DATA[:2])
        labels = fitted.sample(np.tile(DATA[2], (400, 1)), random_state=0).labels
        expected = balanced_accuracy_score(np.tile(DATA[3], 400), labels)
        assert drawn.get_ydata()[1] == pytest.approx(expected, abs=0.012)
    assert display.noisy[1, 0] < display.ideal[1, 0] - 0.024


def test_a_pipeline_without_noise_or_shots():
    model = hq.AerHelstromClassifier(shots=None, standardize=False, max_gates=2, random_state=0)
    pipeline = make_pipeline(MinMaxScaler(), model)
    display = hq.GateBudgetDisplay.from_estimator(pipeline, *DATA, max_gates=2)
    exact = make_pipeline(MinMaxScaler(), hq.HelstromClassifier(standardize=False))
    simulated, exact = (
        balanced_accuracy_score(DATA[3], p.fit(*DATA[:2]).predict(DATA[2]))
        for p in (pipeline, exact)
    )
    assert display.noisy is None
    assert_allclose([*display.ideal[0], display.exact], [simulated, 0, exact])


@pytest.mark.parametrize(
    ("device", "budgets", "cause"),
    [(None, [2, -1], "max_gates"), (None, [2, None], "None"), (SamplerV2(), 2, "not a sampler")],
)
def test_bad_input(device, budgets, cause):
    model = hq.AerHelstromClassifier(device=device)
    with pytest.raises(ValueError, match=cause):
        hq.GateBudgetDisplay.from_estimator(model, *DATA, max_gates=budgets)
