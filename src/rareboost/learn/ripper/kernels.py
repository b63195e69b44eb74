"""RIPPER's kernels: split, grow, prune, cover. `stats` holds each row's (target, other) weight.

A rule is an array with a line for each condition: the feature, and the first and last bin to pass.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rareboost.learn.binning import MAX_BINS, BinnedData
from rareboost.learn.coverage import apply_condition, split_rows
from rareboost.learn.histogram import histogram
from rareboost.learn.sampling import uniform
from rareboost.runtime.jit import RngState, RowIds, Uint8s, kernel
from rareboost.table.values import Bools, Floats, Ints

EPSILON = 1e-7  # what rounding can leave when one histogram is taken from another


@kernel
def split(rows: RowIds, stats: Floats, state: RngState) -> tuple[RowIds, RowIds]:
    """Two thirds of each class to grow on, rounded up, and the rest to prune on."""
    targets = np.int64(0)
    for row in rows:
        targets += stats[row, 0] > 0
    others = len(rows) - targets
    prune_targets, prune_others = targets // 3, others // 3
    grow, prune = np.empty(len(rows), np.uint32), np.empty(len(rows), np.uint32)
    n_prune = np.uint64(0)
    for i in range(len(rows)):  # selection sampling, which keeps the rows in order
        row, u = rows[i], uniform(state)
        is_target = np.int64(stats[row, 0] > 0)
        as_target = np.int64(u * targets < prune_targets) & is_target
        as_other = np.int64(u * others < prune_others) & (1 - is_target)
        targets, others = targets - is_target, others - 1 + is_target
        prune_targets, prune_others = prune_targets - as_target, prune_others - as_other
        prune[n_prune] = grow[np.uint64(i) - n_prune] = row
        n_prune += np.uint64(as_target + as_other)
    return grow[: len(rows) - np.int64(n_prune)], prune[:n_prune]


@kernel
def totals(rows: RowIds, stats: Floats) -> tuple[float, float]:
    p, n = 0.0, 0.0
    for row in rows:
        p, n = p + stats[row, 0], n + stats[row, 1]
    return p, n


@kernel
def _gain(p: float, n: float, accuracy: float, to_beat: float) -> float:
    """Information gain, in nats, of covering p and n; 0 if it cannot exceed `to_beat`."""
    after, before = p + 1, (p + n + 1) * accuracy
    # ln r <= (r - 1) / sqrt(r) spares nearly every logarithm.
    bound = p * (after - before)
    if bound <= 0 or bound * bound <= to_beat * to_beat * after * before:
        return 0.0
    return p * math.log(after / before)


@kernel
def best_condition(
    hist: Floats, starts: Ints, categorical: Bools, p: float, n: float
) -> tuple[int, int, int, float, float]:
    """The best condition's feature, first bin and last bin, and the weights that it covers.

    The feature is -1 if nothing gains. Ties go to the earlier feature, then to x <= v.
    """
    accuracy, best_gain, best = (p + 1) / (p + n + 1), 1e-9, (-1, 0, 0, 0.0, 0.0)
    for f in range(len(categorical)):
        bins = hist[starts[f] : starts[f + 1]]
        last = len(bins) - 1
        if categorical[f]:
            for b in range(1, last):
                gain = _gain(bins[b, 0], bins[b, 1], accuracy, best_gain)
                if gain > best_gain:
                    best_gain, best = gain * (1 + 1e-12), (f, b, b, bins[b, 0], bins[b, 1])
            continue
        p_all, n_all, p_low, n_low = p - bins[0, 0], n - bins[0, 1], 0.0, 0.0
        for b in range(1, last + 1):
            p_high, n_high = p_all - p_low, n_all - n_low
            p_low, n_low = p_low + bins[b, 0], n_low + bins[b, 1]
            if bins[b, 0] > EPSILON:  # a range that ends at a bin with no target is never best
                gain = _gain(p_low, n_low, accuracy, best_gain)
                if gain > best_gain:
                    best_gain, best = gain * (1 + 1e-12), (f, 1, b, p_low, n_low)
                gain = _gain(p_high, n_high, accuracy, best_gain)
                if gain > best_gain:
                    best_gain, best = gain * (1 + 1e-12), (f, b, last, p_high, n_high)
    return best


@kernel
def _passing_bins(condition: Ints) -> Uint8s:
    passes = np.zeros(MAX_BINS, np.uint8)
    passes[condition[1] : condition[2] + 1] = 1
    return passes


@kernel
def grow(data: BinnedData, stats: Floats, rows: RowIds, hist: Floats) -> Ints:
    """Add the condition with the most information gain until no other-class weight is covered.

    `hist` is that of the rows, and is overwritten.
    """
    X_binned, starts, categorical = data
    features, dropped_hist = np.arange(len(categorical)), np.empty_like(hist)
    rule, (p, n) = np.empty(0, np.int64), totals(rows, stats)
    while n > EPSILON:
        f, first, last, p, n = best_condition(hist, starts, categorical, p, n)
        if f < 0 or p < 2 - EPSILON:
            break
        rule = np.append(rule, (f, first, last))
        if n > EPSILON:
            rows, dropped = split_rows(X_binned[f], _passing_bins(rule[-3:]), rows)
            if len(dropped) < len(rows):
                histogram(X_binned, dropped, stats, features, starts, dropped_hist)
                for b in range(len(hist)):
                    hist[b, 0] -= dropped_hist[b, 0]
                    hist[b, 1] -= dropped_hist[b, 1]
            else:
                histogram(X_binned, rows, stats, features, starts, hist)
    return rule.reshape(-1, 3)


@kernel
def prune(X_binned: Uint8s, stats: Floats, rule: Ints, rows: RowIds, by_accuracy: bool) -> Ints:
    """The best prefix, the shorter on ties: by precision, or by the list's accuracy."""
    best, best_length = -np.inf, 0
    for length in range(len(rule) + 1):
        if length:
            condition = rule[length - 1]
            rows = split_rows(X_binned[condition[0]], _passing_bins(condition), rows)[0]
        p, n = totals(rows, stats)
        score = p - n if by_accuracy else (p + 1) / (p + n + 2)
        if score > best:
            best, best_length = score, length
    return rule[:best_length]


@kernel
def cover(X_binned: Uint8s, rule: Ints, n_train: int) -> tuple[Bools, RowIds]:
    """Which rows pass every condition, and the training rows among them."""
    mask = np.ones(X_binned.shape[1], np.uint8)
    for k in range(len(rule)):
        apply_condition(X_binned[rule[k, 0]], _passing_bins(rule[k]), mask)
    rows, count = np.empty(n_train + 1, np.uint32), np.uint64(0)
    for i in range(n_train):
        rows[count] = i
        count += np.uint64(mask[i])
    return mask.view(np.bool_), rows[:count].copy()


@kernel
def add_rule(
    rows: RowIds, stats: Floats, counts: NDArray[np.int32], step: int
) -> tuple[float, float]:
    """Add `step` to its rows' cover counts. Returns p and n of rows that no other rule covers."""
    p, n, unshared = 0.0, 0.0, (1 - step) // 2
    for row in rows:
        if counts[row] == unshared:
            p, n = p + stats[row, 0], n + stats[row, 1]
        counts[row] += step
    return p, n


@kernel
def uncovered(rows: RowIds, counts: NDArray[np.int32]) -> RowIds:
    kept, count = np.empty(len(rows), np.uint32), np.uint64(0)
    for row in rows:
        kept[count] = row
        count += np.uint64(counts[row] == 0)
    return kept[:count]
