"""Detect a file's format from its content, and call that format's reader."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from rareboost.errors import RareBoostError
from rareboost.files.formats import arff, c45, columnar, delimited, excel, jsonl, svmlight
from rareboost.files.raw_table import InputFile, RawTable
from rareboost.files.text import with_line_feeds
from rareboost.files.unpack import unpack


class FileFormat(NamedTuple):
    name: str
    matches: Callable[[InputFile], bool]
    read: Callable[[InputFile], RawTable]
    options: tuple[str, ...] = ("encoding",)  # those of _OPTIONS that apply


_OPTIONS = ("sheet", "header", "delimiter", "encoding")
_PARQUET = FileFormat("Parquet", columnar.is_parquet, columnar.read_parquet, ())
_BINARY = (
    _PARQUET,
    FileFormat("Arrow", columnar.is_arrow, columnar.read_arrow, ()),
    FileFormat("a workbook", excel.is_workbook, excel.read_workbook, ("sheet", "header")),
)
_TEXT = (
    FileFormat("C4.5", c45.is_c45, c45.read_c45),
    FileFormat("ARFF", arff.is_arff, arff.read_arff),
    FileFormat("JSON Lines", jsonl.is_jsonl, jsonl.read_jsonl),
    FileFormat("svmlight", svmlight.is_svmlight, svmlight.read_svmlight),
)
_DELIMITED = FileFormat(
    "delimited text", bool, delimited.read_delimited, ("header", "delimiter", "encoding")
)
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\x0b\x0c\x1b\x1f\x01"))


def open_raw(file: InputFile, stack: ExitStack) -> tuple[RawTable, int]:
    """The open file and its unpacked size in bytes. Any copy lasts until `stack` is closed."""
    path = file.path
    if path.is_dir() or columnar.is_glob(path):
        paths = columnar.parquet_files(path)
        if path.is_dir() or len(paths) > 1:
            _check_options(file, _PARQUET)
            return columnar.read_parquet(file, paths), sum(p.stat().st_size for p in paths)
        file = replace(file, path=paths[0], name=str(paths[0]))
    if file.path.name.lower().endswith((".names", ".names.gz")) and file.path.is_file():
        path = c45.data_file(file.path)
        file = replace(file, path=path, name=str(path))
    file = replace(file, path=unpack(file.path, file.name, stack))
    size = file.path.stat().st_size
    fmt = next((fmt for fmt in _BINARY if fmt.matches(file)), None)
    if fmt is None:
        file = replace(file, path=with_line_feeds(file, stack))
        fmt = _detect_text(file)
    _check_options(file, fmt)
    return fmt.read(file), size


def _detect_text(file: InputFile) -> FileFormat:
    head = file.head
    controls = len(head) - len(head.translate(None, _CONTROLS))
    if controls > len(head) / 20 or head.startswith((b"%PDF", b"\x89PNG", b"SQLite format")):
        raise RareBoostError(
            f"{file.name} is a binary file, not a table. Export it as CSV, Parquet or xlsx."
        )
    if file.options.delimiter is not None or file.options.header is not None:
        return _DELIMITED
    return next((fmt for fmt in _TEXT if fmt.matches(file)), _DELIMITED)


def _check_options(file: InputFile, fmt: FileFormat) -> None:
    for option in _OPTIONS:
        if option not in fmt.options and getattr(file.options, option) is not None:
            raise RareBoostError(
                f"--{option} does not apply to {file.name}, which is {fmt.name}. Leave it out."
            )
