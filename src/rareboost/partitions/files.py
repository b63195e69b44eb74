"""An open file as parts. Parquet is read in ranges, anywhere; other formats as one stream, here."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from rareboost.files import source as sources
from rareboost.files.source import Source
from rareboost.partitions.budget import rows_in_part
from rareboost.partitions.frames import in_parts
from rareboost.partitions.parquet import RowRange, read_rows, row_ranges
from rareboost.partitions.parts import Backend, Columns, Part, Parts, select

# Starts the name of a column as it was written, beside the same column as it is read.
KEPT = "\0kept "
_BUDGET_PER_BYTE = 8  # a smaller file is read at once, so that all its rows decide each type


def file_parts(source: Source, memory: int, backend: Backend) -> Parts:
    files = source.parquet_files or [Path(source.name)]
    known = partial(Parts, backend=backend, identity=_identity(source, files), table=source.table)
    if source.parquet_files:
        read = partial(_typed_rows, _light(source))
        size = rows_in_part(memory, len(source.columns))
        ranges = [Part(name, read, rows) for name, rows in row_ranges(files, size)]
        if source.typing.kinds:  # what text settles here, such as a date's notation, must be kept
            read(ranges[0].source, source.names)
        names = (*source.names, *(KEPT + name for name in source.keep))
        return known(names, lambda _: ranges, count=len(ranges), rows=source.rows)
    if source.size * _BUDGET_PER_BYTE <= memory and not source.raw.typed:
        frame = _joined(source.read())
        slices = list(in_parts([frame], rows_in_part(memory, frame.width), source.name))
        return known(tuple(frame.columns), lambda _: slices, count=len(slices), rows=frame.height)
    names = tuple(_joined(next(source.batches())).columns)

    def stream(columns: Columns) -> Iterator[Part]:
        batches = map(_joined, source.batches(_in_file(columns)))
        return in_parts(batches, rows_in_part(memory, len(names)), source.name)

    return known(names, stream, rows=source.rows)


def _light(source: Source) -> Source:
    """Enough to type rows. It travels with every task, so it must not list every file."""
    raw = replace(source.raw, blocks=lambda _: iter(()), parquet_files=())
    return replace(source, raw=raw, typing=replace(source.typing, raw=raw))


def _in_file(columns: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name.removeprefix(KEPT) for name in columns))


def _joined(part: sources.Part) -> pl.DataFrame:
    kept = [column.alias(KEPT + column.name) for column in part.kept]
    return pl.DataFrame([*part.frame, *kept]) if kept else part.frame


def _typed_rows(source: Source, rows: RowRange, columns: Columns) -> pl.DataFrame:
    raw = read_rows(rows, _in_file(columns))
    return select(_joined(source.typed(raw)), columns)


def _identity(source: Source, files: Sequence[Path]) -> str | None:
    """None for standard input and the like, which may be different each time."""
    if not all(file.is_file() for file in files):
        return None
    marks = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    typing = source.typing
    told = (source.rows, source.raw.delimiter, typing.kinds, typing.codes, typing.stated)
    return hashlib.sha256(repr((marks, told)).encode()).hexdigest()
