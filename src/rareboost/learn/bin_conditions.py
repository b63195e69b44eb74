"""Turn conditions on bins, which the learners find, into conditions on raw values."""

import math
import sys
from collections.abc import Iterable, Iterator
from ctypes import c_float
from functools import cache

import numpy as np

from rareboost.learn.binning import MISSING, Bins
from rareboost.model.conditions import Among, Condition, Presence, Range

# A feature's position, and one byte for each of its bins: 1 where the bin passes.
BinCondition = tuple[int, bytes]
_FLOAT32_DIGITS = 6  # a decimal of this many digits survives a trip through float32


class BinDecoder:
    def __init__(self, bins: Bins) -> None:
        self.bins, self.cut, self.fractional = bins, cache(self._cut), cache(self._fractional)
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
        (feature, _, distinct), edges = self.bins.ranked[f], self.bins.edges[f]
        last_bin, missing = len(edges) + 1, bool(passes[MISSING])
        first, last = passes.find(1, 1, last_bin + 1), passes.rfind(1, 1, last_bin + 1)
        if first < 0 or passes.find(0, 1, last_bin + 1) < 0:
            return Presence(feature, missing)
        if isinstance(distinct, tuple):
            negated = bool(passes[last_bin])  # the bin of all other labels
            ranks = (r for b, r in enumerate(edges.tolist(), 1) if passes[b] != negated)
            return Among(feature, tuple(distinct[r - 1] for r in ranks), negated, missing)
        low = self.cut(f, first - 2) if first > 1 else None
        return Range(feature, low, self.cut(f, last - 1) if last < last_bin else None, missing)

    def _cut(self, f: int, k: int) -> float:
        """Where the feature's bin edge k lies on its raw values."""
        below, above = self.bins.edges[f][k].tolist()
        values = self.bins.ranked[f].distinct[below - 1 : above]
        # Values that this fold holds out may lie in the gap. The long model averages the folds, so
        # those are training values too, and the cut goes between the two around the middle.
        low, *held_out, high = map(float, values)
        middle = low / 2 + high / 2
        for value in held_out:
            low, high = (value, high) if value <= middle else (low, min(value, high))
        return shortest_between(low, high, self.fractional(f))

    def _fractional(self, f: int) -> bool:
        values = np.asarray(self.bins.ranked[f].distinct)
        return bool((np.floor(values) != values).any())


def shortest_between(low: float, high: float, fractional: bool = False) -> float:
    """A cut t with low <= t < high: the shortest decimal in the middle half of the gap.

    Consecutive whole numbers are cut at the lower one, unless their column is `fractional`. That
    reads best, and rounding does not move a whole number.
    """
    if high - low == 1 and not fractional:
        return low + 0.0
    # Beside an infinite value, take a gap on the scale of the finite one.
    ends = [end for end in (low, high) if math.isfinite(end)] or [0.0]
    span = 2 * max(abs(ends[0]), 1)
    inner_low = low if math.isfinite(low) else ends[0] - span
    inner_high = high if math.isfinite(high) else ends[0] + span
    if _float32(low) < _float32(high):  # then the cut can part the rounded values too
        inner_low, inner_high = max(inner_low, _float32(low)), min(inner_high, _float32(high))
    middle, reach = inner_low / 2 + inner_high / 2, inner_high / 4 - inner_low / 4
    # In a column of short decimals, such as prices, a new value can equal a cut that is as short.
    # It would cross the cut if float32 rounded it up.
    digits = max(_digits(low), _digits(high))
    for cut in _decimals_around(middle, reach):
        may_cross = _float32(cut) > cut and _digits(cut) <= digits <= _FLOAT32_DIGITS
        if low < cut < high and not may_cross:
            return cut
    return middle if low < middle < high else max(low, -sys.float_info.max)


def _decimals_around(middle: float, reach: float) -> Iterator[float]:
    """Decimals within reach of the middle: the shortest first, and of those the nearest."""
    if not (reach > 1e-300 and abs(middle) + reach < 1e300):
        return
    coarsest = math.floor(math.log10(reach)) + 2
    for exponent in range(coarsest, coarsest - 4, -1):
        step, nearest = 10.0**exponent, round(middle, -exponent)
        nearby = (round(nearest + k * step, -exponent) + 0.0 for k in (0, -1, 1))  # never -0.0
        for distance, decimal in sorted((abs(each - middle), each) for each in nearby):
            if distance <= reach:
                yield decimal


def _float32(number: float) -> float:
    return c_float(number).value


def _digits(number: float) -> int:
    """Its significant digits as a float32, so that 0.3 has one however it was stored."""
    return len(str(np.float32(_float32(number))).partition("e")[0].replace(".", "").strip("-0"))
