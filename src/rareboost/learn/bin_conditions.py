"""Tests on bins, which the learners use, and the conditions on raw values that they stand for."""

import math
from collections.abc import Iterable
from functools import cache
from itertools import compress
from typing import Any

import numpy as np

from rareboost.learn.binning import MISSING, Bins
from rareboost.model.conditions import Among, Condition, Presence, Range

# A feature's position, and one byte for each of its bins: 1 where the bin passes.
Test = tuple[int, bytes]
_NOT = bytes.maketrans(b"\0\1", b"\1\0")


class Translator:
    """Turns tests into conditions, each of them once."""

    def __init__(self, bins: Bins) -> None:
        self.bins = bins
        self.conditions: dict[Test, Condition] = {}
        self.edges: dict[int, list[Any]] = {}
        self.between = cache(shortest_between)

    def __call__(self, tests: Iterable[Test]) -> tuple[Condition, ...]:
        """The rule's conditions, with tests of one feature merged."""
        merged: dict[int, bytes] = {}
        for f, passes in tests:
            merged[f] = bytes(map(min, passes, merged[f])) if f in merged else passes
        for test in merged.items():
            if test not in self.conditions:
                self.conditions[test] = self._condition(*test)
        return tuple(map(self.conditions.__getitem__, merged.items()))

    def _edges(self, f: int) -> list[Any]:
        """Each bin's label, or the training values on either side of each cut."""
        if f not in self.edges:
            distinct, at = self.bins.ranked[f].distinct, self.bins.edges[f] - 1
            is_number = isinstance(distinct, np.ndarray)
            self.edges[f] = (
                np.take(distinct, at).tolist() if is_number else [distinct[i] for i in at]
            )
        return self.edges[f]

    def _condition(self, f: int, passes: bytes) -> Condition:
        (feature, _, distinct), edges = self.bins.ranked[f], self._edges(f)
        last_bin, missing = len(edges) + 1, bool(passes[MISSING])
        first, last = passes.find(1, 1, last_bin + 1), passes.rfind(1, 1, last_bin + 1)
        if first < 0 or passes.find(0, 1, last_bin + 1) < 0:
            return Presence(feature, missing)
        if isinstance(distinct, tuple):
            negated = bool(passes[last_bin])  # the bin of all other labels
            listed = passes[1:].translate(_NOT) if negated else passes[1:]
            return Among(feature, tuple(compress(edges, listed)), negated, missing)
        low = None if first == 1 else self.between(*edges[first - 2])
        high = None if last == last_bin else self.between(*edges[last - 1])
        return Range(feature, low, high, missing)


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
