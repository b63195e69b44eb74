"""The plain Python scorers against the kernels."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_models import Maker

import rareboost as rb
from rareboost import RareBoostError
from rareboost.model.data import features_for
from rareboost.model.scoring.lookup import LookupEngine
from rareboost.table.table import as_table


@settings(max_examples=20)
@given(st.integers(0, 1 << 30))
def test_lookups_and_single_rows_equal_the_kernel(seed):
    make = Maker(seed)
    model, rows = make.model(make.rules(40)), make.rows(40)
    features = features_for(model, as_table(rows))
    margin = model.scorer.margin(features)
    assert (
        LookupEngine(model.scorer, model.feature_set, model.checks).margin(features).tolist()
        == margin.tolist()
    )
    batch = model.decide(rows)
    for i, row in enumerate(rows.with_columns(rows["price"].cast(float)).iter_rows(named=True)):
        assert model._python.is_one_row(row)
        for one, many in zip(model.decide(row), batch, strict=True):
            assert one is many is None or one.tolist() == [many[i]]


@pytest.fixture(scope="module")
def scored():
    make = Maker(0)
    return make.model(make.rules(200)), make.rows(1).drop("price").row(0, named=True) | {"price": 1}


@pytest.mark.parametrize(
    "change",
    [
        {"amount": np.float32(0.1), "select": np.int64(7), "abroad": np.True_},
        {"amount": pd.NA, "time": pd.NaT, "day": pd.NaT, "t": float("nan")},
        {"day": pd.Timestamp("2024-03-31 23:30"), "local": pd.Timestamp("2024-03-31 23:30Z")},
        {"amount": "250.5", "abroad": "TRUE", "zip": "3", "day": np.datetime64("2024-05-04")},
    ],
)
def test_other_types_score_as_in_a_table(scored, change):
    model, row = scored
    assert model.margin(row | change) == model.margin([row | change])


@pytest.mark.parametrize(
    "change", [{"amount": "many"}, {"amount": True}, {"t": 3}, {"day": "2024-13-01"}, {"day": 5}]
)
def test_bad_values_are_refused_as_in_a_table(scored, change):
    model, row = scored
    with pytest.raises(RareBoostError, match=f"Column '{next(iter(change))}' should be"):
        model.predict(row | change)


def test_an_absent_column_is_named(scored):
    model, row = scored
    with pytest.raises(RareBoostError, match="needs the column 'amount'"):
        model.predict({name: cell for name, cell in row.items() if name != "amount"})


def test_a_model_that_has_scored_still_goes_to_other_processes(scored):
    model, row = scored
    assert model.margin(row) == pickle.loads(pickle.dumps(model)).margin(row)


def test_only_a_loaded_model_scores_tables_in_python_and_only_a_few_rows(scored, tmp_path):
    model, row = scored
    model.save(tmp_path / "m.json")
    loaded = rb.load(tmp_path / "m.json")
    copied = pickle.loads(pickle.dumps(loaded))
    assert loaded.margin([row]) == copied.margin([row])
    assert ["_bitsets" in vars(each.scorer) for each in (loaded, copied)] == [False, True]
    loaded.margin(pd.DataFrame([row]).sample(50_000, replace=True, random_state=0))
    assert "_bitsets" in vars(loaded.scorer)


def test_one_row_needs_no_numba(scored, tmp_path):
    model, _ = scored
    model.save(tmp_path / "m.json")
    row = dict.fromkeys(model.columns)
    script = (
        f"import sys, rareboost; print(rareboost.load('m.json').margin({row!a})[0], "
        "{'numba', 'sklearn', 'polars', 'sqlglot'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == f"{model.margin([row])[0]} set()"
