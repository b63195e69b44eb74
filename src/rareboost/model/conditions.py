"""The three kinds of condition that a rule is made of. Their text can be parsed back."""

import math
from itertools import pairwise

from rareboost.features.feature import Feature
from rareboost.features.tokenizer import quote_label
from rareboost.runtime.frozen import Frozen

_BELOW_ZERO = -1e-300


def number_text(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def just_below(number: float) -> float:
    """`x >= number` is stored as x > this. At 0 it avoids subnormals, which SQL misreads."""
    return math.nextafter(number, -math.inf) if number else _BELOW_ZERO


def _bound(end: float) -> tuple[str, bool]:
    """The end as text, and whether it lies just below the number shown."""
    above = 0.0 if end == _BELOW_ZERO else math.nextafter(end, math.inf)
    was_inclusive = math.isfinite(above) and just_below(above) == end
    was_inclusive = was_inclusive and len(number_text(above)) + 4 < len(number_text(end))
    return number_text(above if was_inclusive else end), was_inclusive


def _or_missing(text: str, missing: bool) -> str:
    return f"({text} or missing)" if missing else text


class Range(Frozen, frozen=True, tag="range"):
    """low < value <= high. An end that is None is open. `missing`: whether missing passes."""

    feature: Feature
    low: float | None = None
    high: float | None = None
    missing: bool = False

    @property
    def text(self) -> str:
        name, (low, inclusive) = self.feature.text, _bound(self.low or 0.0)
        if self.high is None:
            return _or_missing(f"{name} {'>=' if inclusive else '>'} {low}", self.missing)
        high, strict = _bound(self.high)
        if inclusive and not strict and low == high:
            return _or_missing(f"{name} = {high}", self.missing)
        lower = "" if self.low is None else f"{low} {'<=' if inclusive else '<'} "
        return _or_missing(f"{lower}{name} {'<' if strict else '<='} {high}", self.missing)

    def is_valid(self, categorical: bool) -> bool:
        ends = [end for end in (self.low, self.high) if end is not None]
        return not categorical and bool(ends) and all(a < b for a, b in pairwise(ends))


class Among(Frozen, frozen=True, tag="among"):
    """The value is one of the labels or, if `negated`, any other, unseen ones included."""

    feature: Feature
    labels: tuple[str, ...]
    negated: bool = False
    missing: bool = False

    @property
    def text(self) -> str:
        labels = ", ".join(map(quote_label, self.labels))
        if len(self.labels) == 1:
            test = f"{'!=' if self.negated else '='} {labels}"
        else:
            test = f"{'not in' if self.negated else 'in'} {{{labels}}}"
        return _or_missing(f"{self.feature.text} {test}", self.missing)

    def is_valid(self, categorical: bool) -> bool:
        return categorical and bool(self.labels)


class Presence(Frozen, frozen=True, tag="presence"):
    """Only missing values pass or, if `missing` is false, only present ones."""

    feature: Feature
    missing: bool

    @property
    def text(self) -> str:
        return f"{self.feature.text} is {'missing' if self.missing else 'present'}"

    def is_valid(self, categorical: bool) -> bool:
        return True


Condition = Range | Among | Presence


def rule_text(conditions: tuple[Condition, ...]) -> str:
    return " and ".join(condition.text for condition in conditions)
