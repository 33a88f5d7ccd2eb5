import subprocess
import sys

import numpy as np
import pytest

from hqc_qiskit.studies.datasets import load_dataset


@pytest.mark.parametrize(
    ("name", "shape", "n_classes"),
    [
        ("breast_cancer", (569, 30), 2),
        ("iris", (150, 4), 3),
        ("wine", (178, 13), 3),
        ("digits", (1797, 64), 10),
        ("moons", (200, 2), 2),
        ("gaussian", (200, 2), 2),
    ],
)
def test_built_in_sets_are_the_same_every_time(name, shape, n_classes):
    dataset = load_dataset(name)
    assert (dataset.X.shape, len(set(dataset.y))) == (shape, n_classes)
    assert len(dataset.feature_names) == shape[1]
    np.testing.assert_array_equal(dataset.X, load_dataset(name).X)


@pytest.mark.parametrize(
    ("typo", "advice"),
    [("bannana", "Did you mean banana"), ("IRIS", "Did you mean iris"), ("zzzz", "built-in names")],
)
def test_a_typo_gets_near_names(tmp_path, typo, advice):
    with pytest.raises(ValueError, match=advice):
        load_dataset(typo, data_dir=tmp_path)


def test_a_named_set_takes_no_other_target():
    with pytest.raises(ValueError, match="Leave out --target"):
        load_dataset("iris", target="petal width (cm)")


def test_a_file_needs_no_extension(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").write_text("a,y\n1,u\n2,v\n3,v\n")
    expected = "mine: 3 rows, 1 feature, 2 classes in 'y' ('u': 1, 'v': 2)"
    assert load_dataset("mine").describe() == expected


def test_importing_loads_no_reader():
    heavy = "{'pandas', 'sklearn', 'pooch', 'clevercsv'}"
    code = f"import sys, hqc_qiskit.studies.datasets; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
