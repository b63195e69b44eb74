"""A missing value in a column that had none counts as that column's typical value."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rareboost as rb

pytestmark = pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")
RNG = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "a": RNG.integers(0, 100, 1501),
        "b": RNG.choice(["x", "y", "z"], 1501, p=[0.2, 0.7, 0.1]),
        "c": pl.Series(np.where(RNG.random(1501) < 0.1, np.nan, RNG.random(1501))),
    }
).with_columns(y=(pl.col("a") > 94) | (pl.col("b") == "z") | pl.col("c").is_nan())
TYPICAL = {"a": FRAME["a"].median(), "b": "y"}
ESTIMATORS = [
    rb.RuleBoostClassifier(cv=2),
    rb.RuleBoostClassifier(max_rules=3, cv=2),
    rb.RareBoost1Classifier(n_estimators=5, cv=2),
    rb.MeasureNetClassifier(n_hidden=2, n_generations=20, cv=2),
]


@pytest.fixture(scope="module")
def short():
    return rb.RuleBoostClassifier(max_rules=3, cv=2).fit(FRAME, "y").model_


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_a_missing_value_scores_as_the_typical_one(estimator, tmp_path):
    model = estimator.fit(FRAME, "y").model_
    model.save(tmp_path / "m.json")
    assert rb.load(tmp_path / "m.json") == model
    for name, value in TYPICAL.items():
        gaps, filled = (FRAME.with_columns(pl.lit(v).alias(name)) for v in (None, value))
        assert model.margin(gaps) == pytest.approx(model.margin(filled), abs=1e-12)
        assert model.margin(gaps.row(0, named=True)) == pytest.approx(model.margin(filled)[:1])
        assert np.ptp(model.margin(filled) - model.margin(FRAME)) > 0


def test_the_printed_model_says_so_once(short):
    _, after = str(short).split("counts as the typical value:\n")
    assert sorted(after.split("\n")[0].strip().split(", ")) == [f"a = {TYPICAL['a']:g}", "b = y"]
    assert not [
        c
        for r in short.rules
        for c in r.conditions
        if c.feature.column != "c" and "missing" in c.text
    ]


def test_the_file_stays_in_the_first_format(short, tmp_path):
    short.save(tmp_path / "m.json")
    text = (tmp_path / "m.json").read_text()
    assert json.loads(text)["version"] == 1
    assert "typical_passes" not in text


@pytest.mark.parametrize(
    ("rule", "meets_missing"),
    [
        ("a <= 90", True),
        ("a > 90", False),
        ("(a > 90 or missing)", True),
        ("a <= 90 and a is present", False),
        ("a is missing", True),
    ],
)
def test_an_added_rule_treats_missing_alike_and_prints_as_typed(short, rule, meets_missing):
    model = rb.edit(short, FRAME, always=rule).model
    assert str(model.decision.override_rules.rules[0]) == rule
    assert model.alert({"a": None, "b": "y", "c": 0.5}).tolist() == [meets_missing]


def test_a_model_of_an_earlier_release_warns_instead():
    folder = Path(__file__).parents[1] / "release" / "saved" / "v1-6b34eb9"
    model, rows = rb.load(folder / "rules.json"), pl.read_csv(folder / "rows.csv")
    assert "typical" not in str(model)
    with pytest.warns(rb.RareBoostWarning, match="'amount' holds a missing .* fit the model again"):
        model.alert(rows.with_columns(amount=None))
