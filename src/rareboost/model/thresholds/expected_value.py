"""The decision for money: alert where a review is expected to save more than it costs."""

import math
from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rareboost.errors import RareBoostError, suggestion
from rareboost.measures import Measure, confusion
from rareboost.model.curve import Curve, curve_of
from rareboost.model.decisions import ExpectedValue
from rareboost.model.thresholds.tuning import budget_curve
from rareboost.model.training import Money, TrainingInfo
from rareboost.table.schema import Column, Schema
from rareboost.table.table import Table
from rareboost.table.values import Flags, Floats, Rows


class Stakes(NamedTuple):
    column: Column
    review_cost: float


class Chances(NamedTuple):
    """Some rows of a table, and the probability that each is rare."""

    rows: Rows
    probability: Floats


def read_stakes(schema: Schema, value: object, review_cost: object) -> Stakes:
    if not isinstance(value, str):
        raise RareBoostError(
            "Name the column that holds each row's loss if it is missed with value= (--value)."
        )
    if value not in schema.by_name:
        raise RareBoostError(
            f"There is no value column {value!r}. {suggestion(value, schema.by_name)}"
        )
    if schema.by_name[value].kind != "numeric" or schema.by_name[value].left_out:
        raise RareBoostError(
            f"The value column {value!r} does not hold amounts. Name one that does."
        )
    if not (isinstance(review_cost, Real) and 0 < float(review_cost) < math.inf):
        raise RareBoostError(
            "Give what one review costs, a number above 0, with review_cost= (--review-cost)."
        )
    return Stakes(schema.by_name[value], float(review_cost))


def aim_saving(
    stakes: Stakes,
    measure: Measure | None,
    record: TrainingInfo,
    labelled: tuple[Table, Flags, Floats],
    own: Chances,
    held: Chances,
    recount: Callable[[ExpectedValue, Curve], Curve] | None = None,
) -> tuple[ExpectedValue, TrainingInfo]:
    """`own` are the training rows, and `held` those that judge.

    `recount` gives exact counts, if the training rows are a sample of a larger table.
    """
    (table, rare, weight), budget = labelled, measure and measure.budget
    saving = ExpectedValue(*stakes, bar=stakes.review_cost, typical=math.nan)
    value = saving.values(table)
    if np.isinf(value).any():
        raise RareBoostError(f"{stakes.column.name!r} has an infinite value. Give an amount.")
    known = own.rows[rare[own.rows] & ~np.isnan(value[own.rows])]
    if not len(known):
        raise RareBoostError(f"No rare row has a value in {stakes.column.name!r}. Fill it in.")
    saving = replace(saving, typical=float(np.average(value[known], weights=weight[known])))
    value = saving.values(table)
    if budget:
        trained, judged = (curve_of(p * value[at], rare[at], weight[at]) for at, p in (own, held))
        curve = budget_curve(
            record, recount(saving, trained) if recount else trained, judged, budget
        )
        saving = replace(saving, bar=max(saving.bar, curve.thresholds[curve.cut_within(budget)]))
    value, rare, weight = value[held.rows], rare[held.rows], weight[held.rows]
    alert = held.probability * value > saving.bar
    counts, loss = confusion(alert, rare, weight), weight * value * rare
    money = Money(float(loss.sum()), float(loss[alert].sum()), stakes.review_cost * sum(counts[:2]))
    name = measure.name if measure and budget else None
    return saving, replace(
        record, measure=name, counts=counts, money=money, measure_value=None, unmet=None
    )
