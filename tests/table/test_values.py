"""One column, from any library, as numbers, categories or dates."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from rareboost import RareBoostError
from rareboost.table.values import Categories, as_values, is_missing, label_text

NOON = dt.datetime(2024, 6, 1, 12)
PARIS = NOON.replace(tzinfo=ZoneInfo("Europe/Paris"))
MINUTE = dt.timedelta(minutes=1)


def labels_of(values):
    return values.lookup(np.array(values.labels, object), None).tolist()


@pytest.mark.parametrize(
    "column",
    [
        [60, None],
        [Decimal(60), pd.NA],
        [MINUTE, None],
        np.array([60, np.nan], np.float32),
        np.ma.masked_array([60, 1], [False, True]),
        np.array([1, "NaT"], "timedelta64[m]"),
        pd.Series([60, None], dtype="Int8"),
        pd.Series([60, None], dtype=object),
        pd.Series([MINUTE, None]),
        pl.Series([60, None], dtype=pl.UInt8),
        pl.Series([Decimal(60), None]),
        pl.Series([MINUTE, None]),
        pa.array([60, None]),
    ],
)
def test_numbers_and_durations_are_doubles(column):
    values = as_values(column, "x")
    assert values.dtype == np.float64
    np.testing.assert_equal(values, [60, np.nan])


TEXT = ["b", None, "a", "b"]


@pytest.mark.parametrize(
    "column",
    [
        TEXT,
        pd.Series(TEXT),
        pd.Series(TEXT, dtype=object),
        pd.Series(pd.Categorical(TEXT, ["unused", "a", "b"])),
        pl.Series(TEXT),
        pl.Series(TEXT, dtype=pl.Categorical),
        pl.Series(TEXT, dtype=pl.Enum(["b", "unused", "a"])),
        pa.chunked_array([TEXT[:1], TEXT[1:]]),
    ],
)
def test_text_keeps_its_labels(column):
    values = as_values(column, "x")
    assert (labels_of(values), values.stored_as) == (TEXT, "text")
    assert is_missing(values).tolist() == [False, True, False, False]


def test_a_label_that_comes_late_is_kept():
    cells = ["a"] * 5000 + ["late", None]
    assert labels_of(as_values(pl.Series(cells), "x")) == cells


@pytest.mark.parametrize("kind", [list, pl.Series, pd.Series, pd.array])
def test_booleans_are_categories(kind):
    values = as_values(kind([True, None, False]), "x")
    assert (labels_of(values), values.stored_as) == (["true", None, "false"], "boolean")


def test_a_number_has_one_label_however_it_is_stored():
    assert {label_text(three) for three in (3, 3.0, np.float32(3), "3", b"3")} == {"3"}
    mixed = as_values(pd.Series([3, "3", "x"], dtype=object), "x")
    assert (mixed.labels, mixed.codes.tolist()) == (("3", "x"), [0, 0, 1])
    coded = as_values(pd.Series([3.0, 1.5], dtype="category"), "x")
    assert (labels_of(coded), coded.stored_as) == (["3", "1.5"], "number")


@pytest.mark.parametrize("kind", [list, pl.Series, pd.Series])
@pytest.mark.parametrize(
    ("moment", "hour", "zone"), [(NOON, 12, None), (PARIS, 10, "Europe/Paris")]
)
def test_dates_with_a_zone_are_held_in_utc(kind, moment, hour, zone):
    values = as_values(kind([moment, None]), "x")
    assert (values.ticks.tolist(), values.time_zone) == ([NOON.replace(hour=hour), None], zone)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([NOON, PARIS], "both with and without a time zone"),
        ([[1], [2]], "type list"),
        (pd.Series([[1], [2]]), "type list"),
        (pl.Series([[1], [2]]), "type List"),
        (np.array([1j]), "Complex"),
    ],
)
def test_what_cannot_be_used_is_named(column, message):
    with pytest.raises(RareBoostError, match=message) as raised:
        as_values(column, "odd")
    assert "'odd'" in str(raised.value)


def test_recoding_merges_and_drops_labels():
    values = Categories(np.array([0, 1, 2, -1], np.int32), ("a", "b", "c"))
    assert labels_of(values.recoded([0, -1, 0], ("z",))) == ["z", None, "z", None]
    assert values.counts().tolist() == [1, 1, 1]
