"""Append a user's validation set to the training rows, in place of inner folds."""

from dataclasses import replace
from typing import Any

import numpy as np

from rareboost.errors import RareBoostError
from rareboost.features.feature_set import FeatureSet
from rareboost.features.history.events import ids_of
from rareboost.features.history.joining import joined
from rareboost.learn.inputs import Inputs, per_row, read_weights
from rareboost.partitions.lazy import in_memory
from rareboost.table.conform import conform
from rareboost.table.mismatches.check import checked, warn_of
from rareboost.table.mismatches.labels import LabelCheck
from rareboost.table.schema import Column
from rareboost.table.table import Table, as_table, typed_table
from rareboost.table.values import Categories, Dates, Floats, Values

# The validation rows, and the `y` and `sample_weight` of `fit`, which serve if they name columns.
Validation = tuple[Any, Any, Any]


def append_validation(
    inputs: Inputs, definitions: FeatureSet, given: Validation, sampled: bool
) -> Inputs:
    """The training rows followed by the validation rows: a frame, (X, y) or (X, y, weights).

    If the training rows were `sampled`, these may have been or not, so they are weighted to the
    same rare share. The command line gives a function that reads the frame by the training schema.
    """
    (validation, y, weight), schema = given, definitions.schema
    if callable(validation):
        validation = validation(schema)
    if not isinstance(validation, tuple):
        validation = (validation, y if isinstance(y, str) else None)
    if len(validation) not in (2, 3) or validation[1] is None:
        raise RareBoostError("Give validation as (X, y), or as a frame when y is a column's name.")
    table = as_table(in_memory(validation[0]))
    rare = inputs.target.is_rare(labels := per_row(table, validation[1], "validation target"))
    named_weight = weight if isinstance(weight, str) else None
    weights = read_weights(table, validation[2] if len(validation) == 3 else named_weight)
    kept = np.flatnonzero(weights)
    if min(rare[kept].sum(), (~rare[kept]).sum()) < 2:
        raise RareBoostError("The validation rows need at least two rare and two common rows.")
    if sampled:
        (common, rares), (new_common, new_rares) = (
            np.bincount(*labelled) for labelled in ((inputs.rare, inputs.weight), (rare, weights))
        )
        weights = np.where(rare, 1, common / rares * new_rares / new_common) * weights
    names = tuple(column.name for column in schema.usable)
    table = schema.align(table, names)
    past = _history(inputs, definitions, table, labels).items()
    columns: dict[str, Values] = {n: _concatenated(inputs.table[n], x[kept]) for n, x in past}
    for name in names:
        column = schema.by_name[name]
        first = conform(column, inputs.table[name])
        if schema.log and name in schema.log.entities:
            second: Values = ids_of(column, table[name])
        else:
            second = conform(column, _matched(column, first, table))
        columns[name] = _concatenated(first, second[kept])
    return replace(
        inputs,
        table=typed_table(tuple(columns), len(inputs.rare) + len(kept), columns.__getitem__),
        rare=np.append(inputs.rare, rare[kept]),
        weight=np.append(inputs.weight, weights[kept]),
    )


def _history(
    inputs: Inputs, definitions: FeatureSet, table: Table, labels: Any
) -> dict[str, Floats]:
    """The validation rows' history features. The training rows are their past."""
    if not (inputs.log and (past := definitions.past(definitions))):
        return {}
    if inputs.log.table is None:
        raise RareBoostError(
            "A log that is over the memory budget cannot have validation rows. Give all the rows "
            "as one table, whose latest ones are then held out."
        )
    table = table.with_columns({inputs.log.label: labels} if inputs.log.label else {})
    return joined(definitions.schema, inputs.target, past, table, inputs.log.table).columns


def _matched(column: Column, trained: Values, table: Table) -> Values:
    """The validation column, with its labels checked as those of rows to score are."""
    if not isinstance(trained, Categories):
        return table[column.name]
    unseen_share = float((trained.counts() == 1).sum() / len(trained))
    check = LabelCheck(column, None, trained.labels, unseen_share, len(trained), True)
    table, mismatches = checked(table, {column.name: check})
    warn_of(mismatches)
    return table[column.name]


def _concatenated(first: Any, second: Any) -> Values:
    if isinstance(first, Categories):
        shifted = np.where(second.codes < 0, -1, second.codes + len(first.labels))
        codes = np.append(first.codes, shifted).astype(np.int32)
        return Categories(codes, first.labels + second.labels, first.stored_as)
    if isinstance(first, Dates) and first.time_zone and second.time_zone:
        return Dates(np.append(first.ticks, second.ticks), first.time_zone)
    if isinstance(first, Dates):
        return Dates(np.concatenate([part.wall_clock(first.time_zone) for part in (first, second)]))
    return np.append(first, second)
