"""Weighted RIPPER (Cohen, Fast Effective Rule Induction): an ordered rule list for one class.

p and n are always the covered weights of the target class and of the other.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rareboost.learn.bin_conditions import BinCondition, BinDecoder
from rareboost.learn.binning import MAX_BINS, Bins
from rareboost.learn.derived.fold_bins import FoldBins
from rareboost.learn.histogram import histogram
from rareboost.learn.ripper import kernels
from rareboost.learn.sampling import rng_state
from rareboost.learn.task import LearnerResult, Task
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import GRID, Rule, Stage, on_grid
from rareboost.runtime.jit import RowIds
from rareboost.runtime.threads import Map, serial_map
from rareboost.table.values import Bools, Floats, Ints

QUANTILES = 64
_MAX_EXTRA_BITS = 64  # by which the description length may exceed the shortest seen
_CELLS_TO_THREAD = 1 << 20  # rows times features from which threads share a histogram


class RipperRule(NamedTuple):
    conditions: Ints
    fires: Bools  # of the training rows, then of the validation rows
    rows: RowIds  # the training rows on which it fires


def subset_bits(total: float, chosen: float, q: float) -> float:
    """S(t, k, q): the cost of naming k of t items, each expected with probability q."""
    q = min(max(q, 1e-12), 1 - 1e-12)
    return -chosen * math.log2(q) - (total - chosen) * math.log2(1 - q) if total > 0 else 0.0


def rule_bits(k: int, n_possible: float) -> float:
    if k == 0:
        return 0.0
    length = math.log2(k) + (2 * math.log2(math.log2(k)) if k > 1 else 0)
    return 0.5 * (length + subset_bits(n_possible, k, k / n_possible))


def exception_bits(covered: float, uncovered: float, fp: float, fn: float, share: float) -> float:
    errors = fp + fn
    if covered > uncovered:
        q_covered, q_uncovered = share * errors / covered, fn / max(uncovered, 1e-300)
    else:
        q_covered, q_uncovered = fp / max(covered, 1e-300), (1 - share) * errors / uncovered
    bits = subset_bits(covered, fp, q_covered) + subset_bits(uncovered, fn, q_uncovered)
    return math.log2(covered + uncovered + 1) + bits


def bin_conditions(rule: Ints) -> Iterator[BinCondition]:
    for f, first, last in rule.tolist():
        yield f, (bytes(first) + b"\1" * (last - first + 1)).ljust(MAX_BINS, b"\0")


class Ripper:
    """The search for one class's list, on one set of weights."""

    def __init__(
        self,
        bins: Bins,
        is_target: Bools,
        weight: Floats,
        rng: np.random.Generator,
        thread_map: Map = serial_map,
    ) -> None:
        self.data, self.state, self.map = bins.data, rng_state(rng), thread_map
        # The +1 terms, the minimum coverage and the bit counts assume a mean weight of 1.
        weight = weight * (len(weight) / weight.sum())
        self.stats = np.empty((len(weight), 2))
        np.multiply(weight, is_target, out=self.stats[:, 0])
        np.subtract(weight, self.stats[:, 0], out=self.stats[:, 1])
        self.all_rows = np.arange(len(weight), dtype=np.uint32)
        self.p, self.n = kernels.totals(self.all_rows, self.stats)
        self.features = np.arange(len(bins.ranked))
        # T, the number of possible conditions: one for a label, two for a number.
        self.n_possible = float((bins.n_values * (2 - self.data.categorical)).sum())

    def learn(self, n_optimizations: int) -> list[RipperRule]:
        rules = self._delete(self._extend([]))[0]
        for _ in range(n_optimizations):
            rules = self._delete(self._extend(self._optimize(rules)))[0]
        return rules

    def _histogram(self, rows: RowIds) -> Floats:
        (X_binned, starts, _), features = self.data, self.features
        hist = np.empty((starts[-1], 2))
        if len(rows) * len(features) < _CELLS_TO_THREAD:
            histogram(X_binned, rows, self.stats, features, starts, hist)
        else:
            blocks = [features[k : k + 8] for k in range(0, len(features), 8)]
            self.map(lambda f: histogram(X_binned, rows, self.stats, f, starts, hist), blocks)
        return hist

    def _rule(self, rule: Ints) -> RipperRule:
        return RipperRule(rule, *kernels.cover(self.data.X_binned, rule, len(self.stats)))

    def _bits(self, cost: float, p: float, n: float) -> float:
        """The description length of a list whose rules take `cost` bits and cover p and n."""
        total = self.p + self.n
        return cost + exception_bits(p + n, total - p - n, n, self.p - p, self.p / total)

    def _cost(self, rule: RipperRule) -> float:
        return rule_bits(len(rule.conditions), self.n_possible)

    def _extend(self, rules: list[RipperRule]) -> list[RipperRule]:
        """Add rules for the targets that these leave uncovered."""
        counts = np.zeros(len(self.stats), np.int32)
        cost, p, n = 0.0, 0.0, 0.0
        shortest = self._bits(cost, p, n)
        for rule in rules:
            new_p, new_n = kernels.add_rule(rule.rows, self.stats, counts, 1)
            cost, p, n = cost + self._cost(rule), p + new_p, n + new_n
            shortest = min(shortest, self._bits(cost, p, n))
        rules, remaining = list(rules), kernels.uncovered(self.all_rows, counts)
        hist = self._histogram(remaining)
        while self.p - p > kernels.EPSILON:
            grow_rows, prune_rows = kernels.split(remaining, self.stats, self.state)
            # The prune rows are the fewer, so the grow rows' histogram comes by subtraction.
            grow_hist = hist - self._histogram(prune_rows)
            grown = kernels.grow(self.data, self.stats, grow_rows, grow_hist)
            pruned = kernels.prune(self.data.X_binned, self.stats, grown, prune_rows, False)
            if not len(pruned):
                break
            rule = self._rule(pruned)
            taken = kernels.uncovered(rule.rows, counts)
            new_p, new_n = kernels.add_rule(rule.rows, self.stats, counts, 1)
            cost, p, n = cost + self._cost(rule), p + new_p, n + new_n
            bits = self._bits(cost, p, n)
            if bits > shortest + _MAX_EXTRA_BITS or new_n >= new_p:
                break
            shortest = min(shortest, bits)
            rules.append(rule)
            remaining = kernels.uncovered(remaining, counts)
            fewer = len(taken) < len(remaining)
            hist = hist - self._histogram(taken) if fewer else self._histogram(remaining)
        return rules

    def _delete(self, rules: list[RipperRule], keep: int = 0) -> tuple[list[RipperRule], float]:
        """Drop, last first, each rule after `keep` that saves no bits. Also gives the total."""
        counts = np.zeros(len(self.stats), np.int32)
        decided = [kernels.add_rule(rule.rows, self.stats, counts, 1) for rule in rules]
        p, n = sum(d[0] for d in decided), sum(d[1] for d in decided)
        cost, rules = sum(map(self._cost, rules)), list(rules)
        bits = self._bits(cost, p, n)
        for i in reversed(range(keep, len(rules))):
            lost_p, lost_n = kernels.add_rule(rules[i].rows, self.stats, counts, -1)
            without = (cost - self._cost(rules[i]), p - lost_p, n - lost_n)
            if self._bits(*without) <= bits or decided[i][1] >= decided[i][0]:
                (cost, p, n), bits = without, self._bits(*without)
                del rules[i]
            else:
                kernels.add_rule(rules[i].rows, self.stats, counts, 1)
        return rules, bits

    def _optimize(self, rules: list[RipperRule]) -> list[RipperRule]:
        """Let each rule compete with a revision of itself and with a replacement."""
        rules, remaining = list(rules), self.all_rows
        counts = np.zeros(len(self.stats), np.int32)
        for rule in rules:
            counts[rule.rows] += 1
        for i, rule in enumerate(rules):
            counts[rule.rows] -= 1  # what remains counts the later rules
            grow_rows, prune_rows = kernels.split(remaining, self.stats, self.state)
            prune_rows = kernels.uncovered(prune_rows, counts)
            variants = [rule]
            revision = rule.conditions, grow_rows[rule.fires[grow_rows]]
            for start, rows in (revision, (rule.conditions[:0], grow_rows)):
                added = kernels.grow(self.data, self.stats, rows, self._histogram(rows))
                grown = np.vstack([start, added])
                pruned = kernels.prune(self.data.X_binned, self.stats, grown, prune_rows, True)
                if len(pruned) and not np.array_equal(pruned, rule.conditions):
                    variants.append(self._rule(pruned))
            if len(variants) > 1:
                lists = [[*rules[:i], variant, *rules[i + 1 :]] for variant in variants]
                rules[i] = min(lists, key=lambda each: self._delete(each, i + 1)[1])[i]
            remaining = kernels.uncovered(remaining, rules[i].fires.astype(np.int32))
        return rules


def learn_ripper(task: Task, n_optimizations: int) -> LearnerResult:
    """One stage. Each vote is the smoothed log-odds of the rows that it decides."""
    fold_bins = FoldBins(task, QUANTILES, {})
    folds = [task.final] if task.has_validation_set else [*task.folds, task.final]
    # Threads share the folds, or else the histograms of the only one.
    fold_map, histogram_map = (task.map, serial_map) if len(folds) > 1 else (serial_map, task.map)

    def fit(k: int) -> tuple[Stage, Floats]:
        (train, validation), bins = folds[k], fold_bins(k + task.has_validation_set)
        ripper = Ripper(bins, task.rare[train], task.weight[train], task.rng(k), histogram_map)
        counts, decode, rules = np.zeros(len(train), np.int32), BinDecoder(bins), []
        margin = np.full(len(train) + len(validation), np.nan)
        for number, (conditions, fires, rows) in enumerate(ripper.learn(n_optimizations), 1):
            vote = max(_log_odds(*kernels.add_rule(rows, ripper.stats, counts, 1)), GRID)
            rules.append(Rule(number, decode(bin_conditions(conditions)), vote))
            margin[fires & np.isnan(margin)] = vote
        rest = kernels.totals(kernels.uncovered(ripper.all_rows, counts), ripper.stats)
        default = min(_log_odds(*rest), -GRID)
        task.progress("Learning rules", k + 1, len(folds))
        return Stage(tuple(rules), default), np.nan_to_num(margin, nan=default)

    stages, margins = zip(*fold_map(fit, range(len(folds))), strict=True)
    return LearnerResult(RuleSet(0.0, stages[-1:]), list(margins[:-1]))


def _log_odds(p: float, n: float) -> float:
    return on_grid(math.log((p + 1) / (n + 1)))
