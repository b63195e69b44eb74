"""The `Past` of `features/history/statistics.py`, answered by window functions."""

from rareboost.errors import RareBoostError
from rareboost.features.feature import Feature, FeatureDefinition
from rareboost.features.history.statistics import (
    STATISTICS,
    Ages,
    Count,
    Distinct,
    History,
    Series,
    scale_of,
)
from rareboost.sql.features import FeatureSql, Steps
from rareboost.sql.history.events import EventsSql
from rareboost.sql.layout import Select, case, indented, lines
from rareboost.table.schema import Schema
from rareboost.table.spans import span_text
from rareboost.table.target import Target


class WindowLayer:
    """The window functions of one SELECT. Those of one partition share its window and its sort."""

    def __init__(self, events: EventsSql) -> None:
        self.select, self.tick = events.select, events.tick
        self._names: dict[str, str] = {}
        self._windows: dict[str, str] = {}

    @property
    def columns(self) -> dict[str, str]:
        return {name: sql for sql, name in self._names.items()}

    def add(self, description: str, sql: str) -> str:
        if sql not in self._names:
            self._names[sql] = self.select.name(description)
        return self._names[sql]

    def over(self, keys: list[str], frame: str = "") -> str:
        window = f"PARTITION BY {', '.join(keys)} ORDER BY {self.tick}"
        if self.select.dialect.named_windows:
            if window not in self._windows:
                words = (key.removeprefix("rb_").removeprefix("id_") for key in keys)
                self._windows[window] = self.select.name(f"by {' '.join(words)}")
            window = self._windows[window]
            if not frame:
                return f"OVER {window}"
        return f"OVER ({f'{window} {frame}'.rstrip()})"

    @property
    def clause(self) -> str:
        windows = ",\0".join(f"{name} AS ({window})" for window, name in self._windows.items())
        return windows and indented(lines("WINDOW", windows))


class PastSql:
    """Each answer is an expression of columns. `marks` are computed first, and then `frames`."""

    def __init__(self, schema: Schema, target: Target, select: Select) -> None:
        if not select.dialect.range_frames:
            raise RareBoostError(
                f"{select.dialect.name} cannot read a log's history, because its windows cannot "
                "span a length of time. Use another dialect, or score with `rareboost predict`."
            )
        self.dialect, self.events = select.dialect, EventsSql(schema, target, select)
        self.marks, self.frames = WindowLayer(self.events), WindowLayer(self.events)
        self.entities: dict[str, None] = {}  # with the tick, these IDs settle every answer

    def _keys(self, series: Series) -> list[str]:
        keys = [*map(self.events.id, series.by)]
        self.entities.update(dict.fromkeys(keys))
        return keys

    def _span(self, ticks: int) -> str:
        time = self.events.time
        return span_text(ticks / scale_of(time), time.kind == "date")

    def _answer(self, what: str, series: Series, ages: Ages, sql: str, nothing: str) -> str:
        """The rows that lack an ID form a partition too, but are no past for each other."""
        absent = " OR ".join(f"{key} IS NULL" for key in self._keys(series))
        span = "ever" if ages.far is None else self._span(ages.far - ages.near + 1)
        name = f"{what} {series.of or ''} {' '.join(series.by)} {span}"
        return self.frames.add(name, case([(absent, nothing)], sql))

    def _frame(self, series: Series, ages: Ages) -> str:
        start = "UNBOUNDED" if ages.far is None else ages.far
        frame = f"RANGE BETWEEN {start} PRECEDING AND {ages.near} PRECEDING"
        return self.frames.over(self._keys(series), frame)

    def _aggregate(self, function: str, series: Series, ages: Ages) -> str:
        """`function` has {} for its OVER."""
        if ages.far is None or self.dialect.quick_sliding:
            return function.format(self._frame(series, ages))
        ends = (Ages(ages.near, None), Ages(ages.far + 1, None))
        return " - ".join(function.format(self._frame(series, end)) for end in ends)

    def _members(self, series: Series) -> str:
        """What is NULL in just the rows that are not in the series."""
        events = self.events
        match series.rows:
            case "all":
                return events.tick
            case "valued":
                return events.units(str(series.of))
            case "known":
                return events.rare
            case "rare":
                return f"NULLIF({events.rare}, 0)"
        # Rows of equal time may come in any order, since just one of them ends a run either way.
        label, tick = events.id(str(series.of)), events.tick
        neighbour = "LAG" if series.rows == "opens" else "LEAD"
        other = f"{neighbour}({tick}) {self.marks.over([*self._keys(series), label])}"
        ends = f"{other} IS NULL"
        if series.pause is not None:
            ends = f"COALESCE(ABS({tick} - {other}) > {series.pause}, {self.dialect.truths[True]})"
        mark = case([(f"{label} IS NOT NULL AND {ends}", "1")], None)
        return self.marks.add(f"{series.rows} {series.of} {' '.join(series.by)}", mark)

    def count(self, series: Series, ages: Ages) -> str:
        members = "*" if series.rows == "all" else self._members(series)
        sql = self._aggregate(f"COUNT({members}) {{}}", series, ages)
        return self._answer(f"n {series.rows}".removesuffix(" all"), series, ages, sql, "0")

    def total(self, series: Series, ages: Ages) -> str:
        d, units = self.dialect, self._members(series)
        if not d.quick_sliding:  # a running total may pass 64 bits where no window's sum does
            units = f"CAST({units} AS DECIMAL(20))"
        sql = self._aggregate(f"COALESCE(SUM({units}) {{}}, 0)", series, ages)
        return self._answer("total", series, ages, d.integer(sql), "0")

    def least_age(self, series: Series, ages: Ages) -> str:
        """The frame has no start, since engines search a sliding one afresh for each row."""
        tick, ever = self.events.tick, Ages(ages.near, None)
        inside = "" if series.rows == "all" else f"{self._members(series)} IS NOT NULL"

        def own(sql: str) -> str:
            return case([(inside, sql)], None) if inside else sql

        if self.dialect.quick_max:
            last = f"MAX({own(tick)}) {self._frame(series, ever)}"
        else:  # the strides from each row of the series to the next add up to the last one's time
            keys = [*self._keys(series), *filter(None, [inside])]
            stride = own(f"{tick} - LAG({tick}, 1, 0) {self.marks.over(keys)}")
            stride = self.marks.add(f"stride {series.rows} {' '.join(series.by)}", stride)
            last = self.dialect.integer(f"SUM({stride}) {self._frame(series, ever)}")
        age = self._answer(f"age {series.rows}", series, ever, f"{tick} - {last}", "NULL")
        return age if ages.far is None else case([(f"{age} <= {ages.far}", age)], None)

    def minus(self, a: str, b: str) -> str:
        return f"({a} - {b})"

    def ratio(self, a: str, b: str | float) -> str:
        d = self.dialect
        return f"{d.cast(a)} / {f'NULLIF({b}, 0)' if isinstance(b, str) else d.floating(b)}"


class _StatisticSql(FeatureSql):
    def __init__(self, feature: Feature, definition: History, steps: Steps) -> None:
        super().__init__(feature, definition, steps)
        self.whole = isinstance(definition, Count | Distinct)

    def value(self) -> str:
        return self.steps.statistic(self.definition)


HISTORY_SQL: dict[type[FeatureDefinition], type[FeatureSql]] = dict.fromkeys(
    STATISTICS.values(), _StatisticSql
)
