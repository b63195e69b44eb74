"""RuleBoost on one set of rows, a block of rules at a time."""

import math
import threading
from itertools import cycle
from typing import NamedTuple

import numpy as np

from rareboost.learn.bin_conditions import Translator
from rareboost.learn.binning import Ranked, draw_bins
from rareboost.learn.folds import Fold
from rareboost.learn.histogram import generator_state
from rareboost.learn.ruleboost.growing import Limits, Space
from rareboost.learn.ruleboost.newton import Block, Pace, boost
from rareboost.learn.task import Task
from rareboost.model.conditions import Condition
from rareboost.table.values import Floats, Rows

BLOCK = 10  # rules
_QUANTILES = 100
# Cuts tried on a feature, by turns. A few random ones smooth the model; all find sharp edges.
_CUTS = (2, 2, 200)


class Plan(NamedTuple):
    """What the runs of one fit share."""

    ranked: list[Ranked]
    direction: Rows
    limits: Limits
    pace: Pace
    overshoot: float  # how far to boost, as a multiple of the length with the least held-out loss


class Run:
    """Rows are the fold's training rows, then those that it holds out."""

    def __init__(self, task: Task, plan: Plan, fold: Fold, stream: int, keep: bool) -> None:
        """`keep`: whether its rules are wanted, besides its margins."""
        self.plan, self.n = plan, len(fold.train)
        self.bins = bins = draw_bins(plan.ranked, task.rare, *fold, _QUANTILES)
        starts = np.append(0, np.cumsum(bins.n_bins))
        self.space = Space(bins.codes, starts, bins.categorical, plan.direction)
        rows = np.concatenate(fold)
        self.rare = rare = task.rare[rows]
        # A rare row of average weight counts as one row, whatever unit the weights have.
        trained_rare = task.rows[task.rare[task.rows]]
        self.weight = weight = task.weight[rows] / task.weight[trained_rare].mean()
        common_weight, rare_weight = np.bincount(rare[: self.n], weight[: self.n])
        self.prior = math.log(rare_weight / common_weight)
        self.signed_weight = np.where(rare, weight, -weight).astype(np.float32)
        self.odds = np.where(rare, math.exp(-self.prior), math.exp(self.prior)).astype(np.float32)
        self.first_gradient = self.gradient = 2 * rare_weight / (1 + math.exp(self.prior))
        self.stats = np.zeros((self.n, 4), np.float32)
        self.state = generator_state(task.rng(stream))
        # Rules are put into words as they come, which overlaps with other threads' kernels.
        self.translate = Translator(bins) if keep else None
        self.rules: list[tuple[tuple[Condition, ...], float]] = []
        self.intercept, self.cuts = self.prior, cycle(_CUTS)
        self.lock = threading.Lock()

    def advance(self, speed: float = 1.0) -> None:
        """Add a block of rules."""
        # As the classes come apart the Hessians vanish. The ridge follows them down, and the
        # steps lengthen, so that a clean table is learned within the same number of rules.
        with self.lock:
            left = self.gradient / self.first_gradient
            limits, pace = self.plan.limits, self.plan.pace
            limits = limits._replace(ridge=limits.ridge * left, n_cuts=next(self.cuts))
            rate = speed * min(pace.rate / math.sqrt(left), 0.5)
            pace = pace._replace(ridge=pace.ridge * left, rate=rate)
            shape = (BLOCK, limits.max_conditions)
            passes = np.zeros((*shape, self.bins.n_bins.max()), np.uint8)
            sizes, (votes, shifts) = np.zeros(BLOCK, np.int64), np.zeros((2, BLOCK))
            block = Block(sizes, np.zeros(shape, np.int64), passes, votes, shifts)
            rows = self.odds, self.signed_weight, self.n
            self.gradient = boost(self.space, *rows, limits, pace, self.state, self.stats, block)
            self._keep(block)

    def held_loss(self) -> float:
        return float((self.weight[self.n :] * np.log1p(self.odds[self.n :])).sum())

    def margins(self) -> Floats:
        return np.asarray(np.log(self.odds, dtype=np.float64) * np.where(self.rare, -1, 1))

    def _keep(self, block: Block) -> None:
        self.intercept += float(block.shifts.sum())
        for size, features, passes, vote, _ in zip(*block, strict=True):
            if size and self.translate:
                tests = zip(features[:size].tolist(), map(bytes, passes), strict=False)
                self.rules.append((self.translate(tests), float(vote)))
