import numpy as np
import polars as pl
import pytest
from formula_models import COLUMNS, GROUPS, fitted, orders
from msgspec.structs import replace
from sklearn.metrics import f1_score

import rareboost as rb

OLD, NEW, TEST = (orders(3000, seed) for seed in range(3))
LATE = "days(ordered - opened) <= 30 and billed_in != sent_to"


def reloaded(model, tmp_path):
    model.save(tmp_path / "m.json")
    return rb.load(tmp_path / "m.json")


@pytest.fixture(scope="module")
def plain():
    estimator = rb.RuleBoostClassifier(max_rules=1, derive=None, cv=2)
    return estimator.set_params(monotone={"balance": 1, "limit": -1}).fit(OLD, "y").model_


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_new_formulas_are_refitted_and_recalibrated(plain, memory, tmp_path):
    rows = orders(12_000, 1) if memory else NEW
    result = rb.edit(plain, rows, add=["balance / limit > 0.95", LATE], memory=memory)
    model = reloaded(result.model, tmp_path)
    assert model == result.model
    assert (
        f1_score(TEST["y"], plain.alert(TEST)) < 0.5 < 0.98 < f1_score(TEST["y"], model.alert(TEST))
    )
    assert model.probability(TEST).mean() == pytest.approx(TEST["y"].mean(), rel=0.1)
    assert len(model.training.profile.formulas) == 3


def test_overrides_take_named_and_new_formulas():
    model = rb.edit(fitted(), OLD, always="usage < 0.001", never="balance > limit").model
    row = TEST.row(0, named=True) | {"limit": 5000}
    assert [model.alert(row | {"balance": x})[0] for x in (1, 4990, 5010)] == [True, True, False]
    assert model.explain(row | {"balance": 5010}, 1).formula_values(0) == [
        ["balance - limit = 10 (balance = 5010, limit = 5000)"]
    ]


@pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")
def test_a_formula_that_comes_back_has_its_typical_value(tmp_path):
    old = fitted()
    less = rb.edit(old, OLD, remove=[r.id for r in old.rules if "days" in str(r)]).model
    model = rb.edit(less, OLD, always="days(ordered - opened) > 50").model
    assert model.alert(TEST.row(0, named=True) | {"opened": None})[0]
    assert str(reloaded(model, tmp_path)) == str(model)


@pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")
def test_forbidding_a_column_removes_its_formulas():
    old = rb.edit(fitted(), NEW, add=LATE).model
    model = rb.edit(old, NEW, forbid="limit").model
    assert [r.id for r in model.rules] == [r.id for r in old.rules if "usage" not in str(r)]
    assert "limit" in old.columns
    assert not {"balance", "limit"} & set(model.columns)
    with pytest.raises(rb.RareBoostError, match="'limit' is forbidden"):
        rb.edit(model, NEW, always="balance > limit")
    with pytest.raises(rb.RareBoostError, match="forbid one of 'balance', 'limit'"):
        rb.edit(old, NEW, forbid="usage")
    overridden = rb.edit(old, OLD, never="usage < 0.1").model
    with pytest.raises(rb.RareBoostError, match=r"override #\d+ tests 'limit'"):
        rb.edit(overridden, NEW, forbid="limit")


def test_risk_groups_can_be_tested_and_go_with_their_column():
    old = fitted()
    columns = (*old.schema.columns[: len(COLUMNS) - 1], COLUMNS[-1])
    rows = NEW.with_columns(pl.col("y") | (pl.col("shop") == "s9"))
    grouped = replace(old, schema=replace(old.schema, columns=columns))
    model = rb.edit(grouped, rows, add="risk_group(shop) > 2").model
    assert model.alert(TEST.filter(shop="s9")).all()
    assert model.schema.by_name["shop"].risk_groups == GROUPS
    assert not rb.drift(model, TEST.drop("y")).material
    without = rb.edit(model, NEW, forbid="shop").model
    assert len(without.rules) == len(old.rules)
    assert without.schema == old.schema


@pytest.mark.parametrize(
    "rule",
    [
        "balance * limit > 1000",
        "0.2 < balance / limit <= 0.5",
        "balance != limit",
        "abs(balance - 500) > 100",
        "1 / (balance - 500) > 0",
        "1 / balance is missing",
    ],
)
def test_a_rule_that_cannot_be_monotone_is_refused(plain, rule):
    with pytest.raises(rb.RareBoostError, match="monotone in 'balance'"):
        rb.edit(plain, NEW, add=rule)


def test_a_vote_keeps_to_a_monotone_column_against_the_labels(plain):
    rows = NEW.with_columns(y=pl.col("balance") / pl.col("limit") < 0.01)
    with pytest.warns(rb.RareBoostWarning, match="has the vote 0"):
        model = rb.edit(plain, rows, add="balance / limit < 0.01").model
    margin = model.margin([TEST.row(0, named=True) | {"balance": x} for x in range(3000)])
    assert np.diff(margin).min() == 0


def test_other_signs_in_new_rows_neither_stop_a_refit_nor_turn_a_vote():
    estimator = rb.RuleBoostClassifier(max_rules=1, derive=["balance / limit"], cv=2)
    old = estimator.set_params(monotone={"balance": 1}).fit(OLD, "y").model_
    rows = NEW.with_columns(pl.col("limit") * np.where(np.arange(len(NEW)), 1, -1))
    with pytest.warns(rb.RareBoostWarning, match="#1 is not monotone in 'balance' on all"):
        model = rb.edit(old, rows).model
    low, high = model.margin({"balance": [100, 4990], "limit": [5000, 5000]})
    assert high > low + 2
