"""Lay out one SELECT that computes named intermediate steps, and keeps them out of its result."""

import re
from collections.abc import Iterable

from rareboost.sql.dialect import Dialect
from rareboost.sql.limits import warn_of_limits

_STEP = re.compile(r"\brb_\w+")
_MAX_CHAIN = 25  # terms; engines limit an expression's depth, and slow down before that


def indented(sql: str) -> str:
    # NUL stands for a line break here, so newlines inside names and labels are not indented.
    return sql.replace("\0", "\0  ")


def lines(*parts: str) -> str:
    return "\0".join(parts)


def block(opening: str, sql: str, closing: str = ")") -> str:
    return lines(indented(lines(opening, sql)), closing)


def chain(terms: list[str], operator: str = "+", function: str = "") -> str:
    """The terms, one to a line, in nested groups if there are many."""
    while len(terms) > _MAX_CHAIN:
        groups = (terms[i : i + _MAX_CHAIN] for i in range(0, len(terms), _MAX_CHAIN))
        terms = [block(f"{function}(", f"\0{operator} ".join(group)) for group in groups]
    text = f"\0{operator} ".join(terms)
    return block(f"{function}(", text) if function else text


def compact_sum(terms: list[str], zero: str) -> str:
    """A sum with 25 terms to a line. Each line starts from `zero`, which sets its type."""
    groups = (terms[i : i + _MAX_CHAIN] for i in range(0, len(terms), _MAX_CHAIN))
    return chain([f"({'+'.join([zero, *group])})" for group in groups])


def case(branches: list[tuple[str, str]], otherwise: str | None, subject: str = "") -> str:
    """The first branch that holds, on one line if there is only one."""
    parts = [f"WHEN {test} THEN {result}" for test, result in branches]
    parts += [] if otherwise is None else [f"ELSE {otherwise}"]
    opening = f"CASE {subject}".rstrip()
    if not branches:
        return otherwise or "NULL"
    if len(branches) == 1:
        return " ".join([opening, *parts, "END"])
    return block(opening, lines(*parts), "END")


def _select(items: Iterable[str]) -> str:
    return indented(lines("SELECT", ",\0".join(items)))


def _named(expressions: dict[str, str]) -> list[str]:
    return [sql if sql == name else f"{sql} AS {name}" for name, sql in expressions.items()]


class Select:
    """The table is known as `t`. Steps are grouped in levels, each reading those before it."""

    def __init__(self, dialect: Dialect, table: str, columns: Iterable[str]) -> None:
        self.dialect, self.table = dialect, dialect.table(table)
        self._taken = {name.lower() for name in columns}
        self._levels: list[dict[str, str]] = []
        self._level_of: dict[str, int] = {}
        self._widest = 0

    def step(self, description: str, sql: str) -> str:
        """Name a value, so that it is written and computed once."""
        stem = name = "rb_" + re.sub(r"[^a-z0-9]+", "_", description.lower())[:40].strip("_")
        while name in self._taken or name == "rb_":
            name = f"{stem}_{len(self._taken)}"
            stem += "_"
        level = 1 + max((self._level_of.get(n, -1) for n in _STEP.findall(sql)), default=-1)
        if level == len(self._levels):
            self._levels.append({})
        self._levels[level][name], self._level_of[name] = sql, level
        self._taken.add(name)
        return name

    def margin_reference(self, name: str, sql: str) -> str:
        """SQL by which the other added columns refer to the margin."""
        return f"t.{name}" if self.dialect.layout == "subquery" else self.step("total", sql)

    def _excluding(self, added: dict[str, str]) -> str:
        source, steps = self.table, []
        for i, level in enumerate(self._levels, 1):
            body = lines(_select(["t.*", *_named(level)]), f"FROM {source} AS t")
            source = f"rb_step_{i}"
            steps.append(block(f"{source} AS (", body))
        self._widest = len(self._taken)
        kept = f"t.* {self.dialect.keyword} ({', '.join(self._level_of)})"
        select = _select([kept, *_named(added)])
        return lines("WITH " + ", ".join(steps), select, f"FROM {source} AS t")

    def _selects(self, reader: str) -> list[str]:
        """The steps that some SQL reads, for one row. Each SELECT reads the one before it."""
        wanted, selects = set(_STEP.findall(reader)), []
        for i, level in reversed(list(enumerate(self._levels))):
            if wanted & set(level):
                names = (n for n, at in self._level_of.items() if at <= i and n in wanted)
                items = _named({name: level.get(name, name) for name in names})
                self._widest = max(self._widest, len(items))
                selects.append(_select(items))
                wanted = set(_STEP.findall(selects[-1])) - set(level)
        return selects[::-1]

    def _unmerged(self, *parts: str) -> str:
        return lines(*filter(None, [*parts, self.dialect.optimizer_barrier]))

    def _lateral(self, added: dict[str, str]) -> str:
        select, sql = _select(["t.*", *_named(added)]), ""
        for i, steps in enumerate(self._selects(select)):
            sql = self._unmerged(steps, block("FROM (", sql, f") AS step_{i}") if i else "")
        join = block(f"{self.dialect.keyword} (", sql, ") AS steps")
        return lines(select, f"FROM {self.table} AS t", join)

    def _enclosed(self, sql: str) -> str:
        """Steps follow each other in a WITH, since nested ones overflow SQLite's parser."""
        steps = [
            block(f"step_{i + 1} AS (", self._unmerged(select, f"FROM step_{i}" if i else ""))
            for i, select in enumerate(self._selects(sql))
        ]
        body = lines("WITH " + ", ".join(steps), _select([sql]), f"FROM step_{len(steps)}")
        return block("(", body) if steps else sql

    def _nested(self, added: dict[str, str], first: str, materialize: bool) -> str:
        name, *others = added
        guard = ", ".join(f"1 AS {column}" for column in added)
        scored = lines(
            _select(["t.*", f"{self._enclosed(first)} AS {name}"]),
            f"FROM {self.table} AS t",
            "/* Fails as ambiguous if the table has these columns already. */",
            f"CROSS JOIN (SELECT {guard}) WHERE {' AND '.join(added)}"
            + f" {self.dialect.optimizer_barrier}" * materialize,
        )
        rest = _named({column: self._enclosed(added[column]) for column in others})
        first_step = block("WITH rb_scored AS (", scored)
        return lines(first_step, _select(["t.*", *rest]), "FROM rb_scored AS t")

    def text(self, added: dict[str, str], first: str, materialize: bool, remedy: str) -> str:
        """`first` is the margin's SQL. If `materialize`, it must be computed only once.

        If the query is too large for the engine, a warning ends with `remedy`.
        """
        if self.dialect.layout == "subquery":
            sql = self._nested(added, first, materialize)
        else:
            sql = (self._lateral if self.dialect.layout == "lateral" else self._excluding)(added)
        steps = (step for level in self._levels for step in level.values())
        warn_of_limits(self.dialect.limits, sql, [first, *steps], self._widest, remedy)
        return sql.replace("\0", "\n")
