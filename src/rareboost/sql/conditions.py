"""Features and conditions in SQL. This mirrors `table.schema.conform` and `table.features`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from rareboost.errors import RareBoostError, listing
from rareboost.features.feature import MONTHS, WEEKDAYS, Feature
from rareboost.model.decisions import overriding
from rareboost.model.network import Network, OneOf
from rareboost.model.rules import Among, Condition, Presence, Range
from rareboost.sql.layout import Select
from rareboost.table.schema import Column, numeric_codes
from rareboost.table.values import label_text

if TYPE_CHECKING:
    from rareboost.trained_model import Model


def labels_tested(model: "Model") -> dict[Feature, set[str]]:
    rules = (*model.rules, *overriding(model.decision).rules)
    inputs = model.scorer.inputs if isinstance(model.scorer, Network) else ()
    labels: dict[Feature, set[str]] = defaultdict(set)
    for test in (*(c for rule in rules for c in rule.conditions), *inputs):
        if isinstance(test, Among | OneOf):
            labels[test.feature].update(test.labels)
    return labels


def numbers_spelled(keys: Iterable[str]) -> list[float]:
    """The numbers whose labels are among these."""
    numbers = []
    for key in keys:
        try:
            numbers += [float(key)] if label_text(float(key)) == key != "nan" else []
        except ValueError:
            continue
    return sorted(numbers)


def date_codes(column: Column) -> list[str]:
    """Those of the column's missing codes that are dates."""
    date = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
    return [code for code in column.missing_codes if date.fullmatch(code)]


def _member(sql: str, literals: list[str], negated: bool = False) -> str:
    if not literals:
        return f"{sql} IS NOT NULL" if negated else "1 = 0"
    if len(literals) == 1:
        return f"{sql} {'<>' if negated else '='} {literals[0]}"
    return f"{sql} {'NOT IN' if negated else 'IN'} ({', '.join(literals)})"


def _unless(sql: str, codes: list[str]) -> str:
    if len(codes) > 1:
        return f"CASE WHEN {_member(sql, codes, negated=True)} THEN {sql} END"
    return f"NULLIF({sql}, {codes[0]})" if codes else sql


class Reader:
    """Gives each feature one step of the query, which is NULL where the value is missing."""

    def __init__(self, model: "Model", select: Select) -> None:
        self.schema, self.select, self.dialect = model.schema, select, select.dialect
        self._labels = labels_tested(model)
        self._steps: dict[Feature, str] = {}
        self._tests: dict[Condition, str] = {}

    def value(self, feature: Feature) -> str:
        if feature not in self._steps:
            hint = f"{feature.transform or ''} {feature.column}"
            self._steps[feature] = self.select.step(hint, self._read(feature))
        return self._steps[feature]

    def all_of(self, conditions: tuple[Condition, ...]) -> str:
        for condition in conditions:
            if condition not in self._tests:
                self._tests[condition] = self._test(condition)
        return " AND ".join(self._tests[condition] for condition in conditions)

    def _test(self, c: Condition) -> str:
        value = self.value(c.feature)
        if isinstance(c, Presence):
            return f"{value} IS {'' if c.missing else 'NOT '}NULL"
        if isinstance(c, Range):
            ends = ((">", c.low), ("<=", c.high))
            test = " AND ".join(
                f"{value} {sign} {self.dialect.literal(end)}"
                for sign, end in ends
                if end is not None
            )
        else:
            test = _member(value, self._literals(c.feature, c.labels), c.negated)
        return f"({test} OR {value} IS NULL)" if c.missing else test

    def _literals(self, feature: Feature, labels: tuple[str, ...]) -> list[str]:
        column, d = self.schema.by_name[feature.column], self.dialect
        keys = set(map(column.key, labels))
        if feature.transform:
            names = WEEKDAYS if feature.transform == "weekday" else MONTHS
            return [str(i) for i, name in enumerate(names, 1) if column.key(name) in keys]
        if column.stored_as == "number":
            return [d.literal(number) for number in numbers_spelled(keys)]
        if column.stored_as == "boolean":
            return [
                sql for key, sql in zip(("false", "true"), d.truths, strict=True) if key in keys
            ]
        return [d.string(key) for key in sorted(keys)]

    def _source(self, column: Column) -> str:
        alike = [name for name in self.schema.by_name if name.lower() == column.name.lower()]
        if len(alike) > 1 and not self.dialect.case_sensitive_names:
            raise RareBoostError(
                f"{self.dialect.name} cannot tell the columns {listing(alike)} apart. "
                "Rename one and fit again."
            )
        return f"t.{self.dialect.identifier(column.name)}"

    def _key(self, column: Column, compared_with: Iterable[str]) -> str:
        text = self.dialect.text.format(x=self._source(column))
        return text if column.case_sensitive else self.dialect.lowered(text, compared_with)

    def _cell(self, column: Column, words: Iterable[str]) -> str:
        """A column that is not text, without the words that stand in it for missing."""
        source, keys = self._source(column), sorted({"", *map(column.key, words)})
        if keys == [""]:
            return source
        present = _member(self._key(column, keys), [*map(self.dialect.string, keys)], negated=True)
        return f"CASE WHEN {present} THEN {source} END"

    def _read(self, feature: Feature) -> str:
        column, d = self.schema.by_name[feature.column], self.dialect
        codes = sorted(set(map(column.key, column.missing_codes)))
        if feature.transform:
            part = {"hour": d.hour, "weekday": d.weekday, "month": d.month}[feature.transform]
            return part.format(x=self._clock(column))
        if column.kind == "numeric" or column.stored_as == "number":
            numbers = numeric_codes(column) if column.kind == "numeric" else numbers_spelled(codes)
            words = set(codes) - set(map(label_text, numbers))
            sql = d.number.format(x=self._cell(column, words))
            return _unless(sql, [*map(d.literal, numbers)])
        if column.stored_as == "boolean":
            sql = d.boolean.format(x=self._cell(column, set(codes) - {"0", "1", "false", "true"}))
            return _unless(sql, self._literals(feature, column.missing_codes))
        key = self._key(column, [*codes, *self._labels[feature]])
        return _unless(key, [*map(d.string, sorted({"", *codes}))])

    def _clock(self, column: Column) -> str:
        """The reading of a clock in the column's time zone."""
        d, zone, codes = self.dialect, column.time_zone, date_codes(column)
        cell = self._cell(column, set(column.missing_codes) - set(codes))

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
        present = _member(clock(zone and "UTC"), literals, negated=True)
        return f"CASE WHEN {present} THEN {clock(zone)} END"
