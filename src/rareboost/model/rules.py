"""Conditions, rules and stages. Every rule learner's result takes this one form."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from rareboost.features.feature import Feature
from rareboost.table.schema import Schema
from rareboost.table.table import Table
from rareboost.table.values import Floats

if TYPE_CHECKING:
    from rareboost.model.scoring.bitsets import Program

# Votes are multiples of this, so their sum is exact in any order and in any engine.
GRID = 2.0**-30
# The most rules in a short model. Above it, choosing them together costs far more than it gains.
MAX_SHORT = 200


def on_grid(vote: float) -> float:
    return round(vote / GRID) * GRID


def off_grid(threshold: float) -> float:
    """The nearest value half way between grid points, which no margin of rules can equal."""
    return (math.floor(threshold / GRID) + 0.5) * GRID


class Frozen(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A part of a model: immutable, and strict about what a file may hold."""


class Range(Frozen, frozen=True, tag="range"):
    """low < value <= high. An end that is None is open. `missing`: whether missing passes."""

    feature: Feature
    low: float | None = None
    high: float | None = None
    missing: bool = False


class Among(Frozen, frozen=True, tag="among"):
    """The value is one of the labels or, if `negated`, any other, unseen ones included."""

    feature: Feature
    labels: tuple[str, ...]
    negated: bool = False
    missing: bool = False


class Presence(Frozen, frozen=True, tag="presence"):
    """Only missing values pass or, if `missing` is false, only present ones."""

    feature: Feature
    missing: bool


Condition = Range | Among | Presence


class Rule(Frozen, frozen=True):
    """Fires when all its conditions hold. No two of them test the same feature."""

    id: int
    conditions: tuple[Condition, ...]
    vote: float

    def __str__(self) -> str:
        from rareboost.model.text.syntax import rule_text

        return rule_text(self.conditions)


class Stage(Frozen, frozen=True):
    """The first rule that fires gives the stage's vote, as in SQL's CASE; else the default."""

    rules: tuple[Rule, ...]
    default: float = 0.0


class RuleSet(Frozen, frozen=True, dict=True, tag="rules"):
    """The margin is the intercept plus each stage's vote."""

    intercept: float
    stages: tuple[Stage, ...]

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(rule for stage in self.stages for rule in stage.rules)

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        return tuple(dict.fromkeys(c.feature for rule in self.rules for c in rule.conditions))

    def program(self, schema: Schema) -> "Program":
        """The rules as arrays for the kernels, kept for the next call."""
        from rareboost.model.scoring.bitsets import (
            Program,  # Numba loads only when something is scored
        )

        kept: Program | None = self.__dict__.get("_program")
        if kept is None or kept.schema is not schema:
            kept = self.__dict__["_program"] = Program(self, schema)
        return kept

    def margin(self, schema: Schema, table: Table, threads: int = 1) -> Floats:
        from rareboost.model.scoring.lookup import Lookup, spares_the_kernels

        if spares_the_kernels(self, table.n_rows):
            return Lookup(self, schema).margin(table)
        return self.program(schema).margin(table, threads)
