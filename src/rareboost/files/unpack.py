"""Turn a path, a pipe or an archive into a plain file that can be read more than once."""

import bz2
import gzip
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from rareboost.errors import RareBoostError, listing
from rareboost.files.limits import first_line
from rareboost.files.raw_table import read_head

ALWAYS_UNPACKED = 256 << 20  # bytes; a larger result must also be within MAX_RATIO of its archive
MAX_RATIO = 200
STDIN = Path("-"), "standard input"  # its path and its name
_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\x00": lzma.open,
}
# zipfile raises RuntimeError for a password and NotImplementedError for an unknown method.
ARCHIVE_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)


def temp_path(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rareboost-"))) / "table"


def unpack(path: Path, name: str, stack: ExitStack) -> Path:
    """The file's content, as a regular file. Any copy lasts until `stack` is closed."""
    if (path, name) == STDIN or not path.is_file():
        source = sys.stdin.buffer if (path, name) == STDIN else stack.enter_context(path.open("rb"))
        with (path := temp_path(stack)).open("wb") as file:
            shutil.copyfileobj(source, file)
    limit = max(ALWAYS_UNPACKED, MAX_RATIO * path.stat().st_size)
    try:
        for _ in range(2):  # a download is sometimes packed twice
            if (member := _open_member(path, name, limit, stack)) is None:
                break
            with member, (path := temp_path(stack)).open("wb") as file:
                while chunk := member.read(1 << 20):
                    file.write(chunk)
                    _check_size(name, file.tell(), limit)
    except (*ARCHIVE_ERRORS, UnicodeError) as error:
        raise RareBoostError(
            f"{name} cannot be unpacked: the archive is truncated or damaged "
            f"({first_line(error)}). Copy it again, or unpack it yourself."
        ) from None
    return path


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise RareBoostError(
            f"{name} unpacks to over {limit >> 20:,} MB, the limit for an archive of its size. "
            "If you trust it, unpack it yourself or save it as plain CSV."
        )


def _open_member(path: Path, name: str, limit: int, stack: ExitStack) -> IO[bytes] | None:
    """The one file in an archive. None for a workbook, or if this is no archive."""
    head = read_head(path, 8)
    for magic, opener in _OPENERS.items():
        if head.startswith(magic):
            stream: IO[bytes] = opener(path)
            return stream
    if not head.startswith(b"PK\x03\x04"):
        return None
    archive = stack.enter_context(zipfile.ZipFile(path))
    _check_size(name, sum(info.file_size for info in archive.infolist()), limit)
    names = [n for n in archive.namelist() if not (n.endswith("/") or Path(n).name.startswith("."))]
    if any(member.startswith("xl/") for member in names):
        return None
    if len(names) > 1:
        names = [n for n in names if not Path(n).name.lower().startswith(("readme", "licen"))]
    if len(names) != 1:
        raise RareBoostError(
            f"{name} holds {len(names):,} files: {listing(names)}. Unpack it, and name one."
        )
    return archive.open(names[0])
