"""Each kind of feature as a SQL expression. This mirrors `features/` and `table.schema.conform`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from rareboost.errors import RareBoostError
from rareboost.features.columns import CategoricalColumn, NumericColumn
from rareboost.features.date_parts import Hour, Month, Weekday
from rareboost.features.feature import FeatureDefinition
from rareboost.sql.dialects import Dialect
from rareboost.table.schema import Column
from rareboost.table.values import label_text


def numbers_spelled(keys: Iterable[str]) -> list[float]:
    """The numbers whose labels are among these."""
    numbers = []
    for key in keys:
        try:
            numbers += [float(key)] if label_text(float(key)) == key != "nan" else []
        except ValueError:
            continue
    return sorted(numbers)


def member(sql: str, literals: list[str], negated: bool = False) -> str:
    if not literals:
        return f"{sql} IS NOT NULL" if negated else "1 = 0"
    if len(literals) == 1:
        return f"{sql} {'<>' if negated else '='} {literals[0]}"
    return f"{sql} {'NOT IN' if negated else 'IN'} ({', '.join(literals)})"


def _unless(sql: str, codes: list[str]) -> str:
    if len(codes) > 1:
        return f"CASE WHEN {member(sql, codes, negated=True)} THEN {sql} END"
    return f"NULLIF({sql}, {codes[0]})" if codes else sql


class FeatureSql(ABC):
    """One feature in one dialect. The table is known as `t`."""

    def __init__(self, definition: Any, dialect: Dialect, labels: set[str]) -> None:
        """`labels` are those that the model compares the feature with."""
        self.definition, self.dialect, self.labels = definition, dialect, labels
        self.column: Column = definition.inputs[0]
        self.source = f"t.{dialect.identifier(self.column.name)}"
        self.missing_keys = sorted(set(map(self.column.key, self.column.missing_codes)))

    @abstractmethod
    def value(self) -> str:
        """The expression, which is NULL where the value is missing."""

    def literals(self, labels: Iterable[str]) -> list[str]:
        """The values that the expression has for these labels."""
        return []

    def _key(self, compared_with: Iterable[str]) -> str:
        text = self.dialect.text.format(x=self.source)
        return text if self.column.case_sensitive else self.dialect.lowered(text, compared_with)

    def _cell(self, missing_words: Iterable[str]) -> str:
        """SQL for a non-text column, NULL where it holds one of `missing_words`."""
        keys = sorted({"", *map(self.column.key, missing_words)})
        if keys == [""]:
            return self.source
        present = member(self._key(keys), [*map(self.dialect.string, keys)], negated=True)
        return f"CASE WHEN {present} THEN {self.source} END"

    def _number(self, codes: list[float]) -> str:
        cell = self._cell(set(self.missing_keys) - set(map(label_text, codes)))
        return _unless(self.dialect.number.format(x=cell), [*map(self.dialect.literal, codes)])


class _NumericSql(FeatureSql):
    def value(self) -> str:
        return self._number(self.column.numeric_codes)


class _CategoricalSql(FeatureSql):
    def value(self) -> str:
        codes, d = self.missing_keys, self.dialect
        if self.column.stored_as == "number":
            return self._number(numbers_spelled(codes))
        if self.column.stored_as == "boolean":
            sql = d.boolean.format(x=self._cell(set(codes) - {"0", "1", "false", "true"}))
            return _unless(sql, self.literals(codes))
        return _unless(self._key([*codes, *self.labels]), [*map(d.string, sorted({"", *codes}))])

    def literals(self, labels: Iterable[str]) -> list[str]:
        keys, d = set(map(self.column.key, labels)), self.dialect
        if self.column.stored_as == "number":
            return [d.literal(number) for number in numbers_spelled(keys)]
        if self.column.stored_as == "boolean":
            return [d.truths[i] for i, key in enumerate(("false", "true")) if key in keys]
        return [d.string(key) for key in sorted(keys)]


class _DatePartSql(FeatureSql):
    def value(self) -> str:
        template: str = getattr(self.dialect, self.definition.part)
        return template.format(x=self._clock())

    def literals(self, labels: Iterable[str]) -> list[str]:
        keys, names = set(map(self.column.key, labels)), self.definition.labels
        return [str(i) for i, name in enumerate(names, 1) if self.column.key(name) in keys]

    def _clock(self) -> str:
        """The reading of a clock in the column's time zone."""
        column, d = self.column, self.dialect
        zone, codes = column.time_zone, column.date_codes
        cell = self._cell(set(column.missing_codes) - set(codes))

        def clock(zone: str | None) -> str:
            template = d.clock if zone is None else (zone == "UTC" and d.utc_clock) or d.zoned_clock
            if template is None:
                raise RareBoostError(
                    f"The model reads {column.name!r} in the time zone {zone}, which {d.name} does "
                    "not know. Use another dialect, or fit on that column in UTC or without a zone."
                )
            return template.format(x=cell, zone=d.string(zone or ""))

        if not codes:
            return clock(zone)
        moments = (str(np.datetime64(code, "us")).replace("T", " ") for code in codes)
        literals = [d.clock.format(x=d.string(moment)) for moment in moments]
        present = member(clock(zone and "UTC"), literals, negated=True)
        return f"CASE WHEN {present} THEN {clock(zone)} END"


FEATURE_SQL: dict[type[FeatureDefinition], type[FeatureSql]] = {
    NumericColumn: _NumericSql,
    CategoricalColumn: _CategoricalSql,
    **dict.fromkeys((Weekday, Hour, Month), _DatePartSql),
}
