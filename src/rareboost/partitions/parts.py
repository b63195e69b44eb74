"""A table as a sequence of partitions, and mapping a function over them."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import polars as pl

from rareboost.errors import RareBoostError
from rareboost.files.limits import check_types
from rareboost.runtime.progress import Progress, no_progress
from rareboost.table.table import Table, as_table

Result = TypeVar("Result")
Columns = Sequence[str]
_MAX_THREADS = 8  # each holds a partition in memory


class Partition(NamedTuple):
    """Some consecutive rows: `read(source, columns)` gives them, as often as it is called."""

    name: str | None  # for errors; None where the partition is the whole table
    read: Callable[[Any, Columns], pl.DataFrame]
    source: Any  # on Dask it may be a delayed value, which the worker computes


Job = tuple[Callable[[Any], Any], Any]  # a function and its argument
Backend = Callable[[Iterable[Job]], Iterator[Any]]  # gives the results in order


def on_threads(threads: int, jobs: Iterable[Job]) -> Iterator[Any]:
    threads = min(threads, _MAX_THREADS)
    if threads == 1:
        yield from (function(argument) for function, argument in jobs)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from in_order((pool.submit(*job) for job in jobs), threads + 1)
    finally:
        pool.shutdown(cancel_futures=True)


def in_order(futures: Iterable[Any], ahead: int) -> Iterator[Any]:
    """The futures' results. Only `ahead` of them exist at once, which bounds memory."""
    pending: deque[Any] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) >= ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@dataclass(frozen=True)
class Parts:
    """A partitioned table. It has at least one partition, which may have no rows."""

    names: tuple[str, ...]
    parts: Callable[[Columns], Iterable[Partition]]  # told which columns will be asked for
    backend: Backend
    count: int | None = None  # unknown for a stream
    rows: int | None = None  # if known without reading
    identity: str | None = None  # a hash that changes with the rows; only files have one
    table: Callable[[pl.DataFrame], Table] = as_table  # adds what the reader knows of the columns

    def map(
        self,
        function: Callable[[pl.DataFrame, int], Result],
        columns: Columns | None = None,
        *,
        only: Collection[int] | None = None,
        step: str = "Reading",
        progress: Progress = no_progress,
    ) -> Iterator[Result]:
        """`function(frame, position)` for each partition, or those at `only`, in order.

        The function must keep no state: Dask may call it twice, or in another process. Columns
        that the table lacks are left out.
        """
        wanted = [name for name in self.names if columns is None or name in columns]
        wanted = wanted or list(self.names[:1])  # a frame of no columns would have no rows
        jobs = (
            (partial(_apply, function, part.name, part.read, wanted, position), part.source)
            for position, part in enumerate(self.parts(wanted))
            if only is None or position in only
        )
        total, types = self.count if only is None else len(only), dict[str, Any]()
        progress(step, 0, total)
        for done, (name, schema, result) in enumerate(self.backend(jobs), 1):
            check_types(name, schema, types)
            progress(step, done, total)
            yield result

    def collect(self, columns: Columns | None = None) -> pl.DataFrame:
        return stack(list(self.map(lambda frame, _: frame, columns)))


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate rows. Types may differ as far as `check_types` allows."""
    filled = [frame for frame in frames if frame.height] or frames[:1]
    if any(frame.schema != filled[0].schema for frame in filled):
        filled = [pl.DataFrame([_relaxed(column) for column in frame]) for frame in filled]
    return pl.concat(filled, how="vertical_relaxed")


def _relaxed(column: pl.Series) -> pl.Series:
    if column.null_count() == len(column):
        return pl.Series(column.name, [None]).new_from_index(0, len(column))
    return column.cast(pl.String) if column.dtype in (pl.Enum, pl.Categorical) else column


def _apply(
    function: Callable[[pl.DataFrame, int], Result],
    name: str | None,
    read: Callable[[Any, Columns], pl.DataFrame],
    columns: Columns,
    position: int,
    source: Any,
) -> tuple[str | None, dict[str, Any], Result]:
    frame = read(source, columns)
    types = {column.name: column.dtype for column in frame if column.null_count() < len(column)}
    try:
        return name, types, function(frame, position)
    except RareBoostError as error:
        if name is None:
            raise
        raise RareBoostError(f"In {name}: {error}") from None
