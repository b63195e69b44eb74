import numpy as np
import pytest

import rareboost as rb
from rareboost.table.data_warnings import data_warnings
from rareboost.table.inference import infer_schema
from rareboost.table.table import as_table

N = 3000
RNG = np.random.default_rng(0)
RARE = RNG.random(N) < 0.05
NOISE = RNG.random(N)
CLEAN = {
    "signal": RNG.normal(size=N) + 2 * RARE,
    "gaps": np.where(RNG.random(N) < 0.1 + 0.2 * RARE, np.nan, RNG.normal(size=N)),
    "shop": RNG.integers(0, 600, N).astype(str),
}


def notes(columns, rare=RARE):
    table = as_table(columns)
    return data_warnings(table, infer_schema(table), rare, set())


def test_clean_data_is_quiet():
    assert notes(CLEAN) == []
    assert notes(CLEAN, None) == []
    assert notes({"flag": NOISE > 0.5, "size": RNG.integers(0, 4, N)}) == []


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (RARE ^ (NOISE < 0.005), "gives the label away"),
        (NOISE - 2 * RARE, "gives the label away"),
        (np.where(RARE, 5, np.where(NOISE < 0.5, 1, 9)), "gives the label away"),
        (np.where(RARE, np.where(NOISE < 0.5, 1, 9), 5), "gives the label away"),
        (np.where(RARE, "closed", "open"), "gives the label away"),
        (np.where(RARE & (NOISE < 0.3), np.nan, NOISE), "where it is missing"),
        (np.where(RARE, NOISE, np.nan), "where it is present"),
        (RNG.permutation(N), "identifiers"),
        (np.char.add("c", np.arange(N).astype(str)), "identifiers"),
    ],
)
def test_a_suspect_column_is_named(column, words):
    (note,) = notes({**CLEAN, "suspect": column})
    assert "'suspect'" in note
    assert words in note


def test_a_column_that_follows_sorted_labels():
    order = np.argsort(RARE, kind="stable")
    columns = {name: values[order] for name, values in CLEAN.items()}
    assert notes(columns, RARE[order]) == []
    (note,) = notes({**columns, "batch": np.arange(N) // 100}, RARE[order])
    assert "sorted by label" in note
    assert "'batch'" in note


def test_duplicates_are_counted():
    rows = np.r_[np.arange(N), np.arange(1000)]
    (note,) = notes({name: values[rows] for name, values in CLEAN.items()}, RARE[rows])
    assert note.startswith("1,000 rows (25%) are duplicates")


def test_drift():
    (note,) = notes(CLEAN, np.linspace(0.01, 0.2, N) > NOISE)
    assert "drifts with row order" in note


@pytest.mark.parametrize(
    ("name", "expected"),
    [("polish_bankruptcy", ["'Attr21'"]), ("bank_marketing", ["drifts"]), ("sick", [])],
)
def test_real_sets(data, name, expected):
    frame = rb.read_table(data / "suite" / f"{name}.csv.gz")
    found = notes(frame.drop("target"), frame["target"].to_numpy() == 1)
    assert all(words in note for words, note in zip(expected, found, strict=True))
