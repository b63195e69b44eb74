"""Recognise a table whose rows have yet to be read, without importing Polars or Dask."""

from collections.abc import Sequence
from typing import Any

from rareboost.table.values import is_from

_LAZY = (
    ("polars", "LazyFrame"),
    ("dask.dataframe", "DataFrame"),
    ("rareboost.partitions.parts", "Parts"),
)


def is_lazy(data: Any) -> bool:
    return any(is_from(module, kind, data) for module, kind in _LAZY)


def in_memory(data: Any, columns: Sequence[str] | None = None) -> Any:
    """The table itself or, if it is lazy, these columns of it."""
    if not is_lazy(data):
        return data
    from rareboost.partitions.frames import as_parts

    return as_parts(data).collect(columns)
