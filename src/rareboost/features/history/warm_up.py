"""How a log's age shows in its history features: in an empty start, and in totals that grow."""

from collections.abc import Sequence

from rareboost.features.feature import Feature
from rareboost.features.history.joining import look_back
from rareboost.features.history.statistics import History


def warm_up(features: Sequence[History]) -> int:
    """The ticks after a log's start in which rows lack part of their past.

    It is at most half of the training log, so that the other half can stand for later rows.
    """
    log, reach = features[0].log, look_back(features)
    half = (log.last - log.first) // 2
    return half if reach is None else min(reach, half)


def all_time(feature: Feature) -> list[Feature]:
    """The statistics in it that have no window. They are missing less often as a log ages."""
    return [part for part in feature.parts() if part.over and part.over.window is None]


def grows(feature: Feature) -> bool:
    """Whether its values move as a log ages, as an all-time count does, and a mean does not."""
    return any(part.operator != "mean" for part in all_time(feature))
