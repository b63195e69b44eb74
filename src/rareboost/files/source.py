"""An open file, from which typed rows are read all at once or in batches."""

import os
import re
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast, get_args

import polars as pl

from rareboost.errors import RareBoostError, check_choice, listing, suggestion
from rareboost.files.columns import Typing
from rareboost.files.formats import open_raw
from rareboost.files.raw import (
    Block,
    File,
    Options,
    Raw,
    Request,
    check_names,
    pick,
    stated_notations,
)
from rareboost.files.slips import Seen, Slips
from rareboost.files.unpack import STDIN
from rareboost.table.schema import Column, Schema, codes_by_column
from rareboost.table.table import Kind, Table, as_table


@dataclass(frozen=True)
class Part:
    """Typed rows, as a frame and as a table, and the columns that were kept as they were typed."""

    frame: pl.DataFrame
    table: Table
    kept: pl.DataFrame


@dataclass
class Source:
    name: str
    size: int  # in bytes, unpacked
    target: str | None
    names: tuple[str, ...]  # of the typed columns
    keep: tuple[str, ...]
    raw: Raw
    spelled: Mapping[str, str]  # the file's own spelling of a name that was asked for
    typing: Typing
    keep_empty: bool

    @property
    def rows(self) -> int | None:
        """The number of rows, if it is known without reading them."""
        return self.raw.rows

    @property
    def parquet_files(self) -> list[Path]:
        """The files, if anyone may read them as plain Parquet and pass the rows to `typed`."""
        return list(self.raw.parquet_files) if not self.spelled else []

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that is read."""
        return tuple(dict.fromkeys([*self.names, *self.keep]))

    def table(self, frame: pl.DataFrame) -> Table:
        """Rows that came from this file, with all that the file and the user said of them."""
        return replace(as_table(frame), hints={n: self.typing.hint(n) for n in frame.columns})

    def typed(self, frame: pl.DataFrame) -> Part:
        """Some of the columns of rows that were read straight from `parquet_files`."""
        return self._part(frame, lambda row: self.name)

    def read(self) -> Part:
        """Every row. Each column is typed from all of its cells."""
        self.typing = replace(self.typing, settled={}, notations={}, spellings={})
        blocks = list(self._blocks(self.columns, whole=True))
        pieces = {name: [block.frame[name] for block in blocks] for name in self.columns}
        # A column that was plain only at first is read again as text, to be typed as a whole.
        if mixed := [name for name, own in pieces.items() if _is_mixed(own)]:
            again = list(self._blocks(mixed, whole=True, as_text=True))
            pieces |= {name: [block.frame[name] for block in again] for name in mixed}
        frame = pl.DataFrame([_joined(own) for own in pieces.values()])
        part = self._part(frame, self._locator([block.places for block in blocks]))
        unused = {n for n in self._blank if part.frame[n].null_count() == frame.height}
        if unused:
            frame = pick(part.frame, (n for n in self.names if n not in unused))
            part = Part(frame, self.table(frame), part.kept)
        return part

    def batches(self, columns: Iterable[str] | None = None) -> Iterator[Part]:
        """The rows in order, a few at a time. A cell that belies its column's type is an error."""
        wanted = self.columns if columns is None else tuple(dict.fromkeys(columns))
        unused = self._look_ahead(wanted)
        for block in self._blocks([name for name in wanted if name not in unused]):
            part = self._part(block.frame, self._locator([block.places]))
            if not self.raw.typed:  # a later batch may hold fractions
                frame = pl.DataFrame([self._widened(series) for series in part.frame])
                part = Part(frame, self.table(frame), part.kept)
            yield part

    @property
    def _blank(self) -> set[str]:
        return set(self.raw.blank).intersection(self.names).difference(self.typing.trained)

    def _look_ahead(self, wanted: Sequence[str]) -> set[str]:
        """Settle each column at its first values. Return those with no name and no values."""
        known = {*self.typing.settled, *self.typing.trained, *self.typing.kinds}
        unsettled = [n for n in wanted if n in self.names and n not in known and not self.raw.typed]
        for block in self._blocks(unsettled) if unsettled else ():
            self.typing.typed(pick(block.frame, unsettled), self._locator([block.places]))
            if not (unsettled := [n for n in unsettled if n not in self.typing.settled]):
                break
        return self._blank.intersection(unsettled).difference(self.keep)

    def _widened(self, series: pl.Series) -> pl.Series:
        wide = series.dtype.is_integer() and series.name != self.target
        return series.cast(pl.Float64) if wide else series

    def _blocks(
        self, names: Sequence[str], whole: bool = False, as_text: bool = False
    ) -> Iterator[Block]:
        typing = self.typing
        kinds = {n: c.kind for n, c in (*typing.trained.items(), *typing.settled.items())}
        verbatim = {n for n, kind in {**kinds, **typing.kinds}.items() if kind != "numeric"}
        verbatim.update(names if as_text else self.keep)
        own = [self.spelled.get(name, name) for name in names]
        request = Request(
            list(dict.fromkeys(own)),
            frozenset(self.spelled.get(name, name) for name in verbatim),
            self.keep_empty,
            whole,
        )
        count = 0
        try:
            for block in self.raw.blocks(request):
                renamed = [block.frame[a].alias(b) for a, b in zip(own, names, strict=True)]
                count += block.frame.height
                if block.frame.height:
                    yield Block(pl.DataFrame(renamed), block.places)
        except OSError as error:
            raise _unreadable(self.name, error) from None
        if not count and self.typing.trained and self.target is None:  # a quiet day is no fault
            yield Block(pl.DataFrame([pl.Series(name, dtype=pl.String) for name in names]), ())
        elif not count:
            raise RareBoostError(f"{self.name} has no rows. Export the table again.")

    def _part(self, frame: pl.DataFrame, place: Callable[[int], str]) -> Part:
        present = set(frame.columns)
        typed = self.typing.typed(pick(frame, (n for n in self.names if n in present)), place)
        return Part(typed, self.table(typed), pick(frame, (n for n in self.keep if n in present)))

    def _locator(self, places: list[Sequence[int]]) -> Callable[[int], str]:
        def place(row: int) -> str:
            for block in places:
                if row < len(block):
                    return f"{self.name}, {self.raw.unit} {block[row]:,}"
                row -= len(block)
            return self.name

        return place


def _is_mixed(pieces: list[pl.Series]) -> bool:
    return len({piece.dtype == pl.String for piece in pieces}) > 1


def _joined(pieces: list[pl.Series]) -> pl.Series:
    if len({piece.dtype for piece in pieces}) > 1:  # fractions came late
        pieces = [piece.cast(pl.Float64) for piece in pieces]
    return pl.concat(pieces, rechunk=False) if len(pieces) > 1 else pieces[0]


def _unreadable(name: str, error: OSError) -> RareBoostError:
    return RareBoostError(f"Cannot read {name}: {error.strerror or error}. Check the path.")


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "", name.casefold())


def _spellings(wanted: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """For each absent name, the one spare column that differs only in case or spacing."""
    wanted = set(wanted)
    spare: dict[str, list[str]] = {}
    for name in set(names) - wanted:
        spare.setdefault(_loosely(name), []).append(name)
    found = {name: spare.get(_loosely(name), []) for name in wanted.difference(names)}
    return {name: matches[0] for name, matches in found.items() if len(matches) == 1}


def open_source(
    path: str | os.PathLike[str],
    options: Options,
    *,
    schema: Schema | None = None,
    target: str | None = None,
    labelled: bool | None = None,
    needed: Collection[str] | None = None,
    wanted: Collection[str] = (),
    keep: Sequence[str] = (),
    drop: Collection[str] = (),
    seen: Seen | None = None,
) -> Source:
    """Open a file, to train on or, with a `schema` and perhaps the values `seen`, to score.

    It must have the `needed` columns; if those are given, only they and any of the `wanted` ones
    are read. The target is required if `labelled`, read if it is there if None, or else not read.
    """
    stated = stated_notations(options)
    trained = dict(schema.by_name) if schema else {}
    expected = {*trained, *(needed or ()), *keep, *drop, *filter(None, [target])}
    name, raw, size = _open(os.fspath(path), options, expected, trained.values())
    spelled = _spellings(expected, raw.names)
    if schema and not (schema.named or trained.keys() <= set(raw.names)):
        spelled |= _by_position(schema, raw, name, {*keep, target or raw.target})
    renamed = {own: asked for asked, own in spelled.items()}
    names = [renamed.get(column, column) for column in raw.names]
    present = set(names)

    def require(column: str, role: str) -> str:
        if column not in present:
            raise RareBoostError(f"{name} has no {role} {column!r}. {suggestion(column, names)}")
        return column

    if target is None or (schema and target not in present and raw.target):
        target = raw.target
    if labelled and target is None:
        raise RareBoostError(f"Name the column of labels with --target. {suggestion('', names)}")
    if target is not None and labelled:
        require(target, "target column")
    unlabelled = target not in present
    target = None if unlabelled or labelled is False else target
    for column in (column for column in needed or () if column not in trained):
        require(column, "column")
    _check_trained(name, names, needed or (), trained, raw.positional)
    dropped = {require(column, "column to drop") for column in drop}
    if target in dropped:
        raise RareBoostError(f"{target!r} is the target, so it cannot be dropped.")
    if dropped == present:
        raise RareBoostError(f"Every column of {name} is dropped. Keep at least one.")
    chosen = present if needed is None else {*needed, *wanted, target}
    # A model may read no column at all, yet its rows must be counted.
    read = [n for n in names if n in chosen and n not in dropped] or names[:1]
    kinds = {}
    for column, kind in (options.kinds or {}).items():
        check_choice("kind", kind, get_args(Kind))
        kinds[require(column, "column")] = cast(Kind, kind)
    codes = codes_by_column(options.missing_values, [n for n in names if n != target])
    codes = {require(column, "column"): own for column, own in codes.items()}
    percent = frozenset(renamed.get(column, column) for column in raw.percent)
    typing = Typing(raw, target, trained, kinds, codes, stated, percent, Slips(name, seen))
    kept = tuple(dict.fromkeys(require(column, "column to keep") for column in keep))
    keep_empty = schema is not None and unlabelled and needed is not None
    return Source(name, size, target, tuple(read), kept, raw, spelled, typing, keep_empty)


def _open(
    given: str, options: Options, expected: Collection[str], trained: Iterable[Column]
) -> tuple[str, Raw, int]:
    """The file's name, the open file and its size."""
    if not given or "\0" in given or re.match(r"\w\w+://", given):
        raise RareBoostError(f"{given!r} is not the path of a file. Save the table here first.")
    path, name = STDIN if given == "-" else (Path(given), given)
    stated = codes_by_column(options.missing_values, ["any column"]).values()
    lists = (*stated, *(column.missing_codes for column in trained))
    codes = {code.strip().lower() for own in lists for code in own}
    with ExitStack() as stack:
        try:
            raw, size = open_raw(File(path, name, options, expected, codes), stack)
        except OSError as error:
            raise _unreadable(name, error) from None
        check_names(name, raw.names)
        weakref.finalize(raw, stack.pop_all().close)
    return name, raw, size


def _check_trained(
    name: str, names: list[str], needed: Iterable[str], trained: Collection[str], positional: bool
) -> None:
    present = set(names)
    if absent := [column for column in needed if column not in present]:
        spare = suggestion(absent[0], [column for column in names if column not in trained])
        raise RareBoostError(
            f"{name} lacks the column {listing(absent)}, which is needed. "
            + (spare if spare.startswith("Did") else "Add it, with empty cells if it is unknown.")
        )
    if positional and (absent := [column for column in trained if column not in present]):
        raise RareBoostError(
            f"{name} has no header, and lacks {listing(absent)}. Give it every training column."
        )


def _by_position(schema: Schema, raw: Raw, name: str, other: set[str | None]) -> dict[str, str]:
    """A model that was fitted on an array knows its columns only by their order."""
    columns = list(raw.names)
    if len(columns) != len(schema.columns):
        columns = [column for column in columns if column not in other]
    if len(columns) != len(schema.columns):
        raise RareBoostError(
            f"{name} has {len(columns):,} columns, but the model was fitted on an array of "
            f"{len(schema.columns):,}. Give the training columns, in order."
        )
    return dict(zip(schema.by_name, columns, strict=True))
