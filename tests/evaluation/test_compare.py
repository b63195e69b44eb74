import json

import numpy as np
import polars as pl
import pytest
from hand_models import payments
from threadpoolctl import threadpool_info, threadpool_limits

import rareboost as rb
from rareboost.evaluation import references
from rareboost.evaluation.intervals import corrected_interval

pytestmark = pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")


class Spy(rb.RipperClassifier):
    fits = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None, groups=None, times=None):
        self.fits.append((X["row"], groups, times, self.gap))
        return super().fit(X, y, sample_weight, groups, times)


def band(rows=600):
    """The rare rows lie in a band, which no linear model can find."""
    x, noise = np.random.default_rng(0).random((2, rows))
    return pl.DataFrame({"x": x, "noise": noise, "y": abs(x - 0.5) < 0.06})


def test_the_corrected_interval_by_hand():
    found = corrected_interval(np.array([0.1, 0.2, 0.3, 0.2, 0.2]), 0.25, 50)
    half = 2.7764 * np.sqrt((1 / 5 + 1 / 4) * 0.005)
    assert (found.low, found.high) == pytest.approx((0.2 - half, 0.2 + half), abs=1e-5)


def test_the_command_tells_a_real_difference_from_noise(cli, tmp_path):
    band().write_csv(path := tmp_path / "band.csv")
    done = cli("compare", path, "--target", "y", "--method", "ripper", "--folds", 2, "--json")
    result = json.loads(done.out)
    methods = {method["name"]: method for method in result["methods"]}
    assert (result["folds"], list(methods)[-1]) == (2, "logistic")
    assert methods["logistic"]["measure_gap"]["high"] < 0
    for name in ("ripper", "histogram_booster"):
        gap = methods[name]["measure_gap"]
        assert methods[name]["measure"] > 0.9
        assert gap is None or gap["high"] >= 0


def test_groups_are_never_on_both_sides():
    """Each customer is rare or not at random, so only a leak can do better than chance."""
    rng = np.random.default_rng(0)
    customer = np.repeat(np.arange(60), 10)
    X = pl.DataFrame({"trait": rng.random(60)[customer], "other": rng.random(60)[customer]})
    y = rng.permutation(60)[customer] < 12
    X = X.with_columns(pl.col("other") + 1e-6 * rng.random(600))  # copies are kept together anyway
    given = {"methods": ["ripper"], "cv": 3, "measure": None}
    leaky, honest = rb.compare(X, y, **given), rb.compare(X, y, groups=customer, **given)
    assert leaky.methods[0].measure > 0.9
    assert honest.methods[0].measure < 0.5
    assert "3 folds by group" in str(honest)


def test_folds_go_forward_in_time_and_leave_the_gap():
    rows = band().with_columns(row=pl.int_range(600) * 1.0, day=pl.int_range(600))
    given = {"methods": {"spy": Spy()}, "cv": 2, "times": "day", "measure": None}
    for gap in (None, 50):
        Spy.fits.clear()
        rb.compare(rows, "y", gap=gap, **given)
        for trained, _, times, inner_gap in Spy.fits:
            assert np.array_equal(trained, np.arange(len(trained)))
            assert (np.array_equal(times, trained), inner_gap) == (True, gap)
        if gap is None:
            sizes = [len(fit[0]) for fit in Spy.fits]
    assert [len(fit[0]) + 50 for fit in Spy.fits] == sizes


def test_the_references_keep_to_the_threads_asked_for(monkeypatch):
    threads = set()

    def spy(*given):
        threads.update(pool["num_threads"] for pool in threadpool_info())
        return references.FittedReference(lambda X: X[:, 0], 1), 0.5

    monkeypatch.setattr(references, "fit_reference", spy)
    with threadpool_limits(2):
        rb.compare(band(), "y", methods=["ripper"], cv=2, measure=None, n_jobs=1)
    assert threads == {1}


def test_mixed_columns_weights_and_a_limit():
    rows = rb.datasets.make_payments(10_000)
    rows = rows.with_columns(empty=pl.lit(None, pl.Float64), w=pl.lit(2.0))
    result = rb.compare(rows, "fraud", "w", methods=["ruleboost:3"], measure="alerts=0.03", cv=2)
    methods = {method.name: method for method in result.methods}
    assert (methods["ruleboost:3"].size, methods["ruleboost:3"].size_unit) == (3, "rule")
    assert methods["ruleboost:3"].measure > 0.4 > methods["logistic"].average_precision
    assert "Limit held" in str(result)
    assert "ignores the limit" in " ".join(str(result).split())


@pytest.mark.xfail(
    reason="Three rules from 22 rare rows can rank new rows poorly. They also give many rows one "
    "score, and flag none of them if they do not all fit the budget.",
    raises=AssertionError,
    strict=True,
)
def test_a_short_model_uses_its_budget_on_a_small_table(monkeypatch):
    monkeypatch.delitem(references.REFERENCES, "histogram_booster")  # slow, and not judged here
    rows = payments()[1].head(2500).with_columns(empty=pl.lit(None, pl.Float64), w=pl.lit(2.0))
    settings = {"methods": ["ruleboost:3"], "measure": "alerts=0.03", "cv": 2}
    for seed in range(2, 8):  # about half of all seeds pass
        result = rb.compare(rows, "fraud", "w", random_state=seed, **settings)
        methods = {method.name: method for method in result.methods}
        assert methods["ruleboost:3"].measure > 0.4 > methods["logistic"].average_precision


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"methods": ["riper"]}, "Did you mean 'ripper'"),
        ({"methods": ["ripper:5"]}, "Only ruleboost"),
        ({"methods": {"mine": object()}}, "rareboost estimator"),
        ({"gap": "3d"}, "needs times"),
        ({"groups": np.zeros(600)}, "cannot fill two folds"),
    ],
)
def test_bad_input(given, message):
    with pytest.raises(rb.RareBoostError, match=message):
        rb.compare(band(), "y", **given)
