"""The interface of a policy, which tunes a model's decision for what the user asked."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rareboost.features.feature_set import FeatureTable
from rareboost.measures import Measure, confusion
from rareboost.model.curve import Curve, curve_of
from rareboost.model.data import ModelData
from rareboost.model.decisions import Decision
from rareboost.model.stages import between_grid
from rareboost.model.thresholds.daily import with_settings
from rareboost.model.training import TrainingInfo
from rareboost.table.values import Bools, Floats, Ints


class Margins(NamedTuple):
    rows: Ints
    values: Floats


class TuningData(NamedTuple):
    """Labelled rows, with the model's margins on them."""

    features: FeatureTable
    rare: Bools
    weight: Floats
    train: Margins  # of the rows that the model learned from
    validation: Margins  # that stand for new rows: out of fold, or else the best that there are
    override_sign: Floats | None = None  # 1 or -1 where an override forces or forbids an alert
    # If the rows are a sample: the counts of the whole table, at a curve's thresholds.
    recount: Callable[[ModelData, Curve], Curve] | None = None
    times: Floats | None = None  # of the training rows, in seconds, if they are dates

    def labelled(self, margins: Margins) -> tuple[Floats, Bools, Floats]:
        return margins.values, self.rare[margins.rows], self.weight[margins.rows]

    def with_overrides(self, margins: Margins, top: Floats | float, bottom: float) -> Margins:
        """With overridden rows ranked first or last, so that a constraint counts them."""
        if self.override_sign is None:
            return margins
        rows, sign = margins.rows, self.override_sign[margins.rows]
        return Margins(rows, np.select([sign > 0, sign < 0], [top, bottom], margins.values))


def mark_recounted(training: TrainingInfo, recounted: bool = True) -> TrainingInfo:
    """Record whether the training rows' curve counts the whole of a sampled table."""
    return with_settings(training, {"recounted": recounted or None})


class Policy(ABC):
    goals: tuple[Measure, ...]  # all that it tunes for

    @abstractmethod
    def tune(self, model: ModelData, data: TuningData) -> tuple[Decision, TrainingInfo]:
        """A decision for a calibrated model, and its training info with that decision's metrics."""


class MarginPolicy(Policy):
    """A policy that sets thresholds on the margin, for which a model's stored curves suffice."""

    measure: Measure  # whose value is reported
    counts_overrides = True  # whether its goals must hold with the overridden rows included

    @abstractmethod
    def tune_on_curves(self, model: ModelData) -> tuple[Decision, TrainingInfo]: ...

    def tune_on_other_curves(
        self, model: ModelData, validation: Curve, train: Curve
    ) -> tuple[Decision, TrainingInfo]:
        """Tune on these curves, but leave the model its own."""
        training = model.training
        adjusted = replace(training, curve=validation, own_curve=train)
        decision, tuned = self.tune_on_curves(replace(model, training=adjusted))
        return decision, replace(tuned, curve=training.curve, own_curve=training.own_curve)

    def tune(self, model: ModelData, data: TuningData) -> tuple[Decision, TrainingInfo]:
        training = self._recounted(model, data)
        overridden = data.override_sign is not None and data.override_sign.any()
        if overridden and self.counts_overrides:
            both = np.append(data.train.values, data.validation.values)
            top, bottom = both.max() + 1, both.min() - 1
            train, validation = (
                curve_of(*data.labelled(data.with_overrides(margins, top, bottom)))
                for margins in (data.train, data.validation)
            )
            return self.tune_on_other_curves(replace(model, training=training), validation, train)
        decision, tuned = self.tune_on_curves(replace(model, training=training))
        if data.override_sign is not None:  # the curves know nothing of overrides
            margins = data.with_overrides(data.validation, np.inf, -np.inf)
            margin, rare, weight = data.labelled(margins)
            counts = confusion(margin > decision.cutoff, rare, weight)
            value = float(self.measure.objective(*counts))
            tuned = replace(tuned, counts=counts, measure_value=value)
        return decision, tuned

    def _recounted(self, model: ModelData, data: TuningData) -> TrainingInfo:
        """Replace a sample's counts with the full table's, if a budget or the metrics use them."""
        training, zero = model.training, between_grid(0.0)
        in_sample, curve = training.source == "training rows", training.own_curve
        needed = in_sample or any(goal.budget for goal in self.goals)
        if data.recount is None or not needed or len(curve.margins) == 1:
            return training
        thresholds = tuple(sorted({*curve.thresholds, zero}, reverse=True))
        exact = data.recount(model, replace(curve, thresholds=thresholds))
        tp, fp, tn, fn = (float(count[exact.cut_at(zero)]) for count in exact.counts)
        validation = exact if in_sample else training.curve
        training = replace(training, curve=validation, own_curve=exact, counts=(tp, fp, tn, fn))
        return mark_recounted(training)
