"""A feature's name, and the interface that every kind of feature implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rareboost.features.tokenizer import quote_name
from rareboost.runtime.frozen import Frozen
from rareboost.table.mismatches.check import Checks
from rareboost.table.schema import Column
from rareboost.table.table import Table
from rareboost.table.values import Categories, Floats, Values

Transform = Literal["weekday", "hour", "month"]
FeatureValues = Floats | Categories
Cell = float | str | None  # one row's value: a number, a label's key, or missing
CellReader = Callable[[Mapping[str, Any]], Cell]


class Feature(Frozen, frozen=True):
    """The name by which a rule or a network refers to a feature."""

    column: str
    transform: Transform | None = None

    @property
    def text(self) -> str:
        name = quote_name(self.column)
        return f"{self.transform}({name})" if self.transform else name


class FeatureDefinition(ABC):
    """How one feature is computed from raw columns."""

    inputs: tuple[Column, ...]
    categorical: bool
    labels: tuple[str, ...] = ()  # every possible label, if those are fixed
    seasonal = False  # whether it varies with the calendar, so that a change in it is not drift
    note = ""  # what a reader of the rules must know, such as its unit

    @abstractmethod
    def values(self, table: Table) -> FeatureValues:
        """The feature of every row."""

    @abstractmethod
    def cell_reader(self, checks: Checks) -> CellReader:
        """A function that gives the feature of one row, quickly."""

    def key(self, label: str) -> str:
        """The form in which labels are compared."""
        return self.inputs[0].key(label)

    def cells(self, table: Table) -> list[Cell]:
        values = self.values(table)
        if isinstance(values, Categories):
            keys = [*map(self.key, values.labels), None]
            return [keys[code] for code in values.codes.tolist()]
        return [x if x == x else None for x in values.tolist()]

    def factorized(self, table: Table) -> tuple[FeatureValues, NDArray[np.int32] | None]:
        """`values` at less cost: perhaps only the distinct ones, with each row's position there."""
        return self.values(table), None

    def is_learnable(self, table: Table) -> bool:
        """False if on these rows it could only memorise."""
        return True

    def direction(self, monotone: Mapping[str, int]) -> int:
        """1 or -1 if risk may only rise or fall with the feature, given that of each column."""
        return 0

    def to_input(self, values: FeatureValues, table: Table, rng: "np.random.Generator") -> Values:
        """The first input column, changed so that the feature has these values."""
        return values
