"""Cross-validate methods on the same folds, and say which differences are noise."""

import math
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit
from sklearn.base import clone
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from rareboost.errors import RareBoostError, RareBoostWarning, check_count, warn
from rareboost.estimators.base import RareClassifier
from rareboost.estimators.methods import estimator_for
from rareboost.evaluation import references
from rareboost.evaluation.comparison import Comparison, Contender
from rareboost.evaluation.intervals import Estimate
from rareboost.features.feature_set import FeatureSet, FeatureTable
from rareboost.learn.folds import Fold, make_folds
from rareboost.learn.inputs import Inputs, read_gap, read_inputs
from rareboost.measures import Measure, Score, as_measure, confusion, sweep
from rareboost.runtime.progress import progress_bar
from rareboost.runtime.threads import thread_count
from rareboost.table.checks import data_warnings
from rareboost.table.schema import Schema, infer_schema
from rareboost.table.values import Flags, Floats, Rows

DEFAULT_METHODS = ("ruleboost", "ruleboost:20", "ripper")
_INNER_FOLDS = 5
_CELLS_TO_THREAD = 500_000


class _Run(NamedTuple):
    """One method on one fold."""

    counts: tuple[float, float, float, float]
    average_precision: float
    size: int
    unit: str
    seconds: float
    unmet: str | None = None


def compare(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    times: Any = None,
    *,
    methods: Sequence[str] | Mapping[str, RareClassifier] = DEFAULT_METHODS,
    measure: str | Score | None = "f1",
    pos_label: Any = None,
    gap: float | str | timedelta | None = None,
    cv: int = 5,
    random_state: int = 0,
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> Comparison:
    """Cross-validate methods, and two scikit-learn references, on the same folds.

    `methods` holds names, where "ruleboost:20" means at most 20 rules, or maps names of your own to
    rareboost estimators. Each is trained for `measure`. Other arguments are as in `fit`.
    """
    check_count("cv", cv, 2)
    check_count("random_state", random_state, 0)
    goal = None if measure is None else as_measure(measure)
    estimators = _estimators(methods)
    inputs = read_inputs(X, y, sample_weight, groups, times, pos_label)
    span = read_gap(gap, inputs)
    schema = infer_schema(inputs.table)
    trial = _Trial(inputs, schema, goal, span, random_state, thread_count(n_jobs))
    notes = data_warnings(inputs.table, schema, inputs.rare, set())
    folds = _outer_folds(trial, cv, notes)
    for note in notes:
        warn(note)
    runs: dict[str, list[_Run]] = {name: [] for name in [*estimators, *references.REFERENCES]}
    with progress_bar(verbose) as progress, warnings.catch_warnings():
        # The data's warnings were given once; what is left is in each model's record.
        warnings.simplefilter("ignore", RareBoostWarning)
        for name, done in runs.items():
            for fold in folds:
                progress(name, len(done), len(folds))
                if name in estimators:
                    estimator = clone(estimators[name]).set_params(measure=measure)
                    done.append(trial.method(estimator, fold))
                else:
                    done.append(trial.reference(name, fold))
    for name, done in runs.items():
        if unmet := [f"{name}, in fold {i}: {r.unmet}" for i, r in enumerate(done, 1) if r.unmet]:
            notes.append(unmet[0])
            warn(unmet[0])
    split = [kind for kind, given in (("time", times), ("group", groups)) if given is not None]
    judge = goal or as_measure("f1")
    return Comparison(
        rows=len(inputs.rare),
        rare_rows=int(inputs.rare.sum()),
        folds=len(folds),
        split=" and ".join(split) or "class",
        measure_name=judge.name,
        methods=_ranked(runs, judge, folds, inputs.rare),
        warnings=tuple(notes),
    )


def _estimators(methods: Sequence[str] | Mapping[str, RareClassifier]) -> dict[str, RareClassifier]:
    if isinstance(methods, Mapping):
        for name, estimator in methods.items():
            if not isinstance(estimator, RareClassifier) or name in references.REFERENCES:
                raise RareBoostError(f"Give {name!r} a rareboost estimator and a name of its own.")
        return dict(methods)
    estimators = {}
    for name in [methods] if isinstance(methods, str) else methods:
        if not isinstance(name, str):
            raise RareBoostError("Give methods as names, or as a dict from names to estimators.")
        method, colon, size = name.partition(":")
        estimators[name] = estimator = estimator_for(method)()
        if colon:
            if not (hasattr(estimator, "max_rules") and size.isdecimal() and int(size)):
                raise RareBoostError(
                    f"Cannot read the method {name!r}. Only ruleboost takes a number of rules, "
                    "as in ruleboost:20."
                )
            estimator.set_params(max_rules=int(size))
    return estimators


@dataclass(frozen=True)
class _Trial:
    inputs: Inputs
    schema: Schema
    measure: Measure | None
    gap: float
    seed: int
    threads: int

    @cached_property
    def matrix(self) -> references.Matrix:
        return references.matrix_of(FeatureTable(FeatureSet(self.schema), self.inputs.table))

    def _structure(self, rows: Rows) -> tuple[Any, Any]:
        groups, times = self.inputs.groups, self.inputs.times
        return (
            None if groups is None else np.unique(groups[rows], return_inverse=True)[1],
            None if times is None else times[rows],
        )

    def folds(self, rows: Rows, count: int) -> list[Fold]:
        rng = np.random.default_rng(self.seed)
        return make_folds(self.inputs.rare[rows], count, rng, *self._structure(rows), self.gap)

    def method(self, estimator: RareClassifier, fold: Fold) -> _Run:
        table, rare, weight = self.inputs.table, self.inputs.rare, self.inputs.weight
        estimator.set_params(pos_label=True, gap=self.gap or None, verbose=False)
        estimator.set_params(random_state=self.seed, n_jobs=self.threads)
        rows, start = fold.train, time.perf_counter()
        estimator.fit(table.take(rows), rare[rows], weight[rows], *self._structure(rows))
        seconds, model = time.perf_counter() - start, estimator.model_
        decided = model.decide(table.take(fold.validation))
        judged = self._judged(decided.margin, decided.alert, fold)
        return _Run(*judged, *model.scorer.size, seconds, model.training.unmet)

    def reference(self, name: str, fold: Fold) -> _Run:
        data, start = (self.matrix, self.inputs.rare, self.inputs.weight), time.perf_counter()
        inner = self.folds(fold.train, _INNER_FOLDS)
        # scikit-learn would take every core, and its idle threads spin where others have work.
        with threadpool_limits(self.threads if self.matrix.values.size >= _CELLS_TO_THREAD else 1):
            fitted, threshold = references.fit_reference(
                name, *data, fold.train, inner, self.measure, self.seed
            )
            seconds = time.perf_counter() - start
            margin = fitted.margin(self.matrix.values[fold.validation])
        unit = references.REFERENCES[name][1]
        return _Run(*self._judged(margin, margin > threshold, fold), fitted.size, unit, seconds)

    def _judged(
        self, margin: Floats, alert: Flags, fold: Fold
    ) -> tuple[tuple[float, float, float, float], float]:
        truth = self.inputs.rare[fold.validation], self.inputs.weight[fold.validation]
        return confusion(alert, *truth), sweep(margin, *truth).average_precision


def _outer_folds(trial: _Trial, count: int, notes: list[str]) -> list[Fold]:
    """Those that hold out both classes. If that is fewer than asked for, a note says so."""
    inputs, rare = trial.inputs, trial.inputs.rare
    folds = trial.folds(np.arange(len(rare)), count)
    folds = [fold for fold in folds if 0 < rare[fold.validation].sum() < len(fold.validation)]
    shortage = inputs.cannot_fill(int(rare.sum()))
    if len(folds) < 2:
        raise RareBoostError(f"{shortage} two folds. Give more rare rows.")
    if len(folds) < count:
        notes.append(f"{shortage} {count} folds. Using {len(folds)}.")
    return folds


def corrected_interval(by_fold: Floats, held_per_trained: float, rare_rows: int) -> Estimate:
    """Nadeau and Bengio's t interval, widened because the folds share training rows."""
    count, mean = len(by_fold), float(by_fold.mean())
    error = math.sqrt((1 / count + held_per_trained) * by_fold.var(ddof=1))
    half = float(stdtrit(count - 1, 0.975)) * error
    return Estimate(mean, mean - half, mean + half, rare_rows)


def _ranked(
    runs: dict[str, list[_Run]], measure: Measure, folds: list[Fold], rare: Flags
) -> tuple[Contender, ...]:
    overlap = sum(len(fold.validation) for fold in folds) / sum(len(fold.train) for fold in folds)
    rare_rows = sum(int(rare[fold.validation].sum()) for fold in folds)
    counts = {name: np.array([run.counts for run in done]).T for name, done in runs.items()}
    scores = {name: np.asarray(measure.objective(*counts[name]), float) for name in runs}
    if not np.isfinite(list(scores.values())).all():
        raise RareBoostError(f"The measure {measure.label} is undefined on a fold. Define it at 0.")
    precisions = {
        name: np.array([r.average_precision for r in done]) for name, done in runs.items()
    }

    def behind(by_method: dict[str, Floats], name: str) -> Estimate | None:
        best = max(by_method, key=lambda each: by_method[each].mean())
        gaps = by_method[name] - by_method[best]
        return None if name == best else corrected_interval(gaps, overlap, rare_rows)

    limit = measure.constraint
    return tuple(
        Contender(
            name=name,
            reference=name in references.REFERENCES,
            measure=float(scores[name].mean()),
            measure_by_fold=tuple(scores[name].tolist()),
            measure_gap=behind(scores, name),
            goal_met_in=int(np.sum(limit.violation(*counts[name]) == 0)) if limit else None,
            average_precision=float(precisions[name].mean()),
            average_precision_by_fold=tuple(precisions[name].tolist()),
            average_precision_gap=behind(precisions, name),
            size=round(float(np.median([run.size for run in runs[name]]))),
            size_unit=runs[name][0].unit,
            seconds=float(np.median([run.seconds for run in runs[name]])),
        )
        for name in sorted(runs, key=lambda each: -scores[each].mean())
    )
