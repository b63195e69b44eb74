"""What every learner is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rareboost.features.feature import feature_values, features_of
from rareboost.learn.binning import Ranked, rank
from rareboost.learn.folds import Fold
from rareboost.measures import Measure
from rareboost.model.network import Network
from rareboost.model.rules import RuleSet
from rareboost.model.training import SizeResult
from rareboost.runtime.progress import Progress
from rareboost.runtime.threads import Map
from rareboost.table.schema import Schema
from rareboost.table.table import Table
from rareboost.table.values import Flags, Floats, Rows


@dataclass(frozen=True)
class Task:
    table: Table
    schema: Schema
    rare: Flags
    weight: Floats  # all positive
    rows: Rows  # those that the final model trains on
    folds: list[Fold]
    rotating: bool  # whether the folds take turns, so that together they train on every row alike
    measure: Measure | None
    seed: int
    map: Map  # threaded where the table is large enough to gain
    progress: Progress

    @property
    def final(self) -> Fold:
        return Fold(self.rows, self.rows[:0])

    @property
    def validated(self) -> bool:
        """Whether the user's own validation rows stand in for inner folds."""
        return len(self.rows) < len(self.rare)

    @property
    def held(self) -> Rows:
        """The held-out rows, fold after fold."""
        return np.concatenate([fold.held for fold in [*self.folds, self.final]])

    def rng(self, stream: int) -> np.random.Generator:
        """A generator for each piece of work, so that the order of threads cannot matter."""
        return np.random.default_rng([self.seed, stream])

    def ranked(self) -> list[Ranked]:
        """The features that vary."""

        def ranked(feature: Any) -> Ranked:
            return rank(feature, feature_values(feature, self.schema, self.table))

        features = self.map(ranked, features_of(self.schema))
        return [r for r in features if len(r.distinct) > 1 or r.ranks.min() < r.ranks.max()]


@dataclass(frozen=True)
class Learned:
    """A scorer whose own decision is margin > 0, and the margins of the inner folds' rows.

    Validation rows are judged by the scorer itself, so under them `held_margin` is not read.
    """

    scorer: RuleSet | Network
    held_margin: Floats
    log_odds_per_margin: float = 1.0  # for probabilities when there is nothing to calibrate on
    shorter: tuple[SizeResult, ...] = ()
    monotone: dict[str, int] = field(default_factory=dict)  # the constraints that it keeps to
    notes: tuple[str, ...] = ()  # for the user, as warnings
    attributes: dict[str, Any] = field(default_factory=dict)  # for the estimator to show


Learner = Callable[[Task], Learned]
