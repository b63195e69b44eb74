"""RIPPER's loops over rows and bins. `stats` holds each row's (target, other) weight.

A rule's tests are an array with a line for each: the feature, and the first and last bin to pass.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rareboost.learn.histogram import Codes, RowIds, histogram, narrow, uniform
from rareboost.runtime.jit import kernel
from rareboost.table.values import Flags, Floats, Rows

NO_WEIGHT = 1e-7  # what rounding can leave when one histogram is taken from another


@kernel
def split(rows: RowIds, stats: Floats, state: NDArray[np.uint64]) -> tuple[RowIds, RowIds]:
    """Two thirds of each class to grow on, rounded up, and the rest to prune on."""
    targets = np.int64(0)
    for row in rows:
        targets += stats[row, 0] > 0
    others = len(rows) - targets
    spare_targets, spare_others = targets // 3, others // 3
    grow, prune = np.empty(len(rows), np.uint32), np.empty(len(rows), np.uint32)
    n_prune = np.uint64(0)
    for i in range(len(rows)):  # selection sampling, which keeps the rows in order
        row, u = rows[i], uniform(state)
        is_target = np.int64(stats[row, 0] > 0)
        as_target = np.int64(u * targets < spare_targets) & is_target
        as_other = np.int64(u * others < spare_others) & (1 - is_target)
        targets, others = targets - is_target, others - 1 + is_target
        spare_targets, spare_others = spare_targets - as_target, spare_others - as_other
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
def best_test(
    hist: Floats, starts: Rows, categorical: Flags, p: float, n: float
) -> tuple[int, int, int, float, float]:
    """The feature and the first and last bin of the best test, and the weights that it covers.

    The feature is -1 if no test gains. Ties go to the earlier feature, then to x <= v.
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
            if bins[b, 0] > NO_WEIGHT:  # a test that ends at a bin with no target is never best
                p_high, n_high = p_all - p_low, n_all - n_low
                gain = _gain(p_low + bins[b, 0], n_low + bins[b, 1], accuracy, best_gain)
                if gain > best_gain:
                    best_gain = gain * (1 + 1e-12)
                    best = (f, 1, b, p_low + bins[b, 0], n_low + bins[b, 1])
                gain = _gain(p_high, n_high, accuracy, best_gain)
                if gain > best_gain:
                    best_gain, best = gain * (1 + 1e-12), (f, b, last, p_high, n_high)
            p_low, n_low = p_low + bins[b, 0], n_low + bins[b, 1]
    return best


@kernel
def _parted(codes: Codes, test: Rows, rows: RowIds) -> tuple[RowIds, RowIds]:
    """The rows that pass one test, and the others."""
    passes = np.zeros(256, np.uint8)
    passes[test[1] : test[2] + 1] = 1
    return narrow(codes[test[0]], passes, rows)


@kernel
def grow(
    codes: Codes, starts: Rows, categorical: Flags, stats: Floats, rows: RowIds, hist: Floats
) -> Rows:
    """Add the test with the most information gain until no other-class weight is covered.

    `hist` is that of the rows, and is used up.
    """
    features, dropped_hist = np.arange(len(categorical)), np.empty_like(hist)
    tests, (p, n) = np.empty(0, np.int64), totals(rows, stats)
    while n > NO_WEIGHT:
        f, first, last, p, n = best_test(hist, starts, categorical, p, n)
        if f < 0 or p < 2 - NO_WEIGHT:
            break
        tests = np.append(tests, (f, first, last))
        if n > NO_WEIGHT:
            rows, dropped = _parted(codes, tests[-3:], rows)
            if len(dropped) < len(rows):
                histogram(codes, dropped, stats, features, starts, dropped_hist)
                for b in range(len(hist)):
                    hist[b, 0] -= dropped_hist[b, 0]
                    hist[b, 1] -= dropped_hist[b, 1]
            else:
                histogram(codes, rows, stats, features, starts, hist)
    return tests.reshape(-1, 3)


@kernel
def prune(codes: Codes, stats: Floats, tests: Rows, rows: RowIds, whole: bool) -> Rows:
    """The best prefix, the shorter on ties: by precision, or by the `whole` list's accuracy."""
    best, best_length = -np.inf, 0
    for length in range(len(tests) + 1):
        if length:
            rows = _parted(codes, tests[length - 1], rows)[0]
        p, n = totals(rows, stats)
        worth = p - n if whole else (p + 1) / (p + n + 2)
        if worth > best:
            best, best_length = worth, length
    return tests[:best_length]


@kernel
def cover(codes: Codes, tests: Rows, n_train: int) -> tuple[Flags, RowIds]:
    """Which rows pass every test, and the training rows among them."""
    mask = np.ones(codes.shape[1], np.bool_)
    for k in range(len(tests)):
        column, low = codes[tests[k, 0]], np.uint8(tests[k, 1])
        span = np.uint8(tests[k, 2] - tests[k, 1])
        for i in range(len(mask)):
            mask[i] &= np.uint8(column[i] - low) <= span
    rows, count = np.empty(n_train + 1, np.uint32), np.uint64(0)
    for i in range(n_train):
        rows[count] = i
        count += np.uint64(mask[i])
    return mask, rows[:count].copy()


@kernel
def tally(
    rows: RowIds, stats: Floats, times_covered: NDArray[np.int32], step: int
) -> tuple[float, float]:
    """Add (step 1) or remove (-1) a rule's rows. Returns the weights that only it covers."""
    p, n, alone = 0.0, 0.0, (1 - step) // 2
    for row in rows:
        if times_covered[row] == alone:
            p, n = p + stats[row, 0], n + stats[row, 1]
        times_covered[row] += step
    return p, n


@kernel
def uncovered(rows: RowIds, times_covered: NDArray[np.int32]) -> RowIds:
    kept, count = np.empty(len(rows), np.uint32), np.uint64(0)
    for row in rows:
        kept[count] = row
        count += np.uint64(times_covered[row] == 0)
    return kept[:count]
