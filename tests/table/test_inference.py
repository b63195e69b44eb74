"""A frame's column is understood as the same cells in a file are."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rareboost as rb
from rareboost.table.conform import as_times, conform
from rareboost.table.inference import infer_schema
from rareboost.table.table import as_table
from rareboost.table.values import Categories, Dates

pytestmark = pytest.mark.filterwarnings("error")
LONG = 2**62
MAY, JUNE = dt.datetime(2024, 5, 1), dt.datetime(2024, 6, 1)


def understood(frame, **options):
    table = as_table(frame)
    column = infer_schema(table, **options).by_name["v"]
    values = conform(column, table["v"])
    if isinstance(values, Categories):
        return column, values.lookup(np.array(values.labels, object), None).tolist()
    if isinstance(values, Dates):
        return column, values.ticks.tolist()
    return column, [None if np.isnan(x) else x for x in values]


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["1", "2.5", "?"], "numeric", [1, 2.5, None]),
        ([1, 2.5, "N/A"], "numeric", [1, 2.5, None]),
        (["$1,200", "$3", "None"], "numeric", [1200, 3, None]),
        (["1.234,5", "1.234"], "numeric", [1234.5, 1234]),
        (["12%", "3.5%"], "numeric", [12, 3.5]),
        (["02133", "10001"], "categorical", ["02133", "10001"]),
        (["a", "?", "null"], "categorical", ["a", None, None]),
        (["DE", "NA", "FR"], "categorical", ["DE", "NA", "FR"]),
        (["30 days", "60 days"], "categorical", ["30 days", "60 days"]),
        (["2009-10", "2010-11"], "categorical", ["2009-10", "2010-11"]),
        ([LONG, LONG + 1], "categorical", [str(LONG), str(LONG + 1)]),
        (pd.array([LONG + 1, None], "Int64"), "categorical", [str(LONG + 1), None]),
        (pd.interval_range(0, 2), "categorical", ["(0, 1]", "(1, 2]"]),
        (pd.to_timedelta(["36h", None, "-1h"]), "numeric", [129_600, None, -3600]),
        (["2024-05-01T00:00:00Z", "2024-06-01T09:00:00+09:00"], "date", [MAY, JUNE]),
        (["31/05/2024", "01/06/2024"], "date", [dt.datetime(2024, 5, 31), JUNE]),
        (["May-2024", "Jun-2024"], "date", [MAY, JUNE]),
        (pd.period_range(MAY, JUNE, freq="M"), "date", [MAY, JUNE]),
        (pd.PeriodIndex(["2024Q2"], freq="Q"), "date", [dt.datetime(2024, 4, 1)]),
    ],
)
def test_a_frame_and_its_file_are_understood_alike(cells, kind, expected, tmp_path):
    frame = pd.DataFrame({"v": cells, "other": "x"})
    frame.to_csv(tmp_path / "v.csv", index=False)
    for table in (frame, rb.read_table(tmp_path / "v.csv", header=True)):
        column, values = understood(table)
        assert (column.kind, values) == (kind, expected)


def test_declared_codes_are_missing_before_the_kind_is_guessed():
    frame = {"v": ["1", "unknown", "7", "-9"]}
    assert understood(frame, missing=["unknown", -9])[1] == [1, None, 7, None]


def test_text_that_a_file_would_refuse_stays_text_with_a_warning():
    with pytest.warns(rb.RareBoostWarning, match="Row 1: .* is ambiguous"):
        assert understood({"v": ["01/02/2024", "03/04/2024"]})[0].kind == "categorical"
    with pytest.warns(rb.RareBoostWarning, match="Row 31: .*'-', .* missing_values="):
        assert understood({"v": [*map(str, range(30)), "-"]})[0].kind == "categorical"


@pytest.mark.parametrize(
    "cells",
    [pd.Categorical(["3", "3.0", "10"]), pl.Series(["3", "3.0", "10"], dtype=pl.Categorical)],
)
def test_a_categorical_type_keeps_numbers_as_codes(cells):
    assert understood({"v": cells})[1] == ["3", "3", "10"]


@pytest.mark.parametrize("library", [np.array, list, pl.Series, pd.Series, pd.Categorical])
def test_long_integers_never_merge(library):
    cells = library([4 * 10**17 + i for i in (1, 2, 1)])
    labels = understood({"v": cells}, kinds={"v": "categorical"})[1]
    assert labels == ["400000000000000001", "400000000000000002", "400000000000000001"]


def test_times_may_be_text_or_nanoseconds():
    assert as_times(["2024-06-01T01:00:00+01:00"]).ticks.tolist() == [JUNE]
    assert as_times(np.array([LONG, LONG // 2])).tolist() == [LONG, LONG // 2]


@pytest.mark.parametrize(
    ("name", "cells", "left_out"),
    [
        ("policy", np.arange(1000, 1200), True),
        ("policy", np.r_[np.arange(190), np.arange(10)], True),
        ("policy", np.random.default_rng(0).permutation(1000)[:200], True),
        ("amount", np.random.default_rng(0).integers(0, 2000, 200), False),
        ("account", 7_000_000 + 997 * np.arange(200), True),
        ("user_id", 31 * np.arange(200), True),
        ("amount", 31 * np.arange(200), False),
        ("age", np.arange(200) % 70, False),
        ("load", np.arange(200) + 0.5, False),
    ],
)
def test_serial_numbers_are_left_out_unless_their_kind_is_set(name, cells, left_out):
    table = as_table({name: cells, "other": np.zeros(200)})
    assert infer_schema(table).by_name[name].left_out == left_out
    assert not infer_schema(table, {name: "numeric"}).by_name[name].left_out


def test_codes_that_a_file_or_its_reader_declares_stay_codes_in_the_frame(tmp_path):
    (csv := tmp_path / "v.csv").write_text("v,n\n3,1\n10,1\n")
    (arff := tmp_path / "v.arff").write_text(
        "@relation r\n@attribute v {3,10}\n@attribute y {0,1}\n@data\n3,0\n10,1\n"
    )
    for frame in (rb.read_table(csv, kinds={"v": "categorical"}), rb.read_table(arff)):
        assert understood(frame)[1] == understood(frame.to_pandas())[1] == ["3", "10"]


def test_two_digit_years_in_the_future_get_a_warning(tmp_path):
    (path := tmp_path / "v.csv").write_text("v,n\n16-Mar-68,1\n16-Mar-70,1\n16 Mar 2067,1\n")
    with pytest.warns(rb.RareBoostWarning, match="line 2: .*'16-Mar-68', .* future, .* 1 row"):
        assert rb.read_table(path)["v"].dt.year().to_list() == [2068, 1970, 2067]


@pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")
def test_months_give_no_weekday_and_recur_next_year():
    months = pd.PeriodIndex([f"2024-{i % 12 + 1:02}" for i in range(240)], freq="M")
    model = rb.RipperClassifier().fit(pd.DataFrame({"v": months}), months.month == 5).model_
    assert [str(rule) for rule in model.rules] == ["month(v) = May"]
    assert (model.alert(pd.DataFrame({"v": months + 12})) == (months.month == 5)).all()


@pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")
@pytest.mark.parametrize("max_rules", [None, 4])
def test_an_ordered_categorical_can_be_monotone(max_rules, tmp_path):
    order, rng = ["low", "fair", "good", "best", "top"], np.random.default_rng(0)
    level = rng.integers(0, 5, 2000)
    rare = rng.random(2000) < np.array([0.02, 0.2, 0.05, 0.4, 0.6])[level]
    frame = pd.DataFrame({"v": pd.Categorical.from_codes(level, order, ordered=True), "y": rare})
    fitted = rb.RuleBoostClassifier(max_rules=max_rules, monotone={"v": 1}, cv=2).fit(frame, "y")
    fitted.model_.save(tmp_path / "m.json")
    assert '"version":2' in (tmp_path / "m.json").read_text()
    model = rb.load(tmp_path / "m.json")
    for each in (model, rb.edit(model, frame, remove=model.rules[-1].id).model):
        probability = each.probability({"v": order})
        assert (np.diff(probability) >= 0).all()
        assert probability[-1] > 3 * probability[0]
    with pytest.raises(rb.RareBoostError, match="monotone in 'v'"):
        rb.edit(model, frame, add="v = fair")
