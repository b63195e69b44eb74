"""The compiled scorer against the definition of a rule, written out."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rareboost import RareBoostError
from rareboost.features.feature import Feature
from rareboost.features.feature_set import FeatureSet, FeatureTable
from rareboost.model.conditions import Among, Presence, Range
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule, Stage
from rareboost.table.schema import Column, Schema
from rareboost.table.table import as_table

SCHEMA = Schema((Column("x", "numeric"), Column("c", "categorical")))
X, C = Feature("x"), Feature("c")
ends = st.sets(st.integers(-20, 20).map(float), min_size=2, max_size=2).map(sorted)
on_x = st.one_of(
    st.builds(lambda e, m: Range(X, *e, m), ends, st.booleans()),
    st.builds(lambda e, m: Range(X, e[0], None, m), ends, st.booleans()),
    st.builds(lambda e, m: Range(X, None, e[1], m), ends, st.booleans()),
    st.builds(Presence, st.just(X), st.booleans()),
)
labels = st.sets(st.sampled_from("abcd"), min_size=1).map(lambda s: tuple(sorted(s)))
on_c = st.builds(Among, st.just(C), labels, st.booleans(), st.booleans())
votes = st.integers(-64, 64).map(lambda v: v / 8)
conditions = st.tuples(on_x) | st.tuples(on_c) | st.tuples(on_x, on_c)
rules = st.lists(st.builds(Rule, st.just(0), conditions, votes), max_size=6).map(tuple)
stages = st.lists(st.builds(Stage, rules, votes), max_size=12).map(tuple)
ROWS = [
    {"x": x, "c": c}
    for x in [None, np.inf, -np.inf, *np.arange(-21, 21, 0.5).tolist()]
    for c in [None, "", "a", " B", "c", "unseen"]
]


def holds(condition, value):
    if value in (None, ""):
        return condition.missing
    if isinstance(condition, Presence):
        return not condition.missing
    if isinstance(condition, Among):
        return (value.strip().lower() in condition.labels) != condition.negated
    above = condition.low is None or value > condition.low
    return above and (condition.high is None or value <= condition.high)


def vote(stage, row):
    for rule in stage.rules:
        if all(holds(c, row[c.feature.column]) for c in rule.conditions):
            return rule.vote
    return stage.default


def features(rows):
    return FeatureTable(FeatureSet(SCHEMA), as_table(rows))


@given(stages)
def test_margins_are_what_the_rules_say(stages):
    expected = [1.5 + sum(vote(stage, row) for stage in stages) for row in ROWS]
    # Nine copies reach past one block of rows.
    assert RuleSet(1.5, stages).margin(features(ROWS * 9)).tolist() == expected * 9


def test_a_feature_with_many_cuts_is_searched_alike():
    many = tuple(
        Stage((Rule(i, (Range(X, i / 4 - 20, i / 4 - 17, i % 3 == 0),), i / 8),))
        for i in range(150)
    )
    expected = [sum(vote(stage, row) for stage in many) for row in ROWS]
    assert RuleSet(0.0, many).margin(features(ROWS)).tolist() == expected


MIXED = RuleSet(
    0.0,
    (
        Stage((Rule(1, (Range(X, 0.1, 7.0),), 1.0),)),
        Stage((Rule(2, (Among(C, ("a", "b"), missing=True),), 2.0),)),
    ),
)


@pytest.mark.parametrize("number", [pl.Float32, pl.Float64, pl.Int16, pl.UInt64, pl.String])
@pytest.mark.parametrize("text", [pl.String, pl.Categorical])
def test_a_long_frame_scores_by_value_however_it_is_stored(number, text):
    x = pl.Series([None, 0.1, 7, 8, 3] * 14_000, dtype=pl.Float64).cast(number)
    c = pl.Series([None, "", "A", "c", "unseen"] * 13_999 + ["b "] * 5).cast(text)
    frame = pl.DataFrame({"x": x, "c": c})
    # As a Float32, 0.1 is a little above the threshold.
    tenth = float(number == pl.Float32)
    expected = [2, 2 + tenth, 3, 0, 1] * 13_999 + [2, 2 + tenth, 3, 2, 3]
    assert MIXED.margin(features(frame), threads=2).tolist() == expected


def test_more_labels_than_are_worth_hashing():
    frame = pl.DataFrame({"x": 0, "c": [*map(str, range(5000)), "a"]})
    assert MIXED.margin(features(frame)).tolist() == [0] * 5000 + [2]


def test_a_bad_cell_in_a_long_frame_is_named_by_its_row():
    frame = pl.DataFrame({"x": ["1"] * 5000 + ["many"], "c": "a"})
    with pytest.raises(RareBoostError, match="row 5,001 holds the text 'many'"):
        MIXED.margin(features(frame))
