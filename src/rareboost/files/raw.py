"""What every format's reader is given and gives back, and the limits on its input."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import polars as pl

from rareboost.errors import RareBoostError, listing, warn
from rareboost.runtime.text import counted
from rareboost.table.schema import MissingCodes
from rareboost.table.table import Hint, Kind, Notation

MAX_COLUMNS = 100_000
MAX_CELL = 1_000_000  # characters
MAX_LINE = 16 << 20  # bytes
MAX_CELLS = 50_000_000  # of a sparse file, JSON or a sheet, which is read whole and made dense


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user says about a file. None leaves a matter to the file itself."""

    sheet: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    kinds: Mapping[str, str] | None = None
    missing_values: MissingCodes | None = None


@dataclass(frozen=True)
class File:
    """A file to read, and what is known of it beforehand."""

    path: Path  # a reader gets the unpacked content
    name: str  # as it was given
    options: Options
    expected: Collection[str]  # columns that it should have
    codes: Collection[str]  # words that mean missing in some column

    @cached_property
    def start(self) -> bytes:
        with self.path.open("rb") as content:
            return content.read(1 << 16)

    @property
    def opening(self) -> str:
        """The start as text, good enough to tell a format by."""
        return self.start.decode("utf-8-sig", "replace").replace("\r", "\n")


@dataclass(frozen=True)
class Block:
    """Some rows, and the line or row of the file that each came from."""

    frame: pl.DataFrame
    places: Sequence[int]


@dataclass(frozen=True)
class Request:
    columns: Sequence[str]
    verbatim: frozenset[str] = frozenset()  # wanted as typed, even if they hold numbers
    keep_empty: bool = False  # a row of bare separators is a row
    whole: bool = False  # the blocks will be joined, so one large block will do


@dataclass(frozen=True)
class Raw:
    """An open file. Its String columns are still to be typed, unless it is `typed`."""

    names: tuple[str, ...]
    blocks: Callable[[Request], Iterator[Block]]
    unit: str = "line"
    target: str | None = None
    hints: Mapping[str, Hint] = field(default_factory=dict)  # what the file declares
    typed: bool = False
    rows: int | None = None
    parquet_files: tuple[Path, ...] = ()
    delimiter: str | None = None
    positional: bool = False  # the names were made up
    blank: frozenset[str] = frozenset()  # columns without a name, which are dropped if empty
    percent: frozenset[str] = frozenset()  # columns that store 0.12 and show it as 12%


def in_memory(frame: pl.DataFrame, places: Sequence[int]) -> Callable[[Request], Iterator[Block]]:
    return lambda request: iter([Block(pick(frame, request.columns), places)])


def pick(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """`select`, without its reading of names such as * as patterns."""
    return pl.DataFrame([frame.get_column(name) for name in names])


def text_frame(names: Sequence[str], rows: Sequence[Sequence[str | None]]) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    named = zip(names, columns, strict=True)
    return pl.DataFrame([pl.Series(n, [c or None for c in cells], pl.String) for n, cells in named])


def fault(name: str, line: int, problem: str, unit: str = "line") -> RareBoostError:
    return RareBoostError(f"{name}, {unit} {line:,}: {problem}")


def shown(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def gist(error: BaseException) -> str:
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
        places = [i + 1 for i, column in enumerate(names) if column == twice[0]]
        raise RareBoostError(
            f"{name} has duplicate column names: {listing(twice)} (the first in columns "
            f"{listing(places)}). Rename them, or give --no-header if that line is data."
        )
    if "" in names:
        raise RareBoostError(f"{name}: column {names.index('') + 1:,} has no name. Give it one.")
    if odd := [column for column in names if column.startswith("^") and column.endswith("$")]:
        raise RareBoostError(f"{name}: Polars takes the name {odd[0]!r} for a pattern. Rename it.")
    return tuple(names)


def long_cell(name: str, line: int) -> RareBoostError:
    return fault(
        name,
        line,
        f"a cell is over the limit of {MAX_CELL:,} characters. "
        "Close the quote if one is left open, or shorten the cell.",
    )


def stated_notations(options: Options) -> dict[Kind, Notation | None]:
    decimals: dict[str | None, Notation] = {".": "decimal point", ",": "decimal comma"}
    orders: dict[bool | None, Notation] = {True: "day first", False: "month first"}
    if options.decimal is not None and options.decimal not in decimals:
        raise RareBoostError(f"The decimal mark is {options.decimal!r}. Give '.' or ','.")
    return {"numeric": decimals.get(options.decimal), "date": orders.get(options.day_first)}


def note_empty_rows(name: str, places: Sequence[int], unit: str, kept: bool) -> None:
    if places:
        fate = "scored with every value missing" if kept else "skipped"
        warn(f"{name}: {counted(len(places), 'empty row')} {fate}, from {unit} {places[0]:,}.")
