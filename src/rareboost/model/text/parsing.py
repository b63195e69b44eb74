"""Read a rule from the text that syntax.py prints."""

import math
import re
from collections.abc import Callable, Collection
from typing import NoReturn, cast, get_args

from msgspec.structs import replace

from rareboost.errors import RareBoostError, suggestion, warn
from rareboost.features.feature import MONTHS, WEEKDAYS, Feature, Transform, is_categorical
from rareboost.model.rules import Among, Condition, Presence, Range
from rareboost.model.text.syntax import NAME, feature_text, just_below
from rareboost.runtime.text import printable
from rareboost.table.schema import Schema

KnownLabels = Callable[[Feature], Collection[str]]

_SPACE = re.compile(r"\s*")
# What `show` prints before a rule's conditions: its ID and its vote.
_LEAD = re.compile(r"#\d+\s+(?:[+-][\d.]+|always|never)\s")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?![\w.])")
_COMPARISON = re.compile(r"<=|>=|==|!=|<>|<|>|=")
_LESS = re.compile(r"<=|<(?!>)")
_BARE_LABEL = re.compile(r"[\w.+-]+")
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4}|[nrt\\`\"'])")


def parse_rule(
    text: str, schema: Schema, known: KnownLabels | None = None
) -> tuple[Condition, ...]:
    """The rule's conditions, merged by feature. With `known`, labels are checked for typos."""
    if not isinstance(text, str):
        raise RareBoostError(f"Give a rule as text, such as 'amount > 250', not {text!r}.")
    return _Parser(text, schema, known).rule()


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    if len(code) > 1:
        return chr(int(code[1:], 16))
    return {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)


class _Parser:
    def __init__(self, text: str, schema: Schema, known: KnownLabels | None) -> None:
        self.text, self.schema, self.known, self.at = text, schema, known, 0

    def here(self) -> int:
        """The position of the next thing that is not a space."""
        self.at = cast(re.Match[str], _SPACE.match(self.text, self.at)).end()
        return self.at

    def fail(self, problem: str, at: int | None = None) -> NoReturn:
        at = self.here() if at is None else at
        at = min(at, len(self.text.rstrip()))
        before = printable(self.text[:at].rpartition("\n")[2].lstrip()[-70:])
        after = printable(self.text[at:].partition("\n")[0].rstrip()[:70])
        raise RareBoostError(
            f"Cannot read the rule at character {at + 1}. {problem}\n"
            f"  {before}{after}\n  {' ' * len(before)}^"
        )

    def take(self, pattern: re.Pattern[str]) -> str | None:
        match = pattern.match(self.text, self.here())
        self.at = match.end() if match else self.at
        return match[0] if match else None

    def skip(self, token: str) -> bool:
        """Pass over a keyword or a bracket, if it comes next."""
        word = NAME.match(self.text, self.here())
        found = word[0] if word else self.text[self.at : self.at + 1]
        self.at += len(found) * (found.lower() == token)
        return found.lower() == token

    def expect(self, token: str, problem: str) -> None:
        if not self.skip(token):
            self.fail(problem)

    def quoted(self, marks: str) -> str | None:
        start = self.here()
        mark = self.text[start : start + 1]
        if not mark or mark not in marks:
            return None
        whole = self.take(re.compile(rf"{mark}(?:[^\\{mark}]|\\.)*{mark}"))
        if whole is None:
            self.fail(f"This {mark} is never closed.", start)
        return _ESCAPE.sub(_unescaped, whole[1:-1])

    def rule(self) -> tuple[Condition, ...]:
        self.take(_LEAD)
        self.skip("else")
        self.skip("if")
        merged: dict[Feature, Condition] = {}
        while not merged or self.skip("and"):
            start, condition = self.here(), self.condition()
            if earlier := merged.get(condition.feature):
                key = self.schema.by_name[condition.feature.column].key
                condition = _both(earlier, condition, key) or self.fail(
                    "No value meets both this condition and the earlier one on its column.", start
                )
            merged[condition.feature] = condition
        if self.here() < len(self.text):
            end = self.at
            if self.skip("or"):
                self.fail(
                    "Conditions are joined by `and`. Give each alternative as a rule of its own, "
                    "or write (amount > 5 or missing).",
                    end,
                )
            self.fail("Expected `and`, or the end of the rule.")
        return tuple(merged.values())

    def condition(self) -> Condition:
        if not self.skip("("):
            return self.test()
        test = self.test()
        if not isinstance(test, Presence) and self.skip("or"):
            self.expect("missing", "Only `missing` can follow `or`.")
            test = replace(test, missing=True)
        self.expect(")", "Expected `)`. Brackets hold one condition: (amount > 5 or missing).")
        return test

    def test(self) -> Condition:
        if _NUMBER.match(self.text, self.here()):
            return self.interval()
        feature = self.feature()
        if self.skip("is"):
            negated, missing = self.skip("not"), self.skip("missing")
            if not missing:
                self.expect("present", "Expected `missing` or `present`. For a label, use `=`.")
            return Presence(feature, missing != negated)
        if is_categorical(feature, self.schema):
            return self.among(feature)
        start, sign = self.here(), self.take(_COMPARISON)
        if sign in (None, "!=", "<>"):
            name = feature_text(feature)
            self.fail(f"{name} holds numbers, so expected >, >=, <, <=, = or `is`.", start)
        number = self.number()
        below = just_below(number)
        ends = {">": (number, None), ">=": (below, None), "<": (None, below), "<=": (None, number)}
        return Range(feature, *ends.get(str(sign), (below, number)))

    def interval(self) -> Range:
        start, low = self.here(), self.number()
        form = "Write a range as 10 < amount <= 250, and a name that starts with a digit in `...`."
        low = just_below(low) if (self.take(_LESS) or self.fail(form)) == "<=" else low
        named, feature = self.here(), self.feature()
        if is_categorical(feature, self.schema):
            self.fail(f"{feature_text(feature)} holds labels, which have no order.", named)
        if (sign := self.take(_LESS)) is None:
            return Range(feature, low)
        high = just_below(self.number()) if sign == "<" else self.number()
        if low >= high:
            self.fail("This range is empty. Put the smaller number first.", start)
        return Range(feature, low, high)

    def number(self) -> float:
        start, text = self.here(), self.take(_NUMBER)
        if text is None or not math.isfinite(just_below(-abs(float(text)))):
            self.fail("Expected a number, such as 250 or 0.5.", start)
        return float(text)

    def name(self) -> str:
        name = self.quoted("`")
        name = self.take(NAME) if name is None else name
        if name is None:
            self.fail("Expected a column's name. One with spaces or signs goes in `backticks`.")
        return name

    def feature(self) -> Feature:
        start, name, transform = self.here(), self.name(), None
        if self.skip("("):
            if name not in get_args(Transform):
                hint = suggestion(name, get_args(Transform))
                self.fail(f"There is no function {name!r}. {hint}", start)
            transform, start, name = cast(Transform, name), self.here(), self.name()
            self.expect(")", "Expected `)`.")
        column = self.schema.by_name.get(name)
        if column is None:
            spaced = [n for n in self.schema.by_name if self.text.startswith(n, start)]
            if spaced := [n for n in spaced if not NAME.fullmatch(n)]:
                self.fail(f"Put this name in backticks: {feature_text(Feature(spaced[0]))}.", start)
            self.fail(
                f"There is no column {name!r}. {suggestion(name, self.schema.by_name)}", start
            )
        if column.left_out:
            self.fail(f"{name!r} was left out or forbidden. To use it, fit a new model.", start)
        if transform and column.kind != "date":
            self.fail(f"{name!r} holds no dates, so it has no {transform}.", start)
        if column.kind == "date" and not transform:
            self.fail(f"{name!r} holds dates. Test its hour(), weekday() or month().", start)
        return Feature(name, transform)

    def among(self, feature: Feature) -> Among:
        start, sign = self.here(), self.take(_COMPARISON)
        if sign in ("=", "==", "!=", "<>"):
            return Among(feature, (self.label(feature),), sign in ("!=", "<>"))
        negated = self.skip("not")
        if sign or not self.skip("in"):
            name = feature_text(feature)
            self.fail(f"{name} holds labels, so expected =, !=, `in`, `not in` or `is`.", start)
        self.expect("{", "Expected a set of labels, such as {a, b}.")
        labels = [self.label(feature)]
        while self.skip(","):
            labels.append(self.label(feature))
        self.expect("}", 'Expected `,` or `}`. A label with spaces or signs goes in "quotes".')
        key = self.schema.by_name[feature.column].key
        return Among(feature, tuple({key(label): label for label in labels}.values()), negated)

    def label(self, feature: Feature) -> str:
        start, quoted = self.here(), self.quoted("\"'")
        label = self.take(_BARE_LABEL) if quoted is None else quoted
        column = self.schema.by_name[feature.column]
        if label is None:
            self.fail('Expected a label. One with spaces or signs goes in "quotes".')
        if column.key(label) in {"", *map(column.key, column.missing_codes)}:
            self.fail("This label counts as missing. Test for it with `is missing`.", start)
        fixed = {"weekday": WEEKDAYS, "month": MONTHS}.get(feature.transform or "")
        fixed = ("false", "true") if column.stored_as == "boolean" else fixed
        choices = fixed or (self.known(feature) if self.known else [label])
        if spellings := [known for known in choices if column.key(known) == column.key(label)]:
            return label if label in spellings else spellings[0]
        problem = f"{feature_text(feature)} has no label {label!r}. {suggestion(label, choices)}"
        if fixed:
            self.fail(problem, start)
        if quoted is None:
            self.fail(
                f'{problem} A label with spaces, or one not seen yet, goes in "quotes".', start
            )
        warn(problem)
        return label


def _both(a: Condition, b: Condition, key: Callable[[str], str]) -> Condition | None:
    """The one condition that holds where both do, or None if nothing passes."""
    missing = a.missing and b.missing
    only_missing = Presence(a.feature, True) if missing else None
    if isinstance(a, Presence) or isinstance(b, Presence):
        presence, other = (a, b) if isinstance(a, Presence) else (b, a)
        if presence.missing or other == Presence(a.feature, True):
            return only_missing
        return replace(other, missing=False)
    if isinstance(a, Range) and isinstance(b, Range):
        low = max((end for end in (a.low, b.low) if end is not None), default=None)
        high = min((end for end in (a.high, b.high) if end is not None), default=None)
        empty = low is not None and high is not None and low >= high
        return only_missing if empty else Range(a.feature, low, high, missing)
    assert isinstance(a, Among)
    assert isinstance(b, Among)
    a, b = (b, a) if a.negated else (a, b)
    if a.negated:
        either = {key(label): label for label in (*b.labels, *a.labels)}
        return Among(a.feature, tuple(either.values()), True, missing)
    listed = set(map(key, b.labels))
    labels = tuple(label for label in a.labels if (key(label) in listed) != b.negated)
    return Among(a.feature, labels, False, missing) if labels else only_missing
