"""Find the rows that a rule covers, and sum over them. A rule's mask is 1 on those rows."""

import numpy as np

from rareboost.runtime.jit import Float32s, RowIds, Uint8s, kernel, summing_kernel
from rareboost.table.values import Floats


@kernel
def split_rows(column: Uint8s, passes: Uint8s, rows: RowIds) -> tuple[RowIds, RowIds]:
    """The rows whose bin passes, and the others."""
    kept, dropped = np.empty(len(rows), np.uint32), np.empty(len(rows), np.uint32)
    n_kept = np.uint64(0)
    for i in range(len(rows)):
        row = rows[i]
        kept[n_kept] = dropped[np.uint64(i) - n_kept] = row  # no branch to mispredict
        n_kept += np.uint64(passes[column[row]])
    return kept[:n_kept], dropped[: len(rows) - np.int64(n_kept)]


@kernel
def apply_condition(column: Uint8s, passes: Uint8s | bytes, mask: Uint8s) -> None:
    """Keep in the mask only the rows whose bin passes."""
    first, last, count = len(passes), 0, 0
    for b in range(1, len(passes)):
        if passes[b]:
            first, last, count = min(first, b), b, count + 1
    if count > 0 and count == last - first + 1:  # a range of bins is a vector comparison
        low, span, missing = np.uint8(first), np.uint8(last - first), passes[0] != 0
        for i in range(len(mask)):
            mask[i] &= (np.uint8(column[i] - low) <= span) | (missing & (column[i] == 0))
    else:
        for i in range(len(mask)):
            mask[i] &= passes[column[i]]


@summing_kernel
def sum_votes(masks: Uint8s, votes: Floats) -> Floats:
    """For each row, the sum of the votes of the rules that cover it."""
    sums = np.zeros(masks.shape[1])
    for rule in range(len(masks)):
        vote, mask = votes[rule], masks[rule]
        for i in range(len(sums)):
            sums[i] += vote * mask[i]
    return sums


@summing_kernel
def sum_covered(left: Uint8s, right: Uint8s, values: Float32s) -> Floats:
    """For each left mask and right mask, the sum of the values of the rows in both."""
    sums, masked = np.empty((len(left), len(right))), np.empty_like(values)
    for a in range(len(left)):
        for i in range(len(values)):
            masked[i] = values[i] * np.float32(left[a, i])
        for b in range(len(right)):
            total, mask = np.float32(0), right[b]
            for i in range(len(values)):
                total += masked[i] * np.float32(mask[i])
            sums[a, b] = total
    return sums
