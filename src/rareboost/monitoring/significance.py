"""Whether two shares differ by more than chance."""

import math
from typing import Any

import numpy as np

_FALSE_ALARMS = 0.02  # the most for each family of tests; the bound is loose, so there are fewer


def surprise(expected: Any, base_rows: float, found: Any, rows: float) -> Any:
    """Half the G statistic of two shares. One this large has a chance below 2 exp(-surprise)."""
    pooled = (expected * base_rows + found * rows) / max(base_rows + rows, 1e-300)
    return base_rows * _divergence(expected, pooled) + rows * _divergence(found, pooled)


def _divergence(share: Any, other: Any) -> Any:
    p, q = (np.clip(x, 1e-12, 1 - 1e-12) for x in (share, other))
    return p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))


def beyond_chance(tests: int) -> float:
    """The surprise that the largest of this many tests rarely reaches (Bonferroni)."""
    return math.log(2 * max(tests, 1) / _FALSE_ALARMS)
