"""Join rows to their history: count shared rows once, and say if the past is too short."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rareboost.errors import RareBoostError, listing, suggestion
from rareboost.features.history.batch import history_columns
from rareboost.features.history.events import UNKNOWN, Events, dense, ticks_of
from rareboost.features.history.statistics import History, scale_of
from rareboost.runtime.text import counted
from rareboost.runtime.threads import Map, serial_map
from rareboost.table.schema import Log, Schema
from rareboost.table.spans import rough_span
from rareboost.table.table import Table
from rareboost.table.target import Target
from rareboost.table.values import Floats, Ints

_ENOUGH = 0.9  # of the look-back; a log that was cut to it starts a little later
_GIVE = "Give the earlier rows with history= (--history)."


class Extent(NamedTuple):
    """When some rows happened, in ticks."""

    first: int
    last: int
    longest_pause: int

    @staticmethod
    def of(ticks: Ints) -> "Extent | None":
        if not len(ticks):
            return None
        ordered = np.sort(ticks) if (ticks[1:] < ticks[:-1]).any() else ticks
        return Extent(int(ordered[0]), int(ordered[-1]), int(np.diff(ordered).max(initial=0)))


class Joined(NamedTuple):
    columns: dict[str, Floats]
    shared: int  # the rows that were in both tables
    rows: Extent | None
    history: Extent | None


def needed_columns(features: Sequence[History]) -> list[str]:
    """All but the labels."""
    return [*dict.fromkeys(c.name for f in features for c in (f.time, *f.inputs))]


def require_columns(features: Sequence[History], names: Sequence[str], of_history: bool) -> None:
    needed, what = needed_columns(features), "history" if of_history else "table"
    if absent := [name for name in needed if name not in names]:
        hint = suggestion(absent[0], [name for name in names if name not in needed])
        raise RareBoostError(
            f"The model needs the column {listing(absent)}, which the {what} lacks. "
            + (hint if hint.startswith("Did") else "Add it.")
        )
    label = features[0].log.label
    if of_history and label not in names and any(f.reads_labels for f in features):
        raise RareBoostError(
            f"The model reads earlier labels, but the history has no column {label!r}. Add it, "
            "with empty cells for the labels that are not yet known."
        )


def joined(
    schema: Schema,
    target: Target,
    features: Sequence[History],
    table: Table,
    history: Table | None = None,
    rows: Ints | None = None,
    each: Map = serial_map,
) -> Joined:
    """The features of the table's rows, or of those at the ascending positions `rows`."""
    if history is not None:
        try:
            ticks_of(features[0].time, history)
        except RareBoostError as error:
            raise RareBoostError(f"In the history: {error}") from None
    events = Events(schema, target, [table] if history is None else [history, table])
    n = len(events.ticks) - table.n_rows
    past, own = Extent.of(events.ticks[:n]), Extent.of(events.ticks[n:])
    copies, sources = np.empty((2, 0), np.int64), None
    if history is not None and past and own and own.first <= past.last and past.first <= own.last:
        overlap = max(past.first, own.first), min(past.last, own.last)
        copies = _shared_rows(events, history, table, *overlap)
    if copies.size:
        sources = np.delete(np.arange(len(events.ticks)), copies[0])
        if any(feature.reads_labels for feature in features):
            old, new = events.outcomes[copies]
            events.outcomes[copies[1]] = np.where(new == UNKNOWN, old, new)
    rows = n + (np.arange(table.n_rows) if rows is None else rows)
    return Joined(
        history_columns(events, features, rows, sources, each), copies.shape[1], own, past
    )


def _shared_rows(events: Events, history: Table, table: Table, first: int, last: int) -> Ints:
    """The positions, in the history and in the table, of rows that agree in every column."""
    rows = np.flatnonzero((events.ticks >= first) & (events.ticks <= last))
    in_table = rows >= history.n_rows
    if in_table.all() or not in_table.any():
        return np.empty((2, 0), np.int64)
    parts = [history.take(rows[~in_table]), table.take(rows[in_table] - history.n_rows)]
    both, identity = Events(events.schema, events.target, parts), np.zeros(len(rows), np.int64)
    for name in events.schema.by_name:
        if name in history.names and name in table.names:
            identity = dense(identity * np.int64(len(rows) + 1) + both.codes(name) + 1)
    # Equal rows within one table are different events, so the kth is matched with the kth.
    numbered = [_with_occurrence(identity[side]) for side in (~in_table, in_table)]
    _, old, new = np.intersect1d(numbered[0], numbered[1], True, return_indices=True)
    if first == last and len(new) < min(map(len, numbered)):
        return np.empty((2, 0), np.int64)  # a log that was cut between rows of equal time
    return np.array([rows[~in_table][old], rows[in_table][new]])


def _with_occurrence(identity: Ints) -> Ints:
    order, numbered = identity.argsort(kind="stable"), identity.astype(np.int64) << 32
    numbered[order] += np.arange(len(order)) - identity[order].searchsorted(identity[order])
    return numbered


def look_back(features: Sequence[History]) -> int | None:
    """In ticks. None for all time."""
    reaches = [feature.ages.far for feature in features]
    return None if None in reaches else max(filter(None, reaches))


def look_back_text(features: Sequence[History]) -> str:
    reach = look_back(features)
    return "to the start of the log" if reach is None else _span(reach, features[0])


def _span(ticks: int, feature: History) -> str:
    return rough_span(ticks / scale_of(feature.time), feature.time.kind == "date")


def shortfalls(
    features: Sequence[History], rows: Extent | None, history: Extent | None, labelled: bool
) -> Iterator[str]:
    """Warnings that rows will be scored with less of a past than they have.

    `labelled` says whether the rows have a column of labels.
    """
    if rows is None:
        return
    log: Log = features[0].log
    # All time means back to the start of the training log, or for as long as that ran.
    needed = max(feature.ages.far or log.last - log.first for feature in features)
    needed = min(needed, rows.first - log.first) if rows.first >= log.first else needed
    opening = f"The model looks back {look_back_text(features)}, but"
    given = max(rows.first - history.first, 0) if history else 0
    if given < _ENOUGH * needed:
        found = f"the history starts only {_span(given, features[0])} before the first row"
        yield (
            f"{opening} {found if given else 'it was given nothing from before these rows'}. "
            f"Their entities look newer than they may be. {_GIVE}"
        )
    elif history and (hole := rows.first - history.last) > 2 * history.longest_pause > 0:
        yield (
            f"The history ends {_span(hole, features[0])} before the first row. If there were rows "
            "in between, add them to it."
        )
    delays = [feature.ages.near for feature in features if feature.reads_labels]
    if delays and not labelled and rows.last - rows.first >= delays[0]:
        yield (
            f"The model reads earlier labels, and these rows span long enough for their own to "
            f"count. They have no column {log.label!r}, so those are taken as not yet known."
        )


def shared_note(count: int) -> str:
    return f"The history also holds {counted(count, 'row')} of the table. Each counts once."
