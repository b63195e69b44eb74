"""The stops of the threshold slider."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rareboost.evaluation.evaluate import Labelled
from rareboost.model.decisions import Decided
from rareboost.table.values import Floats
from rareboost.trained_model import Model

_STOPS = 250  # of each of three spacings


class Stops(NamedTuple):
    """Weighted counts as the threshold falls. Overrides hold at every stop."""

    tp: Floats
    fp: Floats
    saving: Floats | None
    labels: list[str]
    own: int  # the model's own threshold


def stops_of(model: Model, rows: Labelled, decided: Decided, override: Floats) -> Stops:
    """`override` is 1 where one alerts, -1 where one forbids an alert, and else 0."""
    decision, label = (
        model.decision,
        partial(model.decision.score_text, calibration=model.calibration),
    )
    score, threshold, free = (
        decision.score(decided),
        decision.cutoff,
        (override == 0) & (rows.weight > 0),
    )
    negated, place = np.unique(-score[free], return_inverse=True)

    def flagged(amount: Floats) -> Floats:
        steps = np.bincount(place, amount[free], len(negated))
        return np.asarray(np.append(0.0, np.cumsum(steps)) + amount[override > 0].sum())

    tp, fp = flagged(rows.weight * rows.rare), flagged(rows.weight * ~rows.rare)
    own = int(np.sum(-negated > threshold))
    shares = np.linspace(0, 1, _STOPS)
    wanted = [
        np.searchsorted(tp, shares * tp[-1]),
        np.searchsorted(tp + fp, np.geomspace(1e-5, 1, _STOPS) * (tp + fp)[-1]),
        np.arange(own - 10, own + 10),
        np.array([0, len(negated)]),
    ]
    kept = np.unique(np.concatenate(wanted).clip(0, len(negated)))
    labels = [
        label("above", threshold)
        if cut == own
        else label("at least", -negated[cut - 1])
        if cut
        else label("above", -negated[0])
        for cut in kept.tolist()
    ]
    saving = None
    if decision.costs:
        worth = np.where(rows.rare, np.asarray(decided.value), 0) - decision.costs.review_cost
        saving = flagged(rows.weight * worth)[kept]
    return Stops(tp[kept], fp[kept], saving, labels, int(np.searchsorted(kept, own)))
