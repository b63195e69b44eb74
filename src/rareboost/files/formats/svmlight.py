"""Read svmlight and LIBSVM: a label, then index:value for each value that is not zero.

scikit-learn has a reader, but scoring does not import it, and its errors name no line.
"""

import re
from array import array

import numpy as np
import polars as pl

from rareboost.errors import excerpt, warn
from rareboost.files.limits import check_cells, line_error
from rareboost.files.raw_table import InputFile, RawTable, one_batch
from rareboost.files.text import read_lines
from rareboost.table.table import Hint
from rareboost.table.text.numbers import downcast

# Several labels, as in 1,4, are matched too, so that reading can refuse them.
_ROW = re.compile(
    r"[-+]?[0-9.]++(?:[eE][-+]?[0-9]++)?(?:,[0-9]++)*+"
    r"((?:\s++(?:(?:qid|sid|cost):\S++|[0-9]++:(?:[-+.0-9eE]++|(?i:nan|inf))++))*+)"
)
_SPECIAL = ("qid", "sid", "cost")  # a row's query, its slack variable and its weight


def is_svmlight(file: InputFile) -> bool:
    rows = (row for line in file.head_text.split("\n") if (row := line.partition("#")[0].strip()))
    # The first rows may have a label alone.
    for match in map(_ROW.fullmatch, rows):
        if match is None or match[1]:
            return match is not None
    return False


def read_svmlight(file: InputFile) -> RawTable:
    """A feature that a model expects, and that no row mentions, is a column of zeros."""
    labels, lines = array("d"), list[int]()
    special: dict[str, dict[int, str | float]] = {}
    rows, indices, values = array("q"), array("q"), array("d")
    for number, line in read_lines(file):
        if not (words := line.partition("#")[0].split()):
            continue
        word, seen = words[0], set()
        try:
            labels.append(float(word))
            for word in words[1:]:
                index, _, value = word.partition(":")
                if index in _SPECIAL:
                    cell = float(value) if index == "cost" else value
                    special.setdefault(index, {})[len(lines)] = cell
                    continue
                if not index.isdecimal() or int(index) in seen:
                    raise ValueError
                seen.add(int(index))
                rows.append(len(lines))
                indices.append(int(index))
                values.append(float(value))
        except (ValueError, OverflowError):
            problem = f"cannot read {excerpt(word)}. Write one label, then each index:value once."
            raise line_error(file.name, number, problem) from None
        lines.append(number)
    if set(labels) == {-1, 0, 1} and "0" not in file.missing_codes:
        warn(
            f"{file.name} has the labels -1, 0 and 1, which are read as three classes. If 0 marks "
            "a row without a label, as it does for SVMlight, give --missing label=0."
        )
    if "cost" in special and "cost" not in file.expected:
        warn(
            f"{file.name} has a weight for each row in the column 'cost'. It counts only under "
            "--weight cost. In Python, move that column to sample_weight."
        )
    wanted = [int(n[1:]) for n in file.expected if re.fullmatch("f[0-9]{1,6}", n)]
    low = min(1, min(indices, default=1), *wanted)
    high = max(0, max(indices, default=0), *wanted)
    check_cells(file.name, len(lines), high - low + 1)
    dense = np.zeros((high - low + 1, len(lines)))
    dense[np.asarray(indices) - low, np.asarray(rows)] = values
    columns = [pl.Series(f"f{low + j}", column) for j, column in enumerate(dense)]
    for name, cells in special.items():
        default = 1.0 if name == "cost" else None
        columns.append(pl.Series(name, [cells.get(row, default) for row in range(len(lines))]))
    frame = pl.DataFrame([downcast(pl.Series("label", np.asarray(labels))), *columns])
    hints = dict.fromkeys(special, Hint("text"))
    batches = one_batch(frame, lines)
    return RawTable(tuple(frame.columns), batches, target="label", hints=hints, typed=True)
