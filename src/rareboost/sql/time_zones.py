"""A time zone's offsets from UTC, for an engine that may not have them."""

import datetime as dt
from bisect import bisect_left
from functools import cache
from zoneinfo import ZoneInfo

_DAY = 86_400
_FIRST, _LAST = -25_567 * _DAY, 47_482 * _DAY  # the starts of 1900 and 2100
_BEFORE_ANY = -(10**11)
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


@cache
def offset_changes(name: str) -> dict[int, int]:
    """Each offset in seconds, in order, by the second since 1970 at which it starts."""
    zone = ZoneInfo(name)

    def offset(second: int) -> int:
        local = (_EPOCH + dt.timedelta(seconds=second)).astimezone(zone)
        return int((local.utcoffset() or dt.timedelta()).total_seconds())

    changes = {_BEFORE_ANY: (current := offset(_FIRST))}
    for day in range(_FIRST, _LAST, _DAY):
        if offset(day + _DAY) != current:
            seconds = range(day, day + _DAY + 1)
            start = seconds[bisect_left(seconds, True, key=lambda s: offset(s) != current)]
            changes[start] = current = offset(start)
    return changes
