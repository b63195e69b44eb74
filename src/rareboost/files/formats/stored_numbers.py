"""Keep the numbers that JSON or a workbook stores as such from being read by a decimal comma."""

from collections.abc import Callable, Collection
from decimal import Decimal

import polars as pl

from rareboost.files.numbers import CODE, parse_numbers, plain_numbers
from rareboost.table.markers import MARKERS

_MISSING = {"none", "nat", "nil", ".", *(marker.lower() for marker in MARKERS)}


def stored_numbers(
    frame: pl.DataFrame, is_stored: Callable[[str], pl.Series], codes: Collection[str]
) -> dict[str, pl.Series]:
    """The columns of numbers that hold stored fractions, in a form that each notation reads alike.

    `is_stored` marks a column's cells that are numbers in the file. The others are left as text.
    """
    dotted = (cells for cells in frame if cells.str.contains(".", literal=True).any())
    forms = {cells.name: _unambiguous(cells, is_stored(cells.name), codes) for cells in dotted}
    return {name: form for name, form in forms.items() if form is not None}


def _unambiguous(cells: pl.Series, stored: pl.Series, codes: Collection[str]) -> pl.Series | None:
    dotted = cells.str.contains(".", literal=True).fill_null(False)
    if not (fractions := dotted & stored).any():
        return None
    if not (dotted & ~stored).any() and (values := plain_numbers(cells)) is not None:
        return values
    text = cells.filter(~stored).drop_nulls().unique().str.strip_chars().str.to_lowercase()
    text = text.filter(~text.is_in(["", *_MISSING, *codes]) & ~text.str.starts_with("#"))
    point, comma, _ = parse_numbers(text)
    if (point.is_null() & comma.is_null()).any() or text.str.contains(CODE).any():
        return None  # a column of labels, which keep their spelling
    distinct = cells.filter(fractions).unique()
    return cells.replace(distinct, list(map(_without_point, distinct))).zip_with(fractions, cells)


def _without_point(number: str) -> str:
    """1.234 as 1234e-3."""
    sign, digits, exponent = Decimal(number).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
