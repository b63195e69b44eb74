"""What the descriptions of ARFF, KEEL, C5.0 and svmlight allow."""

import datetime as dt
import json

import polars as pl
import pytest

import rareboost as rb

pytestmark = pytest.mark.filterwarnings("error::rareboost.errors.RareBoostWarning")
KEEL = (
    "@relation r\n@attribute a real [0.0, 9.0]\n@attribute b [p, q]\n@attribute c {y, n}\n"
    "@attribute d integer[0,1]\n%s\n@data\n1, p, y, 0\n<null>, q, n, 1\n"
)


@pytest.fixture
def roles(cli, write):
    """The target, and the columns that are left out of training."""

    def inspect(content, name="table.dat", *flags):
        found = json.loads(cli("inspect", write(content, name), "--json", *flags).out)
        return found["target"], [c["name"] for c in found["columns"] if c["left_out"]]

    return inspect


@pytest.mark.parametrize(
    ("lists", "target", "left_out"),
    [
        ("@inputs a, b\n@outputs c", "c", ["d"]),
        ("@inputs a, c\n@input d", "b", []),
        ("@output c", "c", []),
    ],
)
def test_keel_learns_only_from_its_inputs(read, roles, lists, target, left_out):
    assert roles(KEEL % lists) == (target, left_out)
    assert set("abcd") - set(read(KEEL % lists)) == set(left_out)
    assert read(KEEL % lists, kinds={"d": "numeric"})["d"] == [0, 1]


def test_keel_never_learns_one_output_from_another(read, roles):
    with pytest.warns(rb.RareBoostWarning, match="several outputs: 'c', 'd'"):
        assert list(read(KEEL % "@outputs c, d")) == list("abcd")
    assert roles(KEEL % "@outputs c, d", "table.dat", "--target", "c") == ("c", ["d"])


def test_a_misspelt_input_leaves_out_nothing(read):
    with pytest.warns(rb.RareBoostWarning, match="@inputs names 'A'"):
        assert list(read(KEEL % "@inputs A, b\n@outputs c")) == list("abcd")


def test_arff_tabs_comments_and_omitted_dates(read):
    header = (
        "@relation r\n@attribute s {'a, b',c}%labels\n@attribute t date yyyy-MM-dd\n"
        "@attribute x numeric%metres\n@data%rows\n"
    )
    found = read(header + "'a, b'\t2024-01-31\t1\nc,?\t 2%it's two\n{2 3}\n")
    assert found == {
        "s": ["a, b", "c", "a, b"],
        "t": [dt.datetime(2024, 1, 31), None, dt.datetime(1970, 1, 1)],
        "x": [1, 2, 3],
    }


C50 = """sick. | the target
id: label. day: date. at: time.
seen: timestamp.
No. of visits: continuous.
size: [ordered] small,
      large.
ward: ignore.
sick: yes, no.
"""
CASES = "a1, 2024/01/31, 01:00:30, 2024-01-31 05:00:00,\n  N/A, large, w, no.\n"


def test_c50_types_and_cases_on_several_lines(write, roles):
    write(C50, "c50.names")
    frame = rb.read_table(write(CASES, "c50.cases"))
    assert frame.row(0, named=True) == {
        "id": "a1",
        "day": dt.datetime(2024, 1, 31),
        "at": 3630,
        "seen": dt.datetime(2024, 1, 31, 5),
        "No. of visits": None,
        "size": "large",
        "sick": "no",
    }
    assert frame["size"].dtype == pl.Enum(["small", "large"])
    assert roles(CASES, "c50.data") == ("sick", ["id", "ward"])


@pytest.mark.parametrize("entry", ["attributes excluded: b.", "attributes included: a."])
def test_c50_selects_attributes(read, write, roles, entry):
    write(f"y, n.\na: continuous.\nb: continuous.\n{entry}\n", "chosen.names")
    assert read("1, 2, y\n", "chosen.data") == {"a": [1], "class": ["y"]}
    assert roles("1, 2, y\n", "chosen.data") == ("class", ["b"])


@pytest.mark.parametrize(
    ("first", "last", "message", "expected"),
    [
        ("b", "c := a +\n b.\nw: continuous", "computes 'c'", ("b", [])),
        ("b: 1, 5", "w: continuous", "computes 'classes of b'", (None, ["b"])),
        ("b", "case weight: continuous", "--weight 'case weight'", ("b", ["case weight"])),
    ],
)
def test_c50_entries_that_are_not_plain_columns(read, write, roles, first, last, message, expected):
    write(f"{first}.\na: continuous.\nb: continuous.\n{last}.\n", "other.names")
    with pytest.warns(rb.RareBoostWarning, match=message):
        assert list(read("1, 2, 3\n", "other.data").values()) == [[1], [2], [3]]
    assert roles("1, 2, 3\n", "other.data") == expected


def test_svmlight_may_start_with_comments_and_bare_labels(read):
    found = read("# note\n" * 60 + "-1e0\n" * 60 + "1.0e+00 2:nan 1:3 qid:7\n")
    assert (found["label"][-2:], found["f1"][-2:]) == ([-1, 1], [0, 3])
    assert found["qid"][-2:] == [None, "7"]


def test_svmlight_costs_are_not_features(read, roles):
    with pytest.warns(rb.RareBoostWarning, match="--weight cost"):
        assert read("1 cost:2.5 1:3\n-1 1:4\n")["cost"] == [2.5, 1]
    assert roles("1 cost:2.5 1:3\n-1 1:4\n") == ("label", ["cost"])


def test_svmlight_labels_that_may_not_be_classes(read):
    with pytest.warns(rb.RareBoostWarning, match="--missing label=0"):
        read(text := "1 1:1\n0 1:2\n-1 1:3\n")
    assert read(text, missing_values={"label": [0]})["label"] == [1, None, -1]
    with pytest.raises(rb.RareBoostError, match=r"line 1: cannot read '1,4'\. Write one label"):
        read("1,4 1:1\n2 1:2\n")
