"""Synthetic rows with the edge cases on which an engine is most likely to differ from Python."""

import datetime as dt
import math
from collections.abc import Iterator
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from rareboost.features.date_parts import WEEKDAYS, DatePart
from rareboost.features.feature import Feature, FeatureDefinition
from rareboost.model.conditions import Condition, Presence, Range
from rareboost.model.data import ModelData
from rareboost.sql.conditions import conjunctions, labels_tested
from rareboost.sql.features import numbers_spelled
from rareboost.table.schema import Column
from rareboost.table.values import MONTHS

_UNSEEN = "a label never seen"
_UNSEEN_NUMBER = -987654321.5
Row = dict[Feature, Any]


def _domain(definition: FeatureDefinition, labels: set[str]) -> list[Any]:
    """Values of every sort that the feature can take, besides those at its thresholds."""
    if isinstance(definition, DatePart):
        return [*(definition.labels or range(definition.period)), None]
    column = definition.inputs[0]
    if column.kind == "numeric":
        return [0.0, None, math.nan, math.inf, -math.inf, *column.numeric_codes]
    if column.stored_as == "boolean":
        return [False, True, None]
    known = sorted({*labels, *column.missing_codes})
    if column.stored_as == "number":
        return [_UNSEEN_NUMBER, *numbers_spelled(map(column.key, known)), None, math.nan]
    spellings = (s for x in known for s in (x, f" {x} ", x.upper(), x.lower(), f"{x}\t"))
    return [_UNSEEN, *dict.fromkeys(spellings), None, "", " "]


def _passing(c: Condition, definition: FeatureDefinition, domain: list[Any]) -> Any:
    """A value that meets the condition."""
    if isinstance(c, Presence):
        return None if c.missing else domain[0]
    if isinstance(c, Range):
        low, high = -math.inf if c.low is None else c.low, math.inf if c.high is None else c.high
        if isinstance(definition, DatePart):
            return next((hour for hour in domain[:-1] if low < hour <= high), None)
        return math.nextafter(low, math.inf) if c.high is None else high
    keys = set(map(definition.key, c.labels))
    for value in domain:
        if isinstance(value, float):
            member = value in numbers_spelled(keys)
        else:
            label = str(value).lower() if isinstance(value, bool) else str(value)
            member = definition.key(label) in keys
        if member != c.negated:
            return value
    return None


def _rows(model: ModelData) -> Iterator[Row]:
    """A row that fires each rule. Each value is tried once, in a row where it alone decides."""
    labels, definitions = labels_tested(model), model.feature_set
    domains: dict[Feature, list[Any]] = {}
    tried: set[tuple[Feature, Any]] = set()
    yield {}
    value_feature = model.decision.value_feature
    at_cutoff = [(Range(value_feature, model.decision.cutoff),)] if value_feature else []
    for conditions in (*conjunctions(model), *at_cutoff):
        for f in {c.feature for c in conditions} - set(domains):
            domains[f] = _domain(definitions[f], labels[f])
        firing = {(f := c.feature): _passing(c, definitions[f], domains[f]) for c in conditions}
        yield firing
        for c in conditions:
            ends = (c.low, c.high) if isinstance(c, Range) and not c.feature.transform else ()
            points = [end for end in ends if end is not None]
            near = [math.nextafter(x, to) for x in points for to in (-math.inf, x, math.inf)]
            for value in (*near, *domains[c.feature]):
                if (c.feature, value) not in tried:
                    tried.add((c.feature, value))
                    yield firing | {c.feature: value}


def _moment(column: Column, row: Row, late: bool) -> dt.datetime | None:
    """The first or last instant of an hour that has the row's weekday and month."""
    parts = {f.transform: value for f, value in row.items() if f.column == column.name}
    if not parts or None in parts.values():
        return None
    month = MONTHS.index(parts.get("month", "Jan")) + 1
    day = dt.datetime(2024, month, 1, parts.get("hour", 23 * late))
    if "weekday" in parts:
        day += dt.timedelta((WEEKDAYS.index(parts["weekday"]) - day.weekday()) % 7)
    day += dt.timedelta(microseconds=3_599_999_999 * late)
    if column.time_zone:
        return day.replace(tzinfo=ZoneInfo(column.time_zone)).astimezone(dt.UTC)
    return day


def _series(column: Column, rows: list[Row]) -> pl.Series:
    if column.kind == "date":
        zone = column.time_zone
        cells = [_moment(column, row, i % 2 == 1) for i, row in enumerate(rows)]
        gaps = (i for i, cell in enumerate(cells) if cell is None and i)
        for i, code in zip(gaps, column.date_codes, strict=False):
            cells[i] = dt.datetime.fromisoformat(code).replace(tzinfo=dt.UTC if zone else None)
        return pl.Series(column.name, cells, pl.Datetime("us", zone))
    if column.stored_as == "duration":
        seconds = pl.Series([row.get(Feature(column.name)) for row in rows], dtype=pl.Float64)
        micros = (seconds * 1e6).round().cast(pl.Int64, strict=False)
        return micros.cast(pl.Duration("us")).alias(column.name)
    stored_as = "number" if column.kind == "numeric" else column.stored_as
    dtype = {"number": pl.Float64, "boolean": pl.Boolean}.get(stored_as, pl.String)
    return pl.Series(column.name, [row.get(Feature(column.name)) for row in rows], dtype)


def edge_rows(model: ModelData) -> pl.DataFrame:
    """Rows on and beside every threshold, with every label, and with each way to be missing."""
    rows = list(_rows(model))
    series = [_series(model.schema.by_name[name], rows) for name in model.columns]
    return pl.DataFrame(series or [pl.Series("nothing", [0])])
