"""What drift must allow for in a log: a short past, new IDs, age, and rows that go together."""

import math
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from rareboost.features.feature import Feature
from rareboost.features.feature_set import FeatureTable
from rareboost.features.history.events import Events, ticks_of
from rareboost.features.history.warm_up import all_time, grows, warm_up
from rareboost.model.history.attaching import is_empty
from rareboost.model.profile import Labels, Numbers
from rareboost.monitoring.results import Change
from rareboost.partitions.frames import as_parts
from rareboost.partitions.lazy import is_lazy
from rareboost.table.schema import Column
from rareboost.table.table import Table, as_table
from rareboost.table.values import Bools, Floats
from rareboost.trained_model import Model

_MAX_DESIGN_EFFECT = 20.0  # with a few large entities, the estimate would hide every change
_TICKS_A_DAY = 86_400e6
_ONLY_RISE = ("count", "rare_count", "distinct")


class FullPast(NamedTuple):
    """The ticks between which rows have all the history and the labels that the model reads."""

    time: Column
    start: float
    stop: float

    def lacking(self, table: Table) -> Bools:
        ticks = ticks_of(self.time, table)
        return np.asarray((ticks < self.start) | (ticks >= self.stop))


def full_past(model: Model, rows: Any, history: Any) -> FullPast | None:
    """`rows` is a Table or Parts. None if the model reads no history."""
    if not model.past:
        return None
    time, label = model.past[0].time, model.past[0].log.label
    first = _ends(time, rows)[0]
    earlier = (math.inf, -math.inf) if is_empty(history) else _ends(time, history)
    delays = [each.ages.near for each in model.past if each.reads_labels]
    # Without labels of their own, rows miss those that would have arrived in the meantime.
    known_until = math.inf if label in rows.names else max(first, earlier[1])
    stop = known_until + min(delays, default=math.inf)
    return FullPast(time, min(first, earlier[0]) + warm_up(model.past), stop)


def _ends(time: Column, data: Any) -> tuple[float, float]:
    """The first and last ticks."""
    of = partial(_ends_of_part, time)
    firsts, lasts = zip(
        *(as_parts(data).map(of, [time.name]) if is_lazy(data) else [of(data, 0)]), strict=True
    )
    return min(firsts), max(lasts)


def _ends_of_part(time: Column, data: Any, position: int) -> tuple[float, float]:
    if not (table := as_table(data)).n_rows:
        return math.inf, -math.inf
    ticks = ticks_of(time, table)
    return int(ticks.min()), int(ticks.max())


def moves_on(feature: Feature, features: FeatureTable) -> bool:
    """A log's IDs come and go, its times pass, and a part of a day has hours of its own."""
    schema = features.definitions.schema
    if not (log := schema.log):
        return False
    if feature == Feature(log.time, "hour"):
        days = np.ptp(ticks_of(schema.by_name[log.time], features.table)) / _TICKS_A_DAY
        return bool(days < 3 and abs(days - max(round(days), 1)) > 0.1)
    return feature in map(Feature, (log.time, *log.entities))


def comes_with_age(then: Numbers | Labels, change: Change, features: FeatureTable) -> bool:
    """Whether a longer log would explain the change, as it does higher all-time counts."""
    if change.kind == "missing":
        return bool(all_time(then.feature)) and change.found < change.expected
    if not (isinstance(then, Numbers) and grows(then.feature)):
        return False
    if then.feature.operator not in _ONLY_RISE:
        return True
    # A log that is half as old as the training log is compared too, and has lower counts.
    return bool(np.nanmedian(cast(Floats, features[then.feature])) >= then.quantile(0.5) / 2)


class Clusters:
    """The rows by entity. One stolen card raises many alerts, which are one piece of evidence."""

    def __init__(self, model: Model, features: FeatureTable) -> None:
        self._features, self._codes = features, []
        if model.past:
            events = Events(model.schema, model.target, [features.table])
            entities = (name for name in model.past[0].log.entities if name in model.columns)
            self._codes = [*map(events.codes, entities)]

    def design_effect(self, flagged: Bools) -> float:
        """How many times the share of flagged rows varies more than among independent rows."""
        residual, effect = flagged - flagged.mean(), 1.0
        for codes in self._codes if residual.any() else ():
            sums = np.bincount(codes[codes >= 0], residual[codes >= 0])
            squares = np.square(sums).sum() + np.square(residual[codes < 0]).sum()
            effect = max(effect, float(squares / np.square(residual).sum()))
        return min(effect, _MAX_DESIGN_EFFECT)

    def design_effect_on(self, then: Numbers | Labels) -> float:
        """That of a history feature, in which the rows of one entity have much the same past."""
        if not (self._features.definitions[then.feature].past and isinstance(then, Numbers)):
            return 1.0
        values = cast(Floats, self._features[then.feature])
        cuts = [then.quantile(share) for share in (0.5, 0.99)] if then.cuts else []
        return max(map(self.design_effect, [np.isnan(values), *(values > cut for cut in cuts)]))
