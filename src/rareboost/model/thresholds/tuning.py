"""Set the threshold that a measure asks for, and say so if its goal cannot be met."""

import numpy as np
from msgspec.structs import replace

from rareboost.measures import Measure, precision
from rareboost.model.calibration import Calibration
from rareboost.model.curve import Counts, Curve, best_cut
from rareboost.model.decisions import Threshold
from rareboost.model.rules import MAX_SHORT
from rareboost.model.training import TrainingInfo

_CHANCE = 0.02  # a shortfall of the smoothed rate that is not worth a warning
_FEW_SCORES = 200
_ASTRAY = 1.1  # the ratio by which new rows may miss a budget


def aim(
    record: TrainingInfo, calibration: Calibration, measure: Measure, above: float = np.inf
) -> tuple[Threshold, TrainingInfo]:
    """A budget does not count the rows over `above`, which a stricter band has taken.

    The figures are always those of held-out rows, where they are flagged as often as the rows of
    the curve on which the threshold is chosen.
    """
    held, own = record.curve, record.own_curve
    if measure.budget is not None:
        curve = budget_curve(record, own, held, measure.budget, above)
    else:
        # The folds' thresholds would fall anywhere between a short model's few scores.
        same_rows = record.source == "out of fold" and held.tp[-1] > 0.9 * own.tp[-1]
        curve = own if same_rows and len(own.margins) <= _FEW_SCORES else held
    counted = expected = held.carried(held.counts, curve)
    if len(own.margins) == 1:  # a constant model cannot tell which rows to flag
        cut = 0
    elif measure.budget is not None:
        cut = curve.cut_within(measure.budget, above)
    else:
        expected = held.carried(held.expected(calibration), curve)
        if measure.constraint and measure.constraint.rate is precision and calibration.calibrated:
            # A floor that a handful of rows meet should survive one more false alarm.
            expected = expected[0], expected[1] + held.tp[-1] / held.n_rare, *expected[2:]
        cut = best_cut(measure, counted, expected)
    tp, fp, tn, fn = (float(count[cut]) for count in counted)
    value = float(measure.objective(tp, fp, tn, fn))
    return Threshold(curve.thresholds[cut]), replace(
        record,
        measure=measure.name,
        money=None,
        counts=(tp, fp, tn, fn),
        measure_value=value if np.isfinite(value) else None,
        unmet=_unmet(measure, counted, expected, cut, record),
    )


def budget_curve(
    record: TrainingInfo, own: Curve, held: Curve, budget: float, above: float = np.inf
) -> Curve:
    """The curve on which to set a budget: the final model's own, unless new rows will belie it.

    A long model can lift the rare rows that it has learned from so far above new ones that most of
    a budget would go unused. The rows that its folds held out then stand in for new rows.
    """
    if record.source == "validation rows":
        return held
    if len(record.own_curve.margins) <= _FEW_SCORES:
        return own
    threshold = own.thresholds[own.cut_within(budget, above)]
    trained, new = (c.shares[c.cut_at(threshold)] - c.shares[c.cut_at(above)] for c in (own, held))
    own_error, held_error = (1 - c.sweep.roc_auc for c in (record.own_curve, record.curve))
    # A short model's folds have other rules, whose scores say little of its own.
    max_rules = record.settings.get("max_rules")
    is_long = not max_rules or int(max_rules) > MAX_SHORT
    fitted_closely = is_long and own_error < 0.75 * held_error
    if new < trained / _ASTRAY:
        return held if fitted_closely else own
    # A fold's scores scatter more than the average's, so a surplus there is mostly noise. It is
    # real where rare rows drop into a middle band, or one sampled common row was fitted as many.
    is_real = (fitted_closely and above < np.inf) or record.common_weight != 1
    return held if is_real and new > trained else own


def _unmet(
    measure: Measure, counted: Counts, smooth: Counts, cut: int, record: TrainingInfo
) -> str | None:
    limit = measure.constraint
    counts, expected = ([count[cut] for count in along] for along in (counted, smooth))
    if limit is None:
        return None
    if len(record.own_curve.margins) == 1:
        return f"The goal {measure.name} cannot be met, since all rows have the same score."
    missed = measure.budget is None and limit.violation(*counts) > 0  # a budget is always kept
    if measure.budget is None and not missed and limit.violation(*expected) > _CHANCE:
        return (
            f"The goal {measure.name} cannot be met with confidence: it holds ({record.source}), "
            f"but on too few rows to trust. The {limit.name} attainable on new rows is about "
            f"{limit.rate(*expected):.2f}, and the threshold is set there."
        )
    if missed:
        return (
            f"The goal {measure.name} cannot be met ({record.source}). The best {limit.name} "
            f"attainable is {limit.rate(*counts):.3f}, with {measure.label} "
            f"{measure.objective(*counts):.3f}, and the threshold is set there."
        )
    if counts[0] + counts[1] == 0:
        return (
            f"The goal {measure.name} is met only by flagging nothing. The smallest "
            f"{limit.name} attainable with any alert is {limit.rate(*counted)[1]:.4f}. "
            "Ease the limit, or allow more rules."
        )
    return None
