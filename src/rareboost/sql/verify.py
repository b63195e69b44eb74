"""Run a model's query in an engine, and count the rows on which Python disagrees."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from rareboost.model.data import ModelData, decide, features_for
from rareboost.model.reasons import explain
from rareboost.sql.edge_cases import edge_rows
from rareboost.sql.engines import TABLE, Engine, engine
from rareboost.sql.query import added_columns, to_sql
from rareboost.table.table import as_table

TOLERANCE = 1e-9  # for whatever passes through EXP
_PREFIX = "rareboost_"


@dataclass
class Agreement:
    """The rows tried, those that differ in any way, and how many differ in each column."""

    rows: int = 0
    differing: int = 0
    by_column: Counter[str] = field(default_factory=Counter)
    example: str = ""


def _expected(model: ModelData, frame: pl.DataFrame, reasons: int) -> list[Any]:
    features = features_for(model, as_table(frame))
    decided = decide(model, features, model.scorer.margin(features))
    columns: list[Any] = [decided.margin, decided.probability, decided.alert]
    columns += [] if decided.band is None else [decided.band]
    columns += [] if decided.value is None else [model.decision.score(decided)]
    if reasons:
        columns += list(explain(model, features, reasons, None).names.T)
    return columns


def _compare(
    model: ModelData, frame: pl.DataFrame, run: Engine, query: str, reasons: int, total: Agreement
) -> None:
    """Add a frame's rows to the total."""
    names = added_columns(model, reasons, "")
    taken = {name.lower() for name in model.columns}
    number = next(name for i in count() if (name := f"row_{i}") not in taken)
    rows = frame.select(pl.int_range(pl.len()).alias(number), *map(frame.get_column, model.columns))
    added = ", ".join(_PREFIX + name for name in names)
    result = run(rows, f"SELECT {added} FROM ({query}) AS scored ORDER BY {number}")
    differs = np.zeros(frame.height, bool)
    for i, (name, ours) in enumerate(zip(names, _expected(model, frame, reasons), strict=True)):
        theirs = np.array([row[i] for row in result], float if ours.dtype == float else object)
        if ours.dtype == float and (name != "margin" or not model.scorer.exact):
            wrong = ~np.isclose(theirs, ours, TOLERANCE * (name == "expected_loss"), TOLERANCE)
        else:
            wrong = theirs != ours
        if wrong.any() and not total.example:
            row = int(wrong.argmax())
            total.example = (
                f"In row {total.rows + row + 1:,}, {name} is {ours.tolist()[row]!r} in Python "
                f"and {result[row][i]!r} in SQL: {rows.drop(number).row(row, named=True)}"
            )
        total.by_column[name] += int(wrong.sum())
        differs |= wrong
    total.rows += frame.height
    total.differing += int(differs.sum())


def verify(
    model: ModelData,
    frames: Iterable[pl.DataFrame],
    dialect: str,
    reasons: int = 0,
    server: str | None = None,
) -> tuple[Agreement, Agreement]:
    """The agreement on the frames' rows, and on rows made up to sit on every edge."""
    query = to_sql(model, TABLE, dialect, reasons, _PREFIX)
    given, made_up = Agreement(), Agreement()
    with engine(dialect, server) as run:
        _compare(model, edge_rows(model), run, query, reasons, made_up)
        for frame in frames:
            _compare(model, frame, run, query, reasons, given)
    return given, made_up
