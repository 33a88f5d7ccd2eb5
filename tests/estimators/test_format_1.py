"""Simulated models that release 0.1.0 saved, and what it predicted with them."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from qiskit.transpiler import generate_preset_pass_manager

import hqc_qiskit as hq

FIXTURES = Path(__file__).parent / "format_1_simulated"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
NOISE = hq.depolarizing_noise(0.01, readout=0.02)


def with_pass_manager():
    lima = hq.fake_backend("lima")
    return hq.Device(lima, pass_manager=generate_preset_pass_manager(1, lima, seed_transpiler=0))


DEVICES = {
    "generic": lambda: NOISE,
    "two_stages": lambda: hq.Device(NOISE, noisy_stages=["training", "preparation"]),
    "backend": lambda: hq.fake_backend("hanoi"),
    "routed": lambda: hq.Device(hq.fake_backend("guadalupe"), mitigate_readout=True),
    "manager": with_pass_manager,
}


@pytest.mark.parametrize("name", EXPECTED)
def test_gates_probabilities_and_seeded_shots_stay(name, tmp_path):
    device, expected = DEVICES.get(name, lambda: None)(), EXPECTED[name]
    old = hq.load_model(FIXTURES / f"{name}.hqc", device=device)
    hq.save_model(old, tmp_path / "again")
    for model in (old, hq.load_model(tmp_path / "again", device=device)):
        assert_allclose(model.vote_probabilities(expected["rows"]), expected["votes"], atol=1e-9)
        assert_allclose(model.predict_proba(expected["rows"]), expected["seeded"], atol=1e-9)
        assert model.resources().two_qubit_gates == expected["two_qubit_gates"]
