import json
import subprocess
import sys

import pandas as pd
import pytest

from hqc_qiskit.cli import benchmark
from hqc_qiskit.cli.options import build_parser
from hqc_qiskit.studies.datasets import load_dataset

SMALL = ["--quick", "--classifiers", "HQC1", "QDA"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return benchmark.run(build_parser().parse_args(["benchmark", *arguments]))


def test_json_is_all_that_goes_to_standard_output(capsys, tmp_path):
    assert run(*SMALL, "--json", "--splits", "3") == 0
    output = capsys.readouterr()
    result = json.loads(output.out)
    assert result["protocol"] == "nested"
    assert list(result["tables"]) == ["moons", "gaussian", "breast_cancer"]
    assert result["pairwise_wins"]["HQC1"]["HQC1"] is None
    assert len(result["records"][0]["counts"]) == 3
    assert "moons: 200 rows, 2 features, 2 classes" in output.err
    assert len((tmp_path / "hqc-benchmark.jsonl").read_text().splitlines()) == 7


def test_a_file_gives_tables_and_figures(capsys, tmp_path):
    moons = load_dataset("moons")
    pd.DataFrame(moons.X, columns=["a", "b"]).assign(kind=moons.y).to_csv("[red]$^$.csv")
    assert run(*SMALL, "--datasets", "[red]$^$.csv", "--target", "kind", "--figures", "out") == 0
    output = capsys.readouterr()
    assert "[red]$^$.csv: means over the splits" in output.out
    assert "Success rate" in output.out
    assert "row index" in output.err
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["nested-biclusters.png", "nested-deviation.png", "nested-wins.png"]


def test_columns_are_chosen_and_dropped_by_name_or_number(capsys):
    moons = load_dataset("moons")
    pd.DataFrame(moons.X, columns=["a", "b"]).assign(kind=moons.y, leak=moons.y).to_csv(
        "leaky.csv", index=False
    )
    assert run(*SMALL, "--datasets", "leaky.csv", "--target", "3", "--drop", "leak") == 0
    assert "2 features, 2 classes in 'kind'" in capsys.readouterr().err


def test_the_status_is_one_when_nothing_finished(capsys):
    pd.DataFrame({"a": 1.0, "y": [0, 1] * 10}).to_csv("flat.csv")
    assert run("--datasets", "flat.csv", "--classifiers", "NearestCentroid", "--figures", ".") == 1
    assert "NearestCentroid on flat.csv failed: ValueError" in capsys.readouterr().out


@pytest.mark.parametrize("option", ["--figures", "--results"])
def test_a_bad_output_path_is_refused_before_the_work(tmp_path, option):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="Cannot"):
        run(*SMALL, option, "file/out")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_killed_process_is_resumed_by_another(capsys, tmp_path):
    code = """if True:
        import os
        from hqc_qiskit.studies.paper import run_paper_benchmark
        run_paper_benchmark(
            classifiers=["HQC1", "QDA"], quick=True, results_file="killed.jsonl",
            progress=lambda done, total: done == 3 and os._exit(9),
        )"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    assert len((tmp_path / "killed.jsonl").read_text().splitlines()) == 4
    outputs = []
    for name in ("killed.jsonl", "whole.jsonl"):
        run(*SMALL, "--json", "--results", name)
        outputs.append((capsys.readouterr().out, (tmp_path / name).read_text()))
    assert outputs[0] == outputs[1]
