"""Narrow many columns down to the pairs worth trying, and bin their formulas on a sample."""

import numpy as np

from rareboost.learn.binning import BinnedData
from rareboost.learn.derived.candidates import DIFFERS, MINUS, PLUS, TIMES, Pairs
from rareboost.runtime.jit import Float32s, Uint8s, kernel, summing_kernel
from rareboost.table.values import Floats, Ints

MAX_PAIRS = 200
_MAX_SCREENED = 500  # columns, among which every pair is screened
_EDGES = 24


def promising_pairs(values: Floats, importance: Floats, gradient: Floats) -> tuple[Ints, Ints]:
    """Pairs of the most important columns, and pairs that matter only together.

    `values` is columns by rows. Two columns matter together where the gradient goes with their
    product, or with the small difference between two that are nearly alike.
    """
    columns = np.sort(np.argsort(-importance, kind="stable")[:_MAX_SCREENED])
    a, b = np.triu_indices(len(columns), 1)
    if len(a) > MAX_PAIRS:
        z, g = _standardised(values[columns]), gradient.astype(np.float32)
        correlation, product, variance = (sums[a, b] for sums in _pair_sums(z, g))
        correlation /= len(g)
        alone, noise = (z * g).sum(axis=1), (g * g).sum()
        apart = (alone[a] - np.sign(correlation) * alone[b]) ** 2 / (2.001 - 2 * abs(correlation))
        together = (product - correlation * g.sum()) ** 2 / (variance + 1e-9)
        beyond = (apart - np.maximum(alone[a] ** 2, alone[b] ** 2)) / (noise + 1e-9)
        weight = np.sqrt(importance[columns] + 0.05 * importance.mean())
        places = [
            (-score).argsort(kind="stable").argsort()
            for score in (weight[a] * weight[b], together, beyond)
        ]
        place = np.minimum(places[0], 4 * np.minimum(places[1], places[2]))
        best = np.sort(place.argsort(kind="stable")[:MAX_PAIRS])
        a, b = a[best], b[best]
    return columns[a], columns[b]


def _standardised(values: Floats) -> Float32s:
    """Ranks, roughly, with a mean of 0 and a variance of 1. A missing value is 0."""
    z = np.zeros(values.shape, np.float32)
    for row, x in zip(z, values, strict=True):
        known = np.isfinite(x)
        knots = np.unique(x[known][:: max(known.sum() // 100, 1)], return_counts=True)
        if len(knots[0]) > 1:
            ranks = np.interp(x[known], knots[0], knots[1].cumsum() - knots[1] / 2)
            row[known] = (ranks - ranks.mean()) / max(ranks.std(), 1e-9)
    return z


@summing_kernel
def _pair_sums(z: Float32s, g: Float32s) -> Floats:
    """For each pair of columns, the sums of ab, of abg and of (abg)²."""
    sums = np.zeros((3, len(z), len(z)))
    for a in range(len(z)):
        for b in range(a + 1, len(z)):
            plain = weighted = squared = np.float32(0)
            for i in range(len(g)):
                ab = z[a, i] * z[b, i]
                plain, weighted, squared = (
                    plain + ab,
                    weighted + ab * g[i],
                    squared + (ab * g[i]) ** 2,
                )
            sums[0, a, b], sums[1, a, b], sums[2, a, b] = plain, weighted, squared
    return sums


def bin_formulas(values: Floats, pairs: Pairs, probes: Ints) -> BinnedData:
    """Coarse bins, whose edges are quantiles of the `probes` rows."""
    n = len(pairs.left)
    edges = np.empty((n, len(probes)), np.float32)
    _probe(np.ascontiguousarray(values[:, probes]), pairs, edges)
    edges.sort(axis=1)
    known = np.count_nonzero(~np.isnan(edges), axis=1)[:, None]
    levels = (np.arange(_EDGES) + 0.25) / (_EDGES - 0.5)
    edges = np.take_along_axis(edges, (levels * known).astype(np.int64), axis=1)
    edges[pairs.operator == DIFFERS] = 0.5
    X_binned = np.empty((n, values.shape[1]), np.uint8)
    _bin(values, pairs, edges, X_binned)
    return BinnedData(X_binned, np.arange(n + 1) * (_EDGES + 2), np.zeros(n, bool))


@kernel
def _compute(operator: int, a: Floats, b: Floats, out: Float32s) -> None:
    if operator in (MINUS, PLUS):
        sign = 1.0 if operator == PLUS else -1.0
        for i in range(len(out)):
            out[i] = a[i] + sign * b[i]
    elif operator == TIMES:
        for i in range(len(out)):
            out[i] = a[i] * b[i]
    elif operator == DIFFERS:
        for i in range(len(out)):
            out[i] = np.nan if np.isnan(a[i] + b[i]) else a[i] != b[i]
    else:
        for i in range(len(out)):
            out[i] = a[i] / b[i] if b[i] != 0 else np.nan


@kernel
def _probe(values: Floats, pairs: Pairs, out: Float32s) -> None:
    for k in range(len(out)):
        _compute(pairs.operator[k], values[pairs.left[k]], values[pairs.right[k]], out[k])


@kernel
def _bin(values: Floats, pairs: Pairs, edges: Float32s, out: Uint8s) -> None:
    x = np.empty(values.shape[1], np.float32)
    for k in range(len(out)):
        _compute(pairs.operator[k], values[pairs.left[k]], values[pairs.right[k]], x)
        own, bins = edges[k].copy(), out[k]
        for i in range(len(x)):
            count = np.int32(x[i] == x[i])  # which leaves a missing value in bin 0
            for e in range(_EDGES):
                count = np.int32(count + np.int32(x[i] > own[e]))
            bins[i] = count
