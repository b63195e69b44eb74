"""Read a log's cells as plain Python values, from a table or quickly from one event.

Both give what `features/history/events.py` does. An unusual cell is read as a table of one row.
"""

import datetime as dt
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rareboost.errors import RareBoostError
from rareboost.features.date_parts import ordinary_moment
from rareboost.features.formulas import Instant
from rareboost.features.history.events import entity_key, ids_of, outcomes_of, ticks_of, units_of
from rareboost.features.history.statistics import MAX_TICKS, MAX_UNITS, scale_of
from rareboost.table.conform import conform, spelling_of
from rareboost.table.mismatches.check import ColumnCheck
from rareboost.table.schema import NUMBER, Column, Log
from rareboost.table.table import Table, as_table
from rareboost.table.target import Target
from rareboost.table.values import Floats, is_absent, label_text

Whole = int | str | None  # ticks or units, an ID's key, or missing
Cells = tuple[Any, ...]  # an event's ticks, and then a `Whole` for each column that history reads
Reader = Callable[[Any], Any]

_EPOCH, _MICROSECOND = dt.datetime(1970, 1, 1), dt.timedelta(microseconds=1)
_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})


def column_cells(column: Column, table: Table) -> NDArray[Any]:
    """An array whose `tolist` gives each row's `Whole`."""
    if column.kind == "categorical":
        ids = ids_of(column, table[column.name])
        keys = [_encodable(entity_key(column, label)) for label in ids.labels]
        return np.array([*keys, None], object)[ids.codes]
    if column.kind == "date":
        instants = Instant(column).instants(table)
        return np.ma.array(instants.view(np.int64), mask=np.isnat(instants))
    numbers = cast(Floats, conform(column, table[column.name]))
    return np.ma.array(units_of(column, numbers), mask=np.isnan(numbers))


def cell_reader(column: Column) -> Reader:
    def as_in_table(cell: Any) -> Any:
        if is_absent(cell):
            return None
        return column_cells(column, _one_row(column.name, cell)).tolist()[0]

    if column.kind == "categorical":
        return _id_reader(column, as_in_table)
    return (_date_reader if column.kind == "date" else _amount_reader)(column, as_in_table)


def time_reader(check: ColumnCheck) -> Reader:
    column = check.column
    scale, codes = scale_of(column), column.numeric_codes

    def as_in_table(cell: Any) -> int:
        ticks = int(ticks_of(column, _one_row(column.name, cell))[0])
        if column.kind == "date" and column.time_zone and not check.warned:
            check.one_cell(cell)  # it warns of a time that has lost its zone
        return ticks

    def read(cell: Any) -> int:
        number = _plain_number(column, cell)
        if number is None or number in codes or not abs(number * scale) < MAX_TICKS:
            return as_in_table(cell)
        return math.floor(number * scale + 0.5)

    return _date_reader(column, as_in_table) if column.kind == "date" else read


def outcome_reader(log: Log, target: Target) -> Reader:
    @lru_cache(256, typed=True)
    def as_in_table(cell: Any) -> int:
        return int(outcomes_of(_one_row(str(log.label), cell), log, target)[0])

    def read(cell: Any) -> int:
        try:
            return as_in_table(None if is_absent(cell) else cell)
        except TypeError:  # it cannot be hashed
            return as_in_table.__wrapped__(cell)

    return read


def _one_row(name: str, cell: Any) -> Table:
    if isinstance(cell, int) and cell.bit_length() > 1000:
        raise RareBoostError(f"The event's {name!r} is too large a number. Correct it.")
    return as_table({name: [cell]})


def _encodable(key: str) -> str:
    """Half of a surrogate pair could not be saved."""
    return key if key.isascii() else key.encode(errors="backslashreplace").decode()


def _id_reader(column: Column, as_in_table: Reader) -> Reader:
    absent = {"", *map(column.key, column.missing_codes)}

    @lru_cache(1 << 14, typed=True)
    def key_of(cell: Any) -> Any:
        if column.stored_as == "boolean":
            return as_in_table(cell)
        if type(cell) is not str:
            if type(cell) not in _NUMBERS or not abs(cell) < 1e300 or type(cell) is np.float32:
                return as_in_table(cell)
            cell = label_text(cell)
        label = spelling_of(column, cell)
        return None if column.key(label) in absent else _encodable(entity_key(column, label))

    def read(cell: Any) -> Any:
        try:
            return key_of(cell)
        except TypeError:  # it cannot be hashed
            return as_in_table(cell)

    return read


def _plain_number(column: Column, cell: Any) -> float | None:
    if type(cell) in _NUMBERS:
        return None if type(cell) is int and cell.bit_length() > 1000 else float(cell)
    plain = type(cell) is str and column.notation != "decimal comma" and cell.isascii()
    return float(cell) if plain and NUMBER.fullmatch(cell) else None


def _amount_reader(column: Column, as_in_table: Reader) -> Reader:
    scale, codes = scale_of(column), column.numeric_codes

    def read(cell: Any) -> Any:
        number = cell if type(cell) is float else _plain_number(column, cell)
        if number is None or number in codes or not abs(number * scale) < MAX_UNITS:
            return as_in_table(cell)
        return math.floor(number * scale + 0.5)

    return read


def _date_reader(column: Column, as_in_table: Reader) -> Reader:
    epoch = _EPOCH.replace(tzinfo=dt.UTC) if column.time_zone else _EPOCH
    since = dt.datetime.__sub__  # a pandas Timestamp's own subtraction is slow

    def read(cell: Any) -> Any:
        at = cell if type(cell) is dt.datetime else ordinary_moment(cell)
        if at is None or (at.tzinfo is None) != (epoch.tzinfo is None):
            return as_in_table(cell)
        return since(at, epoch) // _MICROSECOND

    return as_in_table if column.date_codes else read
