"""The one loop that boosts RIPPER, and the choice of how many rounds to keep."""

import math
from typing import NamedTuple

import numpy as np

from rareboost.learn.bin_conditions import Translator
from rareboost.learn.binning import Ranked, draw_bins
from rareboost.learn.folds import Fold
from rareboost.learn.ripper.boosters import Booster, Cells, Form, Step
from rareboost.learn.ripper.kernels import totals
from rareboost.learn.ripper.rule_list import QUANTILES, Ripper, on_bins
from rareboost.learn.task import Learned, Task
from rareboost.measures import Measure, sweep
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule, Stage, on_grid
from rareboost.runtime.threads import Map, serial_map
from rareboost.table.values import Flags, Floats, Rows

_MAX_DISCARDS = 5
_NO_CHANGE = 1e-6  # a round whose votes are all smaller changes nothing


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


class Verdict(NamedTuple):
    """A rule of a hypothesis."""

    accuracy: float
    says_rare: bool
    tests: Rows
    fires: Flags


class Hypothesis(NamedTuple):
    form: Form
    verdicts: list[Verdict]  # the first that fires decides
    default: bool
    says_rare: Flags  # of the training rows, then of those held out


class Run:
    """Boosting on one fold."""

    def __init__(self, task: Task, ranked: list[Ranked], booster: Booster, fold: Fold, stream: int):
        self.booster, self.rng = booster, task.rng(stream)
        self.bins = draw_bins(ranked, task.rare, *fold, QUANTILES)
        self.rare = task.rare[fold.train]
        self.weight = task.weight[fold.train] / task.weight[fold.train].sum()
        self.held_margin = np.zeros(len(fold.validation))
        self.trace: list[Round] = []
        self.kept: list[tuple[list[tuple[Rows, bool]], bool]] = []
        self.stalled = False

    def advance(self, run: Map = serial_map) -> None:
        """Add one round, unless five in a row have had to be discarded."""
        n = len(self.rare)
        for _ in range(0 if self.stalled else _MAX_DISCARDS):
            h, cell, d = self._best_hypothesis(run)
            step = self.booster.update(spoken(h.form, d), 1 / (2 * n))
            if step and _changes(step, d):
                z = sum(mass * factor for mass, factor in zip(d, step.factors, strict=True))
                factors = np.array(step.factors) / z
                self.weight = np.maximum(self.weight * factors[cell], 1e-100)
                rare_vote, common_vote = on_grid(step.rare_vote), on_grid(step.common_vote)
                self.held_margin += np.where(h.says_rare[n:], rare_vote, common_vote)
                self.trace.append(Round(rare_vote, common_vote, z, *d))
                self.kept.append(([(v.tests, v.says_rare) for v in h.verdicts], h.default))
                return
        self.stalled = True

    def _best_hypothesis(self, run: Map) -> tuple[Hypothesis, np.ndarray, Cells]:
        """The hypothesis, each training row's cell under it, and the weight in each cell."""
        forms = self.booster.forms
        sides = [
            side for side, name in ((True, "rare"), (False, "common")) if {name, "both"} & {*forms}
        ]
        jobs = zip(sides, self.rng.spawn(len(sides)), strict=True)
        lists = dict(zip(sides, run(lambda job: self._rule_list(*job), jobs), strict=True))
        candidates: list[tuple[Hypothesis, np.ndarray, Cells]] = []
        for form in forms:
            h = self._hypothesis(form, lists)
            said = h.says_rare[: len(self.rare)]
            cell = 2 * (~said).view(np.uint8) + (said != self.rare)  # tp, fp, tn, fn
            candidates.append((h, cell, Cells(*np.bincount(cell, self.weight, 4).tolist())))
        worths = [worth(spoken(h.form, d)) for h, _, d in candidates]
        return candidates[-1 if worths[-1] >= worths[0] else 0]

    def _rule_list(self, says_rare: bool, rng: np.random.Generator) -> list[Verdict]:
        search = Ripper(self.bins, self.rare == says_rare, self.weight, rng)
        verdicts = []
        for clause in search.learn(n_optimizations=0):
            p, n = totals(clause.rows, search.stats)
            verdicts.append(Verdict((p + 1) / (p + n + 2), says_rare, clause.tests, clause.fires))
        return verdicts

    def _hypothesis(self, form: Form, lists: dict[bool, list[Verdict]]) -> Hypothesis:
        if form == "both":
            verdicts = sorted([*lists[True], *lists[False]], key=lambda v: -v.accuracy)
        else:
            verdicts = [] if form == "default" else lists[form == "rare"]
        says_rare, undecided = np.zeros((2, self.bins.codes.shape[1]), bool)
        undecided[:] = True
        for verdict in verdicts:
            fires = verdict.fires & undecided
            undecided ^= fires
            if verdict.says_rare:
                says_rare |= fires
        default = form != "rare"
        if form == "both":  # the heavier class among the uncovered rows, or among all if none
            rest = undecided[: len(self.rare)]
            rest = rest if rest.any() else ~rest
            default = bool(
                self.weight[rest & self.rare].sum() > self.weight[rest & ~self.rare].sum()
            )
        return Hypothesis(form, verdicts, default, says_rare | undecided if default else says_rare)

    def rule_set(self, rounds: int) -> RuleSet:
        translate, count = Translator(self.bins), 0
        stages: list[Stage] = []
        for (verdicts, default), step in zip(self.kept[:rounds], self.trace, strict=False):
            vote = {True: step.rare_vote, False: step.common_vote}
            rules = tuple(
                Rule(number, translate(on_bins(tests)), vote[says_rare])
                for number, (tests, says_rare) in enumerate(verdicts, count + 1)
            )
            stages.append(Stage(rules, vote[default]))
            count += len(rules)
        return RuleSet(0.0, tuple(stages))


def spoken(form: Form, d: Cells) -> Cells:
    """The weights of the rows on which a hypothesis of this form does not abstain."""
    if form == "rare":
        return d._replace(tn=0.0, fn=0.0)
    return d._replace(tp=0.0, fp=0.0) if form == "common" else d


def worth(d: Cells) -> float:
    """1 - Z at the best votes."""
    return (math.sqrt(d.tp) - math.sqrt(d.fp)) ** 2 + (math.sqrt(d.tn) - math.sqrt(d.fn)) ** 2


def _changes(step: Step, d: Cells) -> bool:
    cast = (step.rare_vote * (d.tp + d.fp > 0), step.common_vote * (d.tn + d.fn > 0))
    return max(map(abs, cast)) > _NO_CHANGE


def learn_boosted(task: Task, booster: Booster, n_estimators: int) -> Learned:
    ranked, rounds, held_margin = task.ranked(), n_estimators, np.empty(0)
    runs = task.map(lambda k: Run(task, ranked, booster, task.folds[k], k), range(len(task.folds)))
    if runs and task.measure:
        rounds, held_margin = _choose_rounds(task, task.measure, runs, n_estimators)
    if task.has_validation_set:  # the one fold has trained on every training row
        final = runs[0]
    else:
        final = Run(task, ranked, booster, task.final, len(runs))
        for done in range(1, rounds + 1):
            final.advance(task.map)
            task.progress("Boosting", done, rounds)
    # Exponential loss is least at half the log-odds.
    trace = tuple(final.trace[:rounds])
    return Learned(final.rule_set(rounds), held_margin, 2.0, attributes={"trace_": trace})


def _choose_rounds(task: Task, measure: Measure, runs: list[Run], most: int) -> tuple[int, Floats]:
    """The round count with the best out-of-fold measure, and the margins at that count."""
    rare, weight = task.rare[task.oof_rows], task.weight[task.oof_rows]
    # A few counts, widely spaced, give noise fewer chances to win than all would.
    counts = set(np.geomspace(1, most, 14).round().astype(int).tolist())
    best = (-np.inf, 0, np.empty(0))
    for done in range(1, most + 1):
        task.map(Run.advance, runs)
        task.progress("Boosting the inner folds", done, most)
        if done in counts:
            margin = np.concatenate([run.held_margin for run in runs])
            fitness = measure.fitness(*sweep(margin, rare, weight).counts).max()
            if fitness >= best[0]:  # on a tie, more rounds have the wider margins
                best = (fitness, done, margin)
    return best[1:]
