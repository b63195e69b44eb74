import polars as pl
import pytest
from formula_models import fitted, orders
from msgspec.structs import replace

import rareboost as rb

NEW = orders(4000, 1).drop("y")


def test_like_rows_show_no_change():
    assert rb.drift(fitted(), NEW).changes == ()


@pytest.mark.parametrize(
    ("shuffled", "formula"), [("balance", "usage"), ("sent_to", "billed_in != sent_to")]
)
def test_a_formula_drifts_though_none_of_its_columns_does(shuffled, formula):
    model, rows = fitted(), NEW.with_columns(pl.col(shuffled).shuffle(0))
    changes = rb.drift(model, rows).changes
    assert (changes[0].formula, changes[0].material) == (formula, True)
    assert not any(change.column for change in changes)
    added = model.alert(rows).sum() - model.alert(NEW).sum()
    assert changes[0].effect == pytest.approx(added, rel=0.15)


def test_a_column_comes_before_the_formula_that_it_moves():
    first, second, *_ = rb.drift(fitted(), NEW.with_columns(pl.col("limit") / 4)).changes
    assert (first.column, first.formula, second.formula) == ("limit", None, "usage")


def test_the_period_in_which_a_formula_drifts_is_named():
    later = NEW.with_columns(pl.col("sent_to").shuffle(0), batch=pl.lit("b"))
    rows = pl.concat([NEW.with_columns(batch=pl.lit("a")), later])
    a, b = rb.drift(fitted(), rows, times="batch").periods
    assert (a.material, b.material) == (False, True)
    assert b.changes[0].what in ("billed_in != sent_to", "billed_in = sent_to")


def test_only_the_main_formulas_are_profiled_and_never_as_columns():
    idle = [f"balance / limit > {k} * limit" for k in range(1, 12)]
    with pytest.warns(rb.RareBoostWarning, match="No row here meets"):
        model = rb.edit(fitted(), orders(3000, 0), always=idle).model
    profile = model.training.profile
    assert tuple(column.feature.column for column in profile.columns) == model.columns
    assert len(profile.formulas) == 10
    assert {each.feature for each in profile.formulas} >= set(fitted().features)


def test_a_profile_of_other_formulas_is_refused():
    model = fitted()
    profile, (first, *_) = model.training.profile, model.training.profile.formulas
    stray = replace(first, feature=replace(first.feature, column="other"))
    training = replace(model.training, profile=replace(profile, formulas=(stray,)))
    with pytest.raises(rb.RareBoostError, match="does not match"):
        rb.drift(replace(model, training=training), NEW)
