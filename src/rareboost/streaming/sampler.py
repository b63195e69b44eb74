"""Bring a table of any size down to a weighted sample that fits the memory budget.

Pass 1 counts the labels. Pass 2 reads a few parts and fits a pilot model. Pass 3 keeps the rare
rows, and common rows by how rare the pilot finds them. Any learner then fits that sample. Where a
decision rests on the model's own scores, pass 4 counts those over the whole table.
"""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np
import polars as pl

from rareboost.errors import RareBoostError
from rareboost.features.feature_set import FeatureSet, FeatureTable
from rareboost.learn.fit import FitConfig
from rareboost.learn.inputs import Inputs, SourceStats, read_inputs
from rareboost.learn.ruleboost.learners import RuleBoostParams, learn_long_model
from rareboost.learn.task import Task
from rareboost.partitions.parts import Parts, stack
from rareboost.runtime.progress import Progress
from rareboost.streaming.checkpoint import Checkpoint
from rareboost.streaming.passes import Draw, Drawn, Pilot, Roles, Tally, count_labels, draw_rows
from rareboost.streaming.priority_sampling import importance, limit_for, lowered
from rareboost.streaming.recount import recount
from rareboost.table.schema import Schema
from rareboost.table.target import Label, Target, choose_target
from rareboost.table.values import Floats

_WEIGHT = "\0importance"  # the sample's own column
_MOST_LABELS = 10_000
_PILOT_ROWS = (20_000, 2_000)  # common and rare, as in every pair here
_PILOT_PARTS = 6  # at least
_PILOT_RULES = 210
_COMMON_PER_RARE, _LEAST_COMMON = 10, 100_000  # more costs time, and gains little


class Census(msgspec.Struct, frozen=True):
    """The target, and for each part its common and rare rows and their weights."""

    target: Target
    all_rows: int  # those of no weight too
    rows: list[tuple[int, int]]
    weight: list[tuple[float, float]]

    def totals(self, only: Collection[int] | None = None) -> tuple[Floats, Floats]:
        chosen = slice(None) if only is None else sorted(only)
        return np.array(self.rows)[chosen].sum(0), np.array(self.weight)[chosen].sum(0)


class Steering(msgspec.Struct, frozen=True):
    pilot: Pilot
    limit: float  # for common rows


@dataclass(frozen=True)
class Sampler:
    parts: Parts
    roles: Roles
    target_name: str | None
    pos_label: object
    capacity: int  # the rows that a learner may be given
    config: FitConfig
    checkpoint: Checkpoint
    progress: Progress

    def inputs(self) -> Inputs:
        """All the rows if they fit, and otherwise a sample."""
        if self.parts.rows is not None and self.parts.rows <= self.capacity:
            return self._read(self.parts.collect(), self.roles.weight, self.pos_label)
        key: tuple[object, ...] = (self.parts.identity, self.parts.names, self.roles)
        # Only files can say that they are unchanged. A frame must at least count the same.
        counting = self.checkpoint if self.parts.identity else Checkpoint(None)
        census = counting.data(1, (key, self.pos_label, self.capacity), Census, self._count)
        if census.all_rows <= self.capacity:
            self.checkpoint.clear()
            return self._read(self.parts.collect(), self.roles.weight, self.pos_label)
        config = self.config
        key = (key, census, self.capacity, config.seed, config.kinds, config.missing_values)
        steering = self.checkpoint.data(2, key, Steering, partial(self._steer, census))
        sample = self.checkpoint.frame(3, key, partial(self._sample, census, steering))
        rows, _ = census.totals()
        counter = partial(recount, self.parts, self.roles)
        source = SourceStats(int(rows.sum()), int(rows[1]), counter, self.checkpoint.clear)
        return replace(self._weighted(sample, census.target), source=source)

    def _read(self, frame: pl.DataFrame, weight: str | None, pos_label: object) -> Inputs:
        target, own_weight, group, time = self.roles
        inputs = read_inputs(self.parts.table(frame), target, weight, group, time, pos_label)
        attached = [name for name in self.roles if name and name.startswith("\0")]
        return replace(
            inputs,
            table=inputs.table.without([*attached, own_weight or target]),
            target=msgspec.structs.replace(inputs.target, name=self.target_name),
        )

    def _weighted(self, sample: pl.DataFrame, target: Target) -> Inputs:
        present = self.roles.rare(sample, target)
        labels = sample.get_column(self.roles.target).filter(present).unique().to_list()
        return replace(self._read(sample, _WEIGHT, labels), target=target)

    def _count(self) -> Census:
        columns = [name for name in (self.roles.target, self.roles.weight) if name]
        work, step = partial(count_labels, self.roles), "Pass 1: counting the labels"
        all_rows, counted = 0, list[list[Tally]]()
        totals: Counter[Label] = Counter()
        for height, tallies in self.parts.map(work, columns, step=step, progress=self.progress):
            all_rows += height
            counted.append(tallies)
            totals.update({tally.label: tally.rows for tally in tallies})
            if len(totals) > _MOST_LABELS:
                raise RareBoostError(
                    f"The target has over {_MOST_LABELS:,} labels. Name a column of class labels."
                )
        if not totals.total():
            raise RareBoostError("The table has no rows of any weight. Give rows to learn from.")
        labels = sorted(totals)
        counts = [totals[label] for label in labels]
        target = choose_target(self.target_name, labels, counts, self.pos_label)
        sums = np.zeros((2, len(counted), 2))
        for position, tallies in enumerate(counted):
            for tally in tallies:
                sums[:, position, int(tally.label in target.rare)] += tally.rows, tally.weight
        rows = [(int(common), int(rare)) for common, rare in sums[0]]
        weight = [(float(common), float(rare)) for common, rare in sums[1]]
        return Census(target, all_rows, rows, weight)

    def _sizes(self, census: Census) -> list[int]:
        """How many common and rare rows the sample should hold."""
        (common, rare), _ = census.totals()
        rare = min(rare, max(self.capacity // 2, self.capacity - common))
        wanted = max(_LEAST_COMMON, _COMMON_PER_RARE * rare)
        return [int(min(common, self.capacity - rare, wanted)), int(rare)]

    def _steer(self, census: Census) -> Steering:
        sizes = np.minimum(_PILOT_ROWS, self._sizes(census))
        # Parts at random until they hold enough of each class, however the table is sorted.
        only, found = set[int](), np.zeros(2)
        for position in np.random.default_rng([self.config.seed, 1]).permutation(len(census.rows)):
            rows = np.array(census.rows[position])
            if len(only) < _PILOT_PARTS or rows[found < sizes].any():
                only.add(int(position))
                found += rows
        limits = _even_limits(sizes.tolist(), *census.totals(only))
        draw = Draw(self.roles, census.target, limits, (self.config.seed, 2))
        sample = self._draw(draw, sizes.tolist(), census, only, "Pass 2: a first sample")
        inputs = self._weighted(sample, census.target)
        self.progress("Pass 2: fitting a pilot model", 0, None)
        schema = self.config.resolve(inputs.table)[0]  # a bad parameter fails before a long pass
        pilot = _pilot(inputs, schema, self.config.seed)
        own = self.roles.weights(sample)[~inputs.rare]
        interest = own * pilot.interest(inputs.table)[~inputs.rare]
        stands_for = inputs.weight[~inputs.rare] / own
        return Steering(pilot, limit_for(self._sizes(census)[0], interest, stands_for))

    def _sample(self, census: Census, steering: Steering) -> pl.DataFrame:
        sizes = self._sizes(census)
        limits = _even_limits(sizes, *census.totals())
        limits = (limits[0] if math.isinf(limits[0]) else steering.limit, limits[1])
        draw = Draw(self.roles, census.target, limits, (self.config.seed, 3), steering.pilot)
        return self._draw(draw, sizes, census, None, "Pass 3: keeping the rows that matter")

    def _draw(
        self, draw: Draw, most: list[int], census: Census, only: set[int] | None, step: str
    ) -> pl.DataFrame:
        """The rows drawn, in the table's order, with weights that add up to the whole table's."""
        pool: list[Drawn] = []
        limits, held = draw.limits, 0
        work = partial(draw_rows, draw)
        for drawn in self.parts.map(work, only=only, step=step, progress=self.progress):
            pool.append(drawn)
            if (held := held + len(drawn.rare)) > 1.5 * sum(most):
                kept, limits = _merged(pool, limits, most)
                pool, held = [kept], len(kept.rare)
        kept, limits = _merged(pool, limits, most)
        weight = np.empty(len(kept.rare))
        for side, total in enumerate(census.totals()[1]):
            own = kept.rare == side
            weight[own] = importance(kept.weight[own], kept.interest[own], limits[side], total)
            if only is not None:  # a few parts stand for all of them
                weight[own] *= total / weight[own].sum()
        return kept.frame.with_columns(pl.Series(_WEIGHT, weight))


def _even_limits(sizes: list[int], rows: Floats, weight: Floats) -> tuple[float, float]:
    common, rare = (math.inf if sizes[k] >= rows[k] else sizes[k] / weight[k] for k in (0, 1))
    return float(common), float(rare)


def _merged(
    pool: list[Drawn], limits: tuple[float, float], most: list[int]
) -> tuple[Drawn, tuple[float, float]]:
    frames, *columns = zip(*pool, strict=True)
    drawn = Drawn(stack(frames), *map(np.concatenate, columns))
    common, rare = (lowered(limits[k], drawn.keys[drawn.rare == k], most[k]) for k in (0, 1))
    return drawn.under((common, rare)), (common, rare)


def _pilot(inputs: Inputs, schema: Schema, seed: int) -> Pilot:
    table, rare, weight = inputs.table, inputs.rare, inputs.weight
    rows = np.arange(len(rare))
    task = Task(FeatureTable(FeatureSet(schema), table), rare, weight, rows, [], False, None, seed)
    params = RuleBoostParams(_PILOT_RULES, None, 3, {}, False)
    rules = learn_long_model(task, params).scorer.as_rules()
    probability = Pilot(schema, rules).probability(table)[~rare]
    means = (np.average(x, weights=weight[~rare]) for x in (probability, np.sqrt(probability)))
    return Pilot(schema, rules, *map(float, means))
