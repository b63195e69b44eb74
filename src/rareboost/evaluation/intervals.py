"""95% intervals that hold with few rare rows. Rows count as independent, whatever they weigh."""

import math
from typing import Any, NamedTuple

import msgspec
import numpy as np
from scipy.special import stdtrit

from rareboost.evaluation.cells import Cells
from rareboost.measures import Sweep
from rareboost.table.values import Floats, Rows

Z = 1.959964
DRAWS = 4000
_ODD_ROWS = 0.025  # of a rare row that scores like a common one, which a small sample often lacks


class Estimate(msgspec.Struct, frozen=True):
    """A figure, its 95% interval and the rare rows behind it. None where it is undefined."""

    value: float | None
    low: float | None
    high: float | None
    rare_rows: int


def undefined(rare_rows: int = 0) -> Estimate:
    return Estimate(None, None, None, rare_rows)


def from_draws(value: Any, draws: Floats, rare_rows: int) -> Estimate:
    """The middle 95% of the draws, stretched if need be to hold a value of exactly 0 or 1."""
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return Estimate(float(value), min(low, float(value)), max(high, float(value)), rare_rows)


def draw_totals(
    total: Floats, squares: Floats, prior: Floats | float, unit: Floats | float, draws: int = DRAWS
) -> Floats:
    """Plausible totals of each group (down), from the sums of its weights and of their squares.

    This is the Bayesian bootstrap, with `prior` more rows of weight `unit` in each group. Half a
    row makes the interval of a share Jeffreys's.
    """
    mean, variance = total + prior * unit, squares + prior * unit**2
    usable = (mean != 0) & (variance > 0)
    scale = np.where(usable, variance, 1.0) / np.where(usable, mean, 1.0)
    shape = mean / scale
    gamma = np.random.default_rng(0).standard_gamma(shape[:, None], (len(shape), draws))
    return np.asarray(gamma * scale[:, None])


def draw_groups(
    cells: Cells, group: Rows, count: int, prior: float = 0.5, of: str = "weight"
) -> tuple[Floats, Floats]:
    """Sums by group and class, indexed [group, rare], and draws of them along a last axis."""
    index = 2 * group.astype(np.int64) + cells.rare
    total, squares, rows = (
        np.bincount(index, cells[name], 2 * count).astype(np.float64).reshape(count, 2)
        for name in (of, f"{of}_sq", "rows")
    )
    # A row that might have been seen weighs what those of its class do.
    unit = total.sum(0) / np.maximum(rows.sum(0), 1)
    draws = draw_totals(total.ravel(), squares.ravel(), prior, np.tile(unit, count))
    return total, draws.reshape(count, 2, -1)


class Linear(NamedTuple):
    """A figure, and its change per unit of rare or common weight added to each cell."""

    value: float
    rare: Floats
    common: Floats

    def error(self, cells: Cells) -> tuple[float, float]:
        """The variance, and the 97.5% point of Student's t for it.

        A variance that rests on a few rows is itself uncertain, so it gets few degrees of freedom
        (Satterthwaite).
        """
        weight, is_rare = cells["weight"], cells.rare
        terms = cells["weight_sq"] * np.where(is_rare, self.rare, self.common) ** 2
        unit = weight[is_rare].sum() / cells.rare_rows()
        odd = unit**2 * np.average(self.rare[~is_rare] ** 2, weights=weight[~is_rare])
        variance = float(terms.sum() + _ODD_ROWS * odd)
        freedom = 2 * variance**2 / max(float((terms**2 / cells["rows"]).sum()), 1e-300)
        return variance, float(stdtrit(max(freedom, 2.0), 0.975))


def average_precision(curve: Sweep, place: Rows) -> Linear:
    tp, fp = curve.tp[1:], curve.fp[1:]
    share, flagged = np.diff(curve.tp) / tp[-1], tp + fp
    value = min(curve.average_precision, 1.0)

    def from_here_down(terms: Floats) -> Floats:
        return np.cumsum((share * terms / flagged**2)[::-1])[::-1]

    rare = (tp / flagged - value) / tp[-1] + from_here_down(fp)
    return Linear(value, rare[place], -from_here_down(tp)[place])


def roc_auc(curve: Sweep, place: Rows) -> Linear:
    """DeLong's placements, with ties counted as half."""
    tp, fp = curve.tp / curve.tp[-1], curve.fp / curve.fp[-1]
    beats, beaten_by = 1 - (fp[1:] + fp[:-1]) / 2, (tp[1:] + tp[:-1]) / 2
    value = min(float((np.diff(tp) * beats).sum()), 1.0)
    rare, common = (beats - value) / curve.tp[-1], (beaten_by - value) / curve.fp[-1]
    return Linear(value, rare[place], common[place])


def _arms(p: float, variance: float, t: float, rare_rows: int) -> tuple[float, float]:
    """How far down and up Wilson's interval goes, for a share of this value and variance."""
    if variance < 1e-24:  # every row has one score
        return 0.0, 0.0
    k = t**2 / (p * (1 - p) / variance if 1e-9 < p < 1 - 1e-9 else rare_rows)
    centre, half = (p + k / 2) / (1 + k), math.sqrt(k * p * (1 - p) + k * k / 4) / (1 + k)
    return max(p - max(centre - half, 0.0), 0.0), max(min(centre + half, 1.0) - p, 0.0)


def bounded(figure: Linear, cells: Cells) -> Estimate:
    value, rare_rows = figure.value, cells.rare_rows()
    down, up = _arms(value, *figure.error(cells), rare_rows)
    return Estimate(value, value - down, value + up, rare_rows)


def difference(value: float, first: Linear, second: Linear, cells: Cells) -> Estimate:
    """Zou and Donner's interval for two models on the same rows. It keeps each figure's skew."""
    gap = Linear(value, first.rare - second.rare, first.common - second.common)
    (one, _), (two, _), (apart, t) = (figure.error(cells) for figure in (first, second, gap))
    correlation = (one + two - apart) / (2 * math.sqrt(one * two) or math.inf)

    def reach(a: float, b: float) -> float:
        return math.sqrt(max(a * a + b * b - 2 * correlation * a * b, 0.0)) if apart else 0.0

    rare_rows = cells.rare_rows()
    down, up = _arms(first.value, one, t, rare_rows)
    other_down, other_up = _arms(second.value, two, t, rare_rows)
    return Estimate(value, value - reach(down, other_up), value + reach(up, other_down), rare_rows)
