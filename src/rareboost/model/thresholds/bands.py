"""Several thresholds on one score, each for a goal of its own."""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from rareboost.errors import RareBoostError
from rareboost.measures import Measure, as_measure
from rareboost.model.calibration import Calibration
from rareboost.model.decisions import Band, Bands
from rareboost.model.thresholds.tuning import aim
from rareboost.model.training import TrainingInfo

Goals = Mapping[str, str | None]


def read_bands(goals: Goals) -> tuple[dict[str, Measure], str]:
    """Each band's measure, and the name for rows in none. That is a last band without a goal."""
    named = list(goals.items()) if isinstance(goals, Mapping) else []
    otherwise = named.pop()[0] if named and named[-1][1] is None else "none"
    names = [*(name for name, _ in named), otherwise]
    if (
        not named
        or not all(isinstance(name, str) and name for name in names)
        or not all(isinstance(goal, str) for _, goal in named)
        or len(set(names)) < len(names)
    ):
        raise RareBoostError(
            "Give the bands strictest first, each with its own name and a goal, and last the name "
            "for all other rows: decline=recall@precision=0.95, review=alerts=0.02, approve."
        )
    return {name: as_measure(str(goal)) for name, goal in named}, otherwise


def aim_bands(
    record: TrainingInfo, calibration: Calibration, goals: Goals
) -> tuple[Bands, TrainingInfo]:
    """A budget counts the band's own rows. Any other goal counts the bands above it too."""
    measures, otherwise = read_bands(goals)
    bands: list[Band] = []
    unmet, aimed = [], record
    for name, measure in measures.items():
        above = bands[-1].margin if bands else math.inf
        threshold, result = aim(record, calibration, measure, above)
        if result.unmet:
            unmet.append(f"Band {name!r}: {result.unmet}")
        if bands and threshold.margin >= bands[-1].margin:
            unmet.append(f"Band {name!r} is empty: the bands before it take all of its rows.")
            bands.append(replace(bands[-1], name=name, measure=measure.name))
        else:
            bands.append(Band(name, measure.name, threshold.margin, result.counts))
            aimed = result
    return Bands(tuple(bands), otherwise), replace(aimed, unmet=" ".join(unmet) or None)
