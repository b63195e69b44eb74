"""Read svmlight and LIBSVM: a label, then index:value for each value that is not zero.

scikit-learn has a reader, but scoring does not import it, and its errors name no line.
"""

import re
from array import array

import numpy as np
import polars as pl

from rareboost.errors import excerpt
from rareboost.files.limits import check_cells, line_error
from rareboost.files.raw_table import InputFile, RawTable, one_batch
from rareboost.files.text import read_lines
from rareboost.table.table import Hint
from rareboost.table.text.numbers import downcast

_ROW = re.compile(r"[-+]?[0-9.]++(?:\s++qid:\S++)?((?:\s++[0-9]++:[-+.0-9eE]++)*+)")


def is_svmlight(file: InputFile) -> bool:
    lines = file.head_text.split("\n")[:50]
    rows = [row for line in lines if (row := line.partition("#")[0].strip())]
    matches = [_ROW.fullmatch(row) for row in rows]
    return bool(matches and matches[0]) and any(match and match[1] for match in matches)


def read_svmlight(file: InputFile) -> RawTable:
    """A feature that a model expects, and that no row mentions, is a column of zeros."""
    labels, queries, lines = array("d"), list[str | None](), list[int]()
    rows, indices, values = array("q"), array("q"), array("d")
    for number, line in read_lines(file):
        if not (words := line.partition("#")[0].split()):
            continue
        has_query = len(words) > 1 and words[1].startswith("qid:")
        queries.append(words.pop(1)[4:] if has_query else None)
        word, seen = words[0], set()
        try:
            labels.append(float(word))
            for word in words[1:]:
                index, _, value = word.partition(":")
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
    wanted = [int(n[1:]) for n in file.expected if re.fullmatch("f[0-9]{1,6}", n)]
    low = min(1, min(indices, default=1), *wanted)
    high = max(0, max(indices, default=0), *wanted)
    check_cells(file.name, len(lines), high - low + 1)
    dense = np.zeros((high - low + 1, len(lines)))
    dense[np.asarray(indices) - low, np.asarray(rows)] = values
    columns = [pl.Series(f"f{low + j}", column) for j, column in enumerate(dense)]
    columns += [pl.Series("qid", queries, pl.String)] * any(queries)
    frame = pl.DataFrame([downcast(pl.Series("label", np.asarray(labels))), *columns])
    hints = {"qid": Hint("text")} if any(queries) else {}
    batches = one_batch(frame, lines)
    return RawTable(tuple(frame.columns), batches, target="label", hints=hints, typed=True)
