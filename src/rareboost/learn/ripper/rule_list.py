"""Weighted RIPPER (Cohen, Fast Effective Rule Induction): an ordered rule list for one class.

p and n are always the covered weights of the target class and of the other.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from rareboost.learn.bin_conditions import Test, Translator
from rareboost.learn.binning import MAX_BINS, Bins, draw_bins
from rareboost.learn.histogram import RowIds, generator_state, histogram
from rareboost.learn.ripper import kernels
from rareboost.learn.task import Learned, Task
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import GRID, Rule, Stage, on_grid
from rareboost.runtime.threads import Map, serial_map
from rareboost.table.values import Flags, Floats, Rows

QUANTILES = 64
_SLACK = 64  # bits by which the description may exceed the shortest seen
_CELLS_TO_THREAD = 1 << 20  # rows times features from which a histogram is split between threads


class Clause(NamedTuple):
    """A rule on bins, and the rows that it covers."""

    tests: Rows
    fires: Flags  # of the training rows, then of those held out
    rows: RowIds  # the training rows among those


def subset_bits(total: float, chosen: float, q: float) -> float:
    """S(t, k, q): the cost of naming k of t items, each expected with probability q."""
    q = min(max(q, 1e-12), 1 - 1e-12)
    return -chosen * math.log2(q) - (total - chosen) * math.log2(1 - q) if total > 0 else 0.0


def rule_bits(k: int, possible: float) -> float:
    if k == 0:
        return 0.0
    length = math.log2(k) + (2 * math.log2(math.log2(k)) if k > 1 else 0)
    return 0.5 * (length + subset_bits(possible, k, k / possible))


def exception_bits(covered: float, uncovered: float, fp: float, fn: float, share: float) -> float:
    errors = fp + fn
    if covered > uncovered:
        q_covered, q_uncovered = share * errors / covered, fn / max(uncovered, 1e-300)
    else:
        q_covered, q_uncovered = fp / max(covered, 1e-300), (1 - share) * errors / uncovered
    bits = subset_bits(covered, fp, q_covered) + subset_bits(uncovered, fn, q_uncovered)
    return math.log2(covered + uncovered + 1) + bits


def on_bins(tests: Rows) -> Iterator[Test]:
    """The tests in the form that a Translator reads."""
    for f, first, last in tests.tolist():
        yield f, (bytes(first) + b"\1" * (last - first + 1)).ljust(MAX_BINS, b"\0")


class Ripper:
    """The search for one class's list, on one set of weights."""

    def __init__(
        self,
        bins: Bins,
        is_target: Flags,
        weight: Floats,
        rng: np.random.Generator,
        run: Map = serial_map,
    ) -> None:
        self.bins, self.state, self.run = bins, generator_state(rng), run
        # The +1 terms, the minimum coverage and the bit counts assume a mean weight of 1.
        weight = weight * (len(weight) / weight.sum())
        self.stats = np.empty((len(weight), 2))
        np.multiply(weight, is_target, out=self.stats[:, 0])
        np.subtract(weight, self.stats[:, 0], out=self.stats[:, 1])
        self.all_rows = np.arange(len(weight), dtype=np.uint32)
        self.p, self.n = kernels.totals(self.all_rows, self.stats)
        self.starts = np.append(0, np.cumsum(bins.n_bins))
        self.features = np.arange(len(bins.n_bins))
        self.possible = float(bins.n_values[bins.categorical].sum())
        self.possible += 2.0 * bins.n_values[~bins.categorical].sum()

    def learn(self, n_optimizations: int) -> list[Clause]:
        rules = self._delete(self._extend([]))[0]
        for _ in range(n_optimizations):
            rules = self._delete(self._extend(self._optimize(rules)))[0]
        return rules

    def _histogram(self, rows: RowIds) -> Floats:
        hist = np.empty((self.starts[-1], 2))
        fill = partial(histogram, self.bins.codes, rows, self.stats)
        if len(rows) * len(self.features) < _CELLS_TO_THREAD:
            fill(self.features, self.starts, hist)
        else:
            blocks = [self.features[k : k + 8] for k in range(0, len(self.features), 8)]
            self.run(lambda block: fill(block, self.starts, hist), blocks)
        return hist

    def _clause(self, tests: Rows) -> Clause:
        return Clause(tests, *kernels.cover(self.bins.codes, tests, self.bins.n_train))

    def _grow(self, rows: RowIds, hist: Floats) -> Rows:
        bins = self.bins
        return kernels.grow(bins.codes, self.starts, bins.categorical, self.stats, rows, hist)

    def _bits(self, rule_total: float, p: float, n: float) -> float:
        """The description length of a list whose rules cost `rule_total` and cover p and n."""
        total = self.p + self.n
        return rule_total + exception_bits(p + n, total - p - n, n, self.p - p, self.p / total)

    def _cost(self, rule: Clause) -> float:
        return rule_bits(len(rule.tests), self.possible)

    def _extend(self, rules: list[Clause]) -> list[Clause]:
        """Add rules for the targets that these leave uncovered."""
        covered = np.zeros(len(self.stats), np.int32)
        cost, p, n = 0.0, 0.0, 0.0
        shortest = self._bits(cost, p, n)
        for rule in rules:
            new_p, new_n = kernels.tally(rule.rows, self.stats, covered, 1)
            cost, p, n = cost + self._cost(rule), p + new_p, n + new_n
            shortest = min(shortest, self._bits(cost, p, n))
        rules, left = list(rules), kernels.uncovered(self.all_rows, covered)
        hist = self._histogram(left)
        while self.p - p > kernels.NO_WEIGHT:
            grow_rows, prune_rows = kernels.split(left, self.stats, self.state)
            # The prune rows are the fewer, so the grow rows' histogram comes by subtraction.
            grown = self._grow(grow_rows, hist - self._histogram(prune_rows))
            tests = kernels.prune(self.bins.codes, self.stats, grown, prune_rows, False)
            if not len(tests):
                break
            rule = self._clause(tests)
            taken = kernels.uncovered(rule.rows, covered)
            new_p, new_n = kernels.tally(rule.rows, self.stats, covered, 1)
            cost, p, n = cost + self._cost(rule), p + new_p, n + new_n
            bits = self._bits(cost, p, n)
            if bits > shortest + _SLACK or new_n >= new_p:
                break
            shortest = min(shortest, bits)
            rules.append(rule)
            left = kernels.uncovered(left, covered)
            fewer = len(taken) < len(left)
            hist = hist - self._histogram(taken) if fewer else self._histogram(left)
        return rules

    def _delete(self, rules: list[Clause], keep: int = 0) -> tuple[list[Clause], float]:
        """Drop, last first, each rule after `keep` that does not pay. Also gives the bits."""
        covered = np.zeros(len(self.stats), np.int32)
        decided = [kernels.tally(rule.rows, self.stats, covered, 1) for rule in rules]
        p, n = sum(d[0] for d in decided), sum(d[1] for d in decided)
        cost, rules = sum(map(self._cost, rules)), list(rules)
        bits = self._bits(cost, p, n)
        for i in reversed(range(keep, len(rules))):
            own_p, own_n = kernels.tally(rules[i].rows, self.stats, covered, -1)
            without = (cost - self._cost(rules[i]), p - own_p, n - own_n)
            if self._bits(*without) <= bits or decided[i][1] >= decided[i][0]:
                (cost, p, n), bits = without, self._bits(*without)
                del rules[i]
            else:
                kernels.tally(rules[i].rows, self.stats, covered, 1)
        return rules, bits

    def _optimize(self, rules: list[Clause]) -> list[Clause]:
        """Let each rule compete with a revision of itself and with a replacement."""
        rules, left = list(rules), self.all_rows
        covered = np.zeros(len(self.stats), np.int32)
        for rule in rules:
            covered[rule.rows] += 1
        done = np.zeros_like(covered)
        for i, rule in enumerate(rules):
            covered[rule.rows] -= 1  # what remains counts the later rules
            grow_rows, prune_rows = kernels.split(left, self.stats, self.state)
            prune_rows = kernels.uncovered(prune_rows, covered)
            variants = []
            for start, rows in (
                (rule.tests, grow_rows[rule.fires[grow_rows]]),
                (rule.tests[:0], grow_rows),
            ):
                grown = np.vstack([start, self._grow(rows, self._histogram(rows))])
                tests = kernels.prune(self.bins.codes, self.stats, grown, prune_rows, True)
                if len(tests) and not np.array_equal(tests, rule.tests):
                    variants.append(self._clause(tests))
            if variants:
                lists = [[*rules[:i], variant, *rules[i + 1 :]] for variant in (rule, *variants)]
                rules[i] = min(lists, key=lambda whole: self._delete(whole, i + 1)[1])[i]
            done[rules[i].rows] = 1
            left = kernels.uncovered(left, done)
        return rules


def learn_ripper(task: Task, n_optimizations: int) -> Learned:
    """One stage. Each vote is the smoothed log-odds of the rows that it decides."""
    ranked, folds = (
        task.ranked(),
        [task.final] if task.has_validation_set else [*task.folds, task.final],
    )

    def fit(k: int) -> tuple[Stage, Floats]:
        train, held = folds[k]
        bins = draw_bins(ranked, task.rare, train, held, QUANTILES)
        run = serial_map if len(folds) > 1 else task.map
        search = Ripper(bins, task.rare[train], task.weight[train], task.rng(k), run)
        clauses = search.learn(n_optimizations)
        covered, translate, rules = np.zeros(len(train), np.int32), Translator(bins), []
        for number, clause in enumerate(clauses, 1):
            vote = _log_odds(*kernels.tally(clause.rows, search.stats, covered, 1))
            rules.append(Rule(number, translate(on_bins(clause.tests)), max(vote, GRID)))
        rest = kernels.totals(kernels.uncovered(search.all_rows, covered), search.stats)
        stage = Stage(tuple(rules), min(_log_odds(*rest), -GRID))
        margin = np.full(len(held), stage.default)
        for clause, rule in zip(clauses[::-1], rules[::-1], strict=True):
            margin[clause.fires[len(train) :]] = rule.vote
        task.progress("Learning rules", k + 1, len(folds))
        return stage, margin

    stages, margins = zip(
        *task.map(fit, range(len(folds))) if len(folds) > 1 else [fit(0)], strict=True
    )
    return Learned(RuleSet(0.0, stages[-1:]), np.concatenate(margins))


def _log_odds(p: float, n: float) -> float:
    return on_grid(math.log((p + 1) / (n + 1)))
