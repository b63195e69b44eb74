"""The features that a schema offers, and their values on a table.

Past this point nothing asks what kind a feature is. Learners, scorers, reasons, drift and edits
see a FeatureTable: named numbers and labels.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rareboost.errors import RareBoostError
from rareboost.features.columns import CategoricalColumn, ColumnFeature, NumericColumn
from rareboost.features.date_parts import Hour, Month, Weekday
from rareboost.features.feature import SECONDS, Feature, FeatureDefinition, FeatureValues, Shared
from rareboost.features.formulas import Arithmetic, Constant, Elapsed, Equality, Operand
from rareboost.features.history.statistics import STATISTICS, History
from rareboost.features.risk_groups import RiskGroupOf
from rareboost.table.conform import conform
from rareboost.table.schema import Column, Schema
from rareboost.table.table import Hint, Table, typed_table
from rareboost.table.values import Ints, Values, as_values

ChunkReader = Callable[[Feature], FeatureValues]


def _features_of(column: Column) -> dict[Feature, FeatureDefinition]:
    if column.kind == "date":
        return {Feature(column.name, kind.part): kind(column) for kind in (Weekday, Hour, Month)}
    plain = NumericColumn if column.kind == "numeric" else CategoricalColumn
    features: dict[Feature, FeatureDefinition] = {Feature(column.name): plain(column)}
    if column.risk_groups:
        features[Feature(column.name, "risk_group")] = RiskGroupOf(column)
    return features


class FeatureSet(dict[Feature, FeatureDefinition]):
    """The features of a schema's columns, and some formulas. It defines others on request."""

    def __init__(
        self,
        schema: Schema,
        formulas: Iterable[Feature] = (),
        typical: Mapping[str, float] | None = None,
    ) -> None:
        """`typical` has, by column, what a formula reads in place of a missing number."""
        super().__init__(item for column in schema.usable for item in _features_of(column).items())
        self.schema, self.typical = schema, typical or {}
        self._formulas: dict[Feature, FeatureDefinition] = {}
        self._operands: dict[Feature, Operand] = {}
        self.update(given := {feature: self[feature] for feature in formulas})
        parts = (part for feature in given for part in feature.parts())
        self.named = {part.column: part for part in parts if part.is_named_formula}

    def __missing__(self, feature: Feature) -> FeatureDefinition:
        if feature not in self._formulas:
            self._formulas[feature] = self._formula(feature)
        return self._formulas[feature]

    def _formula(self, feature: Feature) -> FeatureDefinition:
        operator, operands = feature.operator, feature.operands
        if operator is None:
            raise RareBoostError(f"the column {feature.column!r} does not match the schema")
        if operator in STATISTICS:
            return STATISTICS[operator](feature, self.schema)
        if operator in SECONDS:
            return Elapsed(operator, *map(self._date, operands))
        if operator in ("=", "!="):
            return Equality(self._cells(operands[0]), self._cells(operands[1]), operator == "!=")
        return Arithmetic(operator, [*map(self._operand, operands)])

    def _date(self, operand: Feature | float) -> Column:
        name = operand.column if isinstance(operand, Feature) else ""
        if operand == Feature(name) and (hour := self.get(Feature(name, "hour"))):
            return hour.inputs[0]
        raise RareBoostError("the time between two things needs two columns of dates")

    def _cells(self, operand: Feature | float) -> ColumnFeature:
        definition = self[operand] if isinstance(operand, Feature) else None
        if isinstance(definition, NumericColumn | CategoricalColumn):
            return definition
        raise RareBoostError("only two columns can be compared by = or != in a formula")

    def _operand(self, operand: Feature | float) -> FeatureDefinition:
        if not isinstance(operand, Feature):
            return Constant(operand)
        if self[operand].categorical:
            raise RareBoostError(f"arithmetic needs numbers, but {operand.subject} holds labels")
        typical = self.typical.get(operand.column) if operand == Feature(operand.column) else None
        return self._operands.setdefault(operand, Operand(self[operand], typical))

    def agrees_with(self, other: "FeatureSet") -> bool:
        """Whether both surely give every feature the same values."""
        return self is other or (self.schema is other.schema and self.typical == other.typical)

    def inputs(self, features: Iterable[Feature]) -> tuple[str, ...]:
        """The raw columns that these features read, in the schema's order."""
        definitions = [self[feature] for feature in features]
        used = {column.name for each in definitions for column in each.inputs}
        used.update(part.time.name for each in definitions for part in each.past)
        return tuple(name for name in self.schema.by_name if name in used)

    def past(self, features: Iterable[Feature]) -> tuple[History, ...]:
        """The statistics of earlier rows that these features read."""
        return tuple({part.name: part for f in features for part in self[f].past}.values())

    def monitored(self, name: str) -> Feature:
        """The feature by which drift in a raw column is measured."""
        features = _features_of(self.schema.by_name[name])
        return next(feature for feature in features if not features[feature].seasonal)


@dataclass(frozen=True)
class FeatureTable:
    """The features of some rows. Each is computed from the raw table when it is asked for."""

    definitions: FeatureSet
    table: Table
    fixed: Mapping[Feature, FeatureValues] = field(default_factory=dict)  # in place of their own
    withheld: frozenset[Feature] = frozenset()  # from learners

    def __getitem__(self, feature: Feature) -> FeatureValues:
        if feature in self.fixed:
            return self.fixed[feature]
        return self.definitions[feature].values(self.table)

    def factorized(self, feature: Feature) -> tuple[FeatureValues, NDArray[np.int32] | None]:
        if feature in self.fixed:
            return self.fixed[feature], None
        return self.definitions[feature].factorized(self.table)

    def in_chunks(self, feature: Feature) -> bool:
        return self.definitions[feature].in_chunks and feature not in self.fixed

    def chunks(self, features: Collection[Feature]) -> Callable[[slice], ChunkReader]:
        """Gives these features for a range of rows. They share each column's conversion."""
        stored: dict[str, Any] = {
            p.name: self.table[p.name] for p in self.definitions.past(features)
        }
        read = {part.column for feature in features for part in feature.parts()}
        for name in filter(read.__contains__, self.definitions.inputs(features)):
            values = self.table.stored(name)
            column = self.definitions.schema.by_name[name]
            stored[name] = values if isinstance(values, np.ndarray) else conform(column, values)

        def reader(rows: slice) -> ChunkReader:
            typed = cache(lambda name: as_values(stored[name][rows], name))
            table, shared = typed_table(tuple(stored), rows.stop - rows.start, typed), Shared()
            return lambda feature: self.definitions[feature].values_sharing(table, shared)

        return reader

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    def learnable(self) -> list[Feature]:
        """The features that any fold may learn from."""
        free = (f for f in self.definitions if not self.min_rare(f) and f not in self.withheld)
        return [feature for feature in free if self.definitions[feature].is_learnable(self.table)]

    def min_rare(self, feature: Feature) -> int:
        """For a feature that was chosen by the labels, what a fold needs: see `table/sparse.py`."""
        return self.table.hints.get(feature.column, Hint()).min_rare

    def raw(self, column: Column) -> Values:
        return conform(column, self.table[column.name])

    def directions(self, feature: Feature, monotone: Mapping[str, int]) -> set[int]:
        """Holds 1 if risk may not fall as the feature rises, and -1 if it may not rise.

        `monotone` says the same of columns. A feature that gets both cannot be used.
        """
        definition = self.definitions[feature]
        bound = (column.name for column in definition.inputs if column.name in monotone)
        return {monotone[name] * t for name in bound for t in definition.trends(name, self.table)}

    def take(self, rows: Ints, cached: bool = False) -> "FeatureTable":
        fixed = {feature: values[rows] for feature, values in self.fixed.items()}
        return FeatureTable(self.definitions, self.table.take(rows, cached), fixed, self.withheld)
