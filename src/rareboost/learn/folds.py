"""Cross-validation folds: stratified, with no group on both sides and no training on the future."""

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
) -> list[Fold]:
    """`count` folds; fewer, or none, if there are too few rare rows."""
    units = np.arange(len(rare)) if groups is None else groups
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
