"""Decide whether a table is within the memory budget, and read it whole or leave it in parts."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple

import polars as pl

from rareboost.partitions.budget import read_memory, rows_to_fit
from rareboost.partitions.frames import as_parts
from rareboost.partitions.lazy import is_lazy
from rareboost.partitions.parts import Parts
from rareboost.streaming.roles import ATTACHED, attach_roles
from rareboost.table.table import Table, as_table
from rareboost.table.values import is_from


class GivenRoles(NamedTuple):
    """Each is None, a column's name, or a value for each row."""

    target: Any = None
    weight: Any = None
    group: Any = None
    time: Any = None


class HeldTable(NamedTuple):
    """Rows that are in memory."""

    table: Table
    roles: GivenRoles


class LargeTable(NamedTuple):
    """A table of over `capacity` rows. Its roles are all names of columns."""

    parts: Parts
    roles: GivenRoles
    capacity: int

    def columns(self, features: Iterable[str] | None) -> list[str] | None:
        """Those for a pass to read: these and the roles'. None stands for all."""
        return None if features is None else [*features, *filter(None, self.roles)]


def within_budget(X: Any, roles: GivenRoles, memory: str | int | None) -> HeldTable | LargeTable:
    """As in `fit`, a table that is already in memory has no budget unless one is given."""
    budget = read_memory(memory)
    if not is_lazy(X):
        table = as_table(X)
        if memory is None or table.n_rows <= rows_to_fit(budget, len(table.names)):
            return HeldTable(table, roles)
    elif not all(map(_can_stream, roles)):
        parts = as_parts(X, budget)
        if memory is None or not _is_over(parts, rows_to_fit(budget, len(parts.names))):
            return HeldTable(parts.table(parts.collect()), roles)
    parts, names = attach_roles(X, roles, budget)
    capacity, named = rows_to_fit(budget, len(parts.names)), GivenRoles(*names)
    if _is_over(parts, capacity):
        return LargeTable(parts, named, capacity)
    return held(parts, parts.collect(), named)


def held(parts: Parts, frame: pl.DataFrame, roles: GivenRoles) -> HeldTable:
    """Some rows of the parts, with the roles that were attached as columns taken off again."""
    attached = [name for name in roles if name and name.startswith(ATTACHED)]
    given = (frame.get_column(name).alias("") if name in attached else name for name in roles)
    return HeldTable(parts.table(frame).without(attached), GivenRoles(*given))


def _can_stream(role: Any) -> bool:
    return isinstance(role, str | None) or is_from("dask.dataframe", "Series", role)


def _is_over(parts: Parts, capacity: int) -> bool:
    if parts.rows is not None:
        return parts.rows > capacity
    return any(rows > capacity for rows in accumulate(parts.map(_height, ())))


def _height(frame: pl.DataFrame, position: int) -> int:
    return frame.height
