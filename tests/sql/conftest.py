import os

import mysql_server
import postgres_server
import pytest
import spark_engine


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


@pytest.fixture(scope="session")
def spark():
    with spark_engine.running():
        yield


_OPT_IN = ["spark"] if os.environ.get("RAREBOOST_SPARK") else []  # `make test-spark` sets it


@pytest.fixture(params=["sqlite", "duckdb", "postgres", "mysql", *_OPT_IN])
def place(request):
    """A dialect, and its server if it has one."""
    dialect = request.param
    return dialect, None if dialect in ("sqlite", "duckdb") else request.getfixturevalue(dialect)
