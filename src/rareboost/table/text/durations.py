"""Parse durations as libraries write them: 3 days 04:00:00, 1 day, 4:00:00 or P3DT4H."""

import polars as pl

_SECONDS = r"[0-9]+(?:\.[0-9]+)?"
_CLOCK = rf"(?<h1>[0-9]+):(?<m1>[0-5][0-9]):(?<s1>{_SECONDS})"
_WORDS = rf"(?:(?<d1>-?[0-9]+) days?,? ?\+?)?(?:{_CLOCK})?"
_ISO = (
    rf"(?<minus>-)?P(?:(?<d2>-?[0-9]+)D)?"
    rf"(?:T(?:(?<h2>[0-9]+)H)?(?:(?<m2>[0-9]+)M)?(?:(?<s2>{_SECONDS})S)?)?"
)
_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
# A bare 04:00:00 may be a time of day, and a bare 30 days may be a label.
CERTAIN_DURATION = r"days?,? \+?[0-9]|^-?P(-?[0-9]+D)?T[0-9]"


def parse_durations(cells: pl.Series) -> pl.Series:
    """Each cell's duration, or null if it is not one."""
    parts = cells.str.extract_groups(rf"^(?:{_WORDS}|{_ISO})$").struct.unnest()
    amounts = [pl.coalesce(f"{u}1", f"{u}2").cast(pl.Float64) * size for u, size in _UNITS.items()]
    sign = pl.when(pl.col("minus").is_null()).then(1e6).otherwise(-1e6)
    micros = (sign * pl.sum_horizontal(amounts)).round().cast(pl.Int64, strict=False)
    total = pl.when(pl.coalesce(amounts).is_not_null()).then(micros.cast(pl.Duration("us")))
    return parts.select(total).to_series()
