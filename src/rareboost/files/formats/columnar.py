"""Read Parquet and Arrow IPC, whose columns come typed."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from rareboost.errors import RareBoostError
from rareboost.files.limits import first_line
from rareboost.files.raw_table import (
    BatchRequest,
    InputFile,
    RawBatch,
    RawTable,
    read_head,
    select_lazily,
)

_BATCH_CELLS = 2_000_000


def is_parquet(file: InputFile) -> bool:
    return file.head.startswith(b"PAR1")


def is_arrow(file: InputFile) -> bool:
    return file.head.startswith((b"ARROW1", b"\xff\xff\xff\xff"))  # a file, or a stream


def is_glob(path: Path) -> bool:
    return not path.exists() and any(mark in str(path) for mark in "*?[")


def parquet_files(root: Path) -> list[Path]:
    """The files of a folder or a glob, without those that writers leave beside the data."""
    if is_glob(root):
        found = [Path(match) for match in glob.glob(str(root), recursive=True)]  # noqa: PTH207
        found = [path for path in found if not path.name.startswith(("_", "."))]
    else:
        found = [
            path
            for path in root.rglob("*")
            if not any(part.startswith(("_", ".")) for part in path.relative_to(root).parts)
            and path.suffix.lower() in (".parquet", ".pq", ".parq", "")
        ]
    files = sorted(path for path in found if path.is_file())
    if not files or (files[1:] and not any(read_head(path, 4) == b"PAR1" for path in files)):
        raise RareBoostError(f"{root} holds no Parquet file. Name one file, or Parquet files.")
    return files


@contextmanager
def _polars_errors(name: str, fmt: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise RareBoostError(
            f"{name} cannot be read as {fmt} ({first_line(error)}). It is truncated or damaged, "
            "or its files differ in their columns. Copy or export it again."
        ) from None


def read_parquet(file: InputFile, paths: Sequence[Path] = ()) -> RawTable:
    """One file, or the `paths` of a folder or glob. In a folder, year=2024/ is a column."""
    folders = paths[0].relative_to(file.path).parts[:-1] if file.path.is_dir() else ()
    hive = any("=" in folder for folder in folders)
    for path in paths:
        with _polars_errors(str(path), "Parquet"):
            pl.scan_parquet(path, glob=False).collect_schema()
    files = tuple(paths or [file.path])
    scan = pl.scan_parquet(list(files), glob=False, hive_partitioning=hive)
    in_place = file.path == Path(file.name)  # an unpacked copy is not there for others to read
    return _raw_table(scan, file.name, "Parquet", files if in_place and not hive else ())


def read_arrow(file: InputFile) -> RawTable:
    with _polars_errors(file.name, "Arrow"):
        if file.head.startswith(b"ARROW1"):
            scan = pl.scan_ipc(file.path, glob=False)
        else:
            scan = pl.read_ipc_stream(file.path.read_bytes()).lazy()
    return _raw_table(scan, file.name, "Arrow", ())


def _raw_table(scan: pl.LazyFrame, name: str, fmt: str, files: tuple[Path, ...]) -> RawTable:
    with _polars_errors(name, fmt):
        names = tuple(scan.collect_schema().names())
        rows = int(scan.select(pl.len()).collect().item())

    def batches(request: BatchRequest) -> Iterator[RawBatch]:
        chosen = select_lazily(scan, request.columns)
        step = max(rows if request.whole else _BATCH_CELLS // len(request.columns), 1)
        for start in range(0, rows or 1, step):
            with _polars_errors(name, fmt):
                frame = chosen.slice(start, step).collect()
            yield RawBatch(frame, range(start + 1, start + 1 + frame.height))

    return RawTable(names, batches, unit="row", typed=True, rows=rows, parquet_files=files)
