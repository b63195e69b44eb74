"""A whole model as text: its heading, its scorer, its decision and its training figures."""

import textwrap
from collections.abc import Iterator

from rareboost.errors import listing
from rareboost.measures import alert_share, recall
from rareboost.model.data import ModelData
from rareboost.model.decisions import precision_text
from rareboost.model.text.rule_lists import rule_line
from rareboost.model.training import TrainingInfo
from rareboost.runtime.text import aligned, counted, printable


def size(model: ModelData) -> str:
    return f"{printable(model.training.method)}, {model.scorer.size_text}"


def describe(model: ModelData, max_rules: int | None) -> str:
    scorer = model.scorer.describe(max_rules, model.columns)
    return f"{heading(model)}\n\n{scorer}\n\n{footer(model)}"


def heading(model: ModelData) -> str:
    target = model.target
    finds = f"Finds {printable(target.name or 'label')} = {listing(target.rare)}: {size(model)}"
    return "\n".join([finds, *_training_lines(model.training)])


def footer(model: ModelData) -> str:
    """All that follows the rules: overrides, the decision, its figures and the edits."""
    training, overrides = model.training, model.decision.override_rules.rules
    lines = [rule_line(rule, "always" if rule.vote > 0 else "never") for rule in overrides]
    opening = "Whatever the score, the first of these that holds decides the alert:"
    decision = model.decision.describe(model.calibration, printable(training.measure or ""))
    parts = [
        "\n".join([opening, *lines]) if lines else "",
        f"{decision}\n{figures(training)}",
        _shorter(training),
        "\n".join(f"Edited: {printable(edit)}" for edit in training.edits),
    ]
    return "\n\n".join(filter(None, parts))


def _training_lines(record: TrainingInfo) -> Iterator[str]:
    yield (
        f"Trained on {counted(record.rows, 'row')}, {record.rare_rows:,} of them rare "
        f"({record.rare_rows / max(record.rows, 1):.2%})"
    )
    if isinstance(sampled := record.settings.get("sampled_rows"), int):
        yield f"Streamed, and fitted on a weighted sample of {sampled:,} rows."
    if record.common_weight != 1:
        yield f"Each common row counts as {record.common_weight:.4g}, to correct for sampling."


def figures(record: TrainingInfo) -> str:
    """Precision, recall and the measure at the threshold, and which rows they come from."""
    counts = record.counts
    text = f"precision {precision_text(*counts[:2])}, recall {recall(*counts):.3f}"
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
    return f"{text}\n{textwrap.fill(printable(record.unmet), 100)}" if record.unmet else text


def _shorter(record: TrainingInfo) -> str:
    if not record.shorter:
        return ""
    rows = [("Rules", "Average precision", "Measure")]
    for size in record.shorter:
        rules = "all" if size.max_rules is None else str(size.max_rules)
        rows.append((rules, f"{size.average_precision:.3f}", f"{size.measure:.3f}"))
    return f"What a shorter model loses ({record.source}):\n{aligned(rows, '>>>')}"
