"""What conditions mean, as cuts on a line. The kernels and plain Python both score by these.

A feature's values are placed on a line: a number is itself, and a label that a condition mentions
is given a number. Test 0 is "missing", and test 1 + i is "at most cut i". The last cut is infinity,
so the last test is "present". Any condition is then the XOR of a few tests.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from rareboost.features.feature import Feature
from rareboost.model.rules import Among, Condition, Presence, Range, RuleSet
from rareboost.table.schema import Column, Schema


class Line:
    """One feature's `cuts`, and the `tests` of each of its conditions."""

    def __init__(self, column: Column, conditions: Sequence[Condition]) -> None:
        self._key = column.key
        labels = {label for c in conditions if isinstance(c, Among) for label in c.labels}
        self.places = {key: float(i) for i, key in enumerate(sorted(set(map(self._key, labels))))}
        ends = {end for c in conditions if isinstance(c, Range) for end in (c.low, c.high)}
        points = {end for end in ends if end is not None}
        self.cuts = sorted({*points, *self.places.values(), math.inf})
        at_most = {cut: test for test, cut in enumerate(self.cuts, 1)}
        of_label = {label: at_most[self.place(label)] for label in labels}
        self.tests = {c: _tests(c, at_most, of_label) for c in conditions}

    def place(self, label: str) -> float:
        """Labels that no condition mentions share one place, beyond the others."""
        return self.places.get(self._key(label), math.inf)


def _tests(condition: Condition, at_most: dict[float, int], of_label: dict[str, int]) -> set[int]:
    missing, present = {0} if condition.missing else set(), {at_most[math.inf]}
    if isinstance(condition, Presence):
        return missing or present
    if isinstance(condition, Among):
        own = {of_label[label] for label in condition.labels}
        before = {test - 1 for test in own} - {0}
        return missing ^ own ^ before ^ (present if condition.negated else set())
    low = set() if condition.low is None else {at_most[condition.low]}
    return missing ^ low ^ (present if condition.high is None else {at_most[condition.high]})


def lines_of(rules: RuleSet, schema: Schema) -> dict[Feature, Line]:
    by_feature = defaultdict(list)
    for condition in dict.fromkeys(c for rule in rules.rules for c in rule.conditions):
        by_feature[condition.feature].append(condition)
    return {f: Line(schema.by_name[f.column], own) for f, own in by_feature.items()}


def votes_of(rules: RuleSet) -> tuple[float, list[float]]:
    """The margin where no rule fires, and what each rule adds if it decides its stage."""
    base = rules.intercept + sum(stage.default for stage in rules.stages)
    return base, [rule.vote - stage.default for stage in rules.stages for rule in stage.rules]
