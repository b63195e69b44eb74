"""What all estimators share: one path from the user's table to a Model."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from rareboost.errors import RareBoostError, check_count, warn
from rareboost.learn.finish import Order, finish
from rareboost.learn.folds import Fold, make_folds
from rareboost.learn.inputs import (
    Inputs,
    common_weight,
    per_row,
    read_gap,
    read_inputs,
    target_name,
)
from rareboost.learn.task import Learner, Task
from rareboost.learn.validation import append_validation
from rareboost.measures import Measure, Score, as_measure
from rareboost.model.decisions import Decided, ExpectedValue
from rareboost.model.lazy import is_lazy
from rareboost.model.thresholds.bands import Goals, read_bands
from rareboost.model.thresholds.expected_value import Stakes, read_stakes
from rareboost.model.training import Setting
from rareboost.partitions.budget import read_memory, rows_to_fit
from rareboost.runtime.progress import progress_bar
from rareboost.runtime.text import counted
from rareboost.runtime.threads import thread_count, thread_map
from rareboost.table.checks import data_warnings
from rareboost.table.schema import MissingCodes, Schema, infer_schema
from rareboost.table.table import Table, as_table
from rareboost.table.values import Flags, Floats
from rareboost.trained_model import Model

_CELLS_TO_THREAD = 20_000  # rows times columns below which threads cost more than they gain
_NOT_SETTINGS = {"measure", "pos_label", "kinds", "missing_values"}  # recorded in other ways
_NOT_SETTINGS |= {"n_jobs", "verbose", "checkpoint", "memory"}
_ON_SAMPLE = "(This was judged on the sample, which favours rare rows.)"
_NO_FOLDS = (
    "Validation rows replace the inner folds, so groups and times split nothing. Make sure that "
    "the validation rows share no group with the training rows, and come after them."
)
_NOTHING_HELD = (
    "Without a measure nothing is held out, so groups, times and validation rows have no effect."
)


@dataclass(kw_only=True, eq=False, repr=False)
class RareClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The parameters that every estimator takes.

    Parameters
    ----------
    measure : str, function of (tp, fp, tn, fn), or None
        The goal, such as "f1", "recall@precision=0.9" or "alerts=0.02". None gives the algorithm
        as published: no inner folds, and its own decision.
    pos_label : label or list of labels
        The rare class. By default, the less frequent of two labels.
    cv : int
        The number of inner folds that choose the rounds, the calibration and the threshold.
    gap : str, timedelta or number
        With `times`, how long labels take to arrive, as "30d" or in the times' own unit. Inner
        folds leave that long between the rows that they train on and those that they judge.
    kinds : dict
        Overrules the kind of a column: "numeric", "categorical", "date", or "text" to leave it out.
    missing_values : list, or dict of lists by column
        Codes that mean missing, such as -999. The model remembers them.
    value, review_cost : str and float
        The column of each row's loss if it is missed, and what one review costs. The model then
        alerts where the expected saving is positive, or the largest under an "alerts=" measure.
    bands : dict
        Names and goals in place of one measure, the strictest first and last the name for the
        rest: {"decline": "recall@precision=0.95", "review": "alerts=0.02", "approve": None}.
    common_kept, rare_share : float
        For sampled training data, one of: the share of common rows that was kept, or the rare
        share in production. Probabilities, the threshold and the figures are corrected.
    memory : str or int
        The memory for rows, such as "2GB". A larger table is streamed, and the model is fitted on
        a weighted sample of it. By default 1GB for a lazy frame, and no limit for one in memory.
    checkpoint : path
        A folder in which a streamed fit keeps its finished passes, to resume if it is stopped.
    random_state : int or None
        One seed gives one model, whatever `n_jobs` is.
    n_jobs : int or None
        Threads; -1 uses every core.
    verbose : bool
        Show a progress bar when standard error is a terminal.

    Attributes
    ----------
    model_ : Model
    classes_ : the two labels, sorted
    """

    measure: str | Score | None = "f1"
    pos_label: Any = None
    cv: int = 5
    gap: float | str | timedelta | None = None
    kinds: Mapping[str, str] | None = None
    missing_values: MissingCodes | None = None
    value: str | None = None
    review_cost: float | None = None
    bands: Goals | None = None
    common_kept: float | None = None
    rare_share: float | None = None
    memory: str | int | None = None
    checkpoint: str | os.PathLike[str] | None = None
    random_state: Any = 0
    n_jobs: int | None = -1
    verbose: bool | int = False

    method: ClassVar[str]

    def _learner(self, schema: Schema) -> Learner:
        """Check the estimator's own parameters, and bind them to its learner."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
        *,
        validation: Any = None,
    ) -> Self:
        """Learn from a raw table. `y`, `sample_weight`, `groups` and `times` may be column names.

        `X` may also be a Polars LazyFrame or a Dask DataFrame, of any size.

        No group is on both sides of an inner fold, and no fold trains on later times than it
        judges. `validation`, as (X, y), or a frame if `y` is a name, replaces the inner folds.
        """
        measure = self._measure()
        check_count("cv", self.cv, 2)
        if validation is not None and self.gap is not None:
            raise RareBoostError(
                "Validation rows replace the inner folds, so a gap has no effect. Leave it out, "
                "and leave the gap between the two tables."
            )
        threads, seed = thread_count(self.n_jobs), self._seed()
        inputs = self._read(X, (y, sample_weight, groups, times), seed, threads)
        schema = infer_schema(inputs.table, self.kinds, self.missing_values)
        learner, policy = self._learner(schema), self._policy(schema)
        notes = data_warnings(inputs.table, schema, inputs.rare, set(self.kinds or ()))
        notes = [f"{note} {_ON_SAMPLE}" for note in notes] if inputs.whole else notes
        factor = common_weight(inputs, self.common_kept, self.rare_share)
        inputs = replace(inputs, weight=np.where(inputs.rare, 1, factor) * inputs.weight)
        settings = self._settings(seed, inputs)
        rows, folds = np.arange(len(inputs.rare)), list[Fold]()
        if measure is None:
            if any(given is not None for given in (groups, times, validation, self.gap)):
                notes.append(_NOTHING_HELD)
        elif validation is None:
            folds = self._folds(inputs, seed, notes)
        else:
            if groups is not None or times is not None:
                notes.append(_NO_FOLDS)
            inputs = append_validation(inputs, schema, validation, y, sample_weight, factor != 1)
            folds = [Fold(rows, np.arange(len(rows), len(inputs.rare)))]
        for note in notes:
            warn(note)
        order = Order(inputs.target, self.method, settings, policy, factor, inputs.whole, (*notes,))
        table, rotating = inputs.table, len(folds) > 1 and inputs.times is None
        threads = threads if table.n_rows * len(table.names) >= _CELLS_TO_THREAD else 1
        with progress_bar(bool(self.verbose)) as progress, thread_map(threads) as each:
            labelled = table, schema, inputs.rare, inputs.weight
            task = Task(*labelled, rows, folds, rotating, measure, seed, each, progress)
            learned = learner(task)
            model = finish(task, learned, order, threads)
        if inputs.whole:
            inputs.whole.release()
        for note in filter(None, [*model.training.notes[len(notes) :], model.training.unmet]):
            warn(note)
        self._keep(model, learned.attributes)
        return self

    def _measure(self) -> Measure | None:
        measure = None if self.measure is None else as_measure(self.measure)
        if self.value is None or (measure and measure.budget):
            return measure
        if measure and measure.name not in ("f1", type(self).measure):
            raise RareBoostError(
                "With a value column, the expected saving decides. Leave the measure out, or give "
                "a budget such as alerts=0.02."
            )
        return measure or as_measure("f1")  # a saving needs the inner folds' calibration

    def _read(self, X: Any, roles: tuple[Any, ...], seed: int, threads: int) -> Inputs:
        """The rows to learn from: all of them, or a weighted sample of those over the budget."""
        memory = read_memory(self.memory)
        if not is_lazy(X):
            table = as_table(X)
            if self.memory is None or table.n_rows <= rows_to_fit(memory, len(table.names)):
                y, weight, groups, times = roles
                return read_inputs(table, y, weight, groups, times, self.pos_label)
        from rareboost.streaming.checkpoint import Checkpoint  # these three import Polars
        from rareboost.streaming.roles import with_roles
        from rareboost.streaming.sampler import Stream

        parts, named = with_roles(X, roles, memory, threads)
        with progress_bar(bool(self.verbose)) as progress:
            return Stream(
                parts=parts,
                roles=named,
                target_name=target_name(roles[0]),
                pos_label=self.pos_label,
                capacity=rows_to_fit(memory, len(parts.names)),
                seed=seed,
                schema_of=self._checked_schema,
                checkpoint=Checkpoint(self.checkpoint),
                settings=(self.kinds, self.missing_values),
                progress=progress,
            ).inputs()

    def _checked_schema(self, table: Table) -> Schema:
        """So that a parameter that does not suit the table fails before long passes over it."""
        schema = infer_schema(table, self.kinds, self.missing_values)
        self._learner(schema)
        self._policy(schema)
        return schema

    def _keep(self, model: Model, attributes: dict[str, Any]) -> None:
        """Set the attributes that scikit-learn expects, and the learner's own."""
        self.model_ = model
        self.__dict__.update(attributes)
        self.classes_ = np.array(sorted(model.target.outcomes))
        self.n_features_in_ = len(model.schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array(list(model.schema.by_name), dtype=object)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            check_count("random_state", self.random_state, 0)
            return int(self.random_state)
        try:
            return int(check_random_state(self.random_state).randint(2**31 - 1))
        except ValueError:
            raise RareBoostError("random_state must be a whole number, or None.") from None

    def _settings(self, seed: int, inputs: Inputs) -> dict[str, Setting]:
        given = self.get_params() | {"random_state": seed}
        given |= {role: True for role in ("groups", "times") if getattr(inputs, role) is not None}
        given |= {"sampled_rows": len(inputs.rare)} if inputs.whole else {}
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in given.items()}
        return {
            name: value if isinstance(value, Setting) else str(value)
            for name, value in plain.items()
            if name not in _NOT_SETTINGS
        }

    def _policy(self, schema: Schema) -> Stakes | Goals | None:
        if self.value is not None or self.review_cost is not None:
            if self.bands is not None:
                raise RareBoostError("A model decides by value or by bands. Give only one of them.")
            return read_stakes(schema, self.value, self.review_cost)
        if self.bands is not None:
            read_bands(self.bands)
            if self.measure is None:
                raise RareBoostError("Bands need inner folds. Name a measure to train for.")
        return self.bands

    def _folds(self, inputs: Inputs, seed: int, notes: list[str]) -> list[Fold]:
        gap = 0.0 if self.gap is None else read_gap(self.gap, inputs)
        rng = np.random.default_rng(seed)
        folds = make_folds(inputs.rare, self.cv, rng, inputs.groups, inputs.times, gap)
        if len(folds) < self.cv:
            supply = counted(int(min(inputs.rare.sum(), (~inputs.rare).sum())), "rare row")
            supply += (
                ""
                if inputs.groups is None and inputs.times is None
                else ", split by group or time,"
            )
            outcome = (
                f"Using {len(folds)}."
                if folds
                else "Using none, so the threshold and the figures come from the training rows."
            )
            remedy = " Shorten the gap." if gap else ""
            notes.append(f"{supply} cannot fill {self.cv} inner folds. {outcome}{remedy}")
        return folds

    def _is_flipped(self) -> bool:
        """Whether the rare class sorts first."""
        check_is_fitted(self)
        return bool(self.classes_[0] == self.model_.target.outcomes[1])

    def _labels(self, alert: Flags) -> NDArray[Any]:
        return np.asarray(self.classes_[(alert != self._is_flipped()).astype(np.intp)])

    def _decision(self, decided: Decided) -> Floats:
        decision = self.model_.decision
        if isinstance(decision, ExpectedValue):
            distance = decided.probability * np.asarray(decided.value) - decision.bar
            distance[distance == 0] = -1e-300  # no alert, whichever class sorts first
        else:
            distance = decided.margin - decision.margin
        return np.asarray(-distance if self._is_flipped() else distance)

    def decision_function(self, X: Any) -> Floats:
        """The margin's distance from the threshold: above 0 exactly where `classes_[1]` wins."""
        check_is_fitted(self)
        return self._decision(self.model_.decide(X, n_jobs=self.n_jobs))

    def predict(self, X: Any) -> NDArray[Any]:
        """Labels, cut at the measure's threshold and not at a probability of one half."""
        check_is_fitted(self)
        return self._labels(self.model_.alert(X, n_jobs=self.n_jobs))

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`."""
        flipped = self._is_flipped()
        rare = self.model_.probability(X, n_jobs=self.n_jobs)
        return np.column_stack([rare, 1 - rare] if flipped else [1 - rare, rare])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, by scikit-learn's convention. For a rare class, use `evaluate`."""
        if isinstance(y, str):
            y = per_row(as_table(X), y, "target column")
        return float(super().score(X, y, sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags
