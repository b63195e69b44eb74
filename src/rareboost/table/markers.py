"""The words that stand for a missing value or a truth value, and the names of identifiers."""

import re
from collections.abc import Collection

MARKERS = frozenset(
    {"NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "Null", "null", "?", "\\N"}
)
# In lower case. These mean missing among numbers and dates, but among labels they may be labels.
ALSO_MISSING = frozenset({"none", "nat", "nil", "."} | {marker.lower() for marker in MARKERS})
_ERRORS = "div/0! value! ref! num! null! name? spill! calc! field! blocked! connect! busy! unknown!"
SHEET_ERRORS = frozenset(f"#{error}" for error in [*_ERRORS.split(), "python!", "getting_data"])
TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True)
TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False)
_CODE = re.compile("[A-Z]{2,5}")
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid)|index|unnamed: 0)|.*[a-z](ID|Id)")


def na_is_a_label(labels: Collection[str]) -> bool:
    """Whether NA belongs with these labels, as it does with DE and FR, or with EU and APAC."""
    others = [label for label in labels if label and label not in MARKERS]
    codes = {label for label in others if _CODE.fullmatch(label)}
    has_pairs = any(len(code) == 2 for code in codes - {"NO", "OK", "ON"})
    return has_pairs and len(codes) > 0.8 * len(others)


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))
