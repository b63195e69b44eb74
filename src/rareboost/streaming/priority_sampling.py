"""Priority sampling (Duffield, Lund and Thorup): unbiased, bounded in size, and mergeable.

A row of interest a draws u in [0, 1) and is kept if its key u / a is under a limit t. Its chance is
then min(1, a * t), and it stands for 1 / chance rows. If too many are kept, the limit falls to the
first key that is turned away, and the estimates stay unbiased.
"""

import math

import numpy as np

from rareboost.table.values import Floats

_EVEN = 0.25  # the share of a sample that ignores the pilot, which bounds every row's weight


def interest_of(probability: Floats, mean: float, mean_root: float) -> Floats:
    """How much a common row is worth keeping, relative to the mean.

    Its gradient is its probability. The square root also favours the middle ranks, where a better
    model than the pilot finds its false alarms.
    """
    steered = probability / mean + np.sqrt(probability) / mean_root
    return _EVEN + (1 - _EVEN) / 2 * steered


def keys_of(interest: Floats, rng: np.random.Generator) -> Floats:
    """A row of no interest is never kept."""
    draws = rng.random(len(interest))
    keys = np.full(len(draws), math.inf)
    np.divide(draws, interest, out=keys, where=interest > 0)
    return keys


def limit_for(size: float, interest: Floats, stands_for: Floats) -> float:
    """The limit expected to keep `size` rows of a table that these rows stand for."""
    limit = size / float((stands_for * interest).sum())
    for _ in range(20):  # rows that are sure to be kept leave room for others
        limit *= size / float((stands_for * np.minimum(1, limit * interest)).sum())
    return limit


def lowered(limit: float, keys: Floats, most: int) -> float:
    """The limit under which at most `most` of these keys lie."""
    return min(limit, float(np.partition(keys, most)[most])) if len(keys) > most else limit


def importance(weight: Floats, interest: Floats, limit: float, total: float) -> Floats:
    """The kept rows' weights. Those that chance chose are scaled so that the total is exact."""
    chance = np.minimum(1, limit * interest)
    scaled, drawn = weight / chance, chance < 1
    rest = total - scaled[~drawn].sum()
    if drawn.any() and rest > 0:
        scaled[drawn] *= rest / scaled[drawn].sum()
    return scaled
