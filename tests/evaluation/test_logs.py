"""Evaluation on logs: history, days, figures by entity, and backtests."""

import datetime as dt
import json
from functools import partial

import numpy as np
import polars as pl
import pytest
from hand_models import by_hand
from sklearn.metrics import average_precision_score

import rareboost as rb
from rareboost.partitions.parts import Partition, Parts, on_threads

pytestmark = pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")
CELLS = {3: (1, 1), 1: (1, 0), 0: (0, 1), -2: (0, 0)}  # by margin; above 0.5 is an alert
EVENTS = [  # hour, card, margin, rare
    (1, "p", 3, 1),
    (2, "q", 0, 1),
    (3, "r", 0, 0),
    (4, "s", 0, 0),
    (5, "q", -2, 0),
    (6, None, 3, 1),
    (25, "r", 3, 0),
    (26, "q", 1, 1),
    (27, "r", -2, 1),
    (28, "s", 0, 1),
    (71, "t", -2, 0),
    (0, "t", -2, 0),
]
HAND = pl.DataFrame(
    [(dt.datetime(1969, 12, 31) + dt.timedelta(hours=h), c, *CELLS[m], y) for h, c, m, y in EVENTS],
    ["time", "card", "a", "b", "y"],
    orient="row",
)


def in_pieces(frame, size):
    pieces = [Partition(None, pl.DataFrame.select, piece) for piece in frame.iter_slices(size)]
    return Parts(tuple(frame.columns), lambda columns: pieces, partial(on_threads, 1))


@pytest.mark.parametrize("size", [None, 1, 5])
def test_figures_by_entity_by_hand(size):
    rows = in_pieces(HAND, size) if size else HAND
    result = rb.evaluate(by_hand(), rows, per="card", top=2, times="time")
    per = result.per
    # The alert on r's common row does not catch it.
    assert (per.rare_entities, per.caught_entities, per.rows_without_id) == (4, 2, 1)
    assert (per.caught.value, per.caught_at_once.value) == (0.5, 0.5)
    assert per.median_delay.value == 12 * 3600  # of 0 and 24 hours
    # Day 1: p, and a third each of q, r and s. Day 2: r and q. Day 3: only t.
    assert per.top_precision.value == pytest.approx((1 + 1 / 3 + 2 + 0) / 5)
    assert per.best_top_precision == 4 / 5
    assert per.top_precision.low < per.top_precision.value < per.top_precision.high
    assert (result.days, result.alerts_per_day.value) == (3, 4 / 3)
    assert "12h" in str(result)
    assert json.loads(json.dumps(result.to_dict()))["per"]["top"] == 2


def test_without_dates_there_are_fewer_figures():
    per = rb.evaluate(by_hand(), HAND, per="card").per
    assert (per.caught.value, per.median_delay, per.top_precision) == (0.5, None, None)
    numbered = HAND.with_columns(pl.col("time").dt.epoch("s") / 3600)
    per = rb.evaluate(by_hand(), numbered, per="card", times="time").per
    assert (per.median_delay.value, per.delay_in_seconds, per.top) == (12, False, None)
    assert "-" in str(rb.evaluate(by_hand(), HAND.filter(y=0), per="card", times="time"))


def test_days_follow_the_local_clock():
    local = HAND.with_columns(pl.col("time").dt.replace_time_zone("Asia/Tokyo"))
    results = [rb.evaluate(by_hand(), x, per="card", top=2, times="time") for x in (HAND, local)]
    assert results[0].per == results[1].per


@pytest.mark.parametrize(("goal", "met"), [("1/day", False), ("2/day", True), ("9/week", False)])
def test_a_daily_goal_counts_the_days_of_the_rows(goal, met):
    model = by_hand(measure=f"alerts={goal}")
    result = rb.evaluate(model, HAND, times="time", per="card")
    assert (result.goal_met, result.per.top) == (met, 1 + met)
    result = rb.evaluate(model, HAND)
    assert result.goal_met is None
    assert any("cannot be checked" in note for note in result.warnings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"per": "crad"}, "Did you mean 'card'"),
        ({"per": [1, 2]}, "name of a column"),
        ({"per": "time"}, "holds dates"),
        ({"top": 3}, "needs per="),
        ({"per": "card", "times": "time", "top": 0}, "at least 1"),
        ({"times": "card"}, "are text"),
        ({"history": HAND}, "reads no history"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(rb.RareBoostError, match=message):
        rb.evaluate(by_hand(), HAND, **arguments)


LOG = rb.datasets.make_card_log(40, 40, random_state=1)
LOG = LOG.with_columns(fraud=pl.col("fraud") | (pl.col("merchant") % 19 == 0).cast(pl.Int8))
PAST, NEW = LOG.head(2000), LOG[2000:]


def detector(derive="rare_share(by merchant, 7d)", entities=("card", "merchant")):
    return rb.RipperClassifier(entities=entities, gap="1d", derive=[derive], cv=2)


@pytest.fixture(scope="module")
def model():
    model = detector().fit(PAST, "fraud", times="time").model_
    assert any(statistic.reads_labels for statistic in model.past)
    return model


def test_labels_are_history_however_they_are_given(model):
    expected = rb.evaluate(model, NEW, history=PAST, per="card")
    margin = model.margin(LOG)[2000:]
    assert expected.average_precision.value == pytest.approx(
        average_precision_score(NEW["fraud"], margin)
    )
    past, new = (rows.rename({"fraud": "bad"}) for rows in (PAST, NEW))
    for rows, y, history in [
        (NEW.drop("fraud"), NEW["fraud"].to_numpy(), PAST),
        (new, "bad", past),
        (in_pieces(new, 400), "bad", past.lazy()),
    ]:
        result = rb.evaluate(model, rows, y, history=history, per="card")
        assert (result.counts, result.per) == (expected.counts, expected.per)
        assert result.warnings == expected.warnings
    assert any("looks back" in note for note in rb.evaluate(model, NEW).warnings)


def test_rows_without_a_label_are_only_history(model):
    rows = NEW.with_columns(fraud=pl.when(pl.int_range(pl.len()) >= 300).then("fraud"))
    result = rb.evaluate(model, rows, history=PAST)
    assert result.counts == rb.evaluate(model, rows[300:], history=PAST.vstack(rows[:300])).counts
    assert "300 rows without a label" in str(result)
    with pytest.raises(rb.RareBoostError, match="No row has a label"):
        rb.evaluate(model, rows[:300], history=PAST)


def test_each_model_has_its_own_history(model):
    other = detector("rare_count(by merchant, 3d)").fit(PAST, "fraud", times="time").model_
    plain = rb.RipperClassifier(cv=2).fit(PAST, "fraud").model_
    result = rb.evaluate(plain, NEW, history=PAST, against=[model, other])
    for each, found in zip((model, other), result.against, strict=True):
        assert found.counts == rb.evaluate(each, NEW, history=PAST).counts


@pytest.mark.parametrize("memory", [[], ["--memory", "1MB"]])
def test_the_commands(model, cli, tmp_path, memory):
    paths = [tmp_path / name for name in ("m.json", "new.csv", "past.csv", "r.html")]
    new = NEW.with_columns(fraud=pl.when(pl.int_range(pl.len()) % 9 > 0).then("fraud"))
    model.save(paths[0])
    for rows, path in ((new, paths[1]), (PAST, paths[2])):
        rows.rename({"fraud": "bad"}).write_csv(path)
    flags = [*paths[:2], "--history", paths[2], "--per", "card", "--target", "bad", *memory]
    expected = rb.evaluate(model, new, history=PAST, per="card", top=3).to_dict()
    found = json.loads(cli("evaluate", *flags, "--top", 3, "--json").out)
    for key in ("counts", "per", "unlabelled_rows", "days"):
        assert found[key] == expected[key]
    assert cli("report", *flags, "--segment", "merchant", "-o", paths[3]).code == 0
    page = paths[3].read_text("utf-8")
    assert all(text in page for text in ("Per card", "by merchant, 7d", "without a label"))


def test_a_backtest_scores_each_period_with_its_past():
    log = LOG.with_columns(fraud=pl.when(pl.int_range(pl.len()) % 9 > 0).then("fraud"))
    shuffled, methods = log.sample(fraction=1, shuffle=True, seed=0), {"own": detector()}
    options = {"entities": ["card", "merchant"], "gap": "1d", "measure": "alerts=6/day", "cv": 2}
    result = rb.compare(shuffled, "fraud", times="time", methods=methods, **options)
    own, last = next(m for m in result.methods if m.name == "own"), result.periods[-1]
    known = log.drop_nulls("fraud")
    start = known["time"][-last.rows]
    train = shuffled.filter(pl.col("time") < start - dt.timedelta(days=1))
    assert (last.first, last.training_rows) == (str(start.date()), train["fraud"].count())
    by_itself = detector().set_params(measure="alerts=6/day").fit(train, "fraud", times="time")
    later = pl.col("time") >= start
    expected = rb.evaluate(by_itself, log.filter(later), history=log.filter(~later))
    assert own.average_precision_by_fold[-1] == pytest.approx(expected.average_precision.value)
    assert own.alerts_per_day_by_fold[-1] == pytest.approx(expected.alerts_per_day.value)
    assert last.first in str(result)
    # Only history tells the bad merchants apart, since no baseline sees an ID.
    assert np.min([m.average_precision for m in result.methods if m.reference]) > 0.5
    with pytest.raises(rb.RareBoostError, match="Give them to compare too"):
        rb.compare(LOG, "fraud", times="time", methods=methods)
