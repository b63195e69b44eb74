"""Features of a single column, and the two simplest: its own numbers, or its own labels."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rareboost.errors import RareBoostError
from rareboost.features.feature import Cell, CellReader, FeatureDefinition, FeatureValues
from rareboost.table.schema import Column, conform
from rareboost.table.table import Table, as_table


class ColumnFeature(FeatureDefinition):
    """A feature that depends on just one cell of its row."""

    def __init__(self, column: Column) -> None:
        self.column, self.inputs = column, (column,)

    def values(self, table: Table) -> FeatureValues:
        return cast(FeatureValues, conform(self.column, table[self.column.name]))

    def cell_reader(self) -> CellReader:
        name = self.column.name

        @lru_cache(4096, typed=True)
        def as_in_table(value: Any) -> Cell:
            return self.cells(as_table({name: [value]}))[0]

        return lambda row: as_in_table(value if (value := row[name]) == value else None)

    def factorized(self, table: Table) -> tuple[FeatureValues, NDArray[np.int32] | None]:
        from rareboost.table.fast_columns import factorize_text  # it loads Numba

        if text := factorize_text(table.raw(self.column.name)):
            with suppress(RareBoostError):  # the whole column gives an error that names the row
                return self.values(as_table({self.column.name: text[0]})), text[1]
        return super().factorized(table)


class CategoricalColumn(ColumnFeature):
    categorical = True

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.labels = ("false", "true") if column.stored_as == "boolean" else ()


class NumericColumn(ColumnFeature):
    categorical = False

    def cell_reader(self) -> CellReader:
        name, codes, fallback = self.column.name, self.column.numeric_codes, super().cell_reader()

        def read(row: Mapping[str, Any]) -> Cell:
            value = row[name]
            if not isinstance(value, (float, int)) or type(value) is bool:
                return fallback(row)
            number = float(value)
            return None if number != number or number in codes else number

        return read

    def factorized(self, table: Table) -> tuple[FeatureValues, NDArray[np.int32] | None]:
        from rareboost.table.fast_columns import stored_numbers  # it loads Numba

        numbers = None if self.column.missing_codes else stored_numbers(table.raw(self.column.name))
        return super().factorized(table) if numbers is None else (numbers, None)

    def direction(self, monotone: Mapping[str, int]) -> int:
        return monotone.get(self.column.name, 0)
