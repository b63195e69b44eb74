"""Measure a model's profile on its training rows, for drift to be compared with."""

from typing import NamedTuple

import numpy as np

from rareboost.features.feature import Feature
from rareboost.features.feature_set import FeatureTable
from rareboost.model.data import ModelData, decide
from rareboost.model.decisions import Decided
from rareboost.model.profile import Labels, Numbers, Profile, tie_ends
from rareboost.table.values import Categories, Flags, Floats, Rows, is_missing

_LEAST_ROWS, _MOST_ROWS = 1_200, 12_000  # common rows in a sample
_MOST_TESTS = 2_000_000  # rules times rows
_MOST_LABELS = 100
# Rules for rare rows cut in the tails, so the quantiles crowd there.
_TAIL = np.array([0.001, 0.0025, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075])
_LEVELS = np.concatenate([_TAIL, np.linspace(0.1, 0.9, 17), 1 - _TAIL[::-1]])


class Firing(NamedTuple):
    """For each rule and then each override, counts of rows."""

    fires: Floats
    pivotal: Floats  # those it fires on and turns into alerts or, if negative, keeps from being so


class _Sample(NamedTuple):
    features: FeatureTable
    rows: Rows
    rare: Flags
    share: Floats  # of all the weight, that each row stands for

    @property
    def worth(self) -> int:
        return round(1 / float((self.share**2).sum()))


def _sample(features: FeatureTable, rare: Flags, weight: Floats, most: int) -> _Sample:
    """Each class is drawn apart, so that the rare rows are not lost."""
    sides = (np.flatnonzero(~rare), most), (np.flatnonzero(rare), most // 3)
    drawn = [rows[draw_by_weight(weight[rows], size)] for rows, size in sides]
    sizes, rows = np.array([len(part) for part in drawn]), np.concatenate(drawn)
    each = np.bincount(rare, weight) / weight.sum() / sizes
    return _Sample(features.take(rows, cached=True), rows, rare[rows], np.repeat(each, sizes))


def profile_of(model: ModelData, features: FeatureTable, rare: Flags, weight: Floats) -> Profile:
    """Measured on samples, so that its cost is bounded."""
    wide = sample = _sample(features, rare, weight, _MOST_ROWS)
    if (most := max(_MOST_TESTS // max(len(model.rules), 1), _LEAST_ROWS)) < len(wide.rows):
        sample = _sample(wide.features, wide.rare, wide.share, most)
    margin, share = model.scorer.margin(sample.features), sample.share
    decided = decide(model, sample.features, margin)
    by_score = margin > model.decision.margin_needed(decided, model.calibration)
    common, rares = firing(model, sample.features, decided, [~sample.rare, sample.rare])
    fires = share[0] * common.fires + share[-1] * rares.fires
    firings = np.maximum(fires, 1e-300)
    return Profile(
        rows=wide.worth,
        rare_share=float(np.average(rare, weights=weight)),
        columns=tuple(_spread(model.feature_set.monitored(name), wide) for name in model.columns),
        scored_rows=sample.worth,
        alerts=float(share[decided.alert].sum()),
        overridden=float(share[decided.alert].sum() - share[by_score].sum()),
        fires=_short(fires),
        precision=_short(share[-1] * rares.fires / firings, 3),
        pivotal=_short((share[0] * common.pivotal + share[-1] * rares.pivotal) / firings, 3),
    )


def draw_by_weight(weight: Floats, most: int) -> Rows:
    """Rows that count alike, and no more of them than the weights are worth (Kish)."""
    weight = weight / weight.max()
    size = min(most, round(weight.sum() ** 2 / (weight**2).sum()))
    # One from each stretch of equal weight, at random, in case the rows repeat in a cycle.
    marks = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    total = np.cumsum(weight)
    return np.asarray(np.searchsorted(total[:-1], marks * total[-1], side="right"))


def _short(values: Floats, digits: int = 6) -> tuple[float, ...]:
    return tuple(np.round(values, digits).tolist())


def _spread(feature: Feature, sample: _Sample) -> Numbers | Labels:
    values = sample.features[feature]
    present = ~is_missing(values)
    missing = round(float(sample.share[~present].sum()), 6)
    if isinstance(values, Categories):
        weight = sample.share[present] / max(sample.share[present].sum(), 1e-300)
        codes, size = values.codes[present], len(values.labels)
        shares = np.bincount(codes, weight, size).astype(np.float64)
        # Labels of a single row go unnamed. Their share is what new labels will have (Good-Turing).
        first = np.append(True, np.diff(sample.rows[present]) != 0)[: len(codes)]
        named = np.flatnonzero(np.bincount(codes[first], minlength=size) > 1)
        named = named[np.argsort(-shares[named], kind="stable")[:_MOST_LABELS]]
        labels = tuple(values.labels[i] for i in named)
        return Labels(feature, missing, labels, _short(shares[named]))
    # The rows of a class weigh alike, so sorting will do, which is far faster than ranking.
    ordered, counts = np.unique(values[present], return_counts=True)
    rares = np.sort(values[present & sample.rare]).searchsorted(ordered, "right")
    total = np.append(0.0, sample.share[0] * (counts.cumsum() - rares) + sample.share[-1] * rares)
    total /= max(total[-1], 1e-300)
    found = ordered[np.searchsorted(total[1:-1], _LEVELS)] if len(ordered) else ordered
    cuts = sorted({float(f"{cut:.8g}") for cut in set(found[np.abs(found) < 1e300].tolist())})
    starts, stops = tie_ends(cuts)
    below, up_to = total[ordered.searchsorted(starts)], total[ordered.searchsorted(stops, "right")]
    return Numbers(feature, missing, tuple(cuts), _short(below, 5), _short(up_to, 5))


def firing(
    model: ModelData, features: FeatureTable, decided: Decided, groups: list[Flags]
) -> list[Firing]:
    """Counts within each group of rows. A rule that an earlier one shadows does not fire."""
    slack, counts = decided.margin - model.decision.margin_needed(decided, model.calibration), []
    forcing = model.decision.override_rules
    for scorer in (model.scorer, forcing):
        if not scorer.rules:
            continue
        rules = scorer.as_rules()
        votes = rules.contributions * (1e300 if rules is forcing else 1.0)
        # An override turns the rows on the other side of the threshold; a vote, those it put there.
        distance = -slack if rules is forcing else slack
        total = np.zeros((len(groups), 2, len(votes)))
        for rows, fired in rules.deciding(features):
            bits, gap = np.packbits(fired, axis=1), distance[rows]
            near = np.flatnonzero(np.abs(gap) < np.abs(votes).max())
            reach = votes[:, None] * np.sign(gap[near])
            turned = fired[:, near] & (reach > np.abs(gap[near]))
            for part, group in zip(total, groups, strict=True):
                part[0] += np.bitwise_count(bits & np.packbits(group[rows])).sum(1, np.int32)
                part[1] += np.sign(votes) * (turned & group[rows][near]).sum(1, np.int32)
        counts.append(total)
    joined = np.concatenate([np.zeros((len(groups), 2, 0)), *counts], axis=2)
    return [Firing(*part) for part in joined]
