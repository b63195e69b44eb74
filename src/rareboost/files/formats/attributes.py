"""Check and type rows by the attributes that an ARFF, KEEL or C4.5 header declares."""

import datetime as dt
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from rareboost.errors import excerpt, listing
from rareboost.files.limits import MAX_CELL, check_names, line_error, long_cell_error
from rareboost.files.raw_table import RawTable, one_batch, text_frame
from rareboost.runtime.text import counted
from rareboost.table.table import Hint, Kind
from rareboost.table.text.numbers import downcast

_INTEGER = re.compile("0|-?[1-9][0-9]{0,14}")


class Attribute(NamedTuple):
    name: str
    kind: Kind | None  # None is a string, whose kind is inferred later
    labels: tuple[str, ...] = ()  # none, if any label is allowed
    date_format: str = ""  # for strptime; a numeric attribute that has one is a time of day
    ordered: bool = False


def declared_table(
    name: str,
    attributes: Sequence[Attribute],
    rows: Iterable[tuple[int, Sequence[str | None]]],
    target: str | None,
    ignored: Collection[str] = (),
    roles: Collection[str] = (),
) -> RawTable:
    """No rule may use the `ignored` columns, nor those with other `roles`, such as weights."""
    names = check_names(name, [attribute.name for attribute in attributes])
    lines: list[int] = []

    def checked() -> Iterator[Sequence[str | None]]:
        for line, row in rows:
            if len(row) != len(names):
                cells = f"the row has {counted(len(row), 'cell')}, but {len(names):,} are declared."
                remedy = "Mend or remove it; a truncated file ends so."
                raise line_error(name, line, f"{cells} {remedy}")
            if max(map(len, filter(None, row)), default=0) > MAX_CELL:
                raise long_cell_error(name, line)
            lines.append(line)
            yield row

    text = text_frame(names, checked())
    frame = pl.DataFrame([_typed(a, text[a.name], name, lines) for a in attributes])
    hints = {
        a.name: Hint(a.kind, numbered=bool(a.labels) and all(map(_INTEGER.fullmatch, a.labels)))
        for a in attributes
        if a.kind == "categorical"
    }
    hints |= {n: Hint("text") for n in (*ignored, *roles) if n != target}
    unused = frozenset(ignored).difference(roles, [target])
    batches = one_batch(frame, lines)
    return RawTable(names, batches, target=target, hints=hints, typed=True, ignored=unused)


def _typed(attribute: Attribute, cells: pl.Series, name: str, lines: Sequence[int]) -> pl.Series:
    if attribute.kind == "numeric" and attribute.date_format:
        since_midnight = _dates(cells, attribute.date_format) - dt.datetime(1900, 1, 1)
        values, expected = since_midnight.dt.total_seconds(), "a time such as 13:05:00"
    elif attribute.kind == "numeric":
        values, expected = cells.cast(pl.Float64, strict=False), "a number"
    elif attribute.kind == "date":
        values, expected = _dates(cells, attribute.date_format), "a date in the declared form"
    elif attribute.labels:
        allowed = {*attribute.labels, None}
        if allowed.issuperset(listed := cells.to_list()):
            ordered = pl.Enum(list(dict.fromkeys(attribute.labels))) if attribute.ordered else None
            return cells.cast(ordered) if ordered else cells
        values = pl.Series([cell if cell in allowed else None for cell in listed], dtype=pl.String)
        expected = f"one of the declared labels ({listing(attribute.labels)})"
    else:
        return cells
    if values.null_count() > cells.null_count():
        row = (values.is_null() & cells.is_not_null()).arg_true()[0]
        problem = f"column {attribute.name!r} holds {excerpt(cells[row])}, which is not {expected}."
        remedy = "Correct the cell or the declaration, or write ? for a missing value."
        raise line_error(name, lines[row], f"{problem} {remedy}")
    return downcast(values)


def _dates(cells: pl.Series, date_format: str) -> pl.Series:
    def parsed(cell: str | None) -> dt.datetime | None:
        try:
            value = dt.datetime.strptime(cell or "", date_format)
            return value.astimezone(dt.UTC) if value.tzinfo else value
        except (ValueError, OverflowError):
            return None

    zone = "UTC" if "%z" in date_format else None
    return pl.Series(cells.name, [cell and parsed(cell) for cell in cells], pl.Datetime("us", zone))
