"""Score labelled rows, batch by batch, and say how well a model did."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from rareboost.errors import RareBoostError, listing, warn
from rareboost.evaluation import metrics
from rareboost.evaluation.cells import Cells, cells_of, merged
from rareboost.evaluation.results import Evaluation
from rareboost.learn.inputs import checked_weights, per_row
from rareboost.measures import Measure, as_measure
from rareboost.model.decisions import Decided
from rareboost.model.fingerprint import Hashes, sample_hashes, seen_share
from rareboost.partitions.frames import as_parts
from rareboost.partitions.lazy import is_lazy
from rareboost.runtime.progress import progress_bar
from rareboost.runtime.text import counted
from rareboost.table.table import Table, as_table
from rareboost.table.values import Flags, Floats
from rareboost.trained_model import Model

_FEW = 20  # rare rows, below which every figure is rough


class Labelled(NamedTuple):
    table: Table  # as the model's columns
    rare: Flags
    weight: Floats


@dataclass(frozen=True)
class Summary:
    """All that an evaluation needs of some rows, with an entry for each model."""

    own: list[Cells]
    pairs: list[Cells]  # the first model with each of the others
    hashes: list[Hashes]

    def __add__(self, more: "Summary") -> "Summary":
        return Summary(
            [merged(both) for both in zip(self.own, more.own, strict=True)],
            [merged(both) for both in zip(self.pairs, more.pairs, strict=True)],
            [np.concatenate(both) for both in zip(self.hashes, more.hashes, strict=True)],
        )


def evaluate(
    model: Model,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    against: Mapping[str, Model] | Sequence[Model] | Model = (),
    verbose: bool = False,
) -> Evaluation:
    """How well a model does on labelled rows, each figure with a 95% interval.

    `y` and `sample_weight` may be column names; `y` defaults to the model's own target column.
    Models in `against` are compared with it on the same rows, and for its measure. A Polars
    LazyFrame or a Dask DataFrame is read in batches.
    """
    if not isinstance(against, Mapping):
        others: Sequence[Any] = against if isinstance(against, list | tuple) else [against]
        against = {f"model {i}": other for i, other in enumerate(others, 2)}
    models = [as_model(each) for each in (model, *against.values())]
    if is_lazy(X):
        if not all(isinstance(given, str | None) for given in (y, sample_weight)):
            raise RareBoostError("With a lazy frame, give the labels and weights as column names.")
        parts = as_parts(X)
        summarised = partial(_summary_of, models, y, sample_weight)
        columns = [c.name for each in models for c in each.schema.usable]
        columns += filter(None, [y or models[0].target.name, sample_weight])
        with progress_bar(verbose) as progress:
            batches = parts.map(summarised, columns, step="Scoring", progress=progress)
            summary = reduce(add, batches)
    else:
        summary = _summary_of(models, y, sample_weight, X)
    return conclude(models, list(against), summary, weighted=sample_weight is not None)


def as_model(given: Any) -> Model:
    """A model, or that of a fitted estimator."""
    model = getattr(given, "model_", given)
    if not isinstance(model, Model):
        raise RareBoostError(
            f"Expected a model, but got {type(given).__name__}. Give a fitted estimator, or what "
            "rareboost.load returns."
        )
    return model


def labelled(model: Model, table: Table, y: Any, weight: Any, *others: Any) -> Labelled:
    y = model.target.name if y is None else y
    if y is None:
        raise RareBoostError("The model's target has no name. Give the labels (--target).")
    if isinstance(y, str) and y not in table.names:
        raise RareBoostError(
            f"The table has no column of labels {y!r}; it has {listing(table.names)}. Name the "
            "labels with y= (--target). Rows without labels can be checked with `drift`."
        )
    rare = model.target.is_rare(per_row(table, y, "target column"))
    weights = checked_weights(table, weight)
    return Labelled(without_roles(model, table, y, weight, *others), rare, weights)


def without_roles(model: Model, table: Table, *roles: Any) -> Table:
    """Without the columns named for a role, so that a model of unnamed columns finds its own."""
    return table.without([r for r in roles if isinstance(r, str) and r not in model.schema.by_name])


def _summary_of(models: list[Model], y: Any, weight: Any, X: Any, position: int = 0) -> Summary:
    table = as_table(X)
    rows = labelled(models[0], table, y, weight)
    labels = per_row(table, models[0].target.name if y is None else y, "target column")
    for other in models[1:]:
        if not np.array_equal(other.target.is_rare(labels), rows.rare):
            raise RareBoostError(
                f"One model finds {listing(models[0].target.rare)} and another "
                f"{listing(other.target.rare)}. Compare models of the same rare class."
            )
    return summarise(models, rows, [model.decide(rows.table) for model in models])


def summarise(models: list[Model], rows: Labelled, decided: list[Decided]) -> Summary:
    table, rare, weight = rows
    first = decided[0]
    if first.value is not None and np.isinf(first.value).any():
        row = np.isinf(first.value).argmax() + 1
        raise RareBoostError(f"The value in row {row:,} is infinite. Give an amount.")
    keys: dict[str, Any] = {"margin": first.margin, "alert": first.alert}
    pairs = [
        cells_of(rare, weight, first.value, **keys, other_margin=d.margin, other_alert=d.alert)
        for d in decided[1:]
    ]
    if bands := models[0].decision.band_goals:
        keys["band"] = sum(i * (first.band == name) for i, name in enumerate(bands))
    own = [cells_of(rare, weight, first.value, **keys)]
    own += [
        cells_of(rare, weight, first.value, margin=d.margin, alert=d.alert) for d in decided[1:]
    ]
    rare_rows = table.take(np.flatnonzero(rare & (weight > 0)))
    hashes = [sample_hashes(m.training.fingerprint, m.schema, rare_rows) for m in models]
    return Summary(own, pairs, hashes)


def measure_of(model: Model) -> Measure:
    """The model's measure, or F1 if it has none that can be computed from its name."""
    name = model.training.measure
    return as_measure("f1" if name is None or name.startswith("function:") else name)


def conclude(models: list[Model], names: list[str], summary: Summary, weighted: bool) -> Evaluation:
    model, cells = models[0], summary.own[0]
    if cells.frame.is_empty():
        raise RareBoostError(
            f"The table has no rows{' of positive weight' * weighted}. Give labelled rows."
        )
    costs, bands, measure = model.decision.costs, model.decision.band_goals, measure_of(model)
    counts, figures = metrics.figures_of(cells, measure, costs)
    goal_met = None
    if measure.constraint and not bands:
        goal_met = not measure.constraint.violation(counts.tp, counts.fp, counts.tn, counts.fn)
    notes = _cautions(model, cells, weighted)
    called = ["the model", *(repr(name) for name in names)]
    for name, each, hashes in zip(called, models, summary.hashes, strict=True):
        notes += _seen_in_training(name, each, hashes, cells)
    for note in notes:
        warn(note)
    return Evaluation(
        rows=int(cells["rows"].sum()),
        rare_rows=cells.rare_rows(),
        weighted=weighted,
        counts=counts,
        measure_name=measure.name,
        goal_met=goal_met,
        **{name: figure for name, figure in figures.items() if name != "saving"},
        calibration=metrics.reliability(cells, model.calibration),
        gains=metrics.gains(cells),
        bands=metrics.by_band(cells, bands) if bands else (),
        money=metrics.money(cells, costs) if costs else None,
        against=tuple(
            metrics.rival(name, figures, own, pair, measure, costs)
            for name, own, pair in zip(names, summary.own[1:], summary.pairs, strict=True)
        ),
        warnings=tuple(notes),
    )


def _cautions(model: Model, cells: Cells, weighted: bool) -> list[str]:
    notes, record, rare_rows = [], model.training, cells.rare_rows()
    if not rare_rows or cells.rare.all():
        notes.append(
            f"{'Every' if rare_rows else 'No'} row is labelled {listing(model.target.rare)}, so "
            "most figures are undefined. Give rows of both classes."
        )
    elif rare_rows < _FEW:
        notes.append(f"With only {counted(rare_rows, 'rare row')}, every figure is rough.")
    held = record.curve
    if record.source == "validation rows" and (
        (held.n_rare, round(held.tp[-1] + held.fp[-1])) == (rare_rows, round(cells["weight"].sum()))
    ):
        notes.append(
            "These seem to be the validation rows that chose the threshold and the calibration, "
            "so the figures are a little optimistic."
        )
    if (record.measure or "").startswith("function:"):
        notes.append(f"A model keeps only the name of {record.measure}, so f1 is shown instead.")
    if record.common_weight != 1 and not weighted:
        trained, here = record.rare_rows / record.rows, rare_rows / cells["rows"].sum()
        if abs(logit(here) - logit(trained)) < abs(math.log(record.common_weight)) / 2:
            notes.append(
                "The model was corrected for sampling, and these rows look sampled too. If so, "
                "precision is misstated: give each common row the weight "
                f"{record.common_weight:.4g} (--weight)."
            )
    return notes


def _seen_in_training(name: str, model: Model, hashes: Hashes, cells: Cells) -> list[str]:
    record = model.training
    same_size = (record.rows, record.rare_rows) == (cells["rows"].sum(), cells.rare_rows())
    if not (share := seen_share(record.fingerprint, hashes, same_size)):
        return []
    if not len(hashes):
        found = f"These seem to be the training rows of {name} (as many, and as many rare)"
    elif same_size and share == 1:
        found = f"These are the training rows of {name}"
    else:
        part = "All" if share == 1 else f"About {share:.0%}"
        found = f"{part} of the rare rows checked are training rows of {name}"
    return [f"{found}, so the figures are optimistic. Use rows that it has not seen."]
