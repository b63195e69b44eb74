"""Inner folds: stratified, with no group on both sides and no training on the future."""

from typing import NamedTuple

import numpy as np

from rareboost.table.values import Flags, Floats, Rows

_MIN_VALIDATION = 2  # rows of each class that a fold should hold out


class Fold(NamedTuple):
    train: Rows
    validation: Rows


def make_folds(
    rare: Flags,
    count: int,
    rng: np.random.Generator,
    groups: Rows | None = None,
    times: Floats | None = None,
    gap: float = 0.0,
) -> list[Fold]:
    """`count` folds; fewer, or none, if the rare rows do not go round."""
    units = np.arange(len(rare)) if groups is None else groups
    supply = min(int(np.count_nonzero(np.bincount(units[side]))) for side in (rare, ~rare))
    count = min(count, supply, min(rare.sum(), (~rare).sum()) // _MIN_VALIDATION)
    if count < 2:
        return []
    if times is None:
        part = _deal(rare, units, count, rng)
        pairs = [(part != k, part == k) for k in range(count)]
    else:
        pairs = _forward(rare, times, count, gap)
        if groups is not None:
            half = _deal(rare, groups, 2, rng)
            pairs = [_apart(*pair, groups, half == k % 2) for k, pair in enumerate(pairs)]
    folds = [
        Fold(np.flatnonzero(train), np.flatnonzero(validation))
        for train, validation in pairs
        if validation.any() and 0 < rare[train].sum() < train.sum()
    ]
    held_rare = np.concatenate([rare[fold.validation] for fold in folds] or [rare[:0]])
    return folds if min(held_rare.sum(), (~held_rare).sum()) >= _MIN_VALIDATION else []


def _deal(rare: Flags, units: Rows, count: int, rng: np.random.Generator) -> Rows:
    """Deal the units like cards, back and forth, those with the most rare rows first."""
    size, rare_rows = np.bincount(units), np.bincount(units, rare)
    order = rng.permutation(len(size))
    order = order[np.lexsort((-size[order], -rare_rows[order]))]
    turn = np.arange(len(order)) % (2 * count)
    part = np.empty(len(order), np.int64)
    part[order] = np.minimum(turn, 2 * count - 1 - turn)
    return part[units]


def _forward(rare: Flags, times: Floats, count: int, gap: float) -> list[tuple[Flags, Flags]]:
    """Hold out periods of the later rare rows. The first trains on a third of them, at least."""
    starts = np.unique(
        np.quantile(times[rare], np.linspace(1 / 3, 1, count + 1)[:-1], method="higher")
    )
    stops = [*starts[1:], np.inf]
    return [
        (times < start - gap, (times >= start) & (times < stop))
        for start, stop in zip(starts, stops, strict=True)
    ]


def _apart(train: Flags, validation: Flags, groups: Rows, may_hold: Flags) -> tuple[Flags, Flags]:
    """A group on both sides of a period gives up its earlier rows or its later ones."""
    validation = validation & (may_hold | ~np.isin(groups, groups[train]))
    return train & ~np.isin(groups, groups[validation]), validation
