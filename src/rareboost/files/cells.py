"""One column of text: its distinct cells, and what they would be as numbers, dates or labels."""

import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import cast
from unicodedata import normalize

import polars as pl

from rareboost.errors import RareBoostError, listing, warn
from rareboost.files import dates, numbers
from rareboost.files.raw import shown
from rareboost.table.markers import MARKERS
from rareboost.table.schema import Column, is_id_name
from rareboost.table.table import Kind, Notation
from rareboost.table.values import label_text

# These mean missing among numbers and dates. Among labels they may be labels.
_ALSO_MISSING = frozenset({"none", "nat", "nil", "."} | {marker.lower() for marker in MARKERS})
_SHEET_ERRORS = frozenset({"#div/0!", "#value!", "#ref!", "#num!", "#null!"})
_FEW_LABELS = 12
_DIGIT = re.compile(r"\d")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(33, 127)}
_TRUTH = {"true": True, "false": False, "1": True, "0": False}
_DAY_NUMBER = r"^[2-6][0-9]{4}([.,][0-9]+)?$"
_FORMAT_AS_DATES = (
    "A spreadsheet's day number may count from 1900 or from 1904. Format the column as dates."
)
_SETTLED_BY = {
    "numeric": "Give the decimal mark with --decimal . or --decimal , (decimal= in Python).",
    "date": "Give --day-first or --month-first (day_first= in Python).",
}


def _without(cells: Iterable[str | None], absent: Container[str]) -> pl.Series:
    return pl.Series([c if c and c.lower() not in absent else None for c in cells], dtype=pl.String)


@dataclass(frozen=True)
class Cells:
    series: pl.Series
    codes: tuple[str, ...]  # the user's own words for missing
    place: Callable[[int], str]  # a row's file and line

    @cached_property
    def _tally(self) -> pl.DataFrame:
        cells = self.series.alias("cell").drop_nulls()
        if len(cells) < 100_000:
            return cells.value_counts()
        # Comparing with each of a few labels is quicker than hashing, if there prove to be no more.
        if len(early := cells.gather_every(len(cells) // 5000).unique()) <= _FEW_LABELS:
            counts = [(cells == cell).sum() for cell in early]
            if sum(counts) == len(cells):
                return pl.DataFrame({"cell": early, "count": counts})
        return cells.to_frame().lazy().group_by("cell").len("count").collect(engine="streaming")

    @cached_property
    def text(self) -> pl.Series:
        """Each distinct cell, tidied. Null if it is blank or one of the user's codes."""
        text = (normalize("NFC", cell.strip()) for cell in self._tally["cell"].to_list())
        return _without(text, {"", *(code.strip().lower() for code in self.codes)})

    @cached_property
    def _figures(self) -> pl.Series:
        """The same, for a column of numbers or dates."""
        narrow = (cell and cell.translate(_FULL_WIDTH) for cell in self.text.to_list())
        return _without(narrow, _ALSO_MISSING | _SHEET_ERRORS)

    @cached_property
    def _numbers(self) -> pl.DataFrame:
        return numbers.readings(self._figures)

    @cached_property
    def _dates(self) -> pl.DataFrame:
        return dates.readings(self._figures)

    def _readings(self, kind: Kind) -> tuple[pl.Series, pl.Series, pl.Series]:
        first, second, unit = self._numbers if kind == "numeric" else self._dates
        return first, second, unit

    def _rows(self, which: pl.Series) -> int:
        return int(self._tally["count"].filter(which).sum())

    def _spread(self, values: pl.Series) -> pl.Series:
        """From a value for each distinct cell, one for each row."""
        distinct = self._tally["cell"]
        if distinct.is_empty():
            return self.series.cast(values.dtype)
        if values.dtype == pl.String and values.equals(distinct):
            return self.series
        if values.dtype == pl.Boolean and not values.has_nulls() and values.sum() == 1:
            return self.series == str(distinct.filter(values)[0])
        return self.series.replace_strict(distinct, values, default=None, return_dtype=values.dtype)

    def error(self, which: pl.Series, problem: str) -> RareBoostError:
        """About the first row that holds one of these distinct cells."""
        row = self.series.is_in(self._tally["cell"].filter(which).implode()).arg_true()[0]
        return RareBoostError(
            f"{self.place(row)}: column {self.series.name!r} holds "
            f"{shown(self.series[row].strip())}{problem}"
        )

    def guess(self, is_target: bool) -> Kind | None:
        """Numbers and dates with a few words among them keep their kind, and fail when read."""
        if not any(_DIGIT.search(cell or "") for cell in self.text.to_list()):
            return "categorical" if self.labels(()) else None
        known = self._figures.is_not_null()
        if self._figures.str.contains(numbers.CODE).any():
            return "categorical"
        kinds: tuple[Kind, ...] = ("numeric",) if is_target else ("numeric", "date")
        for kind in kinds:
            if kind == "date" and not any(map(dates.may_be_date, self._figures.drop_nulls())):
                continue
            first, second, _ = self._readings(kind)
            good = first.is_not_null() | second.is_not_null()
            words = known & ~good
            if not words.any():
                return kind
            if is_target or is_id_name(self.series.name):
                continue
            n_good, n_words = int(good.sum()), int(words.sum())
            share = self._rows(words) / self._rows(known)
            few = n_words <= 20 or share <= 0.05
            if (
                (share < 0.5 and kind == "date")
                or (share < 0.5 and few and (n_good > 3 * n_words or self._rows(words) == 1))
                or (share <= 0.02 and n_good > n_words)
                or (n_good >= 20 and n_words <= 5)
            ):
                return kind
            if share < 0.5 and n_good > n_words:
                warn(
                    f"Column {self.series.name!r} is read as categories, because it holds "
                    f"{listing(self.text.filter(words).sort(), 3)} among its numbers. If that "
                    "means missing, say so with --missing."
                )
        return "categorical"

    def evidence(self, kind: Kind) -> Notation | None:
        """The notation that the cells themselves show, as 31/01/2024 or 12,5 does."""
        first, second, unit = self._readings(kind)
        lead = self._rows(second.is_null()) - self._rows(first.is_null())
        if lead:
            return cast(Notation, (first if lead > 0 else second).name)
        if kind == "numeric" and unit.is_in(["$", "£", "US$"]).any():
            return "decimal point"
        dotted = self._figures.str.contains(r"^[0-9]{1,2}\. ?[0-9]{1,2}\.")
        return "day first" if kind == "date" and dotted.any() else None

    def is_ambiguous(self, kind: Kind) -> bool:
        first, second, _ = self._readings(kind)
        return bool(first.ne_missing(second).any())

    def holds(self, sign: str) -> bool:
        return bool(self._figures.str.contains(sign, literal=True).any())

    def values(self, kind: Kind, notation: Notation | None, remedy: str) -> pl.Series:
        """The column as numbers or dates. Without a notation, it must not need one."""
        first, second, unit = self._readings(kind)
        values = second if notation == second.name else first
        if (bad := self._figures.is_not_null() & values.is_null()).any():
            what = "a number" if kind == "numeric" else "a date"
            what += f" ({notation})" if (bad & first.ne_missing(second)).any() and notation else ""
            others = f", nor {self._rows(bad) - 1:,} more of its cells" * (self._rows(bad) > 1)
            if kind == "date" and self._figures.filter(bad).str.contains(_DAY_NUMBER).all():
                remedy = _FORMAT_AS_DATES
            raise self.error(bad, f", which is not {what}{others}. {remedy}")
        if notation is None and (torn := first.ne_missing(second)).any():
            raise self.error(
                torn, f", which is ambiguous: {first.name} or {second.name}? {_SETTLED_BY[kind]}"
            )
        units = unit.filter(values.is_not_null() & (values != 0 if kind == "numeric" else True))
        found = set(units.unique())
        if len(found - {""}) > 1 or (len(found) > 1 and found & {"%", "zone"}):
            mixed = "units" if kind == "numeric" else "times with and without a zone"
            rarest = min(
                sorted(found), key=lambda u: self._rows(values.is_not_null() & (unit == u))
            )
            raise self.error(
                values.is_not_null() & (unit == rarest),
                f", so it mixes {mixed}. Write all its cells in one way.",
            )
        if (failed := self.text.str.to_lowercase().is_in(_SHEET_ERRORS)).any():
            warn(str(self.error(failed, ", which is read as missing.")))
        if kind == "numeric":
            return self._spread(numbers.narrowed(values))
        return self._spread(values.dt.replace_time_zone("UTC") if "zone" in found else values)

    def labels(self, literal: Iterable[str]) -> list[str]:
        """The distinct labels, the commonest first."""
        absent = MARKERS.difference(literal)
        counted = zip(self._tally["count"].to_list(), self.text.to_list(), strict=True)
        ranked = sorted((-count, text) for count, text in counted if text and text not in absent)
        return list(dict.fromkeys(text for _, text in ranked))

    def categories(self, column: Column, spellings: dict[str, str] | None) -> pl.Series:
        """The labels. Those that differ only in case take the one spelling in `spellings`."""
        mapping = {label: label for label in self.labels(column.literal)}
        if column.stored_as == "number":
            parsed = pl.Series(list(mapping), dtype=pl.String).cast(pl.Float64, strict=False)
            mapping = {
                label: label if number is None or len(label) > 15 else label_text(number)
                for label, number in zip(mapping, parsed, strict=True)
            }
        elif column.stored_as == "boolean":
            if odd := [label for label in mapping if label.lower() not in _TRUTH]:
                raise self.error(self.text.is_in(odd), ", not true or false. Correct the cell.")
            truths = [_TRUTH[t.lower()] if t in mapping else None for t in self.text]
            return self._spread(pl.Series(truths, dtype=pl.Boolean))
        elif spellings is not None:
            mapping = {label: spellings.setdefault(column.key(label), label) for label in mapping}
        return self._spread(pl.Series(list(map(mapping.get, self.text)), dtype=pl.String))
