"""Measures of the confusion counts, and the exact search for the threshold that maximises one."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rareboost.errors import RareBoostError

Floats = NDArray[np.float64]
# A function of the weighted counts (tp, fp, tn, fn), element by element.
Metric = Callable[[Any, Any, Any, Any], Any]


def _ratio(part: Any, total: Any) -> Any:
    """part / total, and 0 where the total is 0."""
    return part / np.where(total > 0, total, np.inf)


def precision(tp: Any, fp: Any, tn: Any, fn: Any) -> Any:
    return _ratio(tp, tp + fp)


def recall(tp: Any, fp: Any, tn: Any, fn: Any) -> Any:
    return _ratio(tp, tp + fn)


def fpr(tp: Any, fp: Any, tn: Any, fn: Any) -> Any:
    return _ratio(fp, fp + tn)


def alert_share(tp: Any, fp: Any, tn: Any, fn: Any) -> Any:
    return _ratio(tp + fp, tp + fp + tn + fn)


def gmean(tp: Any, fp: Any, tn: Any, fn: Any) -> Any:
    return np.sqrt(_ratio(tp, tp + fn) * _ratio(tn, tn + fp))


def balanced_accuracy(tp: Any, fp: Any, tn: Any, fn: Any) -> Any:
    return (_ratio(tp, tp + fn) + _ratio(tn, tn + fp)) / 2


def mcc(tp: Any, fp: Any, tn: Any, fn: Any) -> Any:
    return _ratio(tp * tn - fp * fn, np.sqrt(1.0 * (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


def fbeta(beta: float) -> Metric:
    b2 = beta * beta
    return lambda tp, fp, tn, fn: _ratio((1 + b2) * tp, (1 + b2) * tp + b2 * fn + fp)


class Constraint(NamedTuple):
    """A floor under a rate, or a ceiling over it."""

    name: str
    rate: Metric
    limit: float
    is_floor: bool

    def violation(self, *counts: Any) -> Any:
        excess = (self.limit - self.rate(*counts)) * (1 if self.is_floor else -1)
        return np.where(excess > 1e-12, excess, 0.0)  # 9/10 must meet 0.9 despite rounding


class Measure(NamedTuple):
    """An objective to maximise, with an optional constraint. `label` is the objective's name."""

    name: str
    label: str
    objective: Metric
    constraint: Constraint | None = None
    per_day: float | None = None  # a budget of alerts a day, whose share `at_volume` settles

    @property
    def budget(self) -> float | None:
        """The share of rows that may be flagged, if that is the constraint."""
        limit = self.constraint
        return limit.limit if limit and limit.rate is alert_share else None

    def at_volume(self, rows_per_day: float) -> "Measure":
        """With a budget of alerts a day as its share of that many rows."""
        if self.per_day is None or self.constraint is None:
            return self
        share = min(self.per_day / rows_per_day, 1.0)
        return self._replace(constraint=self.constraint._replace(limit=share))

    def fitness(self, *counts: Any) -> Floats:
        """The objective where the constraint holds; below zero, by the shortfall, elsewhere."""
        value = np.asarray(self.objective(*counts), dtype=np.float64)
        if self.constraint is None:
            return value
        shortfall = self.constraint.violation(*counts)
        # Constrained objectives lie in [0, 1]; the small term ranks equal shortfalls.
        return np.where(shortfall > 0, 1e-13 * value - shortfall, value)


_PLAIN = {score.__name__: score for score in (gmean, mcc, balanced_accuracy)}
# What comes before "=": the objective, the constrained rate, whether the limit is a floor, and a
# typical limit.
_CONSTRAINED = {
    "recall@precision": (recall, precision, True, 0.9),
    "precision@recall": (precision, recall, True, 0.8),
    "recall@fpr": (recall, fpr, False, 0.01),
    "alerts": (recall, alert_share, False, 0.02),
}
_PERIODS_A_DAY = {"hour": 24.0, "day": 1.0, "week": 1 / 7}
EXAMPLES = (
    *("f1", "f2", "f0.5"),
    *_PLAIN,
    *(f"{head}={form[-1]}" for head, form in _CONSTRAINED.items()),
    "alerts=100/day",
    "cost:fn=50,fp=1",
)


def as_measure(stated: str | Metric) -> Measure:
    """The measure that a name such as "recall@precision=0.9", or a function, states."""
    if callable(stated):
        name = getattr(stated, "__name__", type(stated).__name__)
        score = _elementwise(stated, name)
        score(*np.ones((4, 1)))  # a function of the wrong form fails now, not after training
        return Measure(f"function:{name}", name, score)
    name = "".join(str(stated).lower().split())
    head, _, limit = name.partition("=")
    if name in _PLAIN:
        return Measure(name, name, _PLAIN[name])
    if re.fullmatch(r"f[\d.]+", name):
        return Measure(name, name, fbeta(_positive(name[1:], name, "beta", 1e6)))
    if head == "alerts" and "/" in limit:
        return _daily_budget(name, *limit.split("/", 1))
    if head in _CONSTRAINED:
        objective, rate, is_floor, _ = _CONSTRAINED[head]
        rate_name = rate.__name__.replace("_", " ")
        share = _positive(limit, name, f"the {rate_name}", 1)
        constraint = Constraint(rate_name, rate, share, is_floor)
        return Measure(name, objective.__name__, objective, constraint)
    if name.startswith("cost:"):
        return _cost(name)
    raise RareBoostError(f"There is no measure {stated!r}. Choose from {', '.join(EXAMPLES)}.")


def _positive(text: str, name: str, what: str, most: float) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value <= most:
        raise RareBoostError(
            f"In the measure {name!r}, {what} must be a number above 0 and at most {most:g}."
        )
    return value


def _daily_budget(name: str, count: str, period: str) -> Measure:
    if period not in _PERIODS_A_DAY:
        raise RareBoostError(
            f"In the measure {name!r}, count the alerts by hour, day or week, as in alerts=100/day."
        )
    per_day = _positive(count, name, "the number of alerts", 1e12) * _PERIODS_A_DAY[period]
    return as_measure("alerts=1")._replace(name=name, per_day=per_day)


def _cost(name: str) -> Measure:
    parts = sorted(part.partition("=") for part in name.removeprefix("cost:").split(","))
    if [key for key, _, _ in parts] != ["fn", "fp"]:
        raise RareBoostError(
            f"The measure {name!r} needs the cost of a miss and of a false alarm, "
            "as in cost:fn=50,fp=1."
        )
    miss, alarm = (_positive(text, name, "each cost", 1e15) for _, _, text in parts)
    return Measure(
        name,
        "minus cost per row",
        lambda tp, fp, tn, fn: -_ratio(miss * fn + alarm * fp, tp + fp + tn + fn),
    )


def _elementwise(function: Metric, name: str) -> Metric:
    """A user's function may be written for arrays or for numbers, and may divide by zero."""

    def one(*counts: float) -> float:
        try:
            return float(function(*counts))
        except (ArithmeticError, ValueError):  # such as the logarithm of a count of 0
            return math.nan
        except TypeError as error:
            raise RareBoostError(
                f"The measure {name} must take (tp, fp, tn, fn) and return a number: {error}"
            ) from error

    def score(*counts: Any) -> Floats:
        with np.errstate(all="ignore"):
            try:
                value = np.asarray(function(*counts), dtype=np.float64)
            except (TypeError, ValueError, ArithmeticError):
                value = None
            if value is None or value.shape != np.shape(counts[0]):
                value = np.vectorize(one, otypes=[np.float64])(*counts)
        return np.where(np.isnan(value), -np.inf, value)

    return score


class Sweep(NamedTuple):
    """Weighted counts as the threshold falls. Entry k flags the k highest distinct margins."""

    margins: Floats  # distinct and descending, so one fewer than the counts
    tp: Floats
    fp: Floats

    @property
    def counts(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.tp, self.fp, self.fp[-1] - self.fp, self.tp[-1] - self.tp

    @property
    def average_precision(self) -> float:
        return float((np.diff(self.tp) * precision(*self.counts)[1:]).sum() / self.tp[-1])

    @property
    def roc_auc(self) -> float:
        return float(np.trapezoid(self.tp / self.tp[-1], self.fp / self.fp[-1]))


def sweep(margin: Floats, rare: NDArray[np.bool_], weight: Floats) -> Sweep:
    """The counts at every possible threshold. Tied rows stay together."""
    order = np.argsort(-margin)
    margin, rare, weight = margin[order], rare[order], weight[order]
    last = np.append(margin[1:] != margin[:-1], True)
    tp, fp = (np.append(0.0, np.cumsum(weight * side)[last]) for side in (rare, ~rare))
    return Sweep(margin[last], tp, fp)


def confusion(
    alert: NDArray[np.bool_], rare: NDArray[np.bool_], weight: Floats | None = None
) -> tuple[float, float, float, float]:
    """The weighted counts (tp, fp, tn, fn)."""
    tn, fn, fp, tp = np.bincount(2 * alert.view(np.uint8) + rare, weight, minlength=4)
    return float(tp), float(fp), float(tn), float(fn)
