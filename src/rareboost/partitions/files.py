"""Partition a table file: Parquet into ranges of rows, and other formats as one local stream."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from rareboost.files.raw_table import select
from rareboost.files.table_file import KEPT, TableFile
from rareboost.partitions.budget import partition_rows
from rareboost.partitions.frames import repartition
from rareboost.partitions.parquet import RowRange, read_rows, row_ranges
from rareboost.partitions.parts import Backend, Columns, Partition, Parts

_BUDGET_PER_BYTE = 8  # a smaller file is read at once, so that all its rows decide each type


def partition_file(file: TableFile, memory: int, backend: Backend) -> Parts:
    parquet = () if file.aliases else file.raw.parquet_files
    identity = _identity(file, parquet or [Path(file.name)])
    parts = partial(Parts, backend=backend, identity=identity, table=file.table)
    if parquet:
        # This is sent with every task, so it must not list every path.
        raw = replace(file.raw, batches=lambda _: iter(()), parquet_files=())
        read = partial(_read_range, replace(file, raw=raw, typer=replace(file.typer, raw=raw)))
        size = partition_rows(memory, len(file.columns))
        ranges = [Partition(name, read, rows) for name, rows in row_ranges(parquet, size)]
        if file.typer.kinds:  # infer notations here, since a worker's findings are lost
            read(ranges[0].source, file.names)
        names = (*file.names, *(KEPT + name for name in file.keep))
        return parts(names, lambda _: ranges, count=len(ranges), rows=file.raw.rows)
    if file.size * _BUDGET_PER_BYTE <= memory and not file.raw.typed:
        frame = file.read()
        slices = list(repartition([frame], partition_rows(memory, frame.width), file.name))
        return parts(tuple(frame.columns), lambda _: slices, count=len(slices), rows=len(frame))
    names = tuple(next(file.batches()).columns)

    def stream(columns: Columns) -> Iterator[Partition]:
        size = partition_rows(memory, len(names))
        return repartition(file.batches(_in_file(columns)), size, file.name)

    return parts(names, stream, rows=file.raw.rows)


def _in_file(columns: Columns) -> list[str]:
    return list(dict.fromkeys(name.removeprefix(KEPT) for name in columns))


def _read_range(file: TableFile, rows: RowRange, columns: Columns) -> pl.DataFrame:
    return select(file.typed(read_rows(rows, _in_file(columns))), columns)


def _identity(file: TableFile, paths: Sequence[Path]) -> str | None:
    """None for standard input and the like, which may be different each time."""
    if not all(path.is_file() for path in paths):
        return None
    stats = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    raw, typer = file.raw, file.typer
    options = (raw.rows, raw.delimiter, typer.kinds, typer.codes, typer.stated)
    return hashlib.sha256(repr((stats, options)).encode()).hexdigest()
