"""The seven boosters of Joshi, Kumar and Agarwal, each as its votes and its weight update.

The rare class is y = +1, and a round's hypothesis h says +1 or -1 of each row.
"""

from collections.abc import Callable
from functools import partial
from math import exp, log
from typing import Literal, NamedTuple


class Cells(NamedTuple):
    """One number for each cell of the confusion matrix."""

    tp: float
    fp: float
    tn: float
    fn: float


class Step(NamedTuple):
    rare_vote: float  # added to the margin where h = +1
    common_vote: float  # added where h = -1
    factors: Cells  # that multiply the weights


# Takes the weight in each cell and the smoothing term. None discards the round.
Update = Callable[[Cells, float], Step | None]
# What h is: both classes' rule lists together, one class's list, or "rare" for every row.
Form = Literal["both", "rare", "common", "default"]


class Booster(NamedTuple):
    """With two forms, the one whose covered rows lower Z more is taken; the second on a tie."""

    forms: tuple[Form, ...]
    update: Update


def half_log(a: float, b: float, eps: float) -> float:
    return 0.5 * log((a + eps) / (b + eps))


def exponential(rare_vote: float, common_vote: float) -> Step:
    """Multiply each weight by exp(-y * vote)."""
    factors = Cells(exp(-rare_vote), exp(rare_vote), exp(common_vote), exp(-common_vote))
    return Step(rare_vote, common_vote, factors)


def adaboost(d: Cells, eps: float) -> Step | None:
    alpha = half_log(d.tp + d.tn, d.fp + d.fn, eps)
    return exponential(alpha, -alpha) if alpha > 0 else None


def rareboost1(d: Cells, eps: float) -> Step:
    """Also the update of the abstaining boosters, whose silent side votes 0."""
    return exponential(half_log(d.tp, d.fp, eps), -half_log(d.tn, d.fn, eps))


def rareboost1_alternative(d: Cells, eps: float) -> Step:
    rare, common = d.tp - d.fp, d.tn - d.fn
    return exponential(half_log(1 + rare, 1 - rare, eps), -half_log(1 + common, 1 - common, eps))


def adacost(d: Cells, eps: float, cost: float) -> Step | None:
    beta = Cells(tp=0.5, fp=(cost + 1) / (2 * cost), tn=0.5, fn=1.0)
    r = d.tp * beta.tp + d.tn * beta.tn - d.fp * beta.fp - d.fn * beta.fn
    if r <= 0:
        return None
    alpha = 0.5 * log((1 + r) / (1 - r))
    agreement = Cells(tp=1, fp=-1, tn=1, fn=-1)  # y * h
    factors = Cells(*(exp(-alpha * yh * b) for yh, b in zip(agreement, beta, strict=True)))
    return Step(alpha, -alpha, factors)


def csb1(d: Cells, eps: float, cost: float, alpha: float = 1.0) -> Step:
    factors = Cells(tp=exp(-alpha), fp=exp(alpha), tn=exp(-alpha), fn=cost * exp(alpha))
    return Step(cost * alpha, -alpha, factors)


def csb2(d: Cells, eps: float, cost: float) -> Step | None:
    alpha = half_log(d.tp + d.tn, d.fp + d.fn, eps)
    return csb1(d, eps, cost, alpha) if alpha > 0 else None


ADABOOST = Booster(("both",), adaboost)
RAREBOOST1 = {
    "optimal": Booster(("both",), rareboost1),
    "alternative": Booster(("both",), rareboost1_alternative),
}
RAREBOOST2 = Booster(("rare", "common"), rareboost1)
SLIPPER = {
    "rare": Booster(("rare", "default"), rareboost1),
    "common": Booster(("common", "default"), rareboost1),
}


def with_cost(update: Callable[..., Step | None], cost: float) -> Booster:
    """A miss costs `cost`, a false alarm 1."""
    return Booster(("both",), partial(update, cost=cost))
