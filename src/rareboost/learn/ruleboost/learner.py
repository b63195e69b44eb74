"""RuleBoost's settings, and whether a long model or a short one is wanted."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rareboost.learn.ruleboost.booster import BLOCK, Plan
from rareboost.learn.ruleboost.distillation import teach
from rareboost.learn.ruleboost.growing import Limits
from rareboost.learn.ruleboost.long_model import MAX_RULES, boost_long
from rareboost.learn.ruleboost.newton import Pace
from rareboost.learn.task import Learned, Task
from rareboost.measures import sweep
from rareboost.model.rule_set import RuleSet
from rareboost.model.training import SizeResult, is_short
from rareboost.table.values import Floats

_SIZES = (5, 10, 20, 50)


class Options(NamedTuple):
    max_rules: int | None
    max_conditions: int | None
    min_support: int
    monotone: Mapping[str, int]
    compare_sizes: bool


def learn_ruleboost(task: Task, options: Options) -> Learned:
    monotone = {name: int(way) for name, way in options.monotone.items()}
    return replace(_learn(task, options), monotone=monotone)


def _learn(task: Task, options: Options) -> Learned:
    plan, budget = _plan(task, options), min(options.max_rules or MAX_RULES, MAX_RULES)
    if not plan.ranked:
        return Learned(RuleSet(0.0, ()), np.zeros(len(task.oof_rows)))
    short = budget if is_short(options.max_rules) else None
    compared = _SIZES if options.compare_sizes and task.folds else ()
    if not (short or compared):
        return boost_long(task, plan, budget)[0]
    sizes = sorted({*compared, short or _SIZES[0]})
    scorer, held = teach(task, plan, sizes, short, options.max_conditions or 3)
    if not compared:
        return Learned(scorer, held[budget])
    long = boost_long(task, plan, MAX_RULES if short else budget)[0]
    margins = [*held.items(), (None, long.oof_margin)]
    shorter = tuple(_judged(task, size, margin) for size, margin in margins)
    return replace(Learned(scorer, held[short]) if short else long, shorter=shorter)


def _plan(task: Task, options: Options) -> Plan:
    ranked, n_rare = task.ranked(), int(task.rare[task.rows].sum())
    definitions = (task.features.definitions[r.feature] for r in ranked)
    direction = np.array([d.direction(options.monotone) for d in definitions], np.int64)
    limits = Limits(
        max_conditions=min(options.max_conditions or 10, 100),
        min_support=float(options.min_support),
        ridge=0.3,
        n_features=min(len(ranked), round(10 * math.sqrt(len(ranked)))),
        n_cuts=30,  # for short models; a long one varies it
        interval_cost=6.0,
        label_cost=0.5,
    )
    pool_size = float(np.clip(10 * n_rare, 1000, 8000))
    pace = Pace(
        rate=0.2 * math.sqrt(min(1, n_rare / 400)),  # few rare rows need few rules, so go slowly
        ridge=4.0,
        max_step=3.0,
        pool_size=pool_size,
        pool_rules=5 if len(task.rows) < 8 * pool_size else BLOCK,
        subsample=0.9,
    )
    return Plan(ranked, direction, limits, pace, overshoot=2.0)


def _judged(task: Task, size: int | None, margin: Floats) -> SizeResult:
    assert task.measure is not None
    curve = sweep(margin, task.rare[task.oof_rows], task.weight[task.oof_rows])
    best = int(np.argmax(task.measure.fitness(*curve.counts)))
    value = float(task.measure.objective(*curve.counts)[best])
    return SizeResult(size, curve.average_precision, value)
