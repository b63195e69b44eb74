"""The counts that a model keeps, so that any measure can choose its threshold from them."""

import numpy as np

from rareboost.measures import Sweep, alert_share, sweep
from rareboost.model.calibration import Calibration
from rareboost.model.stages import off_grid
from rareboost.runtime.frozen import Frozen
from rareboost.table.values import Flags, Floats

Counts = tuple[Floats, Floats, Floats, Floats]  # tp, fp, tn and fn at each threshold

_STEP = 1.01  # between kept cuts, counts grow by about this factor
_WIDTH = 0.3  # of the smoothing window, as a share of the rare rows
_TRUST = 10.0  # rare rows that it takes to outweigh the calibration


class Curve(Frozen, frozen=True):
    """Weighted counts above each of some falling thresholds. The first flags none, the last all."""

    thresholds: tuple[float, ...]
    tp: tuple[float, ...]
    fp: tuple[float, ...]
    margins: tuple[float, ...]  # the mean margin between each threshold and the next
    n_rare: int

    @property
    def sweep(self) -> Sweep:
        return Sweep(np.array(self.margins), np.array(self.tp), np.array(self.fp))

    @property
    def counts(self) -> Counts:
        return self.sweep.counts

    @property
    def shares(self) -> Floats:
        """Of all rows, above each threshold."""
        return np.asarray(alert_share(*self.counts))

    def cut_at(self, threshold: float) -> int:
        """The last position that flags no more than this threshold does."""
        return max(int(np.sum(np.array(self.thresholds) >= threshold)) - 1, 0)

    def cut_within(self, budget: float, above: float = np.inf) -> int:
        """The last position within a budget that does not count the rows over `above`."""
        shares = self.shares
        return int(np.sum(shares <= shares[self.cut_at(above)] + budget + 1e-12)) - 1

    def carried(self, counts: Counts, onto: "Curve") -> Counts:
        """Counts along this curve, read where it flags as many rows as the other's thresholds."""
        if onto is self:
            return counts
        tp, fp, tn, fn = (np.interp(onto.shares, self.shares, count) for count in counts)
        return tp, fp, tn, fn

    def expected(self, calibration: Calibration) -> Counts:
        """The counts with the luck of single rows smoothed away.

        The calibration gives a first guess of each step's rare weight. That guess is scaled by
        how the labels compare with it nearby, so a calibration that is locally wrong does no harm.
        """
        if not calibration.calibrated:
            return self.counts
        margins, seen = np.array(self.margins), np.diff(self.tp)
        size, p = seen + np.diff(self.fp), calibration.probability(margins)
        # Position along the curve, in rare weight, and a window that narrows as rows are added.
        at = np.cumsum(size * p) - size * p / 2
        grid, width = np.linspace(0, at[-1], 100), _WIDTH * self.tp[-1] * self.n_rare**-0.2
        near = np.exp(-0.5 * ((grid[:, None] - at) / width) ** 2)
        trust = _TRUST * self.tp[-1] / self.n_rare

        def corrected(chance: Floats, found: Floats) -> Floats:
            ratio = ((near * found).sum(1) + trust) / ((near * (size * chance)).sum(1) + trust)
            return np.asarray(chance * np.interp(at, grid, ratio))

        rare, common = corrected(p, seen), corrected(1 - p, size - seen)
        share = rare / (rare + common)
        tp, fp = (np.append(0.0, np.cumsum(size * part)) for part in (share, 1 - share))
        return Sweep(margins, tp, fp).counts


def curve_of(margin: Floats, rare: Flags, weight: Floats) -> Curve:
    """Keep the cuts at which some count has grown by 1%: about a thousand at the most."""
    full, n_rare = sweep(margin, rare, weight), int(rare.sum())
    tp, fp, _, fn = full.counts
    keep = np.zeros(len(tp), bool)
    keep[[0, -1]] = True
    for count, rows in ((tp, n_rare), (fn, n_rare), (tp + fp, 0)):
        unit = count.max() / rows if rows else max(float(count[1]) / 2, count.max() * 1e-7)
        level = np.floor(np.log1p(count / unit) / np.log(_STEP))
        changes = level[1:] != level[:-1]
        keep[1:] |= changes
        keep[:-1] |= changes & (np.diff(tp + fp) > (_STEP - 1) * (tp + fp)[:-1])  # before a tie
    kept = np.flatnonzero(keep)
    padded = np.concatenate([full.margins[:1] + 2, full.margins, full.margins[-1:] - 2])
    thresholds = [off_grid(float(middle)) for middle in (padded[kept] + padded[kept + 1]) / 2]
    size = np.maximum(np.diff(tp + fp), 1e-300)
    margins = np.add.reduceat(size * full.margins, kept[:-1]) / np.add.reduceat(size, kept[:-1])
    columns = (tuple(values.tolist()) for values in (tp[kept], fp[kept], margins))
    return Curve(tuple(thresholds), *columns, n_rare)  # type: ignore[call-arg, arg-type]
