"""How many rows a day brings, for budgets of alerts a day."""

from typing import cast

import numpy as np

from rareboost.learn.inputs import Inputs
from rareboost.model.thresholds.daily import volume_settings
from rareboost.table.conform import as_times
from rareboost.table.values import Dates, Floats


def dated_times(inputs: Inputs) -> Floats | None:
    return inputs.times if inputs.dated else None


def volume_of(inputs: Inputs) -> dict[str, float]:
    """Settings for the model, or none without dates. A log's unlabelled rows raise alerts too."""
    if (times := dated_times(inputs)) is None:
        return {}
    log, every = inputs.log, None
    if log and log.table and log.table.n_rows > len(times) and not inputs.source:
        every = cast(Dates, as_times(log.table.raw(log.time))).ticks.astype(np.int64) / 1e6
    return volume_settings(times, inputs.weight, every)
