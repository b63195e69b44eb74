"""Read a log's rows as whole numbers: ticks, entities' codes, amounts in units, and labels."""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, cast

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rareboost.errors import RareBoostError
from rareboost.features.formulas import Instant
from rareboost.features.history.statistics import MAX_TICKS, MAX_UNITS, scale_of
from rareboost.table.conform import conform, labels_of
from rareboost.table.schema import Column, Log, Schema
from rareboost.table.table import Table
from rareboost.table.target import Target, unlabelled
from rareboost.table.values import Bools, Categories, Dates, Floats, Ints, Values, is_missing

UNKNOWN, COMMON, RARE = -1, 0, 1
_WHOLE = re.compile(r"(-?[0-9]+)\.0")


def ticks_of(column: Column, table: Table) -> Ints:
    if column.kind == "date":
        instants = Instant(column).instants(table)
        absent, ticks = np.isnat(instants), instants.view(np.int64)
    else:
        numbers = cast(Floats, conform(column, table[column.name])) * scale_of(column)
        absent, ticks = np.isnan(numbers), np.floor(numbers + 0.5)
    if (bad := absent | (np.abs(ticks) >= MAX_TICKS)).any():
        row = int(bad.argmax())
        raise RareBoostError(
            f"The time in row {row + 1:,} of {column.name!r} is "
            + ("missing. Fill it in, or remove the row." if absent[row] else _TOO_LARGE)
        )
    return ticks.astype(np.int64, copy=False)


_TOO_LARGE = "far beyond those of training. Give the times in the same unit."


def units_of(column: Column, numbers: Floats) -> Ints:
    """0 where a number is missing."""
    with np.errstate(over="ignore"):
        scaled = np.floor((numbers * scale_of(column)).clip(-MAX_UNITS, MAX_UNITS) + 0.5)
    return np.where(np.isnan(scaled), 0, scaled).astype(np.int64)


def entity_key(column: Column, label: str) -> str:
    """The form in which IDs are compared: as labels are, and with 7.0 the same as 7."""
    key = column.key(label)
    return key[:-2] if key.endswith(".0") and _WHOLE.fullmatch(key) else key


def ids_of(column: Column, values: Values) -> Categories:
    """A column of IDs as labels, also if it came as numbers and was trained on as text."""
    values = labels_of(values) if isinstance(values, np.ndarray) else values
    return cast(Categories, conform(column, values))


def outcomes_of(table: Table, log: Log, target: Target) -> NDArray[np.int8]:
    outcomes = np.full(table.n_rows, UNKNOWN, np.int8)
    if log.label in table.names:
        values = table[log.label]
        if (known := ~unlabelled(values)).any():
            outcomes[known] = target.is_rare(values[known])
    return outcomes


class Events:
    """The rows of some tables, one table after another. Each column is read when first needed."""

    def __init__(self, schema: Schema, target: Target, tables: Sequence[Table]) -> None:
        self.schema, self.log, self.target = schema, cast(Log, schema.log), target
        self.tables = [table for table in tables if table.n_rows] or tables[-1:]
        time = schema.by_name[self.log.time]
        self.ticks = np.concatenate([ticks_of(time, table) for table in self.tables])
        self.codes, self.amounts = cache(self._codes), cache(self._amounts)

    @cached_property
    def outcomes(self) -> NDArray[np.int8]:
        return np.concatenate([outcomes_of(t, self.log, self.target) for t in self.tables])

    def _amounts(self, name: str) -> tuple[Ints, Bools]:
        """The units, and where there are any."""
        column = self.schema.by_name[name]
        numbers = np.concatenate([cast(Floats, conform(column, t[name])) for t in self.tables])
        return units_of(column, numbers), ~np.isnan(numbers)

    def _codes(self, name: str) -> NDArray[Any]:
        """Equal where the cells are, below the number of rows, and -1 where they are missing."""
        column = self.schema.by_name[name]
        if column.kind == "text":
            column = replace(column, kind="categorical")
        parts: list[Any] = [table.stored(name) for table in self.tables]
        # As stored, integers too long for a float could merge. As read, they are labels.
        for k, table in enumerate(self.tables):
            parts[k] = parts[k] if isinstance(parts[k], Categories) else table[name]
        is_text = any(isinstance(part, Categories) for part in parts)
        if column.kind == "categorical" and is_text:
            numbers: dict[str, int] = {}
            for k, part in enumerate(parts):
                ids = ids_of(column, part)
                keys = (entity_key(column, label) for label in ids.labels)
                codes = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int32)
                parts[k] = ids.lookup(codes, np.int32(-1))
            return dense(np.concatenate(parts))
        column = replace(column, kind="numeric") if column.kind == "categorical" else column
        values = [conform(column, table[name]) for table in self.tables]
        absent = np.concatenate([is_missing(part) for part in values])
        cells = [part.ticks.view(np.int64) if isinstance(part, Dates) else part for part in values]
        return _numbered(np.concatenate(cast(list[Floats], cells)), absent)

    def groups(self, names: Sequence[str]) -> NDArray[Any]:
        """Codes that are equal where all these columns are, and -1 where any is missing."""
        group = self.codes(names[0])
        for codes in map(self.codes, names[1:]):
            pairs = group * np.int64(codes.max(initial=0) + 1) + codes
            group = dense(np.where((group < 0) | (codes < 0), -1, pairs))
        return group


def dense(codes: NDArray[Any]) -> NDArray[Any]:
    """The same codes, renumbered if any is above their count."""
    if codes.max(initial=-1) < len(codes):
        return codes.astype(np.int32, copy=False)
    distinct, numbers = np.unique(codes, return_inverse=True)
    return np.asarray(numbers - (distinct[0] < 0), np.int32)


def _numbered(cells: NDArray[Any], absent: Bools) -> NDArray[Any]:
    present = cells[~absent] if absent.any() else cells
    codes = np.full(len(cells), -1, np.int32)
    with np.errstate(invalid="ignore"):
        # Most IDs are numbered closely, and then need no sorting.
        close = (
            len(present) and np.ptp(present) < len(cells) and (np.rint(present) == present).all()
        )
    codes[~absent] = present - present.min() if close else np.unique(present, False, True)[1]
    return codes
