"""What a reader must know beside a model's rules: units, clocks, and what a missing value does."""

import textwrap

from rareboost.model.data import ModelData
from rareboost.model.typical import value_text
from rareboost.runtime.text import printable

_MAX_TYPICAL = 12  # in a summary


def legend(model: ModelData, whole: bool) -> str:
    used = dict.fromkeys([*model.scorer.features, *model.decision.override_rules.features])
    notes = list(dict.fromkeys(model.feature_set[feature].note for feature in used))
    typical = [
        f"{f.text} = {value_text(v)}" for f in used if (v := model.typical.get(f)) is not None
    ]
    if not whole and len(typical) > _MAX_TYPICAL:
        typical[_MAX_TYPICAL:] = [f"and {len(typical) - _MAX_TYPICAL:,} more"]
    if typical:
        opening = "Where training had no missing value, one counts as the typical value"
        notes.append(f"{opening}: {', '.join(typical)}.")
    return "\n".join(textwrap.fill(printable(note), 100) for note in notes if note)
