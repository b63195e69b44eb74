"""Partition a pandas, Polars or Dask frame, lazy or in memory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rareboost.errors import RareBoostError
from rareboost.files.raw_table import select, select_lazily
from rareboost.partitions.budget import partition_rows, read_memory
from rareboost.partitions.dask_frames import as_one_graph, delayed_partitions
from rareboost.partitions.parts import Columns, Partition, Parts, on_threads, stack
from rareboost.table.table import as_table
from rareboost.table.values import Categories, Dates, Seconds, as_values, is_from


def as_parts(data: Any, memory: str | int | None = None, threads: int = 1) -> Parts:
    """A lazy frame, or any table with named columns."""
    if isinstance(data, Parts):
        return data
    if is_from("dask.dataframe", "DataFrame", data):
        return _dask_parts(data)
    local = partial(on_threads, threads)
    if isinstance(data, pl.LazyFrame):
        with _polars_errors():
            names = tuple(data.collect_schema())
        size = partition_rows(read_memory(memory), len(names))
        return Parts(names, lambda columns: repartition(_batches(data, columns, size), size), local)
    frame = as_polars(data)
    parts = list(repartition([frame], partition_rows(read_memory(memory), frame.width)))
    return Parts(tuple(frame.columns), lambda _: parts, local, len(parts), frame.height)


def repartition(
    frames: Iterable[pl.DataFrame], size: int, name: str = "the table"
) -> Iterator[Partition]:
    """Cut a stream into partitions of one size, so that no model depends on its batches."""
    buffer: list[pl.DataFrame] = []
    start = 0

    def part(frame: pl.DataFrame) -> Partition:
        return Partition(f"{name}, counting from its row {start + 1:,}", select, frame)

    for frame in frames:
        buffer.append(frame)
        if sum(map(len, buffer)) > size:
            rest = stack(buffer)
            while rest.height > size:
                yield part(rest.head(size))
                rest, start = rest.slice(size), start + size
            buffer = [rest]
    yield part(stack(buffer)) if start else Partition(None, select, stack(buffer))


def _batches(lazy: pl.LazyFrame, columns: Columns, size: int) -> Iterator[pl.DataFrame]:
    lazy = select_lazily(lazy, columns)
    yield pl.DataFrame(schema=lazy.collect_schema())
    with _polars_errors():
        yield from lazy.collect_batches(chunk_size=size)


@contextmanager
def _polars_errors() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise RareBoostError(f"Polars cannot read the LazyFrame: {error}") from error


def _dask_parts(frame: Any) -> Parts:
    by_name, whole = {str(name): name for name in frame.columns}, delayed_partitions(frame)

    def parts(columns: Columns) -> Iterator[Partition]:
        chosen = delayed_partitions(frame[[by_name[name] for name in columns]])
        # Passes must agree on the partitions, but those cut by size depend on the columns.
        for position, partition in enumerate(chosen if len(chosen) == len(whole) else whole):
            yield Partition(f"partition {position}", _from_pandas, partition)

    return Parts(tuple(by_name), parts, as_one_graph, len(whole))


def _from_pandas(frame: Any, columns: Columns) -> pl.DataFrame:
    table = as_table(frame)
    return pl.DataFrame([as_series(table.raw(table.require(name)), name) for name in columns])


def as_polars(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    table = as_table(data)
    return pl.DataFrame([as_series(table.raw(name), name) for name in table.names])


def as_series(column: Any, name: str) -> pl.Series:
    """The column as a model would read it. Whole numbers stay whole, because labels may be."""
    if isinstance(column, pl.Series):
        return column.alias(name)
    if isinstance(column, list | tuple) and all(type(cell) is int for cell in column):
        column = np.asarray(column)
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf" and not np.ma.isMaskedArray(column):
        return pl.Series(name, np.asarray(column), nan_to_null=True)
    values = as_values(column, name)
    if isinstance(values, Dates):
        dates = pl.Series(name, values.ticks)
        zone = values.time_zone
        return dates.dt.replace_time_zone("UTC").dt.convert_time_zone(zone) if zone else dates
    if isinstance(values, Seconds):
        micros = pl.Series(name, np.round(np.asarray(values) * 1e6), nan_to_null=True)
        return micros.cast(pl.Int64).cast(pl.Duration("us"))
    if not isinstance(values, Categories):
        numbers = pl.Series(name, values, nan_to_null=True)
        return numbers.cast(pl.Int64) if getattr(dtype, "kind", None) == "i" else numbers
    labels = pl.Series(name, [*values.labels, None], pl.String)
    if values.declared:
        labels = labels.cast(pl.Enum(values.labels) if values.ordered else pl.Categorical)
    return (labels == "true" if values.stored_as == "boolean" else labels).gather(values.codes)
