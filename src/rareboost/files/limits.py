"""Limits on a file's size and column names, and the errors that readers share."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl

from rareboost.errors import RareBoostError, listing, warn
from rareboost.runtime.text import counted

MAX_COLUMNS = 100_000
MAX_CELL = 1_000_000  # characters
MAX_LINE = 16 << 20  # bytes
MAX_CELLS = 50_000_000  # of a sparse file, JSON or a sheet, which is read whole and made dense


def line_error(name: str, line: int, problem: str) -> RareBoostError:
    return RareBoostError(f"{name}, line {line:,}: {problem}")


def long_cell_error(name: str, line: int) -> RareBoostError:
    remedy = "Close the quote if one is left open, or shorten the cell."
    return line_error(name, line, f"a cell is over the limit of {MAX_CELL:,} characters. {remedy}")


def first_line(error: BaseException) -> str:
    """A library's message, without its advice about arguments that the user cannot pass."""
    return str(error).strip().split("\n")[0][:160].rstrip(".")


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise RareBoostError(
            f"{name} has {width:,} columns, over the limit of {MAX_COLUMNS:,}. Export fewer."
        )


def check_cells(name: str, rows: int, width: int) -> None:
    check_width(name, width)
    if rows * width > MAX_CELLS:
        raise RareBoostError(
            f"{name} has {rows:,} rows of {width:,} columns, over the limit of {MAX_CELLS:,} "
            "cells for its format. Convert it to Parquet, or pass a sparse matrix in Python."
        )


def check_names(name: str, names: Sequence[str]) -> tuple[str, ...]:
    check_width(name, len(names))
    if twice := [column for column, count in Counter(names).items() if count > 1]:
        positions = [i for i, column in enumerate(names, 1) if column == twice[0]]
        raise RareBoostError(
            f"{name} has duplicate column names: {listing(twice)} (the first in columns "
            f"{listing(positions)}). Rename them. If that line does not hold the names, give "
            "--skip-rows or --no-header."
        )
    if "" in names:
        raise RareBoostError(f"{name}: column {names.index('') + 1:,} has no name. Give it one.")
    if bad := [column for column in names if column.startswith("^") and column.endswith("$")]:
        raise RareBoostError(f"{name}: Polars takes the name {bad[0]!r} for a pattern. Rename it.")
    return tuple(names)


def check_types(name: str | None, types: Mapping[str, Any], seen: dict[str, Any]) -> None:
    """Numbers may differ in width between partitions, and text in how it is stored."""
    for column, dtype in types.items():
        if dtype == pl.Null:
            continue
        kind = _kind(dtype)
        first_kind, first = seen.setdefault(column, (kind, name))
        if kind != first_kind:
            raise RareBoostError(
                f"Column {listing([column])} holds {kind} in {name}, but {first_kind} in {first}. "
                "Give every part of the table the same columns and types."
            )


def _kind(dtype: Any) -> str:
    if dtype.is_numeric():
        return "numbers"
    if dtype in (pl.Date, pl.Datetime):
        zone = getattr(dtype, "time_zone", None)
        return f"dates in {zone}" if zone else "dates"
    return "text" if dtype in (pl.String, pl.Categorical, pl.Enum) else f"{dtype} values"


def warn_empty_rows(name: str, lines: Collection[int], unit: str, kept: bool) -> None:
    if lines:
        action = "scored with every value missing" if kept else "skipped"
        warn(f"{name}: {counted(len(lines), 'empty row')} {action}, from {unit} {min(lines):,}.")


@contextmanager
def reading_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise RareBoostError(f"Cannot read {name}: {cause}. Check the path.") from None


@contextmanager
def polars_errors(name: str, fmt: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise RareBoostError(
            f"Cannot find {name}. On a cluster, every worker must see it under the same path."
        ) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise RareBoostError(
            f"{name} cannot be read as {fmt} ({first_line(error)}). It is truncated or damaged. "
            "Copy or export it again."
        ) from None
