"""Models that releases 0.2.0 and 0.3.0 saved, and their decision values, with seeded shots."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from qiskit.circuit.library import zz_feature_map

import hqc_qiskit as hq

HERE = Path(__file__).parent
ROWS = {
    "plain": [[0.428, -0.336], [2.059, 1.716], [0.823, -2.865], [0.068, 0.889]],
    "wide": [[0.4, -0.3, 2.0, 1.7, 0.8, -2.8]],
    "mixed": [[[0.7, 0.1j], [-0.1j, 0.3]], [[0.5, 0.4], [0.4, 0.5]]],
}
DEVICES = {
    "noisy_copies": lambda: hq.Device(
        hq.depolarizing_noise(0.01), noisy_stages=["training", "preparation"]
    ),
    "patches": lambda: hq.Device(hq.fake_backend("guadalupe"), patches=3),
    "recalibrated": lambda: hq.depolarizing_noise(0.01),
    "budget": lambda: hq.fake_backend("guadalupe"),
}


@pytest.mark.parametrize(
    "path",
    sorted(HERE.glob("format_[23]/*.hqc")),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_files_still_open(path, recwarn, tmp_path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    device, rows = DEVICES.get(path.stem, lambda: None)(), ROWS.get(path.stem, ROWS["plain"])
    old = hq.load_model(path, device=device)
    hq.save_model(old, tmp_path / "again")
    for model in (old, hq.load_model(tmp_path / "again", device=device)):
        assert_allclose(model.decision_function(rows), expected, atol=1e-9)
    assert not [warning for warning in recwarn if "fitted" in str(warning.message)]


def test_rows_that_are_circuits_keep_their_seeded_shots():
    model = hq.load_model(HERE / "format_2_circuits" / "rows.hqc")
    rows = [zz_feature_map(3).assign_parameters([k, 1, 2]) for k in range(3)]
    assert_allclose(model.decision_function(rows), [-0.322265625, -0.20703125, -0.37890625])
