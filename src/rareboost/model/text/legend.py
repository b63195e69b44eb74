"""What a reader must know beside a model's rules: units, clocks, and what a missing value does."""

from rareboost.features.feature import Feature
from rareboost.model.data import ModelData
from rareboost.model.typical import value_text
from rareboost.runtime.text import printable

_WIDTH = 100
_MAX_TYPICAL = 12  # in a summary


def legend(model: ModelData, whole: bool) -> str:
    definitions = model.feature_set
    notes = [f"{f.text} = {f.formula}" for f in definitions.named.values()]
    notes += dict.fromkeys(line for f in model.features for line in definitions[f].notes)
    # Where its columns have typical values, arithmetic that does not divide is never missing.
    used = dict.fromkeys(part for f in model.features for part in f.parts() if _may_lack(part))
    typical = [
        f"{f.subject} = {value_text(v)}" for f in used if (v := model.typical.get(f)) is not None
    ]
    if not whole and len(typical) > _MAX_TYPICAL:
        typical[_MAX_TYPICAL:] = [f"and {len(typical) - _MAX_TYPICAL:,} more"]
    lines = [printable(note) for note in notes]
    if typical:
        lines.append("Where training had no missing value, one counts as the typical value:")
    for i, text in enumerate(typical):
        if not i or len(lines[-1]) + len(text) > _WIDTH - 2:
            lines.append(" ")
        lines[-1] += f" {text}{',' * (i + 1 < len(typical))}"
    return "\n".join(lines)


def _may_lack(feature: Feature) -> bool:
    return feature.operator not in ("+", "-", "*", "abs", "min", "max")
