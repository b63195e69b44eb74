"""Each figure of an evaluation, from the cells of scored rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rareboost import measures
from rareboost.evaluation import intervals
from rareboost.evaluation.cells import Cells
from rareboost.evaluation.intervals import Estimate, Z, draw_groups, from_draws, undefined
from rareboost.evaluation.results import (
    BandResult,
    Bin,
    Counts,
    Gain,
    MoneyResult,
    Reliability,
    Rival,
)
from rareboost.measures import Measure, Score
from rareboost.model.calibration import Calibration
from rareboost.model.decisions import BandGoals, Costs
from rareboost.table.values import Flags, Floats

SHARES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_BIN_EDGES = np.array([0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
_RANKINGS = {"average_precision": intervals.average_precision, "roc_auc": intervals.roc_auc}


def _confusion(by_alert: Floats) -> tuple[Any, Any, Any, Any]:
    """(tp, fp, tn, fn) from sums indexed [alert, rare]."""
    return by_alert[1, 1], by_alert[1, 0], by_alert[0, 0], by_alert[0, 1]


def _scores(measure: Measure) -> dict[str, Score]:
    return {
        "precision": measures.precision,
        "recall": measures.recall,
        "measure": measure.objective,
        "gmean": measures.gmean,
        "alert_share": measures.alert_share,
    }


def at_threshold(cells: Cells, measure: Measure) -> tuple[Counts, dict[str, Estimate]]:
    """The figures of the alerts that the model raised."""
    total, draws = draw_groups(cells, cells["alert"], 2)
    counts, rare_rows = _confusion(total), cells.rare_rows()
    tp, fp, tn, fn = map(float, counts)
    known: dict[Score, float] = {measures.precision: tp + fp, measures.gmean: tn + fp}
    figures = {}
    for name, score in _scores(measure).items():
        alerts_only = score in (measures.precision, measures.alert_share)
        behind = cells.rare_rows(cells["alert"]) if alerts_only else rare_rows
        if known.get(score, 1) and (alerts_only or rare_rows):
            figures[name] = from_draws(score(*counts), score(*_confusion(draws)), behind)
        else:
            figures[name] = undefined(behind)
    return Counts(tp, fp, tn, fn), figures


def ranking(cells: Cells) -> dict[str, Estimate]:
    if cells.rare.all() or not cells.rare.any():
        return dict.fromkeys(_RANKINGS, undefined(cells.rare_rows()))
    ranked = cells.ranked()
    return {name: intervals.bounded(of(*ranked), cells) for name, of in _RANKINGS.items()}


def gains(cells: Cells, shares: Sequence[float] = SHARES) -> tuple[Gain, ...]:
    """Rows that tie at a cut count in proportion, as if they were taken at random."""
    if cells.rare.all() or not cells.rare.any():
        return ()
    curve, place = cells.ranked()
    rare_weight, weight = curve.tp[-1], curve.tp[-1] + curve.fp[-1]
    cuts = np.array([share for share in shares if share * cells["rows"].sum() >= 1])
    edges = np.unique([0, *np.geomspace(min(shares) / 4, 1, 60), *cuts])

    def above(name: str, side: Flags, at: Floats) -> Floats:
        sums = np.append(0, np.cumsum(np.bincount(place, cells[name] * side)))
        return np.asarray(np.interp(at, (curve.tp + curve.fp) / weight, sums))

    def drawn(side: Flags) -> Floats:
        """A class's weight above each edge. Slices are thin, since cuts move with the sample."""
        total, squares = (np.diff(above(name, side, edges)) for name in ("weight", "weight_sq"))
        prior, unit = np.zeros(len(total)), total.sum() / cells["rows"][side].sum()
        prior[[0, -1]] = 0.5
        slices = intervals.draw_totals(total, squares, prior, unit, 1000)
        return np.pad(np.cumsum(slices, 0), ((1, 0), (0, 0))).T

    tp = drawn(cells.rare)
    rows = tp + drawn(~cells.rare)
    draws = np.array([np.interp(cuts * n[-1], n, t) for t, n in zip(tp, rows, strict=True)])
    seen = (above(name, cells.rare, cuts) for name in ("weight", "rows"))
    result = []
    for share, caught, counted, hits in zip(cuts.tolist(), *seen, draws.T, strict=True):
        behind, recall, recalls = round(float(counted)), caught / rare_weight, hits / tp[:, -1]
        precision, precisions = min(caught / (share * weight), 1.0), hits / (share * rows[:, -1])
        figures = (recall, recalls), (precision, precisions), (recall / share, recalls / share)
        result.append(Gain(share, *(from_draws(*figure, behind) for figure in figures)))
    return tuple(result)


def reliability(cells: Cells, calibration: Calibration) -> Reliability:
    p, weight, rare = calibration.probability(cells["margin"]), cells["weight"], cells.rare
    place = np.searchsorted(_BIN_EDGES[1:-1], p, side="right")
    total, draws = draw_groups(cells, place, len(_BIN_EDGES) - 1)
    bins = []
    for i in np.flatnonzero(total.sum(1)):
        inside = place == i
        share = total[i, 1] / total[i].sum()
        observed = from_draws(share, draws[i, 1] / draws[i].sum(0), cells.rare_rows(inside))
        predicted = float(np.average(p[inside], weights=weight[inside]))
        low, high = _BIN_EDGES[i : i + 2].tolist()
        bins.append(Bin(low, high, int(cells["rows"][inside].sum()), predicted, observed))
    expected, squares = float((weight * p).sum()), cells["weight_sq"]
    ratio = float(weight[rare].sum()) / expected
    spread = Z * math.sqrt((squares * (rare - ratio * p) ** 2).sum()) / expected
    error = (rare - p) ** 2
    brier = float(np.average(error, weights=weight))
    brier_spread = Z * math.sqrt((squares * (error - brier) ** 2).sum()) / float(weight.sum())
    return Reliability(
        _positive(ratio, spread, cells.rare_rows()),
        _positive(brier, brier_spread, cells.rare_rows()),
        tuple(bins),
    )


def _positive(value: float, spread: float, rare_rows: int) -> Estimate:
    """A normal interval on the log scale."""
    if not (value and rare_rows):
        return Estimate(value, None, None, rare_rows)
    factor = math.exp(spread / value)
    return Estimate(value, value / factor, value * factor, rare_rows)


def by_band(cells: Cells, goals: BandGoals) -> tuple[BandResult, ...]:
    total, draws = draw_groups(cells, cells["band"], len(goals))
    result = []
    for i, (name, goal) in enumerate(goals.items()):
        inside = cells["band"] == i
        behind, size, rare = cells.rare_rows(inside), total[i].sum(), total[:, 1].sum()
        precision = recall = undefined()
        if size:
            precision = from_draws(total[i, 1] / size, draws[i, 1] / draws[i].sum(0), behind)
        if rare:
            recall = from_draws(total[i, 1] / rare, draws[i, 1] / draws[:, 1].sum(0), behind)
        rows, share = int(cells["rows"][inside].sum()), float(size / total.sum())
        result.append(BandResult(name, goal, rows, share, precision, recall))
    return tuple(result)


def money(cells: Cells, costs: Costs) -> MoneyResult:
    """The intervals are for as many rows again, so they allow for how much there is to catch."""
    value, values = draw_groups(cells, cells["alert"], 2, of="value")
    weight, weights = draw_groups(cells, cells["alert"], 2)
    caught, behind = float(value[1, 1]), cells.rare_rows(cells["alert"])
    reviews = costs.review_cost * float(weight[1].sum())
    savings = values[1, 1] - costs.review_cost * weights[1].sum(0)
    return MoneyResult(
        costs.column.name,
        float(value.sum()),
        reviews,
        from_draws(caught, values[1, 1], behind),
        from_draws(caught - reviews, savings, behind),
    )


def figures_of(
    cells: Cells, measure: Measure, costs: Costs | None
) -> tuple[Counts, dict[str, Estimate]]:
    """The figures on which models are compared."""
    counts, figures = at_threshold(cells, measure)
    figures |= ranking(cells)
    return counts, figures | ({"saving": money(cells, costs).saving} if costs else {})


def rival(
    name: str,
    first: dict[str, Estimate],
    own: Cells,
    pair: Cells,
    measure: Measure,
    costs: Costs | None,
) -> Rival:
    """`own` holds the rival's scores alone, and `pair` those of both models."""
    counts, figures = figures_of(own, measure, costs)
    group = 2 * pair["alert"] + pair["other_alert"]
    weights = draw_groups(pair, group, 4, prior=0.25)[1].reshape(2, 2, 2, -1)
    ours, theirs = _confusion(weights.sum(1)), _confusion(weights.sum(0))
    drawn = {key: score(*ours) - score(*theirs) for key, score in _scores(measure).items()}
    if costs:
        values = draw_groups(pair, group, 4, prior=0.25, of="value")[1]
        more_reviews = weights[1, 0].sum(0) - weights[0, 1].sum(0)
        drawn["saving"] = values[2, 1] - values[1, 1] - costs.review_cost * more_reviews
    ranked = pair.ranked(), pair.ranked("other_margin")
    differences = {}
    for key, figure in figures.items():
        ahead = first[key].value
        if ahead is None or figure.value is None:
            differences[key] = undefined()
        elif key in drawn:
            differences[key] = from_draws(ahead - figure.value, drawn[key], pair.rare_rows())
        else:
            one, other = (_RANKINGS[key](*each) for each in ranked)
            differences[key] = intervals.difference(ahead - figure.value, one, other, pair)
    rows = np.bincount(2 * group + pair.rare, pair["rows"], 8).reshape(2, 2, 2)
    alone = (rows[1, 0, 1], rows[0, 1, 1], rows[1, 0, 0], rows[0, 1, 0])
    return Rival(name, counts, figures, differences, *map(int, alone))
