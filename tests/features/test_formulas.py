"""What formulas and risk groups mean, worked by hand, for a table and for one row."""

import datetime as dt
import math
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from formula_models import COLUMNS, with_rules

import rareboost as rb
from rareboost.table.schema import Column

NUMBERS = [Column("a", "numeric"), Column("b", "numeric")]
INF, PARIS = math.inf, ZoneInfo("Europe/Paris")


def computed(text, rows, columns=NUMBERS, typical=None):
    """Each row's value, once it is known to be the same in a table and alone."""
    model = with_rules({f"{text} is present": 1}, columns, typical=typical)
    definition = model.feature_set[model.features[0]]
    read, values = definition.cell_reader(model.checks), model.transform(rows)[:, 0].to_list()
    alone = [read(dict(zip(rows, row, strict=True))) for row in zip(*rows.values(), strict=True)]
    assert [{"true": True, "false": False}.get(cell, cell) for cell in alone] == values
    return values


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "a", "b", "expected"),
    [
        ("a / b", [1, 7, -7], [2, 2, 2], [0.5, 3.5, -3.5]),
        ("a * b", [2**40], [2**40], [2.0**80]),
        ("a / b", [1, 0, -1, 1], [0, 0, -0.0, 1e-200], [None] * 4),
        ("a + b", [None, 1, math.nan], [1, None, 1], [None] * 3),
        ("a * b", [None], [0], [None]),
        ("max(a, b)", [None, 1, 3], [1, None, 2], [None, None, 3]),
        ("min(a, 1) + abs(b)", [5, -5], [-2, 2], [3, -3]),
        ("a - b", [INF, INF, -INF], [INF, 1, 1], [0, 1e150, -1e150]),
        ("a / b", [INF, 1], [INF, INF], [1, 1 / 1e150]),
        ("a * b", [INF, 1e-200], [0, 1e200], [0, 0]),
        ("a * a * a * b", [1e200], [2], [2e150]),
        ("a / (b - 1) + 1", [6, 6], [1, 3], [None, 4]),
        ("-a^2 - b / 2 * 4", [3], [1], [-11]),
        ("(a != b)", [1, 1, None, INF], [1.0, 2, 1, INF], [False, True, None, False]),
    ],
)
def test_arithmetic(text, a, b, expected):
    assert computed(text, {"a": a, "b": b}) == expected


def test_narrow_integers_neither_wrap_nor_truncate():
    model = with_rules({"a * b > 30000": 1, "b - a < -50": 2, "a / b > 1.05": 4}, NUMBERS)
    rows = {"a": np.full(5000, 220, np.uint8), "b": np.full(5000, 150, np.uint8)}
    assert set(model.margin(rows)) == {7}


def test_a_missing_number_is_typical_where_training_had_none():
    rows = {"a": [None, 6, None], "b": [2, None, 0]}
    assert computed("a / b", rows, typical={"a": 10.0, "b": None}) == [5, None, None]


def test_a_missing_code_is_not_a_number():
    columns = [Column("a", "numeric", missing_codes=("-999",)), NUMBERS[1]]
    assert computed("a + b", {"a": [-999, 1], "b": [1, 1]}, columns) == [None, 2]
    model = with_rules({"a + b is missing": 1}, columns)
    assert model.margin({"a": np.tile([-999, 1], 3000), "b": np.ones(6000)}).sum() == 3000


@pytest.mark.parametrize("kind", [str, dt.datetime.fromisoformat])
def test_the_time_between_dates_has_fractions_and_counts_whole_seconds(kind):
    ordered = ["2024-03-01 12:00:00", "2024-02-28 00:00:00.900", "1969-12-31 23:59:59.500"]
    opened = ["2024-02-28 00:00:00", "2024-02-29 00:00:00", "1970-01-01 00:00:00"]
    rows = {"ordered": [*map(kind, ordered), None], "opened": [*map(kind, opened), kind(opened[0])]}
    assert computed("days(ordered - opened)", rows, COLUMNS) == [2.5, -1, -1 / 86_400, None]
    assert computed("hours(ordered - opened)", rows, COLUMNS)[:2] == [60, -24]


def test_plain_dates_are_midnights():
    rows = {"ordered": [dt.date(2024, 3, 1)], "opened": ["2024-02-28"]}
    assert computed("days(ordered - opened)", rows, COLUMNS) == [2]


@pytest.mark.parametrize("zone", [PARIS, None])
def test_a_day_on_which_clocks_change_is_short_even_if_a_time_lost_its_zone(zone):
    columns = [Column(name, "date", time_zone="Europe/Paris") for name in "ab"]
    rows = {
        "a": [dt.datetime(2024, 3, 31, 12, tzinfo=zone)],
        "b": [dt.datetime(2024, 3, 30, 12, tzinfo=PARIS)],
    }
    assert computed("hours(a - b)", rows, columns) == [23]


def test_labels_are_compared_as_rules_compare_them():
    rows = {"billed_in": ["us ", "US", "new", None, ""], "sent_to": ["US", "FR", "new", "US", ""]}
    assert computed("(billed_in != sent_to)", rows, COLUMNS) == [False, True, False, None, None]
    exact = [Column(name, "categorical", case_sensitive=True) for name in rows]
    assert computed("(billed_in != sent_to)", rows, exact)[0] is True


def test_a_new_label_is_in_the_usual_risk_group():
    rows = {"shop": ["s1", "S9", "never seen", None]}
    assert computed("risk_group(shop)", rows, COLUMNS) == [1, 3, 2, None]
    assert computed("risk_group(shop) * 2", rows, COLUMNS) == [2, 6, 4, None]


def test_scoring_converts_each_column_once_and_holds_no_whole_formula(monkeypatch):
    from rareboost.features import feature_set, formulas

    model = with_rules({f"a / (b + {k}) > 1": 1 for k in range(8)}, NUMBERS)
    a, b = np.random.default_rng(0).integers(1, 20, (2, 200_000))
    converted, bounded = [], []

    def spy(owner, name, sizes):
        plain = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *x: sizes.append(len(y := plain(*x))) or y)

    spy(feature_set, "as_values", converted)
    spy(formulas.Operand, "_read", bounded)
    margin = model.margin(pl.DataFrame({"a": a, "b": b}))
    assert margin.tolist() == np.clip(a - b, 0, 8).tolist()
    assert sum(converted) == 2 * len(a)
    assert sum(bounded) == (2 + 8) * len(a)
    assert max(bounded) < len(a) / 3


@pytest.mark.parametrize(
    ("columns", "text", "message"),
    [
        ([Column("a", "date", time_zone="UTC"), Column("b", "date")], "days(a - b) > 1", "zone"),
        ([NUMBERS[0], Column("b", "categorical")], "a != b", "different kinds"),
    ],
)
def test_columns_that_cannot_be_combined(columns, text, message):
    with pytest.raises(rb.RareBoostError, match=message):
        with_rules({text: 1}, columns)
