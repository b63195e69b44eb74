"""What ARFF, KEEL and C4.5 share: columns that a header declares, and rows checked against it."""

import datetime as dt
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from rareboost.errors import listing
from rareboost.files.numbers import narrowed
from rareboost.files.raw import (
    MAX_CELL,
    Raw,
    check_names,
    fault,
    in_memory,
    long_cell,
    shown,
    text_frame,
)
from rareboost.runtime.text import counted
from rareboost.table.table import Hint, Kind

_WHOLE = re.compile("0|-?[1-9][0-9]{0,14}")


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Kind | None  # None is a string, whose use is left to be judged
    labels: tuple[str, ...] = ()  # none, if any label is allowed
    form: str = ""  # of a date, for strptime


def declared_table(
    name: str,
    attributes: Sequence[Attribute],
    rows: Iterable[tuple[int, Sequence[str | None]]],
    target: str | None,
) -> Raw:
    names = check_names(name, [attribute.name for attribute in attributes])
    frames, waiting, places = [], [], []
    for line, row in rows:
        if len(row) != len(names):
            raise fault(
                name,
                line,
                f"the row has {counted(len(row), 'cell')}, but {len(names):,} are declared. "
                "Mend or remove it; a truncated file ends so.",
            )
        if max(map(len, filter(None, row)), default=0) > MAX_CELL:
            raise long_cell(name, line)
        waiting.append(row)
        places.append(line)
        if len(waiting) == 5_000:
            frames.append(text_frame(names, waiting))
            waiting = []
    text = pl.concat([*frames, text_frame(names, waiting)])
    frame = pl.DataFrame([_typed(a, text[a.name], name, places) for a in attributes])
    hints = {
        a.name: Hint(a.kind, numbered=bool(a.labels) and all(map(_WHOLE.fullmatch, a.labels)))
        for a in attributes
        if a.kind in ("categorical", "text")
    }
    return Raw(names, in_memory(frame, places), target=target, hints=hints, typed=True)


def _typed(attribute: Attribute, cells: pl.Series, name: str, places: Sequence[int]) -> pl.Series:
    if attribute.kind == "numeric":
        values, what = cells.cast(pl.Float64, strict=False), "a number"
    elif attribute.kind == "date":
        values, what = _dates(cells, attribute.form), "a date in the declared form"
    elif attribute.labels:
        allowed = {*attribute.labels, None}
        if allowed.issuperset(listed := cells.to_list()):
            return cells
        values = pl.Series([cell if cell in allowed else None for cell in listed], dtype=pl.String)
        what = f"one of the declared labels ({listing(attribute.labels)})"
    else:
        return cells
    if values.null_count() > cells.null_count():
        row = (values.is_null() & cells.is_not_null()).arg_true()[0]
        raise fault(
            name,
            places[row],
            f"column {attribute.name!r} holds {shown(cells[row])}, which is not {what}. "
            "Correct the cell or the declaration, or write ? for a missing value.",
        )
    return narrowed(values)


def _dates(cells: pl.Series, form: str) -> pl.Series:
    def parsed(cell: str | None) -> dt.datetime | None:
        try:
            moment = dt.datetime.strptime(cell or "", form)
            return moment.astimezone(dt.UTC) if moment.tzinfo else moment
        except (ValueError, OverflowError):
            return None

    zone = "UTC" if "%z" in form else None
    return pl.Series(cells.name, [cell and parsed(cell) for cell in cells], pl.Datetime("us", zone))
