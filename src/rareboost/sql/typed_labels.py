"""What becomes of a label when an engine types its column: Yes as a boolean, 007 as a number."""

import datetime as dt
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

# A boolean's text is true or false, or 1 or 0 in engines that store it as a number.
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), ("true", "1")),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), ("false", "0")),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,38}|0x[0-9a-f]{1,16}|0b[01]{1,64}")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?")
_TIME = re.compile(r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2})?")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([t ][0-9]{2}:[0-9]{2}(:[0-9]{2})?)?")
_ANY_DATE = re.compile(r"[0-9]{1,4}([-/. ])[0-9]{1,2}\1[0-9]{1,4}([t ].*)?")
_MAX_EXACT = 10**15  # from here, two integers may be one float


class TypedLabels(NamedTuple):
    """The labels that each typed value may have come from."""

    by_text: dict[str, set[str]]
    by_number: dict[float, set[str]]
    has_other_dates: bool  # such as 01/02/03, of which each engine has its own reading


def typed_labels(labels: Iterable[str]) -> TypedLabels:
    by_text: dict[str, set[str]] = defaultdict(set)
    by_number: dict[float, set[str]] = defaultdict(set)
    has_other_dates = False
    for label in labels:
        word = label.lower()
        texts = [*_TRUTHS.get(word, ()), *_clock_texts(word)]
        if _INTEGER.fullmatch(word):
            integer = int(word, 0 if word[:2] in ("0x", "0b") else 10)
            if abs(integer) < _MAX_EXACT:
                by_number[integer].add(label)
            else:
                texts.append(str(integer))
        elif _NUMBER.fullmatch(word) and math.isfinite(float(word)):
            by_number[float(word)].add(label)
        elif not texts and _ANY_DATE.fullmatch(word):
            has_other_dates = True
        for text in texts:
            by_text[text].add(label)
    for text, number in (("1", 1), ("0", 0)):  # these may be a boolean or a number
        if text in by_text:
            by_number[number] |= by_text.pop(text)
    return TypedLabels(by_text, by_number, has_other_dates)


def _clock_texts(word: str) -> list[str]:
    with suppress(ValueError):  # such as 25:00
        if _TIME.fullmatch(word):
            return [str(dt.time(*map(int, word.split(":"))))]  # type: ignore[arg-type]
        if _ISO_DATE.fullmatch(word):
            moment = dt.datetime.fromisoformat(word)
            return [str(moment), *([str(moment.date())] if moment.time() == dt.time() else [])]
    return []
