"""Conditions in SQL, on features that are each computed once."""

from collections import defaultdict
from functools import cache

from rareboost.errors import RareBoostError, listing
from rareboost.features.feature import Feature
from rareboost.model.conditions import Among, Condition, Presence, Range
from rareboost.model.data import ModelData
from rareboost.sql.features import FEATURE_SQL, FeatureSql, member
from rareboost.sql.layout import Select


def conjunctions(model: ModelData) -> list[tuple[Condition, ...]]:
    return [*model.scorer.conjunctions, *model.decision.override_rules.conjunctions]


def labels_tested(model: ModelData) -> dict[Feature, set[str]]:
    labels: dict[Feature, set[str]] = defaultdict(set)
    for condition in (c for conditions in conjunctions(model) for c in conditions):
        if isinstance(condition, Among):
            labels[condition.feature].update(condition.labels)
    return labels


class ConditionWriter:
    """Gives each feature one step of the query, and writes conditions on those steps."""

    def __init__(self, model: ModelData, select: Select) -> None:
        self.definitions, self.select, self.dialect = model.feature_set, select, select.dialect
        self._labels = labels_tested(model)
        self._steps: dict[Feature, str] = {}
        self._tests: dict[Condition, str] = {}
        self._sql = cache(self._feature_sql)

    def _feature_sql(self, feature: Feature) -> FeatureSql:
        definition = self.definitions[feature]
        for column in () if self.dialect.case_sensitive_names else definition.inputs:
            names = self.definitions.schema.by_name
            if len(alike := [name for name in names if name.lower() == column.name.lower()]) > 1:
                raise RareBoostError(
                    f"{self.dialect.name} cannot tell the columns {listing(alike)} apart. "
                    "Rename one and fit again."
                )
        return FEATURE_SQL[type(definition)](definition, self.dialect, self._labels[feature])

    def value(self, feature: Feature) -> str:
        if feature not in self._steps:
            hint = f"{feature.transform or ''} {feature.column}"
            self._steps[feature] = self.select.step(hint, self._sql(feature).value())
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
            ends = [(sign, end) for sign, end in ((">", c.low), ("<=", c.high)) if end is not None]
            test = " AND ".join(f"{value} {sign} {self.dialect.literal(end)}" for sign, end in ends)
        else:
            test = member(value, self._sql(c.feature).literals(c.labels), c.negated)
        return f"({test} OR {value} IS NULL)" if c.missing else test
