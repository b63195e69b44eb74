"""What a reader must know beside a model's rules: units, clocks, and what a missing value does."""

from rareboost.model.data import ModelData
from rareboost.model.typical import value_text
from rareboost.runtime.text import printable

_WIDTH = 100
_MAX_TYPICAL = 12  # in a summary


def legend(model: ModelData, whole: bool) -> str:
    used = dict.fromkeys([*model.scorer.features, *model.decision.override_rules.features])
    notes = list(dict.fromkeys(model.feature_set[feature].note for feature in used))
    typical = [
        f"{f.text} = {value_text(v)}" for f in used if (v := model.typical.get(f)) is not None
    ]
    if not whole and len(typical) > _MAX_TYPICAL:
        typical[_MAX_TYPICAL:] = [f"and {len(typical) - _MAX_TYPICAL:,} more"]
    lines = [printable(note) for note in notes if note]
    if typical:
        lines.append("Where training had no missing value, one counts as the typical value:")
    for i, text in enumerate(typical):
        if not i or len(lines[-1]) + len(text) > _WIDTH - 2:
            lines.append(" ")
        lines[-1] += f" {text}{',' * (i + 1 < len(typical))}"
    return "\n".join(lines)
