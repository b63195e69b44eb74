"""Parse dates as people type them: 2024-01-31, 31/01/2024, 1/31/24 5:16 PM or 31 Jan 2024."""

import re

import polars as pl

from rareboost.table.values import MONTHS

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_DAY = "|".join(
    [
        r"(?<y1>[0-9]{4})[-/.](?<m1>[0-9]{1,2}|[a-z]{3,9})[-/.](?<d1>[0-9]{1,2})",
        r"(?<a2>[0-9]{1,2})[-/](?<b2>[0-9]{1,2})[-/](?<y2>[0-9]{4}|[0-9]{2})",
        r"(?<a3>[0-9]{1,2})\. ?(?<b3>[0-9]{1,2})\. ?(?<y3>[0-9]{4})",
        r"(?<a4>[0-9]{2})\.(?<b4>[0-9]{2})\.(?<y4>[0-9]{2})",
        r"(?<d5>[0-9]{1,2})(?:st|nd|rd|th|\.)?[-/ ]?(?<m5>[a-z]{3,9})\.?,?[-/ ]?"
        r"(?<y5>[0-9]{4}|[0-9]{2})",
        r"(?<m6>[a-z]{3,9})\.?[-/ ](?<d6>[0-9]{1,2})(?:st|nd|rd|th)?,?[-/ ](?<y6>[0-9]{4})",
        r"(?<y7>[0-9]{4})(?<m7>[0-9]{2})(?<d7>[0-9]{2})",
    ]
)
_TIME = (
    r"(?:(?:t|:|,?\s+)(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})"
    r"(?::(?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)?\s*(?<half>[ap]m)?"
    r"\s*(?<zone>z|utc|gmt|(?<east>[-+])(?<hours>[0-9]{2}):?(?<minutes>[0-9]{2})?)?)?"
)
# A month, a quarter or a week stands for its first day.
_PERIODS = {
    r"^((?:19|20)[0-9]{2})-([01][0-9])$": "$1-$2-01",
    r"^([A-Za-z]{3,9})[- ]((?:19|20)[0-9]{2})$": "1 $1 $2",
    **{rf"^((?:19|20)[0-9]{{2}})[- ]?Q{q + 1}$": f"$1-{3 * q + 1}-01" for q in range(4)},
    r"^([0-9]{4}-[0-9]{2}-[0-9]{2})/[0-9]{4}-[0-9]{2}-[0-9]{2}$": "$1",
}
_PATTERN = rf"(?i)^{_WEEKDAY}(?:{_DAY}){_TIME}$"
_DATE_LIKE = re.compile(r"\d[-/.] ?\d+[-/.] ?\d|(?i:" + "|".join(MONTHS) + r")\D*\d")
_FULL = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: str(number)
    for names in (_FULL.split(), [month.lower() for month in MONTHS])
    for number, spelling in enumerate(names, 1)
} | {"sept": "9"}
_SECONDS = "%Y-%m-%d %H:%M:%S"
_ISO = {10: "%Y-%m-%d", 19: _SECONDS, 23: _SECONDS + ".%3f", 26: _SECONDS + ".%6f"}  # by length


def may_be_date(cell: str) -> bool:
    """A quick test that every date passes."""
    return bool(_DATE_LIKE.search(cell[:60]))


def periods_as_dates(cells: pl.Series) -> pl.Series:
    """Cells such as 2024-12, Dec-2024 or 2024Q4 as dates, if all are periods. Else the cells."""
    known = cells.drop_nulls()
    if known.is_empty() or not known.str.contains("|".join(_PERIODS)).all():
        return cells
    if all(t[:4].isdigit() and t[5:] == str(int(t[:4]) + 1)[2:] for t in known):
        return cells  # seasons, such as 2009-10 and 2010-11
    dates = cells
    for pattern, date in _PERIODS.items():
        dates = dates.str.replace(pattern, date)
    return dates if parse_dates(dates).to_series().null_count() == cells.null_count() else cells


def iso_dates(cells: pl.Series) -> pl.Series | None:
    """The column as dates, if all are in one ISO form without a zone, which is quick to read."""
    known = cells.drop_nulls()
    first = known[0] if len(known) else ""
    if len(first) not in _ISO or first[4] != "-" or (known.str.len_bytes() != len(first)).any():
        return None
    form = _ISO[len(first)].replace(" ", "T") if "T" in first else _ISO[len(first)]
    parsed = pl.first().str.to_datetime(form, time_unit="us", strict=False, cache=False)
    # Only the streaming engine parses one column on several threads.
    values = cells.to_frame().lazy().select(parsed).collect(engine="streaming").to_series()
    return values if values.null_count() == cells.null_count() else None


def parse_dates(cells: pl.Series) -> pl.DataFrame:
    """Each cell read day first and month first, or null. `unit` says if it has a zone."""
    part = pl.col("parts").struct.field

    def first(*names: str) -> pl.Expr:
        return pl.coalesce(map(part, names))

    year = first(*(f"y{i}" for i in range(1, 8)))
    century = pl.when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19"))
    year = pl.when(year.str.len_bytes() == 2).then(century + year).otherwise(year)
    hour = part("hour").cast(pl.Int32).fill_null(0)
    from_12_hour = hour % 12 + 12 * (part("half") == "pm").cast(pl.Int32)
    hour = pl.when(part("half").is_null()).then(hour).when(hour <= 12).then(from_12_hour)
    east = 60 * part("hours").cast(pl.Int32) + part("minutes").cast(pl.Int32).fill_null(0)
    east = pl.when(part("east") == "-").then(-east).otherwise(east).fill_null(0)

    def instant(day: str, month: str) -> pl.Expr:
        fields = (
            first("m1", "m5", "m6", "m7", *(month + i for i in "234")).replace(_MONTHS),
            first("d1", "d5", "d6", "d7", *(day + i for i in "234")),
            hour.cast(pl.String),
            part("minute").fill_null("0"),
            part("second").fill_null("0"),
        )
        fraction = part("fraction").fill_null("").str.pad_end(6, "0").str.head(6)
        text = pl.concat_str(year, *(f.str.zfill(2) for f in fields), separator="-")
        form = "%Y-%m-%d-%H-%M-%S.%6f"
        clock = (text + "." + fraction).str.to_datetime(form, time_unit="us", strict=False)
        return clock - pl.duration(minutes=east)

    parts = cells.str.to_lowercase().str.extract_groups(_PATTERN).to_frame("parts")
    zoned = pl.when(part("zone").is_null()).then(pl.lit("")).otherwise(pl.lit("zone"))
    return parts.select(
        instant("a", "b").alias("day first"),
        instant("b", "a").alias("month first"),
        zoned.alias("unit"),
    )
