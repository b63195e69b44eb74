"""The one error and the one warning that rareboost raises, and helpers to word them."""

import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class RareBoostError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class RareBoostWarning(UserWarning):
    """The work was done, but something about it deserves a look."""


def warn(message: str) -> None:
    """Warn at the user's own line: the nearest caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("rareboost."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RareBoostWarning, stacklevel=level)


def listing(items: Iterable[object], limit: int = 8) -> str:
    shown = [repr(item) for item in items]
    more = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:37] + "...")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or failing that the choices."""
    names = list(known)
    lowered = {candidate.lower(): candidate for candidate in names}
    if close := get_close_matches(name.lower(), lowered, n=1):
        return f"Did you mean {lowered[close[0]]!r}?"
    return f"Choose from {listing(names, 12)}."


def check_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise RareBoostError(f"{name} is {value!r}. Give a whole number of at least {least}.")


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    names = list(choices)
    if value not in names:
        raise RareBoostError(f"There is no {name} {value!r}. {suggestion(str(value), names)}")
