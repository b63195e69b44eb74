"""What each rule did on the report's rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from rareboost.evaluation.evaluate import Labelled
from rareboost.evaluation.intervals import Estimate, undefined
from rareboost.features.feature_set import FeatureTable
from rareboost.model.data import features_for
from rareboost.model.decisions import Decided
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Stage
from rareboost.table.values import Floats, Rows
from rareboost.trained_model import Model


class RuleLine(NamedTuple):
    id: int
    stage: int
    conditions: list[str]
    vote: float
    coverage: float
    precision: Estimate
    alone: int  # rare rows that are caught now, and would be missed without the rule


def rule_lines(model: Model, rows: Labelled, decided: Decided, override: Floats) -> list[RuleLine]:
    """A rule covers the rows for which it is the first in its stage to hold."""
    if not model.rules:
        return []
    scorer, features, weight = model.scorer.as_rules(), features_for(model, rows.table), rows.weight
    rare = np.flatnonzero(rows.rare & (weight > 0))
    covered = _covered(scorer, features, weight)
    hits, counted = (
        _covered(scorer, features.take(rare), w) for w in (weight[rare], np.ones(len(rare)))
    )
    caught = rare[decided.alert[rare] & (override[rare] == 0)]
    alone = _lost_without(model, scorer, features, decided, caught)
    misses = np.maximum(covered - hits, 0)
    low, high = _jeffreys(hits, misses, weight[rare], weight[~rows.rare])
    stages = [number for number, stage in enumerate(scorer.stages, 1) for _ in stage.rules]
    lines, total = [], weight.sum()
    for i, rule in enumerate(scorer.rules):
        precision = undefined()
        if covered[i]:
            share = float(hits[i] / covered[i])
            precision = Estimate(share, min(low[i], share), max(high[i], share), int(counted[i]))
        texts = [condition.text for condition in rule.conditions]
        coverage = float(covered[i] / total)
        lines.append(RuleLine(rule.id, stages[i], texts, rule.vote, coverage, precision, alone[i]))
    return lines


def _covered(scorer: RuleSet, features: FeatureTable, weight: Floats) -> Floats:
    total = np.zeros(len(scorer.rules))
    plain = bool((weight == 1).all())
    for chunk, decides in scorer.deciding(features):
        if plain:  # several times faster
            total += [np.count_nonzero(rule) for rule in decides]
        else:
            total += np.einsum("ij,j->i", decides, weight[chunk])
    return total


def _jeffreys(hits: Floats, misses: Floats, *weights: Floats) -> tuple[Floats, Floats]:
    """The interval of hits / (hits + misses), counting in each class's effective rows."""
    rare_unit, common_unit = ((w**2).sum() / w.sum() if w.any() else 1.0 for w in weights)
    a, b = hits / rare_unit + 0.5, misses / common_unit + 0.5
    low, high = (betaincinv(a, b, level) for level in (0.025, 0.975))
    return (
        low * rare_unit / (low * rare_unit + (1 - low) * common_unit),
        high * rare_unit / (high * rare_unit + (1 - high) * common_unit),
    )


def _lost_without(
    model: Model, scorer: RuleSet, features: FeatureTable, decided: Decided, caught: Rows
) -> list[int]:
    """Without a rule, its rows take the vote of the next in its stage to hold, or the default."""
    decision, probability = model.decision, model.calibration.probability
    lost = np.zeros(len(scorer.rules), np.int64)
    apart = RuleSet(0.0, tuple(Stage((rule,)) for rule in scorer.rules))
    for chunk, holds in apart.deciding(features.take(caught)):
        rows, end = caught[chunk], 0
        margin, value = decided.margin[rows], None if decided.value is None else decided.value[rows]
        for stage in scorer.stages:
            start, end = end, end + len(stage.rules)
            votes = np.array([*(rule.vote for rule in stage.rules), stage.default])
            remaining = np.vstack([holds[start:end], np.ones(len(rows), bool)])
            first = remaining.argmax(0)
            remaining[first, np.arange(len(rows))] = False
            remaining[-1] = True
            without = margin - votes[first] + votes[remaining.argmax(0)]
            missed = ~decision.decide(without, probability(without), value, None).alert
            lost[start:end] += np.bincount(first[missed], minlength=len(votes))[:-1]
    return list(map(int, lost))
