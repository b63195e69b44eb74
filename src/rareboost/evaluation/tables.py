"""Evaluations and comparisons in words and tables."""

import math
import textwrap
from collections.abc import Callable

from rareboost.evaluation.intervals import Estimate
from rareboost.evaluation.results import Comparison, Counts, Evaluation, Grid, Rival
from rareboost.measures import as_measure
from rareboost.runtime.text import aligned, counted, printable

Format = Callable[[float], str]
_LABELS = {
    "precision": "Precision",
    "recall": "Recall",
    "measure": "",
    "gmean": "G-mean",
    "alert_share": "Rows flagged",
    "average_precision": "Average precision",
    "roc_auc": "ROC AUC",
}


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


def sentence(counts: Counts) -> str:
    flagged, rows = counts.tp + counts.fp, counts.tp + counts.fp + counts.tn + counts.fn

    def are(count: float, between: str = "") -> str:
        return f"{amount(count)}{between} {'is' if count == 1 else 'are'}"

    return (
        f"Of {amount(rows)} row{'s' * (rows != 1)}, {are(flagged)} flagged; "
        f"{are(counts.tp, ' of them')} right; {are(counts.fn)} missed."
    )


def _labels(result: Evaluation) -> dict[str, tuple[str, Format]]:
    """Each figure's label and format. The measure is not repeated if it is another figure."""
    labels = _LABELS | {"measure": measure_label(result.measure_name)}
    if as_measure(result.measure_name).label in labels:
        del labels["measure"]
    return {
        key: (text, percent if key == "alert_share" else decimal) for key, text in labels.items()
    }


def confusion_grid(result: Evaluation) -> Grid:
    c = result.counts
    rows = [
        ("", "Rare", "Common"),
        ("Flagged", amount(c.tp), amount(c.fp)),
        ("Not flagged", amount(c.fn), amount(c.tn)),
    ]
    note = (
        f"Counts are sums of weights, over {result.rows:,} rows, {result.rare_rows:,} of them rare."
    )
    return Grid("Confusion counts", "<>>", [*rows], note if result.weighted else "")


def figures_grid(result: Evaluation) -> Grid:
    rows: list[tuple[str, ...]] = [("", "Value", "95% interval", "Rare rows")]
    for key, (label, form) in _labels(result).items():
        figure = getattr(result, key)
        rows.append((label, *shown(figure, form), f"{figure.rare_rows:,}"))
    note = "Each figure rests on the rare rows beside it."
    if result.goal_met is not None:
        verdict = "holds" if result.goal_met else "does not hold"
        note += f" The limit in {result.measure_name} {verdict} on these rows."
    return Grid("Figures", "<>>>", rows, note)


def money_grid(result: Evaluation) -> Grid | None:
    if not (money := result.money):
        return None
    behind = f"{money.caught.rare_rows:,}"
    rows: list[tuple[str, ...]] = [
        ("", "Value", "95% interval", "Rare rows"),
        ("At stake", amount(money.at_stake), "", f"{result.rare_rows:,}"),
        ("Value caught", *shown(money.caught, amount), behind),
        ("Cost of reviews", amount(money.reviews), "", ""),
        ("Saving", *shown(money.saving, amount), behind),
    ]
    return Grid(f"Money, by {money.column}", "<>>>", rows)


def bands_grid(result: Evaluation) -> Grid | None:
    head = ("Band", "Goal", "Rows", "Share", "Precision", "95% interval", "Recall", "95% interval")
    rows: list[tuple[str, ...]] = [(*head, "Rare rows")]
    for band in result.bands:
        size = (f"{band.rows:,}", percent(band.share))
        figures = (*shown(band.precision), *shown(band.recall), f"{band.recall.rare_rows:,}")
        rows.append((band.name, band.goal or "", *size, *figures))
    return Grid("Bands", "<<>>>>>>>", rows) if result.bands else None


def calibration_grid(result: Evaluation) -> Grid:
    rows: list[tuple[str, ...]] = [
        ("Probability", "Rows", "Predicted", "Observed", "95% interval", "Rare rows")
    ]
    for b in result.calibration.bins:
        span = f"{100 * b.low:g}% to {100 * b.high:g}%"
        observed = (*shown(b.observed, percent), f"{b.observed.rare_rows:,}")
        rows.append((span, f"{b.rows:,}", percent(b.predicted), *observed))
    ratio = shown(result.calibration.observed_to_expected, "{:.2f}".format)
    brier = shown(result.calibration.brier, "{:.3g}".format)
    note = "Rare rows observed over those expected: {} ({}). Brier score: {} ({})."
    return Grid("Calibration", "<>>>>>", rows, note.format(*ratio, *brier))


def gains_grid(result: Evaluation) -> Grid | None:
    head = ("Recall", "95% interval", "Precision", "95% interval", "Lift", "95% interval")
    rows: list[tuple[str, ...]] = [("Top rows", *head, "Rare rows")]
    for gain in result.gains:
        figures = (*shown(gain.recall), *shown(gain.precision), *shown(gain.lift, "{:.1f}".format))
        rows.append((f"{100 * gain.share:g}%", *figures, f"{gain.recall.rare_rows:,}"))
    return Grid("Gains and lift", ">>>>>>>>", rows) if result.gains else None


def _rival_grid(result: Evaluation, rival: Rival) -> Grid:
    rows: list[tuple[str, ...]] = [
        ("", "This model", "The other", "Difference", "95% interval", "")
    ]
    figures = [(key, getattr(result, key), *how) for key, how in _labels(result).items()]
    if result.money:
        figures.append(("saving", result.money.saving, "Saving", amount))
    for key, figure, label, form in figures:
        gap, verdict = rival.differences[key], ""
        if gap.low is not None and gap.high is not None:
            verdict = "higher" if gap.low > 0 else "lower" if gap.high < 0 else "within noise"
        values = (shown(figure, form)[0], shown(rival.figures[key], form)[0])
        rows.append((label, *values, *shown(gap, signed(form)), verdict))
    note = (
        f"Rare rows that only this model catches: {rival.only_first_catches:,}; only the other: "
        f"{rival.only_this_catches:,}.\nFalse alarms that only this model raises: "
        f"{rival.only_first_false_alarms:,}; only the other: {rival.only_this_false_alarms:,}."
    )
    return Grid(f"Against {rival.name}", "<>>>><", rows, note)


def signed(form: Format) -> Format:
    return lambda number: ("-" if number < 0 else "+") + form(abs(number))


def grid_text(grid: Grid) -> str:
    notes = [textwrap.fill(printable(line), 100) for line in grid.note.splitlines()]
    return "\n".join([printable(grid.title), aligned(grid.rows, grid.sides), *notes])


def evaluation_text(result: Evaluation) -> str:
    makers = (confusion_grid, figures_grid, money_grid, bands_grid, calibration_grid, gains_grid)
    grids = [*(make(result) for make in makers), *(_rival_grid(result, r) for r in result.against)]
    return "\n\n".join([sentence(result.counts), *(grid_text(grid) for grid in grids if grid)])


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
