"""What `drift` finds, as the plain data that `--json` prints, and what counts as chance."""

import math
from typing import Any, Literal

import numpy as np

from rareboost.evaluation.results import Result

Kind = Literal["alerts", "scores", "precision", "recall", "missing", "unseen", "values", "rule"]
_FALSE_ALARMS = 0.02  # the most for each family of tests; the bound is loose, so there are fewer


class Change(Result, frozen=True):
    """A share that differs by more than chance. `effect` is the alerts that it adds or takes."""

    kind: Kind
    what: str
    expected: float
    found: float
    material: bool
    effect: float | None = None
    column: str | None = None
    rule: int | None = None


class RuleRate(Result, frozen=True):
    """`expected` figures are from the training rows, so that of precision is optimistic."""

    id: int
    fires: float
    expected_fires: float
    precision: float | None
    expected_precision: float


class Period(Result, frozen=True):
    name: str
    rows: int
    alert_share: float
    mean_probability: float
    precision: float | None  # None without labelled alerts
    changes: tuple[Change, ...]
    rules: tuple[RuleRate, ...]
    material: bool


class Drift(Result, frozen=True):
    """New rows against a model's profile. `material` covers all the rows and each period."""

    material: bool
    rows: int
    alert_share: float
    expected_alert_share: tuple[float, float]
    mean_probability: float
    expected_mean_probability: tuple[float, float]
    precision: float | None
    expected_precision: float
    changes: tuple[Change, ...]  # material ones first; columns, the causes, next; then by effect
    rules: tuple[RuleRate, ...]
    periods: tuple[Period, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        from rareboost.monitoring.text import drift_text

        return drift_text(self)


def surprise(expected: Any, base_rows: float, found: Any, rows: float) -> Any:
    """Half the G statistic of two shares. One this large has a chance below 2 exp(-surprise)."""
    pooled = (expected * base_rows + found * rows) / max(base_rows + rows, 1e-300)
    return base_rows * _divergence(expected, pooled) + rows * _divergence(found, pooled)


def _divergence(share: Any, other: Any) -> Any:
    p, q = (np.clip(x, 1e-12, 1 - 1e-12) for x in (share, other))
    return p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))


def beyond_chance(tests: int) -> float:
    """The surprise that the largest of this many tests rarely reaches (Bonferroni)."""
    return math.log(2 * max(tests, 1) / _FALSE_ALARMS)
