"""The engine for tables: one sort for each entity, running totals, and binary search."""

from collections.abc import Callable, Hashable, Iterable
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rareboost.features.history.events import RARE, UNKNOWN, Events
from rareboost.features.history.statistics import MAX_TICKS, Ages, History, Series
from rareboost.runtime.threads import Map, serial_map
from rareboost.table.values import Bools, Floats, Ints

Positions = NDArray[np.int32]
_CHUNK = 1 << 16  # the rows that a thread takes at once, so that its temporaries stay in cache
_KEPT = 4  # running totals; features are sorted so that those which share one come together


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
    wanted[rows] = np.arange(len(rows), dtype=np.int32)
    wanted, columns = timeline.of(wanted), {}
    for by, own in by_entity.items():  # one at a time, since each needs arrays as long as the log
        entity = _EntityRows(timeline, by, wanted, each)
        for feature in sorted(own.values(), key=lambda f: (f.over.of or "", f.rows)):
            columns[feature.name] = entity.column(feature)
        del entity
    return columns


def _in_chunks(each: Map, dtype: type, size: int, compute: Callable[[slice], Any]) -> NDArray[Any]:
    result: NDArray[Any] = np.empty(size, dtype)
    each(lambda rows: result.__setitem__(rows, compute(rows)), _chunks(size))
    return result


def _chunks(size: int) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, size, _CHUNK)]


def _search(ordered: Ints, ascending: Ints, side: Any = "left") -> Ints:
    """Only the stretch between the first answer and the last is searched."""
    low, high = ordered.searchsorted(ascending[[0, -1]], side)
    return np.asarray(low + ordered[low:high].searchsorted(ascending, side))


class _Timeline:
    """The rows in order of time."""

    def __init__(self, events: Events, sources: Ints | None) -> None:
        rows, ticks = sources, events.ticks if sources is None else events.ticks[sources]
        if (ticks[1:] < ticks[:-1]).any():
            order = ticks.argsort()
            rows, ticks = (order if rows is None else rows[order]).astype(np.int32), ticks[order]
        self.events, self.rows, self.ticks = events, rows, ticks

    def of(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.rows is None else values[self.rows]

    def keys(self, names: tuple[str, ...]) -> Ints:
        """Sorted. A row's group is in the high 32 bits of its key, and its place in time below."""
        keys = self.of(self.events.groups(names)).astype(np.int64)
        keys <<= 32
        keys |= np.arange(len(keys), dtype=np.int32)
        keys.sort()
        return keys


def _places(keys: Ints) -> Positions:
    return keys.astype(np.int32)  # which keeps the low 32 bits


class _EntityRows:
    """The rows in order of entity and then of time. Those that are `asked` about get features."""

    def __init__(
        self, timeline: _Timeline, by: tuple[str, ...], wanted: Positions, each: Map
    ) -> None:
        self.timeline, self.events, self.each = timeline, timeline.events, each
        self.keys = self.asked = timeline.keys(by)
        self.in_time = _places(self.keys)  # each asked row's place among their `times`
        self.times, self.places = timeline.ticks, wanted[self.in_time]
        if not (is_asked := wanted >= 0).all():
            self.asked, self.places = self.keys[self.places >= 0], self.places[self.places >= 0]
            self.times = timeline.ticks[is_asked]
            self.in_time = (is_asked.cumsum(dtype=np.int32) - 1)[_places(self.asked)]
        self._ends: dict[int | None, Positions] = {}
        self._running: dict[Hashable, NDArray[Any]] = {}
        self._lock = Lock()

    def column(self, feature: History) -> Floats:
        feature.of(_Chunk(self, slice(0)))  # which prepares all that the threads will share
        values = np.empty(len(self.asked))

        def fill(rows: slice) -> None:
            values[self.places[rows]] = feature.of(_Chunk(self, rows))

        self.each(fill, _chunks(len(values)))
        return values

    def end(self, age: int | None) -> Positions:
        """The position after each row's own entity's rows that are at least this old."""
        if age not in self._ends:
            self._ends[age] = self._find_end(age)
        return self._ends[age]

    def _find_end(self, age: int | None) -> Positions:
        def earlier(rows: slice) -> Ints:
            return _search(self.timeline.ticks, self.times[rows] - (age or 0), "right")

        def end(rows: slice) -> Ints:
            bounds = self.asked[rows] >> 32 << 32
            if age is not None:
                bounds += np.where(bounds < 0, 0, older[self.in_time[rows]])
            return _search(self.keys, bounds)

        # Searches are many times faster in order of time, so the answers are put in order later.
        older = _in_chunks(self.each, np.int32, 0 if age is None else len(self.times), earlier)
        return _in_chunks(self.each, np.int32, len(self.asked), end)

    def running(self, what: str, series: Series) -> NDArray[Any]:
        """Before each position: the series' "count", its "total", or where its "last" row ends."""
        key = what, series
        with self._lock:
            found = self._running.pop(key, None)
            if len(self._running) >= _KEPT:
                del self._running[next(iter(self._running))]
            self._running[key] = self._accumulated(*key) if found is None else found
            return self._running[key]

    def _accumulated(self, what: str, series: Series) -> NDArray[Any]:
        dtype = np.int64 if what == "total" else np.int32
        running: NDArray[Any] = np.zeros(len(self.keys) + 1, dtype)
        terms = running[1:]
        if what == "total":
            values = self.timeline.of(self.events.amounts(str(series.of))[0])
        else:
            values = self._members(series)
        self.each(
            lambda rows: terms.__setitem__(rows, values[_places(self.keys[rows])]),
            _chunks(len(terms)),
        )
        if what == "last":
            terms *= np.arange(1, len(running), dtype=np.int32)
            return np.maximum.accumulate(running, out=running)
        return running.cumsum(dtype=dtype, out=running)

    def _members(self, series: Series) -> Bools:
        """In order of time."""
        events, timeline = self.events, self.timeline
        match series.rows:
            case "valued":
                return timeline.of(events.valued(str(series.of)))
            case "known":
                return timeline.of(events.outcomes != UNKNOWN)
            case "rare":
                return timeline.of(events.outcomes == RARE)
        keys = timeline.keys((*series.by, str(series.of)))
        places, members = _places(keys), np.empty(len(keys), bool)
        keys >>= 32
        pause = 2 * MAX_TICKS if series.pause is None else series.pause
        breaks = (keys[1:] != keys[:-1]) | (np.diff(timeline.ticks[places]) > pause)
        ends = np.append(True, breaks) if series.rows == "opens" else np.append(breaks, True)
        members[places] = ends[: len(keys)] & (keys >= 0)
        return members


class _Chunk:
    """The past of some of the asked rows."""

    def __init__(self, entity: _EntityRows, rows: slice) -> None:
        self.entity, self.rows = entity, rows

    def _range(self, ages: Ages) -> tuple[Positions, Positions]:
        start = self.entity.end(None if ages.far is None else ages.far + 1)
        return start[self.rows], self.entity.end(ages.near)[self.rows]

    def _between(self, what: str, series: Series, ages: Ages) -> NDArray[Any]:
        (start, stop), running = self._range(ages), self.entity.running(what, series)
        return np.asarray(running[stop] - running[start])

    def count(self, series: Series, ages: Ages) -> NDArray[Any]:
        if series.rows != "all":
            return self._between("count", series, ages)
        start, stop = self._range(ages)
        return stop - start

    def total(self, series: Series, ages: Ages) -> NDArray[Any]:
        """A running total may wrap around, but the difference of two is still exact."""
        return self._between("total", series, ages)

    def least_age(self, series: Series, ages: Ages) -> NDArray[Any]:
        entity, (start, stop) = self.entity, self._range(ages)
        last = (stop if series.rows == "all" else entity.running("last", series)[stop]) - 1
        then = entity.timeline.ticks[_places(entity.keys[last])]
        return np.where(last >= start, entity.times[entity.in_time[self.rows]] - then, np.nan)

    def minus(self, a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(a - b)

    def ratio(self, a: NDArray[Any], b: NDArray[Any] | float) -> NDArray[Any]:
        return np.asarray(a / np.where(b == 0, np.nan, b))
