"""Read values as the kind of column that the schema names. `sql/features.py` mirrors this."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rareboost.errors import RareBoostError
from rareboost.table.markers import TRUTHS
from rareboost.table.schema import ISO_DATE, NUMBER, Column
from rareboost.table.values import (
    Categories,
    Dates,
    Floats,
    Values,
    as_values,
    is_missing,
    label_text,
)

if TYPE_CHECKING:
    from rareboost.table.text.text_column import TextColumn


def conform(column: Column, values: Values) -> Values:
    """The values as the column's kind, with its missing codes made missing."""
    if column.kind == "numeric":
        return _numbers(column, values)
    return _dates(column, values) if column.kind == "date" else _categories(column, values)


def parsed(column: Column, values: Categories) -> Floats | Dates:
    """Text as the numbers or dates that it spells. Each distinct cell is parsed once."""
    absent, key = {"", *map(column.key, column.missing_codes)}, column.key
    used = [
        i for i in np.flatnonzero(values.counts()).tolist() if key(values.labels[i]) not in absent
    ]
    labels, position = [values.labels[i].strip(" ") for i in used], np.full(len(values.labels), -1)
    position[used] = np.arange(len(used))
    rows = values.lookup(position, -1)
    with suppress(ValueError):  # the plainest forms need no Polars
        if column.kind == "numeric" and column.notation != "decimal comma":
            return np.array([*labels, "nan"], np.float64).take(rows)
        if column.kind == "date" and all(map(ISO_DATE.fullmatch, labels)):
            return Dates(np.array([*labels, "NaT"], "datetime64[us]")[rows])
    cells = text_cells(column, values)
    if (row := cells.first_unreadable(column.kind)) is not None:
        raise wrong_kind(column, values, row)
    return cells.values(column.kind, cells.notation(column.kind) or column.notation, "Correct it.")


def text_cells(column: Column, values: Categories) -> "TextColumn":
    from rareboost.table.text.text_column import TextColumn  # it loads Polars

    return TextColumn.of_categories(column, values)


def as_times(column: Any) -> Values:
    """Rows' times as dates or numbers, also if text spells them. Other text stays as labels."""
    values = as_values(column, "times")
    if not isinstance(values, Categories):
        return values
    for kind in ("date", "numeric"):
        with suppress(RareBoostError):
            return parsed(Column("times", kind), values)
    return conform(Column("times", "categorical"), values)


def labels_of(numbers: NDArray[Any]) -> Categories:
    distinct, codes = np.unique(numbers, return_inverse=True)
    labels = tuple(map(label_text, distinct[~np.isnan(distinct)].tolist()))
    return Categories(np.where(np.isnan(numbers), -1, codes).astype(np.int32), labels)


def wrong_kind(column: Column, values: Values, row: int) -> RareBoostError:
    if isinstance(values, Categories):
        found = f"the text {values.labels[values.codes[row]]!r}"
    else:
        found = "a date" if isinstance(values, Dates) else f"the number {values[row]:g}"
    return RareBoostError(
        f"Column {column.name!r} should be {column.kind}, but row {row + 1:,} holds {found}. "
        "Correct it, or leave the cell empty if the value is unknown."
    )


def spelling_of(column: Column, label: str) -> str:
    """Where labels are numbers, 07 and 7.0 are spelled 7. A float would round a long one."""
    if column.stored_as != "number" or not NUMBER.fullmatch(text := label.strip(" ")):
        return label
    return str(int(text)) if text.isdecimal() and len(text) < 100 else label_text(float(text))


def _merge_spellings(column: Column, values: Categories) -> Categories:
    """One label for each key, spelled as it most often is, in declared order or by key."""
    labels = values.labels
    if column.stored_as == "number":
        labels = tuple(spelling_of(column, label) for label in labels)
    keys = [column.key(label) for label in labels]
    absent = {"", *map(column.key, column.missing_codes)}
    counts = values.counts().tolist() if len(set(keys)) < len(keys) else [0] * len(keys)
    spelling = {column.key(label): label.strip(" ") for label in column.order}
    for key, _, label in sorted(zip(keys, (-n for n in counts), labels, strict=True)):
        spelling.setdefault(key, label.strip(" "))
    spelling = {key: label for key, label in spelling.items() if key not in absent}
    position = {key: i for i, key in enumerate(spelling)}
    return values.recoded([position.get(key, -1) for key in keys], tuple(spelling.values()))


def _require_all_missing(column: Column, values: Values) -> None:
    if not (missing := is_missing(values)).all():
        raise wrong_kind(column, values, int(missing.argmin()))


def _numbers(column: Column, values: Values) -> Floats:
    if isinstance(values, Categories):
        values = parsed(column, values)
    if not isinstance(values, np.ndarray):
        _require_all_missing(column, values)
        return np.full(len(values), np.nan)
    if codes := column.numeric_codes:
        return np.where(np.isin(values, codes), np.nan, values)
    return np.asarray(values)


def _categories(column: Column, values: Values) -> Categories:
    if isinstance(values, np.ndarray) and column.stored_as != "text":
        values = labels_of(values)
    if not isinstance(values, Categories):
        _require_all_missing(column, values)
        return Categories(np.full(len(values), -1, np.int32), ())
    values = _merge_spellings(column, values)
    if column.stored_as == "boolean":
        recodes = [int(TRUTHS.get(label.lower(), -1)) for label in values.labels]
        if -1 in recodes and (neither := values.lookup(np.less(recodes, 0), False)).any():
            raise wrong_kind(column, values, int(neither.argmax()))
        return replace(values.recoded(recodes, ("false", "true")), stored_as="boolean")
    return values


def _dates(column: Column, values: Values) -> Dates:
    if isinstance(values, Categories):
        values = parsed(column, values)
    if not isinstance(values, Dates):
        _require_all_missing(column, values)
        return Dates(np.full(len(values), "NaT", "datetime64[us]"))
    if values.time_zone and not column.time_zone:
        raise RareBoostError(
            f"Column {column.name!r} has the time zone {values.time_zone}, but had none in "
            "training. Convert it to the training clock and remove the zone."
        )
    if codes := column.date_codes:
        coded = np.isin(values.ticks, np.array(codes, "datetime64[us]"))
        return replace(values, ticks=np.where(coded, np.datetime64("NaT"), values.ticks))
    return values
