"""Scoring many rows with kernels.

Each test of `cuts.py` becomes a bitset over a chunk of rows. A condition is the XOR of a few of
those, and a rule is the AND of its conditions: 64 rows to an instruction.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rareboost.features.feature import Feature
from rareboost.model.rules import Condition, RuleSet
from rareboost.model.scoring.cuts import lines_of, votes_of
from rareboost.model.scoring.placing import Placer, placer
from rareboost.runtime.jit import kernel
from rareboost.runtime.threads import thread_map
from rareboost.table.schema import Schema
from rareboost.table.table import Table
from rareboost.table.values import Flags, Floats, Rows

Words = NDArray[np.uint64]
_BLOCK = 64  # words of each bitset that stay in cache together
_MOST_ROWS, _MOST_BITS = 1 << 16, 1 << 25  # in one chunk
_FEW_CUTS = 64  # beyond which searching beats comparing


class _Code(NamedTuple):
    """Ragged lists, each as its flat items and the start of every row."""

    tests: Rows
    test_starts: Rows  # by distinct condition
    conditions: Rows
    condition_starts: Rows  # by rule
    rule_starts: Rows  # by stage


def _starts(lengths: list[int]) -> Rows:
    return np.cumsum([0, *lengths], dtype=np.int64)


def _ragged(lists: list[list[int]]) -> tuple[Rows, Rows]:
    flat = np.array([item for items in lists for item in items], np.int64)
    return flat, _starts([len(items) for items in lists])


class Program:
    """A rule set compiled against its schema."""

    def __init__(self, rules: RuleSet, schema: Schema) -> None:
        self.schema, self._lines = schema, lines_of(rules, schema)
        self._cuts = [np.array(line.cuts, np.float64) for line in self._lines.values()]
        self._firsts = _starts([1 + len(cuts) for cuts in self._cuts]).tolist()
        tests: dict[Condition, list[int]] = {
            condition: [first + test for test in own]
            for first, line in zip(self._firsts, self._lines.values(), strict=False)
            for condition, own in line.tests.items()
        }
        position = {condition: i for i, condition in enumerate(tests)}
        self._code = _Code(
            *_ragged(list(tests.values())),
            *_ragged([[position[c] for c in rule.conditions] for rule in rules.rules]),
            _starts([len(stage.rules) for stage in rules.stages]),
        )
        self._base, votes = votes_of(rules)
        self.votes = np.array(votes, np.float64)

    def margin(self, table: Table, threads: int = 1) -> Floats:
        chunks = _chunks(table.n_rows, self._firsts[-1])
        margin = np.empty(_padded(table.n_rows))

        def score(rows: slice) -> None:
            into = margin[rows.start : _padded(rows.stop)]
            _add_votes(self._bitsets(placers, rows), self._code, self.votes, self._base, into)

        with thread_map(min(threads, len(chunks))) as run:
            placers = run(partial(self._placer, table), self._lines)
            run(score, chunks)
        return margin[: table.n_rows]

    def deciding(self, table: Table) -> Iterator[tuple[slice, Flags]]:
        """Chunk by chunk, which rules (down) decide their stage for which rows (across)."""
        placers = [self._placer(table, feature) for feature in self._lines]
        for rows in _chunks(table.n_rows, max(len(self.votes), self._firsts[-1])):
            bitsets, size = self._bitsets(placers, rows), rows.stop - rows.start
            bits = _deciding(bitsets, 0, bitsets.shape[1], self._code).view(np.uint8)
            yield rows, np.unpackbits(bits, axis=1, count=size, bitorder="little").view(np.bool_)

    def _placer(self, table: Table, feature: Feature) -> Placer:
        return placer(feature, self._lines[feature], self.schema, table)

    def _bitsets(self, placers: list[Placer], rows: slice) -> Words:
        size = rows.stop - rows.start
        x = np.zeros(_padded(size))
        bitsets = np.empty((self._firsts[-1], len(x) // 64), np.uint64)
        for place, cuts, first in zip(placers, self._cuts, self._firsts, strict=False):
            place(rows, x[:size])
            test = _compare if len(cuts) <= _FEW_CUTS else _search
            test(x, cuts, bitsets[first : first + 1 + len(cuts)])
        return bitsets


def _padded(rows: int) -> int:
    return -(-rows // 64) * 64


def _chunks(n_rows: int, bits_per_row: int) -> list[slice]:
    size = _padded(max(2048, min(_MOST_ROWS, _MOST_BITS // max(bits_per_row, 1))))
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


@kernel
def _compare(x: Floats, cuts: Floats, bitsets: Words) -> None:
    """Write the bitsets of one feature's tests, comparing every row with every cut."""
    for w in range(bitsets.shape[1]):
        first = np.uint64(64 * w)
        for k, cut in enumerate(cuts):
            word = np.uint64(0)
            for b in range(np.uint64(64)):
                word |= np.uint64(1) << b if x[first + b] <= cut else np.uint64(0)
            bitsets[1 + k, w] = word
        bitsets[0, w] = ~bitsets[-1, w]


@kernel
def _search(x: Floats, cuts: Floats, bitsets: Words) -> None:
    """The same bitsets, by finding each row's place among the cuts."""
    one, below = np.uint64(1), np.empty(64, np.uint64)
    bitsets[:] = 0
    for w in range(bitsets.shape[1]):
        below[:] = 0
        span, own = len(cuts) - 1, x[64 * w : 64 * w + 64]
        while span > 0:  # one step of every row's binary search, so that none waits on another
            half = np.uint64((span + 1) // 2)
            for b in range(64):
                below[b] += half * np.uint64(cuts[below[b] + half - one] < own[b])
            span //= 2
        for b in range(64):
            bitsets[(below[b] + one) * np.uint64(own[b] == own[b]), w] |= one << np.uint64(b)
    for k in range(2, len(bitsets)):
        into, earlier = bitsets[k], bitsets[k - 1]
        for w in range(len(into)):
            into[w] |= earlier[w]


@kernel
def _deciding(bitsets: Words, start: int, stop: int, code: _Code) -> Words:
    """In words start to stop, the rows for which each rule is the first in its stage to fire."""
    words = stop - start
    passes = np.zeros((len(code.test_starts) - 1, words), np.uint64)
    for k in range(len(passes)):
        for t in range(code.test_starts[k], code.test_starts[k + 1]):
            into, test = passes[k], bitsets[code.tests[t], start:stop]
            for w in range(words):
                into[w] ^= test[w]
    decides = np.empty((len(code.condition_starts) - 1, words), np.uint64)
    undecided = np.empty(words, np.uint64)
    for s in range(len(code.rule_starts) - 1):
        undecided[:] = ~np.uint64(0)
        for r in range(code.rule_starts[s], code.rule_starts[s + 1]):
            fires = decides[r]
            for w in range(words):
                fires[w] = undecided[w]
            for c in range(code.condition_starts[r], code.condition_starts[r + 1]):
                passing = passes[code.conditions[c]]
                for w in range(words):
                    fires[w] &= passing[w]
            for w in range(words):
                undecided[w] ^= fires[w]
    return decides


@kernel
def _add_votes(bitsets: Words, code: _Code, votes: Floats, base: float, margin: Floats) -> None:
    margin[:] = base
    for start in range(0, bitsets.shape[1], _BLOCK):
        decides = _deciding(bitsets, start, min(start + _BLOCK, bitsets.shape[1]), code)
        for r, vote in enumerate(votes):
            for w in range(decides.shape[1]):
                word, first = decides[r, w], np.uint64(64 * (start + w))
                if word:
                    for b in range(np.uint64(64)):
                        margin[first + b] += vote if word & (np.uint64(1) << b) else 0.0
