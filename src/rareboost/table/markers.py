"""The words that stand for a missing value in a text file, and when they are values instead."""

import re
from collections.abc import Collection

MARKERS = frozenset(
    {"NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "Null", "null", "?", "\\N"}
)
_CODE = re.compile("[A-Z]{2,5}")


def na_is_a_label(labels: Collection[str]) -> bool:
    """Whether NA belongs with these labels, as it does with DE and FR, or with EU and APAC."""
    others = [label for label in labels if label and label not in MARKERS]
    codes = {label for label in others if _CODE.fullmatch(label)}
    has_pairs = any(len(code) == 2 for code in codes - {"NO", "OK", "ON"})
    return has_pairs and len(codes) > 0.8 * len(others)


def literal_markers(labels: Collection[str]) -> tuple[str, ...]:
    """The markers that are labels in a column that was trained on these labels."""
    na = {"NA"} if na_is_a_label(labels) else set()
    return tuple(sorted(MARKERS.intersection(labels) | na))
