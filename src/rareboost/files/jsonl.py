"""JSON Lines: one object to a line. Values are taken as text, and typed as a CSV file's are."""

import json

from rareboost.files import unpack
from rareboost.files.raw import (
    MAX_CELL,
    File,
    Raw,
    check_cells,
    check_names,
    fault,
    in_memory,
    long_cell,
    text_frame,
)


def is_jsonl(file: File) -> bool:
    return "".join(file.opening.lstrip()[:200].split()).startswith(('{"', '[{"', "{}"))


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return record


def _cell(value: object) -> str | None:
    text = value if isinstance(value, str | None) else json.dumps(value)
    if text and not text.isascii():
        text.encode()  # refuses half of a surrogate pair
    return text


def read_jsonl(file: File) -> Raw:
    name = file.name
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_unique
    )
    names: dict[str, None] = {}
    records, places = [], []
    for number, line in unpack.lines(file):
        if not line.strip():
            continue
        try:
            if not isinstance(record := decoder.decode(line), dict):
                raise ValueError("it is not an object")
            cells = {_cell(key) or "": _cell(value) for key, value in record.items()}
        except (ValueError, RecursionError) as error:
            why = getattr(error, "msg", error)
            problem = f"this is not JSON Lines ({why}). Write one whole object on each line."
            raise fault(name, number, problem) from None
        if len(line) > MAX_CELL and any(len(cell or "") > MAX_CELL for cell in cells.values()):
            raise long_cell(name, number)
        names.update(dict.fromkeys(cells))
        records.append(cells)
        places.append(number)
        check_cells(name, len(records), len(names))
    frame = text_frame(
        check_names(name, list(names)), [list(map(record.get, names)) for record in records]
    )
    return Raw(tuple(names), in_memory(frame, places))
