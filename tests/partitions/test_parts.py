import datetime as dt
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rareboost import RareBoostError
from rareboost.files.raw_table import select
from rareboost.partitions.budget import partition_rows, read_memory
from rareboost.partitions.frames import as_polars, repartition
from rareboost.partitions.parts import Partition, Parts, on_threads


def parts_of(*frames, threads=1):
    parts = [Partition(f"file {i}", select, frame) for i, frame in enumerate(frames)]
    return Parts(tuple(frames[0].columns), lambda _: parts, partial(on_threads, threads))


@pytest.mark.parametrize(
    ("given", "size"),
    [
        ("2GB", 2 * 10**9),
        ("1.5 gb", 15 * 10**8),
        ("512MiB", 2**29),
        ("4G", 4 * 10**9),
        (10**6,) * 2,
    ],
)
def test_sizes(given, size):
    assert read_memory(given) == size


@pytest.mark.parametrize("given", ["2", "", "-1GB", "1KB", "GB", 2, True, 1.5e9])
def test_a_size_needs_a_unit_and_room_for_some_rows(given):
    with pytest.raises(RareBoostError, match="such as 2GB"):
        read_memory(given)


def test_wider_tables_have_shorter_partitions():
    assert [partition_rows(10**9, width) for width in (1, 31, 10**8)] == [1 << 18, 1 << 17, 1]


@given(st.lists(st.integers(0, 12), min_size=1, max_size=6), st.integers(1, 7))
def test_a_stream_is_cut_alike_however_it_arrives(sizes, size):
    starts = np.cumsum([0, *sizes])
    frames = [pl.DataFrame({"n": np.arange(a, a + n)}) for a, n in zip(starts, sizes, strict=False)]
    found = [part.source["n"].to_list() for part in repartition(frames, size)]
    rows = list(range(sum(sizes)))
    assert found == [rows[start : start + size] for start in range(0, len(rows) or 1, size)]


def test_results_come_in_order_and_few_partitions_are_read_ahead():
    made = []

    def endless(columns):
        while True:
            made.append(len(made))
            yield Partition(None, select, pl.DataFrame({"n": made[-1:]}))

    results = Parts(("n",), endless, partial(on_threads, 3)).map(lambda frame, _: frame.item())
    assert [next(results) for _ in range(20)] == list(range(20))
    assert len(made) <= 24


def test_partitions_may_differ_in_width_and_in_being_empty():
    table = parts_of(
        pl.DataFrame({"n": [1], "t": pl.Series([None], dtype=pl.Float64)}),
        pl.DataFrame({"n": [1.5], "t": pl.Series(["a"], dtype=pl.Categorical)}),
        pl.DataFrame(schema={"n": pl.String, "t": pl.String}),
        pl.DataFrame({"n": [2], "t": ["b"]}),
    ).collect()
    assert table.to_dict(as_series=False) == {"n": [1, 1.5, 2], "t": [None, "a", "b"]}


def test_a_partition_of_another_type_is_named():
    with pytest.raises(RareBoostError, match="'n' holds text in file 1, but numbers in file 0"):
        parts_of(pl.DataFrame({"n": [1]}), pl.DataFrame({"n": ["1"]})).collect()


def test_pandas_columns_keep_their_meaning():
    noon = pd.Timestamp("2024-06-01 12:00", tz="Europe/Paris")
    frame = pd.DataFrame(
        {
            "label": pd.array([1, None], "Int64"),
            "flag": pd.array([True, None], "boolean"),
            "text": pd.Categorical(["a", None]),
            "when": [noon, pd.NaT],
            7: [0.5, np.nan],
        }
    )
    converted = as_polars(frame)
    assert converted.columns[-1] == "7"
    assert converted.rows() == [(1, True, "a", noon, 0.5), (None,) * 5]
    assert converted["when"][0].utcoffset() == dt.timedelta(hours=2)
    assert converted["label"].dtype == pl.Int64
