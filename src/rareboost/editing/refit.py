"""After its rules have changed, a model's votes, calibration, decision and record."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rareboost.editing.rules import Draft
from rareboost.editing.votes import Evidence, Refit
from rareboost.errors import RareBoostError, warn
from rareboost.measures import Measure, Score, as_measure, confusion
from rareboost.model.calibration import Calibration, platt
from rareboost.model.curve import curve_of
from rareboost.model.decisions import Bands, Decision, ExpectedValue, Threshold, overriding
from rareboost.model.fingerprint import Fingerprint, fingerprint_of
from rareboost.model.profile import profile_of
from rareboost.model.rules import MAX_SHORT, RuleSet
from rareboost.model.thresholds.bands import Goals, aim_bands, read_bands
from rareboost.model.thresholds.expected_value import Chances, Stakes, aim_saving
from rareboost.model.thresholds.tuning import aim
from rareboost.model.training import Source, TrainingInfo
from rareboost.runtime.progress import Progress
from rareboost.table.table import Table
from rareboost.table.values import Flags, Floats, Rows
from rareboost.trained_model import Model


class Goal(NamedTuple):
    """What the decision is to be chosen for."""

    measure: Measure | None
    bands: Goals | None


class _Held(NamedTuple):
    """Margins that stand for those of new rows. Folds by time leave the earliest rows out."""

    rows: Rows
    margin: Floats
    source: Source


def read_goal(model: Model, measure: str | Score | None, bands: Goals | None) -> Goal:
    decision, name = model.decision, model.training.measure
    stated = None if measure is None else as_measure(measure)
    if isinstance(decision, ExpectedValue):
        if bands is not None or (stated and not stated.budget):
            raise RareBoostError(
                "This model decides by expected saving, so its goal can only be a budget, such "
                "as alerts=0.02. For another, fit it again without a value column."
            )
    elif bands is not None or isinstance(decision, Bands):
        if stated:
            raise RareBoostError(
                "Bands have a goal each, in place of one measure. Give all the bands anew with "
                "bands= (--band), and leave the measure out."
            )
        if bands is not None:
            read_bands(bands)
            return Goal(None, bands)
        assert isinstance(decision, Bands)
        kept = {band.name: band.measure for band in decision.bands}
        return Goal(None, {**kept, decision.otherwise: None})
    if not stated and name and name.startswith("function:"):
        raise RareBoostError(f"The model keeps only the name of {name}. Give the measure again.")
    return Goal(stated or (as_measure(name) if name else None), None)


def refitted(old: Model, draft: Draft, goal: Goal, evidence: Evidence, progress: Progress) -> Model:
    model, record, (table, rare, weight, *_) = draft.model, draft.model.training, evidence
    held = _Held(np.arange(len(rare)), evidence.old_margin - evidence.optimism, record.source)
    trained = np.log(record.own_curve.tp[-1] / record.own_curve.fp[-1])
    reweighted = abs(_prior(rare, weight) - trained) > 0.01
    # On rows that it has learned from, an unchanged scorer has nothing new to learn.
    if model.scorer is not old.scorer or draft.added or evidence.seen < 1 or reweighted:
        model, held = _votes(draft, evidence, progress)
        judged = held.margin, rare[held.rows], weight[held.rows]
        record = replace(record, source=held.source, curve=curve_of(*judged), shorter=())
        record = replace(record, fingerprint=_joined(model, table, rare))
        model = replace(model, calibration=_calibration(*judged))
    own = model.scorer.margin(model.schema, table)
    model = replace(model, training=replace(record, own_curve=curve_of(own, rare, weight)))
    if isinstance(model.decision, ExpectedValue):
        decision, record = _by_saving(model, goal, evidence, own, held)
    else:
        decision, record = _by_threshold(old, model, goal, evidence, own, held)
    if record.unmet:
        warn(record.unmet)
    decision = replace(decision, overrides=model.decision.overrides)
    model = replace(model, decision=decision, training=record)
    return replace(model, training=replace(record, profile=profile_of(model, table, rare, weight)))


def _calibration(margin: Floats, rare: Flags, weight: Floats) -> Calibration:
    if not np.ptp(margin):
        return Calibration(1.0, _prior(rare, weight) - float(margin[0]), True)
    return platt(margin, rare, weight)


def _prior(rare: Flags, weight: Floats) -> float:
    return float(np.log(weight[rare].sum() / weight[~rare].sum()))


def _votes(draft: Draft, evidence: Evidence, progress: Progress) -> tuple[Model, _Held]:
    """The model with new votes, if it has rules, and the margins to judge it by."""
    model, table, rows = draft.model, evidence.table, np.arange(len(evidence.rare))
    margin = evidence.old_margin
    source: Source = "validation rows"
    if isinstance(model.scorer, RuleSet):
        # A short model's scores are tied, so a row's rank says nothing of its own optimism.
        voters = (
            evidence if len(model.rules) > MAX_SHORT else evidence._replace(optimism=0 * margin)
        )
        refit = Refit(model, draft.added, voters)
        model = replace(model, scorer=refit.on(rows))
        margin, source = model.scorer.margin(model.schema, table), "training rows"
        if not model.rules:
            return model, _Held(rows, margin, source)
        if folds := evidence.folds:
            for done, (train, held) in enumerate(folds):
                progress("Refitting the votes", done, len(folds))
                margin[held] = refit.on(train).margin(model.schema, table.take(held))
            rows, source = np.sort(np.concatenate([fold.held for fold in folds])), "out of fold"
    if evidence.seen:
        source = "corrected training rows" if evidence.optimism.any() else "training rows"
    return model, _Held(rows, (margin - evidence.optimism)[rows], source)


def _joined(model: Model, table: Table, rare: Flags) -> Fingerprint | None:
    """The old fingerprint with these rows added, since the model has now learned from them too."""
    old, schema = model.training.fingerprint, model.schema
    if old is None or any(c.name not in table.names for c in schema.columns if not c.left_out):
        return old
    new = fingerprint_of(schema, table.take(np.flatnonzero(rare)))
    limit = min(old.limit, new.limit)
    hashes = sorted(h for h in {*old.hashes, *new.hashes} if h <= limit)
    return Fingerprint(tuple(hashes), limit, max(old.twins, new.twins))


def _pinned(score: Floats, forced: Floats, top: Floats | float, bottom: float) -> Floats:
    """With overridden rows at the ends, so that a floor or a budget counts them."""
    return np.select([forced > 0, forced < 0], [top, bottom], score)


def _by_saving(
    model: Model, goal: Goal, evidence: Evidence, own: Floats, held: _Held
) -> tuple[Decision, TrainingInfo]:
    (table, rare, weight, *_), decision = evidence, model.decision
    assert isinstance(decision, ExpectedValue)
    forced, rows = overriding(decision).margin(model.schema, table), np.arange(len(own))
    value = np.maximum(decision.values(table), 1e-9)
    sure = 2 * max(float(value.max()), decision.review_cost) / value
    trained, judged = (
        Chances(at, _pinned(model.calibration.probability(margin), forced[at], sure[at], 0.0))
        for margin, at in ((own, rows), (held.margin, held.rows))
    )
    stakes = Stakes(decision.column, decision.review_cost)
    return aim_saving(stakes, goal.measure, model.training, (table, rare, weight), trained, judged)


def _by_threshold(
    old: Model, model: Model, goal: Goal, evidence: Evidence, own: Floats, held: _Held
) -> tuple[Decision, TrainingInfo]:
    (table, rare, weight, *_), record, calibration = evidence, model.training, model.calibration
    forced = overriding(model.decision).margin(model.schema, table)
    ends = max(own.max(), held.margin.max()) + 1, min(own.min(), held.margin.min()) - 1
    measure, aiming = goal.measure or as_measure("f1"), record
    truth = rare[held.rows], weight[held.rows]
    if forced.any() and (goal.bands or measure.constraint):
        curve = curve_of(_pinned(held.margin, forced[held.rows], *ends), *truth)
        own_curve = curve_of(_pinned(own, forced, *ends), rare, weight)
        aiming = replace(record, curve=curve, own_curve=own_curve)
    decision: Threshold | Bands
    if goal.bands:
        decision, aimed = aim_bands(aiming, calibration, goal.bands)
    elif goal.measure is None and calibration is old.calibration:
        assert isinstance(model.decision, Threshold)
        decision, aimed = model.decision, record  # the algorithm's own decision stands
    else:
        decision, aimed = aim(aiming, calibration, measure)
    if aiming is record and (model.decision.overrides or old.decision.overrides):
        alert = _pinned(held.margin, forced[held.rows], np.inf, -np.inf) > decision.margin
        counts = confusion(alert, *truth)
        aimed = replace(aimed, counts=counts, measure_value=float(measure.objective(*counts)))
    return decision, replace(aimed, curve=record.curve, own_curve=record.own_curve)
