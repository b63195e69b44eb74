"""Each kind of feature as a SQL expression. This mirrors `features/` and `table/conform.py`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from rareboost.errors import RareBoostError
from rareboost.features.columns import CategoricalColumn, NumericColumn
from rareboost.features.date_parts import Hour, Month, Weekday
from rareboost.features.feature import FeatureDefinition
from rareboost.sql.dialect import Dialect
from rareboost.sql.layout import case
from rareboost.sql.typed_labels import typed_labels
from rareboost.table.markers import ALSO_MISSING, MARKERS
from rareboost.table.schema import Column
from rareboost.table.values import label_text

_MISSING_WORDS = sorted({"", *ALSO_MISSING})


def numbers_spelled(keys: Iterable[str]) -> list[float]:
    """The numbers whose labels are among these."""
    numbers = []
    for key in keys:
        try:
            numbers += [float(key)] if label_text(float(key)) == key != "nan" else []
        except ValueError:
            continue
    return sorted(numbers)


def member(sql: str, literals: list[str], negated: bool = False, space: str = " ") -> str:
    if not literals:
        return f"{sql} IS NOT NULL" if negated else "1 = 0"
    if len(literals) == 1:
        return space.join([sql, "<>" if negated else "=", literals[0]])
    return f"{sql} {'NOT IN' if negated else 'IN'}{space}({f',{space}'.join(literals)})"


def _unless(sql: str, codes: list[str]) -> str:
    if len(codes) > 1:
        return f"CASE WHEN {member(sql, codes, negated=True)} THEN {sql} END"
    return f"NULLIF({sql}, {codes[0]})" if codes else sql


class FeatureSql(ABC):
    """One feature in one dialect. The table is known as `t`."""

    def __init__(
        self, definition: Any, dialect: Dialect, labels: set[str], step: Callable[[str], str]
    ) -> None:
        """`labels` are those that the model compares it with. `step` names an expression."""
        self.step = step
        self.definition, self.dialect, self.labels = definition, dialect, labels
        self.column: Column = definition.inputs[0]
        self.source = f"t.{dialect.identifier(self.column.name)}"
        self.text = dialect.text.format(x=self.source)
        self.is_text = dialect.is_text.format(x=self.source)
        self.missing_keys = sorted(set(map(self.column.key, self.column.missing_codes)))

    @abstractmethod
    def value(self) -> str:
        """The expression, which is NULL where the value is missing."""

    def literals(self, labels: Iterable[str]) -> list[str]:
        """The values that the expression has for these labels."""
        return []

    def _key(self, text: str, compared_with: Iterable[str]) -> str:
        return text if self.column.case_sensitive else self.dialect.lowered(text, compared_with)

    def _strings(self, texts: Iterable[str]) -> list[str]:
        return [*map(self.dialect.string, texts)]

    def _failure(self, problem: str) -> str:
        return self.dialect.failure(f"rareboost: {self.column.name} {problem}: ", self.text)

    def _parsed(self, sql: str, what: str, codes: Iterable[str], also_missing: str = "") -> str:
        """`sql` reads a cell as `what`. A cell must be that, or one of the ways to be missing."""
        words = member(f"LOWER({self.text})", self._strings(_MISSING_WORDS))
        tests = [f"{self.is_text} AND {words}"]
        if keys := sorted(set(map(self.column.key, codes)) - {""}):
            tests.append(member(self._key(self.text, keys), self._strings(keys)))
        if self.dialect.lenient:
            tests.append(f"{self.source} IS NULL")
            sql = f"COALESCE({sql}, {self._failure(f'is not {what}')})"
        return case([(test, "NULL") for test in (*tests, also_missing) if test], sql)

    def _number(self, codes: list[float]) -> str:
        words = set(self.missing_keys) - set(map(label_text, codes))
        number = self._parsed(self.dialect.number.format(x=self.source), "a number", words)
        return _unless(number, [*map(self.dialect.literal, codes)])


class _NumericSql(FeatureSql):
    def value(self) -> str:
        column, d = self.column, self.dialect
        if column.stored_as != "duration":
            return self._number(column.numeric_codes)
        if d.seconds is None:
            raise RareBoostError(
                f"{column.name!r} holds durations, which the query for {d.name} cannot read. Use "
                "duckdb or postgres, or fit on that column as a number, such as of days."
            )
        seconds = self._parsed(
            d.cast(d.seconds.format(x=self.source)), "a duration", self.missing_keys
        )
        return _unless(seconds, [*map(d.literal, column.numeric_codes)])


class _CategoricalSql(FeatureSql):
    def value(self) -> str:
        codes, d = self.missing_keys, self.dialect
        if self.column.stored_as == "number":
            return self._number(numbers_spelled(codes))
        if self.column.stored_as == "boolean":
            words = set(codes) - {"0", "1", "false", "true"}
            truth = self._parsed(d.boolean.format(x=self.source), "true or false", words)
            return _unless(truth, self.literals(codes))
        keys = {*codes, *map(self.column.key, self.labels)}
        kept = {*keys, *map(self.column.key, self.column.literal)}
        markers = sorted(word for word in MARKERS if self.column.key(word) not in kept)
        text = self.step(self._written(keys))
        present = member(text, self._strings(["", *markers]), negated=True)
        return _unless(case([(present, self._key(text, keys))], None), self._strings(codes))

    def _written(self, keys: set[str]) -> str:
        """The cell's text or, if the engine typed the column, the label that it came from."""
        d, typed = self.dialect, typed_labels(keys)
        if not any(typed):
            return self.text
        lost = self._failure("must be loaded as text, to tell which label this was")

        def label(labels: set[str]) -> str:
            return d.string(*labels) if len(labels) == 1 else lost

        other = lost if typed.has_other_dates else self.text
        by_text = {text: label(labels) for text, labels in sorted(typed.by_text.items())}
        if typed.by_number:
            numbers = [(d.literal(n), label(same)) for n, same in sorted(typed.by_number.items())]
            by_text = {"false": other, "true": other} | by_text  # these cannot be cast
            other = case(numbers, other, d.cast(self.text))
        texts = [(d.string(text), sql) for text, sql in by_text.items()]
        return case([(self.is_text, self.text)], case(texts, other, self.text))

    def literals(self, labels: Iterable[str]) -> list[str]:
        keys, d = set(map(self.column.key, labels)), self.dialect
        if self.column.stored_as == "number":
            return [d.literal(number) for number in numbers_spelled(keys)]
        if self.column.stored_as == "boolean":
            return [d.truths[i] for i, key in enumerate(("false", "true")) if key in keys]
        return [d.string(key) for key in sorted(keys)]


class _DatePartSql(FeatureSql):
    def value(self) -> str:
        column, d = self.column, self.dialect
        template: str = getattr(d, self.definition.part)
        part, coded = template.format(x=self._clock(column.time_zone)), ""
        if codes := column.date_codes:
            moments = (str(np.datetime64(code, "us")).replace("T", " ") for code in codes)
            literals = [d.clock.format(x=d.string(moment)) for moment in moments]
            coded = member(self._clock(column.time_zone and "UTC"), literals)
        return self._parsed(part, "an ISO date", set(column.missing_codes) - set(codes), coded)

    def literals(self, labels: Iterable[str]) -> list[str]:
        keys, names = set(map(self.column.key, labels)), self.definition.labels
        return [str(i) for i, name in enumerate(names, 1) if self.column.key(name) in keys]

    def _clock(self, zone: str | None) -> str:
        if clock := self.dialect.clock_in(zone, self.source):
            return clock
        raise RareBoostError(
            f"The model reads {self.column.name!r} in the time zone {zone}, which "
            f"{self.dialect.name} does not know. Use another dialect, or fit on that column in "
            "UTC or without a zone."
        )


FEATURE_SQL: dict[type[FeatureDefinition], type[FeatureSql]] = {
    NumericColumn: _NumericSql,
    CategoricalColumn: _CategoricalSql,
    **dict.fromkeys((Weekday, Hour, Month), _DatePartSql),
}
