"""Edit a model's rules, refit it, and compare it with the old model."""

import dataclasses
import math
from datetime import timedelta
from typing import Any

import numpy as np
from msgspec.structs import replace

from rareboost.editing.refit import read_goal, refitted
from rareboost.editing.results import Edit, Performance, log_text, overlap_caveat, performance_table
from rareboost.editing.rules import RuleEdits, apply_changes
from rareboost.editing.votes import RefitData, optimism_of
from rareboost.errors import RareBoostError, warn
from rareboost.evaluation.formatting import measure_label, wrapped
from rareboost.evaluation.inputs import as_model, read_labelled
from rareboost.features.feature_set import FeatureTable
from rareboost.learn.folds import Fold, make_folds
from rareboost.learn.inputs import Inputs, common_weight, read_gap, read_inputs
from rareboost.measures import Measure, Metric, as_measure, confusion, precision, recall, sweep
from rareboost.model.decisions import BandGoals, Decided
from rareboost.model.fingerprint import sample_hashes, seen_share
from rareboost.model.stages import Rule
from rareboost.model.text.printing import figures
from rareboost.runtime.progress import progress_bar
from rareboost.runtime.text import counted
from rareboost.table.table import Table, as_table
from rareboost.table.values import Bools, Floats, Ints
from rareboost.trained_model import Model

_MIN_ROWS = 5  # rows of each class, below which a calibration means nothing
_FOLDS = 5
_FULL_OVERLAP = 0.9  # from this share of training rows on, all rows count as such


def edit(
    model: Model,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    times: Any = None,
    *,
    remove: Any = (),
    add: Any = (),
    forbid: Any = (),
    always: Any = (),
    never: Any = (),
    measure: str | Metric | None = None,
    bands: BandGoals | None = None,
    common_kept: float | None = None,
    gap: float | str | timedelta | None = None,
    verbose: bool = False,
) -> Edit:
    """Change a model's rules, then refit its votes, calibration and threshold on labelled rows.

    `remove` takes IDs, `forbid` columns, and `add`, `always` and `never` rules as `print(model)`
    shows them: one, or a list. `y` defaults to the model's own target column. The rows are taken
    to be sampled as the training rows were, unless `common_kept` says otherwise. `groups`,
    `times` and `gap` shape the folds of the refit, as in `fit`.
    """
    old = as_model(model)
    goal = read_goal(old, measure, bands)
    rows, positions = _read_rows(old, as_table(X), y, sample_weight, groups, times)
    table, rare, overlap = rows.table, rows.rare, _training_overlap(old, rows)
    edits = RuleEdits(*map(_listed, (remove, forbid, add, always, never)))
    pending = apply_changes(old, edits, table)
    folds, factor = _folds(old, rows, gap, overlap), _common_weight(old, rows, common_kept)
    weight = np.where(rare, rows.weight, factor * rows.weight)
    training = replace(pending.model.training, common_weight=factor)
    pending = pending._replace(model=replace(pending.model, training=training))
    features = FeatureTable(old.feature_set, table)
    margin, optimism = old.scorer.margin(features), np.zeros(len(rare))
    if overlap and old.training.source != "training rows":
        # The correction is scaled down if under half of these rows were training rows.
        optimism = min(2 * overlap, 1.0) * optimism_of(margin, rare, weight, old.training.curve)
    data = RefitData(features, rare, weight, folds, overlap or 0.0, margin, optimism)
    with progress_bar(verbose) as progress:
        new = refitted(old, pending, goal, data, progress)
    added = new.rules[len(pending.model.rules) :]
    _warn_of_problems(old, new, added)
    log = [*pending.log, *_goal_changes(old, new, bands)]
    log.append(f"refitted on {counted(len(rare), 'row')}, {rare.sum():,} of them rare")
    new = replace(new, training=replace(new.training, edits=(*old.training.edits, *log)))
    reported = goal.measure or as_measure("f1")
    was, now = (each.decide(table) for each in (old, new))
    before, after = (_performance(new, reported, decided, rare, weight) for decided in (was, now))
    gained, lost, optimistic = now.alert & ~was.alert, was.alert & ~now.alert, overlap != 0
    label = "Saving" if new.decision.costs else measure_label(reported.name)
    text = (
        f"{log_text(log, added)}\n\n{performance_table(label, before, after, optimistic)}\n\n"
        f"Alerts gained: {gained.sum():,} ({rare[gained].sum():,} rare). "
        f"Alerts lost: {lost.sum():,} ({rare[lost].sum():,} rare).\n\n"
        f"{wrapped(overlap_caveat(overlap))}\n{figures(new.training)}"
    )
    return Edit(new, before, after, positions[gained], positions[lost], optimistic, text)


def _read_rows(
    model: Model, table: Table, y: Any, weight: Any, groups: Any, times: Any
) -> tuple[Inputs, Ints]:
    """The rows of positive weight, under the model's names, and their positions."""
    if not table.n_rows:
        raise RareBoostError("The table has no rows. Give labelled rows to refit the model on.")
    rows = read_labelled(model, table, y, weight, groups, times)
    aligned, kept = rows.features.table, np.flatnonzero(rows.weight)
    common_rows, rare_rows = np.bincount(rows.rare[kept], minlength=2)
    if min(rare_rows, common_rows) < _MIN_ROWS:
        raise RareBoostError(
            f"There are {rare_rows:,} rare and {common_rows:,} common rows, too few to refit "
            f"on. Give at least {_MIN_ROWS} of each."
        )
    inputs = read_inputs(table, rows.rare, rows.weight, groups, times, True)
    aligned = aligned if len(kept) == aligned.n_rows else aligned.take(kept)
    return dataclasses.replace(inputs, table=aligned), kept


def _training_overlap(model: Model, rows: Inputs) -> float | None:
    """The share of the rows that were training rows, or None if that cannot be told."""
    training, rare = model.training, np.flatnonzero(rows.rare)
    hashes = sample_hashes(training.fingerprint, model.schema, rows.table.take(rare))
    same_size = (training.rows, training.rare_rows) == (len(rows.rare), len(rare))
    share = seen_share(training.fingerprint, hashes, same_size)
    return 1.0 if share and share >= _FULL_OVERLAP else share


def _folds(model: Model, rows: Inputs, gap: Any, overlap: float | None) -> list[Fold]:
    """No folds for a network, which is not refitted, or for rows that the rules were learned on."""
    span, rng = read_gap(gap, rows), np.random.default_rng(0)
    if overlap == 1 or not model.scorer.editable:
        return []
    roles = {"groups": rows.groups, "times": rows.times, "gap": gap}
    if omitted := [k for k in roles if roles[k] is None and model.training.settings.get(k)]:
        options = " and ".join(f"{name}= (--{name.removesuffix('s')})" for name in omitted)
        warn(f"The model was fitted with {options}. Give the same, or the refit is flattered.")
    if not (folds := make_folds(rows.rare, _FOLDS, rng, rows.groups, rows.times, span)):
        warn("Split by group or time, the rare rows fill no fold, so the figures are optimistic.")
    return folds


def _listed(value: Any) -> list[Any]:
    return [] if value is None else [value] if np.isscalar(value) else list(value)


def _common_weight(model: Model, rows: Inputs, common_kept: float | None) -> float:
    if common_kept is not None:
        return common_weight(rows, common_kept, None)
    factor, curve = model.training.common_weight, model.training.own_curve
    odds = rows.weight[rows.rare].sum() / rows.weight[~rows.rare].sum()
    shift = math.log(odds * curve.fp[-1] / curve.tp[-1])
    if abs(shift - math.log(factor)) > max(abs(shift), math.log(1.5)):
        raise RareBoostError(
            f"The model counts each common row as {factor:.4g}, to correct for sampling, but these "
            "rows do not look sampled. State the share of common rows that they kept with "
            "common_kept= (--common-kept); 1 means all."
        )
    return factor


def _warn_of_problems(old: Model, new: Model, added: tuple[Rule, ...]) -> None:
    if new.training.unmet:
        warn(new.training.unmet)
    for rule in added:
        if not rule.vote:
            warn(
                f"Rule #{rule.id} has the vote 0: no row here meets it, or the labels ask for a "
                "vote that a monotone column forbids. To force the alert, use an override."
            )
    removed = len(old.rules) + len(added) - len(new.rules)
    if old.rules and not new.rules:
        warn("No rule is left, so every row has the same score. Add one, or fit a new model.")
    elif removed > max(len(old.rules) / 4, 10):
        warn(
            f"{removed:,} of {len(old.rules):,} rules are gone, and an edit learns no new ones. "
            "A new fit with --drop may do better."
        )


def _goal_changes(old: Model, new: Model, bands: BandGoals | None) -> list[str]:
    if bands is not None:
        named = (f"{name}={goal}" if goal else name for name, goal in bands.items())
        return [f"set the bands {', '.join(named)}"]
    name = new.training.measure
    return [f"set the measure to {name}"] if name != old.training.measure else []


def _performance(
    model: Model, measure: Measure, decided: Decided, rare: Bools, weight: Floats
) -> Performance:
    counts = confusion(decided.alert, rare, weight)
    value = float(measure.objective(*counts))
    if costs := model.decision.costs:
        net = np.asarray(decided.value) * rare - costs.review_cost
        value = float((weight * net)[decided.alert].sum())
    ranking = sweep(decided.margin, rare, weight).average_precision
    rates = float(precision(*counts)), float(recall(*counts))
    return Performance(value, *rates, ranking, int(decided.alert.sum()))
