import datetime as dt

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rareboost as rb
from rareboost.files.raw_table import ReadOptions
from rareboost.files.read import open_table
from rareboost.files.writing import spreadsheet_safe
from rareboost.table.inference import infer_schema
from rareboost.table.schema import Column, Schema


def table(*cells):
    return "x\tother\n" + "".join(f"{cell}\tz\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "-2"], [1234.5, -2]),
        (["1.234,5", "7,25"], [1234.5, 7.25]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000]),
        (["1,234,567", "1,234", "12,34,567"], [1234567, 1234, 1234567]),
        (["$1,200", "($3)", "-$4", "−5"], [1200, -3, -4, -5]),
        (["88-", "1.5-", "7"], [-88, -1.5, 7]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["12.5%", "3 %"], [12.5, 3]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["007", "12"], ["007", "12"]),
        (["1234567890123456789012", "1"], ["1234567890123456789012", "1"]),
        (["Yes", "yes", "YES ", "Yes", "no", "NA"], ["Yes", "Yes", "Yes", "Yes", "no", None]),
        (["DE", "NA", "FR", "null"], ["DE", "NA", "FR", None]),
        (["None", "Some"], ["None", "Some"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["1", "2", "3+", "3+"], ["1", "2", "3+", "3+"]),
    ],
)
@pytest.mark.filterwarnings("ignore::rareboost.errors.RareBoostWarning")
def test_cells(read, cells, values):
    assert read(table(*cells))["x"] == values


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T17:06:00",
        "2024/1/31 17:06",
        "31/01/2024 17:06",
        "1/31/24 5:06 PM",
        "31.01.2024 17:06:00",
        "31-Jan-24 17:06",
        "Wed, 31 January 2024 17:06",
        "Jan 31st, 2024 5:06pm",
    ],
)
def test_dates(read, cell):
    assert read(table(cell, "NA"))["x"] == [dt.datetime(2024, 1, 31, 17, 6), None]


def test_offsets_become_utc(read):
    moments = read(table("2024-01-31T23:30:00-01:30", "2024-02-01 01:00Z"))["x"]
    assert moments == [dt.datetime(2024, 2, 1, 1, tzinfo=dt.UTC)] * 2


@given(st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=5), st.booleans())
def test_grouped_numbers_round_trip(read, cents, comma):
    marks = str.maketrans(",.", ".," if comma else ",.")
    cells = [f"{amount / 100:,.2f}".translate(marks) for amount in cents]
    assert read(table(*cells))["x"] == [amount / 100 for amount in cents]


@given(st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1)), st.booleans())
def test_dates_round_trip(read, moment, day_first):
    form = "%d/%m/%Y %H:%M:%S.%f" if day_first else "%m/%d/%Y %I:%M:%S.%f %p"
    assert read(table(moment.strftime(form)), day_first=day_first)["x"] == [moment]


@pytest.mark.parametrize(
    ("text", "flag", "option", "value"),
    [
        (table("1,234", "56"), "--decimal", {"decimal": ","}, 1.234),
        (table("1,234", "56"), "--decimal", {"decimal": "."}, 1234),
        ("x;y\n1.234;a\n56;b\n", "--decimal", {"decimal": ","}, 1234),
        (table("01/02/2024"), "--day-first", {"day_first": True}, dt.datetime(2024, 2, 1)),
        (table("01/02/2024"), "--month-first", {"day_first": False}, dt.datetime(2024, 1, 2)),
    ],
)
def test_an_ambiguity_names_the_option_that_resolves_it(read, text, flag, option, value):
    with pytest.raises(rb.RareBoostError, match=f"line 2: column 'x'.*ambiguous.*{flag}"):
        read(text)
    assert read(text, **option)["x"][0] == value


def test_another_column_decides_the_notation(read):
    assert read("x;y\n1.234;0,5\n")["x"] == [1234]
    assert read("x;y\n1,234;0.5\n")["x"] == [1234]
    assert read("x,y\n01/02/2024,13/02/2024\n")["x"] == [dt.datetime(2024, 2, 1)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$1", "$2", "€3"], "line 4.*mixes units"),
        (["5%", "6%", "0.07"], "line 4.*mixes units"),
        (["1,5", "2,5", "3.5"], "line 4.*not a number"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "line 4.*not a date"),
        (["2024-01-01", "2024-01-02", "2024-02-30"], "line 4.*not a date"),
        (["2024-01-01 01:00Z", "2024-01-01 02:00Z", "2024-01-01 03:00"], "line 4.*zone"),
    ],
)
def test_a_cell_that_does_not_fit_its_column_is_an_error(read, cells, message):
    with pytest.raises(rb.RareBoostError, match=message):
        read(table(*cells))


def test_options_override_inferred_types(read):
    text = table(1, -999, 2, 3, 4, "Unknown")
    assert read(text, missing_values=[-999, "unknown"])["x"] == [1, None, 2, 3, 4, None]
    assert read(text, kinds={"x": "categorical"})["x"][:2] == ["1", "-999"]
    assert read(table("007"), kinds={"x": "numeric"})["x"] == [7]
    days = table("1900-01-01", "2024-01-31")
    assert read(days, missing_values=["1900-01-01"])["x"] == [None, dt.datetime(2024, 1, 31)]
    with pytest.raises(rb.RareBoostError, match="from 1900 or from 1904"):
        read(table(45304.5), kinds={"x": "date"})
    assert read(table(20240131), kinds={"x": "date"})["x"] == [dt.datetime(2024, 1, 31)]


def test_a_batch_is_read_as_its_training_file_was(read, write):
    training = "code;amount;day;land;note\nA1;1,5;13/01/2024;DE;a\n2;-999;14/01/2024;NA;b\n"
    source = open_table(write(training), ReadOptions(missing_values=[-999]))
    schema = infer_schema(source.table())
    batch = "code;Amount;day;land;note\n2;1,234;01/02/2024;NA;\n3;-999;01/02/2024;NA;\n"
    assert read(batch, schema=schema) == {
        "code": ["2", "3"],
        "amount": [1.234, None],
        "day": [dt.datetime(2024, 2, 1)] * 2,
        "land": ["NA", "NA"],
        "note": [None, None],
    }


def test_a_marker_that_was_a_label_in_training_stays_one(read):
    schema = Schema((Column("x", "categorical", literal=("?",)),))
    assert read(table("?", "null"), schema=schema)["x"] == ["?", None]


def test_formulas_are_neutralised_and_numbers_are_not():
    frame = pl.DataFrame({"=a": ["=1+1", " @x", "-2+3", "-2.5", "a=b", None], "n": [-1] * 6})
    assert spreadsheet_safe(frame).to_dict(as_series=False) == {
        "'=a": ["'=1+1", "' @x", "'-2+3", "-2.5", "a=b", None],
        "n": [-1] * 6,
    }


def test_a_label_that_a_sample_misses_is_kept(read):
    cells = ["yes", "no"] * 60_000
    cells[70_001] = " Maybe"
    found = read(table(*cells))["x"]
    assert (found[:2], found[70_001]) == (["yes", "no"], "Maybe")


def test_dropping_every_column_is_refused(write):
    with pytest.raises(rb.RareBoostError, match="Every column"):
        open_table(write(table(1, 2)), ReadOptions(), drop=["x", "other"])
