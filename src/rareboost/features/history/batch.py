"""The engine for tables: one sort for each entity, running totals, and binary search."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rareboost.features.history.events import RARE, UNKNOWN, Events
from rareboost.features.history.statistics import MAX_TICKS, Ages, History, Series
from rareboost.runtime.threads import Map, serial_map
from rareboost.table.values import Bools, Floats, Ints


def history_columns(
    events: Events,
    features: Iterable[History],
    rows: Ints,
    sources: Ints | None = None,
    each: Map = serial_map,
) -> dict[str, Floats]:
    """The features of these rows, by name. Their past is the `sources`, by default every row."""
    timeline, by_entity = _Timeline(events, sources), dict[tuple[str, ...], dict[str, History]]()
    for feature in features:
        by_entity.setdefault(feature.over.by, {})[feature.name] = feature
    wanted = np.full(len(events.ticks), -1, np.int32)
    wanted[rows] = np.arange(len(rows))

    def compute(by: tuple[str, ...]) -> dict[str, Floats]:
        past, columns = _EntityPast(timeline, by, wanted), {}
        for name, feature in by_entity[by].items():
            columns[name] = np.empty(len(rows))
            columns[name][past.places] = feature.of(past)
        return columns

    return {name: x for columns in each(compute, by_entity) for name, x in columns.items()}


class _Timeline:
    """The rows in order of time."""

    def __init__(self, events: Events, sources: Ints | None) -> None:
        rows = np.arange(len(events.ticks), dtype=np.int32) if sources is None else sources
        ticks = events.ticks if sources is None else events.ticks[sources]
        if (ticks[1:] < ticks[:-1]).any():
            order = ticks.argsort()
            rows, ticks = rows[order], ticks[order]
        self.events, self.rows, self.ticks = events, rows, ticks

    def keys(self, names: tuple[str, ...]) -> Ints:
        """Sorted. A row's group is in the high 32 bits of its key, and its place in time below."""
        keys = self.events.groups(names)[self.rows].astype(np.int64)
        keys <<= 32
        keys |= np.arange(len(keys))
        keys.sort()
        return keys


def _places(keys: Ints) -> NDArray[np.int32]:
    return keys.astype(np.int32)  # which keeps the low 32 bits


class _EntityPast:
    """Its rows, and its answers, are in order of entity and then of time."""

    def __init__(self, timeline: _Timeline, by: tuple[str, ...], wanted: NDArray[np.int32]) -> None:
        self.timeline, self.events, self.keys = timeline, timeline.events, timeline.keys(by)
        self.rows = timeline.rows[_places(self.keys)]
        places = wanted[self.rows]
        asked, self.places = self.keys[places >= 0], places[places >= 0]
        self.groups = asked >> 32 << 32
        # Searches are many times faster in order of time, so the answers are put in order later.
        is_asked = wanted[timeline.rows] >= 0
        self.times = timeline.ticks[is_asked]
        self.in_time = (is_asked.cumsum(dtype=np.int32) - 1)[_places(asked)]
        self._end, self._running = cache(self._find_end), cache(self._running_count)

    def _find_end(self, age: int | None) -> NDArray[np.int32]:
        """The position after each row's own entity's rows that are at least this old."""
        bounds = self.groups
        if age is not None:
            older = self.timeline.ticks.searchsorted(self.times - age, "right").astype(np.int32)
            bounds = bounds + np.where(bounds < 0, 0, older[self.in_time])
        return self.keys.searchsorted(bounds).astype(np.int32)

    def _range(self, ages: Ages) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        return self._end(None if ages.far is None else ages.far + 1), self._end(ages.near)

    def _members(self, series: Series) -> Bools:
        events = self.events
        match series.rows:
            case "all":
                return np.ones(len(self.rows), bool)
            case "valued":
                return events.amounts(series.of)[1][self.rows]
            case "known":
                return np.asarray(events.outcomes[self.rows] != UNKNOWN)
            case "rare":
                return np.asarray(events.outcomes[self.rows] == RARE)
        keys = self.timeline.keys((*series.by, str(series.of)))
        places, members = _places(keys), np.zeros(len(events.ticks), bool)
        pause = 2 * MAX_TICKS if series.pause is None else series.pause
        breaks = (np.diff(keys >> 32) != 0) | (np.diff(self.timeline.ticks[places]) > pause)
        ends = np.append(True, breaks) if series.rows == "opens" else np.append(breaks, True)
        members[self.timeline.rows[places]] = ends[: len(keys)] & (keys >= 0)
        return members[self.rows]

    def _running_count(self, series: Series) -> NDArray[np.int32]:
        return np.append(np.int32(0), self._members(series).cumsum(dtype=np.int32))

    def count(self, series: Series, ages: Ages) -> NDArray[Any]:
        start, stop = self._range(ages)
        if series.rows == "all":
            return stop - start
        return self._running(series)[stop] - self._running(series)[start]

    def total(self, series: Series, ages: Ages) -> NDArray[Any]:
        """A running total may wrap around, but the difference of two is still exact."""
        start, stop = self._range(ages)
        running = np.append(0, self.events.amounts(series.of)[0][self.rows].cumsum())
        return np.asarray(running[stop] - running[start])

    def least_age(self, series: Series, ages: Ages) -> NDArray[Any]:
        start, stop = self._range(ages)
        after = np.where(self._members(series), np.arange(1, len(self.rows) + 1, dtype=np.int32), 0)
        last = np.append(0, np.maximum.accumulate(after))[stop] - 1
        age = self.times[self.in_time] - self.timeline.ticks[_places(self.keys[last])]
        return np.where(last >= start, age, np.nan)

    def minus(self, a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(a - b)

    def ratio(self, a: NDArray[Any], b: NDArray[Any] | float) -> NDArray[Any]:
        return np.asarray(a / np.where(b == 0, np.nan, b))
