"""Add history features to the rows of a fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from rareboost.features.feature import Feature
from rareboost.features.feature_set import FeatureSet, FeatureTable
from rareboost.learn.history.bank import history_bank
from rareboost.learn.inputs import Inputs
from rareboost.runtime.progress import Progress
from rareboost.runtime.threads import Map
from rareboost.table.values import Floats


def with_bank(
    inputs: Inputs, given: FeatureSet, search: bool, each: Map, progress: Progress
) -> tuple[Inputs, FeatureSet]:
    """The user's own history features replace the bank, unless a search is asked for too."""
    log, schema = inputs.log, given.schema
    if log is None:
        return inputs, given

    def attached(features: Sequence[Feature]) -> Inputs:
        past = given.past(features)
        columns = log.columns(schema, past, each, progress) if past else {}
        return replace(inputs, table=inputs.table.with_columns(columns))

    def compute(features: Sequence[Feature]) -> list[Floats]:
        table = FeatureTable(given, attached(features).table)
        return [cast(Floats, table[feature]) for feature in features]

    formulas = [feature for feature in given if feature.operator]
    if search or not given.past(formulas):
        formulas += history_bank(FeatureTable(given, inputs.table), compute)
    return attached(formulas), FeatureSet(schema, formulas)
