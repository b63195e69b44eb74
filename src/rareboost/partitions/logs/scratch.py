"""Hold narrow columns in memory while they are small, and in temporary files beyond that."""

import mmap
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from rareboost.errors import RareBoostError
from rareboost.features.history.events import Narrow
from rareboost.table.values import Floats, Ints

_BLOCK = 1 << 22  # bytes


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        raise RareBoostError(
            f"Cannot keep the log's history in a temporary file ({error}). Set TMPDIR to a folder "
            "with more room, or raise the memory budget."
        ) from None


class Spool:
    """Rows that are added in pieces, and read back in order. Use it in a `with` block."""

    def __init__(self, memory: int) -> None:
        self.memory, self.rows = memory, 0
        self._frames: list[pl.DataFrame] = []
        self._held, self._files = 0, list[Path]()
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *_: object) -> None:
        self._frames = []
        if self._folder:
            self._folder.cleanup()

    def add(self, columns: Narrow) -> None:
        self._frames.append(frame := pl.DataFrame(columns))
        self.rows, self._held = self.rows + frame.height, self._held + int(frame.estimated_size())
        if self._held > self.memory:
            with _disk_errors():
                self._folder = self._folder or tempfile.TemporaryDirectory(prefix="rareboost-")
                self._files.append(path := Path(self._folder.name, f"{len(self._files)}.parquet"))
                held = pl.concat(self._frames, rechunk=False)
                held.write_parquet(path, compression="uncompressed")
            self._frames, self._held = [], 0

    def scan(self) -> list[pl.LazyFrame]:
        written = [pl.scan_parquet(self._files, glob=False)] if self._files else []
        held = [pl.concat(self._frames, rechunk=False).lazy()] if self._frames else []
        return written + held


def gathered(spools: Sequence[Spool], names: Sequence[str], where: pl.Expr | None = None) -> Narrow:
    """Some columns of some rows, one spool after another."""
    scans = [scan if where is None else scan.filter(where) for s in spools for scan in s.scan()]
    with _disk_errors():
        frame = pl.concat([scan.select(names).collect(engine="streaming") for scan in scans])
    return {name: frame.drop_in_place(name).to_numpy() for name in names}


def buckets(key: pl.Expr, count: int) -> list[pl.Expr | None]:
    """Filters that put the rows of each key into one of `count` buckets."""
    return [key.hash() % count == k for k in range(count)] if count > 1 else [None]


class FloatColumns:
    """Columns that are filled in any order. Their file has no name, so none is ever left behind."""

    def __init__(self, names: Sequence[str], rows: int, memory: int) -> None:
        size, self._map = 8 * len(names) * rows, None
        if size > memory:
            with _disk_errors(), tempfile.TemporaryFile(prefix="rareboost-") as file:
                for start in range(0, size, _BLOCK):  # a full disk must fail here, not in the map
                    file.write(bytes(min(_BLOCK, size - start)))
                file.flush()
                self._map = mmap.mmap(file.fileno(), size)
        values = np.empty(size // 8) if self._map is None else np.frombuffer(self._map)
        self.columns: dict[str, Floats] = dict(
            zip(names, values.reshape(len(names), rows), strict=True)
        )

    def fill(self, rows: Ints, columns: dict[str, Floats]) -> None:
        for name, values in columns.items():
            self.columns[name][rows] = values
            self.release()

    def release(self) -> None:
        """Leave the pages that were touched to the system's file cache."""
        if self._map is not None and hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)
