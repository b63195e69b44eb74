"""The schema: each training column's kind and missing codes, and how new values conform to it."""

import re
import string
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast, get_args

import msgspec
import numpy as np

from rareboost.errors import RareBoostError, check_choice, listing, suggestion
from rareboost.runtime.frozen import Frozen
from rareboost.table.markers import literal_markers
from rareboost.table.table import Hint, Notation, Table
from rareboost.table.table import Kind as Kind
from rareboost.table.values import (
    Categories,
    Dates,
    Floats,
    Storage,
    Values,
    is_missing,
    label_text,
)

MissingCodes = Sequence[object] | Mapping[Any, Sequence[object]]

# Only A to Z are folded, because SQL engines disagree about the rest.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid)|index|unnamed: 0)|.*[a-z](ID|Id)")
_MIN_ROWS = 50


class Column(Frozen, frozen=True):
    """A training column. One of kind "text", or marked `left_out`, gives no features."""

    name: str
    kind: Kind
    left_out: bool = False
    stored_as: Storage = "text"  # how a categorical column's labels were held
    case_sensitive: bool = False
    time_zone: str | None = None
    missing_codes: tuple[str, ...] = ()
    # The next two serve only to read text files as the training file was read.
    notation: Notation | None = None  # settles 1,234 or 01/02/2024 where a file itself does not
    literal: tuple[str, ...] = ()  # words such as NA that are labels here, not missing

    def key(self, label: str) -> str:
        """The form in which labels are compared. An empty one is missing."""
        label = label.strip(" ")
        return label if self.case_sensitive else label.translate(_LOWER)

    @property
    def numeric_codes(self) -> list[float]:
        """Those of the missing codes that are numbers."""
        return [float(code) for code in self.missing_codes if _NUMBER.fullmatch(code)]

    @property
    def date_codes(self) -> list[str]:
        """Those of the missing codes that are dates."""
        return [code for code in self.missing_codes if _ISO_DATE.fullmatch(code)]


class Schema(Frozen, frozen=True, dict=True, omit_defaults=False):
    """The training columns, in order. Without names, they are matched by position."""

    columns: tuple[Column, ...]
    named: bool = True

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @property
    def usable(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if not column.left_out)

    def align(self, table: Table, needed: Iterable[str]) -> Table:
        """The table under the training names, checked to hold the needed columns."""
        if not (self.named and table.named):
            if len(table.names) != len(self.columns):
                raise RareBoostError(
                    f"X has {len(table.names)} features, but rareboost is expecting "
                    f"{len(self.columns)} features as input. Give the training columns, in order."
                )
            return table.renamed(tuple(self.by_name))
        if absent := [name for name in needed if name not in table.names]:
            spare = [name for name in table.names if name not in self.by_name]
            hint = suggestion(absent[0], spare)
            raise RareBoostError(
                f"The model needs the column {listing(absent)}, which the table lacks. "
                + (hint if hint.startswith("Did") else "Add it, with empty cells if it is unknown.")
            )
        return table


def infer_schema(
    table: Table, kinds: Mapping[str, str] | None = None, missing: MissingCodes | None = None
) -> Schema:
    """Type each column. `kinds` overrules the guess; `missing` lists codes that mean missing."""
    kinds = kinds or {}
    for name, kind in kinds.items():
        table.require(name)
        check_choice("kind", kind, get_args(Kind))
    codes = {table.require(n): each for n, each in codes_by_column(missing, table.names).items()}
    columns = []
    for name in table.names:
        hint = table.hints.get(name, Hint())
        chosen = cast(Kind | None, kinds.get(name, hint.kind))
        column = _infer_column(name, table, chosen, hint.missing_codes + codes.get(name, ()))
        if hint.numbered and column.kind == "categorical":
            column = msgspec.structs.replace(column, stored_as="number")
        columns.append(msgspec.structs.replace(column, notation=hint.notation))
    return Schema(tuple(columns), table.named)


def codes_by_column(
    missing: MissingCodes | None, names: Iterable[str]
) -> dict[str, tuple[str, ...]]:
    """A plain list of codes, or one under the key None, is for all of `names`."""
    given = dict(missing) if isinstance(missing, Mapping) else {None: missing}
    codes = {
        name: tuple(map(label_text, [listed] if np.isscalar(listed) else listed))
        for name, listed in given.items()
        if listed is not None
    }
    common = codes.pop(None, ())
    named = {str(name): common + listed for name, listed in codes.items()}
    return dict.fromkeys(names if common else (), common) | named


def _infer_column(name: str, table: Table, kind: Kind | None, codes: tuple[str, ...]) -> Column:
    if kind == "text":
        return Column(name, "text", left_out=True)
    values = table[name]
    if isinstance(values, Dates):
        return Column(name, kind or "date", time_zone=values.time_zone, missing_codes=codes)
    if isinstance(values, np.ndarray):
        if kind == "categorical":
            return Column(name, kind, stored_as="number", missing_codes=codes)
        is_id = not kind and is_id_name(name) and _are_serial_numbers(values)
        return Column(name, kind or "numeric", left_out=is_id, missing_codes=codes)
    counts = values.counts()
    labels = {values.labels[i].strip(" ") for i in np.flatnonzero(counts)} - {"", *codes}
    if kind is None and labels and all(map(_ISO_DATE.fullmatch, labels)):
        kind = "date"
    if kind is None and nearly_unique(len(labels), int(counts.sum())):
        return Column(name, "text", left_out=True)
    if kind in ("numeric", "date"):
        return Column(name, kind, missing_codes=codes)
    # Labels that differ only in case are the user's own distinction, so it is kept.
    case_sensitive = len({label.translate(_LOWER) for label in labels}) < len(labels)
    return Column(
        name,
        "categorical",
        stored_as=values.stored_as,
        case_sensitive=case_sensitive,
        missing_codes=codes,
        literal=literal_markers(labels),
    )


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def nearly_unique(distinct: int, rows: int) -> bool:
    return rows >= _MIN_ROWS and distinct > 0.9 * rows


def _are_serial_numbers(values: Floats) -> bool:
    known = values[np.isfinite(values)]
    return bool((known % 1 == 0).all()) and nearly_unique(len(np.unique(known)), len(known))


def conform(column: Column, values: Values) -> Values:
    """The values as the column's kind, with its missing codes made missing."""
    if isinstance(values, Categories):
        values = _merge_spellings(column, values)
    if column.kind == "numeric":
        return _numbers(column, values)
    return _dates(column, values) if column.kind == "date" else _categories(column, values)


def _merge_spellings(column: Column, values: Categories) -> Categories:
    """One label for each key, spelled as it most often is, in order of key."""
    keys = [column.key(label) for label in values.labels]
    absent = {"", *map(column.key, column.missing_codes)}
    counts = values.counts().tolist() if len(set(keys)) < len(keys) else [0] * len(keys)
    spelling: dict[str, str] = {}
    for key, _, label in sorted(zip(keys, (-n for n in counts), values.labels, strict=True)):
        if key not in absent:
            spelling.setdefault(key, label.strip(" "))
    position = {key: i for i, key in enumerate(spelling)}
    return values.recoded([position.get(key, -1) for key in keys], tuple(spelling.values()))


def _require_all_missing(column: Column, values: Values) -> None:
    if not (missing := is_missing(values)).all():
        raise _wrong_kind(column, values, int(missing.argmin()))


def _wrong_kind(column: Column, values: Values, row: int) -> RareBoostError:
    if isinstance(values, Categories):
        found = f"the text {values.labels[values.codes[row]]!r}"
    else:
        found = "a date" if isinstance(values, Dates) else f"the number {values[row]:g}"
    return RareBoostError(
        f"Column {column.name!r} should be {column.kind}, but row {row + 1:,} holds {found}. "
        "Correct the column, or read the file with read_table(path, schema=model.schema)."
    )


def _parsed(column: Column, values: Categories, dtype: str, absent: object) -> Values:
    """Text that spells numbers or ISO dates, as those."""
    parsed = np.full(len(values.labels) + 1, absent, dtype)
    for i in np.flatnonzero(values.counts()):
        try:
            if column.kind == "date" and not _ISO_DATE.fullmatch(values.labels[i]):
                raise ValueError
            parsed[i] = values.labels[i]
        except ValueError:
            raise _wrong_kind(column, values, int(np.argmax(values.codes == i))) from None
    return Dates(parsed[values.codes]) if column.kind == "date" else parsed[values.codes]


def _numbers(column: Column, values: Values) -> Floats:
    if isinstance(values, Categories):
        values = _parsed(column, values, "float64", np.nan)
    if not isinstance(values, np.ndarray):
        _require_all_missing(column, values)
        return np.full(len(values), np.nan)
    if codes := column.numeric_codes:
        return np.where(np.isin(values, codes), np.nan, values)
    return values


def _categories(column: Column, values: Values) -> Categories:
    if isinstance(values, np.ndarray) and column.stored_as != "text":
        distinct, codes = np.unique(values, return_inverse=True)
        labels = tuple(map(label_text, distinct[~np.isnan(distinct)]))
        coded = Categories(np.where(np.isnan(values), -1, codes).astype(np.int32), labels)
        values = _merge_spellings(column, coded)
    if not isinstance(values, Categories):
        _require_all_missing(column, values)
        return Categories(np.full(len(values), -1, np.int32), ())
    if column.stored_as == "boolean":
        truth = {"false": 0, "0": 0, "true": 1, "1": 1}
        recodes = [truth.get(label.lower(), -1) for label in values.labels]
        if -1 in recodes and (neither := values.lookup(np.less(recodes, 0), False)).any():
            raise _wrong_kind(column, values, int(neither.argmax()))
        return replace(values.recoded(recodes, ("false", "true")), stored_as="boolean")
    return values


def _dates(column: Column, values: Values) -> Dates:
    if isinstance(values, Categories):
        values = _parsed(column, values, "datetime64[us]", "NaT")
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
