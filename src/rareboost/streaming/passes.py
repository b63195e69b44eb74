"""What passes 1 to 3 of a streamed fit do to one part, on a thread or on a Dask worker."""

from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from rareboost.errors import RareBoostError
from rareboost.features.feature_set import FeatureSet, FeatureTable
from rareboost.learn.inputs import checked_weights
from rareboost.model.calibration import sigmoid
from rareboost.model.rule_set import RuleSet
from rareboost.streaming.priority_sampling import interest_of, keys_of
from rareboost.table.schema import Schema
from rareboost.table.table import Table, as_table
from rareboost.table.target import Label, Target, coded_labels
from rareboost.table.values import Flags, Floats


class Roles(NamedTuple):
    """The columns that are not features."""

    target: str
    weight: str | None = None
    group: str | None = None
    time: str | None = None

    def weights(self, frame: pl.DataFrame) -> Floats:
        return checked_weights(as_table(frame), self.weight)

    def rare(self, frame: pl.DataFrame, target: Target) -> Flags:
        """Only distinct labels are looked up. Those of rows that weigh nothing may be unknown."""
        column = frame.get_column(self.target)
        distinct = column.unique()
        labels, codes = coded_labels(distinct, target.name)
        rare = distinct.filter(np.array([label in target.rare for label in labels], bool)[codes])
        if len(rare) == 1:
            return (column == rare).to_numpy()
        return column.is_in(rare.implode()).to_numpy()


class Tally(NamedTuple):
    """One label's rows of positive weight in one part."""

    label: Label
    rows: int
    weight: float


def count_labels(roles: Roles, frame: pl.DataFrame, position: int) -> tuple[int, list[Tally]]:
    """The part's rows, and its tallies."""
    if frame.is_empty():
        return 0, []
    column = frame.get_column(roles.target)
    if roles.weight is None:
        distinct, counts = column.alias("label").value_counts().iter_columns()
        with suppress(RareBoostError):  # the whole column gives an error that names the row
            labels, codes = coded_labels(distinct, roles.target)
            rows = np.bincount(codes, counts.to_numpy())
            return frame.height, list(map(Tally, labels, map(int, rows), map(float, rows)))
    labels, codes = coded_labels(column, roles.target)
    weight = roles.weights(frame)
    rows, sums = np.bincount(codes, weight > 0), np.bincount(codes, weight)
    return frame.height, list(map(Tally, labels, map(int, rows), map(float, sums)))


class Pilot(msgspec.Struct, frozen=True):
    """A quick model that says which common rows resemble the rare ones."""

    schema: Schema
    rules: RuleSet
    mean: float = 1.0  # of the common rows' probabilities
    mean_root: float = 1.0

    def probability(self, table: Table) -> Floats:
        return sigmoid(self.rules.margin(FeatureTable(FeatureSet(self.schema), table)))

    def interest(self, table: Table) -> Floats:
        return interest_of(self.probability(table), self.mean, self.mean_root)


class Draw(NamedTuple):
    """How to sample. Without a pilot, a row's interest is its weight."""

    roles: Roles
    target: Target
    limits: tuple[float, float]  # for common rows and for rare ones
    seed: tuple[int, int]
    pilot: Pilot | None = None


class Drawn(NamedTuple):
    frame: pl.DataFrame
    rare: Flags
    weight: Floats
    interest: Floats
    keys: Floats

    def under(self, limits: tuple[float, float]) -> "Drawn":
        rows = np.flatnonzero(self.keys < np.where(self.rare, limits[1], limits[0]))
        # Rows picked from a frame point into its text, and would keep all of that in memory.
        frame = self.frame[rows].with_columns(pl.selectors.string() + "")
        return Drawn(
            frame, self.rare[rows], self.weight[rows], self.interest[rows], self.keys[rows]
        )


def draw_rows(draw: Draw, frame: pl.DataFrame, position: int) -> Drawn:
    if frame.is_empty():
        return Drawn(frame, np.zeros(0, bool), np.zeros(0), np.zeros(0), np.zeros(0))
    rare, weight = draw.roles.rare(frame, draw.target), draw.roles.weights(frame)
    interest = weight
    if draw.pilot is not None:
        interest = weight * np.where(rare, 1, draw.pilot.interest(as_table(frame)))
    keys = keys_of(interest, np.random.default_rng([*draw.seed, position]))
    return Drawn(frame, rare, weight, interest, keys).under(draw.limits)
