"""Detect the title, header, units and totals rows of delimited text or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from math import isclose
from typing import Any, NamedTuple

from rareboost.errors import RareBoostError, excerpt, listing, warn
from rareboost.files.limits import check_names, check_width
from rareboost.files.raw_table import BatchReader, InputFile, RawTable
from rareboost.table.markers import MARKERS

Ints = Sequence[Sequence[str]]
SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 30
_NUMERIC = re.compile(r"[-+(]?[$€£]? ?[.,]?\d[\d.,:/ T-]*([eE][-+]?\d+)? ?[%€)Z]?")
_UNIT = re.compile(r"[(\[].+[)\]]|°[CF]?|[$€£¥%]|USD|EUR|GBP|[kmc]?[gm]|years|days")
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|totale|totaal)\s*:?")


class TableLayout(NamedTuple):
    names: tuple[str, ...]
    start: int  # the position of the first row of data
    headerless: bool
    unnamed: frozenset[str]

    def table(self, batches: BatchReader, **rest: Any) -> RawTable:
        names, _, headerless, unnamed = self
        return RawTable(names, batches, headerless=headerless, unnamed=unnamed, **rest)


def find_layout(rows: Ints, file: InputFile) -> TableLayout:
    name, header, expected = file.name, file.options.header, file.expected
    check_width(name, max(map(len, rows), default=0))
    filled = [(i, [cell.strip() for cell in row]) for i, row in enumerate(rows)]
    filled = [(i, row) for i, row in filled if any(row)]
    if not filled:
        raise RareBoostError(f"{name} is empty. Export the table again.")
    cells = [row for _, row in filled]
    top = _title_rows(cells, [i for i, _ in filled], expected)
    if top:
        warn(
            f"{name}: the table starts at line {filled[top][0] + 1}. What is above it "
            f"({excerpt(next(filter(None, cells[0])))}) is taken for a title."
        )
    first, body = cells[top], cells[top + 1 :]
    if header is None:
        header = _has_expected(first, expected) or _is_header(first, body, name)
    if not header:
        names = [f"column_{j + 1}" for j in range(len(first))]
        unused = (n for j, n in enumerate(names) if not any(_column(cells[top:], j)))
        return TableLayout(tuple(names), filled[top][0], True, frozenset(unused))
    names = [cell or f"Unnamed: {j}" for j, cell in enumerate(first)]
    unnamed = frozenset(n for n, cell in zip(names, first, strict=True) if not cell)
    if body and _is_units(body[0], body[1:], file.missing_codes):
        warn(
            f"{name}: the row under the header ({listing(filter(None, body[0]), 3)}) is taken for "
            "units, and skipped."
        )
        top += 1
    return TableLayout(check_names(name, names), filled[top][0] + 1, False, unnamed)


def is_footer(last: Sequence[str], body: Ints, name: str) -> bool:
    """Whether the last row surely holds totals. A doubtful one is kept, with a warning.

    `body` holds the rows before it, or the last SAMPLE_ROWS of them.
    """
    cells = [cell.strip() for cell in last]
    filled = [(j, cell) for j, cell in enumerate(cells) if cell]
    body = [[cell.strip() for cell in row] for row in body if "".join(row).strip()]
    label = filled.pop(0) if filled and _TOTAL.fullmatch(filled[0][1]) else None
    if not body or not filled or (label and label[1] in _column(body, label[0])):
        return False
    sums = [_may_be_sum(cell, _column(body, j)) for j, cell in filled if _is_numeric(cell)]
    if label and len(sums) == len(filled):
        gaps = any(not cell and all(_column(body, j)) for j, cell in enumerate(cells))
        if gaps or any(sums) or _mostly_numeric(_column(body, label[0])):
            warn(f"{name}: its last row ({excerpt(label[1])}) is taken for totals, and skipped.")
            return True
    if label or (len(body) >= 5 and 2 * sum(sums) > len(sums)):
        warn(f"{name}: its last row looks like totals, but is read as data. If so, remove it.")
    return False


def _may_be_sum(cell: str, above: Sequence[str]) -> bool:
    """Whether it is the sum of these cells or, if they are only a sample, at least that."""
    try:
        total, terms = float(cell), [float(c) for c in above if c and c not in MARKERS]
    except ValueError:
        return False
    if sum(term > 0 for term in terms) < 2:
        return False
    sampled = len(above) > SAMPLE_ROWS / 2
    return isclose(total, sum(terms), rel_tol=1e-6) or (sampled and 0 < sum(terms) < total)


def _is_units(row: Sequence[str], body: Ints, missing: Collection[str]) -> bool:
    """Whether the row has words above numeric columns, and only units or blanks elsewhere."""
    units = []
    for j, cell in enumerate(row):
        if not cell:
            continue
        below = _column(body, j)
        if _is_numeric(cell) or cell in MARKERS or cell.lower() in missing or cell in below:
            return False
        if _mostly_numeric(below):
            units.append(cell)
        elif cell != "-" and not _UNIT.fullmatch(cell):
            return False
    return len(units) > 1 or any(map(_UNIT.fullmatch, units))


def _mostly_numeric(cells: Sequence[str]) -> bool:
    known = [cell for cell in cells[:20] if cell and cell not in MARKERS]
    return 2 * sum(map(_is_numeric, known)) > len(known)


def _column(rows: Ints, j: int) -> list[str]:
    return [row[j] for row in rows if j < len(row)]


def _is_numeric(cell: str) -> bool:
    """Whether it looks like a number or a date."""
    return len(cell) < 64 and bool(_NUMERIC.fullmatch(cell))


def _has_expected(row: Sequence[str], expected: Collection[str]) -> bool:
    return any(cell in expected and not _is_numeric(cell) for cell in row)


def _title_rows(rows: Ints, positions: Sequence[int], expected: Collection[str]) -> int:
    """How many rows are a title: much emptier than the header, or above a blank line."""
    width = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    sizes = [sum(map(bool, row)) for row in rows]
    for top, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if not top or len(row) != width or 2 * sum(map(_is_numeric, row)) >= sizes[top]:
            continue
        above = rows[:top]
        if any(len(r) == width and sum(c in expected for c in r) > 1 for r in above):
            break
        sparse = all(
            (title[0].startswith("#") and len(title) != width)
            or (size < sizes[top] and size <= max(sizes[top] / 2, 2 if sizes[top] > 3 else 1))
            for title, size in zip(above, sizes, strict=False)
        )
        separated = positions[top] > positions[top - 1] + 1
        separated = separated and all(len(r) != width or not all(r) for r in above)
        if (sparse or separated) and _text_over_numbers(row, rows[top + 1 :]) is not False:
            return top
    # Over a table without a header, only a lone cell is surely a title.
    first_wide = next((i for i, row in enumerate(rows) if len(row) > 1), 0)
    return first_wide if width > 1 and first_wide < _MAX_TITLE_ROWS else 0


def _text_over_numbers(first: Sequence[str], body: Ints) -> bool | None:
    """Whether a word heads a column of numbers or dates. None if there is no such column."""
    answer = None
    for j, cell in enumerate(first):
        if cell and _mostly_numeric(_column(body[:20], j)):
            if cell not in MARKERS and not _is_numeric(cell):
                return True
            answer = False
    return answer


def _is_header(first: Sequence[str], body: Ints, name: str) -> bool:
    over_numbers = _text_over_numbers(first, body)
    if over_numbers or not body:
        return bool(body) or not any(map(_is_numeric, first))
    words = [(c, _column(body, j)) for j, c in enumerate(first) if c and not _is_numeric(c)]
    recurring = sum(cell in below for cell, below in words)
    if over_numbers is None and 2 * recurring <= len(words) and words:
        return True
    # Numbers can be names too, as years are, or the positions that pandas writes.
    integers = [int(cell) for cell in first if cell.isdecimal() and len(cell) < 9]
    consecutive = len(integers) > 2 and all(b == a + 1 for a, b in pairwise(integers))
    consecutive = consecutive and len(integers) == sum(map(_is_numeric, first))
    consecutive = consecutive and (len(integers) > 5 or not 0 < integers[0] < 1900)
    # A word that never recurs in a column of a few labels is likely a name.
    unique = any(10 * len(set(below)) <= len(below) for _, below in words) and not recurring
    if (consecutive or unique) and len(set(first)) == len(first):
        warn(f"{name}: its first row is taken for the header. If it is data, give --no-header.")
        return True
    warn(
        f"{name} seems to have no header, so its columns are named column_1 to "
        f"column_{len(first)}. If its first row holds the names, give --header."
    )
    return False
