"""The worst misses and false alarms, with their reasons."""

from typing import NamedTuple

import numpy as np

from rareboost.evaluation.inputs import LabelledRows
from rareboost.features.feature import Feature, FeatureValues
from rareboost.model.reasons import Reason
from rareboost.table.values import Categories, Ints, label_text

_MAX_REASONS, _MAX_COLUMNS = 3, 8


class Mistake(NamedTuple):
    row: int  # from 1
    probability: float
    value: float | None
    reasons: list[Reason]
    features: list[tuple[str, str]]  # names and values


def worst_mistakes(rows: LabelledRows, columns: list[str], count: int) -> list[list[Mistake]]:
    """Misses by lowest score or, with money, by largest value; false alarms by highest score."""
    decided, used, result = rows.decided, rows.model.scorer.features, []
    features = [f for name in columns[:_MAX_COLUMNS] for f in used if f.column == name]
    miss_order = decided.margin if decided.value is None else -decided.value
    for rare, order in ((True, miss_order), (False, -decided.margin)):
        wrong = np.flatnonzero((rows.rare == rare) & (decided.alert != rare) & (rows.weight > 0))
        worst = wrong[np.argsort(order[wrong], kind="stable")[:count]]
        result.append(_described(rows, worst, features) if len(worst) else [])
    return result


def _described(rows: LabelledRows, worst: Ints, features: list[Feature]) -> list[Mistake]:
    decided, taken, mistakes = rows.decided, rows.features.take(worst), []
    texts = {feature.text: _texts(taken[feature]) for feature in features}
    for i, reasons in enumerate(rows.model.explain(taken.table, None)):
        row = int(worst[i])
        # An override, which contributes nothing, comes first. Then those that push the wrong way.
        wrong_way = -1 if decided.alert[row] else 1
        ranked = sorted(reasons, key=lambda r: (r.contribution != 0, wrong_way * r.contribution))
        value = None if decided.value is None else float(decided.value[row])
        shown = [(name, column[i]) for name, column in texts.items()]
        probability = float(decided.probability[row])
        number = int(rows.sample.positions[row] if rows.sample else row) + 1
        mistakes.append(Mistake(number, probability, value, ranked[:_MAX_REASONS], shown))
    return mistakes


def _texts(values: FeatureValues) -> list[str]:
    if isinstance(values, Categories):
        return [values.labels[code] if code >= 0 else "missing" for code in values.codes]
    return ["missing" if np.isnan(x) else label_text(float(f"{x:.12g}")) for x in values]
