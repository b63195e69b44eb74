"""Validation rows in place of the inner folds."""

import numpy as np
import polars as pl
import pytest

import rareboost as rb
from rareboost.measures import confusion


def table(seed, rows):
    rng = np.random.default_rng(seed)
    X = {"risk": rng.normal(size=rows), "amount": rng.lognormal(3.5, 1.5, rows)}
    return pl.DataFrame(X), rng.random(rows) < 1 / (1 + np.exp(4 - 2 * X["risk"]))


TRAIN, HELD = table(0, 6000), table(1, 3000)


@pytest.mark.parametrize(
    "estimator",
    [
        rb.RuleBoostClassifier(),
        rb.RuleBoostClassifier(max_rules=5),
        rb.RareBoost1Classifier(n_estimators=12),
        rb.RipperClassifier(),
    ],
    ids=repr,
)
def test_the_figures_are_those_of_the_model_that_is_kept(estimator):
    model = estimator.set_params(measure="alerts=0.05").fit(*TRAIN, validation=HELD).model_
    assert model.training.counts == confusion(model.alert(HELD[0]), HELD[1])
    assert 0 < model.alert(HELD[0]).sum() <= 150


def test_a_budget_of_expected_losses_is_set_on_them():
    clf = rb.RuleBoostClassifier(measure="alerts=0.02", value="amount", review_cost=1)
    assert clf.fit(*TRAIN, validation=HELD).predict(HELD[0]).sum() == 60


def test_the_unit_of_the_training_weights_does_not_matter():
    plain, light = (
        rb.RuleBoostClassifier(max_rules=5).fit(*TRAIN, weight, validation=HELD).model_
        for weight in (None, np.full(6000, 2.0**-13))
    )
    assert len(plain.rules) == 5
    assert light.scorer == plain.scorer


@pytest.mark.parametrize("also_sampled", [False, True])
@pytest.mark.parametrize("stated", [{"common_kept": 0.2}, {"rare_share": 0.068}])
def test_sampled_training_rows_are_corrected_however_they_were_drawn(stated, also_sampled):
    def sampled(X, y):
        kept = y | (np.arange(len(y)) % 5 == 0)
        return X.filter(kept), y[kept]

    held = sampled(*table(1, 20_000)) if also_sampled else HELD
    model = rb.RuleBoostClassifier(**stated).fit(*sampled(*TRAIN), validation=held).model_
    assert model.probability(table(2, 20_000)[0]).mean() == pytest.approx(0.068, rel=0.15)


def test_training_rows_with_zoned_dates_are_still_recognised():
    def dated(X, y):
        hours = pl.int_range(len(y)) * 3_600_000_000
        return X.with_columns(at=hours.cast(pl.Datetime("us", "Asia/Tokyo"))), y

    plain, validated = (
        rb.RipperClassifier(measure="f1").fit(*dated(*TRAIN), validation=held).model_
        for held in (None, dated(*HELD))
    )
    assert validated.training.fingerprint == plain.training.fingerprint


def test_groups_are_said_to_split_nothing():
    with pytest.warns(rb.RareBoostWarning, match="groups and times split nothing"):
        rb.RipperClassifier(measure="f1").fit(*TRAIN, groups=np.arange(6000) // 3, validation=HELD)
