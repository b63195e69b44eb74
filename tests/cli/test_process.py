"""What only a whole process shows: its imports and its streams."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

RULES = Path(__file__).parents[1] / "release" / "saved" / "v1" / "rules.json"


def run(*args, **env):
    command = [sys.executable, "-m", "rareboost", *args]
    return subprocess.run(command, env=os.environ | env, capture_output=True, check=True)


@pytest.mark.parametrize(("args", "needed"), [(["--help"], set()), (["show", RULES], {"numpy"})])
def test_quick_commands_import_no_slow_library(args, needed):
    lines = run(*args, PYTHONPROFILEIMPORTTIME="1").stderr.decode().splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    slow = {"charset_normalizer", "numba", "numpy", "polars", "scipy", "sklearn", "sqlglot"}
    assert imported & slow == needed


def test_redirected_sql_is_utf8_whatever_the_locale():
    query = run("sql", RULES, "--table", "płatności", PYTHONIOENCODING="cp1252").stdout
    assert '"płatności"' in query.decode()
