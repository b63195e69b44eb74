"""Write a stream of frames as one CSV or Parquet file, in constant memory."""

import gzip
import io
import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from rareboost.errors import RareBoostError, listing
from rareboost.runtime.atomic import replacing

_NOT_IN_CSV = (pl.List, pl.Array, pl.Struct, pl.Binary, pl.Duration)
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^\s*[-+][0-9.,]+([eE][-+]?[0-9]+)?%?\s*$"


def _escaped(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(risky.fill_null(False), cells) if risky.any() else cells


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each cell and name that a spreadsheet would run as a formula."""
    names = _escaped(pl.Series(frame.columns, dtype=pl.String))
    texts = (pl.String, pl.Categorical, pl.Enum)
    columns = (_escaped(s.cast(pl.String)) if s.dtype in texts else s for s in frame)
    return pl.DataFrame([series.alias(name) for series, name in zip(columns, names, strict=True)])


def csv_bytes(frame: pl.DataFrame, header: bool) -> bytes:
    if nested := [name for name, dtype in frame.schema.items() if dtype in _NOT_IN_CSV]:
        raise RareBoostError(f"CSV cannot hold the column {listing(nested)}. Write to Parquet.")
    buffer = io.BytesIO()
    spreadsheet_safe(frame).write_csv(buffer, include_header=header)
    return buffer.getvalue()


def write_bytes(chunks: Iterable[bytes], path: Path) -> None:
    """Compressed if the name ends in .gz."""
    with replacing(path) as draft, draft.open("wb") as file:
        for chunk in chunks:
            file.write(gzip.compress(chunk, 4, mtime=0) if path.suffix.lower() == ".gz" else chunk)


def write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Polars cannot append to Parquet, so the frames wait on disk and are streamed from there."""
    with (
        replacing(path) as draft,
        tempfile.TemporaryDirectory(".partial", ".rareboost-", draft.parent) as folder,
    ):
        scans = []
        for position, frame in enumerate(frames):
            frame.write_ipc(spilled := Path(folder, str(position)), compression="lz4")
            scans.append(pl.scan_ipc(spilled, glob=False))
        whole = pl.concat(scans, how="vertical_relaxed", parallel=False)
        whole.sink_parquet(draft, compression="snappy")  # three times as fast as the default
