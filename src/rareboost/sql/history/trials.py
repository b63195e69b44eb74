"""The rows on which `--verify` tries a model of a log, with their history as Python computes it."""

from typing import cast

import numpy as np
import polars as pl

from rareboost.errors import RareBoostError, listing
from rareboost.features.history.events import ticks_of
from rareboost.features.history.joining import joined
from rareboost.features.history.statistics import MAX_TICKS, scale_of
from rareboost.model.data import ModelData
from rareboost.sql.history.period import period_since
from rareboost.table.schema import Column, Log
from rareboost.table.table import as_table

_SEEDS = 8  # rows, each of which is copied to every edge


def _time(model: ModelData) -> Column:
    return model.schema.by_name[cast(Log, model.schema.log).time]


def columns_read(model: ModelData, log: pl.DataFrame) -> list[str]:
    labels = (str(feature.log.label) for feature in model.past if feature.reads_labels)
    names = [*dict.fromkeys([_time(model).name, *model.columns, *labels])]
    if absent := [name for name in names if name not in log.columns]:
        raise RareBoostError(
            f"The query reads the column {listing(absent)}, which the table lacks. Add it. "
            "A label that is not yet known is an empty cell."
        )
    return names


def scored_events(model: ModelData, log: pl.DataFrame, since: object = None) -> pl.DataFrame:
    """The rows that the query returns, with the columns that hold their history."""
    table = as_table(log)
    if model.past:
        columns = joined(model.schema, model.target, model.past, table).columns
        log = log.with_columns(pl.Series(name, values) for name, values in columns.items())
    if since is None:
        return log
    return log.filter(ticks_of(_time(model), table) >= period_since(model, since).scored_from)


def edge_events(model: ModelData, log: pl.DataFrame) -> pl.DataFrame:
    """Copies of a few rows: at equal times, on both sides of each window's ends, and with gaps."""
    time, seeds = _time(model), log.gather_every(max(log.height // _SEEDS, 1)).head(_SEEDS)
    ticks = ticks_of(time, as_table(seeds))
    # Nothing may see a time far beyond those of the log.
    most = min(MAX_TICKS // 4, 10**16)
    ends = {end for f in model.past for end in (f.ages.near - 1, f.ages.far or 0) if end < most}
    ages = sorted({0, *ends, *(end + 1 for end in ends)})

    def later(rows: pl.DataFrame, age: int) -> pl.DataFrame:
        if time.kind != "date":
            return rows.with_columns(pl.Series(time.name, (ticks + age) / scale_of(time)))
        moments = pl.Series(time.name, (ticks + age).astype(np.dtype("datetime64[us]")))
        if time.time_zone:
            moments = moments.dt.replace_time_zone("UTC").dt.convert_time_zone(time.time_zone)
        return rows.with_columns(moments)

    others = (name for name in seeds.columns if name != time.name)
    gaps = (seeds.with_columns(seeds[name].clear(seeds.height)) for name in others)
    return pl.concat([*(later(seeds, age) for age in (0, *ages)), *(later(g, 1) for g in gaps)])
