"""Stratified folds, with no group or copied row on both sides and no training on the future."""

from typing import NamedTuple

import numpy as np

from rareboost.table.values import Bools, Floats, Ints

_MIN_VALIDATION = 2  # rows of each class that a fold should hold out
_Masks = tuple[Bools, Bools]  # train, validation


class Fold(NamedTuple):
    train: Ints
    validation: Ints


def make_folds(
    rare: Bools,
    count: int,
    rng: np.random.Generator,
    groups: Ints | None = None,
    times: Floats | None = None,
    gap: float = 0.0,
    copies: Ints | None = None,
) -> list[Fold]:
    """`count` folds; fewer, or none, if there are too few rare rows.

    `copies` holds the IDs that `find_copies` gave these rows, which may be part of a table.
    """
    units = np.arange(len(rare)) if groups is None else groups
    copies = None if copies is None else np.unique(copies, return_inverse=True)[1]
    if copies is not None and times is not None:
        times = _shared_times(times, copies, rng)
    elif copies is not None:
        units = copies if groups is None else _joined(groups, copies, count)
    n_units = min(int(np.count_nonzero(np.bincount(units[side]))) for side in (rare, ~rare))
    count = min(count, n_units, min(rare.sum(), (~rare).sum()) // _MIN_VALIDATION)
    if count < 2:
        return []
    if times is None:
        fold = _assign_folds(rare, units, count, rng)
        pairs = [(fold != k, fold == k) for k in range(count)]
    else:
        pairs = _time_folds(rare, times, count, gap)
        if groups is not None:
            half = _assign_folds(rare, groups, 2, rng)
            pairs = [_separate_groups(*pair, groups, half == k % 2) for k, pair in enumerate(pairs)]
    folds = [
        Fold(np.flatnonzero(train), np.flatnonzero(validation))
        for train, validation in pairs
        if validation.any() and 0 < rare[train].sum() < train.sum()
    ]
    oof_rare = np.concatenate([rare[fold.validation] for fold in folds] or [rare[:0]])
    return folds if min(oof_rare.sum(), (~oof_rare).sum()) >= _MIN_VALIDATION else []


def _shared_times(times: Floats, copies: Ints, rng: np.random.Generator) -> Floats:
    """Copies take the time of one of them. Always the earliest would crowd them at the start."""
    order = rng.permutation(len(times))
    chosen = order[np.unique(copies[order], return_index=True)[1]]
    return times[chosen[copies]]


def _joined(groups: Ints, copies: Ints, count: int) -> Ints:
    """The groups, merged where they share a copied row, unless that would overfill a fold."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and seldom needed

    n = len(groups)
    links = coo_array((np.ones(n, bool), (groups, n + copies)), shape=(2 * n, 2 * n))
    merged = csgraph.connected_components(links, directed=False)[1][groups].astype(np.int64)
    largest = max(n / count, 2 * np.bincount(groups).max())
    return np.asarray(merged if np.bincount(merged).max() <= largest else groups)


def _assign_folds(rare: Bools, units: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Assign the units to folds in a snake order, those with the most rare rows first."""
    size, rare_rows = np.bincount(units), np.bincount(units, rare)
    order = rng.permutation(len(size))
    order = order[np.lexsort((-size[order], -rare_rows[order]))]
    turn = np.arange(len(order)) % (2 * count)
    fold = np.empty(len(order), np.int64)
    fold[order] = np.minimum(turn, 2 * count - 1 - turn)
    return fold[units]


def _time_folds(rare: Bools, times: Floats, count: int, gap: float) -> list[_Masks]:
    """Expanding-window folds. The first trains on at least a third of the rare rows."""
    levels = np.linspace(1 / 3, 1, count + 1)[:-1]
    starts = np.unique(np.quantile(times[rare], levels, method="higher"))
    stops = [*starts[1:], np.inf]
    return [
        (times < start - gap, (times >= start) & (times < stop))
        for start, stop in zip(starts, stops, strict=True)
    ]


def _separate_groups(train: Bools, validation: Bools, groups: Ints, may_validate: Bools) -> _Masks:
    """Drop a group that is on both sides of a split from the train or the validation rows."""
    validation = validation & (may_validate | ~np.isin(groups, groups[train]))
    return train & ~np.isin(groups, groups[validation]), validation
