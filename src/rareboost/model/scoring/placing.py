"""Where each row lies on a feature's line, for the kernels.

`feature_values` says what a cell means. Converting whole columns with it takes longer than
scoring them, so plain numbers are left as they are stored, and text is read once for each label.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rareboost.errors import RareBoostError
from rareboost.features.feature import Feature, feature_values
from rareboost.model.scoring.cuts import Line
from rareboost.runtime.jit import kernel
from rareboost.table.schema import Schema
from rareboost.table.table import Table, as_table
from rareboost.table.values import Categories, Floats, Rows, is_from

Placer = Callable[[slice, Floats], object]  # writes the places of some rows, NaN where missing
_MOST_LABELS = 1 << 12
_SLOTS = 4 * _MOST_LABELS


def placer(feature: Feature, line: Line, schema: Schema, table: Table) -> Placer:
    column, stored = schema.by_name[feature.column], table.raw(feature.column)
    plain = column.kind == "numeric" and not column.missing_codes
    if plain and (numbers := _numbers(stored)) is not None:
        return _copying(numbers)
    if table.n_rows > _MOST_LABELS and _is_polars_text(stored):
        # Labels are told apart by their hashes. Two of them share one in 10**19 pairs.
        codes = np.empty(table.n_rows, np.int32)
        firsts = _factorize(stored.hash().to_numpy(), codes)
        if len(firsts) < _MOST_LABELS:
            distinct = as_table({column.name: stored.gather(firsts).to_list()})
            with suppress(RareBoostError):  # the whole column gives an error that names the row
                values = feature_values(feature, schema, distinct)
                if isinstance(values, Categories):
                    values = _places(values, line)[values.codes]
                return _looking_up(values, codes)
    values = feature_values(feature, schema, table)
    if isinstance(values, Categories):
        return _looking_up(_places(values, line), values.codes)
    return _copying(values)


def _places(values: Categories, line: Line) -> Floats:
    return np.array([*map(line.place, values.labels), np.nan])


def _copying(numbers: NDArray[Any]) -> Placer:
    return lambda rows, into: np.copyto(into, numbers[rows])


def _looking_up(places: Floats, codes: NDArray[np.int32]) -> Placer:
    return lambda rows, into: _look_up(places, codes[rows], into)


def _numbers(stored: Any) -> NDArray[Any] | None:
    """The column in its own width, if it holds plain numbers."""
    if is_from("polars", "Series", stored):
        if stored.dtype.is_float() and stored.has_nulls():
            stored = stored.fill_null(np.nan)  # faster than leaving it to `to_numpy`
        if stored.dtype.is_float() or stored.dtype.is_integer():
            stored = stored.to_numpy()
    elif is_from("pandas", "Series", stored) and isinstance(stored.dtype, np.dtype):
        stored = stored.to_numpy()
    return stored if type(stored) is np.ndarray and stored.dtype.kind in "fiu" else None


def _is_polars_text(stored: Any) -> bool:
    if not is_from("polars", "Series", stored):
        return False
    import polars as pl

    return stored.dtype in (pl.String, pl.Categorical, pl.Enum)


@kernel
def _look_up(places: Floats, codes: NDArray[np.int32], into: Floats) -> None:
    for row in range(len(codes)):
        into[row] = places[codes[row]]


@kernel
def _factorize(hashes: NDArray[np.uint64], codes: NDArray[np.int32]) -> Rows:
    """Number the hashes into `codes`, and return each one's first row. Stops at the most labels."""
    code_at, last = np.full(_SLOTS, -1, np.int32), np.uint64(_SLOTS - 1)
    known, firsts = np.empty(_MOST_LABELS, np.uint64), np.empty(_MOST_LABELS, np.int64)
    count = 0
    for row in range(len(hashes)):
        slot = hashes[row] & last
        while code_at[slot] >= 0 and known[np.uint32(code_at[slot])] != hashes[row]:
            slot = (slot + np.uint64(1)) & last
        if code_at[slot] < 0:
            code_at[slot], known[count], firsts[count] = count, hashes[row], row
            count += 1
            if count == _MOST_LABELS:
                break
        codes[row] = code_at[slot]
    return firsts[:count]
