"""A model as HTML, for notebooks."""

from html import escape

from rareboost.model.data import ModelData
from rareboost.model.rule_set import RuleSet
from rareboost.model.text import printing
from rareboost.model.text.rule_printing import MAX_LISTED, is_staged, sum_text

# Notebooks would otherwise read the text between two dollar signs as mathematics.
_PLAIN = 'class="tex2jax_ignore mathjax_ignore"'


def model_html(model: ModelData) -> str:
    if model.rules:
        body = _rule_table(model.scorer.as_rules())
    else:
        body = _text(model.scorer.describe(None, model.columns))
    heading, footer = printing.heading(model), printing.footer(model)
    return f"<div {_PLAIN}>{_text(heading)}{body}{_text(footer)}</div>"


def _text(text: str) -> str:
    return f'<pre style="white-space:pre-wrap;margin:.6em 0">{escape(text)}</pre>'


def _row(tag: str, *cells: str) -> str:
    sides = ["right"] * (len(cells) - 1) + ["left"]
    parts = (
        f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
        for cell, side in zip(cells, sides, strict=True)
    )
    return f"<tr>{''.join(parts)}</tr>"


def _rule_table(scorer: RuleSet) -> str:
    staged, caption = is_staged(scorer.stages), f"{sum_text(scorer.intercept, scorer.stages)}."
    head: tuple[str, ...]
    rows: list[tuple[str, ...]] = []
    if staged:
        head = ("Stage", "Rule", "Vote", "If")
        for number, stage in enumerate(scorer.stages, 1):
            rows += [(str(number), f"#{r.id}", f"{r.vote:+.4f}", str(r)) for r in stage.rules]
            rows.append((str(number), "", f"{stage.default:+.4f}", "otherwise"))
    else:
        rules = list(scorer.rules)
        if len(rules) > MAX_LISTED:
            rules.sort(key=lambda rule: -abs(rule.vote))
        head = ("Rule", "Vote", "If")
        rows = [(f"#{r.id}", f"{r.vote:+.4f}", str(r)) for r in rules]
    if len(scorer.rules) > MAX_LISTED:
        rows = rows[:MAX_LISTED]
        which = "first lines" if staged else "largest votes"
        count = len(scorer.rules)
        caption += f" These are the {which}; model.describe() gives all {count:,} rules."
    body = "".join(_row("td", *row) for row in rows)
    return f"{_text(caption)}<table><thead>{_row('th', *head)}</thead><tbody>{body}</tbody></table>"
