"""Tune one threshold for a measure, and say so if the measure's constraint cannot be met."""

import numpy as np
from msgspec.structs import replace

from rareboost.measures import Measure, as_measure, precision
from rareboost.model.calibration import Calibration
from rareboost.model.curve import Counts, Curve
from rareboost.model.data import ModelData
from rareboost.model.decisions import Decision, Threshold
from rareboost.model.thresholds.policy import MarginPolicy
from rareboost.model.training import TrainingInfo

_TOLERATED_SHORTFALL = 0.02  # of the smoothed rate, before it is worth a warning
_FEW_SCORES = 200
_BUDGET_TOLERANCE = 1.1  # the ratio by which new rows may miss a budget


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
    if measure.budget is not None:
        curve = budget_curve(training, train, validation, measure.budget, above)
    else:
        # With few distinct scores, take candidate thresholds from the final model, not the folds.
        same_rows = training.source == "out of fold" and validation.tp[-1] > 0.9 * train.tp[-1]
        curve = train if same_rows and len(train.margins) <= _FEW_SCORES else validation
    observed = smoothed = validation.interpolated(validation.counts, curve)
    if len(train.margins) == 1:  # a constant model cannot tell which rows to flag
        cut = 0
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
    return Threshold(curve.thresholds[cut]), replace(
        training,
        measure=measure.name,
        money=None,
        counts=(tp, fp, tn, fn),
        measure_value=value if np.isfinite(value) else None,
        unmet=_unmet(measure, observed, smoothed, cut, training),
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


def budget_curve(
    training: TrainingInfo, train: Curve, validation: Curve, budget: float, above: float = np.inf
) -> Curve:
    """The curve on which to set a budget: the training rows', unless new rows will differ.

    A long model can score the rare rows that it has learned from so far above new ones that most
    of a budget would go unused. The out-of-fold rows then stand in for new rows.
    """
    if training.source == "validation rows":
        return validation
    if len(training.own_curve.margins) <= _FEW_SCORES:
        return train
    threshold = train.thresholds[train.cut_within(budget, above)]
    train_share, new_share = (
        c.shares[c.cut_at(threshold)] - c.shares[c.cut_at(above)] for c in (train, validation)
    )
    train_error, new_error = (1 - c.sweep.roc_auc for c in (training.own_curve, training.curve))
    # A distilled model's folds have other rules, whose scores say little of its own.
    overfitted = not training.distilled and train_error < 0.75 * new_error
    if new_share < train_share / _BUDGET_TOLERANCE:
        return validation if overfitted else train
    # One fold's scores vary more than the final model's, so a higher out-of-fold alert rate is
    # trusted only for a lower band of an overfitted model, or if common rows were reweighted.
    is_real = (overfitted and above < np.inf) or training.common_weight != 1
    return validation if is_real and new_share > train_share else train


def _unmet(
    measure: Measure, observed: Counts, smoothed: Counts, cut: int, training: TrainingInfo
) -> str | None:
    limit = measure.constraint
    counts, expected = ([count[cut] for count in along] for along in (observed, smoothed))
    if limit is None:
        return None
    if len(training.own_curve.margins) == 1:
        return f"The goal {measure.name} cannot be met, since all rows have the same score."
    missed = measure.budget is None and limit.violation(*counts) > 0  # a budget is always kept
    if measure.budget is None and not missed and limit.violation(*expected) > _TOLERATED_SHORTFALL:
        return (
            f"The goal {measure.name} cannot be met with confidence: it holds ({training.source}), "
            f"but on too few rows to trust. The {limit.name} attainable on new rows is about "
            f"{limit.rate(*expected):.2f}, and the threshold is set there."
        )
    if missed:
        return (
            f"The goal {measure.name} cannot be met ({training.source}). The best {limit.name} "
            f"attainable is {limit.rate(*counts):.3f}, with {measure.label} "
            f"{measure.objective(*counts):.3f}, and the threshold is set there."
        )
    if counts[0] + counts[1] == 0:
        return (
            f"The goal {measure.name} is met only by flagging nothing. The smallest "
            f"{limit.name} attainable with any alert is {limit.rate(*observed)[1]:.4f}. "
            "Ease the limit, or allow more rules."
        )
    return None
