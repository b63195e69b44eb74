"""The three engines that a query can be run in, each with a temporary table of rows."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from rareboost.errors import RareBoostError
from rareboost.sql.dialects import DIALECTS, dialect_named

TABLE = "rareboost_rows"
# Fills the table with a frame, and gives the rows of a query.
Engine = Callable[[pl.DataFrame, str], list[tuple[Any, ...]]]


def _driver(module: str, package: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise RareBoostError(f'This needs {module}. Run: pip install "{package}"') from None


def _sqlite(connection: Any, frame: pl.DataFrame, query: str) -> list[tuple[Any, ...]]:
    # SQLite has no type for dates or decimals, and its integers are signed.
    frame = frame.with_columns(
        pl.selectors.temporal().cast(pl.String),
        (pl.selectors.decimal() | pl.selectors.by_dtype(pl.UInt64, pl.Int128)).cast(pl.Float64),
    )
    columns = ", ".join(map(DIALECTS["sqlite"].identifier, frame.columns))
    connection.execute(f"DROP TABLE IF EXISTS {TABLE}")
    connection.execute(f"CREATE TABLE {TABLE} ({columns})")
    marks = ", ".join("?" * frame.width)
    connection.executemany(f"INSERT INTO {TABLE} VALUES ({marks})", frame.iter_rows())
    return list(connection.execute(query))


def _duckdb(connection: Any, frame: pl.DataFrame, query: str) -> list[tuple[Any, ...]]:
    with tempfile.TemporaryDirectory() as folder:  # a file, since a frame would need PyArrow
        frame.write_parquet(path := Path(folder) / "rows.parquet")
        create = f"CREATE OR REPLACE TABLE {TABLE} AS SELECT * FROM read_parquet(?)"
        connection.execute(create, [str(path)])
    return list(connection.execute(query).fetchall())


def _postgres_type(dtype: Any) -> str:
    if dtype == pl.Datetime:
        return "TIMESTAMPTZ" if dtype.time_zone else "TIMESTAMP"
    if dtype.is_integer():
        return "NUMERIC" if dtype in (pl.UInt64, pl.Int128) else "BIGINT"
    known = {pl.Boolean: "BOOLEAN", pl.Date: "DATE", pl.Float32: "REAL", pl.Decimal: "NUMERIC"}
    return known.get(dtype.base_type(), "DOUBLE PRECISION" if dtype.is_float() else "TEXT")


def _postgres(connection: Any, frame: pl.DataFrame, query: str) -> list[tuple[Any, ...]]:
    quoted = DIALECTS["postgres"].identifier
    columns = ", ".join(f"{quoted(n)} {_postgres_type(t)}" for n, t in frame.schema.items())
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute("SET LOCAL jit = off")  # compiling a long model takes minutes
        cursor.execute(f"CREATE TEMPORARY TABLE {TABLE} ({columns})")
        with cursor.copy(f"COPY pg_temp.{TABLE} FROM STDIN") as copy:
            for row in frame.iter_rows():
                copy.write_row(row)
        return list(cursor.execute(query).fetchall())


@contextmanager
def engine(dialect: str, server: str | None = None) -> Iterator[Engine]:
    """SQLite or DuckDB in memory, or the PostgreSQL server of a connection string."""
    name = dialect_named(dialect).name
    if name not in ("sqlite", "duckdb", "postgres"):
        raise RareBoostError(f"Only sqlite, duckdb and postgres can be verified, not {name}.")
    if name == "postgres" and not server:
        raise RareBoostError("Name the PostgreSQL server, as in --server 'host=db dbname=shop'.")
    if name != "postgres" and server is not None:
        raise RareBoostError(f"--server is for postgres, and {name} runs in memory. Leave it out.")
    driver: Any
    if name == "sqlite":
        driver, run = sqlite3, _sqlite
    elif name == "duckdb":
        driver, run = _driver("duckdb", "duckdb"), _duckdb
    else:
        driver, run = _driver("psycopg", "psycopg[binary]"), _postgres
    try:
        with closing(driver.connect(server or ":memory:")) as connection:
            yield lambda frame, query: run(connection, frame, query)
    except driver.Error as error:
        reason = str(error).strip().partition("\n")[0][:300]
        raise RareBoostError(f"{name} could not run the query: {reason}") from error
