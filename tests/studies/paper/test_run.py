import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier

from hqc_qiskit.estimators.exact import HelstromClassifier
from hqc_qiskit.studies.datasets import Dataset, load_dataset
from hqc_qiskit.studies.paper import Contender, run_paper_benchmark
from hqc_qiskit.studies.paper.trial import RecordFile, shared_splits

SMALL = {"datasets": ["moons", "gaussian"], "classifiers": ["HQC2", "LDA"], "quick": True}


class Spy(ClassifierMixin, BaseEstimator):
    """Notes the rows that it is scored on, and is right only when `rescale` is 2."""

    def __init__(self, rescale=1.0):
        self.rescale = rescale

    def fit(self, X, y):
        return self

    def predict(self, X):
        Spy.seen.append(set(X[:, 0]))
        return (X[:, 0] % 2 * (self.rescale == 2)).astype(int)


def run_counting_reuse(protocol="paper", **options):
    calls = []
    result = run_paper_benchmark(
        protocol, progress=lambda done, total: calls.append(done), **SMALL | options
    )
    assert calls == list(range(calls[0], len(result.records) + 1))
    return result, calls[0]


def test_the_paper_protocol_equals_a_plain_rendering_of_the_paper():
    data = load_dataset("moons")
    X, y = data.X[:150], data.y[:150]

    def score(rescale, train, test):
        model = HelstromClassifier(3, standardize=False, priors="empirical", null_space="positive")
        model.fit(rescale * X[train], y[train])
        return balanced_accuracy_score(y[test], model.predict(rescale * X[test]))

    best = max(np.arange(0.1, 10, 0.5), key=lambda t: score(t, slice(None), slice(None)))
    splits = shared_splits(y, 10, 0)
    result = run_paper_benchmark("paper", datasets=[replace(data, X=X, y=y)], classifiers="HQC3")
    assert {(len(train), len(test)) for train, test in splits} == {(120, 30)}
    assert result.records[0].rescales == pytest.approx([best] * 10)
    expected = np.mean([score(best, *split) for split in splits])
    assert result.scores().loc["HQC3", "moons"] == pytest.approx(expected)


@pytest.mark.parametrize(("protocol", "leaks"), [("paper", True), ("nested", False)])
def test_only_the_paper_protocol_lets_test_rows_into_tuning(monkeypatch, protocol, leaks):
    monkeypatch.setattr(Spy, "seen", [], raising=False)
    rows = np.arange(50)
    result = run_paper_benchmark(
        protocol,
        datasets=[Dataset("rows", rows[:, None] * 1.0, rows % 2, ("row",), "y")],
        classifiers=[],
        extra_classifiers={"spy": Contender(Spy(), [1, 2, 3])},
        n_splits=1,
    )
    *tuning, test = Spy.seen
    assert bool(test & set().union(*tuning)) == leaks
    assert result.records[0].rescales == [2]


def test_every_classifier_of_the_paper_runs():
    result = run_paper_benchmark("paper", datasets="gaussian", quick=True, n_splits=1)
    assert len(result.classifiers) == 16
    assert result.scores()["gaussian"].min() > 0.6


def test_features_of_small_variance_do_not_knock_out_a_baseline():
    result = run_paper_benchmark("paper", datasets="breast_cancer", classifiers="QDA", quick=True)
    assert result.scores().loc["QDA", "breast_cancer"] > 0.9


def test_seeds_depend_on_neither_scheduling_nor_global_state():
    options = {"classifiers": ["ExtraTrees", "HQC2"], "n_splits": 1}
    before = np.random.get_state()[1:3]  # noqa: NPY002
    serial, _ = run_counting_reuse(**options)
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002
    assert run_counting_reuse(n_jobs=2, **options)[0] == serial


def test_a_run_cut_off_at_any_point_resumes_to_the_same_result(tmp_path):
    path = tmp_path / "results.jsonl"
    whole, _ = run_counting_reuse(results_file=path)
    content = path.read_bytes()
    line_ends = [i for i, byte in enumerate(content) if byte == ord("\n")]
    cuts = {0: 0, line_ends[0] + 1: 0, line_ends[2] - 30: 1, line_ends[2]: 2, len(content): 4}
    for length, n_kept in cuts.items():
        path.write_bytes(content[:length])
        assert run_counting_reuse(results_file=path) == (whole, n_kept)
        assert run_counting_reuse(results_file=path) == (whole, 4)


@pytest.mark.parametrize(
    ("change", "n_reused"),
    [
        ({"seed": 1}, 0),
        ({"n_splits": 3}, 0),
        ({"protocol": "nested"}, 0),
        ({"quick": False, "n_splits": 2}, 2),
        ({"datasets": [replace(load_dataset("gaussian"), name="moons")]}, 0),
        ({"classifiers": ["HQC2", "LDA", "QNMC"]}, 4),
        ({"classifiers": ["HQC2"], "extra_classifiers": {"LDA": KNeighborsClassifier()}}, 2),
    ],
)
def test_a_changed_configuration_reuses_only_what_is_unchanged(tmp_path, change, n_reused):
    path = tmp_path / "results.jsonl"
    first, _ = run_counting_reuse(results_file=path)
    fresh, _ = run_counting_reuse(**change)
    assert run_counting_reuse(results_file=path, **change) == (fresh, n_reused)
    assert run_counting_reuse(results_file=path) == (first, 4)


def test_a_results_file_of_the_first_release_opens_and_grows(tmp_path):
    old = Path(__file__).with_name("results_0_1_0.jsonl").read_bytes()
    (path := tmp_path / "results.jsonl").write_bytes(old)
    run_counting_reuse(results_file=path)
    assert path.read_bytes().startswith(old)
    records = list(RecordFile(path).read().values())
    assert [r.status for r in records] == ["finished"] * 2 + ["skipped"] * 3 + ["finished"] * 4
    assert records[0].counts == [[72, 0, 4, 38], [71, 1, 5, 37]]


def test_verbose_tells_how_far_the_run_is(monkeypatch, capsys):
    monkeypatch.setattr("hqc_qiskit.progress.QUIET_SECONDS", 0)
    run_counting_reuse()
    assert capsys.readouterr().err == ""
    run_counting_reuse(verbose=True)
    assert capsys.readouterr().err.startswith("Trials: 0 of 4")


def test_a_failure_is_recorded_once_and_the_run_goes_on(tmp_path):
    path = tmp_path / "results.jsonl"
    extra = {"greedy": KNeighborsClassifier(1000)}
    for _ in range(2):
        result, n_reused = run_counting_reuse(results_file=path, extra_classifiers=extra)
    assert n_reused == 4
    assert [record.classifier for record in result.unfinished] == ["greedy"] * 2
    assert "n_neighbors" in result.unfinished[0].reason
    statuses = [json.loads(line).get("status") for line in path.read_text().splitlines()]
    assert (statuses.count("failed"), statuses.count("finished")) == (2, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n", "not a file of benchmark results"),
        ('{"format": "hqc-qiskit benchmark", "version": 99}\n', "format version 99"),
    ],
)
def test_another_file_is_left_alone(tmp_path, content, message):
    path = tmp_path / "mine"
    path.write_text(content)
    with pytest.raises(ValueError, match=message):
        run_counting_reuse(results_file=path)
    assert path.read_text() == content


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "fast"}, "protocol must be"),
        ({"n_splits": 0}, "n_splits must be"),
        ({"seed": -1}, "seed must be"),
        ({"classifiers": ["HQC9"]}, "no classifier 'HQC9'. Choose from HQC1"),
        ({"classifiers": []}, "no classifier to run"),
        ({"extra_classifiers": {"LDA": KNeighborsClassifier()}}, "Two classifiers are named"),
        ({"extra_classifiers": {"mine": KNeighborsClassifier}}, "instance"),
        ({"datasets": []}, "no data set"),
        ({"datasets": ["iris"]}, "needs two classes.*iris"),
        ({"datasets": ["moons", "moons"]}, "2 data sets are named 'moons'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        run_counting_reuse(**options)


def test_banana_rises_with_copies(pmlb_dir):
    result = run_paper_benchmark(
        "paper", datasets=["banana"], classifiers=["HQC1", "HQC4"], data_dir=pmlb_dir
    )
    assert result.scores()["banana"].tolist() == pytest.approx([0.70, 0.83], abs=0.02)


def test_the_simulated_classifier_runs_at_every_size():
    cancer = load_dataset("breast_cancer")
    wide = replace(cancer, X=cancer.X[::10], y=cancer.y[::10])
    result = run_paper_benchmark(
        "paper", datasets=[wide, "moons"], classifiers="HQC2", simulated=True, quick=True
    )
    records = {(record.dataset, record.classifier): record for record in result.records}
    assert (len(records), result.unfinished) == (10, [])
    assert records["moons", "AerHQC2"].rescales == records["moons", "HQC2"].rescales
    moons = result.scores()["moons"]
    assert moons["AerHQC2"] == pytest.approx(moons["HQC2"], abs=0.05)


def test_the_nested_protocol_adds_two_that_tune_themselves():
    result = run_paper_benchmark(datasets="moons", quick=True, n_splits=1)
    scores = result.scores()["moons"]
    assert len(scores) == 18
    assert scores[["HQC-CV", "SVC-CV"]].min() > scores["LDA"]
