"""Histograms of the rows' statistics by feature and bin, for RuleBoost and RIPPER alike."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import do_boundscheck
from numba.extending import intrinsic
from numpy.typing import NDArray

from rareboost.runtime.jit import RowIds, Uint8s, kernel
from rareboost.table.values import Ints

Stats = NDArray[Any]  # sixteen bytes for each row or bin: two doubles, or four floats


@intrinsic  # type: ignore[untyped-decorator]
def _add_row(typing_context: Any, into: Any, i: Any, source: Any, j: Any) -> Any:
    """into[i] += source[j], as one vector instruction."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(context.get_value_type(into.dtype), 128 // into.dtype.bitwidth)

        def address(array_type: Any, value: Any, index: Any) -> Any:
            array = context.make_array(array_type)(context, builder, value)
            if context.enable_boundscheck:
                do_boundscheck(context, builder, index, builder.extract_value(array.shape, 0))
            return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [index])

        target, addend = address(into, *args[:2]), address(source, *args[2:])
        total = builder.fadd(builder.load(target, align=4), builder.load(addend, align=4))
        builder.store(total, target, align=4)

    return types.void(into, types.uint64, source, types.uint64), build


@kernel
def histogram(
    X_binned: Uint8s, rows: RowIds, stats: Stats, features: Ints, starts: Ints, out: Stats
) -> None:
    """Sum `stats` over the rows into `out[starts[f] + bin]`, for each of the features."""
    for f in features:
        out[starts[f] : starts[f + 1]] = 0
    # Four features at once: their additions overlap, even when all rows share a bin.
    for k in range(0, len(features) - 3, 4):
        f0, f1, f2, f3 = features[k], features[k + 1], features[k + 2], features[k + 3]
        x0, x1, x2, x3 = X_binned[f0], X_binned[f1], X_binned[f2], X_binned[f3]
        h0, h1, h2, h3 = out[starts[f0] :], out[starts[f1] :], out[starts[f2] :], out[starts[f3] :]
        for row in rows:
            b0, b1, b2, b3 = x0[row], x1[row], x2[row], x3[row]
            _add_row(h0, b0, stats, row)
            _add_row(h1, b1, stats, row)
            _add_row(h2, b2, stats, row)
            _add_row(h3, b3, stats, row)
    for f in features[len(features) // 4 * 4 :]:
        x0, h0 = X_binned[f], out[starts[f] :]
        for row in rows:
            _add_row(h0, x0[row], stats, row)
