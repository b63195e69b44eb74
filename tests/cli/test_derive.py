import json
import subprocess
import sys

import polars as pl
import pytest
from formula_models import fitted, orders

import rareboost as rb


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = orders(1000, 1).select("balance", "limit", "billed_in", "sent_to")
    rows.with_columns(y=pl.col("balance") > 0.9 * pl.col("limit")).write_csv("ratio.csv")
    orders(1000, 1).write_csv("orders.csv")
    fitted().save("orders.json")


@pytest.mark.parametrize(
    ("flags", "setting", "tested"),
    [
        ([], "auto", True),
        (["--no-derive"], None, False),
        (["--derive", "u=balance/limit"], "['u=balance/limit', 'auto']", True),
        (["--derive", "u=balance/limit", "--no-derive"], "['u=balance/limit']", True),
        (["--method", "ripper"], None, False),
        (["--method", "ripper", "--derive", "auto"], "['auto']", True),
        (["--method", "ripper", "--derive", "balance/limit"], "['balance/limit']", True),
    ],
)
def test_fit(cli, flags, setting, tested):
    short = [] if "--method" in flags else ["--max-rules", 1]
    result = cli("fit", "ratio.csv", "--target", "y", "-o", "m.json", *short, *flags)
    model = rb.load("m.json")
    assert model.training.settings["derive"] == setting
    assert any(feature.operator for feature in model.features) == tested
    assert ("u = balance / limit" in result.out) == ("u=balance/limit" in flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--derive", "balance / limt"], "Did you mean 'limit'?\n  balance / limt\n            ^"),
        (["--derive", "auto", "--no-derive"], "Give one"),
        (["--derive", "balance / limit", "--drop", "limit"], "no column 'limit'"),
    ],
)
@pytest.mark.parametrize("command", [["fit", "-o", "m.json"], ["compare"]])
def test_a_mistake_is_named(cli, command, flags, message):
    result = cli(*command, "ratio.csv", "--target", "y", *flags)
    assert result.code == 2
    assert message in result.err


def test_compare(cli):
    def score(*flags):
        command = "compare", "ratio.csv", "--target", "y", "--method", "ruleboost:1", "--folds", 2
        result = cli(*command, "--measure", "none", "--json", "--no-derive", *flags)
        (own,) = (m for m in json.loads(result.out)["methods"] if not m["reference"])
        return own["average_precision"]

    assert score() < 0.5 < 0.9 < score("--derive", "balance / limit")


def test_predict_gives_the_values_beside_the_reasons(cli):
    rb.edit(fitted(), orders(3000, 0), always="usage > 0.99").model.save("m.json")
    rows = orders(2, 1).with_columns(balance=pl.Series([4990, 1]), limit=5000)
    rows.write_csv("two.csv")
    scored = pl.read_csv(cli("predict", "m.json", "two.csv", "--reasons", 1).out.encode())
    assert scored.columns[-2:] == ["reason_1", "formulas_1"]
    assert scored.row(0)[-2:] == (
        "always alert if usage > 0.99",
        "usage = 0.998 (balance = 4990, limit = 5000)",
    )


def test_an_edit_reads_the_columns_of_a_new_formula(cli):
    cli("fit", "ratio.csv", "--target", "y", "-o", "m.json", "--max-rules", 1, "--no-derive")
    cli("edit", "m.json", "ratio.csv", "--always", "billed_in != sent_to", "-o", "new.json")
    rows = pl.read_csv("ratio.csv").filter(pl.col("billed_in") != pl.col("sent_to"))
    assert rb.load("new.json").alert(rows).all()


def test_show_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "rareboost", "show", "orders.json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "usage = balance / limit" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"numpy", "numba", "polars", "scipy", "sklearn"} == {"numpy"}
