"""The worst misses and false alarms, with their reasons."""

from typing import NamedTuple

import numpy as np

from rareboost.evaluation.evaluate import Labelled
from rareboost.features.feature import Feature, FeatureValues
from rareboost.model.decisions import Decided
from rareboost.model.reasons import Reason
from rareboost.table.table import Table
from rareboost.table.values import Categories, Rows, label_text
from rareboost.trained_model import Model

_REASONS = 3
_COLUMNS = 8  # whose values are shown


class Mistake(NamedTuple):
    row: int  # from 1
    probability: float
    value: float | None
    reasons: list[Reason]
    cells: list[tuple[str, str]]


def worst(
    model: Model, rows: Labelled, decided: Decided, columns: list[str], count: int
) -> tuple[list[Mistake], list[Mistake]]:
    """Misses by lowest score or, with money, by largest value; false alarms by highest score."""
    features = [f for name in columns[:_COLUMNS] for f in model.scorer.features if f.column == name]
    lightness = decided.margin if decided.value is None else -decided.value
    table, result = rows.table, []
    for rare, order in ((True, lightness), (False, -decided.margin)):
        wrong = np.flatnonzero((rows.rare == rare) & (decided.alert != rare) & (rows.weight > 0))
        chosen = wrong[np.argsort(order[wrong], kind="stable")[:count]]
        result.append(_described(model, table, decided, chosen, features) if len(chosen) else [])
    return result[0], result[1]


def _described(
    model: Model, table: Table, decided: Decided, chosen: Rows, features: list[Feature]
) -> list[Mistake]:
    table = table.take(chosen)
    texts = {feature.text: _texts(model.feature_set[feature].values(table)) for feature in features}
    mistakes = []
    for i, (row, reasons) in enumerate(zip(chosen, model.explain(table, None), strict=True)):
        # An override, which contributes nothing, comes first. Then those that push the wrong way.
        wrong_way = -1 if decided.alert[row] else 1
        ranked = sorted(reasons, key=lambda r: (r.contribution != 0, wrong_way * r.contribution))
        value = None if decided.value is None else float(decided.value[row])
        cells = [(name, column[i]) for name, column in texts.items()]
        probability = float(decided.probability[row])
        mistakes.append(Mistake(int(row) + 1, probability, value, ranked[:_REASONS], cells))
    return mistakes


def _texts(values: FeatureValues) -> list[str]:
    if isinstance(values, Categories):
        return [values.labels[code] if code >= 0 else "missing" for code in values.codes]
    return [
        "missing" if np.isnan(value) else label_text(float(f"{value:.12g}")) for value in values
    ]
