"""Fitting as in production: a gap for late labels, and validation rows in place of folds."""

import datetime as dt

import polars as pl
import pytest
from hand_models import payments
from msgspec.structs import astuple

import rareboost as rb

pytestmark = pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")


class Spy(rb.RipperClassifier):
    def _learner(self, schema):
        learn = super()._learner(schema)

        def spy(task):
            self.folds_ = task.folds
            return learn(task)

        return spy


@pytest.mark.parametrize("gap", ["30d", "720h", dt.timedelta(days=30)])
def test_a_gap_lies_between_the_rows_that_train_and_those_that_judge(gap):
    rows = payments()[2].sample(fraction=1, shuffle=True, seed=0)
    folds = Spy(measure="f1", gap=gap).fit(rows, "fraud", times="time").folds_
    assert len(folds) == 5
    for train, held in folds:
        between = rows["time"][held].min() - rows["time"][train].max()
        assert dt.timedelta(days=30) < between < dt.timedelta(days=33)


@pytest.mark.parametrize("method", ["ripper", "ruleboost", "slipper"])
def test_validation_rows_set_the_threshold_and_the_figures(cli, tmp_path, method):
    _, past, future = payments()
    past.head(3000).write_csv(first := tmp_path / "past.csv")
    future.select(reversed(future.columns)).write_csv(second := tmp_path / "future.csv")
    flags = ["--method", method, "--measure", "f1", "--validation", second]
    done = cli("fit", first, "--target", "fraud", *flags, "-o", tmp_path / "model.json")
    assert "Validation rows:" in done.out
    model = rb.load(tmp_path / "model.json")
    result = rb.evaluate(model, future)
    assert model.training.rows == 3000
    assert model.training.counts == astuple(result.counts)
    assert result.measure.value > 0.6
    assert result.calibration.observed_to_expected.value == pytest.approx(1, abs=0.05)
    assert "validation rows" in result.warnings[0]


def test_no_rule_is_learned_from_the_validation_rows():
    _, past, future = payments()
    other = future.with_columns(
        fraud=pl.when(channel="phone").then(pl.lit("yes")).otherwise("fraud")
    )
    first, second = (
        rb.RipperClassifier(measure="f1").fit(past, "fraud", validation=rows).model_
        for rows in (future, other)
    )
    assert first.rules == second.rules
    assert first.calibration != second.calibration


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--gap", "30d"], "needs times"),
        (["--time", "time", "--gap", "30"], "such as 30d"),
        (["--time", "attempts", "--gap", "30d"], "a number"),
        (["--time", "time", "--gap", "-3d"], "such as 30d"),
        (["--time", "time", "--gap", "soon", "--validation", "rows.csv"], "gap"),
        (["--validation", "common.csv"], "two rare"),
        (["--validation", "narrow.csv"], "'amount'"),
        (["--validation", "unlabelled.csv"], "'fraud'"),
    ],
)
def test_bad_input(cli, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    rows = payments()[2].head(1000)
    rows.write_csv("rows.csv")
    rows.filter(fraud="no").write_csv("common.csv")
    rows.drop("amount").write_csv("narrow.csv")
    rows.drop("fraud").write_csv("unlabelled.csv")
    quick = ["--method", "ripper", "--measure", "f1"]
    done = cli("fit", "rows.csv", "--target", "fraud", *quick, *flags, "-o", "model.json")
    assert done.code == 2
    assert message in done.err
