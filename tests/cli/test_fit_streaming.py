import polars as pl
import pytest

import rareboost as rb

FIT = ("--target", "fraud", "--max-rules", 210, "--memory", "2MB", "-o", "model.json")


@pytest.fixture(scope="module")
def payments():
    return rb.datasets.make_payments(40_000)


@pytest.fixture
def folder(payments, tmp_path, monkeypatch):
    """Files of common rows only, of no rows, and of all the rest."""
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "parts").mkdir()
    ordered = payments.sort("fraud", maintain_order=True)
    for name, rows in zip("abc", (ordered[:30_000], ordered[:0], ordered[30_000:]), strict=True):
        rows.write_parquet(folder / f"{name}.parquet")
    return folder


def recall(model, payments):
    assert model.training.rows == 40_000 > 10 * model.training.settings["sampled_rows"]
    assert model.alert(payments).mean() < 0.03
    return model.alert(payments.filter(fraud="yes")).mean()


def test_a_folder_is_streamed(cli, folder, payments, tmp_path):
    assert cli("fit", folder, *FIT).code == 0
    assert recall(rb.load("model.json"), payments) > 0.8
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "parts"]


def test_a_csv_is_streamed_with_its_options(cli, folder, payments):
    payments.with_columns(pl.col("account_age").fill_null(-999)).write_csv("payments.csv")
    options = ("--missing", "-999", "--kind", "attempts=categorical", "--drop", "merchant")
    assert cli("fit", "payments.csv", *FIT, *options, "--time", "time").code == 0
    model = rb.load("model.json")
    columns = model.schema.by_name
    assert columns["account_age"].missing_codes == ("-999",)
    assert (columns["attempts"].kind, "merchant" in columns) == ("categorical", False)
    assert recall(model, payments) > 0.6


def test_a_validation_file_is_read_as_the_training_file_was(cli, folder, payments):
    codes = pl.col("merchant").replace_strict({"fuel": "A1", "gift cards": "02"}, default="7")
    coded = payments.head(6000).with_columns(codes)
    coded.head(3000).write_csv("train.csv")
    coded.tail(3000).filter(pl.col("merchant") == "7").write_csv("held.csv")
    result = cli("fit", "train.csv", *FIT, "--validation", "held.csv")
    assert "Validation rows: precision" in result.out, result.err


@pytest.mark.parametrize("fault", ["truncated", "overwritten", "column", "type"])
def test_a_bad_file_is_named(cli, folder, fault, tmp_path):
    bad = folder / "c.parquet"
    content, rows = bad.read_bytes(), pl.read_parquet(bad)
    if fault == "truncated":
        bad.write_bytes(content[:-100])
    elif fault == "overwritten":
        bad.write_bytes(b"PAR1" + bytes(20_000) + content[20_004:])
    else:
        changed = rows.drop("amount") if fault == "column" else rows.cast({"amount": pl.String})
        changed.write_parquet(bad)
    result = cli("fit", folder, *FIT)
    assert result.code == 2
    assert "c.parquet" in result.err
    assert not (tmp_path / "model.json").exists()


def test_the_same_command_resumes_unless_the_data_changed(cli, folder, monkeypatch, tmp_path):
    def stop(*_):
        raise KeyboardInterrupt

    def interrupted():
        with monkeypatch.context() as patch:
            patch.setattr("rareboost.learn.fit.finish", stop)
            return cli("fit", folder, *FIT)

    assert interrupted().code == 130
    assert interrupted().err.count("is resumed from model.json.checkpoint") == 3
    pl.read_parquet(folder / "a.parquet").reverse().write_parquet(folder / "a.parquet")
    result = cli("fit", folder, *FIT)
    assert (result.code, "resumed" in result.err) == (0, False)
    assert not (tmp_path / "model.json.checkpoint").exists()
