"""A stream of events, beside the engine for tables."""

import json
import pickle
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from zoneinfo import ZoneInfo

import event_logs
import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest
from event_logs import HOUR, random_log, statistics
from hypothesis import given, settings
from hypothesis import strategies as st

import rareboost as rb
from rareboost.features.history.events import ticks_of
from rareboost.model.history import memory
from rareboost.model.history.attaching import with_history
from rareboost.model.history.cells import cell_reader, column_cells, time_reader
from rareboost.table.mismatches.check import ColumnCheck
from rareboost.table.schema import Column
from rareboost.table.table import as_table

pytestmark = pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")
full_model, rule_model = cache(event_logs.full_model), cache(event_logs.rule_model)
seeds, few = given(st.integers(1, 10_000)), settings(max_examples=5)
START = datetime(2030, 1, 1)


@pytest.fixture(autouse=True, scope="module")
def frequent_sweeps():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "RECENT", 9)
        yield


@cache
def model_of(*derive):
    """A network, which reads each of these."""
    estimator = rb.MeasureNetClassifier(entities=["card", "shop"], gap="5h", derive=[*derive])
    estimator.set_params(measure=None, n_generations=2)
    return estimator.fit(random_log(0), "fraud", times="time").model_


def windowed_model():
    return model_of(*(text for text, meaning in statistics().items() if meaning[-1]))


def event(hour, card=1, amount=1.0, **others):
    time = START + timedelta(hours=hour)
    return {"time": time, "card": card, "shop": "a", "country": "DE", "amount": amount, **others}


def asked(live, row):
    """Every statistic of this event. A margin could hide a wrong one."""
    history = live._history
    found = history.row({}, history.reader.cells(row))
    return [found[feature.name] for feature in live._model.past]


def fed(live, row):
    """`decide`, without the slow scoring of a network."""
    found = asked(live, row)
    live._history.remember(live._history.reader.entry(row))
    return found


def in_batch(model, log):
    table = with_history(model, log, None)
    columns = [[None if x != x else x for x in table[f.name].tolist()] for f in model.past]
    return [list(row) for row in zip(*columns, strict=True)]


def value(live, text, row):
    names = [feature.name.split(" time ")[0][1:] for feature in live._model.past]
    return asked(live, row)[names.index(text)]


def said(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return " ".join(str(warning.message) for warning in caught)


@few
@seeds
def test_decisions_and_reasons_are_those_of_the_table(seed):
    model, log = rule_model(), random_log(seed).sort("time")
    whole, live = model.decide(log), model.stream(history=log[:100].to_pandas())
    rows = log[100:].to_dicts()
    reasons = live.explain(rows[0]).texts()
    decided = [live.decide(row) for row in rows]
    for field in ("margin", "probability", "alert"):
        found = np.concatenate([getattr(each, field) for each in decided])
        assert np.array_equal(found, getattr(whole, field)[100:])
    assert reasons == {name: [texts[100]] for name, texts in model.explain(log).texts().items()}
    assert live.explain(rows[-1]).margin == whole.margin[-1]


@pytest.mark.parametrize(
    "model", [full_model, lambda: full_model(False), lambda: full_model(True, 0), windowed_model]
)
@few
@seeds
def test_every_statistic_survives_pruning_and_restoring(model, tmp_path_factory, seed):
    model, path = model(), tmp_path_factory.mktemp("state") / "state.json"
    log = random_log(seed, dated=model.past[0].time.kind == "date").sort("time")
    start, expected = seed % 200, in_batch(model, log)
    live = model.stream(history=log[:start], max_delay=0)
    for k, row in enumerate(log[start:].to_dicts(), start):
        assert fed(live, row) == expected[k]
        if k == 230:
            live.save(path)
            live = model.stream(state=path)
        elif k == 260:
            live = pickle.loads(pickle.dumps(live))
    assert len(live._history.memory.ledger) < 150


@pytest.mark.parametrize("model", [full_model, windowed_model])
@few
@seeds
def test_a_late_event_is_scored_on_its_own_past_and_put_in_its_place(model, seed):
    model, log, rng = model(), random_log(seed), np.random.default_rng(seed)
    log = log[np.argsort(log["time"].dt.epoch("s").to_numpy() + rng.uniform(0, 70 * HOUR, 300))]
    live, checked = model.stream(max_delay="70h"), set(rng.choice(300, 12).tolist())
    for k, row in enumerate(log.to_dicts()):
        assert "late" not in said(
            lambda row=row: live._history.check(live._history.reader.entry(row))
        )
        found = fed(live, row)
        assert k not in checked or found == in_batch(model, log[: k + 1])[-1]
    recent = (log["time"] > log["time"].max() - timedelta(hours=70)).arg_true()
    expected = in_batch(model, log)
    assert all(asked(live, log.row(k, named=True)) == expected[k] for k in recent)


@pytest.mark.parametrize("key", [None, "id"])
@few
@seeds
def test_labels_may_be_delayed_repeated_and_corrected(key, seed):
    model, rng = full_model(), np.random.default_rng(seed)
    log = random_log(seed).unique(["time", "card", "shop", "amount"], maintain_order=True)
    log = log.sort("time").with_row_index("id")
    expected, rows = in_batch(model, log), log.to_dicts()
    live = model.stream(history=log[:50].with_columns(fraud=None), key=key)
    waiting = rows[:50]
    for k, row in enumerate(rows[50:], 50):
        due = [r for r in waiting if row["time"] - r["time"] >= timedelta(hours=rng.uniform(0, 5))]
        waiting = [r for r in waiting if r not in due] + [row]
        for old in (r for r in due if r["fraud"] is not None):
            given = {"id": old["id"]} if key else old
            for label in [*rng.integers(0, 2, rng.integers(3)), old["fraud"]]:
                live.label(given | {"fraud": label})
        assert fed(live, row | {"fraud": None}) == expected[k]


def test_equal_events_are_labelled_in_turn_and_other_columns_tell_events_apart():
    live = model_of("rare_share(by shop)").stream()
    for row in (event(0), event(0), event(0), event(0, amount=2.0), event(0, amount=3.0)):
        live.decide(row)
    for label in (1, 1, 0):
        live.label(event(0, fraud=label))
    for _ in range(2):
        live.label({"time": START, "shop": "A", "amount": "2", "fraud": "0"})
    assert value(live, "rare_share(by shop)", event(5)) == 0.5
    assert value(live, "rare_share(by shop)", event(4.9)) is None


def test_a_label_that_cannot_be_used_is_explained():
    live = full_model().stream(max_delay="1h")
    for hour in range(200):
        fed(live, event(hour))
    assert "no longer kept" in said(lambda: live.label(event(0, fraud=1)))
    for row, message in [
        (event(199, card=2, fraud=1), "seen no such event"),
        (event(199), "no label. Give it under 'fraud'"),
        (event(199, fraud="yes"), "not one that the model was trained on"),
    ]:
        with pytest.raises(rb.RareBoostError, match=message):
            live.label(row)
    assert value(live, "rare_count(by card)", event(300)) == 0
    keyed = full_model().stream(key="id")
    assert "left out" in said(lambda: keyed.label({"id": 5, "fraud": 1}))


@pytest.mark.parametrize(("key", "count"), [(None, 4), ("id", 2)])
def test_a_repeat_counts_again_unless_it_has_a_key(key, count):
    history = pl.DataFrame([event(0, id=1, fraud=None), event(1, id=2, fraud=None)])
    live = rule_model().stream(history=history, key=key)
    assert ("counts twice" in said(lambda: live.decide(event(0, id="1", fraud=1)))) == (not key)
    live.decide(event(1, id=2.0))
    assert value(live, "count(by card, 3h)", event(2)) == count
    assert value(live, "rare_count(by card, 3h)", event(5)) == 1


def test_a_key_must_identify_events():
    model, history = rule_model(), pl.DataFrame([event(0, id=1, fraud=0), event(1, id=1, fraud=0)])
    for call, message in [
        (lambda: model.stream(history, key="id"), "history: Two different events have the key '1'"),
        (lambda: model.stream(history, key="ID"), "Did you mean 'id'"),
        (lambda: model.stream(history.with_columns(id=None), key="id"), "Row 1 has no 'id'"),
        (lambda: model.stream(history[:1], key="id").decide(event(2, id=1)), "Two different"),
        (lambda: model.stream(key="id").decide(event(2)), "no 'id', which is the key"),
    ]:
        with pytest.raises(rb.RareBoostError, match=message):
            call()


def test_memory_is_bounded_by_the_windows_though_entities_come_and_go():
    live, sizes = windowed_model().stream(), []
    for k in range(4000):
        fed(live, event(k / 2, card=k // 3 if k % 2 else 0, fraud=k % 2, country=f"c{k // 5}"))
        if k % 100 == 99:
            sizes.append(len(live._encoded()))
    assert max(sizes[20:]) < 1.2 * max(sizes[:10])


def test_a_wrong_clock_erases_nothing_and_a_very_late_event_is_warned_of():
    live = rule_model().stream(max_delay="2h")
    for hour in range(100):
        live.decide(event(hour, fraud=0))
        if hour % 5 == 0:
            live.decide(event(10**6, fraud=0))
    assert not said(lambda: live.decide(event(98, card=2)))
    assert value(live, "count(by card, 2d)", event(100)) == 48
    assert "over 2h late" in said(lambda: live.decide(event(10)))
    assert value(live, "count(by card)", event(100)) == 101


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (event(1) | {"time": None}, "time.*missing"),
        (event(1) | {"time": pd.NaT}, "time.*missing"),
        (event(1) | {"time": "soon"}, "should be date"),
        (event(1) | {"time": 5}, "should be date"),
        (event(1) | {"time": START.replace(tzinfo=UTC)}, "had none in training"),
        (event(1, amount="much"), "should be numeric"),
        (event(1, amount=10**400), "too large"),
        (event(1, card=[1, 2]), "cannot be used"),
        (event(1, fraud=[1]), "cannot be used"),
        (event(1, fraud=7), "not one that the model was trained on"),
        ({k.replace("card", "Card"): v for k, v in event(1).items()}, "Did you mean 'Card'"),
        ([event(1)], "An event is a dict"),
    ],
)
def test_a_bad_event_changes_nothing(bad, message):
    live = rule_model().stream()
    live.decide(event(0))
    before = live._encoded()
    with pytest.raises(rb.RareBoostError, match=message):
        live.decide(bad)
    assert live._encoded() == before


def test_a_column_that_only_scoring_reads_is_checked_before_remembering():
    live = model_of("count(by card)").stream()
    with pytest.raises(rb.RareBoostError, match="should be numeric"):
        live.decide(event(0, amount="much"))
    assert value(live, "count(by card)", event(1)) == 0


def test_too_little_history_and_no_labels_are_each_said_once():
    model, log = rule_model(), random_log(0, 600, missing=0).sort("time")
    rows, live = log[500:].drop("fraud").to_dicts(), model.stream(history=log[450:500])
    text = said(lambda: [*map(live.decide, rows)])
    assert text.count("starts only") == text.count("given none for over twice the gap") == 1
    assert "given nothing" in said(lambda: model.stream().decide(rows[0]))
    live = model.stream(history=log[:500])
    assert not said(lambda: [*map(live.decide, log[500:].to_dicts())])


BERLIN = ZoneInfo("Europe/Berlin")
TWICE = datetime(2030, 10, 27, 2, 30, 0, 5)  # on Berlin's clocks
NAIVE = [TWICE, datetime(1969, 1, 1), TWICE.date(), np.datetime64(TWICE), "27 Oct 2030 02:30"]
NAIVE += [TWICE.isoformat(), "2030-10-27", "1969-12-31 23:59:59.5", pd.Timestamp(TWICE)]
NAIVE += [pd.Timestamp("2030-10-27 02:30:00.000005999")]
ZONED = [TWICE.replace(tzinfo=BERLIN, fold=fold) for fold in (0, 1)]
ZONED += ["2030-10-27T01:30:00Z", "2030-10-27 02:30:00+02:00"]
ZONED += [pd.Timestamp(f"2030-10-27 0{hour}:30Z").tz_convert(BERLIN) for hour in (0, 1)]
NUMBERS = [7, 7.0, "7", "7.0", " 07 ", -0.0, 0.125, -0.125, 2.675, "1e3", np.float32(0.1), -999]
NUMBERS += [np.int64(7), Decimal("7.5"), 2**53 + 1, "-999.0"]
ODD = [None, np.nan, pd.NA, "", " ", "NA", np.inf, 1e200]


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (Column("x", "date", decimals=6), NAIVE),
        (Column("x", "date", decimals=6, time_zone="Europe/Berlin"), NAIVE + ZONED),
        (Column("x", "numeric", decimals=2, missing_codes=("-999",)), NUMBERS + ODD),
        (Column("x", "numeric", decimals=2, notation="decimal comma"), ["1,5", "1.500", 1.5]),
        (Column("x", "categorical", missing_codes=("-999", "na")), [*NUMBERS, *ODD, "Ab ", True]),
        (Column("x", "categorical", stored_as="number"), [*NUMBERS, *ODD, "Ab", b"7"]),
        (Column("x", "categorical", stored_as="boolean"), [True, 0, "yes", None]),
    ],
)
def test_a_cell_is_read_as_it_is_in_a_table(column, cells):
    read, read_time = cell_reader(column), time_reader(ColumnCheck(column))
    for cell in cells:
        table = as_table({"x": [cell]})
        assert [read(cell)] == column_cells(column, table).tolist(), cell
        if column.kind != "categorical" and read(cell) is not None and cell not in (np.inf, 1e200):
            assert read_time(cell) == ticks_of(column, table)[0], cell


def test_an_id_is_the_same_however_it_is_spelled():
    live = rule_model().stream()
    for hour, card in enumerate([7, 7.0, "7", "7.0", np.int16(7), 8, "\ud800"]):
        live.decide(event(hour, card))
    assert value(pickle.loads(pickle.dumps(live)), "count(by card)", event(9, 7)) == 5


def test_a_state_is_refused_if_damaged_or_for_other_features(tmp_path):
    model, path = rule_model(), tmp_path / "state.json"
    model.stream(history=random_log(1)).save(path)
    content, file = path.read_bytes(), json.loads(path.read_bytes())
    file["state"]["memory"]["tracks"].pop()
    file["checksum"] = zlib.crc32(msgspec.json.encode(file["state"]))
    for other, options, message in [
        (windowed_model(), {}, "other history features"),
        (model, {"key": "id"}, "another key or max_delay"),
        (model, {"max_delay": "1h"}, "another key or max_delay"),
        (model, {"history": random_log(1)}, "not both"),
    ]:
        with pytest.raises(rb.RareBoostError, match=message):
            other.stream(state=path, **options)
    for damaged, message in [
        (content[:-50], "damaged or truncated"),
        (content.replace(b'"delay":1', b'"delay":2'), "checksum"),
        (msgspec.json.encode(file), "do not fit"),
        (content.replace(b'"version":1', b'"version":2'), "Upgrade"),
        (b"", "not the state of a stream"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(rb.RareBoostError, match=message):
            model.stream(state=path)
    with pytest.raises(rb.RareBoostError, match="Cannot read"):
        model.stream(state=tmp_path / "absent.json")


def test_a_model_without_history_can_be_streamed(tmp_path):
    payments = rb.datasets.make_payments(1000)
    model = rb.RipperClassifier(measure=None).fit(payments, "fraud").model_
    model.stream().save(tmp_path / "state.json")
    live, row = model.stream(state=tmp_path / "state.json"), payments.row(0, named=True)
    live.label(row)
    assert live.decide(row).margin == live.explain(row).margin == model.margin(row)
    with pytest.raises(rb.RareBoostError, match="Leave out history="):
        model.stream(history=payments)


def test_threads_lose_no_event():
    model, log = rule_model(), random_log(2)
    live, interval = model.stream(max_delay="100d"), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(live.decide, log.to_dicts()))
    finally:
        sys.setswitchinterval(interval)
    assert [asked(live, row) for row in log.to_dicts()] == in_batch(model, log)
