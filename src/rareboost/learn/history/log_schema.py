"""Make a schema that of a log, and choose how finely its history reads times and amounts."""

import math
from typing import cast

import numpy as np
from msgspec.structs import replace

from rareboost.errors import RareBoostError
from rareboost.features.history.statistics import scale_of
from rareboost.learn.inputs import Inputs, LogSource
from rareboost.table.conform import conform
from rareboost.table.inference import spell_numbers
from rareboost.table.markers import MARKERS
from rareboost.table.schema import Column, Log, Schema
from rareboost.table.values import Categories, Floats

_TIME_DIGITS, _AMOUNT_DIGITS = 16, 9  # these leave room for far later times and larger amounts


def log_kinds(source: LogSource, dated: bool, kinds: dict[str, str]) -> dict[str, str]:
    """The user's kinds, with those that the roles of a log's columns settle."""
    settled = dict.fromkeys(source.entities, "categorical")
    settled[source.time] = "date" if dated else "numeric"
    for name, kind in settled.items():
        if kinds.get(name, kind) != kind:
            role = "the time column" if name == source.time else "an entity"
            raise RareBoostError(f"{name!r} is {role}, so it cannot be {kinds[name]}.")
    return kinds | settled


def log_schema(schema: Schema, inputs: Inputs, source: LogSource, gap: float | None) -> Schema:
    def prepared(column: Column) -> Column:
        if column.name == source.time:
            own = _TIME_DIGITS - _digits(max(map(abs, source.period)))
            return replace(column, decimals=6 if inputs.dated else min(own, 9))
        if column.left_out or column.kind == "date":
            return column
        values = conform(column, inputs.table[column.name])
        if isinstance(values, Categories):
            return _as_ids(column, values, column.name in source.entities)
        sizes = np.abs(cast(Floats, values)[:: max(len(values) // 20_000, 1)])
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        usual = float(np.quantile(sizes, 0.99, method="lower")) if len(sizes) else 1.0
        return replace(column, decimals=_AMOUNT_DIGITS - _digits(usual))

    schema = replace(schema, columns=tuple(map(prepared, schema.columns)))
    first, last = (
        math.floor(t * scale_of(schema.by_name[source.time]) + 0.5) for t in source.period
    )
    return replace(schema, log=Log(source.time, source.entities, source.label, gap, first, last))


def _as_ids(column: Column, values: Categories, is_entity: bool) -> Column:
    """A later NULL or N/A must not become one busy entity, as it would not in SQL."""
    if column.stored_as == "boolean":
        return column
    if is_entity and spell_numbers(values.labels):
        column = replace(column, stored_as="number")
    taken = set(map(column.key, values.labels))
    markers = sorted(word for word in MARKERS if column.key(word) not in taken)
    return replace(column, missing_codes=tuple(dict.fromkeys([*column.missing_codes, *markers])))


def _digits(size: float) -> int:
    """Before the decimal point."""
    return math.floor(math.log10(min(max(size, 1e-100), 1e100))) + 1
