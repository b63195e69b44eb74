"""Features as one-byte codes for the rule search.

Values are ranked once. Each fold then draws its own bins from its own training rows, because the
bins look at the labels: half of the cuts follow the rare rows, and more are added wherever the
rare share jumps. That is what keeps a narrow peak from vanishing inside a bin.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rareboost.features.feature import Feature
from rareboost.runtime.jit import kernel
from rareboost.table.values import Categories, Flags, Floats, Rows

MISSING = 0  # the rank and the bin of a missing value
MAX_BINS = 256
_JUMP = 7.0  # the log-likelihood that an extra cut must gain


class Ranked(NamedTuple):
    """A feature's distinct values in order, and each row's position among them, from 1."""

    feature: Feature
    ranks: NDArray[np.uint32]
    distinct: Floats | tuple[str, ...]


def rank(feature: Feature, values: Floats | Categories) -> Ranked:
    if isinstance(values, Categories):
        return Ranked(feature, (values.codes + 1).astype(np.uint32), values.labels)
    absent = np.isnan(values)
    # Sorting is several times faster without NaN.
    order = np.argsort(np.where(absent, np.inf, values))
    return Ranked(feature, *_ranks(values[order], order))


@kernel
def _ranks(ordered: Floats, order: Rows) -> tuple[NDArray[np.uint32], Floats]:
    ranks, distinct, count = np.zeros(len(order), np.uint32), np.empty(len(order)), 0
    for i in range(len(order)):
        if not np.isnan(ordered[i]):
            if count == 0 or ordered[i] != distinct[count - 1]:
                distinct[count] = ordered[i]
                count += 1
            ranks[order[i]] = count
    return ranks, distinct[:count].copy()


@dataclass(frozen=True)
class Bins:
    """Codes of some rows: first the `n_train` that drew the bins, then any held out.

    A numeric feature's `edges` hold, for each cut, the training ranks on either side of it. A
    categorical feature's hold the rank of each bin's label; rarer labels share one last bin.
    """

    ranked: list[Ranked]
    edges: list[Rows]
    codes: NDArray[np.uint8]  # features by rows
    n_bins: Rows  # the missing bin included
    n_values: Rows  # distinct among the training rows
    categorical: Flags
    n_train: int


def draw_bins(ranked: list[Ranked], rare: Flags, train: Rows, held: Rows, quantiles: int) -> Bins:
    rows = np.concatenate([train, held])
    codes = np.empty((len(ranked), len(rows)), np.uint8)
    categorical = np.array([isinstance(r.distinct, tuple) for r in ranked], bool)
    edges, (n_bins, n_values) = [], np.empty((2, len(ranked)), np.int64)
    for j, (_, ranks, distinct) in enumerate(ranked):
        counts, n_values[j] = _class_counts(ranks, len(distinct), rare, train)
        if categorical[j]:
            edge, bin_of = _label_bins(counts)
        else:
            edge, bin_of = _number_bins(counts, quantiles)
        _encode(ranks, rows, bin_of, codes[j])
        edges.append(edge)
        n_bins[j] = len(edge) + 2
    return Bins(ranked, edges, codes, n_bins, n_values, categorical, len(train))


@kernel
def _class_counts(
    ranks: NDArray[np.uint32], n_values: int, rare: Flags, rows: Rows
) -> tuple[Rows, int]:
    counts = np.zeros((n_values + 1, 2), np.int64)
    for row in rows:
        counts[ranks[row], np.int64(rare[row])] += 1
    seen = 0
    for r in range(1, n_values + 1):
        seen += counts[r, 0] + counts[r, 1] > 0
    return counts, seen


@kernel
def _encode(
    ranks: NDArray[np.uint32], rows: Rows, bin_of: NDArray[np.uint8], out: NDArray[np.uint8]
) -> None:
    for i in range(len(rows)):
        out[i] = bin_of[ranks[rows[i]]]


def _label_bins(counts: Rows) -> tuple[Rows, NDArray[np.uint8]]:
    size, rare = counts[1:].sum(axis=1), counts[1:, 1]
    kept = np.flatnonzero(size > 1)  # a label seen once can only be memorised
    if len(kept) > MAX_BINS - 2:
        # Frequent labels get bins, but first any that hold more rare rows than chance explains.
        expected = size[kept] * max(rare.sum(), 1) / size.sum()
        seen = np.maximum(rare[kept], expected)
        telling = seen * np.log(seen / expected) - seen + expected > math.log(len(kept))
        kept = np.sort(kept[np.lexsort((-size[kept], ~telling))[: MAX_BINS - 2]])
    bin_of = np.full(len(counts), len(kept) + 1, np.uint8)
    bin_of[MISSING], bin_of[kept + 1] = MISSING, np.arange(1, len(kept) + 1)
    return kept + 1, bin_of


@kernel
def _number_bins(counts: Rows, quantiles: int) -> tuple[Rows, NDArray[np.uint8]]:
    # Cut k falls after the first k values that the training rows hold.
    seen = np.empty(len(counts), np.int64)
    rare, total, m = np.zeros(len(counts)), np.zeros(len(counts)), 0
    for r in range(1, len(counts)):
        if counts[r, 0] + counts[r, 1] > 0:
            seen[m] = r
            rare[m + 1] = rare[m] + counts[r, 1]
            total[m + 1] = total[m] + counts[r, 0] + counts[r, 1]
            m += 1
    is_cut = np.zeros(m + 1, np.bool_)
    is_cut[0] = is_cut[m] = True
    per_rare, per_row = (
        0.5 * quantiles / max(rare[m], quantiles),
        0.5 * quantiles / max(total[m], 1),
    )
    last = 0.0
    for k in range(1, m):
        # Cut once a bin is full, and on both sides of a value that fills one alone.
        here = per_rare * rare[k] + per_row * total[k]
        ahead = per_rare * rare[k + 1] + per_row * total[k + 1]
        if m <= 2 * quantiles or here - last >= 1 or ahead - here >= 2:
            is_cut[k], last = True, here
    if m > 2 * quantiles:
        for _ in range(3):
            if _cut_at_jumps(rare, total, is_cut) == 0:
                break
    edges, bin_of = np.empty((MAX_BINS - 2, 2), np.int64), np.zeros(len(counts), np.uint8)
    n_cuts, start = 0, 1
    for k in range(1, m):
        if is_cut[k]:
            edges[n_cuts, 0], edges[n_cuts, 1] = seen[k - 1], seen[k]
            n_cuts += 1
            stop = (seen[k - 1] + seen[k]) // 2 + 1
            bin_of[start:stop], start = n_cuts, stop
    bin_of[start:] = n_cuts + 1
    return edges[:n_cuts], bin_of


@kernel
def _cut_at_jumps(rare: Floats, total: Floats, is_cut: Flags) -> int:
    """Within each bin, add the cut that best splits its neighbourhood, if that is significant."""
    cuts = np.flatnonzero(is_cut)
    added = 0
    for i in range(len(cuts) - 1):
        low, high = cuts[max(i - 1, 0)], cuts[min(i + 2, len(cuts) - 1)]
        r, t = rare[high] - rare[low], total[high] - total[low]
        best, best_fit = -1, _log_likelihood(r, t) + _JUMP
        for k in range(max(cuts[i], low + 1), min(cuts[i + 1] + 1, high)):
            # The best cut always borders a rare row.
            if rare[k + 1] > rare[k - 1]:
                r_below, t_below = rare[k] - rare[low], total[k] - total[low]
                # Chi-square is far cheaper, and exceeds this wherever the gain could suffice.
                excess = r_below - r * t_below / t
                if excess * excess * t**3 > _JUMP * r * (t - r) * t_below * (t - t_below):
                    fit = _log_likelihood(r_below, t_below)
                    fit += _log_likelihood(r - r_below, t - t_below)
                    if fit > best_fit:
                        best, best_fit = k, fit
        if best >= 0 and not is_cut[best] and len(cuts) + added < MAX_BINS:
            is_cut[best] = True
            added += 1
    return added


@kernel
def _log_likelihood(rare: float, total: float) -> float:
    if rare == 0 or rare == total:
        return 0.0
    return rare * math.log(rare / total) + (total - rare) * math.log(1 - rare / total)
