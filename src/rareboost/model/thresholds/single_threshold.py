"""Tune one threshold for a measure, and say so if its goal cannot be met, or is no use."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from rareboost.measures import Measure, alert_share, as_measure, precision
from rareboost.model.calibration import Calibration
from rareboost.model.curve import Counts, Curve
from rareboost.model.data import ModelData
from rareboost.model.decisions import Decision, Threshold
from rareboost.model.thresholds import daily
from rareboost.model.thresholds.policy import MarginPolicy
from rareboost.model.training import TrainingInfo

_TOLERATED_SHORTFALL = 0.02  # of the smoothed rate, before it is worth a warning
_FEW_SCORES, _VERY_FEW_SCORES = 200, 30
_BUDGET_TOLERANCE = 1.05  # the ratio by which new rows may miss a budget
_NEARLY_ALL = 0.99  # of the rows


class ThresholdPolicy(MarginPolicy):
    """Without a measure the algorithm's own threshold stands, and F1 is reported."""

    def __init__(self, measure: Measure | None) -> None:
        self.measure, self.goals = measure or as_measure("f1"), (measure,) if measure else ()
        self.counts_overrides = self.measure.constraint is not None

    def tune_on_curves(self, model: ModelData) -> tuple[Decision, TrainingInfo]:
        if self.goals:
            return tune_threshold(model.training, model.calibration, self.measure)
        value = float(self.measure.objective(*model.training.counts))
        return model.decision, replace(model.training, measure_value=value)


def tune_threshold(
    training: TrainingInfo, calibration: Calibration, measure: Measure, above: float = np.inf
) -> tuple[Threshold, TrainingInfo]:
    """A budget does not count the rows over `above`, which a stricter band has taken.

    The reported counts are the validation rows', at the same alert rate as the chosen threshold.
    """
    validation, train = training.curve, training.own_curve
    measure, per_day = daily.paced(measure, training.settings), None
    if measure.per_day:
        curve = train if ties_matter(training) else validation
    elif measure.budget is not None:
        curve = budget_curve(training, train, validation, measure.budget, above)
    else:
        # With few distinct scores, take candidate thresholds from the final model, not the folds.
        same_rows = training.source == "out of fold" and validation.tp[-1] > 0.9 * train.tp[-1]
        curve = train if same_rows and len(train.margins) <= _FEW_SCORES else validation
    observed = smoothed = validation.interpolated(validation.counts, curve)
    if len(train.margins) == 1:  # a constant model cannot tell which rows to flag
        cut = 0
    elif measure.per_day:
        per_day = daily.daily_alerts(curve, training.settings)
        cut = daily.cut_within_daily(per_day, measure.per_day, curve.cut_at(above))
    elif measure.budget is not None:
        cut = curve.cut_within(measure.budget, above)
    else:
        smoothed = validation.interpolated(validation.smoothed_counts(calibration), curve)
        if measure.constraint and measure.constraint.rate is precision and calibration.calibrated:
            # Add one false positive, so that a few lucky rows cannot meet a minimum precision.
            one_row = validation.tp[-1] / validation.n_rare
            smoothed = smoothed[0], smoothed[1] + one_row, *smoothed[2:]
        cut = best_cut(measure, observed, smoothed)
    tp, fp, tn, fn = (float(count[cut]) for count in observed)
    value = float(measure.objective(tp, fp, tn, fn))
    if per_day is None:
        unmet, expected = _unmet(measure, observed, smoothed, cut, training), None
    else:
        unmet = daily.daily_unmet(measure, per_day, cut, curve.cut_at(above))
        expected = float(per_day[cut])
    return Threshold(curve.thresholds[cut]), replace(
        daily.with_settings(training, {daily.ALERTS_PER_DAY: expected}),
        measure=measure.name,
        money=None,
        counts=(tp, fp, tn, fn),
        measure_value=value if np.isfinite(value) else None,
        unmet=unmet,
    )


def best_cut(measure: Measure, observed: Counts, smoothed: Counts) -> int:
    limit = measure.constraint
    if limit is None:
        return int(np.argmax(measure.fitness(*smoothed)))
    # A limit must hold as observed, and also once noise is smoothed away. Smoothed rates never
    # quite reach 1, so a floor near that is eased for them.
    eased = limit._replace(limit=min(limit.limit, 0.98)) if limit.is_floor else limit
    shortfall = np.maximum(limit.violation(*observed), eased.violation(*smoothed))
    objective = measure.objective(*observed)
    if (shortfall == 0).any():
        return int(np.argmax(np.where(shortfall == 0, objective, -1)))
    # No threshold meets the constraint: minimise the violation, with a little weight on the rest.
    return int(np.argmax(0.05 * objective - shortfall))


def ties_matter(training: TrainingInfo) -> bool:
    """Whether the training rows stand for new rows best, as only they show the model's ties."""
    few_scores = training.distilled or len(training.own_curve.margins) <= _VERY_FEW_SCORES
    return few_scores and training.source != "validation rows"


def budget_curve(
    training: TrainingInfo, train: Curve, validation: Curve, budget: float, above: float = np.inf
) -> Curve:
    """The curve on which to set a budget: the training rows', unless new rows will differ.

    A model scores the rows that it has learned from unlike new ones, which the validation rows
    stand for. But only the training rows show which rows the final model ties.
    """
    if training.source == "validation rows":
        return validation
    if len(training.own_curve.margins) <= (_FEW_SCORES if training.distilled else _VERY_FEW_SCORES):
        return train
    threshold = train.thresholds[cut := train.cut_within(budget, above)]
    if (recounted := training.settings.get("recounted")) and train.fp[cut] > train.tp[cut]:
        return train  # most of these alerts are common rows, of which the sample held few
    train_share, new_share = (
        c.shares[c.cut_at(threshold)] - c.shares[c.cut_at(above)] for c in (train, validation)
    )
    if new_share > budget * _BUDGET_TOLERANCE:
        return validation
    if new_share >= train_share / _BUDGET_TOLERANCE or training.distilled or recounted:
        return train
    # The folds split a group that the final model ties. A lower threshold must not let it all in.
    lower = train.cut_at(validation.thresholds[validation.cut_within(budget, above)])
    return train if lower > cut and np.diff(train.shares)[lower - 1] > budget / 2 else validation


def all_or_none(counts: Sequence[float], goal: str, remedy: str) -> str | None:
    """A warning if these are the counts of a decision that tells no rows apart."""
    if 0 < (share := alert_share(*counts)) < _NEARLY_ALL:
        return None
    rows = "nothing" if share == 0 else "every row" if share == 1 else "nearly every row"
    return f"{goal} is best met by flagging {rows}, so the alerts tell no rows apart. {remedy}"


def _unmet(
    measure: Measure, observed: Counts, smoothed: Counts, cut: int, training: TrainingInfo
) -> str | None:
    limit = measure.constraint
    counts, expected = ([count[cut] for count in along] for along in (observed, smoothed))
    goal = f"The goal {measure.name}"
    if len(training.own_curve.margins) == 1:  # of which the fit has already warned
        return f"{goal} cannot be met, since all rows have the same score." if limit else None
    useless = all_or_none(counts, goal, "Check the goal, or choose another measure.")
    if limit is None:
        return useless
    missed = measure.budget is None and limit.violation(*counts) > 0  # a budget is always kept
    if measure.budget is None and not missed and limit.violation(*expected) > _TOLERATED_SHORTFALL:
        return (
            f"{goal} cannot be met with confidence: it holds ({training.source}), "
            f"but on too few rows to trust. The {limit.name} attainable on new rows is about "
            f"{limit.rate(*expected):.2f}, and the threshold is set there."
        )
    if missed:
        return (
            f"{goal} cannot be met ({training.source}). The best {limit.name} "
            f"attainable is {limit.rate(*counts):.3f}, with {measure.label} "
            f"{measure.objective(*counts):.3f}, and the threshold is set there."
        )
    if counts[0] + counts[1] == 0:
        return (
            f"{goal} is met only by flagging nothing. The smallest "
            f"{limit.name} attainable with any alert is {limit.rate(*observed)[1]:.4f}. "
            "Ease the limit, or allow more rules."
        )
    return useless
