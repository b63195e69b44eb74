"""From a learner's margins to a finished model: calibration, threshold and record."""

import hashlib
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rareboost._version import __version__
from rareboost.learn.task import Learned, Task
from rareboost.measures import as_measure, confusion, sweep
from rareboost.model.calibration import Calibration, log_loss, platt
from rareboost.model.curve import Curve, curve_of
from rareboost.model.decisions import ExpectedValue, Threshold
from rareboost.model.fingerprint import fingerprint_of
from rareboost.model.profile import profile_of
from rareboost.model.rules import RuleSet, off_grid, on_grid
from rareboost.model.thresholds.bands import Goals, aim_bands, read_bands
from rareboost.model.thresholds.expected_value import Chances, Stakes, aim_saving
from rareboost.model.thresholds.tuning import aim
from rareboost.model.training import Setting, Source, TrainingInfo
from rareboost.runtime.progress import Progress
from rareboost.table.target import Target
from rareboost.table.values import Categories, Dates, Flags, Floats
from rareboost.trained_model import Model

_NO_SIGNAL = (
    "No column tells the rare rows from the others better than chance, so the model is constant. "
    "Check the target, or add rows or columns."
)


class Whole(NamedTuple):
    """The table that a task's rows were sampled from."""

    rows: int
    rare_rows: int
    # A pass over it: exact counts at a curve's thresholds, of the score that the model ranks by.
    recount: Callable[[Model, Curve, Progress], Curve]
    release: Callable[[], None]  # removes what was kept in case of an interruption


class Order(NamedTuple):
    """What the user asked for, beyond the task."""

    target: Target
    method: str
    settings: dict[str, Setting]
    policy: Stakes | Goals | None = None  # money or bands, in place of the measure's threshold
    common_weight: float = 1.0
    whole: Whole | None = None
    notes: tuple[str, ...] = ()  # the warnings given before training


def finish(task: Task, learned: Learned, order: Order, threads: int) -> Model:
    rows, whole = task.rows, order.whole
    margin = learned.scorer.margin(task.schema, task.table, threads)
    held = margin[task.held] if task.validated else learned.held_margin
    model, own = _undecided(task, learned, order, margin[rows], held)
    if isinstance(order.policy, Stakes):
        model = _by_saving(task, model, order.policy, own, held, whole)
    else:
        if whole and _rests_on_own_scores(task, order.policy, model.training):
            model = replace(model, training=_recounted(task, model, whole))
        model = _by_threshold(task, model, order.policy)
    table = task.table if len(rows) == task.table.n_rows else task.table.take(rows)
    profile = profile_of(model, table, task.rare[rows], task.weight[rows])
    return replace(model, training=replace(model.training, profile=profile))


def _undecided(
    task: Task, learned: Learned, order: Order, own: Floats, held_margin: Floats
) -> tuple[Model, Floats]:
    """The calibrated model with the algorithm's own decision, and its training rows' margins."""
    scorer, rows, held = learned.scorer, task.rows, task.held
    rare, weight = task.rare[rows], task.weight[rows]
    judged = (held_margin, task.rare[held], task.weight[held])
    calibration = Calibration(learned.log_odds_per_margin)
    source: Source = "training rows"
    if task.folds:
        source = "validation rows" if task.validated else "out of fold"
        calibration = platt(*judged)
    constant = np.ptp(own) == 0 or (bool(task.folds) and _is_chance(calibration, *judged))
    if constant:
        prior = on_grid(math.log(weight[rare].sum() / weight[~rare].sum()))
        scorer, own = RuleSet(prior, ()), np.full(len(rows), prior)
        calibration, source = Calibration(calibrated=calibration.calibrated), "training rows"
    threshold = Threshold(off_grid(max(float(own[0]), 0.0) if constant else 0.0))
    curve = own_curve = curve_of(own, rare, weight)
    if source != "training rows":
        curve = curve_of(*judged)
    record = TrainingInfo(
        method=order.method,
        settings=order.settings,
        version=__version__,
        rows=order.whole.rows if order.whole else len(rows),
        rare_rows=order.whole.rare_rows if order.whole else int(rare.sum()),
        data_hash=data_hash(task),
        source=source,
        curve=curve,
        own_curve=own_curve,
        counts=confusion(own > threshold.margin, rare, weight),
        notes=(*order.notes, *learned.notes, *([_NO_SIGNAL] if constant else [])),
        shorter=() if constant else learned.shorter,
        common_weight=order.common_weight,
        monotone=learned.monotone,
        fingerprint=fingerprint_of(task.schema, task.table.take(rows[rare])),
    )
    return Model(task.schema, order.target, scorer, calibration, threshold, record), own


def _rests_on_own_scores(task: Task, bands: Goals | None, record: TrainingInfo) -> bool:
    """Whether the threshold or the figures come from the model's margins on its training rows."""
    measures = read_bands(bands)[0].values() if bands else [task.measure]
    budgeted = any(measure and measure.budget for measure in measures)
    varies = len(record.own_curve.margins) > 1
    return varies and (budgeted or record.source == "training rows")


def _recounted(task: Task, model: Model, whole: Whole) -> TrainingInfo:
    """The record with the counts of the whole table in place of the sample's estimates."""
    record, at = model.training, off_grid(0.0)
    thresholds = tuple(sorted({*record.own_curve.thresholds, at}, reverse=True))
    own = whole.recount(model, replace(record.own_curve, thresholds=thresholds), task.progress)
    tp, fp, tn, fn = (float(count[own.cut_at(at)]) for count in own.counts)
    curve = own if record.source == "training rows" else record.curve
    return replace(record, curve=curve, own_curve=own, counts=(tp, fp, tn, fn))


def _by_threshold(task: Task, model: Model, bands: Goals | None) -> Model:
    decision, record = model.decision, model.training
    if bands is not None:
        decision, record = aim_bands(record, model.calibration, bands)
    elif task.measure:
        decision, record = aim(record, model.calibration, task.measure)
    else:
        record = replace(record, measure_value=float(as_measure("f1").objective(*record.counts)))
    return replace(model, decision=decision, training=record)


def _by_saving(
    task: Task, model: Model, stakes: Stakes, own: Floats, held: Floats, whole: Whole | None
) -> Model:
    record, probability = model.training, model.calibration.probability
    trained = judged = Chances(task.rows, probability(own))
    if record.source != "training rows":
        judged = Chances(task.held, probability(held))

    def recount(saving: ExpectedValue, curve: Curve) -> Curve:
        deciding = replace(model, decision=saving)
        return whole.recount(deciding, curve, task.progress) if whole else curve

    labelled = task.table, task.rare, task.weight
    decision, training = aim_saving(
        stakes, task.measure, record, labelled, trained, judged, recount
    )
    return replace(model, decision=decision, training=training)


def _is_chance(calibration: Calibration, margin: Floats, rare: Flags, weight: Floats) -> bool:
    """Whether held-out margins neither lower the loss significantly nor rank well."""
    weight = weight / weight[rare].mean()
    prior = np.full(len(rare), math.log(weight[rare].sum() / weight[~rare].sum()))
    log_odds = calibration.slope * margin + calibration.offset
    # Uneven weights make chance gains larger, by the gradient's variance over the Hessian.
    share = np.average(rare, weights=weight)
    noise = ((weight * (rare - share)) ** 2).sum() / (weight.sum() * share * (1 - share))
    if log_loss(prior, rare, weight) - log_loss(log_odds, rare, weight) > 4 * noise:
        return False
    return sweep(margin, rare, weight).roc_auc < 0.65


def data_hash(task: Task) -> str:
    """SHA-256 of the training labels and values."""
    digest = hashlib.sha256(task.rare[task.rows].tobytes())
    for name in task.schema.by_name:
        if task.schema.by_name[name].left_out:
            continue
        values = task.table[name]
        if isinstance(values, Categories):
            digest.update("\0".join(values.labels).encode(errors="replace"))
            digest.update(values.codes[task.rows].tobytes())
        else:
            digest.update(
                (values.ticks if isinstance(values, Dates) else values)[task.rows].tobytes()
            )
    return digest.hexdigest()
