"""One Parquet file of a table, from which any process can read a range of rows."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from rareboost.files.limits import polars_errors
from rareboost.files.raw_table import select_lazily

# Polars does not tell a column's physical type, so it is found in the footer's Thrift encoding of
# the schema: the type INT96, perhaps a length, the repetition, and then the size of the name.
_INT96 = re.compile(rb"\x15\x06(?:\x15[\x80-\xff]*.\x15|\x25)[\0\2]\x18([\x80-\xff]*.)", re.DOTALL)


class ParquetFile(NamedTuple):
    path: Path
    name: str
    rows: int
    schema: Mapping[str, pl.DataType]
    int96: frozenset[str]  # timestamps that are stored in UTC, though the file names no zone
    changes: Sequence[pl.Expr] = ()  # give it the columns and types of the whole table

    def read(self, columns: Sequence[str], rows: range) -> pl.DataFrame:
        with polars_errors(self.name, "Parquet"):
            scan = _scan(self.path, self.schema if self.int96 else None).with_columns(self.changes)
            return select_lazily(scan, columns).slice(rows.start, len(rows)).collect()


def open_parquet(path: Path, name: str) -> ParquetFile:
    """Only the footer is read."""
    with polars_errors(name, "Parquet"):
        scan = _scan(path)
        schema = dict(scan.collect_schema())
        rows = int(scan.select(pl.len()).collect().item())
        naive = [n for n, t in schema.items() if isinstance(t, pl.Datetime) and not t.time_zone]
        int96 = frozenset(naive).intersection(_int96_names(path) if naive else ())
    for column in int96:
        # Nanoseconds cannot hold dates such as 9999-12-31, which warehouses use for "never".
        schema[column] = pl.Datetime("ms" if schema[column] == pl.Datetime("ms") else "us", "UTC")
    return ParquetFile(path.resolve(), name, rows, schema, int96)


def _scan(path: Path, schema: Mapping[str, pl.DataType] | None = None) -> pl.LazyFrame:
    casts = pl.ScanCastOptions(datetime_cast=["nanosecond-downcast", "convert-timezone"])
    return pl.scan_parquet(
        path, glob=False, hive_partitioning=False, schema=schema, cast_options=casts
    )


def _int96_names(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        size = int.from_bytes(file.read(4), "little")
        file.seek(-8 - size, os.SEEK_END)
        footer = file.read(size)
    for match in _INT96.finditer(footer):
        length = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(match[1]))
        yield footer[match.end() : match.end() + length].decode(errors="replace")
