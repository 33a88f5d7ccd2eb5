"""Which columns become the labels and the features, and which rows stay."""

import itertools

import numpy as np
import pandas as pd
import pytest

from hqc_qiskit.studies.datasets import load_dataset

N = 60
ROWS = np.arange(N)
MEASURES = np.random.default_rng(0).normal(size=(N, 2)).round(4)
DISTINCT = np.random.default_rng(1).choice(10**6, N, replace=False)
KIND = np.repeat(["oak", "elm"], N // 2)
CODES = 10**6 + DISTINCT[ROWS % 55]
COUNTS = np.random.default_rng(2).integers(1, 30, N)
BINARY = ROWS % 2
SEX = np.where(ROWS % 3, "m", "f")


def table(first=None, **last):
    return pd.DataFrame(
        {**(first or {}), "height": MEASURES[:, 0], "girth": MEASURES[:, 1], **last}
    )


@pytest.fixture
def load(tmp_path):
    def save_and_load(frame, header=True, **options):
        frame.to_csv(tmp_path / "data.csv", index=False, header=header)
        return load_dataset(tmp_path / "data.csv", **options)

    return save_and_load


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Id", ROWS + 1),
        ("id", DISTINCT),
        ("patient_id", DISTINCT),
        ("PassengerId", DISTINCT),
        ("ID number", np.r_[DISTINCT[1:], DISTINCT[1]]),
        ("X", ROWS + 1),
        ("X", DISTINCT),
        ("...1", DISTINCT),
        ("tree", ROWS),
        ("Sample", ROWS + 101),
        ("patient_id", ROWS // 2),
        ("PATIENTID", DISTINCT),
        ("Sample.code.number", DISTINCT),
        ("row.names", CODES),
        ("No.", DISTINCT),
        ("#", DISTINCT),
        ("index", ROWS % 30),
        ("name", [f"Smith, Mr. {n}" for n in DISTINCT]),
        ("sample", [f"S{n:03}" for n in ROWS]),
    ],
)
def test_identifiers_are_skipped_with_a_note(load, name, values):
    dataset = load(table({name: values}, kind=KIND))
    np.testing.assert_array_equal(dataset.X, MEASURES)
    assert dataset.y.tolist() == KIND.tolist()
    assert any(note.startswith("Skipped") for note in dataset.notes)


@pytest.mark.parametrize(
    "columns",
    [
        {"income": DISTINCT},
        {"income": np.sort(DISTINCT)},
        {"year": ROWS + 1960},
        {"LIPID": DISTINCT, "acid": DISTINCT},
        {"ID": ROWS / 8},
        {"X": ROWS / 8},
        {"X": DISTINCT, "Y": DISTINCT},
        {"X": DISTINCT, "y": DISTINCT[::-1]},
        {"site_id": ROWS % 3},
        {"no": COUNTS, "index": COUNTS, "row": COUNTS},
        {"id": COUNTS * BINARY},
        {"population": CODES},
    ],
    ids=" ".join,
)
def test_measurements_stay(load, columns):
    frame = table(columns, kind=KIND)
    np.testing.assert_array_equal(load(frame).X, frame.drop(columns="kind"))


@pytest.mark.parametrize(
    ("frame", "candidates"),
    [
        (table({"sex": SEX}, outcome=BINARY), ["sex", "outcome"]),
        (table({"sex": SEX}, grade=ROWS % 4), ["sex", "grade"]),
        (table({"ill": BINARY, "sex": SEX}), ["sex", "ill"]),
        (table({"outcome": BINARY}, kind=KIND), ["kind", "outcome"]),
        (table({"ill": BINARY}, sex=SEX), ["sex", "ill"]),
        (table({"Class": ROWS % 3}, Survived=BINARY), ["Class", "Survived"]),
        (table({"Survived": BINARY}, Class=ROWS % 3), ["Class", "Survived"]),
        (table({"smoker": BINARY}), ["smoker"]),
    ],
)
def test_a_doubtful_target_is_asked_for(load, frame, candidates):
    with pytest.raises(ValueError, match=r"--target .*target=") as caught:
        load(frame)
    assert {name for name in frame if repr(name) in str(caught.value)} == set(candidates)
    assert load(frame, target=candidates[-1]).y.tolist() == frame[candidates[-1]].tolist()


@pytest.mark.parametrize(
    ("frame", "position"),
    [
        (table(kind=KIND), 3),
        (table({"flag": BINARY}, kind=KIND), 4),
        (table({"births": ROWS % 17}, ill=BINARY), 4),
        (table({"cultivar": ROWS // 20}), 1),
        (table({"kind": KIND}), 1),
    ],
)
def test_without_a_header_no_row_is_lost(load, frame, position):
    label = frame.columns[position - 1]
    for target in (None, position, str(position)):
        dataset = load(frame, header=False, target=target)
        np.testing.assert_array_equal(dataset.X, frame.drop(columns=label))
        assert dataset.y.tolist() == frame[label].tolist()
        assert "no header" in dataset.notes[0]


@pytest.mark.parametrize("header", [True, False])
def test_a_table_of_nothing_but_text(load, header):
    rows = list(itertools.product(["low", "high"], ["small", "big"], ["bad", "good"]))
    dataset = load(pd.DataFrame(rows, columns=["price", "boot", "verdict"]), header, target=3)
    assert dataset.X.shape == (8, 4)


def test_a_number_settles_that_a_first_row_of_a_rare_class_is_data(load):
    dataset = load(table(kind=["ash", *KIND[1:]]), header=False, target=3)
    np.testing.assert_array_equal(dataset.X, MEASURES)
    assert "single row, which may be mistakes: 'ash' (row 1)" in dataset.notes[-1]


def test_long_codes_without_a_name_are_skipped(load):
    dataset = load(table({"id": CODES}, kind=KIND), header=False)
    np.testing.assert_array_equal(dataset.X, MEASURES)
    assert "Skipped as identifiers of rows: '1'." in dataset.notes


def test_shorter_numbers_without_a_name_stay_and_are_pointed_out(load):
    frame = table({"id": CODES - 10**6}, kind=KIND)
    dataset = load(frame, header=False)
    assert dataset.X.shape == (N, 3)
    assert "--drop" in dataset.notes[-1]
    np.testing.assert_array_equal(load(frame, header=False, drop=1).X, MEASURES)


def test_a_class_named_like_a_summary_keeps_its_last_row(load):
    assert len(load(table(kind=np.repeat(["good", "average"], N // 2))).y) == N


@pytest.mark.parametrize(
    "values", [["Dream", "Biscoe", "Torgersen"], ["1st", "2nd", "3rd"], ["2", "4", "more"]]
)
def test_text_with_few_values_is_one_hot(load, values):
    dataset = load(table({"group": values * 20}, kind=KIND), target="kind")
    features = dict(zip(dataset.feature_names, dataset.X.T.tolist(), strict=True))
    assert len(features) == 5
    for value, row in zip(values, np.eye(3).tolist(), strict=True):
        assert features[f"group={value}"] == row * 20


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (pd.date_range("2020-01-01", periods=N), "a date"),
        (pd.date_range("2020-01-01", periods=N).strftime("%b %d, %Y"), "a date"),
        (["31.01.2020", "01.02.2020"] * 30, "a date"),
        ([f"It was seen by {n} of us near the old mill" for n in ROWS], "60 different"),
        ([f"{n} kg" for n in ROWS], "60 different"),
        (["$1.50", "$2.25"] * 30, "not a plain"),
        (["l", *BINARY[1:]], "not a plain"),
    ],
)
def test_other_text_is_refused_until_it_is_dropped(load, values, cause):
    frame = table({"extra": values}, kind=KIND)
    with pytest.raises(ValueError, match=f"'extra', row 2 .*{cause}.*--drop COL .*drop="):
        load(frame, target="kind")
    for drop in (["EXTRA"], [1], "extra"):
        np.testing.assert_array_equal(load(frame, drop=drop).X, MEASURES)


def test_a_wrong_drop(load):
    with pytest.raises(ValueError, match=r"Did you mean 'girth'\? Give --drop"):
        load(table(kind=KIND), drop=["grith"])
    with pytest.raises(ValueError, match="no feature"):
        load(table(kind=KIND), drop=[1, 2])
    with pytest.raises(ValueError, match="Leave out --drop"):
        load_dataset("iris", drop=[1])


@pytest.mark.parametrize("header", [True, False])
def test_a_tenth_of_the_rows_may_be_incomplete(load, header):
    frame = table(kind=KIND).astype(object)
    lost = [0, 9, 20, 31, 40, 59]
    for row, mark in zip(lost, ["?", "", "NA", "NaN", "n/a", "<null>"], strict=True):
        frame.iloc[row, row % 3] = mark
    dataset = load(frame, header)
    np.testing.assert_array_equal(dataset.X, np.delete(MEASURES, lost, axis=0))
    assert dataset.y.tolist() == np.delete(KIND, lost).tolist()
    assert f"6 rows with a missing value ({1 + header}, " in dataset.notes[-1]
    frame.iloc[1, 1] = ""
    with pytest.raises(ValueError, match=r"over a tenth.* lacks 3, .*--drop"):
        load(frame, header)


def test_most_of_a_class_is_never_skipped(load):
    frame = table(kind=[*KIND[3:], "ash", "ash", "ash"])
    frame.loc[N - 2 :, "girth"] = np.nan
    with pytest.raises(ValueError, match=r"most of class 'ash'\. Column 'girth' lacks 2"):
        load(frame)
    assert len(load(frame, drop="girth").y) == N


@pytest.mark.parametrize("seed", range(40))
def test_a_random_table_saved_in_a_random_way(tmp_path, seed):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(40, rng.integers(1, 6))) * 10.0 ** rng.integers(-1, 4)).round(4)
    y = rng.choice([[0, 1], ["R", "M"], ["Größe 1", "niño"]][rng.integers(3)], len(X))
    separator, header = rng.choice(list(",;\t| ")), bool(rng.integers(2))
    pd.DataFrame(X).add_prefix("größe ").assign(kind=y).to_csv(
        tmp_path / "data.txt",
        sep=separator,
        decimal="." if separator == "," else rng.choice([".", ","]),
        header=header,
        index=bool(rng.integers(2)),
        index_label=[None, False, "id"][rng.integers(3)] if X.shape[1] > 1 else None,
        quoting=int(rng.integers(3)),
        encoding=rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
    )
    dataset = load_dataset(tmp_path / "data.txt")
    np.testing.assert_array_equal(dataset.X, X)
    np.testing.assert_array_equal(dataset.y, y)


def test_a_counter_after_a_name_is_skipped(load):
    frame = table({"name": [f"tree {n}" for n in DISTINCT], "n": ROWS + 1}, kind=KIND)
    assert load(frame).feature_names == ("height", "girth")


def test_a_placeholder_among_amounts_makes_no_categories(load):
    ages = np.where(ROWS < 9, "unknown", (20 + ROWS % 25).astype(str))
    with pytest.raises(ValueError, match="'age', row 2 holds 'unknown'"):
        load(table({"age": ages}, kind=KIND))


def test_case_counts_where_nothing_else_tells_values_apart(load):
    genotypes = np.array(["AA", "Aa", "aa"])[ROWS % 3]
    data = load(table({"g": genotypes}, label=genotypes))
    assert data.X.shape[1] == 5
    assert data.y.tolist() == genotypes.tolist()


@pytest.mark.parametrize("closing", [["Mean", "SD"], ["Total (n=60)"]])
def test_several_summaries_are_skipped(load, closing):
    summaries = pd.DataFrame({"height": 0.5, "girth": 1.5, "kind": closing})
    assert load(pd.concat([table(kind=KIND), summaries])).y.tolist() == KIND.tolist()
