"""Parse numbers as people type them: 1,234.50, 1.234,50, $12, (12), 12- or 12 %."""

import polars as pl

from rareboost.table.markers import MARKERS
from rareboost.table.table import Notation

_UNIT = r"(?:US|[ACR]|NZ|HK)?\p{Sc}|%|USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|INR|kr\.?|zł"
_PARTS = (
    rf"^(?<open>\()?(?<sign>[-+−])?\s*(?<before>{_UNIT})?\s*(?<inner>[-+−])?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,'’\s]*[0-9])?\.?(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
    rf"\s*(?<after>{_UNIT})?(?<last>-)?(?<close>\))?$"
)


def _pattern(mark: str, group: str) -> str:
    # Groups of two before the last are the Indian way: 12,34,567.
    groups = rf"(?:(?:{group}[0-9]{{3}})*|(?:,[0-9]{{2}})+{group}[0-9]{{3}})"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}{groups})"
    return rf"^(?:(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


_POINT, _COMMA = _pattern(r"\.", r"[,'’\s]"), _pattern(",", r"[.'’\s]")
CODE = r"^(?:0[0-9]+|[0-9]{19,})$"  # digits that a number would not keep


def plain_numbers(cells: pl.Series) -> pl.Series | None:
    """The column as numbers, if every cell is missing or is written like 12 or -1.5e3."""
    values = cells.cast(pl.Int64, strict=False)
    missing = cells.is_in(MARKERS).sum() + cells.null_count()
    if values.null_count() > missing:
        values = cells.cast(pl.Float64, strict=False).fill_nan(None)
    if values.null_count() > missing or cells.str.contains(CODE).any():
        return None
    return values


def parse_numbers(cells: pl.Series) -> pl.DataFrame:
    """Each cell's value under each notation, null if it has none, and its `unit`."""
    part = pl.col("parts").struct.field
    digits = part("digits")
    signs = pl.concat_str(map(part, ("sign", "inner", "last", "open")), ignore_nulls=True)
    valid = (part("open").is_null() == part("close").is_null()) & (signs.str.len_chars() < 2)
    sign = pl.when(signs.is_in(["", "+"])).then(1.0).otherwise(-1.0)

    def value(pattern: str, dropped: str) -> pl.Expr:
        bare = digits.str.replace_all(dropped, "").str.replace(",", ".", literal=True)
        number = bare.cast(pl.Float64, strict=False)
        return pl.when(valid & digits.str.contains(pattern)).then(sign * number)

    parsed: dict[Notation, pl.Expr] = {
        "decimal point": value(_POINT, r"[,'’\s]"),
        "decimal comma": value(_COMMA, r"[.'’\s]"),
    }
    unit = pl.concat_str(part("before"), part("after"), ignore_nulls=True)
    parts = cells.str.extract_groups(_PARTS).to_frame("parts")
    return parts.select(*(e.alias(n) for n, e in parsed.items()), unit.alias("unit"))


def downcast(values: pl.Series) -> pl.Series:
    """Whole numbers as integers, so that 1 and 1.0 are one label."""
    if values.dtype.is_float() and ((values % 1 == 0) & (values.abs() < 2**53)).all():
        return values.cast(pl.Int64)
    return values


def may_be_thousands(cells: pl.Series) -> bool:
    """Whether every point in these plain numbers could separate thousands, as in 1.234."""
    for part in (cells.head(100), cells):
        dotted = part.filter(part.str.contains(".", literal=True))
        if not dotted.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$").all():
            return False
    return len(dotted) > 0
