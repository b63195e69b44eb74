"""Read Arrow IPC, whose columns come typed."""

from collections.abc import Iterator

import polars as pl

from rareboost.files.limits import polars_errors
from rareboost.files.raw_table import BatchRequest, InputFile, RawBatch, RawTable, select_lazily


def is_arrow(file: InputFile) -> bool:
    return file.head.startswith((b"ARROW1", b"\xff\xff\xff\xff"))  # a file, or a stream


def read_arrow(file: InputFile) -> RawTable:
    with polars_errors(file.name, "Arrow"):
        if file.head.startswith(b"ARROW1"):
            scan = pl.scan_ipc(file.path, glob=False)
        else:
            scan = pl.read_ipc_stream(file.path.read_bytes()).lazy()
        names = tuple(scan.collect_schema().names())
        rows = int(scan.select(pl.len()).collect().item())

    def batches(request: BatchRequest) -> Iterator[RawBatch]:
        chosen = select_lazily(scan, request.columns)
        for span in request.spans(rows):
            with polars_errors(file.name, "Arrow"):
                frame = chosen.slice(span.start, len(span)).collect()
            yield RawBatch(frame, range(span.start + 1, span.stop + 1))

    return RawTable(names, batches, unit="row", typed=True, rows=rows)
