"""Read Weka's ARFF, dense or sparse, and KEEL's dialect of it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from rareboost.errors import RareBoostError, excerpt
from rareboost.files.formats.attributes import Attribute, declared_table
from rareboost.files.limits import check_cells, check_width, line_error
from rareboost.files.raw_table import InputFile, RawTable
from rareboost.files.text import read_lines

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^,]*+)\s*+(,|$)""")
_PAIR = re.compile(rf"""\s*+([0-9]{{1,9}})\s++({_QUOTED}|(?!['"])[^,]++)\s*+(,|$)""")
_WORD = re.compile(rf"""{_QUOTED}|\S+""")
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^%\s]|\s++(?!%)|(?<=\S)%)*+""")
_ATTRIBUTE = re.compile(rf"""(?i)@attribute\s+({_QUOTED}|[^\s{{'"][^\s{{]*+)\s*+(.+)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_DATE = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d"},
    **{"d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "m": "%M", "ss": "%S"},
    **{"s": "%S", "SSS": "%f", "a": "%p", "Z": "%z", "X": "%z", "XXX": "%z", "EEE": "%a"},
}


def is_arff(file: InputFile) -> bool:
    if file.name.lower().endswith(".arff") and file.head_text.startswith("%"):
        return True  # its comments may be longer than the head
    return bool(re.match(r"(?i)(?:\s*+%[^\n]*+)*+\s*+@(relation|attribute)\b", file.head_text))


def read_arff(file: InputFile) -> RawTable:
    name = file.name
    numbered = ((i, _uncommented(text.strip())) for i, text in read_lines(file))
    content = ((i, text) for i, text in numbered if text)
    attributes: list[Attribute] = []
    outputs: list[str | None] = []
    for line, text in content:
        keyword = text.split()[0].lower()
        if keyword == "@attribute":
            attributes.append(_attribute(text, name, line))
            check_width(name, len(attributes))
        elif keyword in ("@outputs", "@output"):
            outputs = _cells(text[len(keyword) :], name, line)
        elif keyword == "@data" and attributes:
            break
        elif keyword not in ("@relation", "@inputs", "@input"):
            problem = f"expected @attribute, not {excerpt(text)}. Mend the header."
            raise line_error(name, line, problem)
    else:
        raise RareBoostError(f"{name} declares no columns, or has no data. It may be truncated.")
    # Weka takes the last attribute for the class.
    target = attributes[-1].name if attributes[-1].kind == "categorical" else None
    if outputs:
        named = len(outputs) == 1 and any(a.name == outputs[0] for a in attributes)
        target = outputs[0] if named else None
    data = list(content)
    check_cells(name, sum(text.startswith("{") for _, text in data), len(attributes))
    return declared_table(name, attributes, _rows(data, attributes, name), target)


def _uncommented(text: str) -> str:
    match = "%" in text and _BEFORE_COMMENT.match(text)
    return match[0] if match else text


def _unquoted(word: str) -> str:
    if word[:1] not in ("'", '"'):
        return word.strip()
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), word[1:-1])


def _value(word: str) -> str | None:
    return None if word.strip() in ("?", "<null>") else _unquoted(word)


def _scan(regex: re.Pattern[str], text: str, name: str, line: int) -> Iterator[re.Match[str]]:
    position = 0
    while match := regex.match(text, position):
        yield match
        if not match.groups()[-1]:
            return
        position = match.end()
    remedy = "Close any quote, and part the cells with commas."
    raise line_error(name, line, f"cannot read {excerpt(text[position:])}. {remedy}")


def _cells(text: str, name: str, line: int) -> list[str | None]:
    if "'" not in text and '"' not in text:
        return list(map(_value, text.split(",")))
    return [_value(match[1]) for match in _scan(_CELL, text, name, line)]


def _attribute(text: str, name: str, line: int) -> Attribute:
    if match := _ATTRIBUTE.fullmatch(text):
        column, kind = _unquoted(match[1]), match[2]
        if kind.startswith("{") and kind.endswith("}"):
            labels = _cells(kind[1:-1], name, line)
            return Attribute(column, "categorical", tuple(label or "" for label in labels))
        if re.fullmatch(r"(?i)(numeric|real|integer)\s*(\[.*\])?", kind):
            return Attribute(column, "numeric")
        if kind.lower() == "string":
            return Attribute(column, None)
        if date := re.fullmatch(rf"""(?i)date(?:\s+({_QUOTED}|[^'"].*))?""", kind):
            pattern = _unquoted(date[1]) if date[1] else "yyyy-MM-dd'T'HH:mm:ss"
            return Attribute(column, "date", date_format=_strptime_format(pattern, name, line))
    remedy = "Give a name, then numeric, string, date or {labels}."
    raise line_error(name, line, f"cannot read {excerpt(text)}. {remedy}")


def _strptime_format(pattern: str, name: str, line: int) -> str:
    tokens = [match[0] for match in re.finditer(r"'[^']*'|([A-Za-z])\1*|.", pattern)]
    fields = [_JAVA_DATE.get(token) for token in tokens if token.isalpha() and token != "T"]
    if None in fields or len(set(fields)) < len(fields):
        problem = f"the date form {excerpt(pattern)} is unknown. Use yyyy-MM-dd."
        raise line_error(name, line, problem)
    return "".join(_JAVA_DATE.get(t) or t.strip("'").replace("%", "%%") for t in tokens)


def _rows(
    data: Iterable[tuple[int, str]], attributes: Sequence[Attribute], name: str
) -> Iterator[tuple[int, list[str | None]]]:
    # A sparse row omits zeros, and a nominal attribute's zero is its first label.
    zeros = [a.labels[0] if a.labels else "0" if a.kind == "numeric" else None for a in attributes]
    for line, text in data:
        if re.search(r",\s*\{[0-9. ]+\}$", text[-40:]):
            problem = "the row has a weight. Make it a column, and give --weight."
            raise line_error(name, line, problem)
        if not text.startswith("{"):
            row = _cells(text, name, line)
            if len(row) == 1 < len(zeros):  # Weka also separates cells with tabs or spaces
                row = list(map(_value, _WORD.findall(text)))
        elif not text.endswith("}"):
            raise line_error(name, line, "the sparse row is not closed. End it with }.")
        else:
            row, seen = zeros.copy(), set()
            for pair in _scan(_PAIR, text[1:-1], name, line) if text[1:-1].strip() else ():
                if (index := int(pair[1])) >= len(row) or index in seen:
                    problem = f"index {index} is repeated or too large. Mend it."
                    raise line_error(name, line, problem)
                seen.add(index)
                row[index] = _value(pair[2])
        yield line, row
