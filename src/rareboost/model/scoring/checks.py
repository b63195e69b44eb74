"""Build each column's check at scoring time from what a model remembers of its training rows."""

from collections import defaultdict
from collections.abc import Iterable

from rareboost.features.feature import Feature
from rareboost.model.conditions import Among, Condition
from rareboost.model.profile import Labels, Numbers, Profile
from rareboost.model.typical import TypicalValues, value_text
from rareboost.table.mismatches.check import Checks, ColumnCheck
from rareboost.table.mismatches.dates import DateCheck
from rareboost.table.mismatches.labels import LabelCheck
from rareboost.table.mismatches.numbers import NumberCheck
from rareboost.table.schema import Column

_NOT_IMPUTED = (
    "This model has no rule for that, so such rows may be flagged wrongly. Fill them in, or fit "
    "the model again, which counts a missing value as typical."
)
_CHECK = "Check that nothing was lost on the way here."
_FORMULA_MISSING = f"A formula that reads it is then missing too. {_CHECK}"


def column_checks(
    names: Iterable[str],
    conjunctions: list[tuple[Condition, ...]],
    profile: Profile | None,
    typical: TypicalValues,
) -> Checks:
    definitions, tested = typical.definitions, defaultdict[str, list[Condition]](list)
    for condition in {condition for conditions in conjunctions for condition in conditions}:
        for column in definitions[condition.feature].inputs:
            tested[column.name].append(condition)
    seen = {each.feature.column: each for each in profile.columns} if profile else {}
    rows, columns = profile.rows if profile else 0, definitions.schema.by_name
    return {n: _check(columns[n], seen.get(n), rows, tested[n], typical) for n in names}


def _check(
    column: Column,
    seen: Numbers | Labels | None,
    rows: int,
    conditions: list[Condition],
    typical: TypicalValues,
) -> ColumnCheck:
    if seen is None:
        return ColumnCheck(column)
    if_missing = _if_missing(column, seen, conditions, typical)
    if column.kind == "date":
        return DateCheck(column, if_missing)
    if isinstance(seen, Numbers):
        if not seen.cuts:
            return ColumnCheck(column)
        return NumberCheck(column, if_missing, seen.cuts, seen.up_to, bool(typical))
    lists = [c.labels for c in conditions if isinstance(c, Among) and c.feature == seen.feature]
    listed = sorted(set().union(*lists, *(group.labels or () for group in column.risk_groups)))
    fixed = typical.definitions[seen.feature].labels
    labels = {column.key(label): label for label in (*listed, *seen.labels, *fixed)}
    other_share = 1 - sum(seen.shares)
    return LabelCheck(column, if_missing, [*labels.values()], other_share, rows, bool(typical))


def _if_missing(
    column: Column, seen: Numbers | Labels, conditions: list[Condition], typical: TypicalValues
) -> str | None:
    """What a missing value does, or None if the training rows had some."""
    own, tested = Feature(column.name), {c.feature for c in conditions}
    # A formula reads a column's own typical number, or else counts as typical itself.
    if any(column.name in typical.definitions[feature].filled for feature in tested):
        tested.add(own)
    if not (known := {feature for feature in tested if feature in typical}):
        expected = seen.missing or not conditions or any(c.missing for c in conditions)
        return None if expected else _NOT_IMPUTED
    if all(typical[feature] is None for feature in known):
        # A formula may have been missing for another cause than this column.
        lacked = seen.missing or typical.get(own) is None
        return None if lacked else _FORMULA_MISSING
    if own not in known and all(feature.operator for feature in known):
        return f"A formula that reads it counts as its own typical value. {_CHECK}"
    shown = "" if own not in known or (value := typical[own]) is None else f", {value_text(value)}"
    return f"It counts as the typical value{shown}. {_CHECK}"
