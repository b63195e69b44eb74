"""What `compare` returns, and how it prints. `--json` prints exactly these fields."""

from rareboost.evaluation import formatting
from rareboost.evaluation.formatting import TextTable, decimal, signed, with_interval
from rareboost.evaluation.intervals import Estimate
from rareboost.evaluation.results import Result
from rareboost.runtime.text import counted
from rareboost.streaming.stratified import sample_text


class MethodResult(Result, frozen=True):
    """One method's means over the folds. A gap is its metric minus the best; None for the best."""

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
    methods: tuple[MethodResult, ...]
    warnings: tuple[str, ...]
    sampled_rows: int | None = None  # if the table was over the memory budget
    weighted: bool = False  # whether the figures count the user's weights

    def __repr__(self) -> str:
        heading = ["Method", "Mean", "From best", "95% interval", ""]
        limited = self.methods[0].goal_met_in is not None
        by_measure = [heading + ["Size", "Seconds a fit"] + ["Limit held"] * limited]
        for m in self.methods:
            row = _row(m.name, m.measure, m.measure_gap)
            row += counted(m.size, m.size_unit), f"{m.seconds:.2f}"
            by_measure.append(row + [f"{m.goal_met_in} of {self.folds}"] * limited)
        by_precision = [heading]
        for m in sorted(self.methods, key=lambda m: -m.average_precision):
            by_precision.append(_row(m.name, m.average_precision, m.average_precision_gap))
        mark = " (weighted)" * self.weighted
        title = formatting.measure_label(self.measure_name) + mark
        note = formatting.wrapped(
            "logistic and histogram_booster are scikit-learn's, with thresholds chosen the same "
            "way. Intervals are paired, and allow for the training rows that folds share."
            + " The order ignores the limit, so check where it held."
            * limited
        )
        sampling = ""
        if self.sampled_rows:
            sampling = f"Compared on {sample_text(self.sampled_rows, self.rows)}.\n"
        return (
            f"{self.folds} folds by {self.split} of {counted(self.rows, 'row')}, "
            f"{self.rare_rows:,} of them rare.\n{sampling}\n"
            f"{TextTable(title, '<>>><>>' + '>' * limited, by_measure)}\n\n"
            f"{TextTable('Average precision' + mark, '<>>><', by_precision)}\n\n{note}"
        )


def _row(name: str, mean: float, gap: Estimate | None) -> list[str]:
    if gap is None:
        return [name, decimal(mean), "", "", "best"]
    verdict = "worse" if (gap.high or 0) < 0 else "within noise"
    return [name, decimal(mean), *with_interval(gap, signed(decimal)), verdict]
