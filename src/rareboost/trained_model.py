"""The Model: all that is needed to score raw rows, and nothing of how it was found."""

import os
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rareboost.errors import warn
from rareboost.measures import Score, as_measure
from rareboost.model import reasons, storage
from rareboost.model.calibration import Calibration
from rareboost.model.decisions import Decided, Decision, ExpectedValue, decide, overriding
from rareboost.model.lazy import collected, decide_lazily, is_lazy
from rareboost.model.network import Network
from rareboost.model.rules import Frozen, Rule, RuleSet
from rareboost.model.scoring.single import RowScorer
from rareboost.model.text import printing
from rareboost.model.thresholds.bands import Goals, aim_bands
from rareboost.model.thresholds.tuning import aim
from rareboost.model.training import TrainingInfo
from rareboost.runtime.threads import thread_count
from rareboost.table.schema import Schema
from rareboost.table.table import Table, as_table
from rareboost.table.target import Target
from rareboost.table.values import Flags, Floats


class Model(Frozen, frozen=True, dict=True):
    """A trained detector: frozen, plain data that scores raw rows.

    Rows may be a pandas, Polars or Arrow frame, an array, a sparse matrix, or a dict for one row.
    A Polars LazyFrame or a Dask DataFrame is scored in batches.
    Columns are matched by name, and only those in `columns` are needed.
    """

    schema: Schema
    target: Target
    scorer: RuleSet | Network
    calibration: Calibration
    decision: Decision
    training: TrainingInfo

    @property
    def rules(self) -> tuple[Rule, ...]:
        """Every rule, each with its `id`, `conditions` and `vote`."""
        return self.scorer.rules

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that scoring reads."""
        used = {feature.column for feature in self.scorer.features}
        used |= {feature.column for feature in overriding(self.decision).features}
        if isinstance(self.decision, ExpectedValue):
            used.add(self.decision.column.name)
        return tuple(name for name in self.schema.by_name if name in used)

    @cached_property
    def _single(self) -> RowScorer | None:
        if isinstance(self.scorer, RuleSet) and self.schema.named and self.columns:
            return RowScorer(self, self.scorer)
        return None

    def _table(self, X: Any) -> Table:
        X = collected(X, self.columns) if is_lazy(X) else X
        return self.schema.align(as_table(X), self.columns)

    def margin(self, X: Any, *, n_jobs: int | None = -1) -> Floats:
        """Each row's score: the sum of its votes."""
        if isinstance(X, dict) or is_lazy(X):
            return self.decide(X, n_jobs=n_jobs).margin
        return self.scorer.margin(self.schema, self._table(X), thread_count(n_jobs))

    def probability(self, X: Any, *, n_jobs: int | None = -1) -> Floats:
        """Each row's probability of being rare."""
        if isinstance(X, dict):
            return self.decide(X, n_jobs=n_jobs).probability
        return self.calibration.probability(self.margin(X, n_jobs=n_jobs))

    def decide(self, X: Any, *, n_jobs: int | None = -1) -> Decided:
        """Each row's `margin`, `probability` and `alert`, and its `band` or `value` if any."""
        if isinstance(X, dict) and (single := self._single) and single.takes(X):
            return single.decide(X)
        if is_lazy(X):
            return decide_lazily(self, X, n_jobs)
        table = self._table(X)
        margin = self.scorer.margin(self.schema, table, thread_count(n_jobs))
        return decide(self.decision, self.calibration, margin, self.schema, table)

    def alert(self, X: Any, *, n_jobs: int | None = -1) -> Flags:
        """Whether each row is flagged as rare."""
        return self.decide(X, n_jobs=n_jobs).alert

    def predict(self, X: Any, *, n_jobs: int | None = -1) -> NDArray[Any]:
        """Each row's label as given in training; True or False if there were more than two."""
        return np.array(self.target.outcomes)[self.alert(X, n_jobs=n_jobs).astype(np.intp)]

    def explain(
        self, X: Any, top: int | None = 3, *, by: reasons.By | None = None
    ) -> reasons.Explanation:
        """For each row, the `top` rules or columns that raised its margin most.

        `top=None` lists every contribution, the negative ones too. A network has no rules, so
        it is explained `by="column"`, which also sums up a long model.
        """
        return reasons.explain(self, self._table(X), top, by)

    def importance(self, X: Any) -> dict[str, float]:
        """Each column's share in how the margin varies over these rows, the largest first."""
        return reasons.importance(self, self._table(X))

    def to_sql(
        self, table: str, dialect: str = "duckdb", *, reasons: int = 0, prefix: str = ""
    ) -> str:
        """A SELECT of the table's columns with `margin`, `probability` and `alert` added.

        The dialect is sqlite, duckdb, postgres, bigquery, snowflake, spark, mysql or tsql.
        `reasons` adds `reason_1` and so on, and `prefix` starts the name of each added column.
        """
        from rareboost.sql.query import to_sql

        return to_sql(self, table, dialect, reasons, prefix)

    def with_measure(self, measure: str | Score) -> "Model":
        """The same rules and probabilities, with one threshold for another measure."""
        return self._decided_by(*aim(self.training, self.calibration, as_measure(measure)))

    def with_bands(self, bands: Goals) -> "Model":
        """The same rules and probabilities, with named bands, the strictest first.

        For example {"decline": "recall@precision=0.95", "review": "alerts=0.02", "approve": None}.
        """
        return self._decided_by(*aim_bands(self.training, self.calibration, bands))

    def _decided_by(self, decision: Decision, training: TrainingInfo) -> "Model":
        if training.unmet:
            warn(training.unmet)
        decision = replace(decision, overrides=self.decision.overrides)
        return replace(self, decision=decision, training=training)

    def describe(self, max_rules: int | None = None) -> str:
        """The model as text: whole, or summarised if it has more than `max_rules` rules."""
        return printing.describe(self, max_rules)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON. An existing file is replaced only on success."""
        storage.write(self, path)

    def __str__(self) -> str:
        return self.describe(printing.LONG)

    def _repr_html_(self) -> str:
        from rareboost.model.text.notebook import model_html

        return model_html(self)

    def __repr__(self) -> str:
        return f"<rareboost.Model: {printing.size(self)}>"


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` or `rareboost fit` wrote. Loading runs no code."""
    return storage.read(path, Model)
