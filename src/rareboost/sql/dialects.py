"""All that differs between engines, one entry for each. In a template, {x} is the argument.

sqlglot is imported late, so that `--help` can list the dialects quickly.
"""

import math
import string
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from typing import Literal, cast

from rareboost.errors import RareBoostError, check_choice

_ALPHABETS = f"'{string.ascii_uppercase}', '{string.ascii_lowercase}'"
_REPLACEMENTS = reduce(
    lambda sql, c: f"REPLACE({sql}, '{c}', '{c.lower()}')", string.ascii_uppercase, "{x}"
)


@dataclass(frozen=True, kw_only=True)
class Dialect:
    name: str  # sqlglot's
    aliases: tuple[str, ...] = ()
    # How working columns are kept out of the result.
    layout: Literal["exclude", "lateral", "subquery"]
    keyword: str = ""  # what excludes columns, or joins laterally
    optimizer_barrier: str = ""  # stops the planner from repeating a subquery wherever it is read
    float_type: str = "DOUBLE"
    number: str = "NULLIF(CAST({x} AS DOUBLE), CAST('NaN' AS DOUBLE))"
    text: str = "TRIM(CAST({x} AS TEXT), ' ')"
    lower: str = f"TRANSLATE({{x}}, {_ALPHABETS})"  # of A to Z only
    quick_lower: str | None = None  # a faster `lower`, valid only in comparisons with ASCII
    boolean: str = "CAST({x} AS BOOLEAN)"
    truths: tuple[str, str] = ("FALSE", "TRUE")
    clock: str = "CAST({x} AS TIMESTAMP)"
    utc_clock: str | None = None
    zoned_clock: str | None = None
    hour: str = "EXTRACT(HOUR FROM {x})"
    weekday: str = "EXTRACT(ISODOW FROM {x})"  # Monday is 1
    month: str = "EXTRACT(MONTH FROM {x})"
    clip: str = "GREATEST(-700, LEAST(700, {x}))"
    concat: tuple[str, str] = ("", "||")  # the function, and what comes between its terms
    substring: str = "SUBSTR"
    decimals: bool = False  # even a literal with an exponent is a decimal, not a float
    rounds_twice: bool = False  # when it parses a literal, which can then miss the float
    infinity: str | None = None  # a literal, where a cast of 'Infinity' will not do
    national_strings: bool = False  # N'...', without which text loses its Unicode
    comparisons_are_values: bool = True
    case_sensitive_names: bool = False

    def string(self, text: str) -> str:
        from sqlglot import exp

        _refuse_nul(text)
        kind = exp.National(this=text) if self.national_strings else exp.Literal.string(text)
        return kind.sql(self.name)

    def identifier(self, name: str) -> str:
        from sqlglot import exp

        _refuse_nul(name)
        if not name:
            raise RareBoostError("A column has no name, which SQL needs. Name it and fit again.")
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def table(self, name: str) -> str:
        """Dots separate a schema from a table, unless they are inside the dialect's quotes."""
        from sqlglot import errors, exp, parse_one

        parts = name.split(".")
        if self.identifier("x")[0] in name:
            try:
                table = cast(exp.Table, parse_one(name, self.name, into=exp.Table))
                if not table.alias and all(isinstance(p, exp.Identifier) for p in table.parts):
                    parts = [part.name for part in table.parts]
            except errors.SqlglotError:
                pass  # the quote is a part of the name
        if not all(parts):
            raise RareBoostError(f"{name!r} is not a table's name. Give one such as shop.payments.")
        return ".".join(map(self.identifier, parts))

    def literal(self, number: float) -> str:
        """Text that the engine reads as exactly this float, as short as that allows."""
        number = float(number)
        if math.isinf(number):
            sign = "-" if number < 0 else ""
            return sign + self.infinity if self.infinity else self.cast(f"'{sign}Infinity'")
        if number.is_integer() and abs(number) < 1e15:
            return str(int(number))
        short = repr(number)
        if self.rounds_twice:  # short digits are safe only if they lie near the float
            error = abs(Decimal(short) - Decimal(number)) / Decimal(math.ulp(number))
            near = error < 0.45 and len(short) <= 15 and "e" not in short
            return short if near else f"{number:.17e}"
        return short if self.decimals or "e" in short else f"{short}e0"

    def cast(self, sql: str) -> str:
        return f"CAST({sql} AS {self.float_type})"

    def floating(self, number: float) -> str:
        """A literal that makes the arithmetic or the CASE that it is in floating-point."""
        text = self.literal(number)
        if self.decimals:
            return self.cast(text)
        return f"{text}e0" if text.lstrip("-").isdigit() else text

    def lowered(self, sql: str, compared_with: Iterable[str]) -> str:
        quick = all(map(str.isascii, compared_with))
        return (self.quick_lower if quick and self.quick_lower else self.lower).format(x=sql)


def _refuse_nul(text: str) -> None:
    if "\0" in text:
        raise RareBoostError(f"SQL cannot hold the NUL in {text!r}. Remove it and fit again.")


_DIALECTS = (
    Dialect(
        name="sqlite",
        layout="subquery",
        optimizer_barrier="LIMIT -1 OFFSET 0",
        float_type="REAL",
        # A bare CAST would read '' and 'NaN' as 0.
        number="CASE WHEN CAST({x} AS NUMERIC) = {x} THEN CAST({x} AS REAL) END",
        text="TRIM({x})",
        lower="LOWER({x})",
        boolean="CASE WHEN LOWER(TRIM({x})) IN ('1', '1.0', 'true') THEN 1 "
        "WHEN LOWER(TRIM({x})) IN ('0', '0.0', 'false') THEN 0 END",
        truths=("0", "1"),
        # Fractions of a second are cut off, because they would round up into the next day.
        clock="DATETIME(SUBSTR(TRIM({x}), 1, 19))",
        utc_clock="DATETIME(SUBSTR(TRIM({x}), 1, 19) || LTRIM(SUBSTR(TRIM({x}), 20), '.0123456789'))",  # noqa: E501
        hour="CAST(STRFTIME('%H', {x}) AS INTEGER)",
        weekday="(STRFTIME('%w', {x}) + 6) % 7 + 1",
        month="CAST(STRFTIME('%m', {x}) AS INTEGER)",
        clip="MAX(-700, MIN(700, {x}))",
        rounds_twice=True,
        infinity="9e999",
    ),
    Dialect(
        name="duckdb",
        layout="exclude",
        keyword="EXCLUDE",
        # TRANSLATE is slow here. Mask U+0130 and U+212A, which LOWER would turn into ASCII.
        quick_lower="LOWER(REPLACE(REPLACE({x}, '\u0130', '\u0131'), '\u212a', '\u0138'))",
        zoned_clock="CASE WHEN TYPEOF({x}) IN ('TIMESTAMP WITH TIME ZONE', 'VARCHAR') "
        "THEN TIMEZONE({zone}, CAST({x} AS TIMESTAMPTZ)) ELSE CAST({x} AS TIMESTAMP) END",
    ),
    Dialect(
        name="postgres",
        aliases=("postgresql",),
        layout="lateral",
        keyword="CROSS JOIN LATERAL",
        optimizer_barrier="OFFSET 0",
        float_type="DOUBLE PRECISION",
        number="NULLIF(CAST({x} AS DOUBLE PRECISION), 'NaN')",
        text="BTRIM(CAST({x} AS TEXT), ' ')",
        lower='LOWER({x} COLLATE "C")',
        boolean="CAST(CAST({x} AS TEXT) AS BOOLEAN)",
        zoned_clock="CASE WHEN CAST(PG_TYPEOF({x}) AS TEXT) IN ('timestamp without time zone', "
        "'date') THEN CAST({x} AS TIMESTAMP) ELSE TIMEZONE({zone}, CAST({x} AS TIMESTAMPTZ)) END",
        hour="DATE_PART('hour', {x})",
        weekday="DATE_PART('isodow', {x})",
        month="DATE_PART('month', {x})",
        decimals=True,
        case_sensitive_names=True,
    ),
    Dialect(
        name="bigquery",
        layout="exclude",
        keyword="EXCEPT",
        float_type="FLOAT64",
        number="IF(IS_NAN(CAST({x} AS FLOAT64)), NULL, CAST({x} AS FLOAT64))",
        text="TRIM(CAST({x} AS STRING), ' ')",
        boolean="CAST({x} AS BOOL)",
        clock="CAST({x} AS DATETIME)",
        zoned_clock="DATETIME(CAST({x} AS TIMESTAMP), {zone})",
        weekday="MOD(EXTRACT(DAYOFWEEK FROM {x}) + 5, 7) + 1",
    ),
    Dialect(
        name="snowflake",
        layout="exclude",
        keyword="EXCLUDE",
        clock="CAST({x} AS TIMESTAMP_NTZ)",
        zoned_clock="CAST(CONVERT_TIMEZONE({zone}, {x}) AS TIMESTAMP_NTZ)",
        weekday="DAYOFWEEKISO({x})",
        decimals=True,
        case_sensitive_names=True,
    ),
    Dialect(
        name="spark",
        layout="exclude",
        keyword="EXCEPT",
        text="TRIM(CAST({x} AS STRING))",
        clock="CAST({x} AS TIMESTAMP_NTZ)",
        zoned_clock="CONVERT_TIMEZONE({zone}, CAST({x} AS TIMESTAMP_NTZ))",
        weekday="WEEKDAY({x}) + 1",
    ),
    Dialect(
        name="mysql",
        layout="lateral",
        keyword="CROSS JOIN LATERAL",
        number="CAST({x} AS DOUBLE)",
        text="TRIM(CONVERT({x} USING utf8mb4)) COLLATE utf8mb4_bin",
        lower=_REPLACEMENTS,
        boolean="CASE WHEN LOWER(TRIM({x})) IN ('1', 'true') THEN TRUE "
        "WHEN LOWER(TRIM({x})) IN ('0', 'false') THEN FALSE END",
        clock="CAST({x} AS DATETIME(6))",
        zoned_clock="CONVERT_TZ({x}, @@session.time_zone, {zone})",
        weekday="WEEKDAY({x}) + 1",
        concat=("CONCAT", ","),
    ),
    Dialect(
        name="tsql",
        aliases=("t-sql",),
        layout="lateral",
        keyword="CROSS APPLY",
        float_type="FLOAT",
        number="CAST({x} AS FLOAT)",
        text="TRIM(CAST({x} AS NVARCHAR(4000))) COLLATE Latin1_General_100_BIN2",
        boolean="CAST({x} AS BIT)",
        truths=("0", "1"),
        clock="CAST({x} AS DATETIME2)",
        utc_clock="CAST(SWITCHOFFSET({x}, 0) AS DATETIME2)",
        hour="DATEPART(HOUR, {x})",
        weekday="(DATEPART(WEEKDAY, {x}) + @@DATEFIRST + 5) % 7 + 1",
        month="DATEPART(MONTH, {x})",
        concat=("", "+"),
        substring="SUBSTRING",
        national_strings=True,
        comparisons_are_values=False,
    ),
)
DIALECTS = {dialect.name: dialect for dialect in _DIALECTS}


def dialect_named(name: str) -> Dialect:
    name = str(name).lower()
    name = next((d.name for d in _DIALECTS if name in d.aliases), name)
    check_choice("dialect", name, DIALECTS)
    return DIALECTS[name]
