"""Split rows into time periods, few enough to list in a table."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from rareboost.errors import RareBoostError
from rareboost.partitions.parts import Parts, stack
from rareboost.runtime.progress import Progress
from rareboost.table.conform import as_times
from rareboost.table.values import (
    Categories,
    Dates,
    Ints,
    Values,
    is_missing,
    label_text,
)

_MAX_PERIODS, _MAX_NAMES = 14, 120
_MAX_NUMBERS = 20_000  # distinct times to remember; neighbours beyond that are pooled
_NO_TIME = "(no time)"


class PeriodIndex(NamedTuple):
    """The periods of a large table. The last one is for rows without a time."""

    names: list[str]
    times: pl.Series  # distinct and sorted
    period: Ints  # of each of those

    def of(self, column: pl.Series) -> Ints:
        times = _coarse(column)
        index, known = np.full(len(times), len(self.names) - 1), times.is_not_null().to_numpy()
        if known.any():
            after = self.times.search_sorted(times.drop_nulls().cast(self.times.dtype), "right")
            index[known] = self.period[after.to_numpy() - 1]
        return index


def find_periods(parts: Parts, name: str, progress: Progress) -> PeriodIndex:
    """The periods that `periods_of` would give for the whole column, in one pass."""
    batches = parts.map(partial(_tally, name), [name], step="Finding periods", progress=progress)
    tally = reduce(lambda *both: _pooled(stack(both)), batches)
    periods = periods_of(as_times(tally["time"]), tally["rows"].to_numpy())
    period = np.zeros(len(tally), np.int64)
    for k, positions in enumerate(periods.values()):
        period[positions] = k
    return PeriodIndex([*periods, _NO_TIME], tally["time"], period)


def _tally(name: str, frame: pl.DataFrame, position: int) -> pl.DataFrame:
    times = _coarse(frame.get_column(name)).drop_nulls()
    return _pooled(pl.DataFrame({"time": times, "rows": np.ones(len(times), np.int64)}))


def _pooled(tally: pl.DataFrame) -> pl.DataFrame:
    tally = tally.group_by("time").sum().sort("time")
    if len(tally) <= _MAX_NUMBERS or tally["time"].dtype == pl.Date:
        return tally
    rows = pl.col("rows")
    pools = tally.group_by(pool=rows.cum_sum() * _MAX_NUMBERS // rows.sum(), maintain_order=True)
    return pools.agg(pl.col("time").first(), rows.sum()).drop("pool")


def _coarse(column: pl.Series) -> pl.Series:
    """Dates as days on their own clock, and other times as they are."""
    values = as_times(column)
    if isinstance(values, Dates):
        return pl.Series(_days(values))
    if isinstance(values, Categories):
        return pl.Series([*values.labels, None], dtype=pl.String).gather(values.codes)
    return pl.Series(values, nan_to_null=True)


def _days(dates: Dates) -> np.ndarray:
    return dates.wall_clock(dates.time_zone).astype("datetime64[D]")


def periods_of(values: Values, counts: Ints | None = None) -> dict[str, Ints]:
    """Dates go by day, week, month, quarter or year. Other values go as they are, or by decile.

    Each value stands for one row, or for its `counts`.
    """
    missing = is_missing(values)
    rows = np.flatnonzero(~missing)
    if isinstance(values, Dates):
        names, index = _by_date(_days(values)[rows])
    elif isinstance(values, Categories):
        used, index = np.unique(values.codes[rows], return_inverse=True)
        names = [values.labels[code] for code in used]
        if len(names) > _MAX_NAMES:
            raise RareBoostError(
                f"The times are text with {len(names):,} different values, such as {names[0]!r}. "
                "Give dates, numbers, or the names of a few periods."
            )
    else:
        distinct, index = np.unique(values[rows], return_inverse=True)
        names = list(map(label_text, distinct))
        if len(names) > _MAX_PERIODS:
            up_to = np.bincount(index, None if counts is None else counts[rows]).cumsum()
            deciles = np.ceil((up_to[-1] - 1) * (np.arange(10) / 10))
            starts = np.unique(up_to.searchsorted(deciles, "right"))
            names = [f"from {names[i]}" for i in starts]
            index = starts.searchsorted(index, "right") - 1
    periods = {name: rows[index == k] for k, name in enumerate(names)}
    return periods | {_NO_TIME: np.flatnonzero(missing)} if missing.any() else periods


def _by_date(days: np.ndarray) -> tuple[list[str], Ints]:
    months = days.astype("datetime64[M]")
    units = {
        "{}": days,
        "week of {}": days - (days.astype(np.int64) + 3) % 7,  # day 0 was a Thursday
        "{:.7}": months,
        "quarter from {}": months - months.astype(np.int64) % 3,
        "{:.4}": days.astype("datetime64[Y]"),
    }
    for template, starts in units.items():
        distinct, index = np.unique(starts, return_inverse=True)
        names = [template.format(str(start)) for start in distinct[:_MAX_NAMES]]
        if len(distinct) <= _MAX_PERIODS:
            break
    return names, np.minimum(index, len(names) - 1)
