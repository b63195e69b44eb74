"""Edit a model, and say what the edit did."""

import dataclasses
import math
import textwrap
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from rareboost.editing.refit import read_goal, refitted
from rareboost.editing.rules import Changes, Draft, apply_changes
from rareboost.editing.votes import gather
from rareboost.errors import RareBoostError, warn
from rareboost.evaluation.evaluate import as_model, labelled
from rareboost.evaluation.tables import amount, measure_label
from rareboost.features.feature_set import FeatureTable
from rareboost.learn.folds import Fold, make_folds
from rareboost.learn.inputs import Inputs, common_weight, read_gap, read_inputs
from rareboost.measures import Measure, Score, as_measure, confusion, precision, recall, sweep
from rareboost.model.decisions import BandGoals, Decided
from rareboost.model.fingerprint import sample_hashes, seen_share
from rareboost.model.text.printing import figures
from rareboost.runtime.progress import progress_bar
from rareboost.runtime.text import aligned, counted, printable
from rareboost.table.table import Table, as_table
from rareboost.table.values import Flags, Floats, Rows
from rareboost.trained_model import Model

_LEAST = 5  # rows of each class, below which a calibration means nothing
_FOLDS = 5
_ALL_SEEN = 0.9


class Outcome(NamedTuple):
    """How a model does on the rows of an edit. With a value column, `measure` is the saving."""

    measure: float
    precision: float
    recall: float
    average_precision: float
    alerts: int


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Edit:
    """The new `model`, and how it compares with the old one on the given rows.

    `gained` and `lost` are the positions of the rows whose alert changed. `optimistic` says that
    the rules were, or may have been, learned on these rows.
    """

    model: Model
    before: Outcome
    after: Outcome
    gained: Rows
    lost: Rows
    optimistic: bool
    _text: str

    def __repr__(self) -> str:
        return self._text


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
    measure: str | Score | None = None,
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
    rows, kept = _rows(old, as_table(X), y, sample_weight, groups, times)
    table, rare, seen = rows.table, rows.rare, _seen(old, rows)
    draft = apply_changes(old, Changes(*map(_listed, (remove, forbid, add, always, never))), table)
    folds, factor = _folds(old, rows, gap, seen), _common_weight(old, rows, common_kept)
    weight = np.where(rare, rows.weight, factor * rows.weight)
    sampled = replace(draft.model.training, common_weight=factor)
    draft = draft._replace(model=replace(draft.model, training=sampled))
    evidence = gather(old, FeatureTable(old.feature_set, table), rare, weight, folds, seen or 0.0)
    with progress_bar(verbose) as progress:
        new = refitted(old, draft, goal, evidence, progress)
    if new.training.unmet:
        warn(new.training.unmet)
    _review(old, new, draft)
    log = [*draft.log, *_goal_changes(old, new, bands)]
    log.append(f"refitted on {counted(len(rare), 'row')}, {rare.sum():,} of them rare")
    record = replace(new.training, edits=(*old.training.edits, *log))
    new = replace(new, training=record)
    judge = goal.measure or as_measure("f1")
    was, now = (each.decide(table) for each in (old, new))
    before, after = (_outcome(new, judge, decided, rare, weight) for decided in (was, now))
    gained, lost = now.alert & ~was.alert, was.alert & ~now.alert
    label = "Saving" if new.decision.costs else measure_label(judge.name)
    parts = [
        "\n".join(printable(line[0].upper() + line[1:]) for line in _with_votes(log, new, draft)),
        _comparison(label, before, after, seen != 0),
        f"Alerts gained: {gained.sum():,} ({rare[gained].sum():,} rare). "
        f"Alerts lost: {lost.sum():,} ({rare[lost].sum():,} rare).",
        f"{textwrap.fill(_caveat(seen), 100)}\n{figures(record)}",
    ]
    return Edit(new, before, after, kept[gained], kept[lost], seen != 0, "\n\n".join(parts))


def _rows(
    model: Model, given: Table, y: Any, weight: Any, groups: Any, times: Any
) -> tuple[Inputs, Rows]:
    """The rows of positive weight, under the model's names, and their positions."""
    if not given.n_rows:
        raise RareBoostError("The table has no rows. Give labelled rows to refit the model on.")
    table, rare, weights = labelled(model, given, y, weight, groups, times)
    table, kept = model.schema.align(table, model.columns), np.flatnonzero(weights)
    common_rows, rare_rows = np.bincount(rare[kept], minlength=2)
    if min(rare_rows, common_rows) < _LEAST:
        raise RareBoostError(
            f"There are {rare_rows:,} rare and {common_rows:,} common rows, too few to refit "
            f"on. Give at least {_LEAST} of each."
        )
    inputs = read_inputs(given, rare, weights, groups, times, True)
    table = table if len(kept) == table.n_rows else table.take(kept)
    return dataclasses.replace(inputs, table=table), kept


def _seen(model: Model, rows: Inputs) -> float | None:
    record, rare = model.training, np.flatnonzero(rows.rare)
    hashes = sample_hashes(record.fingerprint, model.schema, rows.table.take(rare))
    same_size = (record.rows, record.rare_rows) == (len(rows.rare), len(rare))
    share = seen_share(record.fingerprint, hashes, same_size)
    return 1.0 if share and share >= _ALL_SEEN else share


def _folds(model: Model, rows: Inputs, gap: Any, seen: float | None) -> list[Fold]:
    """None for a network, which is not refitted, or for rows that the rules were learned on."""
    span, rng = read_gap(gap, rows), np.random.default_rng(0)
    if seen == 1 or not model.scorer.editable:
        return []
    given = {"groups": rows.groups, "times": rows.times, "gap": gap}
    if lacking := [k for k in given if given[k] is None and model.training.settings.get(k)]:
        options = " and ".join(f"{name}= (--{name.removesuffix('s')})" for name in lacking)
        warn(f"The model was fitted with {options}. Give the same, or the refit is flattered.")
    if not (folds := make_folds(rows.rare, _FOLDS, rng, rows.groups, rows.times, span)):
        warn("Split by group or time, the rare rows fill no fold, so the figures are optimistic.")
    return folds


def _listed(given: Any) -> list[Any]:
    return [] if given is None else [given] if np.isscalar(given) else list(given)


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


def _review(old: Model, new: Model, draft: Draft) -> None:
    for rule in new.rules[len(new.rules) - len(draft.added) :]:
        if not rule.vote:
            warn(
                f"Rule #{rule.id} has the vote 0: no row here meets it, or the labels ask for a "
                "vote that a monotone column forbids. To force the alert, use an override."
            )
    if old.rules and not new.rules:
        warn("No rule is left, so every row has the same score. Add one, or fit a new model.")
    elif len(old.rules) - len(draft.model.rules) > max(len(old.rules) / 4, 10):
        warn(
            f"{len(old.rules) - len(draft.model.rules):,} of {len(old.rules):,} rules are gone, "
            "and an edit learns no new ones. A new fit with --drop may do better."
        )


def _goal_changes(old: Model, new: Model, bands: BandGoals | None) -> list[str]:
    if bands is not None:
        named = (f"{name}={goal}" if goal else name for name, goal in bands.items())
        return [f"set the bands {', '.join(named)}"]
    name = new.training.measure
    return [f"set the measure to {name}"] if name != old.training.measure else []


def _with_votes(log: list[str], new: Model, draft: Draft) -> list[str]:
    for rule in new.rules[len(new.rules) - len(draft.added) :]:
        lead = f"added #{rule.id}"
        log = [
            line.replace(f"{lead}:", f"{lead}, with the vote {rule.vote:+.4f}:", 1) for line in log
        ]
    return log


def _outcome(
    model: Model, judge: Measure, decided: Decided, rare: Flags, weight: Floats
) -> Outcome:
    counts = confusion(decided.alert, rare, weight)
    value = float(judge.objective(*counts))
    if costs := model.decision.costs:
        net = np.asarray(decided.value) * rare - costs.review_cost
        value = float((weight * net)[decided.alert].sum())
    ranking = sweep(decided.margin, rare, weight).average_precision
    rates = float(precision(*counts)), float(recall(*counts))
    return Outcome(value, *rates, ranking, int(decided.alert.sum()))


def _comparison(label: str, before: Outcome, after: Outcome, optimistic: bool) -> str:
    rows = [("On these rows" + " (optimistic)" * optimistic, "Before", "After")]
    names = (label, "Precision", "Recall", "Average precision", "Alerts")
    for name, *pair in zip(names, before, after, strict=True):
        whole = name in ("Saving", "Alerts")
        was, now = (amount(number) if whole else f"{number:.3f}" for number in pair)
        rows.append((name, was, now))
    return aligned(rows, "<>>")


def _caveat(seen: float | None) -> str:
    if seen is None:
        return (
            "The rules may have been learned on these rows; without every training column that "
            "cannot be checked. If they were, all these figures are optimistic."
        )
    if seen:
        which = "these rows" if seen == 1 else f"about {seen:.0%} of these rows"
        return f"The model learned from {which}, so expect less on new ones. Its own estimate:"
    return "The old model had not seen these rows, but the new one has. Its estimate for new rows:"
