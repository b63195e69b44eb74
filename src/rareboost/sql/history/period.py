"""The newest rows of a log, and the earlier ones that their history needs."""

import math
from typing import NamedTuple

import numpy as np

from rareboost.errors import RareBoostError
from rareboost.features.history.events import ticks_of
from rareboost.features.history.joining import look_back
from rareboost.features.history.statistics import scale_of
from rareboost.model.data import ModelData
from rareboost.sql.dialect import Dialect
from rareboost.table.schema import Column
from rareboost.table.table import as_table

_DAY = 86_400 * 10**6
_FIRST_DAY = np.datetime64("1900-01-01")


class ScoredPeriod(NamedTuple):
    """In ticks."""

    scored_from: int
    read_from: int | None  # None for the start of the log


def period_since(model: ModelData, since: object) -> ScoredPeriod:
    if not model.schema.log:
        raise RareBoostError(
            "since= (--since) is for a model of a log, and this one was fitted without entities. "
            "Leave it out, and add a WHERE to the query."
        )
    time = model.schema.by_name[model.schema.log.time]
    try:
        if isinstance(since, bool) or np.ndim(since):  # type: ignore[arg-type]
            raise RareBoostError("not one time")
        start = int(ticks_of(time, as_table({time.name: [since]}))[0])
    except RareBoostError:
        form = "a number in their unit"
        if time.kind == "date":
            form = "a date such as 2025-06-01 or '2025-06-01 12:00:00'"
            form += "" if time.time_zone else ", without a time zone"
        raise RareBoostError(
            f"since= (--since) is {since!r}. For the times in {time.name!r}, give {form}."
        ) from None
    reach = look_back(model.past) if model.past else 0
    return ScoredPeriod(start, None if reach is None else start - reach)


def from_tick(dialect: Dialect, time: Column, name: str, tick: int) -> str:
    """The test that a row's tick, in the column `name`, is at least this one."""
    return f"{name} >= {tick + dialect.epoch * 10**6 * (time.kind == 'date')}"


def roughly_from(dialect: Dialect, time: Column, tick: int | None) -> str:
    """A WHERE on the raw column, which an index can serve. It keeps all rows from the tick on.

    It also keeps the times that it cannot place, so that the query reads them or fails on them.
    """
    cell = f"t.{dialect.identifier(time.name)}"
    if tick is None:
        return ""
    if time.kind == "date":
        # A day's margin covers any zone. A date compares rightly with ISO text too.
        day = np.datetime64(tick // _DAY - 1, "D")
        if day <= _FIRST_DAY:
            return ""
        return f"WHERE {cell} >= '{day}' OR {cell} < '{_FIRST_DAY}' OR {cell} IS NULL"
    least = math.floor((tick - 1 - abs(tick) * 1e-9) / scale_of(time))
    bound = str(least) if abs(least) < 2**63 else dialect.literal(least)
    # SQLite would compare text with the bound's digits, but any text is at least ''.
    any_text = f" OR {cell} >= ''" * (dialect.name == "sqlite")
    return f"WHERE {cell} >= {bound}{any_text} OR {cell} IS NULL"
