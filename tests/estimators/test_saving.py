import inspect
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import qpy
from qiskit.circuit.library import zz_feature_map
from qiskit_aer.noise import NoiseModel
from qiskit_aer.primitives import SamplerV2
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

import hqc_qiskit as hq
from hqc_qiskit.circuits.synthesis import methods
from hqc_qiskit.estimators.files import table
from hqc_qiskit.estimators.files.saving import FORMAT_VERSION
from tests.oracle import blobs

FIXTURES = Path(__file__).parent / "format_1"
X, Y, ROWS = blobs(30, 2)
NOISE = hq.depolarizing_noise(0.01, readout=0.02)
MODELS = {
    "symmetric": hq.HelstromClassifier(2, standardize="whiten", priors=np.array([0.4, 0.6])),
    "gram": hq.HelstromClassifier(50, max_rank=6, random_state=0, measurement="pretty-good"),
    "nearest_mean": hq.QuantumNearestMeanClassifier(2, standardize="compress", rescale=(0.5, 1.0)),
    "tuned": hq.HelstromClassifierCV({"n_copies": [1, 2], "rescale": (0.5, 1.0)}),
    "ideal": hq.AerHelstromClassifier(2, confidence=0.9, fit_shots=500),
    "noisy": hq.AerHelstromClassifier(2, device=NOISE, shots=None),
}


@pytest.mark.parametrize("name", MODELS)
def test_round_trip(name, tmp_path, monkeypatch):
    frame, rows = (pd.DataFrame(x, columns=["a", "é"]) for x in (X, ROWS))
    model = MODELS[name].fit(frame, pd.Series(["no", "=1+1"])[Y])
    hq.save_model(model, tmp_path / "model")
    monkeypatch.setattr(pickle, "load", None)
    monkeypatch.setattr(methods, "synthesize_short", None)
    loaded = hq.load_model(tmp_path / "model", device=getattr(model, "device", None))
    assert vars(loaded).keys() == vars(model).keys()
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    assert_array_equal(loaded.decision_function(rows), model.decision_function(rows))
    assert_array_equal(loaded.predict(rows), model.predict(rows))
    if hasattr(model, "centroids"):
        assert loaded.helstrom_bound_ == model.helstrom_bound_
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("name", MODELS)
def test_files_of_format_1_still_open(name):
    expected = json.loads((FIXTURES / "expected.json").read_text())
    model = hq.load_model(FIXTURES / f"{name}.hqc", device=NOISE if name == "noisy" else None)
    if name == "ideal":
        model.set_params(shots=None, confidence=None)
    assert_allclose(model.decision_function(expected["rows"]), expected[name], atol=1e-9)


def test_a_device_is_never_lost_or_gained_unnoticed():
    with pytest.raises(ValueError, match=r"fitted on Device\(NoiseModel.*device=\.\.\."):
        hq.load_model(FIXTURES / "noisy.hqc")
    with pytest.raises(ValueError, match="touches no operation"):
        hq.load_model(FIXTURES / "noisy.hqc", device=NoiseModel())
    with pytest.warns(UserWarning, match="now runs on.*mitigated"):
        hq.load_model(FIXTURES / "noisy.hqc", device=hq.Device(NOISE, mitigate_readout=True))
    with pytest.raises(ValueError, match="without a device"):
        hq.load_model(FIXTURES / "ideal.hqc", device=NOISE)


def test_damaged_and_foreign_files_are_refused(tmp_path):
    whole = (FIXTURES / "symmetric.hqc").read_bytes()
    np.savez(tmp_path / "other.npz", header=np.arange(3))
    foreign = [pickle.dumps(X), b"a,b\n1,2\n", (tmp_path / "other.npz").read_bytes()]
    for content in [*(whole[:size] for size in range(0, len(whole), 397)), *foreign]:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(ValueError, match="not a whole model file"):
            hq.load_model(tmp_path / "bad")


def test_a_flipped_byte_never_gives_another_model(tmp_path):
    whole = (FIXTURES / "symmetric.hqc").read_bytes()
    expected = hq.load_model(FIXTURES / "symmetric.hqc").predict_proba(ROWS)
    refused = 0
    for position in range(0, len(whole), 7):
        damaged = bytearray(whole)
        damaged[position] ^= 0x11
        (tmp_path / "bad").write_bytes(damaged)
        try:
            assert_array_equal(hq.load_model(tmp_path / "bad").predict_proba(ROWS), expected)
        except ValueError as error:
            refused += 1
            assert "not a whole model file" in str(error)
    assert refused > len(whole) / 14


def test_a_newer_file_says_so(tmp_path):
    header = json.dumps({"format": "hqc_qiskit model", "version": FORMAT_VERSION + 1}).encode()
    np.savez(tmp_path / "new.npz", header=np.frombuffer(header, np.uint8))
    with pytest.raises(ValueError, match=rf"version {FORMAT_VERSION + 1}.*Upgrade"):
        hq.load_model(tmp_path / "new.npz")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model"
    path.write_text("old")
    with pytest.raises(NotFittedError):
        hq.save_model(hq.HelstromClassifier(), path)
    with pytest.raises(ValueError, match="LogisticRegression"):
        hq.save_model(LogisticRegression().fit(X, Y), path)

    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        hq.save_model(hq.HelstromClassifier().fit(X, Y), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_parameters_that_are_code_are_named(tmp_path):
    model = hq.HelstromClassifierCV({"n_copies": [1, 2]}, cv=KFold(2)).fit(X, Y)
    with pytest.warns(UserWarning, match="cv=KFold"):
        hq.save_model(model, tmp_path / "model")
    assert_array_equal(
        hq.load_model(tmp_path / "model").predict_proba(ROWS), model.predict_proba(ROWS)
    )


def test_other_error_rates_are_noticed(tmp_path, recwarn):
    model = hq.AerHelstromClassifier(2, device=hq.depolarizing_noise(0.001)).fit(X, Y)
    hq.save_model(model, tmp_path / "model")
    hq.load_model(tmp_path / "model", device=hq.depolarizing_noise(0.001))
    assert not recwarn
    with pytest.warns(UserWarning, match="other error rates"):
        hq.load_model(tmp_path / "model", device=hq.depolarizing_noise(0.3))


@pytest.mark.parametrize("synthesis", ["auto", "short", "generic"])
def test_the_saved_synthesis_decides_the_gates(synthesis, tmp_path, monkeypatch):
    monkeypatch.setattr(qpy, "load", None)
    model = hq.AerHelstromClassifier(2, synthesis=synthesis, random_state=0).fit(X, Y)
    hq.save_model(model, tmp_path / "model")
    loaded = hq.load_model(tmp_path / "model")
    assert loaded.circuit(ROWS[0]) == model.circuit(ROWS[0])
    assert type(loaded._model.runner) is type(model._model.runner)


def test_generic_synthesis_of_format_1_compiles_as_such():
    model = hq.load_model(FIXTURES.with_name("format_1_simulated") / "generic_ideal.hqc")
    assert model.compile_measurement().method == "generic"


def test_a_fault_in_the_code_is_not_called_damage(monkeypatch):
    monkeypatch.setattr(table, "GramBasis", lambda: None)
    with pytest.raises(TypeError):
        hq.load_model(FIXTURES / "gram.hqc")


def test_each_row_of_the_table_lists_its_constructors_arguments_in_order():
    rows = list(table.table())
    assert len({row.kind for row in rows}) == len(rows)
    for row in rows:
        if row.build is None and row.kind != "discrimination":  # It stores what it finds late.
            assert list(row.attributes.values()) == list(inspect.signature(row.cls).parameters)


def test_circuits_among_a_searchs_candidates_are_saved(tmp_path):
    maps = [zz_feature_map(2, reps=reps) for reps in (1, 2)]
    model = hq.HelstromClassifierCV({"encoding": maps}).fit(X, Y)
    hq.save_model(model, tmp_path / "model")
    loaded = hq.load_model(tmp_path / "model")
    assert [each.num_parameters for each in loaded.param_grid["encoding"]] == [2, 2]
    assert loaded.best_params_["encoding"].num_parameters == 2
    assert_array_equal(loaded.predict_proba(ROWS), model.predict_proba(ROWS))


def test_files_hold_no_names_of_internal_types(tmp_path):
    for model in MODELS.values():
        hq.save_model(model.fit(X, Y), tmp_path / "model")
        header = np.load(tmp_path / "model")["header"].tobytes().decode()
        names = set(re.findall(r'"([A-Z][a-z]+[A-Z]\w+)"', header))
        assert names <= set(hq.__all__)


def test_other_idle_decay_is_noticed(tmp_path):
    backend = hq.fake_backend("lima")
    model = hq.AerHelstromClassifier(device=hq.Device(backend, idle_decay=False)).fit(X, Y)
    hq.save_model(model, tmp_path / "model")
    with pytest.warns(UserWarning, match="fitted with idle_decay=False"):
        hq.load_model(tmp_path / "model", device=backend)


def test_priors_in_a_series_keep_their_labels(tmp_path):
    labels = np.array(["a", "b"])[Y]
    model = hq.HelstromClassifier(priors=pd.Series({"b": 0.9, "a": 0.1})).fit(X, labels)
    hq.save_model(model, tmp_path / "model")
    assert_allclose(hq.load_model(tmp_path / "model").fit(X, labels).priors_, [0.1, 0.9])


def test_a_loaded_model_reads_its_result_whatever_type_its_labels_have(tmp_path):
    labels = pd.Series(Y).map(dict(enumerate(np.array(["no", "yes"]))))
    model = hq.AerHelstromClassifier().fit(X, labels)
    result = SamplerV2(seed=0).run([model.pub(ROWS)]).result()
    hq.save_model(model, tmp_path / "model")
    loaded = hq.load_model(tmp_path / "model")
    assert_array_equal(loaded.read(result).labels, model.read(result).labels)
