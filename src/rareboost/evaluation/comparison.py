"""What `compare` returns, and how it prints. `--json` prints exactly these fields."""

import textwrap

from rareboost.evaluation.intervals import Estimate
from rareboost.evaluation.results import Result
from rareboost.evaluation.tables import Grid, decimal, grid_text, measure_label, shown, signed
from rareboost.runtime.text import counted


class Contender(Result, frozen=True):
    """One method's means over the folds. A gap is its figure minus the best; None for the best."""

    name: str
    reference: bool
    measure: float
    measure_by_fold: tuple[float, ...]
    measure_gap: Estimate | None
    goal_met_in: int | None  # folds in which the measure's limit, if it has one, held
    average_precision: float
    average_precision_by_fold: tuple[float, ...]
    average_precision_gap: Estimate | None
    size: int  # the median, as is `seconds`
    size_unit: str
    seconds: float


class Comparison(Result, frozen=True):
    """Methods on the same folds, the best first. Print it, read its fields, or call `to_dict`."""

    rows: int
    rare_rows: int
    folds: int
    split: str  # what the folds were made by: class, time, group, or time and group
    measure_name: str
    methods: tuple[Contender, ...]
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        return comparison_text(self)

    __repr__ = __str__


def _gap_cells(gap: Estimate | None) -> tuple[str, str, str]:
    if gap is None:
        return "", "", "best"
    return *shown(gap, signed(decimal)), "worse" if (gap.high or 0) < 0 else "within noise"


def comparison_text(result: Comparison) -> str:
    head = ("Mean", "From best", "95% interval", "")
    first: list[tuple[str, ...]] = [("Method", *head, "Size", "Seconds a fit")]
    second: list[tuple[str, ...]] = [("Method", *head)]
    limited = result.methods[0].goal_met_in is not None
    if limited:
        first[0] += ("Limit held",)
    for m in result.methods:
        cost = (counted(m.size, m.size_unit), f"{m.seconds:.2f}")
        held = (f"{m.goal_met_in} of {result.folds}",) if limited else ()
        first.append((m.name, decimal(m.measure), *_gap_cells(m.measure_gap), *cost, *held))
    for m in sorted(result.methods, key=lambda m: -m.average_precision):
        second.append((m.name, decimal(m.average_precision), *_gap_cells(m.average_precision_gap)))
    note = (
        "logistic and histogram_booster are scikit-learn's, with thresholds chosen the same way. "
        "Intervals are paired, and allow for the training rows that folds share."
    )
    note += " The order ignores the limit, so check where it held." * limited
    return "\n\n".join(
        [
            f"{result.folds} folds by {result.split} of {counted(result.rows, 'row')}, "
            f"{result.rare_rows:,} of them rare.",
            grid_text(Grid(measure_label(result.measure_name), "<>>><>>" + ">" * limited, first)),
            grid_text(Grid("Average precision", "<>>><", second)),
            textwrap.fill(note, 100),
        ]
    )
