"""Grow one rule on gradient histograms.

`stats` and the histograms have three lanes in use. G is the gradient, centred, and signed so that
the rule looks for rows where it is positive; H the Hessian; COUNT the number of rows that a
sampled row stands for. A rule's gain is G² / (H (1 - H / H_all) + λ): the Newton gain of its vote
when the intercept moves too.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rareboost.learn.histogram import Codes, RowIds, histogram, narrow, uniform
from rareboost.runtime.jit import kernel
from rareboost.table.values import Flags, Rows

G, H, COUNT = range(3)
Lanes = NDArray[np.float32]


class Space(NamedTuple):
    """What a rule may test."""

    codes: Codes
    starts: Rows  # of each feature's bins in a histogram
    categorical: Flags
    direction: Rows  # 1 or -1 where the margin must only rise or fall with the feature, else 0


class Limits(NamedTuple):
    """Costs are in units of the gain that noise alone gives one fixed test."""

    max_conditions: int
    min_support: float
    ridge: float
    n_features: int  # tried for each condition
    n_cuts: int  # tried on each of those
    interval_cost: float
    label_cost: float


class Scale(NamedTuple):
    h_all: float
    noise: float
    ridge: float
    min_support: float


@kernel
def _gain(g: float, h: float, count: float, scale: Scale) -> float:
    if g <= 0 or count < scale.min_support:
        return 0.0
    return g * g / (max(h * (1 - h / scale.h_all), 0.0) + scale.ridge)


@kernel
def _best_range(
    bins: Lanes, side: int, first_cut: int, stride: int, interval_cost: float, scale: Scale
) -> tuple[float, int, int, bool]:
    """The gain, the first and last bin, and whether missing passes.

    A `side` of 1 or -1 allows only high or only low values to pass.
    """
    last = len(bins) - 1
    g_all, h_all, c_all = 0.0, 0.0, 0.0
    for b in range(1, last + 1):
        g_all, h_all, c_all = g_all + bins[b, G], h_all + bins[b, H], c_all + bins[b, COUNT]
    gm, hm, cm = np.float64(bins[0, G]), np.float64(bins[0, H]), np.float64(bins[0, COUNT])
    best = (0.0, 1, 0, False)
    if cm > 0:
        alone, others = _gain(gm, hm, cm, scale), _gain(g_all, h_all, c_all, scale)
        best = (alone, 1, 0, True) if alone > others else (others, 1, last, False)
    g, h, c, cut = 0.0, 0.0, 0.0, first_cut
    for b in range(1, last):
        g, h, c = g + bins[b, G], h + bins[b, H], c + bins[b, COUNT]
        if b < cut:
            continue
        cut += stride
        for k in range(2 if cm > 0 else 1):
            low = _gain(g + k * gm, h + k * hm, c + k * cm, scale)
            high = _gain(g_all - g + k * gm, h_all - h + k * hm, c_all - c + k * cm, scale)
            if low > best[0] and side <= 0:
                best = (low, 1, b, k == 1)
            if high > best[0] and side >= 0:
                best = (high, b + 1, last, k == 1)
    if side == 0 and last > 2:
        gain, start, stop = _best_interval(bins, scale)
        if gain - interval_cost * scale.noise > best[0]:
            best = (gain - interval_cost * scale.noise, start, stop, False)
    return best


@kernel
def _best_interval(bins: Lanes, scale: Scale) -> tuple[float, int, int]:
    """For a fixed vote v the best interval has the largest sum of g - h v / 2 (Kadane)."""
    vote, peak = 0.0, 0.0
    for b in range(1, len(bins)):
        g, h = float(bins[b, G]), bins[b, H] + scale.ridge
        if g > 0 and g * g / h > peak:
            vote = g / h
            peak = g * vote
    best = (0.0, 1, 0)
    # An interval that holds no outstanding bin is left to a pair of one-sided rules.
    for _ in range(2 if peak > 4 * scale.noise else 0):
        top, running, start, first, last = 0.0, 0.0, 1, 1, 0
        for b in range(1, len(bins)):
            if running <= 0:
                running, start = 0.0, b
            running += bins[b, G] - 0.5 * vote * bins[b, H]
            if running > top:
                top, first, last = running, start, b
        g, h, c = 0.0, 0.0, 0.0
        for b in range(first, last + 1):
            g, h, c = g + bins[b, G], h + bins[b, H], c + bins[b, COUNT]
        if _gain(g, h, c, scale) <= best[0]:
            break
        best, vote = (_gain(g, h, c, scale), first, last), g / (h + scale.ridge)
    return best


@kernel
def _best_set(bins: Lanes, label_cost: float, scale: Scale, passes: Codes) -> float:
    """The best set of labels, written to `passes`. Each free choice of a label costs gain."""
    order, votes = np.empty(len(bins), np.int64), np.empty(len(bins))
    m, c_all = 0, 0.0
    for b in range(len(bins)):
        if bins[b, COUNT] > 0:
            vote, k = bins[b, G] / (bins[b, H] + scale.ridge), m
            while k > 0 and votes[k - 1] < vote:
                order[k], votes[k] = order[k - 1], votes[k - 1]
                k -= 1
            order[k], votes[k] = b, vote
            m, c_all = m + 1, c_all + bins[b, COUNT]
    g, h, c, best, size, c_best = 0.0, 0.0, 0.0, 0.0, 0, 0.0
    for k in range(1, m):
        b = order[k - 1]
        g, h, c = g + bins[b, G], h + bins[b, H], c + bins[b, COUNT]
        # Noise gains about the logarithm of the number of sets of this size.
        fewer = min(k, m - k)
        gain = _gain(g, h, c, scale)
        if gain > best:
            gain -= label_cost * scale.noise * max(fewer * np.log(np.e * m / fewer) - 3, 0.0)
            if gain > best:
                best, size, c_best = gain, k, c
    # Labels that these rows lack go with the larger side, and missing values fail.
    passes[: len(bins)] = c_best > c_all / 3 and size > m / 2
    passes[0] = 0
    for k in range(m):
        passes[order[k]] = k < size
    return best


@kernel
def best_condition(
    space: Space,
    hist: Lanes,
    features: Rows,
    sign: int,
    limits: Limits,
    scale: Scale,
    state: NDArray[np.uint64],
    passes: Codes,
) -> tuple[int, float]:
    """The best feature, or -1, and its gain. Its passing bins are written to `passes`."""
    best, best_gain, trial = -1, 0.0, np.empty(len(passes), np.uint8)
    for f in features:
        bins = hist[space.starts[f] : space.starts[f + 1]]
        if space.categorical[f]:
            gain = _best_set(bins, limits.label_cost, scale, trial)
            if gain > best_gain:
                best, best_gain = f, gain
                for b in range(len(passes)):
                    passes[b] = trial[b] if b < len(bins) else 0
            continue
        stride = max(1, (len(bins) - 2) // limits.n_cuts)
        first_cut, side = 1 + int(uniform(state) * stride), sign * space.direction[f]
        gain, first, last, missing = _best_range(
            bins, side, first_cut, stride, limits.interval_cost, scale
        )
        if gain > best_gain:
            best, best_gain = f, gain
            passes[:] = 0
            passes[first : last + 1] = 1
            passes[0] = missing
    return best, best_gain


@kernel
def grow(
    space: Space,
    rows: RowIds,
    stats: Lanes,
    sign: int,
    limits: Limits,
    scale: Scale,
    state: NDArray[np.uint64],
    hist: Lanes,
    order: Rows,
    features: Rows,
    passes: Codes,
) -> int:
    """Add conditions while they pay. Fills `features` and `passes`, and returns how many."""
    all_rows, trial = rows, np.empty(passes.shape[1], np.uint8)
    size, gain = 0, 0.0
    for _ in range(limits.max_conditions):
        for k in range(limits.n_features):  # the start of a shuffle
            other = k + int(uniform(state) * (len(order) - k))
            order[k], order[other] = order[other], order[k]
        tried = order[: limits.n_features]
        histogram(space.codes, rows, stats, tried, space.starts, hist)
        f, new_gain = best_condition(space, hist, tried, sign, limits, scale, state, trial)
        if f < 0 or new_gain <= gain * 1.0001:
            break
        rows, gain = narrow(space.codes[f], trial, rows)[0], 0.0
        k = 0
        while k < size and features[k] != f:
            k += 1
        for b in range(len(trial)):
            passes[k, b] = trial[b] & passes[k, b] if k < size else trial[b]
        features[k], size = f, max(size, k + 1)
        g, h = 0.0, 0.0
        for row in rows:
            g, h = g + stats[row, G], h + stats[row, H]
        gain = _gain(g, h, np.inf, scale)
    return drop_idle(space.codes, all_rows, features, passes, size)


@kernel
def drop_idle(codes: Codes, rows: RowIds, features: Rows, passes: Codes, size: int) -> int:
    """Remove each condition that keeps out none of these rows that the others let in."""
    for k in range(size - 1, -1, -1):
        needed = False
        for row in rows:
            needed = not passes[k, codes[features[k], row]]
            for j in range(size if needed else 0):
                if j != k and not passes[j, codes[features[j], row]]:
                    needed = False
                    break
            if needed:
                break
        if not needed:
            for j in range(k, size - 1):
                features[j] = features[j + 1]
                for b in range(passes.shape[1]):
                    passes[j, b] = passes[j + 1, b]
            size -= 1
    return size
