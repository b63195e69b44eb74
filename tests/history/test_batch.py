"""History features on tables, beside a naive loop."""

import pickle
import warnings
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise

import event_logs
import numpy as np
import polars as pl
import pytest
from event_logs import naive, random_log, statistics
from hypothesis import given, settings
from hypothesis import strategies as st

import rareboost as rb
from rareboost.features.parsing import parse_formulas

pytestmark = pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")
full_model, rule_model = cache(event_logs.full_model), cache(event_logs.rule_model)
seeds = given(st.integers(1, 10_000))
few = settings(max_examples=8)


def said(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return " ".join(str(warning.message) for warning in caught)


def events(*rows):
    """From (hour, card, amount, label)."""
    hours, card, amount, fraud = zip(*rows, strict=True)
    time = [datetime(2030, 1, 1) + timedelta(hours=hour) for hour in hours]
    columns = {"time": time, "card": card, "amount": amount, "fraud": fraud}
    return pl.DataFrame(columns).with_columns(shop=pl.lit("a"), country=pl.lit("DE"))


def test_by_hand():
    log = events((0, 1, 0.1, 1), (1, 1, 0.2, 0), (1, 1, None, None), (4, 1, 9.0, 0), (6, 1, 1.0, 0))
    found = full_model().transform(log)
    assert found["count(by card, 3h)"].to_list() == [0, 1, 1, 2, 1]
    assert found["sum(amount by shop)"].to_list() == [0, 0.1, 0.1, 0.3, 9.3]
    assert found["mean(amount by card, 3h)"].to_list() == [None, 0.1, 0.1, 0.2, 9]
    assert found["rare_share(by shop)"].to_list() == [None, None, None, None, 0.5]
    assert found["seconds_since_last(by card)"].to_list() == [None, 3600, 3600, 10_800, 7200]


@pytest.mark.parametrize(("dated", "gap"), [(True, 5), (False, 5), (True, 0)])
@settings(max_examples=3)
@seeds
def test_every_statistic_is_that_of_a_naive_loop(dated, gap, seed):
    log = random_log(seed, 80, dated)
    found = full_model(dated, gap).transform(log)
    for text, meaning in statistics(dated).items():
        assert found[text].to_list() == naive(log, *meaning, gap), text


@few
@seeds
def test_whole_shuffled_and_in_pieces_agree(seed):
    model, rng = rule_model(), np.random.default_rng(seed)
    log = random_log(seed).unique(maintain_order=True).sort("time")
    whole, order = model.margin(log), rng.permutation(len(log))
    assert len(set(whole)) > 100
    assert np.array_equal(model.margin(log[order]), whole[order])
    cuts = [0, *sorted(rng.choice(np.arange(1, len(log)), 4, replace=False)), len(log)]
    for a, b in pairwise(cuts):
        assert np.array_equal(model.margin(log[a:b], history=log[:a].to_pandas()), whole[a:b])
    assert model.margin(log.row(-1, named=True), history=log[:-1]) == whole[-1]


@few
@seeds
def test_later_rows_and_young_labels_change_no_margin(seed):
    model, log, other = rule_model(), random_log(seed), random_log(seed + 1)
    now = log["time"].sort()[200]
    young = pl.col("time") > now - timedelta(hours=5)
    earlier = log.filter(pl.col("time") <= now)
    changed = earlier.with_columns(
        fraud=pl.when(young).then(1 - pl.col("fraud")).otherwise("fraud")
    )
    later = other.filter(pl.col("time") > now)
    expected = model.margin(log)[(log["time"] <= now).to_numpy()]
    assert np.array_equal(model.margin(pl.concat([changed, later]))[: len(earlier)], expected)


def test_a_sum_does_not_depend_on_what_came_before_its_window():
    recent = events((100, 1, 0.1, 0), (101, 1, 0.2, 0), (102, 1, 1.0, 0))
    huge = events(*[(0, 1, np.inf, 0)] * 20_000)  # their total overflows 64 bits
    assert full_model().transform(recent, history=huge)["sum(amount by shop, 3h)"][-1] == 0.3


def test_rows_in_both_tables_count_once():
    model, log = rule_model(), random_log(3).sort("time")
    whole = model.margin(log)
    for history in (log, log[:250]):
        assert np.array_equal(model.margin(log[200:], history=history), whole[200:])
    assert np.array_equal(model.margin(log[200:].drop("fraud"), history=log), whole[200:])
    assert "also holds 100 rows" in said(lambda: model.margin(log[200:], history=log))


@pytest.mark.parametrize("spelled", [pl.Float64, pl.String, "7.0"])
def test_an_id_is_the_same_however_it_is_stored(spelled):
    model, log = rule_model(), random_log(3).sort("time")
    card = pl.col("card").cast(pl.Float64).cast(pl.String) if spelled == "7.0" else None
    past = log[:200].with_columns(pl.col("card").cast(spelled) if card is None else card)
    assert np.array_equal(model.margin(log[200:], history=past), model.margin(log)[200:])


def test_ids_too_long_for_a_float_stay_apart():
    log = random_log(0, 5000).with_columns(pl.col("card") + 4 * 10**18)
    estimator = rb.MeasureNetClassifier(entities="card", derive="count(by card)", measure=None)
    model = estimator.set_params(n_generations=2).fit(log[:300], "fraud", times="time").model_
    as_text = model.transform(log.with_columns(pl.col("card").cast(pl.String)))["count(by card)"]
    assert model.transform(log)["count(by card)"].equals(as_text)
    assert as_text.max() < len(log) / 2


def test_a_word_for_missing_is_no_entity_and_long_ids_stay_apart():
    cards = ["N/A", "N/A", "9007199254740992", "9007199254740993", "9007199254740993"]
    log, model = events(*((hour, card, 1.0, 0) for hour, card in enumerate(cards))), full_model()
    assert model.transform(log)["count(by card)"].to_list() == [0, 0, 0, 0, 1]
    live = rule_model().stream()
    assert [live.decide(row).margin[0] for row in log.to_dicts()] == [*rule_model().margin(log)]


def test_windows_are_of_real_time_across_a_change_of_the_clocks():
    def zoned(log):
        utc = pl.col("time").dt.replace_time_zone("UTC")
        return log.with_columns(utc.dt.convert_time_zone("Europe/Berlin"))

    estimator = rb.MeasureNetClassifier(entities="card", derive="count(by card, 1h)", measure=None)
    model = estimator.set_params(n_generations=2).fit(zoned(random_log(0)), "fraud", times="time")
    hour = (datetime(2030, 3, 31) - datetime(2030, 1, 1)).days * 24  # 01:00 is followed by 03:00
    log = zoned(events((hour, 1, 1.0, 0), (hour + 1, 1, 1.0, 0)))
    assert model.model_.transform(log)["count(by card, 1h)"].to_list() == [0, 1]


def test_too_little_history_is_warned_of():
    model, log = rule_model(), random_log(0, 600).sort("time")
    row = log.row(-1, named=True)
    assert "given nothing from before" in said(lambda: model.decide(row))
    assert "starts only" in said(lambda: model.margin(log[500:], history=log[450:500]))
    assert "history ends" in said(lambda: model.margin(log[500:], history=log[:300]))
    assert "no column 'fraud'" in said(lambda: model.margin(log.drop("fraud")))
    assert not said(lambda: model.margin(log)) + said(lambda: model.decide(row, history=log[:-1]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: log.drop("card"), "column 'card', which the history lacks"),
        (lambda log: log.drop("time"), "column 'time', which the history lacks"),
        (lambda log: log.drop("fraud"), "history has no column 'fraud'"),
        (lambda log: log.with_columns(log["time"].clone().scatter(2, None)), "history.*row 3"),
    ],
)
def test_a_history_that_lacks_something_is_refused(change, message):
    with pytest.raises(rb.RareBoostError, match=message):
        rule_model().margin(random_log(1), history=change(random_log(2)))


@pytest.mark.parametrize("dated", [True, False])
def test_statistics_print_as_they_are_written(dated):
    texts = [*statistics(dated), "amount / mean(amount by card)"]
    assert [f.text for f in parse_formulas(texts, rule_model(dated).feature_set)] == texts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("count(card)", "Expected `by`"),
        ("mean(by card)", r"as mean\(amount by card\)"),
        ("count(by amount)", "holds no IDs"),
        ("count(by crad)", "Did you mean 'card'"),
        ("sum(shop by card)", "needs amounts"),
        ("count(by card, 30)", "duration such as 30d"),
        ("count(by card, 0s)", "can hold no row"),
        ("since_last(by card)", "days_since_last"),
    ],
)
def test_a_wrong_statistic_is_explained(text, message):
    with pytest.raises(rb.RareBoostError, match=message):
        parse_formulas([text], rule_model().feature_set)


def test_a_saved_model_holds_no_history_and_scores_alike(tmp_path):
    model, log = rule_model(), random_log(5)
    model.save(tmp_path / "m.json")
    for copy in (rb.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.margin(log), model.margin(log))
        assert str(copy) == str(model)
