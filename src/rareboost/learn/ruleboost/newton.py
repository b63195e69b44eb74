"""Newton boosting of single rules on the logistic loss, a block of rules to a call.

Each row carries the odds against its own label. Its gradient is then odds / (1 + odds), and a
vote multiplies it, so that a pass over all rows needs no exponential and runs on vectors.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rareboost.learn.histogram import Codes, RowIds, uniform
from rareboost.learn.ruleboost.growing import COUNT, G, H, Lanes, Limits, Scale, Space, grow
from rareboost.runtime.jit import kernel, summing_kernel
from rareboost.table.values import Floats, Rows

_ONE, _ZERO = np.float32(1), np.float32(0)
_LEAST, _MOST = np.float32(1e-14), np.float32(1e14)


class Pace(NamedTuple):
    rate: float
    ridge: float
    max_step: float  # bounds a Newton step before it is shrunk
    pool_size: float  # rows drawn by gradient
    pool_rules: int  # rules grown from one draw
    subsample: float  # the share of the pool that each rule sees


class Block(NamedTuple):
    """Rules as arrays. A size of 0 marks a try that found nothing."""

    sizes: Rows
    features: Rows
    passes: Codes
    votes: Floats
    shifts: Floats  # of the intercept


@kernel
def apply_test(column: Codes, passes: Codes | bytes, n_bins: int, mask: Codes) -> None:
    """Keep in the mask only the rows whose bin passes."""
    first, last, count = n_bins, 0, 0
    for b in range(1, n_bins):
        if passes[b]:
            first, last, count = min(first, b), b, count + 1
    if count > 0 and count == last - first + 1:  # one run of bins is a vector comparison
        low, span, missing = np.uint8(first), np.uint8(last - first), passes[0] != 0
        for i in range(len(mask)):
            mask[i] &= (np.uint8(column[i] - low) <= span) | (missing & (column[i] == 0))
    else:
        for i in range(len(mask)):
            mask[i] &= passes[column[i]]


@summing_kernel
def _sums(
    odds: Lanes, signed_weight: Lanes, mask: Codes
) -> tuple[float, float, float, float, float, float]:
    """Gradient and Hessian of all rows and of the masked ones, their count, and the sum of |g|."""
    totals = np.zeros(6)
    for start in range(0, len(signed_weight), 4096):  # single precision is enough for this many
        w, e, m = signed_weight[start : start + 4096], odds[start:], mask[start:]
        g_all = h_all = g_in = h_in = count = size = _ZERO
        for i in range(len(w)):
            right = _ONE / (_ONE + e[i])
            g = w[i] * e[i] * right
            h, inside = abs(g) * right, np.float32(m[i])
            g_all, h_all, size = g_all + g, h_all + h, size + abs(g)
            g_in, h_in, count = g_in + g * inside, h_in + h * inside, count + inside
        for k, part in enumerate((g_all, h_all, g_in, h_in, count, size)):
            totals[k] += part
    return totals[0], totals[1], totals[2], totals[3], totals[4], totals[5]


@kernel
def _cast(odds: Lanes, signed_weight: Lanes, mask: Codes, inside: float, outside: float) -> None:
    up_in, up_out = np.float32(np.exp(inside)), np.float32(np.exp(outside))
    down_in, down_out = _ONE / up_in, _ONE / up_out
    for i in range(len(odds)):
        up, down = (up_in, down_in) if mask[i] else (up_out, down_out)
        new = odds[i] * (down if signed_weight[i] > 0 else up)
        new = new if new > _LEAST else _LEAST
        odds[i] = new if new < _MOST else _MOST


@kernel
def _draw_pool(
    odds: Lanes, signed_weight: Lanes, per_gradient: float, start: float, chance: Lanes
) -> RowIds:
    """A systematic sample in proportion to |gradient|. Each row's chance is written too."""
    factor = np.float32(per_gradient)
    for i in range(len(chance)):
        p = factor * abs(signed_weight[i]) * odds[i] / (_ONE + odds[i])
        chance[i] = p if p < _ONE else _ONE
    pool, size, position = np.empty(len(chance) + 1, np.uint32), np.uint64(0), int(start * 2**24)
    for i in range(len(chance)):
        pool[size] = i
        position += int(chance[i] * np.float32(2**24))
        size = np.uint64(position >> 24)
    return pool[:size]


@kernel
def _sample(
    pool: RowIds,
    chance: Lanes,
    odds: Lanes,
    signed_weight: Lanes,
    share: float,
    sign: int,
    state: NDArray[np.uint64],
    stats: Lanes,
) -> tuple[RowIds, float, float]:
    """Some of the pool with their stats filled in, their Hessian, and the gain of noise."""
    rows, size = np.empty(len(pool), np.uint32), np.uint64(0)
    for row in pool:
        rows[size] = row
        size += np.uint64(uniform(state) < share)
    rows, g_all, h_all, noise = rows[:size], 0.0, 1e-30, 0.0
    for row in rows:
        stands_for, right = _ONE / (chance[row] * np.float32(share)), _ONE / (_ONE + odds[row])
        g = np.float32(sign) * stands_for * signed_weight[row] * odds[row] * right
        stats[row, G], stats[row, H], stats[row, COUNT] = g, abs(g) * right, stands_for
        g_all, h_all, noise = g_all + g, h_all + abs(g) * right, noise + g * g
    mean = np.float32(g_all / h_all)
    for row in rows:
        stats[row, G] -= mean * stats[row, H]
    return rows, h_all, noise / h_all


@kernel
def boost(
    space: Space,
    odds: Lanes,
    signed_weight: Lanes,
    n_train: int,
    limits: Limits,
    pace: Pace,
    state: NDArray[np.uint64],
    stats: Lanes,
    out: Block,
) -> float:
    """Grow each rule of the block on a sample, and take its vote from all the training rows.

    Returns the sum of |gradient| before the last vote.
    """
    hist, order = np.empty((space.starts[-1], 4), np.float32), np.arange(len(space.categorical))
    mask, chance = np.ones(len(odds), np.uint8), np.empty(n_train, np.float32)
    train, pool = signed_weight[:n_train], np.empty(0, np.uint32)
    gradient = _sums(odds, train, mask)[5]
    for r in range(len(out.sizes)):
        if r % pace.pool_rules == 0:
            pool = _draw_pool(odds, train, pace.pool_size / gradient, uniform(state), chance)
        sign = 1 if uniform(state) < 0.5 else -1  # a rule for rare rows, or for common ones
        rows, h_sample, noise = _sample(
            pool, chance, odds, train, pace.subsample, sign, state, stats
        )
        scale = Scale(h_sample, noise, limits.ridge, limits.min_support)
        features, passes = out.features[r], out.passes[r]
        size = grow(space, rows, stats, sign, limits, scale, state, hist, order, features, passes)
        monotone = False
        mask[:] = 1
        for k in range(size):
            f = features[k]
            apply_test(space.codes[f], passes[k], space.starts[f + 1] - space.starts[f], mask)
            monotone |= space.direction[f] != 0
        g_all, h_all, g, h, count, gradient = _sums(odds, train, mask)
        step = (g - g_all * h / h_all) / (max(h * (1 - h / h_all), 0.0) + pace.ridge)
        if size == 0 or count < limits.min_support or (monotone and step * sign <= 0):
            continue
        vote = pace.rate * min(max(step, -pace.max_step), pace.max_step)
        shift = min(max(pace.rate * g_all / h_all, -1.0), 1.0) - vote * h / h_all
        _cast(odds, signed_weight, mask, vote + shift, shift)
        out.sizes[r], out.votes[r], out.shifts[r] = size, vote, shift
    return gradient
