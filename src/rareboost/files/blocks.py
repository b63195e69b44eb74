"""The rows of delimited text, a block at a time.

Polars parses a block first. It forgives short rows and drops leading zeros, so its result counts
only if it accounts for the block's bytes. Otherwise the csv module reads the block, line by line.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from rareboost.errors import RareBoostError
from rareboost.files import unpack
from rareboost.files.dates import plain_dates
from rareboost.files.layout import Layout
from rareboost.files.numbers import may_be_grouped, plain_numbers
from rareboost.files.raw import (
    MAX_CELL,
    Block,
    Request,
    fault,
    long_cell,
    note_empty_rows,
    pick,
    text_frame,
)
from rareboost.runtime.text import counted

Dtypes = dict[str, type[pl.DataType]]


class _OpenQuote(RareBoostError):
    """The text ends inside quotes, which the next block may yet close."""


def records(text: str, delimiter: str, name: str, first: int) -> Iterator[tuple[int, list[str]]]:
    """Each record's line and cells. A space as the delimiter stands for any run of blanks."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    if delimiter == " ":
        text = "\n".join(line.strip() for line in text.replace("\t", " ").split("\n"))
    elif '" ' in text:  # spaces after a closing quote, which a strict reader refuses
        quoted = rf'((?:^|{re.escape(delimiter)}) *"(?:[^"]|"")*+") *'
        text = re.sub(quoted, r"\1", text, flags=re.MULTILINE)
    # Spaces before a cell are kept for --keep, unless they hide an opening quote.
    padded = delimiter == " " or f'{delimiter} "' in text or text.startswith(' "')
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=padded, strict=True
    )
    line = first
    try:
        for row in reader:
            yield line, row
            line = first + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise long_cell(name, line) from None
        problem = fault(
            name,
            line,
            "a quote is unclosed, or text follows its end. "
            'Close it, and write a quote inside a cell as "".',
        )
        raise (_OpenQuote(*problem.args) if "end of data" in str(error) else problem) from None


class _Census(NamedTuple):
    lines: int
    delimiters: int
    zeros: int  # cells that start with a zero and another digit
    quoted: bool
    long: bool  # whether a line may hold a cell that is over the limit


def _census(content: bytes, delimiter: str) -> _Census:
    data, step = np.frombuffer(content, np.uint8), 1 << 17  # steps that stay in the cache
    lines, delimiters = [], 0
    zeros, quoted = int(content[:1] == b"0" and content[1:2].isdigit()), b'"' in content
    for start in range(0, len(data), step):
        part = data[start : start + step + 2]
        ends, opens = part == ord("\n"), part == ord(delimiter)
        lines.append(int(np.count_nonzero(ends[:step])))
        delimiters += int(np.count_nonzero(opens[:step]))
        opens |= ends | (part == ord('"')) if quoted else ends
        padded = opens[:-2]
        padded &= part[1:-1] == ord("0")
        padded &= part[2:] - ord("0") < 10
        zeros += int(np.count_nonzero(padded))
    return _Census(sum(lines), delimiters, zeros, quoted, 0 in lines)


def _chunk(file: IO[bytes], end: int, name: str, line: int) -> bytes:
    """The next block's bytes, up to a line end, read without a second copy."""
    start = file.tell()
    file.seek(start + unpack.BLOCK)
    size = unpack.BLOCK + len(unpack.rest_of_line(file, name, line))
    file.seek(start)
    content = file.read(max(min(size, end - start), 0))
    # Polars panics at a quote that is left open in the very last byte.
    return content + b"\n" if content and not content.endswith(b"\n") else content


@dataclass
class Reader:
    path: Path
    name: str
    delimiter: str
    layout: Layout
    span: range  # the rows' bytes
    line: int  # of the first row
    numbers: Dtypes
    markers: dict[str, str]
    dates: bool  # whether ISO dates may be parsed here
    noted: bool = False  # so that a second pass does not warn again

    def blocks(self, request: Request) -> Iterator[Block]:
        numbers = {n: dtype for n, dtype in self.numbers.items() if n not in request.verbatim}
        early = request.columns if request.whole and self.dates else ()
        dates = set(early) - request.verbatim - numbers.keys()
        line, empty = self.line, list[int]()
        with self.path.open("rb") as file, ThreadPoolExecutor(1) as pool:
            file.seek(self.span.start)
            while content := _chunk(file, self.span.stop, self.name, line):
                if self.layout.names[1:] and file.tell() >= self.span.stop:
                    content = _without_blank_end(content)
                counting = pool.submit(_census, content, self.delimiter)
                frame, census = self._parse(content, numbers), counting.result()
                after = line + census.lines
                places: Sequence[int] = range(line, after)
                if frame is None or not self._accounts_for(frame, census):
                    frame = self._parse(content, {}) if numbers else None
                    if frame is None or not self._accounts_for(frame, census):
                        frame, places, after = self._slowly(content, file, line, request, empty)
                    frame = _with_numbers(frame, numbers)
                line = after
                yield Block(_with_dates(pick(frame, request.columns), dates), places)
        note_empty_rows(self.name, () if self.noted else empty, "line", request.keep_empty)
        self.noted = True

    def _parse(self, content: bytes, numbers: Dtypes) -> pl.DataFrame | None:
        if self.delimiter == " ":
            return None
        try:
            return pl.read_csv(
                content,
                has_header=False,
                separator=self.delimiter,
                schema={name: numbers.get(name, pl.String) for name in self.layout.names},
                null_values={n: m for n, m in self.markers.items() if n in numbers} or None,
            )
        except pl.exceptions.PolarsError:
            return None

    def _accounts_for(self, frame: pl.DataFrame, census: _Census) -> bool:
        if frame.height != census.lines:
            return False
        texts = [series for series in frame if series.dtype == pl.String]
        if census.long and any(_longest(series) > MAX_CELL for series in texts):
            return False
        inside = census.delimiters - frame.height * (frame.width - 1)
        if census.quoted:
            if any(series.str.contains('^ +"').any() for series in texts):
                return False
            if inside or frame[:, -1].has_nulls():
                inside -= _count(texts, re.escape(self.delimiter))
        if inside:
            return False
        if census.zeros and len(texts) < frame.width:
            zero = f'(?:^|["{re.escape(self.delimiter)}])0[0-9]'
            if census.zeros != _count(texts, zero):
                return False
        if any(series.null_count() == 0 for series in frame if series.dtype != pl.String):
            return True
        blank = (s.str.strip_chars().fill_null("") == "" for s in texts)
        absent = [*blank, *(s.is_null() for s in frame if s.dtype != pl.String)]
        return not pl.select(pl.all_horizontal(absent).any()).item()

    def _slowly(
        self, content: bytes, file: IO[bytes], line: int, request: Request, empty: list[int]
    ) -> tuple[pl.DataFrame, list[int], int]:
        """The block's cells as text, their lines, and the line after them."""
        text = unpack.decode(content, self.name, line)
        while True:
            try:
                frame, places, bare = self._rows(text, line, request.keep_empty)
            except _OpenQuote as error:
                more = b""
                while more.count(b'"') % 2 == 0 and len(more) <= MAX_CELL:
                    if not (rest := unpack.rest_of_line(file, self.name, line)):
                        break
                    more += rest
                if not more:
                    raise RareBoostError(*error.args) from None
                text += unpack.decode(more, self.name, line + text.count("\n"))
            else:
                empty += bare
                return frame, places, line + text.count("\n")

    def _rows(
        self, text: str, first: int, keep_empty: bool
    ) -> tuple[pl.DataFrame, list[int], list[int]]:
        names = self.layout.names
        width = len(names)
        least = max((j + 1 for j, n in enumerate(names) if n not in self.layout.blank), default=0)
        rows, places, bare, frames = [], [], [], []
        for line, row in records(text, self.delimiter, self.name, first):
            if not "".join(row).strip():
                if len(row) <= 1 < width:
                    continue
                bare.append(line)
                if not keep_empty:
                    continue
                row = [""] * width
            if len(row) != width:
                if len(row) < least or "".join(row[width:]).strip():
                    raise fault(
                        self.name,
                        line,
                        f"the row has {counted(len(row), 'cell')}, but the table has {width:,} "
                        f"columns. Mend or remove it, and quote any cell that holds "
                        f"{self.delimiter!r}. If that is not the delimiter, give --delimiter.",
                    )
                row = (row + [""] * width)[:width]
            rows.append(row)
            places.append(line)
            if len(rows) == 10_000:  # Python's strings are many times the size of Polars'
                frames.append(text_frame(names, rows))
                rows = []
        return pl.concat([*frames, text_frame(names, rows)]), places, bare


def _without_blank_end(content: bytes) -> bytes:
    """Blank lines would send the whole of the last block down the slow path."""
    return content.rstrip(b"\r\n") + b"\n" if content.endswith((b"\n\n", b"\n\r\n")) else content


def _with_numbers(frame: pl.DataFrame, numbers: Dtypes) -> pl.DataFrame:
    """Type what is still plain in a block of text. `numbers` loses the rest."""
    typed = []
    for name, dtype in list(numbers.items()):
        values = plain_numbers(frame[name])
        if values is None or (values.dtype != dtype == pl.Int64 and may_be_grouped(frame[name])):
            del numbers[name]
        else:
            numbers[name] = pl.Float64 if values.dtype == pl.Float64 else dtype
            typed.append(values.cast(numbers[name]))
    return frame.with_columns(typed)


def _with_dates(frame: pl.DataFrame, dates: set[str]) -> pl.DataFrame:
    """Parse ISO dates now, so that their text is never all in memory. `dates` loses the rest."""
    parsed = [plain_dates(frame[name]) for name in dates]
    found = [values for values in parsed if values is not None]
    dates.intersection_update(values.name for values in found)
    return frame.with_columns(found)


def _longest(series: pl.Series) -> int:
    return int(series.str.len_bytes().max() or 0)  # type: ignore[arg-type]


def _count(texts: list[pl.Series], pattern: str) -> int:
    return sum(int(series.str.count_matches(pattern).sum()) for series in texts)
