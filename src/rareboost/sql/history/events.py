"""A log's cells as ticks, IDs, units and outcomes. This mirrors `features/history/events.py`."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any, cast

from rareboost.features.columns import CategoricalColumn, NumericColumn
from rareboost.features.feature import Feature
from rareboost.features.formulas import Instant
from rareboost.features.history.statistics import MAX_TICKS, MAX_UNITS, scale_of
from rareboost.sql.features import CategoricalSql, ColumnSql, NumericSql, member
from rareboost.sql.formulas import InstantSql
from rareboost.sql.layout import Select, case
from rareboost.table.schema import Column, Log, Schema
from rareboost.table.target import Label, Target
from rareboost.table.values import label_text

_INFINITIES = ("inf", "-inf", "infinity", "-infinity")


class EventsSql:
    """Gives the name of each column that windows read, and keeps its expression in `columns`."""

    def __init__(self, schema: Schema, target: Target, select: Select) -> None:
        self.schema, self.log, self.target = schema, cast(Log, schema.log), target
        self.select, self.dialect = select, select.dialect
        self.time = schema.by_name[self.log.time]
        self.columns: dict[str, str] = {}
        self.id: Callable[[str], str] = cache(self._id)
        self.units: Callable[[str], str] = cache(self._units)
        self.tick = self._add("tick", self._tick())

    def step(self, role: str, feature: Feature, sql: str) -> str:
        return self.select.step(f"log {role} {feature.column}", sql)

    def _add(self, description: str, sql: str) -> str:
        self.columns[name := self.select.name(description)] = sql
        return name

    def _cells(self, kind: type[ColumnSql], definition: Any) -> ColumnSql:
        """A column that is read by itself needs nothing of a query but `step`."""
        return kind(Feature(definition.column.name), definition, cast(Any, self))

    def _value(self, cells: ColumnSql) -> str:
        return self.step("", cells.feature, cells.value())

    def _failure(self, cells: ColumnSql, problem: str) -> str:
        d, message = self.dialect, f"rareboost: {cells.column.name} {problem}: "
        return d.integer(d.failure(message, f"COALESCE({cells.text}, 'NULL')"))

    def _rounded(self, number: str, column: Column) -> str:
        d = self.dialect
        return d.integer(f"FLOOR({number} * {d.floating(scale_of(column))} + {d.floating(0.5)})")

    def _tick(self) -> str:
        d, time = self.dialect, self.time
        if time.kind == "date":
            cells = self._cells(InstantSql, Instant(time))
            clock = d.clock_in(time.time_zone and "UTC", cells.source)
            fraction = d.microseconds.format(x=cells.source, clock=clock)
            tick = f"{d.integer(self._value(cells))} * 1000000 + {fraction}"
            return f"COALESCE({tick}, {self._failure(cells, 'is missing')})"
        number = self._value(cells := self._cells(NumericSql, NumericColumn(time)))
        usable = f"ABS({number}) < {d.literal(MAX_TICKS / scale_of(time))}"
        failure = self._failure(cells, "is missing, or far beyond the times of training")
        return case([(usable, self._rounded(number, time))], failure)

    def _units(self, name: str) -> str:
        """NULL where the number is missing."""
        d, column = self.dialect, self.schema.by_name[name]
        x, scale = self._value(self._cells(NumericSql, NumericColumn(column))), scale_of(column)
        most, bound = int(MAX_UNITS), d.literal(MAX_UNITS / scale)
        ends = [(f"{x} > {bound}", f"{most}"), (f"{x} < -{bound}", f"-{most}")]
        if scale < 1:  # PostgreSQL takes an underflow for an error
            ends.append((f"ABS({x}) < 1", "0"))
        return self._add(f"units {name}", case(ends, self._rounded(x, column)))

    def _id(self, name: str) -> str:
        """NULL where the ID is missing."""
        d, column = self.dialect, self.schema.by_name[name]
        cells = self._cells(CategoricalSql, CategoricalColumn(column))
        cells.compared_with.append(cells)  # in its other rows, so every letter counts
        key = self._value(cells)
        if column.stored_as == "number":
            key = d.float_key.format(x=key)
        elif column.stored_as == "text":
            is_whole = f"{key} LIKE '%.0' AND {d.ends_in_point_zero.format(x=key)}"
            key = d.text_key.format(x=case([(is_whole, f"REPLACE({key}, '.0', '')")], key))
        return self._add(f"id {name}", key)

    @cached_property
    def rare(self) -> str:
        """1 for a rare label, 0 for a common one, and NULL while it is not known."""
        d, target = self.dialect, self.target
        labels = [*target.rare, *target.common]
        texts = [label_text(label).strip() for label in labels]
        column = Column(str(self.log.label), "categorical", literal=tuple(texts))
        if len(set(map(column.key, texts))) < len(texts):
            column = Column(column.name, "categorical", case_sensitive=True, literal=tuple(texts))
        cells = self._cells(CategoricalSql, CategoricalColumn(column))
        cells.labels.update(texts)
        # A label's own spelling comes before another's variant.
        outcome = {column.key(text): k < len(target.rare) for k, text in enumerate(texts)}
        for k, label in enumerate(labels):
            for variant in _variants(label):
                outcome.setdefault(column.key(variant), k < len(target.rare))
        label = self._value(cells)

        def among(keys: Iterable[str]) -> str:
            return member(label, [*map(d.string, sorted(keys))])

        blank = f"{label} IS NULL OR {among(set(_INFINITIES) - set(outcome))}"
        branches = [(blank, "NULL"), (among(key for key in outcome if outcome[key]), "1")]
        if len(labels) > 2:
            return self._add("rare", case(branches, "0"))
        branches.append((among(key for key in outcome if not outcome[key]), "0"))
        return self._add("rare", case(branches, self._failure(cells, "is not a label of training")))


def _variants(label: Label) -> list[str]:
    """The other ways to write it that `Target.is_rare` takes."""
    text = label_text(label).strip()
    variants = [text.lower(), text.upper()]
    if not isinstance(label, str) and label in (0, 1):
        text = str(int(label))
        variants += [text, label_text(bool(label))]
    return variants + [f"{text}.0", f"+{text}", f"+{text}.0"] * text[-1:].isdigit()
