"""How a column's kind is guessed, and how new values are read by it."""

import datetime as dt

import numpy as np
import pytest

from rareboost import RareBoostError
from rareboost.table.conform import conform
from rareboost.table.inference import infer_schema
from rareboost.table.schema import Column, Schema
from rareboost.table.table import as_table
from rareboost.table.values import Categories, Dates, as_values

DAY = dt.datetime(2024, 6, 1)


def read(cells, kind, **column):
    values = conform(Column("x", kind, **column), as_values(cells, "x"))
    if isinstance(values, Categories):
        return values.lookup(np.array(values.labels, object), None).tolist()
    if isinstance(values, Dates):
        return values.ticks.tolist()
    return [None if np.isnan(x) else x for x in values]


@pytest.mark.parametrize(
    ("cells", "kind", "column", "expected"),
    [
        (["1.5", " 2 ", "", None], "numeric", {}, [1.5, 2, None, None]),
        ([1, -999, -999.5], "numeric", {"missing_codes": ("-999", "?")}, [1, None, -999.5]),
        (["1", "N/a", "-9.0"], "numeric", {"missing_codes": ("n/A", "-9")}, [1, None, None]),
        (["UK", "uk ", " uk", " "], "categorical", {}, ["uk"] * 3 + [None]),
        (["a", "A", "A"], "categorical", {}, ["A"] * 3),
        (["a", "A"], "categorical", {"case_sensitive": True}, ["a", "A"]),
        (["É", "é"], "categorical", {}, ["É", "é"]),
        ([3.0, 0.5, None], "categorical", {"stored_as": "number"}, ["3", "0.5", None]),
        ([1, 9], "categorical", {"stored_as": "number", "missing_codes": ("9",)}, ["1", None]),
        (["TRUE", "0", ""], "categorical", {"stored_as": "boolean"}, ["true", "false", None]),
        (["Yes", "n"], "categorical", {"stored_as": "boolean"}, ["true", "false"]),
        (["3.0", "03", "x"], "categorical", {"stored_as": "number"}, ["3", "3", "x"]),
        (["$1,200.5", "?", "#SPILL!"], "numeric", {}, [1200.5, None, None]),
        (["1.234", None], "numeric", {"notation": "decimal comma"}, [1234, None]),
        (["1 day, 0:00:01", "-P1D", "-1 days +23:00:00"], "numeric", {}, [86401, -86400, -3600]),
        (["01/06/2024"], "date", {"notation": "day first"}, [DAY]),
        (["2024-06-01T09:00+09:00"], "date", {"time_zone": "UTC"}, [DAY]),
        ([1, 0], "categorical", {"stored_as": "boolean"}, ["true", "false"]),
        (["2024-06-01", "2024-06-01T00:00", ""], "date", {}, [DAY, DAY, None]),
        ([DAY, dt.date(1900, 1, 1)], "date", {"missing_codes": ("1900-01-01",)}, [DAY, None]),
        ([None], "date", {}, [None]),
        ([None], "categorical", {}, [None]),
        (np.array(["NaT"], "datetime64[s]"), "numeric", {}, [None]),
    ],
)
def test_values_are_read_as_the_column_was(cells, kind, column, expected):
    assert read(cells, kind, **column) == expected


@pytest.mark.parametrize(
    ("cells", "kind", "column", "message"),
    [
        (["1", "many"], "numeric", {}, "row 2 holds the text 'many'"),
        ([None, DAY], "numeric", {}, "row 2 holds a date"),
        ([None, 7], "categorical", {}, "row 2 holds the number 7"),
        (["true", "oui"], "categorical", {"stored_as": "boolean"}, "row 2 holds the text 'oui'"),
        (["2024-06-01", "2024"], "date", {}, "row 2 holds the text '2024'"),
        (["2024-06-01", "2024-13-01"], "date", {}, "row 2 holds the text '2024-13-01'"),
        ([DAY.replace(tzinfo=dt.UTC)], "date", {}, "had none in training"),
    ],
)
def test_a_value_of_another_kind_is_named(cells, kind, column, message):
    with pytest.raises(RareBoostError, match=message):
        read(cells, kind, **column)


def test_kinds_are_guessed_and_identifiers_left_out():
    n = range(60)
    table = {
        "amount": [i * i for i in n],
        "customer_id": list(n),
        "shop_id": [i % 5 for i in n],
        "note": [f"note {i}" for i in n],
        "day": [f"2024-06-{1 + i % 9:02}" for i in n],
        "grade": ["a", "A"] * 30,
    }
    columns = infer_schema(as_table(table), {"shop_id": "categorical"}).columns
    assert columns == (
        Column("amount", "numeric"),
        Column("customer_id", "numeric", left_out=True),
        Column("shop_id", "categorical", stored_as="number"),
        Column("note", "text", left_out=True),
        Column("day", "date"),
        Column("grade", "categorical", case_sensitive=True),
    )


def test_columns_are_matched_by_name_or_else_by_position():
    schema = Schema((Column("age", "numeric"), Column("debt", "numeric")))
    assert schema.align(as_table(np.array([[30, 5]])), ["debt"])["debt"].tolist() == [5]
    assert schema.align(as_table({"debt": [5]}), ["debt"])["debt"].tolist() == [5]
    with pytest.raises(RareBoostError, match="Did you mean 'Debt'"):
        schema.align(as_table({"Debt": [5]}), ["debt"])
    with pytest.raises(RareBoostError, match="expecting 2 features"):
        schema.align(as_table(np.array([[5]])), ["debt"])
