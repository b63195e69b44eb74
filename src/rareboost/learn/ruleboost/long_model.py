"""The long model: folds boosted side by side, stopped together, and made into one."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from rareboost.learn.ruleboost.booster import BLOCK, Plan, Run
from rareboost.learn.task import Learned, Task
from rareboost.model.conditions import Condition
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule, Stage, on_grid

MAX_RULES = 3000
_FOLD_RULES = 600  # the most that a fold boosts


def boost_long(task: Task, plan: Plan, budget: int) -> tuple[Learned, list[Run]]:
    """A model of at most `budget` rules, and the folds' own runs."""
    # Folds that take turns are averaged, which is bagging at no extra cost.
    average = task.k_fold and budget == MAX_RULES and len(task.folds) <= 20
    numbers = range(len(task.folds))
    runs: list[Run] = task.map(lambda k: Run(task, plan, task.folds[k], k, average), numbers)
    most = min(_FOLD_RULES, budget // len(runs) if average else budget)
    if runs:
        rules = _boost_folds(task, runs, most, plan.overshoot)
    else:  # nothing is held out to stop on, so the rare rows set the length
        rules = int(np.clip(2 * task.rare[task.rows].sum(), 10 * BLOCK, most))
    members = runs if average else [_refit(task, plan, rules, budget)]
    held = [run.margins()[run.n :] for run in runs]
    return Learned(_average(members), np.concatenate([*held, np.empty(0)])), runs


def _boost_folds(task: Task, runs: list[Run], most: int, overshoot: float) -> int:
    """Boost past the length with the least held-out loss. Returns how many rules that took.

    Rare rows go on rising in rank after the loss has turned, averaging cancels much of what each
    fold overfits, and calibration takes back the overconfidence.
    """
    best, best_at, done = math.inf, 0, 0
    while done + BLOCK <= most and done < max(overshoot * best_at, best_at + 6 * BLOCK):
        # Two blocks each, so that an odd number of folds still keeps two threads busy.
        turns = min(2, (most - done) // BLOCK)
        task.map(Run.advance, runs * turns)
        done += turns * BLOCK
        if (loss := sum(task.map(Run.held_loss, runs))) < best:
            best, best_at = loss, done
        task.progress("Boosting the inner folds", done, None)
    return done


def _refit(task: Task, plan: Plan, rules: int, budget: int) -> Run:
    """The same path on all the rows, in up to five times as many steps, each that much shorter."""
    run = Run(task, plan, task.final, len(task.folds), True)
    blocks = min(5 * rules, budget) // BLOCK
    for done in range(1, blocks + 1):
        run.advance(speed=rules / (blocks * BLOCK))
        task.progress("Boosting", done * BLOCK, blocks * BLOCK)
    return run


def _average(runs: list[Run]) -> RuleSet:
    """The mean of the runs' margins. Equal rules become one."""
    votes: defaultdict[frozenset[Condition], float] = defaultdict(float)
    wording: dict[frozenset[Condition], tuple[Condition, ...]] = {}
    for run in runs:
        for conditions, vote in run.rules:
            wording.setdefault(key := frozenset(conditions), conditions)
            votes[key] += vote / len(runs)
    intercept = sum(run.intercept for run in runs) / len(runs)
    return rule_set(intercept, ((wording[key], vote) for key, vote in votes.items()))


def rule_set(intercept: float, rules: Iterable[tuple[tuple[Condition, ...], float]]) -> RuleSet:
    """One stage for each rule, the largest votes first."""
    ordered = sorted((rule for rule in rules if on_grid(rule[1])), key=lambda rule: -abs(rule[1]))
    numbered = (Rule(i, tests, on_grid(vote)) for i, (tests, vote) in enumerate(ordered, 1))
    return RuleSet(on_grid(intercept), tuple(Stage((rule,)) for rule in numbered))
