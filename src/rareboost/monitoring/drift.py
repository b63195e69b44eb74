"""Compare new rows with what a model expects of them. No labels are needed.

A change is listed if it is beyond chance, and is material if it is also large. A model's scores on
its training rows are too sure and those of its inner folds a little too noisy, so anything between
the two is expected.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from rareboost.errors import RareBoostError
from rareboost.evaluation.evaluate import as_model, without_roles
from rareboost.features.feature_set import FeatureTable
from rareboost.learn.inputs import per_row, read_weights
from rareboost.learn.profiling import draw_by_weight, firing
from rareboost.measures import alert_share, precision, recall
from rareboost.model.curve import Curve
from rareboost.model.data import features_for, rules_and_overrides
from rareboost.model.decisions import Decided
from rareboost.model.profile import Labels, Profile
from rareboost.monitoring.columns import column_changes
from rareboost.monitoring.periods import periods_of
from rareboost.monitoring.results import Change, Drift, Kind, Period, RuleRate
from rareboost.monitoring.significance import beyond_chance, surprise
from rareboost.runtime.progress import progress_bar
from rareboost.table.table import Table, as_table
from rareboost.table.values import Categories, Flags, Floats, Rows, as_values, is_missing
from rareboost.trained_model import Model

_RATIO = 1.25  # by which alerts, mean probability, precision or recall must move to be material
_SCORE_GAP = 0.15  # in the share of rows above some score
_RULE_RATIO = 1.5
_MANY_ALERTS = 0.15  # the share of the alerts that one column or rule must add or take
_NO_PROFILE = (
    "This model has no profile, so only alert volume and scores were compared, and not rules' "
    "firing rates, missing shares or unseen categories. To give it one, fit it again, or refit it "
    "with `rareboost edit MODEL DATA -o NEW`."
)
_CONSTANT = "This model reads no column, so nothing in the rows can change its alerts."
_NOT_HELD_OUT = (
    "This model was never measured on held-out rows, so fewer alerts, other scores and lower "
    "precision than in training are to be expected, and raise no alarm."
)


class Expected(NamedTuple):
    alerts: tuple[float, float]
    probability: tuple[float, float]
    rows: float  # that these rest on
    held_out: bool


class Batch(NamedTuple):
    """Rows that count alike. Those without a label are neither `rare` nor `common`."""

    features: FeatureTable
    decided: Decided
    rare: Flags
    common: Flags

    def take(self, rows: Rows) -> "Batch":
        decided = Decided(*(None if part is None else part[rows] for part in self.decided))  # type: ignore[arg-type]
        return Batch(
            self.features.take(rows, cached=True), decided, self.rare[rows], self.common[rows]
        )


def drift(
    model: Model,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    times: Any = None,
    *,
    verbose: bool = False,
) -> Drift:
    """How new rows differ from those that the model was fitted on, and whether it matters.

    `y`, `sample_weight` and `times` may be column names. Labels are optional, and some may be
    missing; the model's own target column is used if the table has it. `times` adds each period.
    """
    model, given = as_model(model), as_table(X)
    if not given.n_rows:
        raise RareBoostError("The table has no rows. Give the new rows to compare.")
    _check_profile(model)
    y = model.target.name if y is None and model.target.name in given.names else y
    weight, (rare, common) = read_weights(given, sample_weight), _labels(model, given, y)
    periods: dict[str, Rows] = {}
    if times is not None:
        periods = periods_of(as_values(per_row(given, times, "time column"), "times"))
    features = features_for(model, without_roles(model, given, y, sample_weight, times))
    batch, expected = Batch(features, model.decide(features.table), rare, common), _expected(model)
    parts = [("", np.arange(features.n_rows))]
    parts += [(name, rows) for name, rows in periods.items() if weight[rows].any()]
    results: list[Period] = []
    with progress_bar(verbose) as progress:
        for name, rows in parts:
            progress("Comparing", len(results), len(parts))
            drawn = rows[draw_by_weight(weight[rows], len(rows))]
            repeats = len(periods) * 2 if results else 1
            results.append(_period(name, len(rows), model, batch.take(drawn), expected, repeats))
    whole = results[0]
    notes = {
        _NO_PROFILE: model.training.profile is None,
        _NOT_HELD_OUT: not expected.held_out,
        _CONSTANT: not model.columns,
    }
    return Drift(
        material=any(result.material for result in results),
        rows=whole.rows,
        alert_share=whole.alert_share,
        expected_alert_share=expected.alerts,
        mean_probability=whole.mean_probability,
        expected_mean_probability=expected.probability,
        precision=whole.precision,
        expected_precision=float(precision(*model.training.counts)),
        changes=whole.changes,
        rules=whole.rules,
        periods=tuple(results[1:]),
        notes=tuple(note for note, applies in notes.items() if applies),
    )


def _check_profile(model: Model) -> None:
    if (profile := model.training.profile) is None:
        return
    features = [model.feature_set.monitored(name) for name in model.columns]
    wanted = {(feature, model.feature_set[feature].categorical) for feature in features}
    kept = {(spread.feature, isinstance(spread, Labels)) for spread in profile.columns}
    if kept != wanted or len(profile.fires) != len(rules_and_overrides(model)):
        raise RareBoostError(
            "The model's profile does not match its rules. To renew it, refit the model with "
            "`rareboost edit MODEL DATA -o NEW`."
        )


def _labels(model: Model, table: Table, y: Any) -> tuple[Flags, Flags]:
    """Which rows are known to be rare, and which to be common."""
    rare = np.zeros(table.n_rows, bool)
    if y is None:
        return rare, rare
    values = as_values(per_row(table, y, "target column"), "y")
    known = ~is_missing(values)
    if isinstance(values, Categories):
        known = values.lookup(np.array([bool(x.strip()) for x in values.labels], bool), False)
    if known.any():
        rare[known] = model.target.is_rare(values[known])
    return rare, known & ~rare


def _above(curve: Curve, margins: Any) -> Any:
    """The share of the curve's rows above each margin."""
    return np.interp(margins, curve.thresholds[::-1], curve.shares[::-1])


def _expected(model: Model) -> Expected:
    record, decision, profile = model.training, model.decision, model.training.profile
    curves, alerts = (record.curve, record.own_curve), [float(alert_share(*record.counts))]
    if decision.costs:  # its alerts depend on values, of which the curves know nothing
        alerts += [profile.alerts] if profile else []
    else:
        overridden = profile.overridden if profile else 0.0
        alerts += [max(float(_above(curve, decision.cutoff)) + overridden, 0.0) for curve in curves]
    means = [
        float(np.diff(alert_share(*c.counts)) @ model.calibration.probability(np.array(c.margins)))
        for c in curves
    ]
    held = record.curve
    rows = min(record.rows, held.n_rare * (1 + held.fp[-1] / held.tp[-1]))
    held_out = record.source != "training rows" or not model.scorer.features
    return Expected((min(alerts), max(alerts)), (min(means), max(means)), rows, held_out)


def _period(
    name: str, rows: int, model: Model, batch: Batch, expected: Expected, repeats: int
) -> Period:
    alert, profile, size = batch.decided.alert, model.training.profile, batch.features.n_rows
    bar = beyond_chance(4 * repeats)
    changes = [
        *_levels(batch, expected, bar),
        *_shifted_scores(model, batch, expected, bar),
        *_fallen_rates(model, batch, expected, bar),
    ]
    rules: tuple[RuleRate, ...] = ()
    if profile:
        many = max(_MANY_ALERTS * max(expected.alerts[1] * size, float(alert.sum())), 3.0)
        changes += column_changes(model, profile, batch.features, repeats, many)
        rules, rule_changes = _rules(model, profile, batch, repeats, many)
        changes += rule_changes
    if rows != size:  # weights made the batch smaller
        changes = [replace(c, effect=c.effect and c.effect * rows / size) for c in changes]
    changes.sort(key=lambda c: (not c.material, c.column is None, -abs(c.effect or 0.0)))
    tp, fp = int((alert & batch.rare).sum()), int((alert & batch.common).sum())
    return Period(
        name,
        rows,
        float(alert.mean()),
        float(batch.decided.probability.mean()),
        tp / (tp + fp) if tp + fp else None,
        tuple(changes),
        rules,
        any(change.material for change in changes),
    )


def _levels(batch: Batch, expected: Expected, bar: float) -> Iterator[Change]:
    decided, size = batch.decided, batch.features.n_rows
    levels: list[tuple[Kind, str, tuple[float, float], float]] = [
        ("alerts", "rows flagged", expected.alerts, float(decided.alert.mean())),
        ("scores", "mean probability", expected.probability, float(decided.probability.mean())),
    ]
    for kind, what, (low, high), found in levels:
        nearest = min(max(found, low), high)
        if surprise(nearest, expected.rows, found, size) > bar:
            large = found >= _RATIO * nearest or (expected.held_out and found * _RATIO <= nearest)
            effect = (found - nearest) * size if kind == "alerts" else None
            yield Change(kind, what, nearest, found, large, effect)


def _shifted_scores(model: Model, batch: Batch, expected: Expected, bar: float) -> Iterator[Change]:
    """The score at which the share of rows above it is furthest from what was expected."""
    record, size = model.training, batch.features.n_rows
    cuts = np.array(record.own_curve.thresholds)
    own, held = _above(record.own_curve, cuts), _above(record.curve, cuts)
    above = 1 - np.sort(batch.decided.margin).searchsorted(cuts) / size
    within = np.clip(above, np.minimum(own, held), np.maximum(own, held))
    gap = np.abs(above - within) * (surprise(within, expected.rows, above, size) > bar + 3)
    chance = model.calibration.probability(cuts)
    gap *= chance >= expected.probability[1]  # among rows of less than average risk, none matters
    if expected.held_out and gap[k := int(gap.argmax())] >= _SCORE_GAP:
        what = f"probability above {chance[k]:.3g}"
        yield Change("scores", what, float(within[k]), float(above[k]), True)


def _fallen_rates(model: Model, batch: Batch, expected: Expected, bar: float) -> Iterator[Change]:
    counts, curve, alert = model.training.counts, model.training.curve, batch.decided.alert
    hits, alerts = (int((alert & rows).sum()) for rows in (batch.rare, batch.rare | batch.common))
    # The alerts that the expected precision rests on, in rows and not in weight.
    base_alerts = sum(counts[:2]) * curve.n_rare / curve.tp[-1]
    base_alerts = min(base_alerts, expected.rows * alert_share(*counts))
    rates: list[tuple[Kind, float, float, int]] = [
        ("precision", float(precision(*counts)), base_alerts, alerts),
        ("recall", float(recall(*counts)), curve.n_rare, int(batch.rare.sum())),
    ]
    for kind, was, base, judged in rates:
        if judged and (now := hits / judged) < was and surprise(was, base, now, judged) > bar:
            yield Change(kind, kind, was, now, expected.held_out and now * _RATIO <= was)


def _rules(
    model: Model, profile: Profile, batch: Batch, repeats: int, many_alerts: float
) -> tuple[tuple[RuleRate, ...], list[Change]]:
    rules, size = rules_and_overrides(model), batch.features.n_rows
    groups = [np.ones(size, bool), batch.rare, batch.rare | batch.common]
    every, rare, known = firing(model, batch.features, batch.decided, groups)
    expected, found = np.array(profile.fires), every.fires / size
    rates = tuple(
        RuleRate(rule.id, now, was, hits / judged if judged else None, sure)
        for rule, now, was, hits, judged, sure in zip(
            rules, found.tolist(), profile.fires, rare.fires.tolist(), known.fires.tolist(),
            profile.precision, strict=True,
        )
    )  # fmt: skip
    # Extra firings are like those seen now, and lost ones like those in training.
    pivotal = np.where(
        found > expected, every.pivotal / np.maximum(every.fires, 1), profile.pivotal
    )
    effects: Floats = (found - expected) * size * pivotal
    bar = beyond_chance(len(rules) * repeats)
    telling = surprise(expected, profile.scored_rows, found, size) > bar
    changes = []
    for k in np.flatnonzero(telling):
        rule, was, now, effect = rules[k], float(expected[k]), float(found[k]), float(effects[k])
        if any(model.feature_set[c.feature].seasonal for c in rule.conditions):
            continue  # any batch has its own weekdays and months
        large = max(was, now) >= _RULE_RATIO * min(was, now) and abs(effect) >= many_alerts
        what = f"#{rule.id} fires: {rule}"
        changes.append(Change("rule", what, was, now, large, effect, rule=rule.id))
    return rates, changes
