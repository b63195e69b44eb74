"""Decisions by money and by bands, and the correction for sampled rows."""

import numpy as np
import pytest

import rareboost as rb
from rareboost.measures import alert_share, precision

BANDS = {"decline": "recall@precision=0.7", "review": "alerts=0.05", "approve": None}


def table(seed, rows):
    rng = np.random.default_rng(seed)
    risk, amount = rng.normal(size=rows), np.round(rng.lognormal(3.5, 1.5, rows), 2)
    rare = rng.random(rows) < 1 / (1 + np.exp(4.5 - 2 * risk))
    return {"risk": risk, "amount": amount}, rare


(X, Y), (NEW, TRUTH) = table(0, 20_000), table(1, 60_000)


def fitted(X=X, y=Y, **settings):
    return rb.RuleBoostClassifier(**settings).fit(X, y).model_


@pytest.fixture(scope="module")
def saver():
    return fitted(value="amount", review_cost=10)


def test_saving_beats_every_single_threshold(saver):
    probability, alert, net = saver.probability(NEW), saver.alert(NEW), NEW["amount"] * TRUTH - 10
    assert np.array_equal(alert, probability * NEW["amount"] > 10)
    assert net[alert].sum() > 1.05 * np.cumsum(net[np.argsort(-probability)]).max()


def test_the_record_counts_money(saver):
    money, counts = saver.training.money, saver.training.counts
    assert money.at_stake == pytest.approx(X["amount"][Y].sum())
    assert money.reviews == pytest.approx(10 * (counts[0] + counts[1]))
    assert money.caught == pytest.approx(X["amount"][Y & saver.alert(X)].sum(), rel=0.1)


def test_a_missing_value_counts_as_a_typical_loss(saver, tmp_path):
    saver.save(tmp_path / "m.json")
    decided = rb.load(tmp_path / "m.json").decide({"risk": [3.0, 3.0], "amount": [None, 0.5]})
    assert decided.value[0] == pytest.approx(X["amount"][Y].mean())
    assert decided.alert.tolist() == [True, False]


@pytest.mark.parametrize("method", [rb.RipperClassifier, rb.MeasureNetClassifier])
def test_a_value_column_suits_each_methods_default_measure(method):
    small = {name: values[:3000] for name, values in X.items()}
    model = method(value="amount", review_cost=10, cv=2).fit(small, Y[:3000]).model_
    assert model.calibration.calibrated
    assert (NEW["amount"] * TRUTH - 10)[model.alert(NEW)].sum() > 0.3 * NEW["amount"][TRUTH].sum()


def test_a_budget_takes_the_largest_expected_losses():
    model = fitted(value="amount", review_cost=10, measure="alerts=0.01")
    alert, loss = model.alert(X), model.probability(X) * X["amount"]
    assert 0.0099 <= alert.mean() <= 0.01
    assert loss[alert].min() > loss[~alert].max() > 10


def test_each_band_meets_its_own_goal():
    decided = fitted(bands=BANDS).decide(NEW)
    assert TRUTH[decided.band == "decline"].mean() == pytest.approx(0.7, abs=0.06)
    assert (decided.band == "review").mean() == pytest.approx(0.05, rel=0.1)
    assert np.array_equal(decided.alert, decided.band != "approve")


def test_a_long_models_middle_band_fills_its_budget_on_new_rows():
    bands = {"decline": "recall@precision=0.9", "review": "alerts=0.02", "approve": None}
    new, shares = rb.datasets.make_payments(20_000, random_state=99), []
    for seed in range(4):
        model = fitted(rb.datasets.make_payments(8000, random_state=seed), "fraud", bands=bands)
        shares.append((model.decide(new).band == "review").mean())
    assert 0.018 < np.mean(shares) < 0.022


@pytest.mark.parametrize("stated", [{"common_kept": 0.1}, {"rare_share": TRUTH.mean()}])
def test_sampling_is_corrected(stated):
    rows, rare = table(2, 100_000)
    kept = rare | (np.random.default_rng(0).random(len(rare)) < 0.1)
    sample, ratios = {name: values[kept] for name, values in rows.items()}, []
    for seed in range(3):
        model = fitted(sample, rare[kept], random_state=seed, **stated)
        counts, alert = model.training.counts, model.alert(NEW)
        assert model.probability(NEW).mean() == pytest.approx(TRUTH.mean(), rel=0.1)
        assert precision(*counts) == pytest.approx(TRUTH[alert].mean(), abs=0.05)
        assert not rb.drift(model, NEW).material
        ratios.append(alert_share(*counts) / alert.mean())
    assert np.mean(ratios) == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"value": "amont", "review_cost": 1}, "Did you mean 'amount'"),
        ({"value": "amount"}, "one review costs"),
        ({"value": "amount", "review_cost": -1}, "above 0"),
        ({"review_cost": 1}, "Name the column"),
        ({"value": "amount", "review_cost": 1, "measure": "f2"}, "expected saving decides"),
        ({"value": "amount", "review_cost": 1, "bands": BANDS}, "only one"),
        ({"bands": {"approve": None, "review": "f1"}}, "strictest first"),
        ({"common_kept": 10}, "Give a share"),
        ({"common_kept": 0.1, "rare_share": 0.1}, "not both"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(rb.RareBoostError, match=message):
        fitted(**settings)
