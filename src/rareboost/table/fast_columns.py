"""Read a large column for scoring without converting all of it: as stored, or by hashing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rareboost.runtime.jit import kernel
from rareboost.table.values import Ints, is_from

_MAX_LABELS = 1 << 12
_SLOTS = 4 * _MAX_LABELS


def stored_numbers(stored: Any) -> NDArray[Any] | None:
    """The column in its own width, if it holds plain numbers."""
    if is_from("polars", "Series", stored):
        if stored.dtype.is_float() and stored.has_nulls():
            stored = stored.fill_null(np.nan)  # faster than leaving it to `to_numpy`
        if stored.dtype.is_float() or stored.dtype.is_integer():
            stored = stored.to_numpy()
    elif is_from("pandas", "Series", stored) and isinstance(stored.dtype, np.dtype):
        stored = stored.to_numpy()
    return stored if type(stored) is np.ndarray and stored.dtype.kind in "fiu" else None


def factorize_text(stored: Any) -> tuple[list[str | None], NDArray[np.int32]] | None:
    """A long Polars text column's distinct cells, if they are few, and each row's position there.

    Cells are told apart by their hashes, which collide once in 10**19 pairs. That is three to
    five times as fast as casting to one of Polars's categorical types.
    """
    if not (is_from("polars", "Series", stored) and len(stored) > _MAX_LABELS):
        return None
    import polars as pl

    if stored.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    codes = np.empty(len(stored), np.int32)
    first_rows = _factorize(stored.hash().to_numpy(), codes)
    return (stored.gather(first_rows).to_list(), codes) if len(first_rows) < _MAX_LABELS else None


@kernel
def _factorize(hashes: NDArray[np.uint64], codes: NDArray[np.int32]) -> Ints:
    """Number the hashes into `codes`, and return each one's first row. Stops at the limit."""
    code_at, last = np.full(_SLOTS, -1, np.int32), np.uint64(_SLOTS - 1)
    known, first_rows = np.empty(_MAX_LABELS, np.uint64), np.empty(_MAX_LABELS, np.int64)
    count = 0
    for row in range(len(hashes)):
        slot = hashes[row] & last
        while code_at[slot] >= 0 and known[np.uint32(code_at[slot])] != hashes[row]:
            slot = (slot + np.uint64(1)) & last
        if code_at[slot] < 0:
            code_at[slot], known[count], first_rows[count] = count, hashes[row], row
            count += 1
            if count == _MAX_LABELS:
                break
        codes[row] = code_at[slot]
    return first_rows[:count]
