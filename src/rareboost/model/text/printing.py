"""A model as text for people."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from rareboost.errors import listing
from rareboost.features.feature import Feature
from rareboost.measures import alert_share, recall
from rareboost.model.decisions import Bands, ExpectedValue, Override
from rareboost.model.network import Network
from rareboost.model.rules import Condition, Rule, RuleSet
from rareboost.model.text.syntax import condition_text, feature_text
from rareboost.model.training import TrainingInfo
from rareboost.runtime.text import aligned, counted, printable

if TYPE_CHECKING:
    from rareboost.trained_model import Model

LONG = 50  # a model with more rules is summarised
_SHOWN = 10  # rules, and columns, in a summary
_WIDTH = 100


def size(model: "Model") -> str:
    if isinstance(scorer := model.scorer, Network):
        parts = {"input": len(scorer.inputs), "hidden unit": len(scorer.units)}
    else:
        conditions = sum(len(rule.conditions) for rule in scorer.rules)
        parts = {"rule": len(scorer.rules), "condition": conditions}
    return ", ".join([printable(model.training.method), *map(counted, parts.values(), parts)])


def describe(model: "Model", max_rules: int | None) -> str:
    return f"{heading(model)}\n\n{body(model, max_rules)}\n\n{policy(model)}"


def heading(model: "Model") -> str:
    target = model.target
    finds = f"Finds {printable(target.name or 'label')} = {listing(target.rare)}: {size(model)}"
    return "\n".join([finds, *_training_lines(model.training)])


def body(model: "Model", max_rules: int | None) -> str:
    if isinstance(model.scorer, Network):
        columns = listing(model.columns, len(model.columns) if max_rules is None else 20)
        return textwrap.fill(f"This is a network, so it has no rules. It reads {columns}.", _WIDTH)
    whole = max_rules is None or len(model.rules) <= max_rules
    return "\n".join(_rule_lines(model.scorer) if whole else _summary_lines(model.scorer))


def policy(model: "Model") -> str:
    """All that follows the rules: overrides, the decision, its figures and the edits."""
    record = model.training
    parts = [
        "\n".join(_override_lines(model.decision.overrides)),
        f"{_decision(model)}\n{figures(record)}",
        _shorter(record),
        "\n".join(f"Edited: {printable(edit)}" for edit in record.edits),
    ]
    return "\n\n".join(filter(None, parts))


def is_staged(scorer: RuleSet) -> bool:
    return any(len(stage.rules) != 1 or stage.default for stage in scorer.stages)


def recipe(scorer: RuleSet) -> str:
    """How the margin is added up."""
    staged = is_staged(scorer)
    votes = (
        "each stage's first vote that applies" if staged else "the vote of every rule that holds"
    )
    return f"Start from {scorer.intercept:+.4f} and add {votes}"


def _training_lines(record: TrainingInfo) -> Iterator[str]:
    yield (
        f"Trained on {counted(record.rows, 'row')}, {record.rare_rows:,} of them rare "
        f"({record.rare_rows / max(record.rows, 1):.2%})"
    )
    if isinstance(sampled := record.settings.get("sampled_rows"), int):
        yield f"Streamed, and fitted on a weighted sample of {sampled:,} rows."
    if record.common_weight != 1:
        yield f"Each common row counts as {record.common_weight:.4g}, to correct for sampling."


def _rule_line(rule: Rule, lead: str = "if") -> Iterator[str]:
    return _line(rule.id, f"{rule.vote:+.4f}", rule.conditions, lead)


def _line(
    id: int, effect: str, conditions: tuple[Condition, ...], lead: str = "if"
) -> Iterator[str]:
    """One rule, broken between conditions where it is too wide."""
    line = f"{f'#{id}':>7}  {effect:>8}  {lead} "
    indent = " " * 19
    for i, text in enumerate(map(condition_text, conditions)):
        if i and len(line) + len(text) + 5 > _WIDTH:
            yield line
            line = f"{indent}   and {text}"
        else:
            line += f" and {text}" if i else text
    yield line


def _rule_lines(scorer: RuleSet) -> Iterator[str]:
    if not scorer.stages:
        yield f"Every row has the margin {scorer.intercept:+.4f}."
        return
    yield f"{recipe(scorer)}:"
    if not is_staged(scorer):
        for rule in scorer.rules:
            yield from _rule_line(rule)
    else:
        for number, stage in enumerate(scorer.stages, 1):
            yield f"Stage {number}"
            for i, rule in enumerate(stage.rules):
                yield from _rule_line(rule, "else if" if i else "if")
            yield f"{'':7}  {stage.default:+8.4f}  {'otherwise' if stage.rules else 'always'}"


def _summary_lines(scorer: RuleSet) -> Iterator[str]:
    weight: dict[str, float] = defaultdict(float)
    for rule in scorer.rules:
        for condition in rule.conditions:
            weight[feature_text(condition.feature)] += abs(rule.vote) / len(rule.conditions)
    total = sum(weight.values()) or 1.0
    yield "Columns that carry the most votes:"
    heaviest = sorted(weight, key=lambda name: -weight[name])[:_SHOWN]
    yield aligned([("", name, f"{weight[name] / total:.0%}") for name in heaviest], "<<>")
    yield ""
    yield (
        f"The {min(_SHOWN, len(scorer.rules))} largest votes of {len(scorer.rules):,}. "
        "For all of them, use `rareboost show --all` or model.describe():"
    )
    for rule in sorted(scorer.rules, key=lambda rule: -abs(rule.vote))[:_SHOWN]:
        yield from _rule_line(rule)


def _override_lines(overrides: tuple[Override, ...]) -> Iterator[str]:
    if overrides:
        yield "Whatever the score, the first of these that holds decides the alert:"
    for override in overrides:
        yield from _line(override.id, "always" if override.alert else "never", override.conditions)


def _decision(model: "Model") -> str:
    decision, calibration = model.decision, model.calibration
    goal = printable(model.training.measure or "")

    def chance(margin: float) -> str:
        probability = float(calibration.probability(np.array(margin)))
        return f"{probability:.3f}" if probability >= 0.01 else f"{probability:.2g}"

    if isinstance(decision, ExpectedValue):
        why = "the cost of a review" if decision.bar == decision.review_cost else f"for {goal}"
        name = feature_text(Feature(decision.column.name))
        return f"Alert when probability times {name} is above {decision.bar:,.6g}, {why}."
    if isinstance(decision, Bands):
        rows = [("Band", "Goal", "Margin above", "Probability", "Rows", "Precision")]
        above = np.zeros(4)
        for band in decision.bands:
            tp, fp, _, _ = band.counts - above
            share, above = (tp + fp) / max(sum(band.counts), 1e-300), np.array(band.counts)
            cells = (f"{band.margin:+.4f}", chance(band.margin), f"{share:.2%}")
            rows.append((band.name, band.measure, *cells, _precision(tp, fp)))
        rest = printable(decision.otherwise)
        return f"{aligned(rows, '<<>>>>')}\nThese bands are alerts. Any other row is {rest}."
    return (
        f"Alert when the margin is above {decision.margin:+.4f} (probability "
        f"{chance(decision.margin)}{'' if calibration.calibrated else ', uncalibrated'}), "
        + (f"chosen for {goal}." if goal else "the algorithm's own decision.")
    )


def _precision(tp: float, fp: float) -> str:
    return f"{tp / (tp + fp):.3f}" if tp + fp > 0 else "undefined"


def figures(record: TrainingInfo) -> str:
    """Precision, recall and the measure at the threshold, and which rows they come from."""
    counts = record.counts
    text = f"precision {_precision(*counts[:2])}, recall {recall(*counts):.3f}"
    goal = record.measure or "f1"
    if record.measure_value is not None and goal.startswith("cost:"):
        text += f", cost per row {-record.measure_value:.4g}"
    elif record.measure_value is not None and "=" not in goal:
        text += f", {printable(goal.removeprefix('function:'))} {record.measure_value:.3f}"
    source = record.source.capitalize()
    source += " (optimistic)" if record.source == "training rows" else ""
    text = f"{source}: {text}; {alert_share(*counts):.2%} of rows flagged."
    if money := record.money:
        text += (
            f"\nValue caught: {money.caught:,.0f} of {money.at_stake:,.0f}. Reviews cost "
            f"{money.reviews:,.0f}, so the saving is {money.caught - money.reviews:,.0f}."
        )
    return f"{text}\n{textwrap.fill(printable(record.unmet), _WIDTH)}" if record.unmet else text


def _shorter(record: TrainingInfo) -> str:
    if not record.shorter:
        return ""
    rows = [("Rules", "Average precision", "Measure")]
    for size in record.shorter:
        rules = "all" if size.max_rules is None else str(size.max_rules)
        rows.append((rules, f"{size.average_precision:.3f}", f"{size.measure:.3f}"))
    return f"What a shorter model loses ({record.source}):\n{aligned(rows, '>>>')}"
