"""From a row's score to an alert. A decision never changes the probability."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rareboost.model.calibration import Calibration
from rareboost.model.rules import Condition, Frozen, Rule, RuleSet, Stage
from rareboost.table.schema import Column, Schema, conform
from rareboost.table.table import Table
from rareboost.table.values import Flags, Floats


class Override(Frozen, frozen=True):
    """Where all the conditions hold, the alert is this, whatever the score. The first one wins."""

    id: int  # no rule has the same
    conditions: tuple[Condition, ...]
    alert: bool


class Threshold(Frozen, frozen=True, tag="threshold"):
    """Alert where the margin is above `margin`."""

    margin: float
    overrides: tuple[Override, ...] = ()


class Band(Frozen, frozen=True):
    name: str
    measure: str
    margin: float
    counts: tuple[float, float, float, float]  # of this band and those above it together


class Bands(Frozen, frozen=True, tag="bands"):
    """A row is in the first band whose margin it is above, and that is an alert.

    An override that alerts puts its rows in the first band; one that does not, in `otherwise`.
    """

    bands: tuple[Band, ...]  # margins never rise
    otherwise: str
    overrides: tuple[Override, ...] = ()

    @property
    def margin(self) -> float:
        return self.bands[-1].margin


class ExpectedValue(Frozen, frozen=True, tag="saving"):
    """Alert where probability times value, the expected loss, is above `bar`."""

    column: Column  # of each row's loss if it is missed
    review_cost: float
    bar: float  # the review cost, or more under an alert budget
    typical: float  # stands in for a missing value
    overrides: tuple[Override, ...] = ()

    def values(self, table: Table) -> Floats:
        values = conform(self.column, table[table.require(self.column.name, "value column")])
        assert isinstance(values, np.ndarray)
        return np.where(np.isnan(values), self.typical, values)


Decision = Threshold | Bands | ExpectedValue


class Decided(NamedTuple):
    """All that a model says of each row. `band` and `value` are None unless it has them."""

    margin: Floats
    probability: Floats
    alert: Flags
    band: NDArray[np.str_] | None = None
    value: Floats | None = None


def overriding(decision: Decision) -> RuleSet:
    """The overrides as rules whose margin is 1 for always, -1 for never, and else 0."""
    rules = (Rule(o.id, o.conditions, 1.0 if o.alert else -1.0) for o in decision.overrides)
    return RuleSet(0.0, (Stage(tuple(rules)),))


def decide(
    decision: Decision, calibration: Calibration, margin: Floats, schema: Schema, table: Table
) -> Decided:
    probability, value, band = calibration.probability(margin), None, None
    if isinstance(decision, ExpectedValue):
        value = decision.values(table)
        alert = probability * value > decision.bar
    else:
        alert = margin > decision.margin
    if decision.overrides:
        forced = overriding(decision).margin(schema, table)
        alert = np.where(forced == 0, alert, forced > 0)
    if isinstance(decision, Bands):
        position = sum(margin <= b.margin for b in decision.bands)
        if decision.overrides:
            position = np.where(forced == 0, position, (forced < 0) * len(decision.bands))
        band = np.array([*(b.name for b in decision.bands), decision.otherwise])[position]
    return Decided(margin, probability, alert, band, value)
