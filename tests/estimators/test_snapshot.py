"""A fitted model never changes without notice."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit_aer import noise

import hqc_qiskit as hq
from tests.oracle import blobs

X, Y, ROWS = blobs(40, 2)
CHANGES = {
    "n_copies": 8,
    "rescale": 2.0,
    "priors": [0.2, 0.8],
    "execution": "joint",
    "synthesis": "generic",
    "max_gates": 3,
    "device": hq.depolarizing_noise(0.1),
}


@pytest.mark.parametrize("name", CHANGES)
def test_every_method_refuses_after_a_change_and_the_file_holds_the_fit(name, tmp_path):
    model = hq.AerHelstromClassifier(random_state=0).fit(X, Y)
    expected, params = model.predict_proba(ROWS), model.get_params()
    model.set_params(**{name: CHANGES[name]})
    with_rows = ["predict", "predict_proba", "decision_function", "sample", "vote_probabilities"]
    calls = dict.fromkeys(with_rows, (ROWS,)) | {"circuit": (ROWS[0],)}
    calls |= dict.fromkeys(["resources", "compile_measurement", "centroids", "effects"], ())
    for method, arguments in calls.items():
        with pytest.raises(ValueError, match=f"{name} has changed since fit"):
            getattr(model, method)(*arguments)
    hq.save_model(model, tmp_path / "model")
    loaded = hq.load_model(tmp_path / "model")
    assert loaded.get_params() == params
    for restored in (loaded, model.set_params(**params)):
        assert_array_equal(restored.predict_proba(ROWS), expected)


@pytest.mark.parametrize("kind", [hq.HelstromClassifier, hq.QuantumNearestMeanClassifier])
def test_a_list_that_is_edited_in_place_is_noticed(kind):
    scales = [1.0, 2.0]
    model = kind(rescale=scales).fit(X, Y)
    for same in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(same.predict(ROWS), model.predict(ROWS))
    scales[0] = 3.0
    with pytest.raises(ValueError, match="rescale has changed"):
        model.predict(ROWS)


def test_shots_and_confidence_act_at_once():
    model = hq.AerHelstromClassifier(random_state=0).fit(X, Y)
    assert (model.set_params(shots=7).sample(ROWS).shots == 7).all()
    assert model.set_params(shots=10**6, confidence=0.9).sample(ROWS).shots.min() < 100
    with pytest.raises(ValueError, match="shots must be"):
        model.set_params(shots=0).predict(ROWS)


def test_later_edits_of_a_noise_model_do_not_reach_a_fitted_model():
    device = hq.depolarizing_noise(0.001)
    first, second = (
        hq.AerHelstromClassifier(2, device=device, shots=None, random_state=0).fit(X, Y)
        for _ in range(2)
    )
    expected = first.predict_proba(ROWS)
    device.add_all_qubit_quantum_error(noise.depolarizing_error(0.3, 2), "cx", warnings=False)
    assert_allclose(second.predict_proba(ROWS), expected, atol=1e-12)
    assert np.abs(second.fit(X, Y).predict_proba(ROWS) - expected).max() > 0.1
