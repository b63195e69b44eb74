"""The boosting loop over RIPPER, and the choice of how many rounds to keep."""

from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from rareboost.learn.bin_conditions import BinDecoder
from rareboost.learn.derived.fold_bins import FoldBins
from rareboost.learn.ripper.boosters import Booster, Confusion, Form, non_abstaining, z_reduction
from rareboost.learn.ripper.kernels import totals
from rareboost.learn.ripper.rule_list import QUANTILES, Ripper, bin_conditions
from rareboost.learn.task import LearnerResult, Task
from rareboost.measures import Measure, sweep
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule, Stage, on_grid
from rareboost.runtime.threads import Map, serial_map
from rareboost.table.values import Bools, Floats, Ints

_MAX_DISCARDS = 5
_MIN_VOTE = 1e-6  # a round whose votes are all smaller changes nothing


class Round(NamedTuple):
    """One round's votes, its normaliser Z, and the weight in each cell before the update.

    A row on which the round abstains counts as predicted the other way, with a vote of 0.
    """

    rare_vote: float
    common_vote: float
    z: float
    tp: float
    fp: float
    tn: float
    fn: float


class ClassRule(NamedTuple):
    accuracy: float
    predicts_rare: bool
    conditions: Ints
    fires: Bools


class Hypothesis(NamedTuple):
    rules: list[ClassRule]  # the first that fires decides
    default: bool
    predicts_rare: Bools  # of the training rows, then of the validation rows
    cell: Ints  # of each training row: 0 to 3 for tp, fp, tn, fn
    weights: Confusion
    voting: Confusion  # the weights, less those of the rows that it abstains on


class RipperBooster:
    """Boosting on one fold."""

    def __init__(self, task: Task, bins: FoldBins, booster: Booster, k: int) -> None:
        self.booster, self.rng, self.bins, fold = booster, task.rng(k), bins(k), task.fold(k)
        self.rare = task.rare[fold.train]
        self.weight = task.weight[fold.train] / task.weight[fold.train].sum()
        self.margin, self.stalled = np.zeros(len(fold.train) + len(fold.validation)), False
        self.trace: list[Round] = []
        self.rule_lists: list[tuple[list[tuple[Ints, bool]], bool]] = []  # each with its default

    def add_round(self, thread_map: Map = serial_map) -> None:
        """Add one round, unless five in a row have had to be discarded."""
        n = len(self.rare)
        for _ in range(0 if self.stalled else _MAX_DISCARDS):
            h = self._best_hypothesis(thread_map)
            d, step = h.weights, self.booster.update(h.voting, 1 / (2 * n))
            if step and (
                (d.tp + d.fp > 0 and abs(step.rare_vote) > _MIN_VOTE)
                or (d.tn + d.fn > 0 and abs(step.common_vote) > _MIN_VOTE)
            ):
                z = sum(mass * factor for mass, factor in zip(d, step.factors, strict=True))
                self.weight = np.maximum(self.weight * (np.array(step.factors) / z)[h.cell], 1e-100)
                rare_vote, common_vote = on_grid(step.rare_vote), on_grid(step.common_vote)
                self.margin = self.margin + np.where(h.predicts_rare, rare_vote, common_vote)
                self.trace.append(Round(rare_vote, common_vote, z, *d))
                rules = [(rule.conditions, rule.predicts_rare) for rule in h.rules]
                self.rule_lists.append((rules, h.default))
                return
        self.stalled = True

    def _best_hypothesis(self, thread_map: Map) -> Hypothesis:
        forms = self.booster.forms
        classes = [name for name in ("rare", "common") if name in forms or "both" in forms]
        jobs = zip(classes, self.rng.spawn(len(classes)), strict=True)
        lists = dict(zip(classes, thread_map(lambda job: self._rule_list(*job), jobs), strict=True))
        candidates = (self._hypothesis(form, lists) for form in reversed(forms))
        return max(candidates, key=lambda h: z_reduction(h.voting))

    def _rule_list(self, target: str, rng: np.random.Generator) -> list[ClassRule]:
        ripper, rules = Ripper(self.bins, self.rare == (target == "rare"), self.weight, rng), []
        for conditions, fires, rows in ripper.learn(n_optimizations=0):
            p, n = totals(rows, ripper.stats)
            rules.append(ClassRule((p + 1) / (p + n + 2), target == "rare", conditions, fires))
        return rules

    def _hypothesis(self, form: Form, lists: dict[str, list[ClassRule]]) -> Hypothesis:
        rules, default, n = lists.get(form, []), form != "rare", len(self.rare)
        if form == "both":
            rules = sorted(lists["rare"] + lists["common"], key=lambda rule: -rule.accuracy)
        predicted = np.zeros(len(self.margin), bool)
        undecided = ~predicted
        for rule in rules:
            fires = rule.fires & undecided
            undecided ^= fires
            if rule.predicts_rare:
                predicted |= fires
        if form == "both":  # the heavier class among the uncovered rows, or among all if none
            rest, weight = undecided[:n] if undecided[:n].any() else True, self.weight
            default = bool(weight[rest & self.rare].sum() > weight[rest & ~self.rare].sum())
        if default:
            predicted |= undecided
        cell = 2 * (~predicted[:n]).view(np.uint8) + (predicted[:n] != self.rare)
        d = Confusion(*np.bincount(cell, self.weight, 4).tolist())
        return Hypothesis(rules, default, predicted, cell, d, non_abstaining(form, d))

    def rule_set(self, rounds: int) -> RuleSet:
        decode, ids, stages = BinDecoder(self.bins), count(1), []
        for (rules, default), step in zip(self.rule_lists[:rounds], self.trace, strict=False):
            vote = {True: step.rare_vote, False: step.common_vote}
            stage = (Rule(next(ids), decode(bin_conditions(c)), vote[rare]) for c, rare in rules)
            stages.append(Stage(tuple(stage), vote[default]))
        return RuleSet(0.0, tuple(stages))


def learn_boosted(task: Task, booster: Booster, n_estimators: int) -> LearnerResult:
    start = partial(RipperBooster, task, FoldBins(task, QUANTILES, {}), booster)
    folds = task.map(start, range(len(task.folds)))
    rounds, margins = n_estimators, list[Floats]()
    if folds and task.measure:
        rounds, margins = _choose_rounds(task, task.measure, folds, n_estimators)
    if task.has_validation_set:  # the one fold has trained on every training row
        final = folds[0]
    else:
        final = start(len(folds))
        for done in range(1, rounds + 1):
            final.add_round(task.map)
            task.progress("Boosting", done, rounds)
    # Exponential loss is least at half the log-odds.
    trace = tuple(final.trace[:rounds])
    return LearnerResult(final.rule_set(rounds), margins, 2.0, attributes={"trace_": trace})


def _choose_rounds(
    task: Task, measure: Measure, folds: list[RipperBooster], limit: int
) -> tuple[int, list[Floats]]:
    """The round count with the best out-of-fold measure, and the fold margins at that count."""
    rare, weight = task.rare[task.oof_rows], task.weight[task.oof_rows]
    # Try at most 14 log-spaced round counts: trying all would overfit the validation rows.
    counts = set(np.geomspace(1, limit, 14).round().astype(int).tolist())
    best = (-np.inf, 0, list[Floats]())
    for done in range(1, limit + 1):
        task.map(RipperBooster.add_round, folds)
        task.progress("Boosting the inner folds", done, limit)
        if done in counts:
            margins = [fold.margin for fold in folds]
            fitness = measure.fitness(*sweep(task.oof_margin(margins), rare, weight).counts).max()
            if fitness >= best[0]:  # on a tie, more rounds have the wider margins
                best = (fitness, done, margins)
    return best[1:]
