"""From a path, a pipe or an archive to a plain file that can be read more than once."""

import bz2
import codecs
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from rareboost.errors import RareBoostError, listing
from rareboost.files.raw import MAX_LINE, File, fault, gist

ALWAYS_UNPACKED = 256 << 20  # bytes; a larger result must also be within MAX_RATIO of its archive
MAX_RATIO = 200
BLOCK = 16 << 20
STDIN = Path("-"), "standard input"  # its path and its name
_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\x00": lzma.open,
}
# zipfile raises RuntimeError for a password and NotImplementedError for an unknown method.
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)


def head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _scratch(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rareboost-"))) / "table"


def unpacked(path: Path, name: str, stack: ExitStack) -> Path:
    """The file's content, as a regular file. Any copy lasts until `stack` is closed."""
    if (path, name) == STDIN or not path.is_file():
        copy = _scratch(stack)
        source = sys.stdin.buffer if (path, name) == STDIN else stack.enter_context(path.open("rb"))
        with copy.open("wb") as file:
            shutil.copyfileobj(source, file)
        path = copy
    limit = max(ALWAYS_UNPACKED, MAX_RATIO * path.stat().st_size)
    try:
        for _ in range(2):  # a download is sometimes packed twice
            if (member := _member(path, name, limit, stack)) is None:
                break
            path = _scratch(stack)
            with member, path.open("wb") as file:
                while chunk := member.read(1 << 20):
                    file.write(chunk)
                    _check_size(name, file.tell(), limit)
    except (*DAMAGE, UnicodeError) as error:
        raise RareBoostError(
            f"{name} cannot be unpacked: the archive is truncated or damaged ({gist(error)}). "
            "Copy it again, or unpack it yourself."
        ) from None
    return path


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise RareBoostError(
            f"{name} unpacks to over {limit >> 20:,} MB, the limit for an archive of its size. "
            "If you trust it, unpack it yourself or save it as plain CSV."
        )


def _member(path: Path, name: str, limit: int, stack: ExitStack) -> IO[bytes] | None:
    start = head(path, 8)
    for magic, opener in _OPENERS.items():
        if start.startswith(magic):
            stream: IO[bytes] = opener(path)
            return stream
    if not start.startswith(b"PK\x03\x04"):
        return None
    archive = stack.enter_context(zipfile.ZipFile(path))
    _check_size(name, sum(info.file_size for info in archive.infolist()), limit)
    names = [
        info.filename
        for info in archive.infolist()
        if not (info.is_dir() or Path(info.filename).name.startswith("."))
    ]
    if any(member.startswith("xl/") for member in names):
        return None
    if len(names) > 1:
        names = [n for n in names if not Path(n).name.lower().startswith(("readme", "licen"))]
    if len(names) != 1:
        raise RareBoostError(
            f"{name} holds {len(names):,} files: {listing(names)}. Unpack it, and name one."
        )
    return archive.open(names[0])


def as_lines(file: File, stack: ExitStack) -> Path:
    """The file if its lines end in the byte 10, else a copy in UTF-8 whose lines do."""
    path, start, encoding = file.path, file.start, file.options.encoding
    if encoding is None:
        if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            encoding = "utf-32"
        elif start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            encoding = "utf-16"
        elif len(start) > 3 and start[:2].count(0) == 1 and start[0:4:2].count(0) in (0, 2):
            wide = start[1] == start[3] == 0 or start[0] == 0
            encoding = ("utf-16-le" if start[0] else "utf-16-be") if wide else None
    if encoding is None and start.count(b"\r") <= 2 * start.count(b"\n"):
        return path
    # Latin-1 passes bytes through, so that only the line ends change.
    source, result = (encoding, "utf-8") if encoding else ("latin-1", "latin-1")
    copy = _scratch(stack)
    try:
        with path.open(encoding=source) as text, copy.open("w", -1, result, newline="") as out:
            shutil.copyfileobj(text, out)
    except LookupError:
        raise RareBoostError(f"There is no encoding {source!r}. Name one such as cp1250.") from None
    except UnicodeError:
        raise RareBoostError(
            f"{file.name} is binary, truncated, or not {source} text. Give a table, and name "
            "its encoding with --encoding."
        ) from None
    return copy


def decode(content: bytes, name: str, line: int = 1) -> str:
    """UTF-8, or else Windows-1252, with every line end as a line feed."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line += content.count(b"\n", 0, error.start)
        problem = "the text is neither UTF-8 nor Windows-1252. Name its encoding with --encoding."
        if not content[: error.start].isascii():
            raise fault(name, line, problem) from None
        try:
            text = content.decode("cp1252")
        except UnicodeDecodeError:
            raise fault(name, line, problem) from None
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def rest_of_line(file: IO[bytes], name: str, line: int) -> bytes:
    rest = file.readline(MAX_LINE + 1)
    if len(rest) > MAX_LINE:
        raise fault(
            name,
            line,
            f"this line or a later one is over the limit of {MAX_LINE >> 20} MB. "
            "Export fewer columns or shorter cells, one row to a line.",
        )
    return rest


def lines(file: File) -> Iterator[tuple[int, str]]:
    """Each line's number, and its text without its end."""
    count = 1
    with file.path.open("rb") as stream:
        while content := stream.read(1 << 20):
            text = decode(content + rest_of_line(stream, file.name, count), file.name, count)
            found = text.removesuffix("\n").split("\n")
            yield from enumerate(found, count)
            count += len(found)
