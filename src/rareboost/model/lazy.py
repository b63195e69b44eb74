"""Score a table that has yet to be read, one part at a time."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rareboost.model.decisions import Decided
from rareboost.runtime.threads import thread_count
from rareboost.table.values import is_from

if TYPE_CHECKING:
    from rareboost.trained_model import Model

_LAZY = (
    ("polars", "LazyFrame"),
    ("dask.dataframe", "DataFrame"),
    ("rareboost.partitions.parts", "Parts"),
)


def is_lazy(data: Any) -> bool:
    """Whether the rows have yet to be read. Asking imports neither Polars nor Dask."""
    return any(is_from(module, kind, data) for module, kind in _LAZY)


def decide_lazily(model: "Model", data: Any, n_jobs: int | None) -> Decided:
    from rareboost.partitions.frames import as_parts

    parts = as_parts(data, threads=thread_count(n_jobs))
    columns = model.columns if model.schema.named else None
    fields = zip(*parts.map(partial(_decide, model), columns), strict=True)
    joined: list[Any] = [None if field[0] is None else np.concatenate(field) for field in fields]
    return Decided(*joined)


def collected(data: Any, columns: Sequence[str] | None = None) -> Any:
    """Those columns of a lazy table, in memory."""
    from rareboost.partitions.frames import as_parts

    return as_parts(data).collect(columns)


def _decide(model: "Model", frame: Any, position: int) -> Decided:
    return model.decide(frame, n_jobs=1)
