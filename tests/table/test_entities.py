import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

import rareboost as rb
from rareboost.table.data_warnings import data_warnings
from rareboost.table.entities import entity_note
from rareboost.table.inference import infer_schema
from rareboost.table.schema import Log
from rareboost.table.table import as_table

N = 20_000
RNG = np.random.default_rng(0)
TIME = np.datetime64("2025-01-01", "us") + np.arange(N).astype("timedelta64[m]")
BUSY = RNG.choice(400, N, p=RNG.dirichlet(np.ones(400)))
EVEN = RNG.integers(0, 400, N)


def note(timed=False, chosen=(), **columns):
    table = as_table(pl.DataFrame(columns))
    return entity_note(table, infer_schema(table), timed, chosen)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[(name, EVEN) for name in ("card", "PatientId", "cc_num", "src_ip", "TERMINAL_ID")],
        ("x", BUSY),
        ("x", RNG.integers(10**9, 10**10, 400)[EVEN]),
        ("x", [f"C{k:05}" for k in EVEN]),
        ("x", [f"10.0.{k // 200}.{k % 200}" for k in EVEN]),
    ],
)
def test_ids_are_found(name, values):
    assert f"add --time when --entity {name} (" in note(when=TIME, **{name: values})
    assert f"add --entity {name} (" in note(True, **{name: values})
    assert note(**{name: values}) is None


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", EVEN),
        ("x", RNG.lognormal(5, 1, N).round()),
        ("x", 10_000 + 500 * BUSY**2),
        ("x", [f"{k} Main Street" for k in EVEN]),
        ("card", EVEN % 4),
        ("card", EVEN / 7),
        ("order_id", np.arange(N)),
        ("payments_per_card", EVEN),
        ("zip", BUSY),
    ],
)
def test_other_columns_are_not(name, values):
    assert note(when=TIME, **{name: values}) is None


def test_the_time_is_the_events_own():
    later = pl.Series(TIME).scatter(np.arange(0, N, 2), None)
    found = note(dob=TIME, closed=later, **{"event time": np.arange(N), "the card": EVEN})
    assert "add --time 'event time' --entity 'the card' (" in found
    assert "cut 'the card' as numbers" in found
    assert note(time=RNG.exponential(9, N), card=EVEN) is None  # a duration
    assert note(chosen={"card"}, when=TIME, card=EVEN) is None


def test_a_logs_own_columns_are_left_alone():
    table = as_table({"t": np.arange(N), "card": np.arange(N) // 9, "user": EVEN})
    schema = infer_schema(table, {"t": "numeric", "card": "categorical"})
    schema = replace(schema, log=Log("t", ("card",), None, None, 0, N))
    (found,) = data_warnings(table, schema, np.arange(N) > N - 200, set(), False, True)
    assert "add --entity user (in Python, entities=['card', 'user'])" in found


def test_inspect_gives_the_flags(cli, tmp_path):
    rb.datasets.make_card_log(60, 20).write_csv(tmp_path / "log.csv")
    assert "--time time --entity card --entity merchant" in cli("inspect", tmp_path / "log.csv").err
    assert note(**rb.datasets.make_payments(5000).to_dict()) is None
