"""The stops of the threshold slider."""

from typing import NamedTuple

import numpy as np

from rareboost.evaluation.evaluate import Labelled
from rareboost.model.decisions import Decided, ExpectedValue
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


def _priority(model: Model, decided: Decided) -> tuple[Floats, float]:
    """What the decision compares with its threshold, and that threshold."""
    if isinstance(model.decision, ExpectedValue):
        return decided.probability * np.asarray(decided.value), model.decision.bar
    return decided.margin, model.decision.margin


def stops_of(model: Model, rows: Labelled, decided: Decided, override: Floats) -> Stops:
    """`override` is 1 where one alerts, -1 where one forbids an alert, and else 0."""
    (score, threshold), free = _priority(model, decided), (override == 0) & (rows.weight > 0)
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
        _label(model, "above", threshold)
        if cut == own
        else _label(model, "at least", -negated[cut - 1])
        if cut
        else _label(model, "above", -negated[0])
        for cut in kept.tolist()
    ]
    saving = None
    if isinstance(model.decision, ExpectedValue):
        worth = np.where(rows.rare, np.asarray(decided.value), 0) - model.decision.review_cost
        saving = flagged(rows.weight * worth)[kept]
    return Stops(tp[kept], fp[kept], saving, labels, int(np.searchsorted(kept, own)))


def _label(model: Model, relation: str, score: float) -> str:
    if isinstance(model.decision, ExpectedValue):
        return f"expected loss {relation} {score:,.6g}"
    chance = float(model.calibration.probability(np.array(score)))
    return f"margin {relation} {score:+.4f} (probability {chance:.3g})"
