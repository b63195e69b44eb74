"""Read Parquet: one file, or many that are given the same columns and types."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from rareboost.errors import RareBoostError, listing
from rareboost.files.folders.listing import DataFile
from rareboost.files.limits import check_types
from rareboost.files.parquet_file import ParquetFile, open_parquet
from rareboost.files.raw_table import BatchRequest, InputFile, RawBatch, RawTable
from rareboost.table.text.dates import iso_dates
from rareboost.table.text.numbers import plain_numbers

_Schema = Mapping[str, pl.DataType]


def is_parquet(file: InputFile) -> bool:
    return file.head.startswith(b"PAR1")


def read_parquet(file: InputFile) -> RawTable:
    opened = open_parquet(file.path, file.name)
    in_place = file.path == Path(file.name)  # an unpacked copy is not there for others to read
    return _raw_table([opened], tuple(opened.schema), in_place)


def read_parquet_files(listed: Sequence[DataFile]) -> RawTable:
    files = [open_parquet(entry.path, str(entry.path)) for entry in listed]
    partitions = _partition_columns(listed)
    # A file's own column comes before a folder of the same name.
    schemas = [
        {**file.schema, **{n: partitions[n].dtype for n in entry.partition if n not in file.schema}}
        for file, entry in zip(files, listed, strict=True)
    ]
    names = _column_names(listed, schemas)
    types = _common_types(files, schemas)

    def changes(i: int, file: ParquetFile) -> Iterator[pl.Expr]:
        position = {name: j for j, name in enumerate(file.schema)}
        for name in names:
            dtype = types.get(name, schemas[i].get(name, pl.Null()))
            if name not in position:
                value = partitions[name][i] if name in partitions else None
                yield pl.lit(value).cast(dtype).alias(name)
            elif file.schema[name] != dtype:
                yield pl.nth(position[name]).cast(dtype)

    changed = [file._replace(changes=list(changes(i, file))) for i, file in enumerate(files)]
    return _raw_table([file for file in changed if file.rows] or changed[:1], names, True)


def _partition_columns(listed: Sequence[DataFile]) -> dict[str, pl.Series]:
    """Each file's value of each column. They are typed as the cells of a text file are."""
    columns = {}
    for name in {name for entry in listed for name in entry.partition}:
        cells = pl.Series(name, [entry.partition.get(name) or None for entry in listed], pl.String)
        columns[name] = _typed(cells, listed[0].columns.get(name))
    return columns


def _typed(cells: pl.Series, delta_type: object) -> pl.Series:
    if delta_type == "string":
        return cells
    if delta_type in ("timestamp", "timestamp_ntz"):
        text = cells.str.replace("T", " ").str.strip_suffix("Z")
        zone = "UTC" if delta_type == "timestamp" else None
        values = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_zone=zone, strict=False)
    elif cells.drop_nulls().str.contains("(?i)^(true|false)$").all():
        values = cells.str.to_lowercase() == "true"
    elif (dates := iso_dates(cells)) is not None:
        values = dates if cells.str.contains(":").any() else dates.dt.date()
    elif (numbers := plain_numbers(cells)) is not None:
        values = numbers
    else:
        return cells
    return values if len(cells) > values.null_count() == cells.null_count() else cells


def _column_names(listed: Sequence[DataFile], schemas: Sequence[_Schema]) -> tuple[str, ...]:
    """A Delta table's older files may lack the columns that were added later."""
    names = listed[0].columns or schemas[0]
    for entry, schema in zip(listed, schemas, strict=True):
        if differing := sorted(names.keys() ^ {*schema, *entry.columns}):
            raise RareBoostError(
                f"{entry.path} and {listed[0].path} differ in the column {listing(differing)}. "
                "Give every file the same columns, and the same key=value folders."
            )
    return tuple(names)


def _common_types(files: Sequence[ParquetFile], schemas: Sequence[_Schema]) -> _Schema:
    seen: dict[str, Any] = {}
    found: dict[str, set[pl.DataType]] = {}
    for file, schema in zip(files, schemas, strict=True):
        if file.rows:
            check_types(file.name, schema, seen)
            for name, dtype in schema.items():
                found.setdefault(name, set()).add(dtype)
    return {name: _supertype(dtypes) for name, dtypes in found.items()}


def _supertype(dtypes: set[pl.DataType]) -> pl.DataType:
    if len(dtypes) == 1:
        return next(iter(dtypes))
    relaxed = (pl.String if dtype in (pl.Enum, pl.Categorical) else dtype for dtype in dtypes)
    empty = [pl.DataFrame(schema={"column": dtype}) for dtype in sorted(relaxed, key=str)]
    return pl.concat(empty, how="vertical_relaxed").dtypes[0]


def _raw_table(files: Sequence[ParquetFile], names: tuple[str, ...], in_place: bool) -> RawTable:
    def batches(request: BatchRequest) -> Iterator[RawBatch]:
        first = 1
        for file in files:
            for span in request.spans(file.rows):
                lines = range(first + span.start, first + span.stop)
                yield RawBatch(file.read(request.columns, span), lines)
            first += file.rows

    return RawTable(
        names,
        batches,
        unit="row",
        typed=True,
        rows=sum(file.rows for file in files),
        ranged_files=tuple(files) if in_place else (),
        int96=frozenset().union(*(file.int96 for file in files)),
    )
