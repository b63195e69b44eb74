"""Parquet and Arrow IPC, whose columns come typed."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from rareboost.errors import RareBoostError
from rareboost.files.raw import Block, File, Raw, Request, check_width, gist
from rareboost.files.unpack import head

_BATCH_CELLS = 2_000_000


def is_parquet(file: File) -> bool:
    return file.start.startswith(b"PAR1")


def is_arrow(file: File) -> bool:
    return file.start.startswith((b"ARROW1", b"\xff\xff\xff\xff"))  # a file, or a stream


def is_pattern(path: Path) -> bool:
    return not path.exists() and any(mark in str(path) for mark in "*?[")


def parquet_files(given: Path) -> list[Path]:
    """The files of a folder or a glob, without those that writers leave beside the data."""
    if is_pattern(given):
        found = [Path(match) for match in glob.glob(str(given), recursive=True)]  # noqa: PTH207
        found = [path for path in found if not path.name.startswith(("_", "."))]
    else:
        found = [
            path
            for path in given.rglob("*")
            if not any(part.startswith(("_", ".")) for part in path.relative_to(given).parts)
            and path.suffix.lower() in (".parquet", ".pq", ".parq", "")
        ]
    files = sorted(path for path in found if path.is_file())
    if not files or (files[1:] and not any(head(path, 4) == b"PAR1" for path in files)):
        raise RareBoostError(f"{given} holds no Parquet file. Name one file, or Parquet files.")
    return files


@contextmanager
def _reporting(name: str, form: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise RareBoostError(
            f"{name} cannot be read as {form} ({gist(error)}). It is truncated or damaged, or "
            "its files differ in their columns. Copy or export it again."
        ) from None


def read_parquet(file: File, parts: Sequence[Path] = ()) -> Raw:
    """One file, or the `parts` of a folder or glob. In a folder, year=2024/ is a column."""
    folders = parts[0].relative_to(file.path).parts[:-1] if file.path.is_dir() else ()
    hive = any("=" in folder for folder in folders)
    for path in parts:
        with _reporting(str(path), "Parquet"):
            pl.scan_parquet(path, glob=False).collect_schema()
    files = tuple(parts or [file.path])
    scan = pl.scan_parquet(list(files), glob=False, hive_partitioning=hive)
    in_place = file.path == Path(file.name)  # an unpacked copy is not there for others to read
    return _raw(scan, file.name, "Parquet", files if in_place and not hive else ())


def read_arrow(file: File) -> Raw:
    with _reporting(file.name, "Arrow"):
        if file.start.startswith(b"ARROW1"):
            scan = pl.scan_ipc(file.path, glob=False)
        else:
            scan = pl.read_ipc_stream(file.path.read_bytes()).lazy()
    return _raw(scan, file.name, "Arrow", ())


def _raw(scan: pl.LazyFrame, name: str, form: str, files: tuple[Path, ...]) -> Raw:
    with _reporting(name, form):
        names = tuple(scan.collect_schema().names())
        check_width(name, len(names))
        rows = int(scan.select(pl.len()).collect().item())
    position = {column: j for j, column in enumerate(names)}

    def blocks(request: Request) -> Iterator[Block]:
        chosen = scan.select(pl.nth([position[column] for column in request.columns]))
        step = max(rows if request.whole else _BATCH_CELLS // len(request.columns), 1)
        for start in range(0, rows or 1, step):
            with _reporting(name, form):
                frame = chosen.slice(start, step).collect()
            yield Block(frame, range(start + 1, start + 1 + frame.height))

    return Raw(names, blocks, unit="row", typed=True, rows=rows, parquet_files=files)
