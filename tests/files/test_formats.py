import datetime as dt
import io
import json
from collections import Counter

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rareboost as rb
from rareboost.table.schema import Column, Schema

# file: rows, columns, numeric columns, the target if it must be named, some class counts
SAMPLES = {
    "raw/colic.arff": (368, 23, 7, None, {"yes": 232, "no": 136}),
    "raw/medical.arff": (978, 1494, 0, None, {"1": 43, "0": 935}),
    "raw/ReutersCorn-test.head.arff": (300, 2, 0, None, {"1": 7, "0": 293}),
    "raw/mtwashnh6597.head.arff": (1000, 10, 8, "Mx", {"W": 18, "SE": 3, "SW": 2, "S": 1, "N": 1}),
    "raw/ecoli4.dat": (336, 8, 7, None, {"positive": 20, "negative": 316}),
    "raw/bank.head.csv": (2500, 17, 7, "y", {"yes": 292, "no": 2208}),
    "raw/adult.test": (2000, 15, 6, None, {">50K": 481, "<=50K": 1519}),
    "raw/adult.names": (2000, 15, 6, None, {">50K": 481, "<=50K": 1519}),
    "raw/heart_scale": (270, 14, 14, None, {"1": 120, "-1": 150}),
    "raw/Immunotherapy.xlsx": (90, 8, 8, "Result_of_Treatment", {"0": 19, "1": 71}),
    "raw/Telco-Customer-Churn.head.csv": (2100, 21, 4, "Churn", {"Yes": 559, "No": 1541}),
    "paper/breast-cancer-wisconsin.data": (699, 11, 11, "column_11", {"4": 241, "2": 458}),
    "paper/yeast.data": (1484, 10, 8, "column_10", {"ME2": 51}),
    "paper/winequality-white.csv": (4898, 12, 12, "quality", {"8": 175, "9": 5}),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_real_samples(cli, data, name):
    rows, width, numeric, target, classes = SAMPLES[name]
    found = json.loads(
        cli("inspect", data / name, "--json", *["--target", target] * bool(target)).out
    )
    kinds = Counter(column["kind"] for column in found["columns"])
    assert (found["rows"], kinds.total(), kinds["numeric"]) == (rows, width, numeric)
    assert classes.items() <= found["classes"].items()


numbers = st.floats(-1e12, 1e12)
texts = st.text("ab ,'\"\\\n%{}?é", min_size=1, max_size=6)


def quoted(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"


@given(
    st.lists(st.tuples(numbers | st.none(), texts, texts), min_size=1, max_size=5), st.booleans()
)
def test_arff_round_trip(read, rows, sparse):
    labels = ",".join(quoted(label) for _, _, label in rows)
    lines = ["% note", "@RELATION r", "@attribute x real", "@attribute 's t' string"]
    lines += [f"@attribute y {{{labels}}} % the class", "@data"]
    for number, text, label in rows:
        cells = ["?" if number is None else repr(number), quoted(text), quoted(label)]
        omitted = [number == 0, False, label == rows[0][2]]
        pairs = (f"{j} {cell}" for j, cell in enumerate(cells) if not omitted[j])
        lines.append("{" + ", ".join(pairs) + "}" if sparse else " , ".join(cells))
    assert list(zip(*read("\n".join(lines)).values(), strict=True)) == rows


def test_arff_dates(read):
    header = "@relation r\n@attribute a date\n@attribute b date 'd MMM yyyy'\n@data\n"
    assert read(header + "2024-01-31T05:06:07,'2 Feb 2024'\n?,?\n") == {
        "a": [dt.datetime(2024, 1, 31, 5, 6, 7), None],
        "b": [dt.datetime(2024, 2, 2), None],
    }


@given(st.lists(st.tuples(numbers | st.none(), st.text("a,:|.", min_size=1)), min_size=1))
def test_c45_round_trip(read, write, rows):
    def escaped(label):
        return "".join(c if c == "a" else "\\" + c for c in label)

    labels = ",\n".join(escaped(label) for _, label in rows)
    write(f"| note\nyes, no.\nx: continuous.\nc: {labels}.\n", "set.names")
    lines = (f"{'?' if x is None else x}, {escaped(label)}, yes. | note\n" for x, label in rows)
    found = read("".join(lines), "set.data")
    assert list(zip(found["x"], found["c"], strict=True)) == rows
    assert set(found["class"]) == {"yes"}


def test_a_names_file_of_prose_is_ignored(read, write):
    write("1. Title: Some data\n2. Sources:\n   various\n", "prose.names")
    assert read("a,b\n1,2\n", "prose.data") == {"a": [1], "b": [2]}


@given(st.lists(st.tuples(st.sampled_from([-1, 1]), numbers, numbers), max_size=5))
def test_svmlight_round_trip(read, rows):
    rows = [(1, 0.0, 2.0), *rows]
    lines = (
        f"{label:+} " + " ".join(f"{j}:{x}" for j, x in enumerate(values, 1) if x) + " # note\n"
        for label, *values in rows
    )
    assert list(zip(*read("".join(lines)).values(), strict=True)) == rows


def test_svmlight_features_that_a_batch_never_mentions_are_zero(read):
    schema = Schema(tuple(Column(f"f{j}", "numeric") for j in (1, 2)))
    assert read("1 1:5\n", schema=schema) == {"label": [1], "f1": [5], "f2": [0]}


ARFF = "@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n1,a\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF + "2,c\n", "line 6: column 'y' holds 'c'"),
        (ARFF + "two,a\n", "line 6: column 'x' holds 'two'"),
        (ARFF + "2\n", "line 6: the row has 1 cell"),
        (ARFF + "2,'a\n", "line 6.*Close any quote"),
        (ARFF + "{2 1}\n", "line 6: index 2"),
        (ARFF + "2,a,{3}\n", "line 6.*weight"),
        ("@relation r\n@attribute x relational\n", "line 2"),
        (ARFF.replace(" x ", " '' "), "column 1 has no name"),
        ("1 1:2\n1 1:x\n", "line 2: cannot read '1:x'"),
        ("1 999999999:1\n", "over the limit"),
        ('{"a": 1}\n{"a": \n', "line 2: this is not JSON Lines"),
        ('{"a": ' + "[" * 100_000, "line 1: this is not JSON Lines"),
        ('// exported today\n{"a": 1}\n', "line 1: this is not JSON Lines"),
        (b"PAR1" + bytes(40), "truncated or damaged"),
        (b"ARROW1" + bytes(40), "truncated or damaged"),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_errors_are_located(read, content, message):
    with pytest.raises(rb.RareBoostError, match=message):
        read(content)


FRAME = pl.DataFrame({"x": [1.5, None], "*": ["007", "a"], "flag": [True, False]})


@pytest.mark.parametrize("form", ["parquet", "ipc", "ipc_stream", "ndjson"])
def test_formats_are_detected_by_their_content(write, form):
    getattr(FRAME, f"write_{form}")(buffer := io.BytesIO())
    assert rb.read_table(write(buffer.getvalue())).equals(FRAME)


def test_parquet_folders_and_globs(tmp_path):
    for year in (2023, 2024):
        (tmp_path / f"year={year}").mkdir()
        FRAME.write_parquet(tmp_path / f"year={year}" / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert rb.read_table(tmp_path)["year"].to_list() == [2023, 2023, 2024, 2024]
    assert rb.read_table(tmp_path / "*" / "*.parquet").equals(pl.concat([FRAME, FRAME]))


def test_workbooks(read, workbook):
    one = {"A1": "x", "B1": "land", "C1": "zip", "A2": 1.25e-12, "B2": "NA", "C2": "007"}
    one |= {"A3": 0.1234567890123, "B3": "DE", "C3": 12}
    book = workbook(one=one, two={"A1": "p", "B1": "q", "C1": "r", "A2": 1})
    with pytest.raises(rb.RareBoostError, match=r"'one', 'two'.*--sheet"):
        read(book)
    expected = {"x": [1.25e-12, 0.1234567890123], "land": ["NA", "DE"], "zip": ["007", "12"]}
    assert read(book, sheet="one") == expected
    assert read(book, sheet=2)["p"] == [1]


def test_units_and_totals_in_a_sheet_are_skipped(read, workbook):
    cells = {"A1": "shop", "B1": "n", "B2": "(kg)", "A3": "x", "B3": 1, "A4": "y", "B4": 2}
    with pytest.warns(rb.RareBoostWarning, match="units|totals") as caught:
        found = read(workbook(one=cells | {"A5": "Total", "B5": 3}))
    assert (found, len(caught)) == ({"shop": ["x", "y"], "n": [1, 2]}, 2)


def test_a_late_word_in_a_sheet_is_not_made_missing(read, workbook):
    cells = {"A1": "x", **{f"A{row}": row for row in range(2, 1400)}, "A1400": "lost"}
    with pytest.raises(rb.RareBoostError, match="row 1,400: column 'x' holds 'lost'"):
        read(workbook(one=cells))


def test_a_far_off_cell_is_refused_before_it_is_allocated(read, workbook):
    with pytest.raises(rb.RareBoostError, match="over the limit"):
        read(workbook(one={"A1": "x", "XFD1048576": 1}))
