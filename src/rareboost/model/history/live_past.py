"""The engine for events: each statistic is a function of one event's cells, built once."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any

from rareboost.features.history.events import RARE, UNKNOWN
from rareboost.features.history.joining import needed_columns
from rareboost.features.history.statistics import Ages, History, Series
from rareboost.model.history.cells import Cells
from rareboost.model.history.tracks import LabelRuns, Tracks

Answer = Callable[[Cells], Any]  # a number, or None where it is missing


class LivePast:
    """It keeps only the series that the features ask about."""

    def __init__(self, features: Sequence[History]) -> None:
        # A saved state lists the series by position, whatever the order of the model's rules.
        features = sorted(features, key=lambda feature: feature.name)
        self.columns = needed_columns(features)  # of an event's cells; the time is first
        self.tracks: dict[Series, Tracks] = {}
        self.runs: dict[Series, LabelRuns] = {}
        self.answers = {feature.name: feature.of(self) for feature in features}
        self._every, valued, self._known, self._rare = (
            [tracks for series, tracks in self.tracks.items() if series.rows == rows]
            for rows in ("all", "valued", "known", "rare")
        )
        self._unlabelled: list[Tracks | LabelRuns] = [*self._every, *valued, *self.runs.values()]
        self.stores = [*self._unlabelled, *self._known, *self._rare]
        # A label can be corrected for as long as any of these series needs its row.
        self.label_reach = max((each.reach for each in self._known + self._rare), default=0)
        for tracks in self._known + self._rare:
            tracks.reach = self.label_reach if tracks.lasting else tracks.reach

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

    def _asked(self, series: Series, ages: Ages) -> Tracks:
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
        tracks, (near, far) = self._asked(series, ages), ages
        find, entity = tracks.by_entity.get, tracks.entity

        def count(cells: Cells) -> int:
            if (track := find(entity(cells))) is None:
                return 0
            stop = bisect_right(track.ticks, cells[0] - near)
            if far is None:
                return track.dropped + stop
            return stop - bisect_left(track.ticks, cells[0] - far)

        return count

    def total(self, series: Series, ages: Ages) -> Answer:
        tracks, (near, far) = self._asked(series, ages), ages
        find, entity = tracks.by_entity.get, tracks.entity

        def total(cells: Cells) -> int:
            if (track := find(entity(cells))) is None or not (totals := track.totals):
                return 0
            before = 0 if far is None else totals[bisect_left(track.ticks, cells[0] - far)]
            return totals[bisect_right(track.ticks, cells[0] - near)] - before

        return total

    def least_age(self, series: Series, ages: Ages) -> Answer:
        tracks, (near, far) = self._asked(series, ages), ages
        find, entity = tracks.by_entity.get, tracks.entity

        def least_age(cells: Cells) -> int | None:
            track = find(entity(cells))
            if track is None or not (stop := bisect_right(track.ticks, cells[0] - near)):
                return None
            age: int = cells[0] - track.ticks[stop - 1]
            return age if far is None or age <= far else None

        return least_age

    def minus(self, a: Answer, b: Answer) -> Answer:
        return lambda cells: a(cells) - b(cells)

    def ratio(self, a: Answer, b: Answer | float) -> Answer:
        if not callable(b):
            return lambda cells: None if (x := a(cells)) is None else x / b
        return lambda cells: x / y if (y := b(cells)) and (x := a(cells)) is not None else None
