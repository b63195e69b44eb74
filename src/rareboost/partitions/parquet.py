"""Partition Parquet files into ranges of rows that any process can read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from rareboost.errors import RareBoostError, listing
from rareboost.files.raw_table import select_lazily
from rareboost.partitions.parts import check_types


class RowRange(NamedTuple):
    file: str
    start: int
    size: int


def row_ranges(files: Sequence[Path], size: int) -> Iterator[tuple[str, RowRange]]:
    """Each range, with its name for errors. Only the footers are read here."""
    names, types = set[str](), dict[str, Any]()
    for file in files:
        with _read_errors(file):
            scan = _scan(file)
            schema, height = scan.collect_schema(), scan.select(pl.len()).collect().item()
        names = names or set(schema)
        if differing := sorted(names ^ set(schema)):
            raise RareBoostError(
                f"{file} and {files[0]} differ in the column {listing(differing)}. "
                "Give every file the same columns."
            )
        check_types(str(file), dict(schema) if height else {}, types)
        for start in range(0, max(height, 1), size):
            name = f"{file}, counting from its row {start + 1:,}" if start else str(file)
            yield name, RowRange(str(file.resolve()), start, size)


def read_rows(rows: RowRange, columns: Sequence[str]) -> pl.DataFrame:
    with _read_errors(rows.file):
        return select_lazily(_scan(rows.file), columns).slice(rows.start, rows.size).collect()


def _scan(file: Path | str) -> pl.LazyFrame:
    return pl.scan_parquet(file, glob=False, hive_partitioning=False)


@contextmanager
def _read_errors(file: Path | str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise RareBoostError(
            f"Cannot find {file}. On a cluster, every worker must see it under the same path."
        ) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise RareBoostError(
            f"{file} is damaged, or is not Parquet ({cause}). Write it again, or remove it."
        ) from None
