"""Split rows into time periods, few enough to list in a table."""

import numpy as np

from rareboost.errors import RareBoostError
from rareboost.table.conform import conform
from rareboost.table.schema import Column
from rareboost.table.values import Categories, Dates, Ints, Values, is_missing, label_text

_MAX_PERIODS, _MAX_NAMES = 14, 120


def periods_of(values: Values) -> dict[str, Ints]:
    """Dates go by day, week, month, quarter or year. Other values go as they are, or by decile."""
    if isinstance(values, Categories):
        values = conform(Column("times", "categorical"), values)
    missing = is_missing(values)
    rows = np.flatnonzero(~missing)
    if isinstance(values, Dates):
        names, index = _by_date(values.wall_clock(values.time_zone)[rows].astype("datetime64[D]"))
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
            starts = np.unique(np.quantile(index, np.arange(10) / 10, method="higher"))
            names = [f"from {names[i]}" for i in starts]
            index = starts.searchsorted(index, "right") - 1
    periods = {name: rows[index == k] for k, name in enumerate(names)}
    return periods | {"(no time)": np.flatnonzero(missing)} if missing.any() else periods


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
