"""Run a model's query in an engine, and count the rows on which Python disagrees."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rareboost.errors import RareBoostError
from rareboost.model.data import ModelData, compared, decide, features_for
from rareboost.model.reasons import explain
from rareboost.sql.edge_cases import edge_rows
from rareboost.sql.engines import TABLE, Engine, Rows, engine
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
    advice: str = ""  # what to do if rows differ


def _expected(model: ModelData, frame: pl.DataFrame, reasons: int) -> list[Any]:
    # The made-up rows are odd on purpose, so their mismatches get no warning.
    features = features_for(model, compared(model, as_table(frame))[0])
    decided = decide(model, features, model.scorer.margin(features))
    columns: list[Any] = [decided.margin, decided.probability, decided.alert]
    columns += [] if decided.band is None else [decided.band]
    columns += [] if decided.value is None else [model.decision.score(decided)]
    if reasons:
        columns += list(explain(model, features, reasons, None).names.T)
    return columns


def _scored(model: ModelData, frame: pl.DataFrame, run: Engine, query: str) -> Rows:
    """The engine's rows, in the frame's order."""
    taken = {name.lower() for name in model.columns}
    number = next(name for i in count() if (name := f"row_{i}") not in taken)
    rows = frame.select(pl.int_range(pl.len()).alias(number), *map(frame.get_column, model.columns))
    return run(rows, f"{query} ORDER BY {number}")


def _compare(
    model: ModelData, frame: pl.DataFrame, result: Rows, reasons: int, total: Agreement
) -> None:
    """Add a frame's rows to the total."""
    names = added_columns(model, reasons, "")
    differs = np.zeros(frame.height, bool)
    for i, (name, ours) in enumerate(zip(names, _expected(model, frame, reasons), strict=True)):
        theirs = np.array([row[i] for row in result], float if ours.dtype == float else object)
        if ours.dtype == float and (name != "margin" or not model.scorer.exact):
            wrong = ~np.isclose(theirs, ours, TOLERANCE * (name == "expected_loss"), TOLERANCE)
        else:
            wrong = theirs != ours
        if wrong.any() and not total.example:
            row = int(wrong.argmax())
            cells = {column: frame[column][row] for column in model.columns}
            total.example = (
                f"In row {total.rows + row + 1:,}, {name} is {ours.tolist()[row]!r} in Python "
                f"and {result[row][i]!r} in SQL: {cells}"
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
    file: Path | None = None,
) -> tuple[Agreement, Agreement]:
    """The agreement on the frames' rows, and on rows made up to sit on every edge.

    If the frames come from a `file` that the engine can read, it loads and types that itself.
    """
    added = ", ".join(added_columns(model, reasons, _PREFIX))
    query = f"SELECT {added} FROM ({to_sql(model, TABLE, dialect, reasons, _PREFIX)}) AS scored"
    given, made_up = Agreement(), Agreement()
    frames = iter(frames)
    frames = chain(list(islice(frames, 1)), frames)  # a bad file is refused in Python's words
    with engine(dialect, server) as run:

        def compare(frame: pl.DataFrame, total: Agreement) -> None:
            frame = run.storable(frame)
            _compare(model, frame, _scored(model, frame, run, query), reasons, total)

        compare(edge_rows(model), made_up)
        if file is None or not run.reads(file):
            for frame in frames:
                compare(frame, given)
            return given, made_up
        given.advice = run.advice = (
            f"\n{run.title} loaded the file with its own reader. If that misread it, load the rows "
            "that read_table(path, schema=model.schema) gives instead, saved as Parquet."
        )
        theirs, n_ours, n_theirs = run.on_file(file, query), 0, 0
        for frame in frames:
            result = list(islice(theirs, frame.height))
            n_ours, n_theirs = n_ours + frame.height, n_theirs + len(result)
            if n_ours == n_theirs:
                _compare(model, frame, result, reasons, given)
        if (n_theirs := n_theirs + sum(1 for _ in theirs)) != n_ours:
            raise RareBoostError(
                f"{run.title} finds {n_theirs:,} rows, and rareboost {n_ours:,}.{given.advice}"
            )
    return given, made_up
