import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import hqc_qiskit as hq
from hqc_qiskit.circuits.preparation import Preparation
from hqc_qiskit.cli.main import main
from hqc_qiskit.studies.twins import split_by_class
from tests.oracle import blobs


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, _ = blobs(50, 2)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(kind=[["[red]", "$x^$"][c] for c in y])
    table.to_csv("clean.csv", index=False)
    table.to_csv("european.csv", sep=";", decimal=",", encoding="utf-8-sig")


def result_of(capsys, *arguments):
    assert main([*arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_main_job_runs_with_no_arguments():
    command = [sys.executable, "-m", "hqc_qiskit", "compare"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "569 rows, 30 features, 2 classes" in done.stdout
    assert re.search(r"Qubits +5 +10 +15 +20 *\n", done.stdout)
    assert "not simulated" not in done.stdout
    assert done.stdout.endswith("Cross-check passed.\n")


def labels_of(capsys, arguments):
    assert main(["compare", "moons", "--copies", "1", *arguments.split()]) == 0
    rows = capsys.readouterr().out.rpartition("─")[2].splitlines()
    return [row.strip().split("  ")[0] for row in rows if "  " in row.strip()]


@pytest.mark.parametrize(
    ("options", "n_rows"),
    [("", 6), ("--splits 2", 7), ("--max-gates 1", 8), ("--noise 0.01", 9), ("--checks", 22)],
)
def test_single_checks_are_shown_only_on_request(capsys, options, n_rows):
    labels = labels_of(capsys, options)
    assert labels[:2] == ["Qubits", "Helstrom bound"]
    assert len(labels) == n_rows
    assert ("Encoding against its inverse" in labels) == (options == "--checks")


def test_a_file_with_a_plot(capsys, tmp_path):
    assert main(["compare", "clean.csv", "--target", "KIND", "--plot", "out.svg"]) == 0
    printed = capsys.readouterr().out
    assert "[red]" in printed
    assert "Copies: 1, 2, 3, 4," in printed
    assert "Exact probability of class [red]" in (tmp_path / "out.svg").read_text()


@pytest.mark.parametrize("command", ["compare", "shots"])
def test_a_file_as_people_save_it_gives_the_clean_result(capsys, command):
    clean, other = (
        result_of(capsys, command, name, "--copies", "2") for name in ("clean.csv", "european.csv")
    )
    assert clean["results"] == other["results"]
    assert other["features"] == 2


@pytest.mark.parametrize(
    "options",
    [["--noise", "0.02"], ["--device", "manila", "--mitigate"], ["--fit-shots", "200"]],
)
def test_noise_options(capsys, options):
    [result] = result_of(capsys, "compare", "moons", "--copies", "2", *options)["results"]
    assert result["departure"]["centroid_distance"] > 1e-3
    assert (
        result["resources"]["two_qubit_gates"]
        > result["resources"]["measurement_two_qubit_gates"]
        > 0
    )


@pytest.mark.parametrize(
    ("options", "copies"),
    [("moons --device manila", [1, 2]), ("iris --device manila", [1]), ("wine --noise 0.01", [1])],
)
def test_default_copies_suit_the_device(capsys, options, copies):
    results = result_of(capsys, "compare", *options.split())["results"]
    assert [result["n_copies"] for result in results] == copies


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ("--device manila", "--components 15 --copies 1 --max-gates 12"),
        ("--noise 0.05", "--components 7 --copies 1 --max-gates 4"),
        ("--noise 0.05 --copies 2 --max-gates 3", "--components 3."),
    ],
)
def test_wide_data_keeps_its_signal_under_noise(capsys, options, chosen):
    assert main(["compare", "--json", *options.split()]) == 0
    output = capsys.readouterr()
    [result] = json.loads(output.out)["results"]
    assert f"Chosen for this noise: {chosen}" in output.err
    # The gates may cost half. A device's readout and idling cost more.
    assert result["departure"]["contrast"] > (0.25 if "--device" in options else 0.5)
    assert result["simulated_balanced_accuracy"] > 0.85


@pytest.mark.parametrize(("command", "start"), [("compare", "passed, but for"), ("shots", "For")])
def test_a_chosen_circuit_runs_and_is_said_to_leave_no_signal(capsys, command, start):
    assert main([command, "moons", "--copies", "1", "3", "--noise", "0.15"]) == 0
    assert f"{start} n = 3 the noise leaves no signal" in capsys.readouterr().out


def test_a_device_shows_its_qubits_and_duration(capsys):
    assert main(["compare", "moons", "--copies", "1", "--device", "manila", "--resources"]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"physical qubits +\d \d *\n.*duration of a shot +[\d.]+ µs", printed)


def test_a_column_that_cannot_run_keeps_its_exact_figures(capsys):
    arguments = ["compare", "moons", "--copies", "3", "1", "--device", "manila"]
    ideal = result_of(capsys, "compare", "moons", "--copies", "3")["results"][0]
    assert main([*arguments, "--json"]) == 2
    result = json.loads(capsys.readouterr().out)
    refused, checked = result["results"]
    assert (result["passed"], refused["passed"], checked["passed"]) == (False, None, True)
    assert "device has 5" in refused["reason"]
    for name in ("helstrom_bound", "exact_balanced_accuracy"):
        assert refused[name] == pytest.approx(ideal[name])
    assert main(arguments) == 2
    printed = capsys.readouterr().out
    assert re.search(rf"Helstrom bound +{ideal['helstrom_bound']:.4f} +0\.\d+", printed)
    assert printed.endswith("Cross-check passed for n = 1.\n")


@pytest.mark.parametrize("command", ["compare", "shots"])
def test_only_copies_that_were_named_must_all_run(capsys, monkeypatch, command):
    def refuse(task):
        if task.registers.n_copies > 2:
            raise MemoryError("Too large.")

    monkeypatch.setattr("hqc_qiskit.circuits.training.fit.require_room", refuse)
    for copies, status in [([], 0), (["--copies", "3", "1"], 2)]:
        assert main([command, "clean.csv", *copies]) == status
        printed = capsys.readouterr().out
        assert "n = 3 was not simulated. Too large." in printed
        assert "n = 1" in printed


def test_splits_average_the_runs_of_consecutive_seeds(capsys):
    arguments = ["compare", "clean.csv", "--copies", "1"]
    single = [result_of(capsys, *arguments, "--seed", seed)["results"][0] for seed in "456"]
    [result] = result_of(capsys, *arguments, "--seed", "4", "--splits", "3")["results"]
    bounds = [run["helstrom_bound"] for run in single]
    assert len(set(bounds)) == 3
    assert result["mean"]["helstrom_bound"] == pytest.approx(np.mean(bounds))
    assert result["std"]["helstrom_bound"] == pytest.approx(np.std(bounds, ddof=1))
    assert main([*arguments, "--seed", "4", "--splits", "3"]) == 0
    printed = capsys.readouterr().out
    assert f"{np.mean(bounds):.3f} ± {np.std(bounds, ddof=1):.3f}" in printed
    assert "3 of 3" in printed


def test_columns_are_chosen_and_dropped_by_name_or_number(capsys):
    pd.read_csv("clean.csv").assign(c=0.5, d=1.5).to_csv("more.csv", index=False)
    clean = result_of(capsys, "shots", "clean.csv", "--copies", "1")
    options = ["--copies", "1", "--target", "3", "--drop", "c", "--drop", "5"]
    assert result_of(capsys, "shots", "more.csv", *options)["results"] == clean["results"]


def test_the_new_parameters_reach_the_classifier(capsys):
    options = "iris --copies 1 --components 3 --measurement margin --margin 0.3"
    [result] = result_of(capsys, "compare", *options.split())["results"]
    data = hq.load_dataset("iris")
    train, _ = split_by_class(data.y, 0)
    model = hq.HelstromClassifier(n_components=3, measurement="margin", margin=0.3)
    model.fit(data.X[train], data.y[train])
    assert result["success_probability"] == pytest.approx(model.success_probability_)


def test_tuned_parameters_reach_the_classifier(capsys):
    options = "--copies 2 --rescale 0.4 0.9 --standardize Whiten --measurement pretty-good"
    [result] = result_of(capsys, "compare", "moons", *options.split())["results"]
    data = hq.load_dataset("moons")
    train, _ = split_by_class(data.y, 0)
    model = hq.HelstromClassifier(
        2, rescale=(0.4, 0.9), standardize="whiten", measurement="pretty-good"
    ).fit(data.X[train], data.y[train])
    assert result["success_probability"] == pytest.approx(model.success_probability_)


@pytest.mark.parametrize("options", [[], ["--noise", "0.02"]])
def test_tune_runs_the_winner_of_a_search_for_that_noise_and_those_shots(
    capsys, monkeypatch, options
):
    searches, fit = [], hq.HelstromClassifierCV.fit

    def quick_fit(search, X, y):
        searches.append((search, len(y)))
        grid = {"n_copies": [2], "rescale": [0.01, 1.5], "max_gates": [2]}
        return fit(search.set_params(param_grid=grid), X, y)

    monkeypatch.setattr(hq.HelstromClassifierCV, "fit", quick_fit)
    arguments = ["compare", "clean.csv", "--tune", "--shots", "64", *options]
    [result] = result_of(capsys, *arguments)["results"]
    [(search, n_rows)] = searches
    assert (search.shots, search.device is not None, n_rows) == (64, bool(options), 40)
    assert (result["n_copies"], result["parameters"]["rescale"]) == (2, 1.5)
    assert result["budget"]["max_gates"] == 2
    [result] = result_of(capsys, *arguments, "--max-gates", "1")["results"]
    assert (result["parameters"]["rescale"], result["budget"]["max_gates"]) == (1.5, 1)


@pytest.mark.parametrize(("splits", "cell"), [("1", "FAILED"), ("2", "0 of 2")])
def test_a_failed_check_is_shown_and_sets_the_status(capsys, monkeypatch, splits, cell):
    angles = Preparation.angles
    monkeypatch.setattr(Preparation, "angles", lambda *arguments: angles(*arguments) * [1.01, 1, 1])
    assert main(["compare", "moons", "--copies", "1", "--splits", splits]) == 1
    printed = capsys.readouterr().out
    assert re.search(f"Centroid trace distance +{cell}", printed)
    assert "Cross-check FAILED for n = 1" in printed


@pytest.mark.parametrize("data", ["moons", "iris"])
def test_shots_says_how_many_and_keeps_an_earlier_figure(capsys, tmp_path, data):
    (tmp_path / "hqc-shots.png").write_text("mine")
    assert main(["shots", data, "--copies", "2", "--agreement", "0.9"]) == 0
    assert "Shots needed for 90% agreement" in capsys.readouterr().out
    assert (tmp_path / "hqc-shots.png").read_text() == "mine"
    assert (tmp_path / "hqc-shots-2.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["compare", "clean.csv", "--target", "knd"], "knd"),
        (["compare", "missing.csv"], "missing.csv"),
        (["compare", "--plot", "nowhere/a.png"], "no folder"),
        (["compare", "--plot", "a.txt"], ".png"),
        (["compare", "--rescale", "-1"], "rescale"),
        (["shots", "--device", "manila", "--noise", "0.1"], "its own noise"),
        (["shots", "--mitigate"], "--readout-error"),
        (["compare", "moons", "--copies", "3", "--device", "manila"], "device has 5"),
        (["compare", "--plot", "a.pgf"], ".png"),
        (["compare", "--measurement", "best"], "'ridge'"),
        (["compare", "--encoding", "best"], "'amplitude'"),
        (["compare", "--margin", "0.2"], "--measurement margin"),
        (["compare", "moons", "--components", "3"], "only 2"),
        (["shots", "moons", "--measurement", "margin", "--margin", "0"], "margin must"),
        (["compare", "moons", "--drop", "1"], "for files"),
    ],
)
def test_an_expected_error_is_one_line(capsys, arguments, cause):
    assert main(arguments) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


def test_labels_that_the_output_cannot_encode_are_spelled_out():
    pd.read_csv("clean.csv").replace("[red]", "Érable").to_csv("accents.csv", index=False)
    command = [sys.executable, "-m", "hqc_qiskit", "compare", "accents.csv", "--copies", "1"]
    ascii_output = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=ascii_output)
    assert r"'\xc9rable'" in done.stdout


def test_a_reader_that_leaves_is_no_failed_check():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "hqc_qiskit", "compare", "moons"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_ctrl_c_ends_cleanly(capsys, monkeypatch, tmp_path):
    def interrupt(path, content):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr("pathlib.Path.write_bytes", interrupt)
    assert main(["shots", "moons", "--copies", "1"]) == 130
    assert capsys.readouterr().err == "Interrupted.\n"
    assert len(list(tmp_path.iterdir())) == 2


def test_all_of_banana(capsys, pmlb_dir):
    result = result_of(
        capsys, "compare", "banana", "--copies", "1", "2", "3", "4", "--data-dir", str(pmlb_dir)
    )
    assert (result["rows"], result["passed"]) == (5300, True)
