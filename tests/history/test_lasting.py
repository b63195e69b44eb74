"""Fits with times keep to what holds on later rows."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

import rareboost as rb
from rareboost.learn.history.bank import _windows
from rareboost.table.schema import Column, Log, Schema

pytestmark = pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")
HOUR, DAY = 3600, 86_400


def dated(days, seed=0, n=6000):
    rng = np.random.default_rng(seed)
    day = np.sort(rng.integers(0, days, n))
    return pl.DataFrame({"time": np.datetime64("2020-01-01") + day, "x": rng.random(n)}), day, rng


def texts(X, y, **params):
    estimator = rb.RuleBoostClassifier(max_rules=4, cv=3, **params)
    return {f.text for f in estimator.fit(X, y, times="time").model_.features}


@pytest.mark.parametrize("days", [400, 1100])
def test_a_month_is_not_used_for_what_happened_once(days):
    X, day, rng = dated(days)
    y = rng.random(len(X)) < 0.01 + 0.4 * (X["x"].to_numpy() > 0.9) + 0.3 * (day // 30 == 2)
    assert "x" in (used := texts(X, y))
    assert "month(time)" not in used


def test_a_month_is_used_for_what_happens_every_year():
    X, _, rng = dated(6 * 365)
    assert "month(time)" in texts(
        X, rng.random(len(X)) < 0.01 + 0.3 * (X["time"].dt.month().to_numpy() == 12)
    )


def test_a_running_number_is_left_out_unless_it_is_asked_for():
    X, day, rng = dated(300)
    X = X.with_columns(odometer=day + rng.random(len(X)))
    y = rng.random(len(X)) < 0.01 + 0.4 * (X["x"].to_numpy() > 0.9) + 0.3 * (day // 20 == 3)
    with pytest.warns(rb.RareBoostWarning, match="move with time.*'odometer'"):
        assert "odometer" not in texts(X, y)
    assert "odometer" in texts(X, y, kinds={"odometer": "numeric"})


@pytest.fixture(scope="module")
def cards():
    log = rb.datasets.make_card_log(200, 100, random_state=3)
    return log[:28_000], log[28_000:]


def test_a_log_s_model_finds_the_past_and_no_clock(cards):
    (past, new), common = cards, {"max_rules": 6, "cv": 3, "gap": "7d"}
    model, plain = (
        rb.RuleBoostClassifier(entities=entities, **common).fit(past, "fraud", times="time").model_
        for entities in (["card", "merchant"], None)
    )
    score = average_precision_score(new["fraud"], model.margin(new, history=past))
    assert score > 0.2 + average_precision_score(new["fraud"], plain.margin(new))
    used = {feature.text for feature in model.features}
    assert not used & {"merchant", "month(time)", "count(by card)", "count(by merchant)"}


def test_a_merchant_that_is_new_to_the_card_is_found(cards):
    is_new = pl.struct("card", "merchant").is_first_distinct()
    log = cards[0].with_columns(fraud=is_new & (pl.col("amount") > 110))
    estimator = rb.RuleBoostClassifier(max_rules=1, cv=3, entities=["card", "merchant"])
    assert "count(by card and merchant) = 0" in str(
        estimator.fit(log, "fraud", times="time").model_
    )


def test_history_that_says_nothing_is_seldom_used():
    used = 0
    for seed in range(4):
        X, _, rng = dated(100, seed)
        X = X.with_columns(card=rng.integers(0, 400, len(X)))
        X = X.with_columns(y=rng.random(len(X)) < 0.01 + 0.5 * (X["x"].to_numpy() > 0.9))
        model = rb.RuleBoostClassifier(max_rules=1, cv=3, entities="card", gap="1d")
        used += bool(model.fit(X, "y", times="time").model_.past)
    assert used <= 1


def test_labels_are_read_only_with_a_gap_and_a_name(cards):
    past, estimator = cards[0][:8000], rb.RipperClassifier(entities="merchant", measure=None)
    with pytest.warns(rb.RareBoostWarning, match="No feature uses earlier labels.*gap="):
        assert not any(
            f.reads_labels for f in estimator.fit(past, "fraud", times="time").model_.past
        )
    with pytest.warns(rb.RareBoostWarning, match="could not find them"):
        estimator.set_params(gap="1d").fit(
            past.drop("fraud"), past["fraud"].to_numpy(), times="time"
        )


def test_validation_rows_have_the_training_rows_as_their_past(cards):
    past, new = cards
    estimator = rb.RuleBoostClassifier(max_rules=4, entities=["card", "merchant"], gap="7d")
    model = estimator.fit(past, "fraud", times="time", validation=new).model_
    counts = rb.evaluate(model, new, history=past).counts
    assert model.past
    assert model.training.counts[:2] == pytest.approx((counts.tp, counts.fp), rel=0.1, abs=2)


@pytest.mark.parametrize(
    ("kind", "span", "pause", "windows"),
    [
        ("date", 120 * DAY, 3000, [HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY]),
        ("date", 40 * DAY, DAY, [DAY, 7 * DAY]),
        ("date", HOUR, 1, [10, 60, 600]),
        ("numeric", 100, 1, [1, 3, 10, 30]),
    ],
)
def test_windows_follow_the_log_s_pace(kind, span, pause, windows):
    schema = Schema((Column("t", kind, decimals=0),), log=Log("t", (), None, None, 0, span))
    assert _windows(schema, np.full(1000, float(pause)), 1000) == windows
