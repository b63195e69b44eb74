"""Numbers, categories and dates, and the conversion of any library's column to one of them."""

import datetime as dt
import sys
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal, cast
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from rareboost.errors import RareBoostError

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Storage = Literal["text", "boolean", "number", "duration"]
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_NOT_NUMBERS: tuple[type, ...] = (bool, np.timedelta64)
EXACT_INTEGERS = 2**53  # above this, a float merges neighbouring integers


@dataclass(frozen=True)
class Categories:
    """Each row's position in `labels`, or -1 where it is missing."""

    codes: NDArray[np.int32]
    labels: tuple[str, ...]
    stored_as: Storage = "text"
    declared: bool = False  # its type says that these are labels, whatever they spell
    ordered: bool = False  # its type says that `labels` are in order

    def __getitem__(self, rows: Any) -> "Categories":
        return replace(self, codes=self.codes[rows])

    def __len__(self) -> int:
        return len(self.codes)

    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:]

    def lookup(self, per_label: Any, missing: Any) -> NDArray[Any]:
        """Each row's entry of `per_label`."""
        return np.append(per_label, missing).take(self.codes)

    def recoded(self, codes: list[int], labels: tuple[str, ...]) -> "Categories":
        """With other labels. `codes` has each old label's position among them, or -1."""
        if codes == list(range(len(codes))):
            return replace(self, labels=labels)
        new_codes = self.lookup(np.array(codes, np.int32), np.int32(-1))
        return replace(self, codes=new_codes, labels=labels)


@dataclass(frozen=True)
class Dates:
    """Instants in UTC if there is a time zone, else readings of a wall clock. NaT is missing."""

    ticks: NDArray[np.datetime64]
    time_zone: str | None = None

    def __getitem__(self, rows: Any) -> "Dates":
        return replace(self, ticks=self.ticks[rows])

    def __len__(self) -> int:
        return len(self.ticks)

    def wall_clock(self, time_zone: str | None) -> NDArray[np.datetime64]:
        """What a clock in the zone showed. Dates without a zone are taken to show that already."""
        if self.time_zone is None or time_zone in (None, "UTC"):
            return self.ticks
        # Offsets change only on the quarter hour, so few need looking up.
        seconds = self.ticks.astype("datetime64[s]").astype(np.int64).clip(-6e10, 25e10)
        quarters, index = np.unique(seconds // 900, return_inverse=True)
        zone, epoch = ZoneInfo(str(time_zone)), dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
        moments = (epoch + dt.timedelta(minutes=15 * int(quarter)) for quarter in quarters)
        offsets = np.array([m.astimezone(zone).utcoffset() for m in moments], "timedelta64[us]")
        return np.asarray(self.ticks + offsets[index])


class Seconds(np.ndarray[Any, np.dtype[np.float64]]):
    """Numbers that were given as durations."""


# Numbers are float64, with NaN where missing.
Values = Floats | Categories | Dates


def is_missing(values: Values) -> Bools:
    if isinstance(values, Categories):
        return values.codes < 0
    return np.isnat(values.ticks) if isinstance(values, Dates) else np.isnan(values)


def as_bytes(values: Values) -> bytes:
    """The column's content, for hashing."""
    if isinstance(values, Categories):
        return "\0".join(values.labels).encode(errors="replace") + values.codes.tobytes()
    return (values.ticks if isinstance(values, Dates) else values).tobytes()


def label_text(value: object) -> str:
    """One spelling for a value however it is stored: 3, 3.0 and "3" are one label."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def is_absent(value: object) -> bool:
    """Whether one cell is None, NaN, NaT or pandas' NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:
        return True
    except ValueError:  # an array in a cell
        return False


def is_from(library: str, kind: str, thing: object) -> bool:
    """isinstance for a library that need not be imported, or even installed."""
    return library in sys.modules and isinstance(thing, getattr(sys.modules[library], kind))


def as_values(column: Any, name: str) -> Values:
    """Integers too long for a float become labels, so that none merges with another."""
    if type(column) is np.ndarray:
        return _from_numpy(column, name)
    if isinstance(column, (Categories, Dates, Seconds)):
        return column
    if is_from("pandas.api.extensions", "ExtensionArray", column):
        column = sys.modules["pandas"].Series(column)
    if is_from("pandas", "Series", column) or is_from("pandas", "Index", column):
        return _from_pandas(column, name)
    if is_from("polars", "Series", column):
        return _from_polars(column, name)
    if hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_c_array__"):
        import polars as pl

        return _from_polars(pl.Series(column), name)
    if np.ma.isMaskedArray(column):
        column = column.tolist()
    listed = isinstance(column, list | tuple)
    return _from_numpy(np.fromiter(column, object) if listed else np.asarray(column), name)


def _unusable(name: str, what: object) -> RareBoostError:
    return RareBoostError(
        f"Column {name!r} holds {what}, which cannot be used. "
        "Drop it, or turn it into numbers, text or dates."
    )


def _too_long(*extremes: Any) -> bool:
    return any(abs(int(end)) > EXACT_INTEGERS for end in extremes if not is_absent(end))


def _from_numpy(array: NDArray[Any], name: str) -> Values:
    match array.dtype.kind:
        case "i" | "u" if len(array) and _too_long(array.min(), array.max()):
            distinct, codes = np.unique(array, return_inverse=True)
            return Categories(codes.astype(np.int32), tuple(map(str, distinct.tolist())), "number")
        case "f" | "i" | "u":
            return np.ascontiguousarray(array, dtype=np.float64)
        case "b":
            return Categories(array.astype(np.int32), ("false", "true"), "boolean")
        case "M":
            return Dates(array.astype("datetime64[us]"))
        case "m":
            return np.asarray(array / np.timedelta64(1, "s"), dtype=np.float64).view(Seconds)
        case "c":
            raise RareBoostError(f"Complex data not supported: drop column {name!r}.")
    return _from_objects(array.tolist(), name)


def _from_objects(cells: list[Any], name: str) -> Values:
    cells = [None if is_absent(cell) else cell for cell in cells]
    types = {type(cell) for cell in cells} - {type(None)}
    if numeric := all(issubclass(t, Real | Decimal) and t not in _NOT_NUMBERS for t in types):
        numbers = np.array(cells, dtype=np.float64)
        long = np.flatnonzero(np.abs(numbers) >= EXACT_INTEGERS)
        if not any(isinstance(cells[i], Integral | Decimal) for i in long):
            return numbers
    if all(issubclass(t, dt.timedelta) for t in types):
        seconds = [cell if cell is None else cell.total_seconds() for cell in cells]
        return np.array(seconds, np.float64).view(Seconds)
    if all(issubclass(t, np.timedelta64) for t in types):
        return _from_numpy(np.array(cells, "timedelta64[us]"), name)
    if all(issubclass(t, dt.date | np.datetime64) for t in types):
        return _from_datetimes(cells, name)
    if nested := [t for t in types if issubclass(t, list | tuple | np.ndarray)]:
        raise _unusable(name, f"values of type {nested[0].__name__}")
    known: dict[str, int] = {}
    codes = [-1 if c is None else known.setdefault(label_text(c), len(known)) for c in cells]
    stored_as: Storage = "number" if numeric else "boolean" if types <= {bool, np.bool_} else "text"
    return Categories(np.array(codes, dtype=np.int32), tuple(known), stored_as)


def _from_datetimes(cells: list[Any], name: str) -> Dates:
    zones = [getattr(cell, "tzinfo", None) for cell in cells if cell is not None]
    if not any(zones):
        return Dates(np.array(cells, dtype="datetime64[us]"))
    if not all(zones):
        raise _unusable(name, "dates both with and without a time zone")
    utc = [cell and cell.astimezone(dt.UTC).replace(tzinfo=None) for cell in cells]
    named = {_zone_name(zone) for zone in set(zones)}
    return Dates(np.array(utc, dtype="datetime64[us]"), named.pop() if len(named) == 1 else "UTC")


def _zone_name(zone: Any) -> str:
    """The IANA name. A bare offset has none, and is read in UTC."""
    return str(getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC")


def _from_pandas(series: Any, name: str) -> Values:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(series.to_numpy(), name)
    if dtype.kind == "f" or (dtype.kind in "iu" and not _too_long(series.min(), series.max())):
        return np.ascontiguousarray(series.to_numpy(np.float64, na_value=np.nan))
    if zone := getattr(dtype, "tz", None):
        return Dates(series.to_numpy("datetime64[us]"), _zone_name(zone))
    if dtype.name == "category":
        codes, distinct = series.array.codes, dtype.categories
    else:
        try:
            codes, distinct = series.factorize()
        except (TypeError, NotImplementedError):  # cells that cannot be hashed
            return _from_objects(series.tolist(), name)
    values = _from_objects([*distinct.tolist(), None], name)
    if (declared := dtype.name == "category") and type(values) is np.ndarray:
        labels = tuple(map(label_text, distinct))
        return Categories(codes.astype(np.int32), labels, "number", True, bool(dtype.ordered))
    if isinstance(values, Categories):
        ordered = declared and bool(dtype.ordered)
        coded = Categories(codes.astype(np.int32), (), values.stored_as, declared, ordered)
        return coded.recoded(values.codes[:-1].tolist(), values.labels)
    return values[codes]


def _from_polars(series: Any, name: str) -> Values:
    import polars as pl

    whole = series.dtype.is_integer() or getattr(series.dtype, "scale", None) == 0
    if whole and _too_long(series.min(), series.max()):
        return replace(
            cast(Categories, _from_polars(series.cast(pl.String), name)), stored_as="number"
        )
    dtype = series.dtype
    if dtype == pl.Enum:
        order = tuple(dtype.categories.to_list())
        return Categories(_codes(series.to_physical()), order, declared=True, ordered=True)
    if dtype.is_numeric() or dtype == pl.Null:
        return np.ascontiguousarray(series.cast(pl.Float64).to_numpy())
    if dtype == pl.Boolean:
        return Categories(_codes(series), ("false", "true"), "boolean")
    if dtype in (pl.Date, pl.Datetime):
        return Dates(series.to_numpy().astype("datetime64[us]"), getattr(dtype, "time_zone", None))
    if dtype in (pl.Duration, pl.Object):
        return _from_numpy(series.to_numpy(), name)
    if dtype not in (pl.String, pl.Categorical, pl.Time):
        raise _unusable(name, f"values of type {dtype}")
    # The first rows usually hold every label, which saves hashing each string twice.
    for rows in (series.head(4096), series) if dtype == pl.String else (series,):
        labels = rows.unique().drop_nulls().cast(pl.String).sort()
        if dtype == pl.Time or labels.is_empty():
            series = series.cast(pl.String)
        coded = series.cast(pl.Enum(labels), strict=False)
        if coded.null_count() == series.null_count():
            break
    codes, declared = _codes(coded.to_physical()), dtype == pl.Categorical
    return Categories(codes, tuple(labels.to_list()), declared=declared)


def _codes(series: Any) -> NDArray[np.int32]:
    series = series.cast(int).fill_null(-1) if series.has_nulls() else series
    return np.asarray(series.to_numpy(), np.int32)
