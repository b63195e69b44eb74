"""What `evaluate` returns, and how it prints. `--json` prints exactly these fields."""

from typing import Any

import msgspec

from rareboost.evaluation.intervals import Estimate
from rareboost.evaluation.tables import (
    Format,
    Grid,
    amount,
    decimal,
    grid_text,
    measure_label,
    percent,
    shown,
    signed,
)
from rareboost.measures import as_measure

_LABELS = {
    "precision": "Precision",
    "recall": "Recall",
    "measure": "",
    "gmean": "G-mean",
    "alert_share": "Rows flagged",
    "average_precision": "Average precision",
    "roc_auc": "ROC AUC",
}


class Result(msgspec.Struct, frozen=True):
    def to_dict(self) -> dict[str, Any]:
        """The same fields as dicts, lists and numbers."""
        return msgspec.json.decode(msgspec.json.encode(self))  # type: ignore[no-any-return]


class Counts(Result, frozen=True):
    """Sums of weights: numbers of rows, if there are no weights."""

    tp: float
    fp: float
    tn: float
    fn: float


class Gain(Result, frozen=True):
    """What the highest-scoring `share` of rows holds."""

    share: float
    recall: Estimate
    precision: Estimate
    lift: Estimate


class Bin(Result, frozen=True):
    """Rows with a probability from `low` up to `high`: its mean, and the share that were rare."""

    low: float
    high: float
    rows: int
    predicted: float
    observed: Estimate


class Reliability(Result, frozen=True):
    observed_to_expected: Estimate  # rare rows, over the sum of the probabilities
    brier: Estimate
    bins: tuple[Bin, ...]


class BandResult(Result, frozen=True):
    name: str
    goal: str | None
    rows: int
    share: float
    precision: Estimate
    recall: Estimate


class MoneyResult(Result, frozen=True):
    column: str
    at_stake: float
    reviews: float
    caught: Estimate
    saving: Estimate


class Rival(Result, frozen=True):
    """Another model on the same rows. Differences are the first model's figure minus this one's."""

    name: str
    counts: Counts
    figures: dict[str, Estimate]
    differences: dict[str, Estimate]
    only_first_catches: int
    only_this_catches: int
    only_first_false_alarms: int
    only_this_false_alarms: int


class Evaluation(Result, frozen=True):
    """How a model did on labelled rows. Print it, read its fields, or call `to_dict`."""

    rows: int
    rare_rows: int
    weighted: bool
    counts: Counts
    precision: Estimate
    recall: Estimate
    measure_name: str
    measure: Estimate
    goal_met: bool | None  # whether the measure's limit, if it has one, holds on these rows
    gmean: Estimate
    alert_share: Estimate
    average_precision: Estimate
    roc_auc: Estimate
    calibration: Reliability
    gains: tuple[Gain, ...]
    bands: tuple[BandResult, ...]
    money: MoneyResult | None
    against: tuple[Rival, ...]
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        return evaluation_text(self)

    __repr__ = __str__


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


def evaluation_text(result: Evaluation) -> str:
    makers = (confusion_grid, figures_grid, money_grid, bands_grid, calibration_grid, gains_grid)
    grids = [*(make(result) for make in makers), *(_rival_grid(result, r) for r in result.against)]
    return "\n\n".join([sentence(result.counts), *(grid_text(grid) for grid in grids if grid)])
