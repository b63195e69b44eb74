"""Give each column its type: from its cells, from the user's word, or from a model's schema."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import cast

import polars as pl

from rareboost.files.cells import Cells
from rareboost.files.dates import may_be_date, plain_dates
from rareboost.files.numbers import CODE, may_be_grouped, narrowed, plain_numbers, readings
from rareboost.files.raw import Raw
from rareboost.files.slips import Slips
from rareboost.runtime.threads import thread_map
from rareboost.table.markers import MARKERS, na_is_a_code
from rareboost.table.schema import Column
from rareboost.table.table import Hint, Kind, Notation
from rareboost.table.values import Storage

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_MANY_ROWS = 20_000  # from which a column of identifiers is not worth sorting into distinct cells


@dataclass
class Typing:
    """One file's columns. What the first rows settle holds for later batches."""

    raw: Raw
    target: str | None
    trained: Mapping[str, Column]
    kinds: Mapping[str, Kind]  # by the user
    codes: Mapping[str, tuple[str, ...]]
    stated: Mapping[Kind, Notation | None]
    percent: frozenset[str]  # columns that store 0.12 and show it as 12%
    slips: Slips
    settled: dict[str, Column] = field(default_factory=dict)
    notations: dict[str, Notation] = field(default_factory=dict)
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)

    def hint(self, name: str) -> Hint:
        numbered = name in self.settled and self.settled[name].stored_as == "number"
        declared = Hint() if name in self.kinds else self.raw.hints.get(name, Hint())
        kind, numbered = self.kinds.get(name, declared.kind), numbered or declared.numbered
        return Hint(kind, self._codes(name), self.notations.get(name), numbered)

    def typed(self, frame: pl.DataFrame, place: Callable[[int], str]) -> pl.DataFrame:
        done: dict[str, pl.Series] = {}
        waiting: dict[str, Cells] = {}
        with thread_map(pl.thread_pool_size() if frame.height > 1_000_000 else 1) as run:
            results = list(run(lambda series: self._first_look(series, place), frame.get_columns()))
        for name, result in zip(frame.columns, results, strict=True):
            if isinstance(result, Cells):
                waiting[name] = result
            else:
                done[name] = result
        # A column such as 1,234 or 01/02/2024 is read as the file's other columns are.
        grouped = {name for name, cells in waiting.items() if self._is_grouped(cells.series)}
        own = {n: c.evidence(self.settled[n].kind) for n, c in waiting.items() if n not in grouped}
        shown = set(own.values())
        if waiting and self.raw.delimiter and any(map(_has_fractions, done.values())):
            shown.add("decimal point")
        for name, cells in waiting.items():
            done[name] = self._figures(cells, own.get(name), shown, name in grouped)
        typed = pl.DataFrame([self._finished(done[name].alias(name)) for name in frame.columns])
        signed = {name for name, cells in waiting.items() if cells.holds("%")}
        for name in sorted((signed | self.percent).intersection(self.trained, done)):
            if typed[name].dtype.is_numeric():
                self.slips.check_percent(typed[name], stored=name not in signed)
        return typed

    def _codes(self, name: str) -> tuple[str, ...]:
        remembered = self.trained[name].missing_codes if name in self.trained else ()
        return remembered + self.codes.get(name, ())

    def _first_look(self, series: pl.Series, place: Callable[[int], str]) -> pl.Series | Cells:
        """The typed column, or its cells if they are numbers or dates that need a notation."""
        name = series.name
        column = self.trained.get(name) or self.settled.get(name)
        kind = column.kind if column else self.kinds.get(name)
        if series.dtype != pl.String:
            if _suits(series, kind):
                if series.null_count() < len(series) and not self.raw.typed:
                    self._settle(name, kind or ("numeric" if series.dtype.is_numeric() else "date"))
                return series
            series = narrowed(series.fill_nan(None) if series.dtype.is_float() else series)
            series = series.cast(pl.String)
        elif self.raw.typed and (kind is None or (kind == "categorical" and name in self.trained)):
            return series
        if kind == "text":
            return series if self.raw.typed else _tidied(series)
        cells = Cells(series, self._codes(name), place)
        if kind in (None, "numeric") and (values := _quickly(plain_numbers, series)) is not None:
            if values.null_count() < len(values):
                self._settle(name, "numeric")
                comma = "decimal comma" in (self.stated["numeric"], self.notations.get(name))
                doubtful = values.dtype.is_float() and (comma or may_be_grouped(series))
                return cells if doubtful else values
        elif kind in (None, "date") and (values := _quickly(plain_dates, series)) is not None:
            if cells.codes:
                values = _without(values, series.is_in(cells.codes))
            self._settle(name, "date")
            return values
        if kind is None and name != self.target and _is_free_text(series):
            self._settle(name, "text")
            return _tidied(series)
        kind = kind or cells.guess(name == self.target)
        if kind is None:
            return pl.Series(name, dtype=pl.Float64).extend_constant(None, len(series))
        if kind != "categorical":
            self._settle(name, kind)
            return cells
        column = self.settled[name] = column or self._categorical(cells)
        if name in self.trained:
            self.slips.check_labels(column, cells.labels(column.literal))
        merged = not (name in self.trained or self.raw.typed)
        return cells.categories(column, self.spellings.setdefault(name, {}) if merged else None)

    def _settle(self, name: str, kind: Kind) -> None:
        self.settled.setdefault(name, self.trained.get(name) or Column(name, kind))

    def _categorical(self, cells: Cells) -> Column:
        name, labels = cells.series.name, cells.labels(())
        stored_as: Storage = "text"
        if labels and name not in self.kinds and {t.lower() for t in labels} <= {"true", "false"}:
            stored_as = "boolean"
        elif labels and all(map(_NUMBER.fullmatch, labels)):
            stored_as = "number"
        literal = tuple(MARKERS) if self.raw.typed else ("NA",) * na_is_a_code(labels)
        return Column(name, "categorical", stored_as=stored_as, literal=literal)

    def _is_grouped(self, series: pl.Series) -> bool:
        """Whether these are plain numbers such as 1.234, which say nothing of the notation."""
        numeric = self.settled[series.name].kind == "numeric"
        return numeric and _quickly(plain_numbers, series) is not None and may_be_grouped(series)

    def _figures(
        self, cells: Cells, own: Notation | None, shown: set[Notation | None], grouped: bool
    ) -> pl.Series:
        name = cells.series.name
        column = self.settled[name]
        kind = column.kind
        elsewhere = [n for n in shown if n and n.startswith("decimal") == (kind == "numeric")]
        notation = self.stated[kind] or self.notations.get(name) or own
        notation = notation or (elsewhere[0] if len(elsewhere) == 1 else column.notation)
        # Where semicolons part the cells, a point may well part thousands.
        usual = notation is None and kind == "numeric" and self.raw.delimiter != ";"
        if grouped and (usual or notation == "decimal point"):
            return cast(pl.Series, plain_numbers(cells.series))
        if usual and not cells.holds(","):
            notation = "decimal point"
        remedy = "Correct it, or declare it missing with --missing"
        if name in self.trained:
            remedy = f"The model was trained on {kind} values. {remedy}."
        else:
            remedy += f", or give --kind '{name}=categorical' or --drop."
            if kind == "numeric" and name not in self.kinds:
                late = cells.text.str.contains(CODE)
                if late.any():
                    raise cells.error(late, f", a code, after many numbers. {remedy}")
        values = cells.values(kind, notation, remedy)
        needed = notation != "decimal point" or cells.holds(",")
        if notation and needed and cells.is_ambiguous(kind):
            self.notations[name] = notation
        return values

    def _finished(self, series: pl.Series) -> pl.Series:
        if series.name == self.target and not self.raw.typed:
            series = narrowed(series)
        if not (codes := self._codes(series.name)):
            return series
        if series.dtype.is_numeric():
            coded = series.cast(pl.Float64).is_in(
                Column("", "numeric", missing_codes=codes).numeric_codes
            )
        elif series.dtype == pl.String:
            coded = series.is_in(codes)
        else:
            return series
        return _without(series, coded)


def _suits(series: pl.Series, kind: Kind | None) -> bool:
    """Whether a column that the file has typed can stay as it is."""
    dtype = series.dtype
    if kind in (None, "text") or dtype.is_nested() or dtype in (pl.Null, pl.Binary):
        return True
    if kind == "numeric":
        return dtype.is_numeric() or dtype == pl.Duration
    if kind == "date":
        return dtype in (pl.Date, pl.Datetime)
    return dtype in (pl.Boolean, pl.Categorical, pl.Enum)


def _quickly(read: Callable[[pl.Series], pl.Series | None], cells: pl.Series) -> pl.Series | None:
    """Try the first rows before all of them."""
    start = cells.head(1000).drop_nulls()
    return None if len(cells) > 1000 and len(start) and read(start) is None else read(cells)


def _has_fractions(series: pl.Series) -> bool:
    return series.dtype.is_float() and bool((series.head(1000) % 1 > 0).any())


def _without(series: pl.Series, absent: pl.Series) -> pl.Series:
    if not absent.any():
        return series
    return pl.select(pl.when(~absent).then(series)).to_series().alias(series.name)


def _tidied(series: pl.Series) -> pl.Series:
    text = series.str.strip_chars()
    return _without(text, text.is_in(["", *MARKERS]))


def _is_free_text(series: pl.Series) -> bool:
    if len(series) < _MANY_ROWS:
        return False
    sample = Cells(series.gather_every(len(series) // 1000), (), str)
    if len(sample.text) < 900 or min(readings(sample.text).null_count().row(0)[:2]) < 450:
        return False
    if sum(map(may_be_date, sample.text.drop_nulls())) > 450:
        return False
    return int(series.approx_n_unique()) > 0.95 * len(series)  # type: ignore[arg-type]
