"""Weka's ARFF, dense or sparse, and KEEL's dialect of it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from rareboost.errors import RareBoostError
from rareboost.files import unpack
from rareboost.files.declared import Attribute, declared_table
from rareboost.files.raw import File, Raw, check_cells, check_width, fault, shown

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^,]*+)\s*+(,|$)""")
_PAIR = re.compile(rf"""\s*+([0-9]{{1,9}})\s++({_QUOTED}|(?!['"])[^,]++)\s*+(,|$)""")
_WORD = re.compile(rf"""{_QUOTED}|\S+""")
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^%\s]|\s++(?!%)|(?<=\S)%)*+""")
_ATTRIBUTE = re.compile(rf"""(?i)@attribute\s+({_QUOTED}|[^\s{{'"][^\s{{]*+)\s*+(.+)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d"},
    **{"d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "m": "%M", "ss": "%S"},
    **{"s": "%S", "SSS": "%f", "a": "%p", "Z": "%z", "X": "%z", "XXX": "%z", "EEE": "%a"},
}


def is_arff(file: File) -> bool:
    if file.name.lower().endswith(".arff") and file.opening.startswith("%"):
        return True  # its comments may be longer than the opening
    return bool(re.match(r"(?i)(?:\s*+%[^\n]*+)*+\s*+@(relation|attribute)\b", file.opening))


def read_arff(file: File) -> Raw:
    name = file.name
    numbered = ((i, _uncommented(line.strip())) for i, line in unpack.lines(file))
    content = ((i, line) for i, line in numbered if line)
    attributes: list[Attribute] = []
    outputs: list[str | None] = []
    for number, line in content:
        keyword = line.split()[0].lower()
        if keyword == "@attribute":
            attributes.append(_attribute(line, name, number))
            check_width(name, len(attributes))
        elif keyword in ("@outputs", "@output"):
            outputs = _cells(line[len(keyword) :], name, number)
        elif keyword == "@data" and attributes:
            break
        elif keyword not in ("@relation", "@inputs", "@input"):
            raise fault(name, number, f"expected @attribute, not {shown(line)}. Mend the header.")
    else:
        raise RareBoostError(f"{name} declares no columns, or has no data. It may be truncated.")
    # Weka takes the last attribute for the class.
    target = attributes[-1].name if attributes[-1].kind == "categorical" else None
    if outputs:
        named = len(outputs) == 1 and any(a.name == outputs[0] for a in attributes)
        target = outputs[0] if named else None
    data = list(content)
    check_cells(name, sum(line.startswith("{") for _, line in data), len(attributes))
    return declared_table(name, attributes, _rows(data, attributes, name), target)


def _uncommented(line: str) -> str:
    if "%" not in line:
        return line
    match = _BEFORE_COMMENT.match(line)
    return match[0] if match else line


def _unquoted(word: str) -> str:
    if word[:1] not in ("'", '"'):
        return word.strip()
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), word[1:-1])


def _value(word: str) -> str | None:
    return None if word.strip() in ("?", "<null>") else _unquoted(word)


def _matches(
    pattern: re.Pattern[str], text: str, name: str, number: int
) -> Iterator[re.Match[str]]:
    position = 0
    while match := pattern.match(text, position):
        yield match
        if not match.groups()[-1]:
            return
        position = match.end()
    raise fault(
        name,
        number,
        f"cannot read {shown(text[position:])}. Close any quote, and part the cells with commas.",
    )


def _cells(text: str, name: str, number: int) -> list[str | None]:
    if "'" not in text and '"' not in text:
        return list(map(_value, text.split(",")))
    return [_value(match[1]) for match in _matches(_CELL, text, name, number)]


def _attribute(line: str, name: str, number: int) -> Attribute:
    if match := _ATTRIBUTE.fullmatch(line):
        column, kind = _unquoted(match[1]), match[2]
        if kind.startswith("{") and kind.endswith("}"):
            labels = _cells(kind[1:-1], name, number)
            return Attribute(column, "categorical", tuple(label or "" for label in labels))
        if re.fullmatch(r"(?i)(numeric|real|integer)\s*(\[.*\])?", kind):
            return Attribute(column, "numeric")
        if kind.lower() == "string":
            return Attribute(column, None)
        if date := re.fullmatch(rf"""(?i)date(?:\s+({_QUOTED}|[^'"].*))?""", kind):
            form = _unquoted(date[1]) if date[1] else "yyyy-MM-dd'T'HH:mm:ss"
            return Attribute(column, "date", form=_strptime_form(form, name, number))
    raise fault(
        name,
        number,
        f"cannot read {shown(line)}. Give a name, then numeric, string, date or {{labels}}.",
    )


def _strptime_form(form: str, name: str, number: int) -> str:
    tokens = [match[0] for match in re.finditer(r"'[^']*'|([A-Za-z])\1*|.", form)]
    fields = [_JAVA.get(token) for token in tokens if token.isalpha() and token != "T"]
    if None in fields or len(set(fields)) < len(fields):
        raise fault(name, number, f"the date form {shown(form)} is unknown. Use yyyy-MM-dd.")
    return "".join(_JAVA.get(token) or token.strip("'").replace("%", "%%") for token in tokens)


def _rows(
    data: Iterable[tuple[int, str]], attributes: Sequence[Attribute], name: str
) -> Iterator[tuple[int, list[str | None]]]:
    # A sparse row omits zeros, and a nominal attribute's zero is its first label.
    zeros = [a.labels[0] if a.labels else "0" if a.kind == "numeric" else None for a in attributes]
    for number, line in data:
        if re.search(r",\s*\{[0-9. ]+\}$", line[-40:]):
            raise fault(name, number, "the row has a weight. Make it a column, and give --weight.")
        if not line.startswith("{"):
            row = _cells(line, name, number)
            if len(row) == 1 < len(zeros):  # Weka also parts cells with tabs or spaces
                row = list(map(_value, _WORD.findall(line)))
        elif not line.endswith("}"):
            raise fault(name, number, "the sparse row is not closed. End it with }.")
        else:
            row, seen = zeros.copy(), set()
            for pair in _matches(_PAIR, line[1:-1], name, number) if line[1:-1].strip() else ():
                if (index := int(pair[1])) >= len(row) or index in seen:
                    raise fault(name, number, f"index {index} is repeated or too large. Mend it.")
                seen.add(index)
                row[index] = _value(pair[2])
        yield number, row
