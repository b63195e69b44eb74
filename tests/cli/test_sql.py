import pytest

import rareboost as rb
from rareboost.sql import verify as verification


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("sql"), rb.datasets.make_payments(2000)
    rows.write_csv(folder / "rows.csv")
    rows.rename({"fraud": "alert"}).write_csv(folder / "scored.csv")
    rb.RipperClassifier(random_state=0).fit(rows, "fraud").model_.save(folder / "m.json")
    return folder / "m.json", folder / "rows.csv"


def test_prints_the_query(cli, files):
    result = cli("sql", files[0], "--table", "p", "--dialect", "tsql", "--reasons", 2)
    assert result == (0, rb.load(files[0]).to_sql("p", "tsql", reasons=2) + "\n", "")


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_verifies(cli, files, dialect):
    code, out, err = cli(
        "sql", files[0], "--table", "p", "--dialect", dialect, "--verify", files[1]
    )
    assert (code, out) == (0, rb.load(files[0]).to_sql("p", dialect) + "\n")
    assert "0 mismatches in 2,000 rows" in err
    assert "made-up rows" in err


def test_a_mismatch_exits_1_without_the_query(cli, files, monkeypatch):
    to_sql = verification.to_sql
    monkeypatch.setattr(verification, "to_sql", lambda *args: to_sql(*args).replace(" <= ", " < "))
    code, out, err = cli("sql", files[0], "--table", "p", "--verify", files[1])
    assert (code, out) == (1, "")
    assert "in Python and" in err


def test_bad_input(cli, files):
    model, rows = files
    for args, message in [
        (["--dialect", "spark", "--verify", rows], "Only sqlite, duckdb, postgres and mysql"),
        (["--dialect", "postgres", "--verify", rows], "Name the PostgreSQL server"),
        (["--server", f"host={rows.parent}"], "need --verify"),
        (["--server", f"host={rows.parent}", "--verify", rows], "--server is for postgres"),
        (["--verify", rows.with_name("scored.csv")], "its own column 'alert'"),
    ]:
        code, out, err = cli("sql", model, "--table", "p", *args)
        assert (code, out) == (2, "")
        assert message in err
