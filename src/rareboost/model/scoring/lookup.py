"""The engine for a few rows: lookups in plain Python, with no kernels to load or call.

Each value looks up the rules that it lets through, as the bits of an integer. The AND of a row's
integers is the set of rules that fire.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import accumulate
from operator import xor
from typing import Any

import numpy as np

from rareboost.features.feature import Cell
from rareboost.features.feature_set import FeatureSet, FeatureTable
from rareboost.model.conditions import Condition
from rareboost.model.rule_set import RuleSet
from rareboost.model.scoring.splits import Splits, splits_of
from rareboost.table.mismatches.check import Checks
from rareboost.table.values import Floats


def _passing_rules(splits: Splits, bits: dict[Condition, int], every: int) -> Callable[[Cell], int]:
    """From a value to the rules that it lets through. `bits` has the rules of each condition."""
    codes, thresholds = splits.codes, splits.thresholds
    flips = [0] * (1 + len(thresholds))
    for condition, tests in splits.tests.items():
        every ^= bits[condition]  # what remains is the rules that do not test this feature
        for test in tests:
            flips[test] ^= bits[condition]
    if_missing = every ^ flips[0]
    # A value passes the test of the first threshold that it does not exceed, and all later tests.
    by_threshold = list(accumulate(flips[:0:-1], xor, initial=every))[:0:-1]

    def passing(cell: Cell) -> int:
        if cell is None:
            return if_missing
        number = codes.get(cell, math.inf) if isinstance(cell, str) else cell
        return by_threshold[bisect_left(thresholds, number)]

    return passing


class LookupEngine:
    def __init__(self, rules: RuleSet, definitions: FeatureSet, checks: Checks) -> None:
        self._base, self._every = rules.base_margin, (1 << len(rules.rules)) - 1
        bits: dict[Condition, int] = defaultdict(int)
        for i, rule in enumerate(rules.rules):
            for condition in rule.conditions:
                bits[condition] |= 1 << i
        self._features = [
            (s.definition, s.definition.cell_reader(checks), _passing_rules(s, bits, self._every))
            for s in splits_of(rules.rules, definitions)
        ]
        sizes = [len(stage.rules) for stage in rules.stages]
        next_stage = np.repeat(np.cumsum(sizes), sizes).tolist()  # the position of its first rule
        self._effects = list(zip(rules.contributions.tolist(), next_stage, strict=True))

    def _total(self, fired: int) -> float:
        margin, bits, effects = self._base, f"{fired:b}"[::-1], self._effects
        position = bits.find("1")
        while position >= 0:
            contribution, next_stage = effects[position]
            margin += contribution
            position = bits.find("1", next_stage)
        return margin

    def row_margin(self, row: Mapping[str, Any]) -> float:
        fired = self._every
        for _, read, passing in self._features:
            fired &= passing(read(row))
        return self._total(fired)

    def margin(self, features: FeatureTable) -> Floats:
        fired = [self._every] * features.n_rows
        for definition, _, passing in self._features:
            cells = definition.cells(features.table)
            fired = [a & b for a, b in zip(fired, map(passing, cells), strict=True)]
        return np.array([self._total(bits) for bits in fired], np.float64)
