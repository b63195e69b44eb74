"""Read a log's narrow columns in one pass, and make sure that later passes meet the same rows."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from rareboost.errors import RareBoostError
from rareboost.features.history.events import TICKS, Narrow, narrow, narrow_names
from rareboost.features.history.ids import mixed
from rareboost.features.history.joining import Extent, needed_columns
from rareboost.features.history.statistics import History
from rareboost.files.raw_table import select
from rareboost.partitions.logs.scratch import FloatColumns
from rareboost.partitions.parts import Columns, Partition, Parts
from rareboost.runtime.progress import Progress
from rareboost.table.schema import Log, Schema
from rareboost.table.table import Table, as_table
from rareboost.table.target import Target
from rareboost.table.values import Floats

REORDERED = (
    "The table gave other rows, or another order, when it was read again, so they cannot be "
    "matched with their history. Call persist() on a Dask frame, or give a LazyFrame a fixed "
    "order, or write the table to Parquet first."
)


class PartSummary(NamedTuple):
    start: int
    stop: int
    first: int  # times, in ticks; an empty partition's are never used
    last: int
    checksum: int


class LogReader:
    """A table in memory is read as one partition."""

    def __init__(
        self, schema: Schema, target: Target, features: Sequence[History], source: Table | Parts
    ) -> None:
        self.schema, self.target, self.source = schema, target, source
        label = cast(Log, schema.log).label if any(f.reads_labels for f in features) else None
        self.names = narrow_names(features)
        self.columns = [*needed_columns(features), *filter(None, [label])]
        # Rows that agree in these have the same features. Files always keep their order.
        deciding = dict.fromkeys(name for f in features for name in (f.time.name, *f.over.by))
        self.checked = [*deciding] if isinstance(source, Parts) and not source.identity else []
        self.summaries: list[PartSummary] = []

    @property
    def rows(self) -> int:
        return self.summaries[-1].stop if self.summaries else 0

    @property
    def extent(self) -> Extent | None:
        """Without its longest pause, which takes a sort."""
        filled = [part for part in self.summaries if part.stop > part.start]
        if not filled:
            return None
        return Extent(min(part.first for part in filled), max(part.last for part in filled), 0)

    def first_pass(self, step: str, progress: Progress) -> Iterator[tuple[int, Narrow]]:
        """Each partition's first row, and its narrow columns."""
        work = partial(_narrow, self.schema, self.target, self.names, self.checked)
        for columns, checksum, probe in _map(self.source, work, self.columns, None, step, progress):
            if probe != _probe():
                raise RareBoostError(
                    "A worker has another version of Polars, and would number the IDs in another "
                    "way. Install the same version on every machine."
                )
            start, ticks = self.rows, columns[TICKS]
            times = (int(ticks.min()), int(ticks.max())) if len(ticks) else (0, 0)
            self.summaries.append(PartSummary(start, start + len(ticks), *times, checksum))
            yield start, columns

    def in_period(
        self,
        period: tuple[int, int],
        work: Callable[[Table], Any],
        columns: Columns,
        step: str,
        progress: Progress,
    ) -> Iterator[tuple[int, Any]]:
        """The first row of each partition that reaches into a period, and the result of `work`."""
        chosen = {
            position: part.start
            for position, part in enumerate(self.summaries)
            if part.stop > part.start and part.first <= period[1] and part.last >= period[0]
        }
        source = self.attached(FloatColumns((), 0, 0))
        results = _map(source, work, [*self.columns, *columns], set(chosen), step, progress)
        return zip(chosen.values(), results if chosen else (), strict=True)

    def attached(self, found: FloatColumns) -> Table | Parts:
        """The source with more columns. Each partition takes its own slice of them along."""
        source, summaries, checked = self.source, self.summaries, self.checked
        if isinstance(source, Table):
            return source.with_columns(found.columns)

        def parts(columns: Columns) -> Iterator[Partition]:
            own = [name for name in source.names if name in columns or name in checked]
            own = own or list(source.names[:1])
            for part, summary in zip_longest(source.parts(own), summaries):
                if part is None or summary is None:
                    raise RareBoostError(REORDERED)
                rows = slice(summary.start, summary.stop)
                added = {name: x[rows] for name, x in found.columns.items() if name in columns}
                yield part._replace(read=partial(_read, part.read, own, checked, summary, added))
                found.release()

        names, count = (*source.names, *found.columns), len(summaries)
        return replace(source, names=names, parts=parts, count=count, rows=self.rows, identity=None)


def _map(
    source: Table | Parts,
    work: Callable[[Table], Any],
    columns: Columns,
    only: Collection[int] | None,
    step: str,
    progress: Progress,
) -> Iterator[Any]:
    if isinstance(source, Table):
        return map(work, [source])
    return source.map(partial(_on_table, work), columns, only=only, step=step, progress=progress)


def _on_table(work: Callable[[Table], Any], frame: pl.DataFrame, position: int) -> Any:
    return work(as_table(frame))


def _narrow(
    schema: Schema, target: Target, names: list[str], checked: list[str], table: Table
) -> tuple[Narrow, int, int]:
    return narrow(schema, target, names, table), _checksum(table, checked), _probe()


def _probe() -> int:
    return int(pl.Series(["an ID"]).hash()[0])


def _checksum(table: Table, names: list[str]) -> int:
    """It depends on the rows' order, but not on how their cells are stored."""
    hashes = np.arange(table.n_rows if names else 0, dtype=np.uint64)
    for cells in map(table.raw, names):
        if cells.dtype in (pl.Categorical, pl.Enum) or cells.dtype.is_numeric():
            cells = cells.cast(pl.Float64 if cells.dtype.is_numeric() else pl.String)
        hashes = mixed(hashes + cells.hash().to_numpy())
    return int(hashes.sum())


def _read(
    read: Callable[[Any, Columns], pl.DataFrame],
    own: list[str],
    checked: list[str],
    summary: PartSummary,
    added: dict[str, Floats],
    source: Any,
    columns: Columns,
) -> pl.DataFrame:
    frame = read(source, own)
    found = frame.height, _checksum(as_table(frame), checked)
    if found != (summary.stop - summary.start, summary.checksum):
        raise RareBoostError(REORDERED)
    return select(frame.hstack([pl.Series(name, x) for name, x in added.items()]), columns)
