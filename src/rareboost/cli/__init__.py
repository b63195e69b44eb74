"""The command line: arguments and printing only, one file for each command.

Commands import what they need when they run, so that `--help` and `show` start at once.
"""

import io
import os
import signal
import sys
import warnings
from importlib import import_module
from typing import Annotated, Any

import typer

from rareboost._version import __version__
from rareboost.cli.reading import with_read_flags
from rareboost.errors import RareBoostError, RareBoostWarning
from rareboost.runtime.text import printable

COMMANDS = (
    "demo", "inspect", "fit", "show", "predict", "evaluate",
    "compare", "report", "sql", "edit", "drift",
)  # fmt: skip


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rareboost {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find rare classes in tables, with rules that a person can read and a database can run."""


def _app(args: list[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    # Building every command's options would slow the start of the one that was named.
    for name in args[:1] if args and args[0] in COMMANDS else COMMANDS:
        command = getattr(import_module(f"rareboost.cli.{name}"), name)
        summary = (command.__doc__ or "").partition("\n")[0]  # whole, where Typer would cut it
        app.command(short_help=summary)(with_read_flags(command))
    return app


def _print_message(kind: str, message: object) -> None:
    print(f"{kind}:", "\n".join(map(printable, str(message).split("\n"))), file=sys.stderr)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if issubclass(category, RareBoostWarning):
        _print_message("Warning", message)


def main(args: list[str]) -> None:
    """Run a command. Bad input ends with one message and exit status 2."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", RareBoostWarning)
        warnings.showwarning = _show_warning
        try:
            _app(args)(args, prog_name="rareboost")
        except (RareBoostError, OSError) as error:
            _print_message("Error", error)
            sys.exit(2)
        except MemoryError:
            advice = "Give a smaller budget with --memory, or fewer rows."
            _print_message("Error", f"Out of memory. {advice}")
            sys.exit(2)


def run() -> None:
    """The console script."""
    # Being told to stop unwinds like Ctrl-C, which removes half-written files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal gets an escape for what it cannot show. A file or a pipe gets UTF-8 whatever
        # the locale, since an escaped label in SQL would match no row.
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would only slow the start
    main(sys.argv[1:])
