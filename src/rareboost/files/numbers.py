"""Numbers as people type them: 1,234.50, 1.234,50, $12, (12), 12-, 12 % and the like."""

import polars as pl

from rareboost.table.markers import MARKERS
from rareboost.table.table import Notation

_UNIT = r"(?:US|[ACR]|NZ|HK)?\p{Sc}|%|USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|INR|kr\.?|zł"
_PARTS = (
    rf"^(?<open>\()?(?<sign>[-+−])?\s*(?<before>{_UNIT})?\s*(?<inner>[-+−])?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,'’\s]*[0-9])?\.?(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
    rf"\s*(?<after>{_UNIT})?(?<last>-)?(?<close>\))?$"
)


def _grammar(mark: str, group: str) -> str:
    # Groups of two before the last are the Indian way: 12,34,567.
    groups = rf"(?:(?:{group}[0-9]{{3}})*|(?:,[0-9]{{2}})+{group}[0-9]{{3}})"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}{groups})"
    return rf"^(?:(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


_POINT, _COMMA = _grammar(r"\.", r"[,'’\s]"), _grammar(",", r"[.'’\s]")
CODE = r"^(?:0[0-9]+|[0-9]{19,})$"  # digits that a number would not keep


def plain_numbers(cells: pl.Series) -> pl.Series | None:
    """The column as numbers, if it holds nothing but those in a programmer's form, and markers."""
    values = cells.cast(pl.Int64, strict=False)
    absent = cells.is_in(MARKERS).sum() + cells.null_count()
    if values.null_count() > absent:
        values = cells.cast(pl.Float64, strict=False).fill_nan(None)
    if values.null_count() > absent or cells.str.contains(CODE).any():
        return None
    return values


def readings(cells: pl.Series) -> pl.DataFrame:
    """Each cell's value under each notation, null if it has none, and its `unit`."""
    part = pl.col("parts").struct.field
    digits = part("digits")
    signs = pl.concat_str(map(part, ("sign", "inner", "last", "open")), ignore_nulls=True)
    sound = (part("open").is_null() == part("close").is_null()) & (signs.str.len_chars() < 2)
    sign = pl.when(signs.is_in(["", "+"])).then(1.0).otherwise(-1.0)

    def value(grammar: str, dropped: str) -> pl.Expr:
        bare = digits.str.replace_all(dropped, "").str.replace(",", ".", literal=True)
        number = bare.cast(pl.Float64, strict=False)
        return pl.when(sound & digits.str.contains(grammar)).then(sign * number)

    named: dict[Notation, pl.Expr] = {
        "decimal point": value(_POINT, r"[,'’\s]"),
        "decimal comma": value(_COMMA, r"[.'’\s]"),
    }
    unit = pl.concat_str(part("before"), part("after"), ignore_nulls=True)
    parts = cells.str.extract_groups(_PARTS).to_frame("parts")
    return parts.select(*(e.alias(n) for n, e in named.items()), unit.alias("unit"))


def narrowed(values: pl.Series) -> pl.Series:
    """Whole numbers as integers, so that 1 and 1.0 are one label."""
    if values.dtype.is_float() and ((values % 1 == 0) & (values.abs() < 2**53)).all():
        return values.cast(pl.Int64)
    return values


def may_be_grouped(cells: pl.Series) -> bool:
    """Whether every point in these plain numbers could part thousands, as in 1.234."""
    for part in (cells.head(100), cells):
        dotted = part.filter(part.str.contains(".", literal=True))
        if not dotted.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$").all():
            return False
    return len(dotted) > 0
