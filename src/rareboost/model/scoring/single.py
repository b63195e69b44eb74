"""One row from a dict, as a service scores it, without the work of making a table."""

import datetime as dt
import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np

from rareboost.features.feature import MONTHS, WEEKDAYS, Feature
from rareboost.model.decisions import Bands, Decided, ExpectedValue, overriding
from rareboost.model.rules import RuleSet
from rareboost.model.scoring.lookup import Cell, Lookup, cells
from rareboost.table.schema import Schema, numeric_codes
from rareboost.table.table import as_table

if TYPE_CHECKING:
    from rareboost.trained_model import Model

_SINGLE = (float, int, str, type(None), dt.date, np.floating, np.integer, np.bool_)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ][012]\d:\d\d(:\d\d(\.\d{1,6})?)?)?", re.ASCII)


def _reader(feature: Feature, schema: Schema) -> Callable[[Any], Cell]:
    """Plain numbers and dates are read here. Any other value is read as in a table, once."""
    column = schema.by_name[feature.column]
    codes, zone = numeric_codes(column), column.time_zone
    names = [*map(column.key, WEEKDAYS if feature.transform == "weekday" else MONTHS)]

    @lru_cache(4096, typed=True)
    def known(value: Any) -> Cell:
        return cells(feature, schema, as_table({column.name: [value]}))[0]

    def anything(value: Any) -> Cell:
        return known(value if value == value else None)

    def number(value: Any) -> Cell:
        if type(value) in (str, bool) or not isinstance(value, (float, int)):
            return anything(value)
        value = float(value)
        return None if value != value or value in codes else value

    def date(value: Any) -> Cell:
        try:
            at = (
                dt.datetime.fromisoformat(value)
                if type(value) is str and _ISO.fullmatch(value)
                else value
            )
        except ValueError:
            return anything(value)
        if not (isinstance(at, dt.datetime) and 1980 < at.year < 9000) or (at.tzinfo and not zone):
            return anything(value)
        at = at.astimezone(ZoneInfo(zone)) if at.tzinfo and zone else at
        if feature.transform == "hour":
            return at.hour
        return names[at.weekday() if feature.transform == "weekday" else at.month - 1]

    if column.kind == "numeric":
        return number
    return date if feature.transform and not column.missing_codes else anything


class _Rules:
    def __init__(self, rules: RuleSet, schema: Schema) -> None:
        self.lookup = Lookup(rules, schema)
        self.gates = [
            (f.column, _reader(f, schema), g.passing) for f, g in self.lookup.gates.items()
        ]

    def margin(self, row: dict[str, Any]) -> float:
        fired = self.lookup.every
        for name, read, passing in self.gates:
            fired &= passing(read(row[name]))
        return self.lookup.total(fired)


class RowScorer:
    """What `decision.decide` says of one row of a model of rules."""

    def __init__(self, model: "Model", rules: RuleSet) -> None:
        self.columns = model.columns
        self.calibration, self.decision = model.calibration, model.decision
        self.margin = _Rules(rules, model.schema).margin
        self._forced = _Rules(overriding(model.decision), model.schema).margin
        if isinstance(model.decision, ExpectedValue):
            self._value = _reader(Feature(model.decision.column.name), model.schema)

    def takes(self, row: dict[str, Any]) -> bool:
        """Whether it holds one value for each column. If not, a table reads it or finds fault."""
        return all(isinstance(row.get(name, ...), _SINGLE) for name in self.columns)

    def decide(self, row: dict[str, Any]) -> Decided:
        decision, calibration, margin = self.decision, self.calibration, self.margin(row)
        log_odds = min(max(calibration.slope * margin + calibration.offset, -700.0), 700.0)
        probability = 1 / (1 + float(np.exp(-log_odds)))  # math.exp can differ in the last bit
        forced = self._forced(row) if decision.overrides else 0
        band = value = None
        if isinstance(decision, ExpectedValue):
            cell = self._value(row[decision.column.name])
            value = np.array([decision.typical if cell is None else cell], np.float64)
            alert = probability * value[0] > decision.bar
        else:
            alert = margin > decision.margin
        if isinstance(decision, Bands):
            names = (
                b.name for b in decision.bands if (forced > 0 if forced else margin > b.margin)
            )
            band = np.array([next(names, decision.otherwise)])
        flags = np.array([forced > 0 if forced else alert])
        return Decided(np.array([margin]), np.array([probability]), flags, band, value)
