"""Read JSON Lines. Values are taken as text, and typed as a CSV file's are."""

import json
import re

import polars as pl

from rareboost.files.formats.stored_numbers import stored_numbers
from rareboost.files.limits import MAX_CELL, check_cells, check_names, line_error, long_cell_error
from rareboost.files.raw_table import InputFile, RawTable, one_batch, text_frame
from rareboost.files.text import read_lines


class _Fraction(str):
    """A number with a point or an exponent, as it is written."""

    __slots__ = ()


def is_jsonl(file: InputFile) -> bool:
    # A comment or a Markdown fence above the objects must not make a table of one column.
    text = re.sub(r"\A(?:\s*+(?:#|//|```)[^\n]*+)*+\s*+", "", file.head_text)
    return "".join(text[:200].split()).startswith(('{"', '[{"', "{}"))


def _without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return record


def _cell(value: object) -> str | None:
    text = value if value is None or isinstance(value, str) else json.dumps(value)
    if text and not text.isascii():
        text.encode()  # refuses half of a surrogate pair
    return text


def read_jsonl(file: InputFile) -> RawTable:
    name = file.name
    decoder = json.JSONDecoder(
        parse_int=str,
        parse_float=_Fraction,
        parse_constant=str,
        object_pairs_hook=_without_duplicates,
    )
    names: dict[str, None] = {}
    records, lines = [], []
    for number, line in read_lines(file):
        if not line.strip():
            continue
        try:
            if not isinstance(record := decoder.decode(line), dict):
                raise ValueError("it is not an object")
            cells = {_cell(key) or "": _cell(value) for key, value in record.items()}
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            problem = f"this is not JSON Lines ({cause}). Write one whole object on each line."
            raise line_error(name, number, problem) from None
        if len(line) > MAX_CELL and any(len(cell or "") > MAX_CELL for cell in cells.values()):
            raise long_cell_error(name, number)
        names.update(dict.fromkeys(cells))
        records.append(cells)
        lines.append(number)
        check_cells(name, len(records), len(names))
    rows = (list(map(record.get, names)) for record in records)
    frame = text_frame(check_names(name, list(names)), rows)

    def is_stored(column: str) -> pl.Series:
        return pl.Series([isinstance(record.get(column), _Fraction) for record in records])

    numbers = stored_numbers(frame, is_stored, file)
    return RawTable(tuple(names), one_batch(frame, lines, numbers))
