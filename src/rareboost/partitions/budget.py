"""Parse the memory budget, and work out how many rows fit in it."""

import re
from numbers import Integral

from rareboost.errors import RareBoostError

DEFAULT = "1GB"
_MIN_BYTES = 100_000
# Bytes at a fit's peak: the frame, its numbers, their ranks, and each fold's bins and margins.
_PER_CELL, _PER_ROW = 36, 250
_PER_PARTITION_CELL = 128  # several partitions are decoded at once, beside the sample
_PER_ENTITY = 28  # the columns that cost as much as its 40 or so history features
_MIN_CELLS, _MAX_ROWS = 1 << 16, 1 << 18


def read_memory(size: str | int | None) -> int:
    """A size such as "2GB", "500MiB" or a number, in bytes."""
    text = DEFAULT if size is None else f"{size}B" if isinstance(size, Integral) else str(size)
    match = re.fullmatch(r"(\d+\.?\d*) ?(?:([KMGT])(I?)B?|B)", text.strip().upper())
    if match:
        power = " KMGT".index(match[2] or " ")
        n_bytes = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
        if n_bytes >= _MIN_BYTES:
            return n_bytes
    raise RareBoostError(
        f"The memory budget is {size!r}. Give a size of at least 100KB, such as 2GB or 500MB."
    )


def rows_to_fit(memory: int, columns: int, entities: int = 0) -> int:
    """The most rows that a learner can be given."""
    return max(1, memory // (_PER_CELL * (columns + _PER_ENTITY * entities) + _PER_ROW))


def partition_rows(memory: int, columns: int) -> int:
    """A power of two, so that partitions line up with Parquet's usual row groups."""
    rows = max(memory // _PER_PARTITION_CELL, _MIN_CELLS) // max(columns, 1)
    return min(1 << max(rows.bit_length() - 1, 0), _MAX_ROWS)
