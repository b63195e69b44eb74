"""A MinHash sketch of the rare training rows, to recognise them later in any order or subset.

Only the smallest hashes are kept. They are a random sample of the rows, and the same rule picks
the same rows from any other table.
"""

import math
import zlib
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from rareboost.errors import RareBoostError
from rareboost.runtime.frozen import Frozen
from rareboost.table.conform import conform
from rareboost.table.schema import Schema
from rareboost.table.table import Table
from rareboost.table.values import Categories, Dates

Hashes = NDArray[np.uint32]
_SKETCH_SIZE = 128


class Fingerprint(Frozen, frozen=True):
    hashes: tuple[int, ...]
    limit: int  # every training hash up to this one is kept
    twins: float  # the share of duplicates among the rare rows, so of matches by chance


def sample_hashes(fingerprint: Fingerprint | None, schema: Schema, rare_rows: Table) -> Hashes:
    """The hashes that can be compared. There are none if a training column is absent."""
    if fingerprint is not None:
        with suppress(RareBoostError):
            hashes = _row_hashes(schema, schema.align(rare_rows, (c.name for c in schema.usable)))
            return hashes[hashes <= fingerprint.limit]
    return np.empty(0, np.uint32)


def seen_share(fingerprint: Fingerprint | None, hashes: Hashes, same_size: bool) -> float | None:
    """About what share of some rare rows were training rows. None if that cannot be told.

    `same_size` says that there are as many rows as in training, and as many rare ones.
    """
    if fingerprint is None or not len(hashes):
        return 1.0 if same_size else None
    matches, by_chance = np.isin(hashes, fingerprint.hashes), fingerprint.twins
    if same_size and matches.all():
        return 1.0
    # New rows match too, about as often as the training rows matched one another.
    noise = math.sqrt(by_chance * (1 - by_chance) / len(np.unique(hashes)))
    if matches.mean() <= by_chance + max(3 * noise, 0.05) or matches.sum() < min(3, len(matches)):
        return None if matches.all() else 0.0
    return (float(matches.mean()) - by_chance) / (1 - by_chance)


def fingerprint_of(schema: Schema, rare_rows: Table) -> Fingerprint:
    distinct, counts = np.unique(_row_hashes(schema, rare_rows), return_counts=True)
    limit = int(distinct[_SKETCH_SIZE - 1]) if len(distinct) > _SKETCH_SIZE else 2**32 - 1
    duplicates = float(counts[counts > 1].sum() / counts.sum())
    return Fingerprint(tuple(distinct[:_SKETCH_SIZE].tolist()), limit, round(duplicates, 4))


def _row_hashes(schema: Schema, table: Table) -> Hashes:
    state = np.zeros(table.n_rows, np.uint64)
    for column in schema.usable:
        values = conform(column, table[column.name])
        if isinstance(values, Categories):
            keys = (column.key(label).encode(errors="replace") for label in values.labels)
            bits = values.lookup([zlib.crc32(key) for key in keys], 0)
        elif isinstance(values, Dates):
            bits = values.ticks.astype("datetime64[s]").astype(np.int64)
        else:  # single precision survives a trip through any file format
            single = np.nan_to_num(values.clip(-1e38, 1e38), nan=3e38).astype(np.float32)
            bits = (single + np.float32(0)).view(np.uint32)
        state = (state + bits.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(29)
    return ((state * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(32)).astype(np.uint32)
