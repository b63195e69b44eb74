"""A feature is a column, or a part of a date column that recurs."""

import datetime as dt
from typing import Literal
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray

from rareboost.table.schema import Schema, conform
from rareboost.table.table import Table
from rareboost.table.values import Categories, Dates, Floats

Transform = Literal["weekday", "hour", "month"]
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


class Feature(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    column: str
    transform: Transform | None = None


def features_of(schema: Schema) -> list[Feature]:
    parts: tuple[Transform, ...] = ("weekday", "hour", "month")
    return [
        Feature(column.name, transform)
        for column in schema.columns
        if not column.left_out
        for transform in (parts if column.kind == "date" else (None,))
    ]


def is_categorical(feature: Feature, schema: Schema) -> bool:
    """Weekdays and months are categories; the hour is a number."""
    kind = schema.by_name[feature.column].kind
    return kind == "categorical" or feature.transform in ("weekday", "month")


def feature_values(feature: Feature, schema: Schema, table: Table) -> Floats | Categories:
    column = schema.by_name[feature.column]
    values = conform(column, table[column.name])
    if not isinstance(values, Dates):
        return values
    clock = wall_clock(values, column.time_zone)
    absent = np.isnat(clock)
    if feature.transform == "hour":
        return np.where(absent, np.nan, clock.astype("datetime64[h]").astype(np.int64) % 24)
    labels: tuple[str, ...]
    if feature.transform == "weekday":  # day 0, 1 January 1970, was a Thursday
        codes, labels = (clock.astype("datetime64[D]").astype(np.int64) + 3) % 7, WEEKDAYS
    else:
        codes, labels = clock.astype("datetime64[M]").astype(np.int64) % 12, MONTHS
    return Categories(np.where(absent, -1, codes).astype(np.int32), labels)


def wall_clock(dates: Dates, time_zone: str | None) -> NDArray[np.datetime64]:
    """What a clock in the zone showed. Dates without a zone are taken to show that already."""
    if dates.time_zone is None or time_zone in (None, "UTC"):
        return dates.ticks
    # Offsets change only on the quarter hour, so few need looking up.
    seconds = dates.ticks.astype("datetime64[s]").astype(np.int64).clip(-6e10, 25e10)
    quarters, index = np.unique(seconds // 900, return_inverse=True)
    zone, epoch = ZoneInfo(str(time_zone)), dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
    moments = (epoch + dt.timedelta(minutes=15 * int(quarter)) for quarter in quarters)
    offsets = np.array([m.astimezone(zone).utcoffset() for m in moments], "timedelta64[us]")
    return np.asarray(dates.ticks + offsets[index])
