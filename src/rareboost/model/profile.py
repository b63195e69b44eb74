"""The distributions of the training rows, which drift is measured against."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rareboost.features.feature import Feature
from rareboost.runtime.frozen import Frozen
from rareboost.table.values import Floats


class Numbers(Frozen, frozen=True, tag="numbers"):
    """Some quantiles, and the share of the present values below each and up to each."""

    feature: Feature
    missing: float
    cuts: tuple[float, ...]
    below: tuple[float, ...]
    up_to: tuple[float, ...]

    def __post_init__(self) -> None:
        _check_lengths(self.cuts, self.below, self.up_to)

    def quantile(self, share: float) -> float:
        return self.cuts[min(int(np.searchsorted(self.up_to, share)), len(self.cuts) - 1)]


class Labels(Frozen, frozen=True, tag="labels"):
    """The frequent labels and their shares of the present values. The rest are not named."""

    feature: Feature
    missing: float
    labels: tuple[str, ...]
    shares: tuple[float, ...]

    def __post_init__(self) -> None:
        _check_lengths(self.labels, self.shares)


class Profile(Frozen, frozen=True):
    """Shares are weighted. `fires` and the next two run over the rules, then the overrides."""

    rows: int  # the effective sample size behind `columns`
    rare_share: float
    columns: tuple[Numbers | Labels, ...]
    scored_rows: int  # the effective sample size behind the fields below
    alerts: float  # the share of rows flagged
    overridden: float  # the share of rows that overrides add to the alerts, less those they remove
    fires: tuple[float, ...]  # the share of rows on which a rule fires
    precision: tuple[float, ...]  # the rare share of those rows
    pivotal: tuple[float, ...]  # of a rule's rows, the share whose alert it turns on (or off: < 0)
    formulas: tuple[Numbers | Labels, ...] = ()  # the few that matter most

    def __post_init__(self) -> None:
        _check_lengths(self.fires, self.precision, self.pivotal)


def _check_lengths(*lists: tuple[Any, ...]) -> None:
    if len(set(map(len, lists))) > 1:
        raise ValueError("the profile's lists differ in length")


def tie_ends(cuts: Iterable[float]) -> tuple[Floats, Floats]:
    """The range that counts as equal to each cut, so that float32 and float64 values agree."""
    points = np.fromiter(cuts, np.float64)
    return points - 1e-6 * np.abs(points), points + 1e-6 * np.abs(points)
