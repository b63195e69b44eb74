"""Figures by entity, such as a card: those caught, how soon, and the best of each day."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace
from scipy.special import bdtr, betaincinv

from rareboost.errors import RareBoostError
from rareboost.evaluation.inputs import LabelledRows
from rareboost.evaluation.intervals import Estimate, undefined
from rareboost.evaluation.results import EntityResult
from rareboost.features.history.events import entity_key, ids_of
from rareboost.model.thresholds.daily import DAY
from rareboost.table.schema import Column
from rareboost.table.table import Table
from rareboost.table.values import Dates, Floats, Ints


class Times(NamedTuple):
    instants: Floats  # in seconds, if they are dates
    clock: Floats | None  # the local time in seconds, if they are dates


@dataclass(frozen=True)
class EntityTally:
    """It merges across batches, and keeps of the common rows only each day's highest."""

    column: str
    top: int
    timed: bool
    dated: bool
    no_id: int  # rows
    rare: pl.DataFrame  # for each day and ID with rare rows: `rows`, `first` and `first_alert`
    best: pl.DataFrame  # each day's `top` IDs and any that tie with the last, with their `score`

    def __add__(self, other: "EntityTally") -> "EntityTally":
        rare = _earliest(pl.concat([self.rare, other.rare]), "day", "id")
        best = _best(pl.concat([self.best, other.best]), self.top)
        no_id = self.no_id + other.no_id
        return EntityTally(self.column, self.top, self.timed, self.dated, no_id, rare, best)


def tally_entities(
    rows: LabelledRows, table: Table, kept: Ints, name: str, times: Times | None, top: int
) -> EntityTally:
    if isinstance(table[name], Dates):
        raise RareBoostError(f"{name!r} holds dates. Give per= (--per) a column of IDs.")
    column = rows.model.schema.by_name.get(name, Column(name, "categorical"))
    column = replace(column, kind="categorical")
    ids, decided = ids_of(column, table[name])[kept], rows.decided
    keys = pl.Series([*(entity_key(column, label) for label in ids.labels), None], dtype=pl.String)
    score, sign = rows.model.decision.score(decided), rows.override_sign
    clock = times.clock if times else None
    frame = pl.DataFrame(
        {
            "id": keys.gather(np.where(ids.codes < 0, len(ids.labels), ids.codes)),
            "day": np.zeros(len(kept)) if clock is None else clock // DAY,
            "first": times.instants if times else np.zeros(len(kept)),
            "score": np.select([sign > 0, sign < 0], [np.inf, -np.inf], score)[kept],
            "rare": rows.rare[kept],
            "alert": decided.alert[kept],
        }
    ).drop_nulls("id")
    first_alert = pl.when("alert").then("first")
    rare = frame.filter("rare").with_columns(first_alert=first_alert, rows=pl.lit(1, pl.Int64))
    best = _best(frame.clear() if clock is None else frame, top)
    kinds, no_id = (times is not None, clock is not None), len(kept) - frame.height
    return EntityTally(name, top, *kinds, no_id, _earliest(rare, "day", "id"), best)


def _earliest(rare: pl.DataFrame, *keys: str) -> pl.DataFrame:
    return rare.group_by(keys).agg(pl.sum("rows"), pl.min("first", "first_alert"))


def _best(frame: pl.DataFrame, top: int) -> pl.DataFrame:
    highest = frame.group_by("day", "id").agg(pl.max("score"))
    rank = pl.col("score").rank("min", descending=True).over("day")
    return highest.filter(rank <= min(top, highest.height))


def entity_result(tally: EntityTally) -> EntityResult:
    entities = _earliest(tally.rare, "id")
    caught, rare_rows = entities.drop_nulls("first_alert"), int(entities["rows"].sum())
    share = _share(caught.height / max(entities.height, 1), entities.height, rare_rows)
    delays = np.sort((caught["first_alert"] - caught["first"]).to_numpy())
    behind = int(caught["rows"].sum())
    at_once = float(np.count_nonzero(delays == 0)) / max(len(delays), 1)
    precision, best = _top_precision(tally) if tally.dated else (None, None)
    return EntityResult(
        column=tally.column,
        rare_entities=entities.height,
        caught_entities=caught.height,
        rows_without_id=tally.no_id,
        caught=share,
        top=tally.top if tally.dated else None,
        top_precision=precision,
        best_top_precision=best,
        caught_at_once=_share(at_once, len(delays), behind) if tally.timed else None,
        median_delay=_median(delays, behind) if tally.timed else None,
        delay_in_seconds=tally.dated,
    )


def _top_precision(tally: EntityTally) -> tuple[Estimate, float | None]:
    """And the best possible. IDs that tie for a day's last places count in proportion."""
    if tally.best.is_empty():
        return undefined(), None
    top = min(tally.top, tally.best.height)
    above = pl.col("score").rank("min", descending=True).over("day").cast(pl.Int64) - 1
    share = ((top - above) / pl.len().over("day", "score")).clip(upper_bound=1)
    picked = tally.best.with_columns(share=share).join(tally.rare, ["day", "id"], "left")
    picked = picked.with_columns(hit=pl.col("share") * pl.col("rows").is_not_null())
    by_id = picked.sort("id", "day").group_by("id", maintain_order=True).agg(pl.sum("share", "hit"))
    picks, hits = by_id["share"].to_numpy(), by_id["hit"].to_numpy()
    total = float(picks.sum())
    precision = min(float(hits.sum()) / total, 1.0)
    # An entity is often picked on several days, so it is the unit that counts as independent.
    variance = float(((hits - precision * picks) ** 2).sum()) / total**2
    size = (
        precision * (1 - precision) / variance if variance > 1e-18 else total**2 / (picks @ picks)
    )
    possible = tally.rare.group_by("day").len()["len"].clip(upper_bound=top).sum()
    estimate = _share(precision, min(size, total), int(picked["rows"].sum()))
    return estimate, min(float(possible) / total, 1.0)


def _share(share: float, size: float, rare_rows: int) -> Estimate:
    """With the Jeffreys interval."""
    if not size:
        return undefined()
    low, high = betaincinv(share * size + 0.5, (1 - share) * size + 0.5, [0.025, 0.975]).tolist()
    return Estimate(share, min(low, share), max(high, share), rare_rows)


def _median(ordered: Floats, rare_rows: int) -> Estimate:
    """With the interval between order statistics, which needs six values."""
    if not (n := len(ordered)):
        return undefined()
    outside = int(np.sum(bdtr(np.arange(n // 2 + 1), n, 0.5) <= 0.025))
    low, high = (float(ordered[outside - 1]), float(ordered[-outside])) if outside else (None, None)
    return Estimate(float(np.median(ordered)), low, high, rare_rows)
