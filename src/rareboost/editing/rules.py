"""Apply a user's edits to a model's rules and overrides, before any vote is refitted."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from rareboost.errors import RareBoostError, listing, suggestion, warn
from rareboost.features.feature import Feature
from rareboost.features.feature_set import FeatureTable
from rareboost.features.tokenizer import quote_name
from rareboost.model.conditions import Among, Condition, rule_text
from rareboost.model.data import rules_and_overrides
from rareboost.model.decisions import Override
from rareboost.model.profile import Labels
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule, Stage
from rareboost.model.text.parsing import parse_rule
from rareboost.runtime.text import counted
from rareboost.table.schema import Schema
from rareboost.table.table import Table
from rareboost.table.values import Categories
from rareboost.trained_model import Model


class RuleEdits(NamedTuple):
    remove: list[int | str]
    forbid: list[str]
    add: list[str]
    always: list[str]
    never: list[str]


class PendingEdit(NamedTuple):
    """A model before its refit. The added rules have no votes yet, and are not in it."""

    model: Model
    added: tuple[Rule, ...]
    log: list[str]


def _needed_signs(conditions: tuple[Condition, ...], model: Model, table: Table) -> set[int]:
    """The signs that its conditions ask of a rule's vote, for the margin to stay monotone."""
    signs, features = set[int](), FeatureTable(model.feature_set, table)
    for c in conditions:
        definition = model.feature_set[c.feature]
        directions = features.directions(c.feature, model.training.monotone)
        steps = c.steps(definition.labels, definition.key)
        # Even `is missing` turns on and off again where a monotone divisor passes zero.
        signs |= directions if len(directions) > 1 else {d * s for d in directions for s in steps}
    return signs


def vote_sign(rule: Rule, model: Model, table: Table) -> int:
    """The sign that the vote needs for the margin to stay monotone, or 0 if any will do.

    A formula's direction depends on the signs in its other columns. These rows may have other
    signs than the training rows had, so a rule that has a vote keeps the sign of that.
    """
    signs, monotone = _needed_signs(rule.conditions, model, table), model.training.monotone
    formulas = tuple(c for c in rule.conditions if c.feature.operator)
    bound = [name for name in _inputs(model, formulas) if name in monotone]
    if bound and rule in model.rules:
        sign = 1 if rule.vote > 0 else -1 if rule.vote < 0 else min(signs, default=0)
        if signs - {sign}:
            warn(
                f"Rule #{rule.id} is not monotone in {listing(bound)} on all of these rows, since "
                "a column in its formula has signs that it lacked before. Check those rows, or "
                "remove the rule."
            )
        return sign
    if len(signs) > 1:
        tested = dict.fromkeys(name for c in rule.conditions for name in _inputs(model, (c,)))
        names = listing(name for name in tested if name in monotone)
        raise RareBoostError(
            f"The model is monotone in {names}, and no vote for the rule {rule} would keep it so. "
            "Bound each such column on one side, and all towards more risk or all towards less."
            + " A formula must move one way with it, as balance / max(limit, 1) does."
            * bool(bound)
        )
    return signs.pop() if signs else 0


def apply_changes(model: Model, changes: RuleEdits, table: Table) -> PendingEdit:
    """Removals come first, so one edit can replace a rule. A new rule gets an ID never used."""
    training = model.training
    if changes.add or changes.forbid:
        model.scorer.as_rules(
            ", so only its overrides and its measure can be edited. To leave out a column, fit it "
            "again with --drop"
        )
    by_id = {rule.id: rule for rule in rules_and_overrides(model)}
    removed = {(id := _parse_id(value, by_id)): by_id[id] for value in changes.remove}
    log = [f"removed #{id}: {rule}" for id, rule in removed.items()]
    overrides = [o for o in model.decision.overrides if o.id not in removed]
    for name in dict.fromkeys(changes.forbid):
        _check_forbiddable(model, name, overrides)
        affected = {r.id: r for r in model.rules if name in _inputs(model, r.conditions)}
        removed |= affected
        log.append(f"forbade {quote_name(name)}, removing {counted(len(affected), 'rule')}")
    forbidden = tuple(dict.fromkeys([*training.forbidden, *changes.forbid]))
    last_id, added = max([training.last_id, *by_id]), list[Rule]()
    kept = [rule for rule in model.rules if rule.id not in removed]
    for text in changes.add:
        rule = Rule(last_id := last_id + 1, _parse(text, model, table, forbidden), 0.0)
        vote_sign(rule, model, table)
        _refuse_duplicate(rule.conditions, [*kept, *added])
        added.append(rule)
        log.append(f"added #{rule.id}: {rule}")
    new_overrides: list[Override] = []
    for word, texts in (("never", changes.never), ("always", changes.always)):
        for text in texts:
            conditions = _parse(text, model, table, forbidden)
            _refuse_duplicate(conditions, [*new_overrides, *overrides])
            new_overrides.append(Override(last_id := last_id + 1, conditions, word == "always"))
            log.append(f"added #{last_id}: {word} alert if {rule_text(conditions)}")
    edited = replace(
        model,
        schema=_without_risk_groups(model.schema, changes.forbid),
        scorer=model.scorer if len(kept) == len(model.rules) else _without(model, set(removed)),
        decision=replace(model.decision, overrides=(*new_overrides, *overrides)),
        training=replace(training, last_id=last_id, forbidden=forbidden),
    )
    return PendingEdit(edited, tuple(added), log)


def _without_risk_groups(schema: Schema, names: list[str]) -> Schema:
    """A forbidden column's labels are not kept in the model."""
    columns = (replace(c, risk_groups=()) if c.name in names else c for c in schema.columns)
    return replace(schema, columns=tuple(columns))


def _inputs(model: Model, conditions: tuple[Condition, ...]) -> tuple[str, ...]:
    return model.feature_set.inputs(condition.feature for condition in conditions)


def _parse_id(value: int | str, by_id: Mapping[int, Rule]) -> int:
    text = str(value).strip().removeprefix("#")
    if not (text.isdecimal() and len(text) < 20 and int(text) in by_id):
        raise RareBoostError(
            f"The model has no rule or override #{text}. Give an ID that `rareboost show --all` "
            "prints, such as 3 for #3."
        )
    return int(text)


def _check_forbiddable(model: Model, name: str, overrides: list[Override]) -> None:
    if named := model.feature_set.named.get(name):
        raise RareBoostError(
            f"{name!r} is a formula, and only columns can be forbidden. Remove its rules, or "
            f"forbid one of {listing(model.feature_set.inputs([named]))}."
        )
    if name not in model.schema.by_name:
        hint = suggestion(str(name), model.schema.by_name)
        raise RareBoostError(f"The model has no column {name!r} to forbid. {hint}")
    if model.decision.value_feature == Feature(name):
        raise RareBoostError(
            f"{name!r} is the value column, which every alert depends on. To do without it, "
            "fit a new model."
        )
    for override in overrides:
        if name in _inputs(model, override.conditions):
            raise RareBoostError(
                f"The override #{override.id} tests {name!r}. To forbid the column, remove the "
                "override too."
            )


def _parse(
    text: str, model: Model, table: Table, forbidden: tuple[str, ...]
) -> tuple[Condition, ...]:
    def features(used: Iterable[Feature]) -> FeatureTable:
        aligned = model.schema.align(table, model.feature_set.inputs(used))
        return FeatureTable(model.feature_set, aligned)

    def known_labels(feature: Feature) -> list[str]:
        profile, rules = model.training.profile, rules_and_overrides(model)
        sources = [*(profile.columns if profile else ()), *(c for r in rules for c in r.conditions)]
        same = (s for s in sources if s.feature == feature)
        lists = [s.labels for s in same if isinstance(s, Labels | Among)]
        values = features([feature])[feature]
        assert isinstance(values, Categories)
        return list(dict.fromkeys(label for part in (*lists, values.labels) for label in part))

    conditions = parse_rule(text, model.feature_set, known_labels, model.typical)
    if banned := [name for name in _inputs(model, conditions) if name in forbidden]:
        raise RareBoostError(f"{banned[0]!r} is forbidden, so no rule may test it. Leave it out.")
    single = RuleSet(0.0, (Stage((Rule(1, conditions, 1.0),)),))
    if not single.margin(features(single.features)).any():
        warn(f"No row here meets {rule_text(conditions)}.")
    return conditions


def _refuse_duplicate(conditions: tuple[Condition, ...], others: Iterable[Rule | Override]) -> None:
    for other in others:
        if set(other.conditions) == set(conditions):
            raise RareBoostError(
                f"#{other.id} already tests {rule_text(conditions)}. Remove it, or leave it be."
            )


def _without(model: Model, ids: set[int]) -> RuleSet:
    """Rows of a removed rule fall to the next one in its stage. An emptied stage is a constant."""
    scorer = model.scorer.as_rules()
    stages = [replace(s, rules=tuple(r for r in s.rules if r.id not in ids)) for s in scorer.stages]
    intercept = scorer.intercept + sum(stage.default for stage in stages if not stage.rules)
    return RuleSet(intercept, tuple(stage for stage in stages if stage.rules))
