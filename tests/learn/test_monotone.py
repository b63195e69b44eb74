import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import rareboost as rb
from rareboost.editing.rules import _needed_signs
from rareboost.table.table import as_table


def table(seed, rows=700):
    """The risk has a bump in `a`, waves in `b`, and turns with `c`, so it tempts a violation."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, rows))
    log_odds = -3 + 1.5 * c + a + 3 * (np.abs(a + 1) < 0.3) + np.sin(3 * b) + a * b * (c > 0)
    rare = rng.random(rows) < 1 / (1 + np.exp(-log_odds))
    a[rng.random(rows) < 0.1] = np.nan
    return {"a": a, "b": np.round(b, 1), "c": c, "d": rng.choice(["x", "y", "z"], rows)}, rare


def violations(model, X, directions):
    """On a grid with a point on each side of every threshold, which is every value there is."""
    count = 0
    for name, direction in directions.items():
        tests = [c for rule in model.rules for c in rule.conditions if c.feature.column == name]
        ends = {getattr(c, end, None) for c in tests for end in ("low", "high")} - {None}
        grid = sorted({*ends, -1e9, 1e9})
        rows = {key: np.repeat(values[:40], len(grid)) for key, values in X.items()}
        probability = model.probability(rows | {name: np.tile(grid, 40)})
        count += (direction * np.diff(probability.reshape(40, -1)) < 0).sum()
    return count


@pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")
@pytest.mark.parametrize("max_rules", [None, 8, 250])
@settings(max_examples=4)
@given(seed=st.integers(0, 10_000), a=st.sampled_from([1, -1]), b=st.sampled_from([1, -1]))
def test_probability_never_moves_the_other_way(max_rules, seed, a, b):
    (X, y), (new, truth), directions = table(seed), table(seed + 1), {"a": a, "b": b}
    estimator = rb.RuleBoostClassifier(max_rules=max_rules, monotone=directions, cv=2)
    model = estimator.fit(X, y).model_
    refitted = rb.edit(model, new, truth, remove=model.rules[0].id).model
    assert roc_auc_score(truth, model.probability(new)) > 0.6
    for each in (model, refitted):
        assert violations(each, new, directions) == 0
        # By construction: each rule is itself monotone, and so are sums and rising functions.
        for rule in each.rules:
            assert all(
                s * rule.vote >= 0 for s in _needed_signs(rule.conditions, each, as_table(X))
            )
        assert each.calibration.slope > 0


def test_the_same_table_violates_without_constraints():
    X, y = table(0)
    assert violations(rb.RuleBoostClassifier().fit(X, y).model_, X, {"a": 1, "b": 1}) > 0


def test_an_added_rule_cannot_break_a_constraint():
    X, y = table(0)
    model = rb.RuleBoostClassifier(max_rules=3, monotone={"c": -1, "b": 1}).fit(X, y).model_
    with pytest.warns(rb.RareBoostWarning, match="vote 0"):
        assert rb.edit(model, X, y, add="c > 1").model.rules[-1].vote == 0
    for rule in ("0 < c <= 1", "c > 0 and b > 0"):
        with pytest.raises(rb.RareBoostError, match="monotone in 'c'"):
            rb.edit(model, X, y, add=rule)
