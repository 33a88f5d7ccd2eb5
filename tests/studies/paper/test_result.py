import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

from hqc_qiskit.studies.paper import BenchmarkResult
from hqc_qiskit.studies.paper.trial import Record, confusion_counts, measure


def result_of(percentages, datasets):
    """A result with these balanced accuracies, where None is a failure."""
    records = [
        Record("", "paper", dataset, name, "finished", counts=[[p, 100 - p, 100 - p, p]])
        if p is not None
        else Record("", "paper", dataset, name, "failed", "broke")
        for name, row in percentages.items()
        for dataset, p in zip(datasets, row, strict=True)
    ]
    return BenchmarkResult("paper", tuple(records))


@pytest.fixture
def result():
    scores = {"a": [90, 70, 60], "b": [80, 70, 90], "$c^$": [70, 60, None]}
    return result_of(scores, ["u", "v", r"$\w$"])


@pytest.mark.parametrize("share_called_positive", [0, 0.3, 1])
def test_the_measures_are_those_of_scikit_learn(share_called_positive):
    rng = np.random.default_rng(0)
    truth, predicted = (rng.random((2, 60)) < [[0.4], [share_called_positive]]).astype(int)
    assert measure(confusion_counts(truth, predicted)) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "sensitivity": metrics.recall_score(truth, predicted),
            "specificity": metrics.recall_score(truth, predicted, pos_label=0),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
            "precision": metrics.precision_score(truth, predicted, zero_division=0),
            "f_measure": metrics.f1_score(truth, predicted),
            "kappa": metrics.cohen_kappa_score(truth, predicted),
        }
    )


def test_ties_are_halved_and_failures_left_out(result):
    expected = [[np.nan, 0.5, 1], [0.5, np.nan, 1], [0, 0, np.nan]]
    np.testing.assert_allclose(result.pairwise_wins(), expected)
    assert result.success_rate().to_dict() == {"a": 0.75, "b": 0.75, "$c^$": 0}
    assert result.summary()["datasets"].tolist() == [3, 3, 2]
    np.testing.assert_allclose(result.deviation().loc["a"], [0.1, 0.1 / 3, -0.15])


def test_a_table_holds_means_and_spread_over_splits():
    record = Record("", "paper", "u", "a", "finished", counts=[[4, 0, 0, 2], [4, 0, 2, 0]])
    row = BenchmarkResult("paper", (record,)).table("u").loc["a"]
    assert (row["balanced_accuracy"], row["sensitivity"], row["specificity"]) == (0.75, 0.5, 1)
    assert row["balanced_accuracy_sd"] == pytest.approx(0.5 / np.sqrt(2))


def test_unknown_names(result):
    with pytest.raises(ValueError, match="dataset must be 'u' or"):
        result.table("x")
    with pytest.raises(ValueError, match="metric must be"):
        result.scores("auc")


@pytest.mark.parametrize(
    ("plot", "first_row"),
    [
        ("plot_biclusters", ["90", "70", "60"]),
        ("plot_deviation", ["10", "3", "-15"]),
        ("plot_wins", ["50", "100"]),
    ],
)
def test_figures_draw_their_numbers_and_keep_names_plain(result, tmp_path, plot, first_row):
    ax = Figure().subplots()
    assert getattr(result, plot)(ax) is ax
    # As mathematics, these names would not parse.
    ax.figure.savefig(tmp_path / "figure.png")
    assert [text.get_text() for text in ax.texts if text.get_position()[1] == 0] == first_row


def test_biclustering_brings_alike_rows_together_with_their_names():
    scores = {"a": [90, 50], "b": [50, 90], "c": [70, 70], "a2": [91, 51], "b2": [51, 91]}
    ax = result_of(scores, ["u", "v"]).plot_biclusters(Figure().subplots())
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert "".join(name[0] for name in names) in ("aacbb", "bbcaa")
    np.testing.assert_allclose(ax.images[0].get_array(), [scores[name] for name in names])
