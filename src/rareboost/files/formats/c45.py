"""Read C4.5 files: NAME.names declares the columns of NAME.data and NAME.test."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from rareboost.errors import RareBoostError
from rareboost.files.formats.attributes import Attribute, declared_table
from rareboost.files.raw_table import InputFile, RawTable, read_head
from rareboost.files.text import decode, read_lines
from rareboost.files.unpack import unpack
from rareboost.table.table import Kind

_KINDS: dict[str, Kind] = {"continuous": "numeric", "ignore": "text", "label": "text"}
_Header = tuple[list[Attribute], str]


def is_c45(file: InputFile) -> bool:
    return _read_names(Path(file.name)) is not None


def read_c45(file: InputFile) -> RawTable:
    attributes, target = cast(_Header, _read_names(Path(file.name)))
    rows = (
        (number, [None if c.strip() == "?" else _unescaped(c) for c in _split(line, ",")])
        for number, line in _entries(read_lines(file))
    )
    return declared_table(file.name, attributes, rows, target)


def data_file(names: Path) -> Path:
    if (data := _sibling(names, ".data", ".test")) is None:
        raise RareBoostError(f"{names} only declares columns. Put its .data file beside it.")
    return data


def _read_names(data: Path) -> _Header | None:
    is_data = data.name.lower().removesuffix(".gz").endswith((".data", ".test"))
    if not is_data or (header := _sibling(data, ".names")) is None:
        return None
    with ExitStack() as stack:
        content = read_head(unpack(header, str(header), stack), 16 << 20)
    return _parse_names(decode(content, str(header), errors="replace"))


def _sibling(path: Path, *suffixes: str) -> Path | None:
    """The first file that has the same stem and one of the suffixes, gzipped or not."""
    stem = Path(path.name.removesuffix(".gz")).stem
    found = (path.parent / f"{stem}{suffix}{gz}" for suffix in suffixes for gz in ("", ".gz"))
    return next((candidate for candidate in found if candidate.is_file()), None)


def _split(text: str, separator: str) -> list[str]:
    """Split at each separator that no backslash escapes."""
    if "\\" not in text:
        return text.split(separator)
    parts = [""]
    for token in re.findall(rf"\\.?|[^\\{separator}]+|.", text, re.DOTALL):
        if token == separator:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def _unescaped(text: str) -> str:
    text = " ".join(text.split())
    return re.sub(r"\\(.)", r"\1", text) if "\\" in text else text


def _entries(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Each line, without its comment or its closing dot."""
    for number, line in lines:
        if line := _split(line, "|")[0].strip():
            yield number, line if line.endswith("\\.") else line.removesuffix(".")


def _parse_names(text: str) -> _Header | None:
    """The attributes and the target. None if this is prose, as many .names files are."""
    entries: list[list[str]] = []
    for _, line in _entries(enumerate(text.splitlines())):
        if entries and entries[-1][-1].endswith((",", ":")):
            entries[-1].append(line)
        else:
            entries.append([line])
    parts = [_split(" ".join(entry), ":") for entry in entries]
    if len(parts) < 2 or len(parts[0]) != 1 or any(len(part) != 2 for part in parts[1:]):
        return None
    attributes = []
    for name, declared in parts[1:]:
        labels = tuple(map(_unescaped, _split(declared, ",")))
        if labels[0] in _KINDS and len(labels) == 1:
            attributes.append(Attribute(_unescaped(name), _KINDS[labels[0]]))
        else:
            listed = () if re.fullmatch(r"discrete \d+", labels[0]) else labels
            attributes.append(Attribute(_unescaped(name), "categorical", listed))
    classes = tuple(map(_unescaped, _split(parts[0][0], ",")))
    taken = {attribute.name for attribute in attributes}
    if len(classes) == 1:  # C5.0 names the target in place of its labels
        return (attributes, classes[0]) if classes[0] in taken else None
    target = "class"
    while target in taken:
        target += "_"
    return [*attributes, Attribute(target, "categorical", classes)], target
