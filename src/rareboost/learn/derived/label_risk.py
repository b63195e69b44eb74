"""The risk of each label in a column that has too many to list, without overfitting.

A label's share of rare rows is drawn towards the average, and placed on a fixed ladder of steps.
A training row gets the step that the other blocks of rows give its label, so it looks as a new row
will. Rules cut the ladder, and the steps between their cuts become the model's risk groups.
"""

from typing import NamedTuple

import numpy as np

from rareboost.learn.folds import make_folds
from rareboost.table.schema import RiskGroup
from rareboost.table.values import Bools, Categories, Floats, Ints

# The ends of the steps, in log-odds above the average. High risks are told apart more finely.
_LADDER = np.array([-2, -1.2, -0.6, -0.2, 0.2, 0.55, 0.9, 1.3, 1.7, 2.15, 2.65, 3.2, 3.9, 4.8])
USUAL_STEP = int(np.searchsorted(_LADDER, 0.0))
_PRIORS = 2.0 ** np.arange(-3, 8)  # the rare rows that the average may count as
_MIN_GAIN = 4.0  # in held-out log-likelihood, over the average alone
_BLOCKS = 10


def blocks_of(
    rare: Bools, groups: Ints | None, times: Floats | None, copies: Ints | None, seed: int
) -> Ints:
    """Rows that belong together, or are close in time, must not vouch for each other."""
    if times is not None and groups is None:
        return np.searchsorted(np.quantile(times, np.arange(1, _BLOCKS) / _BLOCKS), times)
    blocks = np.zeros(len(rare), np.int64)
    folds = make_folds(rare, _BLOCKS, np.random.default_rng([seed, 1]), groups, copies=copies)
    for k, fold in enumerate(folds):
        blocks[fold.validation] = k
    return blocks


class _Shares(NamedTuple):
    share: float  # of rare rows among all
    by_label: Floats  # the estimated share, from all the rows
    by_cell: Floats  # the same without the cell's own rows

    def steps(self, shares: Floats) -> Ints:
        odds = shares / (1 - shares) * (1 - self.share) / self.share
        return np.searchsorted(np.exp(_LADDER), odds)


class LabelRisk:
    """One column's labels. A cell is the rows of one label in one block."""

    def __init__(self, values: Categories, rare: Bools, weight: Floats, blocks: Ints) -> None:
        self.labels, self.rare, self.weight = values.labels, rare, weight
        self.present, self.codes = values.codes >= 0, np.maximum(values.codes, 0)
        cells, self.cell = np.unique(self.codes * np.int64(_BLOCKS) + blocks, return_inverse=True)
        self.cell_label = cells // _BLOCKS

    def steps(self, train: Ints) -> Floats:
        """Each row's step, by the labels of the `train` rows alone."""
        steps = np.full(len(self.rare), float(USUAL_STEP))
        if estimate := self._estimate(train):
            steps[:] = estimate.steps(estimate.by_label)[self.codes]
            steps[train] = estimate.steps(estimate.by_cell)[self.cell[train]]
        return np.where(self.present, steps, np.nan)

    def groups(self, train: Ints, cuts: list[int]) -> tuple[RiskGroup, ...]:
        """The groups that end at these steps, and the one above them."""
        estimate, size = self._estimate(train), len(self.labels)
        lift = estimate.by_label / estimate.share if estimate else np.ones(size)
        steps = estimate.steps(estimate.by_label) if estimate else np.full(size, USUAL_STEP)
        group, usual = np.searchsorted(cuts, steps), np.searchsorted(cuts, USUAL_STEP)
        weight = np.bincount(self.codes[train], (self.weight * self.present)[train], size)
        groups = []
        for k in range(len(cuts) + 1):
            own = np.flatnonzero((group == k) & (weight > 0))
            own = own[np.argsort(-weight[own], kind="stable")]  # the busiest are shown as examples
            mean = float(np.average(lift[own], weights=weight[own])) if len(own) else 1.0
            labels = None if k == usual else tuple(self.labels[i] for i in own)
            groups.append(RiskGroup(float(f"{mean:.3g}"), labels))
        return tuple(groups)

    def _estimate(self, train: Ints) -> _Shares | None:
        """With the prior that best predicts each cell from the others. None if none does well."""
        rows = train[self.present[train]]
        rare, weight, size = self.rare[rows], self.weight[rows], len(self.cell_label)
        if not 0 < rare.sum() < len(rare):
            return None
        weight = weight / np.average(weight[rare], weights=weight[rare])  # a rare row counts as 1
        cells = np.array(
            [np.bincount(self.cell[rows], weight * side, size) for side in (rare, ~rare)]
        )
        by_label = [np.bincount(self.cell_label, side, len(self.labels)) for side in cells]
        totals = np.array(by_label, np.float64)
        others = np.maximum(totals[:, self.cell_label] - cells, 0)
        share = float(cells[0].sum() / cells.sum())

        def shares(counts: Floats, prior: float) -> Floats:
            return np.asarray((counts[0] + prior) / (counts[0] + counts[1] + prior / share))

        def likelihood(p: Floats | float) -> float:
            return float((cells[0] * np.log(p) + cells[1] * np.log1p(-p)).sum())

        best, prior = max((likelihood(shares(others, prior)), prior) for prior in _PRIORS)
        if best < likelihood(share) + _MIN_GAIN:
            return None
        return _Shares(share, shares(totals, prior), shares(others, prior))
