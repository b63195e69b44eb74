"""Tune several thresholds on one score, each for a measure of its own."""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from rareboost.errors import RareBoostError
from rareboost.measures import as_measure
from rareboost.model.data import ModelData
from rareboost.model.decisions import Band, BandGoals, Bands, Decision
from rareboost.model.thresholds import daily
from rareboost.model.thresholds.policy import MarginPolicy
from rareboost.model.thresholds.single_threshold import ties_matter, tune_threshold
from rareboost.model.training import TrainingInfo


class BandsPolicy(MarginPolicy):
    """A budget counts the band's own rows. Any other goal counts the bands above it too."""

    def __init__(self, goals: BandGoals) -> None:
        named = list(goals.items()) if isinstance(goals, Mapping) else []
        self.otherwise = named.pop()[0] if named and named[-1][1] is None else "none"
        names = [*(name for name, _ in named), self.otherwise]
        if (
            not named
            or not all(isinstance(name, str) and name for name in names)
            or not all(isinstance(goal, str) for _, goal in named)
            or len(set(names)) < len(names)
        ):
            raise RareBoostError(
                "Give the bands strictest first, each with its own name and a goal, and last the "
                "name for all other rows: decline=recall@precision=0.95, review=alerts=0.02, "
                "approve."
            )
        self.names, self.measure = names[:-1], as_measure("f1")
        self.goals = tuple(as_measure(str(goal)) for _, goal in named)

    def tune_on_curves(self, model: ModelData) -> tuple[Decision, TrainingInfo]:
        bands: list[Band] = []
        unmet, training = [], model.training
        for name, measure in zip(self.names, self.goals, strict=True):
            above = bands[-1].margin if bands else math.inf
            threshold, tuned = tune_threshold(model.training, model.calibration, measure, above)
            if tuned.unmet:
                unmet.append(f"Band {name!r}: {tuned.unmet}")
            if threshold.margin >= above:
                unmet.append(f"Band {name!r} is empty: the bands before it take all of its rows.")
                bands.append(replace(bands[-1], name=name, measure=measure.name))
            else:
                bands.append(Band(name, measure.name, threshold.margin, tuned.counts))
                training = tuned
        if any(goal.per_day for goal in self.goals):
            curve = training.own_curve if ties_matter(training) else training.curve
            alerts = daily.daily_alerts(curve, training.settings)[curve.cut_at(bands[-1].margin)]
            training = daily.with_settings(training, {daily.ALERTS_PER_DAY: float(alerts)})
        return Bands(tuple(bands), self.otherwise), replace(training, unmet=" ".join(unmet) or None)
