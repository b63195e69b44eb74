"""A progress bar on standard error, shown only on a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Called with what is being done, how much is done, and the total if that is known.
Progress = Callable[[str, int, int | None], None]


def no_progress(step: str, done: int, total: int | None) -> None:
    pass


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Progress]:
    if not (wanted and sys.stderr.isatty()):
        yield no_progress
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    bar = progress.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    bar.add_task("Preparing", total=None)
    lock = threading.Lock()  # folds report from their own threads

    def report(step: str, done: int, total: int | None) -> None:
        with lock:
            if bar.tasks[0].description != step:
                bar.remove_task(bar.task_ids[0])
                bar.add_task(step, total=total)
            bar.update(bar.task_ids[0], completed=done, total=total)

    with bar:
        yield report
