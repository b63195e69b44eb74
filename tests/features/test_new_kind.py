"""A kind of feature that only the feature stage and its SQL know of works everywhere."""

import numpy as np
import polars as pl
import pytest

import rareboost as rb
from rareboost.features.feature import Feature, FeatureDefinition
from rareboost.features.feature_set import FeatureSet
from rareboost.sql.features import FEATURE_SQL, FeatureSql
from rareboost.sql.verify import verify


class Ratio(FeatureDefinition):
    categorical = False

    def __init__(self, top, bottom):
        self.inputs = top, bottom

    def values(self, table):
        return table["balance"] / table["limit"]

    def cell_reader(self, checks):
        return lambda row: row["balance"] / row["limit"]


class RatioSql(FeatureSql):
    def value(self):
        return " / ".join(f"t.{self.dialect.identifier(c.name)}" for c in self.definition.inputs)


def accounts(seed):
    balance, limit, age = np.random.default_rng(seed).lognormal(size=(3, 3000))
    return pl.DataFrame({"balance": balance, "limit": limit, "age": age, "y": balance > 9 * limit})


@pytest.fixture
def model(monkeypatch):
    plain = FeatureSet.__init__

    def with_ratio(self, schema):
        plain(self, schema)
        self[Feature("usage")] = Ratio(schema.by_name["balance"], schema.by_name["limit"])

    monkeypatch.setattr(FeatureSet, "__init__", with_ratio)
    monkeypatch.setitem(FEATURE_SQL, Ratio, RatioSql)
    return rb.RuleBoostClassifier(max_rules=1).fit(accounts(0), "y").model_


def test_it_is_learned_saved_scored_and_explained(model, tmp_path):
    new = accounts(1)
    assert str(model.rules[0]).startswith("usage ")
    assert model.columns == ("balance", "limit")
    result = rb.evaluate(model, new)
    assert min(result.precision.value, result.recall.value) > 0.95
    model.save(tmp_path / "m.json")
    margin = model.margin(new).tolist()
    assert rb.load(tmp_path / "m.json").margin(new).tolist() == margin
    assert [model.margin(row)[0] for row in new[:200].iter_rows(named=True)] == margin[:200]
    assert model.importance(new) == {"usage": 1.0}


def test_it_is_edited_monitored_reported_and_run_in_sql(model, tmp_path):
    new = accounts(1)
    edited = rb.edit(model, new, always="usage < 0.01").model
    assert edited.alert({"balance": 1.0, "limit": 500.0})[0]
    with pytest.warns(rb.RareBoostWarning, match="No rule is left"):
        assert not rb.edit(model, new, forbid="limit").model.rules
    changes = rb.drift(model, new.with_columns(new["limit"] / 10)).changes
    assert (changes[0].column, changes[0].material) == ("limit", True)
    rb.write_report(tmp_path / "r.html", model, new)
    assert "usage" in (tmp_path / "r.html").read_text("utf-8")
    given, _ = verify(edited, [new], "sqlite", reasons=1)
    assert (given.rows, given.differing) == (3000, 0)
