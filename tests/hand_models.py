"""Small models whose every score can be worked out by hand."""

from functools import cache

import polars as pl
from msgspec.structs import replace

import rareboost as rb
from rareboost.features.feature import Feature
from rareboost.model.calibration import Calibration
from rareboost.model.conditions import Range
from rareboost.model.decisions import ExpectedValue, Override, Threshold
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule, Stage

# With the rules of `by_hand`, the margins are 3, 3, 1, 1, 0, 0, -2, -2, -2, -2.
ROWS = pl.DataFrame(
    {
        "a": [1, 1, 1, 1, 0, 0, 0, 0, 0, 0],
        "b": [1, 1, 0, 0, 1, 1, 0, 0, 0, 0],
        "amount": [100.0, 1, 50, 20, 40, 1, 7, 1, 1, 1],
        "y": [1, 1, 1, 0, 1, 0, 1, 0, 0, 0],
    }
)


def above(column, low=0.5):
    return (Range(Feature(column), low),)


A, B = Rule(1, above("a"), 3.0), Rule(2, above("b"), 2.0)


@cache
def _fitted():
    rows = pl.concat([ROWS] * 3).with_columns(pl.col("amount") + 0.5)
    return rb.RipperClassifier(pos_label=1).fit(rows, "y").model_


def by_hand(decision=None, stages=None, measure="f1"):
    scorer = RuleSet(-2.0, stages or (Stage((A,)), Stage((B,))))
    return replace(
        _fitted(),
        scorer=scorer,
        calibration=Calibration(calibrated=True),
        decision=decision or Threshold(0.5),
        training=replace(_fitted().training, measure=measure),
    )


def by_value():
    return by_hand(ExpectedValue(_fitted().schema.by_name["amount"], 5.0, 5.0, 10.0), measure=None)


def overridden():
    """Never alert on the first row, and always on the third and the fifth."""
    overrides = (Override(3, above("amount", 99), False), Override(4, above("amount", 39), True))
    return by_hand(Threshold(0.5, overrides))


@cache
def payments():
    """A model of a few rules, its training rows, and later rows."""
    rows = rb.datasets.make_payments(9000)
    past, future = rows.head(6000), rows.tail(3000)
    return rb.RipperClassifier(measure="f1", cv=3).fit(past, "fraud").model_, past, future
