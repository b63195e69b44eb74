"""Read Weka's ARFF, dense or sparse, and KEEL's dialect of it."""

import datetime as dt
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rareboost.errors import RareBoostError, excerpt, listing, warn
from rareboost.files.formats.attributes import Attribute, declared_table
from rareboost.files.limits import check_cells, check_width, line_error
from rareboost.files.raw_table import InputFile, RawTable
from rareboost.files.text import read_lines

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^,]*+)\s*+(,|$)""")
_PAIR = re.compile(rf"""\s*+([0-9]{{1,9}})\s++({_QUOTED}|(?!['"])[^,]++)\s*+(,|$)""")
_WORD = re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^\s,]++)(\s*+,|\s++|$)""")
_TABBED = re.compile(r"[^,\s] *+\t\s*+[^,\s]")
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^%\s]|\s++(?!%)|(?<=\S)%)*+""")
_BEFORE_PERCENT = re.compile(rf"""(?:{_QUOTED}|[^%])*+""")
_ATTRIBUTE = re.compile(rf"""(?i)@attribute\s+({_QUOTED}|[^\s{{'"][^\s{{]*+)\s*+(.+)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_DATE = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d"},
    **{"d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "m": "%M", "ss": "%S"},
    **{"s": "%S", "SSS": "%f", "a": "%p", "Z": "%z", "X": "%z", "XXX": "%z", "EEE": "%a"},
    **{"EEEE": "%A", "E": "%a", "XX": "%z", "y": "%Y"},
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
    named: dict[str, list[str]] = {}
    for line, text in content:
        keyword = re.split(r"[\s%]", text, maxsplit=1)[0].lower()
        if keyword == "@attribute":
            attributes.append(_attribute(text, name, line))
            check_width(name, len(attributes))
        elif keyword in ("@inputs", "@input", "@outputs", "@output"):
            listed = filter(None, _cells(text[len(keyword) :], name, line))
            named.setdefault(keyword.removesuffix("s") + "s", []).extend(listed)
        elif keyword == "@data" and attributes:
            break
        elif keyword != "@relation":
            problem = f"expected @attribute, not {excerpt(text)}. Mend the header."
            raise line_error(name, line, problem)
    else:
        raise RareBoostError(f"{name} declares no columns, or has no data. It may be truncated.")
    data = list(content)
    check_cells(name, sum(text.startswith("{") for _, text in data), len(attributes))
    ignored, outputs = _ignored_and_outputs(attributes, named, name)
    target = outputs[0] if len(outputs) == 1 else None
    return declared_table(name, attributes, _rows(data, attributes, name), target, ignored, outputs)


def _ignored_and_outputs(
    attributes: Sequence[Attribute], named: Mapping[str, list[str]], name: str
) -> tuple[list[str], list[str]]:
    """KEEL ignores an attribute that is in neither @inputs nor @outputs."""
    names = [attribute.name for attribute in attributes]
    lists = {}
    for keyword, listed in named.items():
        if unknown := sorted(set(listed).difference(names)):
            warn(
                f"{name}: {keyword} names {listing(unknown)}, which no @attribute declares, so "
                "that line is not used. Mend it, or give --target and --drop."
            )
        else:
            lists[keyword] = listed
    inputs = set(lists.get("@inputs") or names)
    rest = [column for column in names if column not in inputs]
    # Weka takes the last attribute for the class.
    last = names[-1:] if attributes[-1].kind == "categorical" and "@outputs" not in named else []
    outputs = list(dict.fromkeys(lists.get("@outputs") or rest or last))
    if outputs[1:]:
        warn(
            f"{name} has several outputs: {listing(outputs)}. Name one as the target. Commands "
            "leave the others out; in Python, drop them before fitting."
        )
    return rest, outputs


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
        column, kind = _unquoted(match[1]), re.sub(r"""%[^}'"]*$""", "", match[2]).strip()
        if kind[:1] + kind[-1:] in ("{}", "[]"):  # KEEL's manual has square brackets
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


def _zero(attribute: Attribute) -> str | None:
    """What a sparse row omits: 0, the first label, or the start of 1970. A string's is lost."""
    if attribute.kind == "date":
        return dt.datetime.fromtimestamp(0, dt.UTC).strftime(attribute.date_format)
    return attribute.labels[0] if attribute.labels else "0" if attribute.kind else None


def _rows(
    data: Iterable[tuple[int, str]], attributes: Sequence[Attribute], name: str
) -> Iterator[tuple[int, list[str | None]]]:
    zeros = list(map(_zero, attributes))
    # Any % starts a comment, unless the file may have one in a cell that it forgot to quote.
    lenient = any(a.kind is None or "%" in "".join(a.labels) for a in attributes)
    for line, text in data:
        if "%" in text and not lenient and (match := _BEFORE_PERCENT.match(text)):
            text = match[0].rstrip()
        if re.search(r",\s*\{[0-9. ]+\}$", text[-40:]):
            problem = "the row has a weight. Make it a column, and give --weight."
            raise line_error(name, line, problem)
        if not text.startswith("{"):
            bare = re.sub(_QUOTED, "q", text) if "'" in text or '"' in text else text
            # Weka also separates cells with tabs or spaces.
            if ("," not in bare and zeros[1:]) or ("\t" in bare and _TABBED.search(bare)):
                row = [_value(word[1]) for word in _scan(_WORD, text, name, line)]
            else:
                row = _cells(text, name, line)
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
