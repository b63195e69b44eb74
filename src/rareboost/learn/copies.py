"""Find rows that are copies of one another, so that no split puts them on both sides.

Rows that are equal by nature are not copies. New rows repeat them too, so a model may learn them.
"""

import numpy as np
from numpy.typing import NDArray

from rareboost.features.feature import FeatureValues
from rareboost.features.feature_set import FeatureTable
from rareboost.table.values import Bools, Categories, Ints

_FEW_DISTINCT, _MANY_REPEATS = 500, 20  # together they mark a table of a few kinds of row
_MAX_CLASS_SHARE = 0.1  # above it, equal rows are a kind of row that every fold must see
_MIN_EXCESS = 10  # copies are this many times as frequent as chance would make them


def find_copies(features: FeatureTable, rare: Bools) -> Ints | None:
    """An ID for each row, which its copies share. None if no row has a copy."""
    if (hashes := _hashes(features)) is None:
        return None
    _, first, ids, size = np.unique(hashes, True, True, True)
    if len(size) <= min(_FEW_DISTINCT, len(rare) / _MANY_REPEATS):
        return None
    one_label = np.bincount(ids, rare) == size * rare[first]
    class_rows = np.where(rare[first], rare.sum(), (~rare).sum())
    small = size <= np.maximum(_MAX_CLASS_SHARE * class_rows, 10)
    copied = (size > 1) & one_label & small
    copied[copied] = _beyond_chance(features, first[copied], size[copied])
    if not copied.any():
        return None
    return np.unique(np.where(copied[ids], first[ids], np.arange(len(ids))), return_inverse=True)[1]


def _keys(values: FeatureValues) -> NDArray[np.uint64]:
    """Integers that are equal where the values are. All missing values are equal."""
    if isinstance(values, Categories):
        return values.codes.astype(np.uint64)
    return np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)


def _hashes(features: FeatureTable) -> NDArray[np.uint64] | None:
    """None as soon as all rows are seen to differ, which one precise column often shows."""
    hashes = np.zeros(features.n_rows, np.uint64)
    for count, feature in enumerate(features.definitions, 1):
        hashes += _keys(features[feature])
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
        if count.bit_count() == 1 and np.diff(np.sort(hashes)).all():
            return None
    return hashes


def _beyond_chance(features: FeatureTable, rows: Ints, size: Ints) -> Bools:
    """Whether each row occurs `size` times far more often than independent columns would let it."""
    n = features.n_rows
    expected = np.full(len(rows), float(n))
    for feature in features.definitions:
        if (_MIN_EXCESS * expected < size).all():
            break
        keys = _keys(features[feature])
        distinct, counts = np.unique(keys, return_counts=True)
        # In a column of measurements, a value says nothing by recurring in the copies themselves.
        own = size if len(distinct) > n / 4 else 0
        expected *= (counts[distinct.searchsorted(keys[rows])] - own) / n
    return np.asarray(_MIN_EXCESS * expected < size)
