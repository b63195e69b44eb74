"""Rules as lines of text: all of them, or a summary."""

from collections import defaultdict
from collections.abc import Sequence

from rareboost.features.feature import Feature
from rareboost.model.stages import Rule, Stage, rules_of
from rareboost.runtime.text import aligned, percent

MAX_LISTED = 50  # rules; a longer model is summarised
_SHOWN = 10  # rules, columns and formulas in a summary
_WIDTH = 100


def is_staged(stages: Sequence[Stage]) -> bool:
    """Whether order matters, so that the margin is not a plain sum over the rules."""
    return any(len(stage.rules) != 1 or stage.default for stage in stages)


def sum_text(intercept: float, stages: Sequence[Stage]) -> str:
    """How the margin is added up."""
    if is_staged(stages):
        return f"Start from {intercept:+.4f} and add each stage's first vote that applies"
    return f"Start from {intercept:+.4f} and add the vote of every rule that holds"


def rule_line(rule: Rule, effect: str = "", lead: str = "if") -> str:
    """One rule, broken between conditions where it is too wide. The default effect is its vote."""
    first, *others = (condition.text for condition in rule.conditions)
    lines = [f"{f'#{rule.id}':>7}  {effect or f'{rule.vote:+.4f}':>8}  {lead} {first}"]
    for text in others:
        if len(lines[-1]) + len(text) + 5 > _WIDTH:
            lines.append(" " * 21)
        lines[-1] += f" and {text}"
    return "\n".join(lines)


def list_rules(intercept: float, stages: Sequence[Stage]) -> str:
    if not stages:
        return f"Every row has the margin {intercept:+.4f}."
    lines = [f"{sum_text(intercept, stages)}:"]
    if not is_staged(stages):
        return "\n".join([*lines, *map(rule_line, rules_of(stages))])
    for number, stage in enumerate(stages, 1):
        lines.append(f"Stage {number}")
        lines += [rule_line(r, lead="else if" if i else "if") for i, r in enumerate(stage.rules)]
        lines.append(f"{'':7}  {stage.default:+8.4f}  {'otherwise' if stage.rules else 'always'}")
    return "\n".join(lines)


def _noun(feature: Feature) -> str:
    if any(part.over for part in feature.parts()):
        return "History features"
    return "Formulas" if feature.operator else "Columns"


def summarise_rules(rules: Sequence[Rule]) -> str:
    weight: dict[Feature, float] = defaultdict(float)
    for rule in rules:
        for condition in rule.conditions:
            weight[condition.feature] += abs(rule.vote) / len(rule.conditions)
    total, lines = sum(weight.values()) or 1.0, []
    heaviest = sorted(weight, key=lambda feature: -weight[feature])
    for noun in ("Columns", "Formulas", "History features"):
        if shown := [f for f in heaviest if _noun(f) == noun][:_SHOWN]:
            shares = aligned([("", f.text, percent(weight[f] / total, 0)) for f in shown], "<<>")
            lines.append(f"{noun} that carry the most votes:\n{shares}\n")
    largest = sorted(rules, key=lambda rule: -abs(rule.vote))[:_SHOWN]
    lines.append(
        f"The {len(largest)} largest votes of {len(rules):,}. For all of them, use "
        "`rareboost show --all` or model.describe():"
    )
    return "\n".join([*lines, *map(rule_line, largest)])
