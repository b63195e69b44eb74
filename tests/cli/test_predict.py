import gzip
import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rareboost as rb


@pytest.fixture(scope="module")
def payments():
    return rb.datasets.make_payments(40_000)


@pytest.fixture(scope="module")
def model(payments):
    return rb.RuleBoostClassifier(max_rules=4, cv=2).fit(payments.head(5000), "fraud").model_


@pytest.fixture
def saved(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.json")
    return "model.json"


def read(text, **options):
    return pl.read_csv(io.StringIO(text), **options)


@pytest.mark.parametrize("memory", ["1GB", "1MB"])
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_every_row_is_scored_in_order(cli, saved, model, payments, form, memory):
    getattr(payments.drop("fraud"), f"write_{form}")(f"new.{form}")
    result = cli("predict", saved, f"new.{form}", "--memory", memory)
    scores = read(result.out)
    assert (result.code, result.err) == (0, "")
    assert scores.columns == ["probability", "alert", "prediction"]
    assert np.array_equal(scores["probability"], model.probability(payments))
    assert np.array_equal(scores["alert"], model.alert(payments))
    assert scores["prediction"].to_list() == model.predict(payments).tolist()


def test_the_extension_chooses_the_format(cli, saved, payments, tmp_path):
    payments.write_parquet("new.parquet")
    for name in ("out.csv", "out.csv.gz", "out.parquet"):
        result = cli("predict", saved, "new.parquet", "--memory", "1MB", "-o", name)
        assert (result.code, result.out) == (0, "")
    assert "of 40,000 rows" in result.err
    text = (tmp_path / "out.csv").read_bytes()
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()) == text
    assert pl.read_parquet("out.parquet").rows() == pl.read_csv(text).rows()
    assert len(list(tmp_path.iterdir())) == 5
    assert cli("predict", saved, "new.parquet", "-o", "out.xlsx").code == 2
    assert cli("predict", saved, "new.parquet", "-o", "new.parquet").code == 2


def test_kept_columns_are_as_typed_and_formulas_are_not_run(cli, saved, payments):
    rows = payments.head(3).with_columns(
        id=pl.Series(["007", "=1+1", "-5"]), amount=pl.Series(["1.50", "NA", "300"])
    )
    rows.write_csv("new.csv")
    out = cli("predict", saved, "new.csv", "--keep", "id", "--keep", "amount").out
    kept = read(out, infer_schema=False).select(pl.nth(0, 1))
    assert kept.rows() == [("007", "1.50"), ("'=1+1", "NA"), ("-5", "300")]
    assert "Did you mean 'id'" in cli("predict", saved, "new.csv", "--keep", "ids").err
    rows.rename({"id": "alert"}).write_csv("new.csv")
    assert "its own column 'alert'" in cli("predict", saved, "new.csv", "--keep", "alert").err


def test_reasons_and_bands(cli, saved, model, payments):
    banded = model.with_bands({"review": "alerts=0.05", "approve": None})
    banded.save(saved)
    (rows := payments.head(500)).write_csv("new.csv")
    scores = read(cli("predict", saved, "new.csv", "--reasons", 2).out)
    assert scores.columns[3:] == ["band", "reason_1", "reason_2"]
    assert scores["band"].to_list() == banded.decide(rows).band.tolist()
    assert scores["reason_1"].to_list() == banded.explain(rows, 2).texts()["reason_1"]
    assert scores.filter(alert=1)["reason_1"].null_count() == 0


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_file_without_rows_gives_a_header(cli, saved, payments, form):
    getattr(payments.head(0).drop("fraud"), f"write_{form}")(f"new.{form}")
    result = cli("predict", saved, f"new.{form}", "--reasons", 1)
    assert result.out == "probability,alert,prediction,reason_1\n"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_late_fault_leaves_the_old_output(cli, saved, payments, tmp_path, name):
    amount = payments["amount"].cast(pl.String).scatter(39_999, "lots")
    payments.with_columns(amount).write_parquet("new.parquet")
    (tmp_path / name).write_text("old")
    result = cli("predict", saved, "new.parquet", "--memory", "1MB", "-o", name)
    assert result.code == 2
    assert "new.parquet" in result.err
    assert "lots" in result.err
    assert (tmp_path / name).read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("data", "output"),
    [
        ("rows/*.parquet", "rows/a.parquet"),
        ("**/a.*", "link"),
        ("rows", "rows/2024/b"),
        ("ro*", "rows/a.parquet"),
        ("link", "rows/a.parquet"),
        ("rows", "model.json"),
        ("c45.data", "c45.names"),
    ],
)
@pytest.mark.parametrize("command", ["predict", "report", "edit"])
def test_no_output_replaces_an_input(cli, saved, payments, command, data, output):
    Path("rows/2024").mkdir(parents=True)
    for name in ("rows/a.parquet", "rows/2024/b", "c45.data", "c45.names"):
        payments.head(5).write_parquet(name)
    Path("link").symlink_to("rows/a.parquet")
    before = Path(output).read_bytes()
    result = cli(command, saved, data, "-o", output)
    assert result.code == 2
    assert f"{output} is one of the inputs" in result.err
    assert Path(output).read_bytes() == before


def test_an_old_output_beside_the_inputs_is_replaced(cli, saved, payments):
    payments.head(5).write_parquet("new.parquet")
    Path("scores.csv").write_text("old")
    assert cli("predict", saved, "*.parquet", "-o", "scores.csv").code == 0
    assert pl.read_csv("scores.csv").height == 5


def test_scores_are_added_to_a_log(cli, saved, payments):
    payments.head(5).write_parquet("new.parquet")
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        assert cli("predict", saved, "new.parquet", "-o", f"/dev/fd/{log.fileno()}").code == 0
    assert Path("log").read_text() == "earlier\n" + cli("predict", saved, "new.parquet").out
