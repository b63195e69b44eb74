"""Find the table among a file's rows: past any title and units, and short of any totals."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import isclose

from rareboost.errors import RareBoostError, listing, warn
from rareboost.files.raw import File, check_names, check_width, shown
from rareboost.table.markers import MARKERS

Rows = Sequence[Sequence[str]]
SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 30
_FIGURE = re.compile(r"[-+(]?[$€£]? ?[.,]?\d[\d.,:/ T-]*([eE][-+]?\d+)? ?[%€)Z]?")
_UNIT = re.compile(r"[(\[].+[)\]]|°[CF]?|[$€£¥%]|USD|EUR|GBP|[kmc]?[gm]|years|days")
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|totale|totaal)\s*:?")


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    start: int  # the position of the first row of data
    positional: bool
    blank: frozenset[str]


def find_layout(rows: Rows, file: File) -> Layout:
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
            f"({shown(next(filter(None, cells[0])))}) is taken for a title."
        )
    first, body = cells[top], cells[top + 1 :]
    if header is None:
        header = _names_any(first, expected) or _is_header(first, body, name)
    if not header:
        names = [f"column_{j + 1}" for j in range(len(first))]
        unused = (n for j, n in enumerate(names) if not any(_at(cells[top:], j)))
        return Layout(tuple(names), filled[top][0], True, frozenset(unused))
    names = [cell or f"Unnamed: {j}" for j, cell in enumerate(first)]
    blank = frozenset(n for n, cell in zip(names, first, strict=True) if not cell)
    if body and _is_units(body[0], body[1:], file.codes):
        warn(
            f"{name}: the row under the header ({listing(filter(None, body[0]), 3)}) is taken for "
            "units, and skipped."
        )
        top += 1
    return Layout(check_names(name, names), filled[top][0] + 1, False, blank)


def is_footer(last: Sequence[str], body: Rows, name: str) -> bool:
    """Whether the last row surely holds totals. One that only may is pointed out, and kept.

    `body` holds the rows before it, or the last SAMPLE_ROWS of them.
    """
    cells = [cell.strip() for cell in last]
    filled = [(j, cell) for j, cell in enumerate(cells) if cell]
    body = [[cell.strip() for cell in row] for row in body if "".join(row).strip()]
    label = filled.pop(0) if filled and _TOTAL.fullmatch(filled[0][1]) else None
    if not body or not filled or (label and label[1] in _at(body, label[0])):
        return False
    sums = [_may_be_sum(cell, _at(body, j)) for j, cell in filled if _is_figure(cell)]
    if label and len(sums) == len(filled):
        gaps = any(not cell and all(_at(body, j)) for j, cell in enumerate(cells))
        if gaps or any(sums) or _holds_figures(_at(body, label[0])):
            warn(f"{name}: its last row ({shown(label[1])}) is taken for totals, and skipped.")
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


def _is_units(row: Sequence[str], body: Rows, codes: Collection[str]) -> bool:
    """Whether the row has words where figures follow, and next to nothing elsewhere."""
    units = []
    for j, cell in enumerate(row):
        if not cell:
            continue
        below = _at(body, j)
        if _is_figure(cell) or cell in MARKERS or cell.lower() in codes or cell in below:
            return False
        if _holds_figures(below):
            units.append(cell)
        elif cell != "-" and not _UNIT.fullmatch(cell):
            return False
    return len(units) > 1 or any(map(_UNIT.fullmatch, units))


def _holds_figures(cells: Sequence[str]) -> bool:
    known = [cell for cell in cells[:20] if cell and cell not in MARKERS]
    return 2 * sum(map(_is_figure, known)) > len(known)


def _at(rows: Rows, j: int) -> list[str]:
    return [row[j] for row in rows if j < len(row)]


def _is_figure(cell: str) -> bool:
    return len(cell) < 64 and bool(_FIGURE.fullmatch(cell))


def _names_any(row: Sequence[str], expected: Collection[str]) -> bool:
    return any(cell in expected and not _is_figure(cell) for cell in row)


def _title_rows(rows: Rows, positions: Sequence[int], expected: Collection[str]) -> int:
    """Rows are a title if they are much emptier than a row of words under them, or set apart."""
    width = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    sizes = [sum(map(bool, row)) for row in rows]
    for top, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if not top or len(row) != width or 2 * sum(map(_is_figure, row)) >= sizes[top]:
            continue
        above = rows[:top]
        if any(len(r) == width and sum(c in expected for c in r) > 1 for r in above):
            break
        slight = all(
            (title[0].startswith("#") and len(title) != width)
            or (size < sizes[top] and size <= max(sizes[top] / 2, 2 if sizes[top] > 3 else 1))
            for title, size in zip(above, sizes, strict=False)
        )  # fmt: skip
        apart = positions[top] > positions[top - 1] + 1
        apart = apart and all(len(r) != width or not all(r) for r in above)
        if (slight or apart) and _words_over_figures(row, rows[top + 1 :]) is not False:
            return top
    # Over a table without a header, only a lone cell is surely a title.
    lone = next((i for i, row in enumerate(rows) if len(row) > 1), 0)
    return lone if width > 1 and lone < _MAX_TITLE_ROWS else 0


def _words_over_figures(first: Sequence[str], body: Rows) -> bool | None:
    """Whether a word heads a column of numbers or dates. None if there is no such column."""
    answer = None
    for j, cell in enumerate(first):
        if cell and _holds_figures(_at(body[:20], j)):
            if cell not in MARKERS and not _is_figure(cell):
                return True
            answer = False
    return answer


def _is_header(first: Sequence[str], body: Rows, name: str) -> bool:
    over_figures = _words_over_figures(first, body)
    if over_figures or not body:
        return bool(body) or not any(map(_is_figure, first))
    words = [(cell, _at(body, j)) for j, cell in enumerate(first) if cell and not _is_figure(cell)]
    recurring = sum(cell in below for cell, below in words)
    if over_figures is None and 2 * recurring <= len(words) and words:
        return True
    # Numbers can be names too, as years are, or the positions that pandas writes.
    counts = [int(cell) for cell in first if cell.isdecimal() and len(cell) < 9]
    counting = len(counts) > 2 and all(b == a + 1 for a, b in pairwise(counts))
    counting = counting and len(counts) == sum(map(_is_figure, first))
    counting = counting and (len(counts) > 5 or not 0 < counts[0] < 1900)
    foreign = any(10 * len(set(below)) <= len(below) for _, below in words) and not recurring
    if (counting or foreign) and len(set(first)) == len(first):
        warn(f"{name}: its first row is taken for the header. If it is data, give --no-header.")
        return True
    warn(
        f"{name} seems to have no header, so its columns are named column_1 to "
        f"column_{len(first)}. If its first row holds the names, give --header."
    )
    return False
