"""The text of a rule. Whatever is printed here can be parsed back."""

import math
import re

from rareboost.features.feature import Feature
from rareboost.model.rules import Among, Condition, Presence, Range
from rareboost.runtime.text import printable

KEYWORDS = frozenset({"and", "or", "not", "in", "is", "missing", "present", "if", "else"})
NAME = re.compile(r"[^\W\d][\w.]*")
_LABEL = re.compile(r"[^\W\d][\w.-]*")
_BELOW_ZERO = -1e-300


def _quoted(text: str, bare: re.Pattern[str], mark: str) -> str:
    if bare.fullmatch(text) and text.lower() not in KEYWORDS:
        return text
    return mark + printable(text.replace("\\", "\\\\").replace(mark, "\\" + mark)) + mark


def feature_text(feature: Feature) -> str:
    name = _quoted(feature.column, NAME, "`")
    return f"{feature.transform}({name})" if feature.transform else name


def label_text(label: str) -> str:
    return _quoted(label, _LABEL, '"')


def number_text(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def just_below(number: float) -> float:
    """A typed `x >= number` is stored as x > this. Databases misread the doubles nearest to 0."""
    return math.nextafter(number, -math.inf) if number else _BELOW_ZERO


def _bound(end: float) -> tuple[str, bool]:
    """The end as text, and whether it lies just below the number shown."""
    above = 0.0 if end == _BELOW_ZERO else math.nextafter(end, math.inf)
    typed = math.isfinite(above) and just_below(above) == end
    typed = typed and len(number_text(above)) + 4 < len(number_text(end))
    return number_text(above if typed else end), typed


def _range_text(name: str, c: Range) -> str:
    low, inclusive = _bound(c.low or 0.0)
    if c.high is None:
        return f"{name} {'>=' if inclusive else '>'} {low}"
    high, strict = _bound(c.high)
    if inclusive and not strict and low == high:
        return f"{name} = {high}"
    lower = "" if c.low is None else f"{low} {'<=' if inclusive else '<'} "
    return f"{lower}{name} {'<' if strict else '<='} {high}"


def _among_text(name: str, c: Among) -> str:
    labels = ", ".join(map(label_text, c.labels))
    if len(c.labels) == 1:
        return f"{name} {'!=' if c.negated else '='} {labels}"
    return f"{name} {'not in' if c.negated else 'in'} {{{labels}}}"


def condition_text(condition: Condition) -> str:
    name = feature_text(condition.feature)
    if isinstance(condition, Presence):
        return f"{name} is {'missing' if condition.missing else 'present'}"
    if isinstance(condition, Range):
        text = _range_text(name, condition)
    else:
        text = _among_text(name, condition)
    return f"({text} or missing)" if condition.missing else text


def rule_text(conditions: tuple[Condition, ...]) -> str:
    return " and ".join(map(condition_text, conditions))
