"""Short models learn a long model's probabilities, which are less noisy than the labels."""

import numpy as np

from rareboost.learn.bin_conditions import Test, Translator
from rareboost.learn.ruleboost.booster import Plan, Run
from rareboost.learn.ruleboost.growing import Limits
from rareboost.learn.ruleboost.long_model import MAX_RULES, boost_long, rule_set
from rareboost.learn.ruleboost.rule_selection import Lesson, covered, shorten
from rareboost.learn.task import Task
from rareboost.model.calibration import sigmoid
from rareboost.model.rule_set import RuleSet
from rareboost.table.values import Floats

_ROWS = 5000  # about the most that a short model is searched on


def teach(
    task: Task, plan: Plan, sizes: list[int], final_size: int | None, max_conditions: int
) -> tuple[RuleSet, dict[int, Floats]]:
    """The model of `final_size` rules, if one is wanted, and the held-out margins of each size.

    Each fold learns from its own teacher, so that those margins stay honest.
    """
    # A teacher that fits its rows too well only repeats their labels.
    smooth = plan._replace(
        limits=plan.limits._replace(ridge=5.0, max_conditions=6),
        pace=plan.pace._replace(ridge=5.0),
        overshoot=1.5,
    )
    limits = smooth.limits._replace(
        max_conditions=min(max_conditions, len(plan.ranked) + 1),
        n_features=max(min(3, len(plan.ranked)), int(0.4 * plan.limits.n_features)),
        interval_cost=20.0,  # these two keep conditions easy to read, too
        label_cost=4.0,
    )
    long, runs = boost_long(task, smooth, MAX_RULES)
    teachers = [(run, run.margins()[: run.n]) for run in runs]
    jobs = [(size, k) for size in sizes for k in range(len(runs))]
    if (
        final_size and not task.has_validation_set
    ):  # else the one fold's student is the model itself
        margin = long.scorer.margin(task.features)
        teachers.append((Run(task, smooth, task.final, len(runs), keep=False), margin))
        jobs.insert(0, (final_size, len(runs)))
    results: dict[tuple[int, int], tuple[RuleSet, Floats]] = {}

    def work(job: tuple[int, int]) -> None:
        size, k = job
        results[job] = _student(*teachers[k], size, limits, task.rng(len(runs) + 1 + k))
        task.progress("Choosing the best rules", len(results), len(jobs))

    task.map(work, jobs)
    held = {
        size: np.concatenate([np.empty(0), *(results[size, k][1] for k in range(len(runs)))])
        for size in sizes
    }
    return results[final_size, len(teachers) - 1][0] if final_size else RuleSet(0.0, ()), held


def _student(
    run: Run, teacher: Floats, size: int, limits: Limits, rng: np.random.Generator
) -> tuple[RuleSet, Floats]:
    """A short model of the run's training rows, and its margins on the held-out ones."""
    target, weight = sigmoid(teacher), run.weight[: run.n]
    chance = np.ones(run.n)
    if run.n > _ROWS:  # rows that are surely common say little, so a few stand for them all
        interest = weight * (np.sqrt(target) + 0.3 * np.sqrt(target).mean())
        chance = np.minimum(1, _ROWS * interest / interest.sum())
    rows = np.flatnonzero(rng.random(run.n) < chance)
    space = run.space._replace(codes=np.ascontiguousarray(run.space.codes[:, rows]))

    def support(tests: tuple[Test, ...]) -> int:
        return int(np.count_nonzero(covered(run.space, tests)[: run.n]))

    lesson = Lesson(space, target[rows], (weight / chance)[rows], 1 / chance[rows], support)
    intercept, rules = shorten(lesson, size, limits, rng)
    held = np.full(len(run.rare) - run.n, intercept)
    for tests, vote in rules:
        held += vote * covered(run.space, tests)[run.n :]
    translate = Translator(run.bins)
    return rule_set(intercept, ((translate(tests), vote) for tests, vote in rules)), held
