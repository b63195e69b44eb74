"""The results of a streamed fit's finished passes, kept as JSON and Parquet for a second try."""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
import polars as pl

from rareboost._version import __version__
from rareboost.errors import RareBoostError
from rareboost.runtime.atomic import replacing
from rareboost.runtime.text import printable

Kept = TypeVar("Kept")
_OURS = re.compile(r"pass-\d-[0-9a-f]{16}\.(json|parquet)")


class Checkpoint:
    """A file is named for all that its pass depends on, so a stale one is never found."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self.folder = None if folder is None else Path(folder)

    def data(self, number: int, key: object, kind: type[Kept], work: Callable[[], Kept]) -> Kept:
        return self._kept(
            self._path(number, key, "json"),
            work,
            lambda path: msgspec.json.decode(path.read_bytes(), type=kind),
            lambda result, path: path.write_bytes(msgspec.json.encode(result)),
        )

    def frame(self, number: int, key: object, work: Callable[[], pl.DataFrame]) -> pl.DataFrame:
        return self._kept(
            self._path(number, key, "parquet"),
            work,
            lambda path: pl.read_parquet(path, glob=False),
            lambda result, path: result.write_parquet(path, compression="lz4", statistics=False),
        )

    def clear(self) -> None:
        """Remove what was kept, and the folder if it holds nothing else."""
        if self.folder is None or not self.folder.is_dir():
            return
        for path in self.folder.iterdir():
            if _OURS.fullmatch(path.name):
                path.unlink()
        with suppress(OSError):
            self.folder.rmdir()

    def _path(self, number: int, key: object, extension: str) -> Path | None:
        if self.folder is None:
            return None
        digest = hashlib.sha256(repr((__version__, key)).encode()).hexdigest()
        return self.folder / f"pass-{number}-{digest[:16]}.{extension}"

    def _kept(
        self,
        path: Path | None,
        work: Callable[[], Kept],
        read: Callable[[Path], Kept],
        write: Callable[[Kept, Path], object],
    ) -> Kept:
        if path is None:
            return work()
        # A pass whose file is absent or damaged is simply run again.
        with suppress(OSError, msgspec.DecodeError, pl.exceptions.PolarsError):
            result = read(path)
            number, folder = path.name.split("-")[1], printable(str(path.parent))
            print(f"Pass {number} is resumed from {folder}.", file=sys.stderr)
            return result
        try:
            path.parent.mkdir(mode=0o700, exist_ok=True)  # it will hold rows of the table
        except OSError as error:
            raise RareBoostError(
                f"Cannot make the checkpoint folder {path.parent}: {error.strerror}. "
                "Choose another place."
            ) from error
        result = work()
        with replacing(path) as draft:
            write(result, draft)
        return result
