"""Numbers and tables as text, for the terminal and the report."""

import math
import textwrap
from collections.abc import Callable
from typing import NamedTuple

from rareboost.evaluation.intervals import Estimate
from rareboost.measures import as_measure
from rareboost.runtime.text import aligned, printable

Format = Callable[[float], str]


class Grid(NamedTuple):
    """A table for people, which the terminal and the report both show."""

    title: str
    sides: str  # "<" or ">" for each column
    rows: list[tuple[str, ...]]  # the first is the heading
    note: str = ""


def amount(number: float) -> str:
    """A count or a sum of money, with decimals only if it is small and has them."""
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def percent(share: float) -> str:
    """Enough decimals that a small share does not print as 0."""
    digits = 1 if not 0 < abs(share) < 0.01 else min(-math.floor(math.log10(abs(share))) - 1, 5)
    return f"{share:.{digits}%}"


def decimal(number: float) -> str:
    return f"{number:,.3f}"


def shown(figure: Estimate, form: Format = decimal) -> tuple[str, str]:
    """The value, and its interval."""
    if figure.value is None or figure.low is None or figure.high is None:
        return "-" if figure.value is None else form(figure.value), "-"
    return form(figure.value), f"{form(figure.low)} to {form(figure.high)}"


def measure_label(name: str) -> str:
    if name.startswith("function:"):
        return name.removeprefix("function:")
    measure = as_measure(name)
    label = measure.label.replace("_", " ")
    label = {"mcc": "MCC", "gmean": "G-mean"}.get(label, label[0].upper() + label[1:])
    return f"{label} ({name})" if "=" in name else label


def signed(form: Format) -> Format:
    return lambda number: ("-" if number < 0 else "+") + form(abs(number))


def grid_text(grid: Grid) -> str:
    notes = [textwrap.fill(printable(line), 100) for line in grid.note.splitlines()]
    return "\n".join([printable(grid.title), aligned(grid.rows, grid.sides), *notes])
