"""Keep the cost of a wide sparse matrix in step with its values, and not with its shape.

Only some columns are made dense: the most frequent, and those with a value in many rare rows.
Choosing by the labels would flatter out-of-fold figures. So a fold may use such a column only if
its own training rows would have chosen it, which can only be one that all the rows choose.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rareboost.table.table import Hint, Table, is_sparse
from rareboost.table.values import Bools

_MIN_COLUMNS = 1000
_DENSE_CELLS, _DENSE_PER_VALUE = 20_000_000, 20  # the larger of these is allowed


def screened(table: Table, rare: Bools) -> Table:
    """The table with hints that leave out all but the promising columns, if it is too wide."""
    if not is_sparse(matrix := table.matrix):
        return table
    limit = max(max(_DENSE_CELLS, _DENSE_PER_VALUE * matrix.nnz) // table.n_rows, _MIN_COLUMNS)
    if len(table.names) <= limit:
        return table
    nonzero = (matrix != 0).astype(np.float32).T
    n_values, n_rare = nonzero @ np.ones(len(rare), np.float32), nonzero @ rare.astype(np.float32)
    frequent = np.zeros(len(n_values), bool)
    frequent[np.argsort(-n_values, kind="stable")[: limit // 3]] = True
    min_rare = int(np.sort(n_rare[~frequent])[limit // 3 - limit - 1]) + 1
    chosen, left_out = Hint(min_rare=min_rare), Hint("numeric", left_out=True)
    columns = zip(table.names, frequent.tolist(), (n_rare >= min_rare).tolist(), strict=True)
    hints = {name: chosen if enough else left_out for name, free, enough in columns if not free}
    return replace(table, hints=hints)


def batch_size(n_columns: int) -> int:
    """How many rows to score at once, when each of so many columns is made dense."""
    return _DENSE_CELLS // 4 // max(n_columns, 1) + 1


def batches(matrix: Any, size: int) -> Iterator[Any]:
    rows = matrix.tocsr()
    return (rows[start : start + size] for start in range(0, rows.shape[0], size))
