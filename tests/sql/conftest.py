import os

import mysql_server
import postgres_server
import pytest


def require(program, name):
    if not program:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{name} is not installed. On Debian, run .ci/services.")


@pytest.fixture(scope="session")
def postgres():
    require(postgres_server.INITDB, "PostgreSQL's initdb")
    with postgres_server.running() as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    require(mysql_server.MYSQLD, "MySQL's mysqld")
    with mysql_server.running() as server:
        yield server


@pytest.fixture(params=["sqlite", "duckdb", "postgres", "mysql"])
def place(request):
    """A dialect, and its server if it has one."""
    dialect = request.param
    return dialect, None if dialect in ("sqlite", "duckdb") else request.getfixturevalue(dialect)
