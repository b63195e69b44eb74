"""Threads over kernels that release the GIL. Results never depend on how many there are."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from rareboost.errors import RareBoostError

Map = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]


def serial_map(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    return [function(item) for item in items]


def thread_count(n_jobs: int | None) -> int:
    """scikit-learn's convention: None is one thread, -1 every core, -2 all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise RareBoostError(f"n_jobs is {n_jobs!r}. Give a number of threads, or -1 for all.")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # joblib sets this in its workers, so that a parallel grid search does not oversubscribe.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores or 1, int(limit)) if limit.isdecimal() else cores or 1


@contextmanager
def thread_map(threads: int) -> Iterator[Map]:
    """An ordered map over a pool that ends with the block, so a later fork inherits no thread."""
    if threads <= 1:
        yield serial_map
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield lambda function, items: list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
