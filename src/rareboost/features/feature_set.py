"""The features that a schema offers, and their values on a table.

Past this point nothing asks what kind a feature is. Learners, scorers, reasons, drift and edits
see a FeatureTable: named numbers and labels.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast, get_args

from rareboost.errors import suggestion
from rareboost.features.columns import CategoricalColumn, NumericColumn
from rareboost.features.date_parts import Hour, Month, Weekday
from rareboost.features.feature import Feature, FeatureDefinition, FeatureValues, Transform
from rareboost.features.tokenizer import NAME, Tokenizer, quote_name
from rareboost.table.schema import Column, Schema
from rareboost.table.table import Hint, Table
from rareboost.table.values import Ints


def _features_of(column: Column) -> dict[Feature, FeatureDefinition]:
    if column.kind == "date":
        return {Feature(column.name, kind.part): kind(column) for kind in (Weekday, Hour, Month)}
    plain = NumericColumn if column.kind == "numeric" else CategoricalColumn
    return {Feature(column.name): plain(column)}


class FeatureSet(dict[Feature, FeatureDefinition]):
    """The definition of every feature that a model of this schema may use."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(item for column in schema.usable for item in _features_of(column).items())
        self.schema = schema

    def inputs(self, features: Iterable[Feature]) -> tuple[str, ...]:
        """The raw columns that these features read, in the schema's order."""
        used = {column.name for feature in features for column in self[feature].inputs}
        return tuple(name for name in self.schema.by_name if name in used)

    def monitored(self, name: str) -> Feature:
        """The feature by which drift in a raw column is measured."""
        features = _features_of(self.schema.by_name[name])
        return next(feature for feature in features if not features[feature].seasonal)

    def parse(self, tokens: Tokenizer) -> Feature:
        """Read the feature that comes next in a rule's text."""
        start, name, transform = tokens.here(), tokens.name(), None
        if tokens.skip("("):
            if name not in get_args(Transform):
                hint = suggestion(name, get_args(Transform))
                tokens.fail(f"There is no function {name!r}. {hint}", start)
            transform, start, name = cast(Transform, name), tokens.here(), tokens.name()
            tokens.expect(")", "Expected `)`.")
        if (feature := Feature(name, transform)) in self:
            return feature
        columns = self.schema.by_name
        if name not in columns:
            typed = [n for n in columns if tokens.text.startswith(n, start)]
            if spaced := [n for n in typed if not NAME.fullmatch(n)]:
                tokens.fail(f"Put this name in backticks: {quote_name(spaced[0])}.", start)
            tokens.fail(f"There is no column {name!r}. {suggestion(name, columns)}", start)
        if columns[name].left_out:
            tokens.fail(f"{name!r} was left out or forbidden. To use it, fit a new model.", start)
        if transform:
            tokens.fail(f"{name!r} holds no dates, so it has no {transform}.", start)
        tokens.fail(f"{name!r} holds dates. Test its hour(), weekday() or month().", start)


@dataclass(frozen=True)
class FeatureTable:
    """The features of some rows. Each is computed from the raw table when it is asked for."""

    definitions: FeatureSet
    table: Table

    def __getitem__(self, feature: Feature) -> FeatureValues:
        return self.definitions[feature].values(self.table)

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    def learnable(self) -> list[Feature]:
        """The features that any fold may learn from."""
        free = (feature for feature in self.definitions if not self.min_rare(feature))
        return [feature for feature in free if self.definitions[feature].is_learnable(self.table)]

    def min_rare(self, feature: Feature) -> int:
        """For a feature that was chosen by the labels, what a fold needs: see `table/sparse.py`."""
        return self.table.hints.get(feature.column, Hint()).min_rare

    def take(self, rows: Ints, cached: bool = False) -> "FeatureTable":
        return FeatureTable(self.definitions, self.table.take(rows, cached))
