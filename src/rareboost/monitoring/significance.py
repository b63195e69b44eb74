"""The likelihood-ratio test (G-test) of whether two shares differ."""

import math
from typing import Any, NamedTuple

import numpy as np

_FAMILY_ERROR_RATE = 0.02  # the bound is loose, so the true rate is lower


def log_likelihood_ratio(expected: Any, train_rows: float, observed: Any, rows: float) -> Any:
    """Half the G statistic. Its p-value is below 2 exp(-ratio)."""
    pooled = (expected * train_rows + observed * rows) / max(train_rows + rows, 1e-300)
    return train_rows * _kl_divergence(expected, pooled) + rows * _kl_divergence(observed, pooled)


def _kl_divergence(share: Any, other: Any) -> Any:
    p, q = (np.clip(x, 1e-12, 1 - 1e-12) for x in (share, other))
    return p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))


class GTest(NamedTuple):
    train_rows: float  # on which the expected shares were measured
    n_tests: int  # for the Bonferroni correction
    design_effect: float = 1.0  # how many rows count as one, where they are not independent

    def rejects(self, expected: Any, observed: Any, rows: float, extra: float = 0) -> Any:
        critical = math.log(2 * max(self.n_tests, 1) / _FAMILY_ERROR_RATE) + extra
        ratio = log_likelihood_ratio(expected, self.train_rows, observed, rows)
        return ratio > critical * self.design_effect
