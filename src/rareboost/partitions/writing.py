"""Write a stream of frames as one file, in flat memory, whole or not at all."""

import gzip
import io
import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from rareboost.errors import RareBoostError, listing
from rareboost.files.writing import spreadsheet_safe
from rareboost.runtime.atomic import replacing

_NOT_IN_CSV = (pl.List, pl.Array, pl.Struct, pl.Binary, pl.Duration)


def csv_bytes(frame: pl.DataFrame, header: bool) -> bytes:
    if nested := [name for name, dtype in frame.schema.items() if dtype in _NOT_IN_CSV]:
        raise RareBoostError(f"CSV cannot hold the column {listing(nested)}. Write to Parquet.")
    buffer = io.BytesIO()
    spreadsheet_safe(frame).write_csv(buffer, include_header=header)
    return buffer.getvalue()


def write_bytes(blocks: Iterable[bytes], path: Path) -> None:
    """Compressed if the name ends in .gz."""
    with replacing(path) as draft, draft.open("wb") as file:
        for block in blocks:
            file.write(gzip.compress(block, 4, mtime=0) if path.suffix.lower() == ".gz" else block)


def write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Polars cannot append to Parquet, so the frames wait on disk and are streamed from there."""
    with (
        replacing(path) as draft,
        tempfile.TemporaryDirectory(".partial", ".rareboost-", draft.parent) as folder,
    ):
        scans = []
        for position, frame in enumerate(frames):
            frame.write_ipc(waiting := Path(folder, str(position)), compression="lz4")
            scans.append(pl.scan_ipc(waiting, glob=False))
        whole = pl.concat(scans, how="vertical_relaxed", parallel=False)
        whole.sink_parquet(draft, compression="snappy")  # three times as fast as the default
