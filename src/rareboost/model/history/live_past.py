"""The engine for events: each statistic is a function of one event's cells, built once."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any

from rareboost.features.history.events import RARE, UNKNOWN
from rareboost.features.history.joining import needed_columns
from rareboost.features.history.statistics import Ages, History, Series
from rareboost.model.history.cells import Cells
from rareboost.model.history.tracks import LabelRuns, Track, Tracks

# From an event's tick and its track in each series, to a number, or None where that is missing.
Answer = Callable[[int, Sequence[Track | None]], Any]


class LivePast:
    """It keeps only the series that the features ask about."""

    def __init__(self, features: Sequence[History]) -> None:
        # A saved state lists the series by position, whatever the order of the model's rules.
        features = sorted(features, key=lambda feature: feature.name)
        self.columns = needed_columns(features)  # of an event's cells; the time is first
        self.tracks: dict[Series, Tracks] = {}
        self.runs: dict[Series, LabelRuns] = {}
        self._places: dict[Tracks, int] = {}
        self._answers = [(feature.name, feature.of(self)) for feature in features]
        self._finders = [(tracks.by_entity.get, tracks.entity) for tracks in self._places]
        every, valued, self._known, self._rare = (
            [tracks for series, tracks in self.tracks.items() if series.rows == rows]
            for rows in ("all", "valued", "known", "rare")
        )
        self._unlabelled: list[Tracks | LabelRuns] = [*every, *valued, *self.runs.values()]
        self.stores = [*self._unlabelled, *self._known, *self._rare]
        # A label can be corrected for as long as any of these series needs its row.
        self.label_reach = max((each.reach for each in self._known + self._rare), default=0)
        for tracks in self._known + self._rare:
            tracks.reach = self.label_reach if tracks.lasting else tracks.reach

    def fill(self, row: dict[str, Any], cells: Cells) -> None:
        """Put each feature of this event into the row."""
        tick, found = cells[0], [find(entity(cells)) for find, entity in self._finders]
        for name, answer in self._answers:
            row[name] = None if (value := answer(tick, found)) is None else float(value)

    def add(self, cells: Cells) -> None:
        for store in self._unlabelled:
            store.add(cells)

    def relabel(self, cells: Cells, old: int, new: int) -> None:
        if old == UNKNOWN != new:
            for tracks in self._known:
                tracks.add(cells)
        if (old == RARE) != (new == RARE):
            for tracks in self._rare:
                (tracks.add if new == RARE else tracks.remove)(cells)

    def seems_to_hold(self, cells: Cells) -> bool:
        """Whether each of the event's entities already has a row at its time."""
        series = [each for each in self._unlabelled if isinstance(each, Tracks)] or self._known
        return bool(series) and all(tracks.holds(cells) for tracks in series)

    def prune(self, horizon: int) -> int:
        """Returns the most entities that any series still has."""
        for store in self.stores:
            store.prune(horizon)
        sizes = [len(tracks.by_entity) for tracks in self.tracks.values()]
        return max([*sizes, *(len(runs.ends) for runs in self.runs.values())])

    def _place(self, series: Series, ages: Ages) -> int:
        """Where an answer finds its track."""
        return self._places.setdefault(self._tracks(series, ages), len(self._places))

    def _tracks(self, series: Series, ages: Ages) -> Tracks:
        by = [self.columns.index(name) for name in series.by]
        of = None if series.of is None else self.columns.index(series.of)
        if series.rows in ("opens", "closes"):
            assert of is not None
            key = series._replace(rows="opens")
            runs = self.runs.setdefault(key, LabelRuns(by, of, series.pause))
            return runs.opens if series.rows == "opens" else runs.closes
        tracks = self.tracks.setdefault(series, Tracks(by, of))
        tracks.reach = max(tracks.reach, ages.far or ages.near)
        tracks.lasting |= ages.far is None
        return tracks

    def count(self, series: Series, ages: Ages) -> Answer:
        place, (near, far) = self._place(series, ages), ages

        def count(tick: int, found: Sequence[Track | None]) -> int:
            if (track := found[place]) is None:
                return 0
            stop = bisect_right(track.ticks, tick - near)
            if far is None:
                return track.dropped + stop
            return stop - bisect_left(track.ticks, tick - far)

        return count

    def total(self, series: Series, ages: Ages) -> Answer:
        place, (near, far) = self._place(series, ages), ages

        def total(tick: int, found: Sequence[Track | None]) -> int:
            if (track := found[place]) is None or not (totals := track.totals):
                return 0
            before = 0 if far is None else totals[bisect_left(track.ticks, tick - far)]
            return totals[bisect_right(track.ticks, tick - near)] - before

        return total

    def least_age(self, series: Series, ages: Ages) -> Answer:
        place, (near, far) = self._place(series, ages), ages

        def least_age(tick: int, found: Sequence[Track | None]) -> int | None:
            track = found[place]
            if track is None or not (stop := bisect_right(track.ticks, tick - near)):
                return None
            age = tick - track.ticks[stop - 1]
            return age if far is None or age <= far else None

        return least_age

    def minus(self, a: Answer, b: Answer) -> Answer:
        return lambda tick, found: a(tick, found) - b(tick, found)

    def ratio(self, a: Answer, b: Answer | float) -> Answer:
        if not callable(b):
            return lambda tick, found: None if (x := a(tick, found)) is None else x / b

        def ratio(tick: int, found: Sequence[Track | None]) -> Any:
            divisor = b(tick, found)
            return x / divisor if divisor and (x := a(tick, found)) is not None else None

        return ratio
