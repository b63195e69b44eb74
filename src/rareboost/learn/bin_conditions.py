"""Turn conditions on bins, which the learners find, into conditions on raw values."""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np

from rareboost.learn.binning import MISSING, Bins
from rareboost.model.conditions import Among, Condition, Presence, Range

# A feature's position, and one byte for each of its bins: 1 where the bin passes.
BinCondition = tuple[int, bytes]


class BinDecoder:
    def __init__(self, bins: Bins) -> None:
        self.bins, self.threshold = bins, cache(shortest_between)
        self.decoded: dict[BinCondition, Condition] = {}

    def __call__(self, conditions: Iterable[BinCondition]) -> tuple[Condition, ...]:
        """A rule's conditions on raw values, with those on one feature merged."""
        merged: dict[int, bytes] = {}
        for f, passes in conditions:
            merged[f] = bytes(map(min, passes, merged[f])) if f in merged else passes
        for condition in merged.items():
            if condition not in self.decoded:
                self.decoded[condition] = self._decode(*condition)
        return tuple(map(self.decoded.__getitem__, merged.items()))

    def _decode(self, f: int, passes: bytes) -> Condition:
        (feature, _, distinct, ordinal, _), edges = self.bins.ranked[f], self.bins.edges[f]
        last_bin, missing = len(edges) + 1, bool(passes[MISSING])
        first, last = passes.find(1, 1, last_bin + 1), passes.rfind(1, 1, last_bin + 1)
        if first < 0 or passes.find(0, 1, last_bin + 1) < 0:
            return Presence(feature, missing)
        if isinstance(distinct, tuple) and ordinal:
            # Labels that the training rows lack go with the nearer neighbour, as in the bins.
            ends = [0, *(edges.sum(axis=1) // 2).tolist(), len(distinct)]
            return Among(feature, distinct[ends[first - 1] : ends[last]], missing=missing)
        if isinstance(distinct, tuple):
            negated = bool(passes[last_bin])  # the bin of all other labels
            ranks = (r for b, r in enumerate(edges.tolist(), 1) if passes[b] != negated)
            return Among(feature, tuple(distinct[r - 1] for r in ranks), negated, missing)

        def edge(k: int) -> float:
            below, above = edges[k].tolist()
            return self.threshold(distinct.item(below - 1), distinct.item(above - 1))

        low = edge(first - 2) if first > 1 else None
        return Range(feature, low, edge(last - 1) if last < last_bin else None, missing)


def shortest_between(low: float, high: float) -> float:
    """The decimal t with the fewest digits such that low <= t < high; of several, the central."""
    if low <= 0 < high:
        return 0.0
    if math.isinf(high):
        high = max(2 * low, low / 2, np.nextafter(low, math.inf))
        return low if math.isinf(high) else shortest_between(low, float(high))
    if math.isinf(low):
        return shortest_between(max(min(2 * high, high - 1), -1.7976931348623157e308), high)
    middle, best = low / 2 + high / 2, low
    # Each coarser grid is a subset of the last, so stop at the first that misses the gap.
    for exponent in range(math.floor(math.log10(high - low)) - 1, 308):
        try:
            candidate = round(middle, -exponent)
        except OverflowError:
            break
        if candidate >= high:
            candidate = round(candidate - 10.0**exponent, -exponent)
        if not low <= candidate < high:
            break
        best = candidate
    return best
