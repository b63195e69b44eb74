import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_models import Maker, model_of

from rareboost import RareBoostError
from rareboost.features.feature import Feature
from rareboost.model.conditions import Among, Range
from rareboost.model.decisions import Override, Threshold
from rareboost.model.network import Network, Scaled, Unit
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule, Stage
from rareboost.table.schema import Column

AMOUNT, SHOP = Feature("amount"), Feature("shop")
COLUMNS = [Column("amount", "numeric"), Column("shop", "categorical")]
LARGE, FUEL = Range(AMOUNT, 250.0), Among(SHOP, ("Fuel",))
RULES = RuleSet(
    -3.0,
    (
        Stage((Rule(1, (LARGE,), 1.0),)),
        Stage((Rule(2, (LARGE, FUEL), 2.5), Rule(3, (FUEL,), -1.0)), 0.5),
    ),
)
ROWS = {"amount": [300, 10, None], "shop": ["Fuel", "Fuel", "other"]}


def test_hand_worked_reasons():
    why = model_of(COLUMNS, RULES).explain(ROWS, top=1)
    assert why.base == -2.5
    assert why[0] == (("amount > 250 and shop = Fuel", 2.0, 2, {"amount": 300, "shop": "Fuel"}),)
    assert why[1:] == [(), ()]  # a rule that lowers the margin is no reason
    assert why.rest.tolist() == [1.0, -1.5, 0.0]
    assert why.texts() == {"reason_1": ["amount > 250 and shop = Fuel", None, None]}
    assert "+2.0000  #2 amount > 250 and shop = Fuel" in repr(why)


def test_hand_worked_columns():
    model = model_of(COLUMNS, RULES)
    why = model.explain(ROWS, top=None, by="column")
    assert [[(r.text, r.contribution) for r in row] for row in why] == [
        [("amount = 300", 2.0), ("shop = Fuel", 1.0)],
        [("shop = Fuel", -1.5)],
        [],
    ]
    spread = np.array([np.std([1, -1.5, 0]), np.std([2, 0, 0])])
    importance = model.importance(ROWS)
    assert list(importance) == ["shop", "amount"]
    assert list(importance.values()) == pytest.approx(spread / spread.sum())


def test_an_override_comes_first():
    model = model_of(COLUMNS, RULES, Threshold(0.1, (Override(9, (FUEL,), False),)))
    why = model.explain(ROWS, top=2)
    assert [(r.rule, r.contribution) for r in why[0]] == [(9, 0.0), (2, 2.0)]
    assert why.texts()["reason_1"] == ["never alert if shop = Fuel"] * 2 + [None]


@settings(max_examples=15)
@given(st.integers(0, 1 << 30), st.sampled_from(["rule", "column"]))
def test_all_contributions_and_the_base_are_exactly_the_margin(seed, by):
    make = Maker(seed)
    model, rows = make.model(make.rules(30)), make.rows(50)
    whole, short = model.explain(rows, None, by=by), model.explain(rows, 3, by=by)
    sums = [whole.base + sum(reason.contribution for reason in row) for row in whole]
    assert sums == model.margin(rows).tolist()
    for every, few in zip(whole, short, strict=True):
        assert few == tuple(r for r in every if r.contribution >= 0)[:3]


@settings(max_examples=10)
@given(st.integers(0, 1 << 30))
def test_a_networks_columns_add_up(seed):
    make = Maker(seed)
    model, rows = make.model(make.network()), make.rows(50)
    assert np.abs(model.explain(rows, None).rest).max() < 1e-9


def test_a_network_has_columns_but_no_rules():
    inputs = (Scaled(Feature("a"), 0, 1, 0.5), Scaled(Feature("b"), 0, 1, 0.5))
    network = Network(inputs, 0.0, (Unit(-2.0, (3.0, 1.0), 4.0),))
    model = model_of([Column(name, "numeric") for name in "ab"], network)
    rows = {"a": [1.0, 0.0], "b": [1.0, 0.0]}
    change = 4 / (1 + np.exp(-2)) - 2
    assert model.explain(rows, 2).contributions[0] == pytest.approx([0.75 * change, 0.25 * change])
    assert model.importance(rows) == pytest.approx({"a": 0.75, "b": 0.25})
    with pytest.raises(RareBoostError, match="A network has no rules"):
        model.explain(rows, by="rule")


def test_many_chunks_and_none():
    model = model_of(COLUMNS, RULES)
    many = {"amount": np.tile([300.0, 10.0], 150_000), "shop": ["Fuel"] * 300_000}
    for by in ("rule", "column"):
        assert model.explain(many, 1, by=by).contributions[:, 0].tolist() == [2.0, 0.0] * 150_000
        assert model.explain({"amount": [], "shop": []}, 1, by=by).texts() == {"reason_1": []}
