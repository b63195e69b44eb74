"""Scoring a few rows in plain Python, where loading or even calling the kernels costs more.

Each value looks up the rules that it lets through, as the bits of an integer. The AND of a row's
integers is the rules that fire.
"""

import math
import sys
from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate
from operator import xor

import numpy as np

from rareboost.features.feature import Feature, feature_values
from rareboost.model.rules import Condition, RuleSet
from rareboost.model.scoring.cuts import Line, lines_of, votes_of
from rareboost.table.schema import Schema
from rareboost.table.table import Table
from rareboost.table.values import Categories, Floats

Cell = float | str | None  # a number, a label's key, or missing


class _Gate:
    """Which rules each value of one feature lets through."""

    def __init__(self, line: Line, bits: dict[Condition, int], every: int) -> None:
        """`bits` has the rules that hold each condition. Other rules are always let through."""
        flips = [0] * (1 + len(line.cuts))
        for condition, tests in line.tests.items():
            every ^= bits[condition]
            for test in tests:
                flips[test] ^= bits[condition]
        self.line, self.missing = line, every ^ flips[0]
        # A value passes the test of the first cut that it does not exceed, and all later tests.
        self.by_cut = list(accumulate(flips[:0:-1], xor, initial=every))[:0:-1]

    def passing(self, cell: Cell) -> int:
        if cell is None:
            return self.missing
        place = self.line.places.get(cell, math.inf) if isinstance(cell, str) else cell
        return self.by_cut[bisect_left(self.line.cuts, place)]


def cells(feature: Feature, schema: Schema, table: Table) -> list[Cell]:
    values = feature_values(feature, schema, table)
    if isinstance(values, Categories):
        keys = [*map(schema.by_name[feature.column].key, values.labels), None]
        return [keys[code] for code in values.codes.tolist()]
    return [x if x == x else None for x in values.tolist()]


class Lookup:
    """A rule set as integers, against its schema."""

    def __init__(self, rules: RuleSet, schema: Schema) -> None:
        self.schema, self.every = schema, (1 << len(rules.rules)) - 1
        bits: dict[Condition, int] = defaultdict(int)
        for i, rule in enumerate(rules.rules):
            for condition in rule.conditions:
                bits[condition] |= 1 << i
        lines = lines_of(rules, schema)
        self.gates = {feature: _Gate(line, bits, self.every) for feature, line in lines.items()}
        self.base, votes = votes_of(rules)
        sizes = [len(stage.rules) for stage in rules.stages]
        # Each rule's vote, and where the next stage starts.
        ends = [
            end for size, end in zip(sizes, accumulate(sizes), strict=True) for _ in range(size)
        ]
        self._effects = list(zip(votes, ends, strict=True))

    def total(self, fired: int) -> float:
        """The margin, given the rules that fire."""
        margin, bits, effects = self.base, f"{fired:b}"[::-1], self._effects
        position = bits.find("1")
        while position >= 0:
            vote, end = effects[position]
            margin += vote
            position = bits.find("1", end)
        return margin

    def margin(self, table: Table) -> Floats:
        fired = [self.every] * table.n_rows
        for feature, gate in self.gates.items():
            passing = map(gate.passing, cells(feature, self.schema, table))
            fired = [a & b for a, b in zip(fired, passing, strict=True)]
        return np.array([self.total(bits) for bits in fired], np.float64)


_allowance = 400_000  # microseconds, about what loading the kernels takes


def spares_the_kernels(rules: RuleSet, n_rows: int) -> bool:
    """Whether to do without them: until the time spent so would have paid for loading them."""
    global _allowance
    if "rareboost.model.scoring.bitsets" in sys.modules:
        return False
    making = 20 * len(rules.rules)
    _allowance -= making + n_rows * (4 * len(rules.features) + len(rules.rules)) // 16
    return _allowance >= 0
