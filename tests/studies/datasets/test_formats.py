import gzip
import io
import sys
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from hqc_qiskit.studies.datasets import load_dataset

CLEAN = """length,mass,kind
5.1,1400.25,Café
4.9,-1250.5,Café
7.0,4700,Thé vert
6.4,0.125,Thé vert
5.5,3,Café
"""
X = [[5.1, 1400.25], [4.9, -1250.5], [7.0, 4700], [6.4, 0.125], [5.5, 3]]
LABELS = ["Café", "Café", "Thé vert", "Thé vert", "Café"]
FRAME = pd.DataFrame(X, columns=["length", "mass"]).assign(kind=LABELS)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SPACED = FRAME.to_csv(sep=" ", index=False)


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(path, **options)

    return write_and_load


def assert_is_clean(dataset):
    np.testing.assert_array_equal(dataset.X, X)
    assert dataset.X.dtype == np.float64
    assert dataset.y.tolist() == LABELS
    assert [name.lower() for name in dataset.feature_names] == ["length", "mass"]


SAVED_FORMS = {
    "clean": (CLEAN, None),
    "tabs": (CLEAN.replace(",", "\t"), None),
    "semicolons": (CLEAN.replace(",", ";"), None),
    "byte-order mark and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n"), None),
    "quotes": (FRAME.to_csv(index=False, quoting=1), None),
    "header case and spaces": (CLEAN.replace("length,mass,kind", " LENGTH , Mass,Kind "), None),
    "decomposed accents": (unicodedata.normalize("NFD", CLEAN), None),
    "decimal commas": (EUROPEAN, "decimal commas"),
    "Windows-1252": (CLEAN.encode("cp1252"), "Windows-1252"),
    "Excel's Unicode text": (CLEAN.replace(",", "\t").encode("utf-16"), None),
    "extra tabs": (CLEAN.replace(",", "\t").replace("\t3", "\t\t3"), None),
    "spaces": (SPACED, None),
    "spaces, aligned": (" " + SPACED.replace("5 ", "5    ").replace("\n", "\n  "), "empty row"),
    "spaces and decimal commas": (SPACED.replace(".", ","), "decimal commas"),
    "spaces after commas, and a title": ("A long title\n" + CLEAN.replace(",", ", "), "title"),
    "NumPy's header": ("# " + SPACED, None),
    "R's write.table": (FRAME.to_csv(sep=" ", index_label=False, quoting=2), "row index"),
    "R's write.table with names and tabs": (
        FRAME.set_axis(["Al B", "Cy", "Di", "Ed", "Flo"]).to_csv(sep="\t", index_label=False),
        "row index",
    ),
    "total": (CLEAN + "Total,4853,\n", "row 7 ('Total 4853')"),
    "total as a label, and a remark": (CLEAN + "28.9,4853,TOTAL\nBy us\n", "row 7 ('28.9 4853"),
    "title": ("Survey of 2020\n" + CLEAN, "row 1 ('Survey of 2020')"),
    "padded title": ("Survey;;\nExported;today;\n" + EUROPEAN, "row 2 ('Exported today')"),
    "title with commas": ("Survey, site A, 2020\n" + EUROPEAN, "outside the table"),
    "title as wide as the table": ("Survey, site A, 2020\n" + CLEAN, "outside the table"),
    "index of two levels": (FRAME.set_index([[0] * 5, np.arange(5)]).to_csv(), "column 2, which"),
    "empty rows": (CLEAN.replace("7.0", "\n,,\n7.0"), "2 empty rows: 4, 5"),
    "empty column": (CLEAN.replace("\n", ",\n"), "1 empty column: 4"),
    "empty named column": (FRAME.assign(remark="").to_csv(index=False), "'remark'"),
    "index": (FRAME.to_csv(), "row index"),
    "index under a title": ("Survey\n" + FRAME.to_csv(), "row index"),
    "index saved twice": (FRAME.reset_index(names="Unnamed: 0").to_csv(), "column 2, which"),
    "label spellings": (
        CLEAN.replace("3,Café", "3,CAFÉ "),
        "'CAFÉ' in 'kind' as one class, 'Café'",
    ),
}


@pytest.mark.parametrize(("content", "note"), SAVED_FORMS.values(), ids=SAVED_FORMS)
def test_saved_forms_give_the_clean_result_and_say_what_differed(load, content, note):
    dataset = load(content, target="kind")
    assert_is_clean(dataset)
    assert note in " ".join(dataset.notes) if note else dataset.notes == ()


@pytest.mark.parametrize("header", ["flag,mass", "Survey\nflag,mass", "flag,mass,"])
@pytest.mark.parametrize("labels", [["u", "v"], [3, 7]])
def test_a_header_one_cell_short_above_leading_labels(load, header, labels):
    rows = [f"{labels[i % 2]},{i // 4},{i}.5" for i in range(8)]
    dataset = load("\n".join([header, *rows]))
    assert dataset.X.tolist() == [[i // 4, i + 0.5] for i in range(8)]
    assert (dataset.y.tolist(), dataset.feature_names) == (labels * 4, ("flag", "mass"))


def test_a_header_with_a_gap_is_not_moved(load):
    with pytest.raises(ValueError, match=r"Column 2, .* has no name"):
        load("kind,,b\nu,1,0.5\nv,2,1.5\nu,3,2.5\n")


def test_gzip(load):
    assert_is_clean(load(gzip.compress(EUROPEAN.encode()), "data.CSV.GZ"))


DESCRIPTIONS = {
    "cover": [["Read me"]],
    "facts": [["Title", "Drinks"], ["Rows", 5], ["Year", 2020]],
    "codebook": [["Name", "Type", "Least"], ["length", "real", 4.9], ["mass", "real", -1250.5]],
    "long": [[f"Question {i}", f"Answer {i}"] for i in range(50)],
}


@pytest.mark.parametrize("description", DESCRIPTIONS.values(), ids=DESCRIPTIONS)
def test_workbook_with_a_description_a_title_a_margin_and_an_index(tmp_path, description):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame(description).to_excel(writer, sheet_name="About", header=False, index=False)
        FRAME.to_excel(writer, sheet_name="Data", startrow=2, startcol=1)
        writer.sheets["Data"]["A1"] = "Survey"
        pd.concat([FRAME] * 9).to_excel(writer, sheet_name="More")
    dataset = load_dataset(str(path))
    assert_is_clean(dataset)
    assert "Read sheet 'Data', and not 'About', 'More'." in dataset.notes


def test_a_sheet_of_nothing_but_categories_is_data(tmp_path):
    frame = pd.DataFrame({"size": ["big", "small"] * 3, "class": ["u", "u", "v"] * 2})
    with pd.ExcelWriter(tmp_path / "data.xlsx") as writer:
        pd.DataFrame(DESCRIPTIONS["long"]).add_prefix("x").to_excel(
            writer, sheet_name="About", index=False
        )
        frame.to_excel(writer, sheet_name="Data", index=False)
    assert load_dataset(tmp_path / "data.xlsx").y.tolist() == frame["class"].tolist()


def test_a_hidden_sheet_is_not_read(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as writer:
        FRAME.assign(mass=0).to_excel(writer, sheet_name="Old")
        FRAME.to_excel(writer, sheet_name="New")
        writer.book.active = 1
        writer.sheets["Old"].sheet_state = "hidden"
    assert_is_clean(load_dataset(tmp_path / "data.xlsx"))


ARFF = """% Drinks
@RELATION drinks
@ATTRIBUTE length REAL
@attribute 'mass' integer
@attribute kind {Café, 'Thé vert'}
@data
% Rows
5.1,1400.25,Café
4.9,-1250.5,Café
7.0,4700,'Thé vert'
6.4,0.125,"Thé vert"
5.5,3,Café
"""
ARFF_FORMS = {
    "clean": ARFF,
    "ranges": ARFF.replace("REAL", "real[0.1, 9]").replace("integer", "integer [1,10]"),
    "tabs": ARFF.replace(",", "\t").replace("te ", "te\t").replace(" {", "{"),
    "trailing comments": ARFF.replace("\n", " % it's 1,2 {3}\n"),
    "trailing commas": ARFF.replace("Café\n", "Café,\n"),
    "equal weights": ARFF.replace("3,Café", "3,Café, {1.0}"),
    "sparse rows": ARFF.replace("5.5,3,Café", "{0 5.5, 1 3}"),
    "old Mac line ends": ARFF.replace("\n", "\r"),
}


def arff(rows, **attributes):
    header = [f"@attribute {name} {kind}" for name, kind in attributes.items()]
    return "\n".join(["@relation test", *header, "@data", *rows])


@pytest.mark.parametrize("content", ARFF_FORMS.values(), ids=ARFF_FORMS)
def test_forms_of_arff_give_the_clean_result(load, content):
    dataset = load(content, "data.arff", target="kind")
    assert_is_clean(dataset)
    assert dataset.notes == ()


def test_unequal_weights_are_noted(load):
    content = ARFF.replace("3,Café", "3,Café,{10}").replace(
        "5.1,1400.25,Café", "{0 5.1,1 1400.25},{2}"
    )
    dataset = load(content)
    assert_is_clean(dataset)
    assert "Ignored the rows' weights, from 1 to 10." in dataset.notes


@pytest.mark.parametrize(
    "values",
    [
        ["hid", "hId", "hEd", "hed"],
        ["NA", "null", "?", "Total"],
        ["1", "01", "1.0", "2"],
        ["0.5", "1.5", "2.5", "3.5"],
        ["it's", "5%", "{", "a, b"],
    ],
    ids=" ".join,
)
def test_nominal_values_are_as_declared(load, values):
    quoted = ["'" + value.replace("'", "\\'") + "'" for value in values]
    kind = "{" + ",".join(quoted) + "}"
    dataset = load(arff([f"{value},{value}" for value in quoted * 2], sound=kind, vowel=kind))
    assert dataset.y.tolist() == values * 2
    assert [dataset.feature_names[i] for i in dataset.X.argmax(axis=1)] == [
        f"sound={value}" for value in values * 2
    ]


def test_dates_and_strings_in_arff_can_be_dropped(load):
    rows = ["2020-01-31,'A b',1,u", "2020-02-01,c,2,v"]
    content = arff(rows, day="date 'yyyy-MM-dd'", remark="string", mass="real", kind="{u,v}")
    assert load(content, drop=["day", "remark"]).X.tolist() == [[1], [2]]


def test_two_numbered_categories_stay_numbers(load):
    dataset = load(arff(["0,2", "1,4", "1,2"], smoker="{0,1}", ill="{2,4}"))
    assert (dataset.X.tolist(), dataset.y.tolist()) == ([[0], [1], [1]], [2, 4, 2])


@pytest.mark.parametrize(
    ("attributes", "outputs", "label"),
    [
        ({"sex": "{0,1}", "grade": "{0,1,2}"}, "", "grade"),
        ({"sex": "{0,1}", "grade": "integer"}, "", "grade"),
        ({"target": "{0,1}", "grade": "{0,1,2}"}, "", "target"),
        ({"sex": "{0,1}", "Class": "{0,1,2}"}, "@inputs Class\n@outputs sex\n", "sex"),
    ],
)
def test_the_last_attribute_is_the_label_unless_the_file_says_otherwise(
    load, attributes, outputs, label
):
    content = arff([f"{i % 2},{i % 3}" for i in range(12)], **attributes)
    assert load(content.replace("@data", outputs + "@data"), "data.dat").target_name == label


def test_a_last_attribute_of_measurements_is_no_label(load):
    content = arff(["u,0.5", "v,1.5", "u,2.5"], kind="{u,v}", mass="real")
    assert load(content).target_name == "kind"


def test_missing_values_in_arff_and_keel(load):
    gaps = ["<null>,u", "1, <null>", "?,u", "1,?", ",v"]
    dataset = load(arff([*gaps, *["1,u", "2,v"] * 30], mass="real", kind="{u,v}"), "data.dat")
    assert dataset.X.tolist() == [[1], [2]] * 30
    assert "Skipped 5 rows with a missing value (5, 6, 7, 8, 9)." in dataset.notes


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_as_scikit_learn_writes_it(load, zero_based):
    values, content = np.c_[X, [0] * 5, [0, 1, 0, 0, 1]], io.BytesIO()
    dump_svmlight_file(values, [1, 1, -1, -1, 1], content, zero_based=zero_based, comment="Drinks")
    dataset = load(content.getvalue(), "data.txt")
    np.testing.assert_array_equal(dataset.X, values)
    assert dataset.y.tolist() == [1, 1, -1, -1, 1]
    assert dataset.feature_names[0] == ("x0" if zero_based else "x1")


def test_libsvm_as_people_type_it(load):
    dataset = load("-1\r+1 1:0.7\t3:1 # first\r\r-1\r+1  2:1e-3 \r-1\r", drop="x3")
    assert dataset.X.tolist() == [[0, 0], [0.7, 0], [0, 0], [0, 0.001], [0, 0]]


def test_times_are_no_libsvm(load):
    assert_is_clean(load("Exported 12:30\n" + SPACED))


@pytest.mark.parametrize(
    "content",
    ["1 1:1\n2 9999:1\n", arff(["{0 1}"] * 200, **{f"x{i}": "real" for i in range(100)})],
    ids=["LIBSVM", "ARFF"],
)
def test_a_sparse_file_too_large_as_a_table(load, monkeypatch, content):
    monkeypatch.setattr("hqc_qiskit.maths.memory.memory_limit", lambda near: 10**6)
    with pytest.raises(MemoryError, match="fewer rows or features"):
        load(content)


@pytest.mark.parametrize(
    "frame",
    [FRAME, FRAME.set_index("kind"), FRAME.set_axis([7, 3, 9, 1, 4])],
    ids=["plain", "labels as index", "shuffled"],
)
def test_parquet(load, frame):
    assert_is_clean(load(frame.to_parquet(), "data.parquet"))


def test_parquet_keeps_its_categories_and_missing_values(load):
    kinds = pd.Categorical(["hid", "hId", "NA"] * 4)
    frame = pd.DataFrame({"400": [None, *range(11)], "410": [True, False] * 6, "class": kinds})
    dataset = load(frame.assign(**{"400": frame["400"] / 2}).to_parquet(), "data.parquet")
    assert dataset.X.tolist() == [[i / 2, i % 2] for i in range(11)]
    assert dataset.y.tolist() == list(kinds[1:])


def test_parquet_without_pyarrow(load, monkeypatch):
    content = FRAME.to_parquet()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ValueError, match="pip install pyarrow"):
        load(content, "data.parquet")


def test_workbook_errors_give_the_row_that_the_spreadsheet_shows(tmp_path):
    book = openpyxl.Workbook()
    for row in [[], [], ["a", "class"], [1.5, 0], [None, 1], [2.5, 1]]:
        book.active.append(row)
    book.save(tmp_path / "data.xlsx")
    with pytest.raises(ValueError, match=r"missing value \(5\)"):
        load_dataset(tmp_path / "data.xlsx")


@pytest.mark.parametrize(
    ("content", "target", "features"),
    [
        ("Class,a,b\n0,1,2\n1,3,4\n", "Class", ("a", "b")),
        ("x,y,label\n1,2,0\n3,4,1\n", "label", ("x", "y")),
        ("PAR1,PAR2,y\n1,2,0\n3,4,1\n", "y", ("PAR1", "PAR2")),
        ("a,b,y\n1,2,0\n3,4,1\n", "y", ("a", "b")),
        ("x,kind,z\n1,u,2\n3,v,4\n", "kind", ("x", "z")),
        ("400,410,class\n1,2,u\n3,4,v\n", "class", ("400", "410")),
    ],
)
def test_an_evident_target_needs_no_option(load, content, target, features):
    dataset = load(content)
    assert (dataset.target_name, dataset.feature_names) == (target, features)
    assert dataset.X.tolist() == [[1, 2], [3, 4]]


def test_a_class_named_like_a_label_column_is_no_header(load):
    assert load("a,kind\n1,decoy\n2,target\n3,decoy\n").X.tolist() == [[1], [2], [3]]


def test_columns_numbered_by_pandas(load):
    dataset = load(pd.DataFrame([[1.5, 2, 0], [3, 4, 1]]).to_csv(), target="2")
    assert dataset.X.tolist() == [[1.5, 2], [3, 4]]


def test_whole_number_labels_are_integers_and_truth_values_are_noted(load):
    dataset = load("a,b,target\n1,True,10\n2,FALSE,2\n3,true,2.0\n")
    assert dataset.y.tolist() == [10, 2, 2]
    assert dataset.X[:, 1].tolist() == [1, 0, 1]
    assert "'2', '2.0' in 'target' as one class" in dataset.notes[0]
    assert "true as 1" in dataset.notes[-1]


def test_labels_stay_as_written(load):
    labels = ["=1+1", "[red]", "<b>", "$x$", "None", "it's", 'a "b", c']
    dataset = load(pd.DataFrame({"a": range(7), "class": labels}).to_csv(index=False))
    assert dataset.y.tolist() == labels


@pytest.mark.parametrize(
    ("cell", "other", "value", "noted"),
    [
        ("3,450", "2,5", 3.45, False),
        ("3.450", "2.5", 3.45, False),
        ("3,450", "2.5", 3450, True),
        ("3,450", "0.125", 3450, True),
        ("3,450", "1,000,000", 3450, True),
        ("3.450", "2,5", 3450, True),
        ("−3.450,25", "2", -3450.25, True),
        ("3 450", "2", 3450, False),
        ("1\u202f003\u202f450,5", "2", 1003450.5, False),
        ("3'450.5", "2", 3450.5, False),
    ],
)
def test_one_cell_settles_the_marks_for_the_file(load, cell, other, value, noted):
    dataset = load(f"a;b;y\n{cell};7;0\n999;{other};1\n")
    assert dataset.X[:, 0].tolist() == [value, 999]
    assert any("thousands mark in 'a'" in note for note in dataset.notes) == noted


def test_rows_past_the_sampled_top_are_read_exactly(load):
    values = np.random.default_rng(0).normal(size=(3000, 4))
    frame = pd.DataFrame(values).add_prefix("x").assign(y=np.arange(3000) % 2)
    np.testing.assert_array_equal(load(frame.to_csv(sep=";", decimal=",")).X, values)


# Each has a file, its message, and the remedy that this names: an edit, or options.
REFUSALS = {
    "empty cell": (
        CLEAN.replace("4.9", "?"),
        r"\(3\) would lose over a tenth.*'length' lacks 1",
        ("?", "4.9"),
    ),
    "short row": (CLEAN + "1,2\n", r"\(7\).*'kind' lacks 1.*remove those rows", ("1,2\n", "")),
    "infinity": (
        CLEAN.replace("4.9", "inf"),
        "row 3 holds 'inf', which is not a plain, finite",
        ("inf", "4.9"),
    ),
    "text": (
        "Title\n\n" + CLEAN.replace("4700", "heavy"),
        "'mass', row 6 holds 'heavy'",
        {"drop": "mass"},
    ),
    "underscore": (CLEAN.replace("4700", "2020_01"), "row 4 holds '2020_01'", ("_", "")),
    "date": ("a,y\n2020-01-31,0\n2020-02-01,1\n", "Turn it into a number", ("-", "")),
    "many texts": ("a,y\n1 kg,0\n2 kg,1\n3 kg,1\n", "Group them", ("3 kg", "2 kg")),
    "long row": (CLEAN + "1,2,Café,9\n", "Column 4, row 7 holds '9', but has no name", (",9", "")),
    "short header": (
        CLEAN.replace(",kind", ""),
        "Column 3, row 2 .* no name",
        ("mass", "mass,kind"),
    ),
    "short header, labels at either end": (
        "a,b\nu,1.5,0\nv,2.5,1\nu,3.5,1\nv,4.5,0\n",
        "Complete the header",
        ("a,b", "label,a,b"),
    ),
    "short header that names the labels": (
        "class,a\nu,1,0.5\nv,2,1.5\nu,3,2.5\n",
        "Complete the header",
        (",a", ",a,b"),
    ),
    "continuous": (
        "a,y\n1,2\n2,0.5\n",
        "'y', row 3 holds '0.5', so the target is continuous",
        {"target": "a"},
    ),
    "identifier": (
        "a,y\n" + "".join(f"{i % 2},{i * 7}\n" for i in range(30)),
        "30 different values",
        {"target": "a"},
    ),
    "one class": ("a,y\n1,u\n2,U\n", "only one class", {"target": "a"}),
    "no evident target": ("a,b,c\n1,2,0\n3,4,0\n5,4,1\n", "--target .* 'c', 'b'", {"target": "b"}),
    "two evident targets": (
        "a,class,label\n1,2,0\n3,4,1\n",
        "--target .* 'class', 'label'",
        {"target": "class"},
    ),
    "header or rare label": (
        "1,2,w\n3,4,u\n5,6,u\n7,8,v\n",
        "'1', '2', 'w' may be data or the header",
        {"target": "w"},
    ),
    "uneven groups": ('a,y\n"12,34.5",0\n2,1\n', "'a', row 2 .* not a plain", ("12,", "12")),
    "doubtful comma": ('a,y\n"1,234",0\n999,1\n', "row 2 .* decimals or thousands", ("1,2", "1.2")),
    "doubtful point": ("a;y\n999;0\n1.234;1\n", "row 3 .* decimals or thousands", (";", ",")),
    "doubtful point, tabs": (
        "a\ty\n950\t0\n1.200\t1\n13.400\t1\n",
        "row 3 .* or thousands",
        ("\t", ","),
    ),
    "both marks": (
        "a;b;y\n1,5;1.23;0\n2;7;1\n",
        "both commas and points.*'a'.*'b'",
        ("1,5", "1.5"),
    ),
    "both marks, where points are usual": (
        'a,b,y\n"1,5",1.234,0\n2,7,1\n',
        "both commas and",
        ("1,5", "1.5"),
    ),
    "open quote": (CLEAN.replace("4700,", '4700,"'), "Row 4 has a stray quotation mark", ('"', "")),
    "repeated header": (CLEAN * 2, "Row 7 repeats the header", ("\nlength,mass,kind", "")),
    "NUL": (CLEAN + "1,2,Café\0\n", "NUL or other bytes", ("\0", "")),
    "no header, typo": ("5.l,2,u\n3,4,u\n7,8,v\n", "row 1 holds '5.l'", {"drop": "1"}),
    "no header, typo, numbers": ("5.l,2,0\n3,4,0\n7,8,1\n6,9,1\n5,3,1\n", "'5.l'", ("l", "1")),
    "empty": ("", "It is empty", ("", CLEAN)),
    "header only": ("a,b,y\n", "no data below row 1", ("\n", "\n1,2,0\n3,4,1")),
    "one column": ("1.5\n2.5\n", "only one column", ("1.5\n2.5", "1.5,2,oak\n2.5,3,elm\n3,1,oak")),
    "ARFF type": (
        ARFF.replace("REAL", "relational"),
        "Row 3 needs the type",
        ("relational", "numeric"),
    ),
    "ARFF without @data": (ARFF.replace("@data", "data"), "then @data", ("data", "@data")),
    "ARFF space": (
        ARFF.replace('"', ""),
        "Row 11 has 4 values for 3.*quotation",
        ("5,Thé vert", "5,'Thé vert'"),
    ),
    "ARFF index": (ARFF + "{0 1, 3 1}", "Row 13 has 4 values", ("3 1", "1 1")),
    "ARFF undeclared value": (
        ARFF + "1,2,café",
        "row 13 holds 'café', which its @attribute",
        ("{", "{café,"),
    ),
    "ARFF word": (
        ARFF.replace("4700", "heavy"),
        "row 10 holds 'heavy', which its @attribute",
        ("heavy", "4700"),
    ),
    "ARFF outcome": (
        arff(["0,u", "1,v", "1,u"], survived="{0,1}", port="{u,v}"),
        "one of 'port', 'survived'",
        {"target": "survived"},
    ),
    "LIBSVM label": ("oak 1:0.7\n-1 2:1\n", "not valid LIBSVM.*oak", ("oak", "+1")),
    "LIBSVM comma": ("+1 1:0,7\n-1 2:1\n", "not valid LIBSVM.*0,7", (",", ".")),
}


@pytest.mark.parametrize(("content", "message", "remedy"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_names_the_file_the_cause_and_a_remedy_that_works(load, content, message, remedy):
    with pytest.raises(ValueError, match=rf"data\.csv: .*{message}") as caught:
        load(content)
    assert "\n" not in str(caught.value)
    dataset = (
        load(content, **remedy) if isinstance(remedy, dict) else load(content.replace(*remedy))
    )
    assert len(set(dataset.y)) > 1


def test_unknown_and_repeated_targets(load):
    with pytest.raises(ValueError, match=r"0 columns named 'kidn'\. Did you mean 'kind'"):
        load(CLEAN, target="kidn")
    with pytest.raises(ValueError, match=r"2 columns named 'a'.*'a' \(1\), 'a' \(2\)"):
        load("a,a,b\n1,0,2\n2,1,3\n", target="a")
    assert load("a,a,b\n1,0,2\n2,1,3\n", target=2).y.tolist() == [0, 1]


def test_damaged_containers(load):
    with pytest.raises(ValueError, match="cut off"):
        load(gzip.compress(CLEAN.encode())[:-9], "data.csv.gz")
    with pytest.raises(ValueError, match="cut off"):
        load(FRAME.to_parquet()[:-9], "data.parquet")
    with pytest.raises(ValueError, match="not a readable workbook"):
        load(CLEAN, "data.xlsx")


def test_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"Cannot read .*absent\.csv"):
        load_dataset(str(tmp_path / "absent.csv"))
