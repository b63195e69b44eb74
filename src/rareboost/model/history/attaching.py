"""Add to some rows the columns that a model's history features read."""

from collections.abc import Sequence
from typing import Any

from rareboost.errors import RareBoostError, warn
from rareboost.features.history.joining import joined, require_columns, shared_note, shortfalls
from rareboost.features.history.statistics import History
from rareboost.model.data import ModelData
from rareboost.partitions.lazy import in_memory
from rareboost.runtime.threads import thread_map
from rareboost.table.table import as_table


def with_history(
    model: ModelData,
    X: Any,
    history: Any,
    threads: int = 1,
    features: Sequence[History] | None = None,
) -> Any:
    """The rows, ready to be scored one by one. `features` are by default the model's own."""
    features = model.past if features is None else features
    if history is not None and not model.schema.log:
        raise RareBoostError(
            "The model was fitted without entities, so it reads no history. Leave that out."
        )
    if not features:
        return X
    table = as_table(in_memory(X))
    if not (features := [feature for feature in features if feature.name not in table.names]):
        return table
    past = None if is_empty(history) else as_table(in_memory(history))
    require_columns(features, table.names, of_history=False)
    if past is not None:
        require_columns(features, past.names, of_history=True)
    with thread_map(threads if table.n_rows > 20_000 else 1) as each:
        found = joined(model.schema, model.target, features, table, past, each=each)
    if found.shared:
        warn(shared_note(found.shared))
    labelled = features[0].log.label in table.names
    for note in shortfalls(features, found.rows, found.history, labelled):
        warn(note)
    return table.with_columns(found.columns)


def is_empty(history: Any) -> bool:
    return history is None or (isinstance(history, list | tuple) and not history)
