"""Tell a file's format from its content, and hand it to that format's reader."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from rareboost.errors import RareBoostError
from rareboost.files import arff, c45, columnar, delimited, excel, jsonl, svmlight, unpack
from rareboost.files.raw import File, Raw


class Format(NamedTuple):
    name: str
    matches: Callable[[File], bool]
    read: Callable[[File], Raw]
    options: tuple[str, ...] = ()  # those of _OPTIONS that apply


_OPTIONS = ("sheet", "header", "delimiter", "encoding")
_PARQUET = Format("Parquet", columnar.is_parquet, columnar.read_parquet)
_BINARY = (
    _PARQUET,
    Format("Arrow", columnar.is_arrow, columnar.read_arrow),
    Format("a workbook", excel.is_workbook, excel.read_workbook, ("sheet", "header")),
)
_TEXT = (
    Format("C4.5", c45.is_c45, c45.read_c45, ("encoding",)),
    Format("ARFF", arff.is_arff, arff.read_arff, ("encoding",)),
    Format("JSON Lines", jsonl.is_jsonl, jsonl.read_jsonl, ("encoding",)),
    Format("svmlight", svmlight.is_svmlight, svmlight.read_svmlight, ("encoding",)),
)
_DELIMITED = Format(
    "delimited text", bool, delimited.read_delimited, ("header", "delimiter", "encoding")
)
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\x0b\x0c\x1b\x1f\x01"))


def open_raw(file: File, stack: ExitStack) -> tuple[Raw, int]:
    """The open file and its unpacked size in bytes. Any copy lasts until `stack` is closed."""
    path = file.path
    if path.is_dir() or columnar.is_pattern(path):
        found = columnar.parquet_files(path)
        if path.is_dir() or len(found) > 1:
            _check_options(file, _PARQUET)
            return columnar.read_parquet(file, found), sum(p.stat().st_size for p in found)
        file = replace(file, path=found[0], name=str(found[0]))
    if file.path.name.lower().endswith((".names", ".names.gz")) and file.path.is_file():
        path = c45.data_beside(file.path)
        file = replace(file, path=path, name=str(path))
    file = replace(file, path=unpack.unpacked(file.path, file.name, stack))
    size = file.path.stat().st_size
    form = next((form for form in _BINARY if form.matches(file)), None)
    if form is None:
        file = replace(file, path=unpack.as_lines(file, stack))
        form = _text_format(file)
    _check_options(file, form)
    return form.read(file), size


def _text_format(file: File) -> Format:
    start = file.start
    controls = len(start) - len(start.translate(None, _CONTROLS))
    if controls > len(start) / 20 or start.startswith((b"%PDF", b"\x89PNG", b"SQLite format")):
        raise RareBoostError(
            f"{file.name} is a binary file, not a table. Export it as CSV, Parquet or xlsx."
        )
    if file.options.delimiter is not None or file.options.header is not None:
        return _DELIMITED
    return next((form for form in _TEXT if form.matches(file)), _DELIMITED)


def _check_options(file: File, form: Format) -> None:
    for option in _OPTIONS:
        if option not in form.options and getattr(file.options, option) is not None:
            raise RareBoostError(
                f"--{option} does not apply to {file.name}, which is {form.name}. Leave it out."
            )
