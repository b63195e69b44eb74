"""Each rule's coverage, precision and unique catches on the report's rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from rareboost.evaluation.inputs import LabelledRows
from rareboost.evaluation.intervals import Estimate, undefined
from rareboost.features.feature_set import FeatureTable
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule, Stage
from rareboost.table.values import Floats


class RuleStats(NamedTuple):
    rule: Rule
    stage: int
    coverage: float
    precision: Estimate
    unique_catches: int  # rare rows that are caught now, and would be missed without the rule


def rule_stats(rows: LabelledRows) -> list[RuleStats]:
    """A rule covers the rows for which it is the first in its stage to hold."""
    if not rows.model.rules:
        return []
    scorer, weight = rows.model.scorer.as_rules(), rows.weight
    rare = np.flatnonzero(rows.rare & (weight > 0))
    covered = _covered(scorer, rows.features, weight)
    tp = _covered(scorer, rows.features.take(rare), weight[rare])
    rare_rows = _covered(scorer, rows.features.take(rare), np.ones(len(rare)))
    low, high = _jeffreys(tp, np.maximum(covered - tp, 0), weight[rare], weight[~rows.rare])
    stages = [number for number, stage in enumerate(scorer.stages, 1) for _ in stage.rules]
    coverage, unique = (covered / weight.sum()).tolist(), _unique_catches(scorer, rows)
    stats = []
    for i, rule in enumerate(scorer.rules):
        precision = undefined()
        if covered[i]:
            share = float(tp[i] / covered[i])
            precision = Estimate(share, min(low[i], share), max(high[i], share), int(rare_rows[i]))
        stats.append(RuleStats(rule, stages[i], coverage[i], precision, unique[i]))
    return stats


def _covered(scorer: RuleSet, features: FeatureTable, weight: Floats) -> Floats:
    total = np.zeros(len(scorer.rules))
    unweighted = bool((weight == 1).all())
    for chunk, decides in scorer.first_matches(features):
        if unweighted:  # several times faster
            total += [np.count_nonzero(rule) for rule in decides]
        else:
            total += np.einsum("ij,j->i", decides, weight[chunk])
    return total


def _jeffreys(tp: Floats, fp: Floats, *weights: Floats) -> tuple[Floats, Floats]:
    """The Jeffreys interval of precision, counting in each class's effective rows."""
    rare_unit, common_unit = ((w**2).sum() / w.sum() if w.any() else 1.0 for w in weights)
    a, b = tp / rare_unit + 0.5, fp / common_unit + 0.5
    ends = betaincinv(a, b, [[0.025], [0.975]])
    low, high = ends * rare_unit / (ends * rare_unit + (1 - ends) * common_unit)
    return low, high


def _unique_catches(scorer: RuleSet, rows: LabelledRows) -> list[int]:
    """Without a rule, its rows take the vote of the next in its stage to hold, or the default."""
    decided, decision, calibration = rows.decided, rows.model.decision, rows.model.calibration
    by_score = decided.alert & (rows.override_sign == 0)
    caught = np.flatnonzero(rows.rare & (rows.weight > 0) & by_score)
    lost = np.zeros(len(scorer.rules))
    unstaged = RuleSet(0.0, tuple(Stage((rule,)) for rule in scorer.rules))
    for chunk, holds in unstaged.first_matches(rows.features.take(caught)):
        margin, stands_for, end = decided.margin[caught[chunk]], rows.stands_for[caught[chunk]], 0
        value = None if decided.value is None else decided.value[caught[chunk]]
        for stage in scorer.stages:
            start, end = end, end + len(stage.rules)
            votes = np.array([*(rule.vote for rule in stage.rules), stage.default])
            remaining = np.vstack([holds[start:end], np.ones(len(margin), bool)])
            first = remaining.argmax(0)
            remaining[first, np.arange(len(margin))] = False
            remaining[-1] = True
            without = margin - votes[first] + votes[remaining.argmax(0)]
            missed = ~decision.decide(without, calibration.probability(without), value, None).alert
            lost[start:end] += np.bincount(first, stands_for * missed, len(votes))[:-1]
    return list(map(round, lost.tolist()))
