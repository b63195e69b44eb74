"""Give each ID a 64-bit key that is the same in any table, so that no lookup need be shared.

A whole number is its own key. Other IDs are hashed, and two collide once in 10**19 pairs.
"""

import re
import string
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rareboost.table.conform import conform, labels_of, spelling_of
from rareboost.table.schema import NUMBER, Column
from rareboost.table.table import Table
from rareboost.table.values import Categories, Floats, Ints, is_from

NO_ID = -(2**63)
POINT_ZERO = re.compile(r"^(-?[0-9]+)\.0$")
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def id_keys(column: Column, table: Table) -> Ints:
    """Equal where `entity_key` is, and NO_ID where the cell is missing."""
    raw, plain = table.raw(column.name), column.stored_as != "boolean"
    if plain and is_from("polars", "Series", raw):
        import polars as pl

        if raw.dtype in (pl.String, pl.Categorical, pl.Enum):
            return _of_text(column, raw.cast(pl.String))
        if raw.dtype in (pl.Int64, pl.Int32, pl.UInt32):
            return _of_integers(column, raw.cast(pl.Int64).fill_null(NO_ID).to_numpy())
    unmasked = type(raw) is np.ndarray or is_from("pandas", "Series", raw)
    if plain and unmasked and isinstance(raw.dtype, np.dtype) and raw.dtype.kind == "i":
        return _of_integers(column, np.asarray(raw, np.int64))
    values = table[column.name]
    if isinstance(values, np.ndarray):
        if plain:
            return _of_floats(column, values)
        values = labels_of(values)
    if not (plain and isinstance(values, Categories)):
        values = cast(Categories, conform(column, values))
    return values.lookup(_of_labels(column, values.labels), NO_ID)


def _of_integers(column: Column, numbers: Ints) -> Ints:
    codes = [int(code) for code in column.numeric_codes if code.is_integer() and abs(code) < 2**63]
    return np.where(np.isin(numbers, codes), NO_ID, numbers) if codes else numbers


def _of_floats(column: Column, numbers: Floats) -> Ints:
    whole = (np.abs(numbers) < 2.0**63) & (np.rint(numbers) == numbers)
    keys = np.where(whole, numbers, NO_ID).astype(np.int64)
    if (other := ~whole & ~np.isnan(numbers)).any():
        ids = labels_of(numbers[other])
        keys[other] = _of_labels(column, ids.labels)[ids.codes]
    return _of_integers(column, keys)


def _of_labels(column: Column, labels: Sequence[str]) -> Ints:
    import polars as pl

    storable = [t if t.isascii() else t.encode(errors="backslashreplace").decode() for t in labels]
    return _of_text(column, pl.Series(storable, dtype=pl.String))


def _of_text(column: Column, cells: Any) -> Ints:
    """The steps of `conform` and `entity_key`, without a Python loop over millions of IDs."""
    import polars as pl

    cells = cells.alias("id").str.strip_chars(" ")
    if column.stored_as == "number":
        odd = cells.filter(_integers(cells).is_null()).unique()
        spelled = odd.filter(odd.str.contains(f"^(?:{NUMBER.pattern})$")).to_list()
        if numbers := {text: spelling_of(column, text) for text in spelled}:
            cells = cells.replace(numbers)
    if not column.case_sensitive:
        if cells.str.len_bytes().sum() == cells.str.len_chars().sum():
            cells = cells.str.to_lowercase()
        else:
            cells = cells.str.replace_many([*string.ascii_uppercase], [*string.ascii_lowercase])
    absent = cells.is_in(["", *map(column.key, column.missing_codes)]).fill_null(True)
    if cells.str.ends_with(".0").any():
        cells = cells.str.replace(POINT_ZERO.pattern, "$1")
    keys = pl.select(pl.coalesce(_integers(cells), cells.hash().reinterpret(signed=True)))
    return np.where(absent.to_numpy(), NO_ID, keys.to_series().to_numpy())


def _integers(cells: Any) -> Any:
    """The numbers that cells spell in the plainest way: 7, but not 07 or +7."""
    import polars as pl

    numbers = cells.cast(pl.Int64, strict=False)
    return pl.select(pl.when(numbers.cast(pl.String) == cells).then(numbers)).to_series()


def mixed(keys: NDArray[Any]) -> NDArray[np.uint64]:
    """A hash of 64-bit values, in which every bit depends on all of theirs."""
    hashes = keys.view(np.uint64) * _GOLDEN
    hashes ^= hashes >> np.uint64(32)
    hashes *= _GOLDEN
    hashes ^= hashes >> np.uint64(29)
    return hashes


class KeyFilter:
    """Passes the keys that it was given, and about one in twenty of the others."""

    def __init__(self, keys: Ints) -> None:
        self.shift = np.uint64(60 - len(keys).bit_length())
        self.slots = np.zeros(1 << 64 - int(self.shift), bool)
        self.slots[self._slot(keys)] = True

    def _slot(self, keys: Ints) -> Ints:
        return ((keys.view(np.uint64) * _GOLDEN) >> self.shift).view(np.int64)

    def passes(self, keys: Ints) -> NDArray[np.bool_]:
        return self.slots[self._slot(keys)]
