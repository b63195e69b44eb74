"""How kernels are compiled: serial, free of the GIL, cached on disk, and announced."""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    return _compiled(function)


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may be regrouped, which lets them use vector instructions."""
    return _compiled(function, fastmath={"reassoc", "nsz", "contract"})


def _compiled(function: Function, **options: Any) -> Function:
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError, OSError):  # with nowhere to cache, each process compiles
        if not numba.config.DISABLE_JIT:
            _cache(compiled)
    return cast(Function, compiled)


def _cache(compiled: Any) -> None:
    try:
        compiled.enable_caching()
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        chosen, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_private_folder())
        try:
            compiled.enable_caching()
        finally:
            numba.config.CACHE_DIR = chosen


def _private_folder() -> Path:
    """A temporary folder that no other user can write, since the cache holds code."""
    user = os.getuid() if hasattr(os, "getuid") else None  # Windows has one for each user
    folder = Path(tempfile.gettempdir(), f"rareboost-kernels-{user or 0}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if user is not None and (found.st_uid != user or found.st_mode & 0o022):
        raise PermissionError(f"{folder} is not private")
    return folder


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, compiling: Any) -> None:
        compiled = compiling.data["dispatcher"]
        if self.announced or not compiled.py_func.__module__.startswith("rareboost."):
            return
        self.announced = True
        after = (
            "Later runs reuse them."
            if compiled.stats.cache_path
            else "To keep them, set NUMBA_CACHE_DIR to a folder that you can write."
        )
        message = f"rareboost: compiling kernels, which can take half a minute. {after}"
        print(message, file=sys.stderr, flush=True)

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
