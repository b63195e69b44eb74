"""The only scorer that is not rules: a network with one hidden layer."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rareboost.features.feature import Feature, feature_values
from rareboost.model.calibration import sigmoid
from rareboost.model.rules import Frozen, Rule
from rareboost.table.schema import Schema
from rareboost.table.table import Table
from rareboost.table.values import Categories, Floats, is_missing

_ROWS_AT_ONCE = 1 << 12
_Reader = Callable[[slice], NDArray[Any]]  # one input's values for some rows


class Scaled(Frozen, frozen=True, tag="scaled"):
    """(value - low) / (high - low), clipped to [0, 1]. A missing value gives `fill`."""

    feature: Feature
    low: float
    high: float
    fill: float


class OneOf(Frozen, frozen=True, tag="one_of"):
    """1 if the value is one of the labels, else 0."""

    feature: Feature
    labels: tuple[str, ...]


class Absent(Frozen, frozen=True, tag="absent"):
    """1 if the value is missing, else 0."""

    feature: Feature


Input = Scaled | OneOf | Absent


def encode(
    inputs: tuple[Input, ...], schema: Schema, table: Table, dtype: DTypeLike = np.float64
) -> NDArray[Any]:
    """The network's inputs, down, for each row, across."""
    encoded = np.empty((len(inputs), table.n_rows), dtype)
    for row, read in zip(encoded, _readers(inputs, schema, table), strict=True):
        row[:] = read(slice(None))
    return encoded


def _readers(inputs: tuple[Input, ...], schema: Schema, table: Table) -> Iterator[_Reader]:
    for feature, items in groupby(inputs, lambda item: item.feature):
        values = feature_values(feature, schema, table)
        yield from (_reader(item, values, schema) for item in items)


def _reader(item: Input, values: Floats | Categories, schema: Schema) -> _Reader:
    if isinstance(item, Scaled) and not isinstance(values, Categories):
        low, high, fill = item.low, item.high, item.fill
        return lambda rows: np.where(
            np.isnan(values[rows]), fill, (values[rows].clip(low, high) - low) / (high - low)
        )
    if isinstance(item, OneOf) and isinstance(values, Categories):
        key = schema.by_name[item.feature.column].key
        wanted = set(map(key, item.labels))
        passes = np.array([key(label) in wanted for label in values.labels], bool)
        return lambda rows: values[rows].lookup(passes, False)
    return lambda rows: is_missing(values[rows])


class Unit(Frozen, frozen=True):
    """Adds vote * sigmoid(bias + weights . inputs) to the margin."""

    bias: float
    weights: tuple[float, ...]
    vote: float


class Network(Frozen, frozen=True, dict=True, tag="network"):
    """The margin is the intercept plus what each hidden unit adds."""

    inputs: tuple[Input, ...]
    intercept: float
    units: tuple[Unit, ...]

    @property
    def rules(self) -> tuple[Rule, ...]:
        return ()

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        return tuple(dict.fromkeys(item.feature for item in self.inputs))

    def margin(self, schema: Schema, table: Table, threads: int = 1) -> Floats:
        margin = np.full(table.n_rows, self.intercept)
        weights = np.array([unit.weights for unit in self.units]).T[:, :, None]
        biases = np.array([[unit.bias] for unit in self.units])
        readers = list(_readers(self.inputs, schema, table))
        for start in range(0, table.n_rows, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            # Sums run in one order, not through BLAS, so a row scores alike in any batch.
            total = np.repeat(biases, len(margin[rows]), axis=1)
            for read, weight in zip(readers, weights, strict=True):
                total += weight * read(rows)
            for unit, hidden in zip(self.units, sigmoid(total), strict=True):
                margin[rows] += unit.vote * hidden
        return margin
