"""Write a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rareboost.errors import RareBoostError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail before long work, not after it."""
    target = Path(path)
    with _named_failure(path):
        if target.is_dir():
            raise RareBoostError(f"{target} is a folder. Give the name of a file to write.")
        if not target.parent.is_dir():
            raise RareBoostError(f"Cannot write {target}: create the folder {target.parent} first.")
        if not os.access(target if is_special(target) else target.resolve().parent, os.W_OK):
            raise PermissionError("Permission denied")


def is_special(path: Path) -> bool:
    """Whether this is a device or a pipe, which must be written to, never replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only if the block succeeds."""
    check_writable(path)
    with _named_failure(path):
        if is_special(Path(path)):
            yield Path(path)
            return
        target = Path(path).resolve()
        temporary = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.partial")
        try:
            yield temporary
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def _named_failure(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RareBoostError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place."
        ) from error
