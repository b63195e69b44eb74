"""Checkpoint each pass of a streamed fit, so that an interrupted fit can resume."""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
import polars as pl

from rareboost._version import __version__
from rareboost.errors import RareBoostError
from rareboost.runtime.atomic import replacing
from rareboost.runtime.text import printable

T = TypeVar("T")
_FILE_NAME = re.compile(r"pass-\d-[0-9a-f]{16}\.(json|parquet)")


class Checkpoint:
    """Each file's name is a hash of its pass's inputs, so a stale result is never loaded."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self.folder = None if folder is None else Path(folder)

    def cached(self, number: int, key: object, kind: type[T], run: Callable[[], T]) -> T:
        """The saved result of a pass, or else a new one. Frames are Parquet, and the rest JSON."""
        if self.folder is None:
            return run()
        digest = hashlib.sha256(repr((__version__, key)).encode()).hexdigest()
        suffix = "parquet" if kind is pl.DataFrame else "json"
        path = self.folder / f"pass-{number}-{digest[:16]}.{suffix}"
        # A pass whose file is absent or damaged is simply run again.
        with suppress(OSError, msgspec.DecodeError, pl.exceptions.PolarsError):
            if suffix == "parquet":
                result: Any = pl.read_parquet(path, glob=False)
            else:
                result = msgspec.json.decode(path.read_bytes(), type=kind)
            print(f"Pass {number} is resumed from {printable(str(self.folder))}.", file=sys.stderr)
            return cast(T, result)
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)  # it will hold rows of the table
        except OSError as error:
            raise RareBoostError(
                f"Cannot make the checkpoint folder {self.folder}: {error.strerror}. "
                "Choose another place."
            ) from error
        result = run()
        with replacing(path) as temporary:
            if suffix == "parquet":
                result.write_parquet(temporary, compression="lz4", statistics=False)
            else:
                temporary.write_bytes(msgspec.json.encode(result))
        return cast(T, result)

    def clear(self) -> None:
        """Remove the saved passes, and the folder if it holds nothing else."""
        if self.folder is None or not self.folder.is_dir():
            return
        for path in self.folder.iterdir():
            if _FILE_NAME.fullmatch(path.name):
                path.unlink()
        with suppress(OSError):
            self.folder.rmdir()
