"""Which measures `rareboost fit` accepts beside a value column."""

import rareboost as rb


def test_a_budget_may_have_any_case_and_other_measures_are_refused(cli, tmp_path):
    data, model = tmp_path / "rows.parquet", tmp_path / "model.json"
    rb.datasets.make_payments(2000).write_parquet(data)
    fit = ("fit", data, "--target", "fraud", "--method", "ripper", "-o", model)
    fit += ("--value", "amount", "--review-cost", 5, "--measure")
    assert cli(*fit, "Alerts=0.02").code == 0
    assert rb.load(model).training.measure == "alerts=0.02"
    for measure in ("f2", "none"):
        assert "the saving decides" in cli(*fit, measure).err
