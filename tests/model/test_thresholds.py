"""Thresholds that hold for the model that is kept, and on new rows."""

import math

import numpy as np
import pytest

import rareboost as rb
from rareboost.measures import alert_share, recall
from rareboost.model.curve import curve_of


def curve_by_hand(margins, rare):
    return curve_of(np.array(margins, float), np.array(rare, bool), np.ones(len(rare)))


def table(seed, rows, columns=20):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, rng.random(rows) < 1 / (1 + np.exp(4 - X[:, :6].sum(axis=1)))


def test_positions_on_a_curve_by_hand():
    curve = curve_by_hand([5, 4, 4, 3, 2, 2, 2, 1, 1, 1], [1, 1, 0, 1, 0, 0, 0, 0, 0, 0])
    assert curve.shares.tolist() == [0, 0.1, 0.3, 0.4, 0.7, 1]
    assert [curve.cut_at(t) for t in (9, 4.2, 3.2, -9)] == [0, 1, 2, 5]
    assert [curve.cut_within(budget) for budget in (0.05, 0.29, 0.3, 1)] == [0, 1, 2, 5]
    assert curve.cut_within(0.3, above=4.2) == 3


def test_counts_are_carried_to_the_same_share_of_rows():
    held, own = curve_by_hand([4, 3, 3, 1], [1, 1, 0, 0]), curve_by_hand([9, 9, 0, 0], [1, 1, 0, 0])
    tp, fp, _, _ = held.interpolated(held.counts, own)
    assert (tp.tolist(), fp.tolist()) == ([0, 1.5, 2], [0, 0.5, 2])


def test_ties_never_exceed_a_budget():
    X = np.repeat([2.0, 1, 0], [20, 100, 880])[:, None]
    y = np.arange(1000) < 70
    model = rb.RuleBoostClassifier(measure="alerts=0.1").fit(X, y).model_
    assert model.alert(X).sum() == 20
    assert alert_share(*model.training.counts) == pytest.approx(0.02)


def test_a_budget_is_filled_on_new_rows_by_a_model_that_fits_its_own_closely():
    # The smallest budget is ten training rows, so one model alone may miss it by a third.
    models = [rb.RuleBoostClassifier().fit(*table(seed, 2000)).model_ for seed in range(4)]
    new = table(9, 20_000)[0]
    for budget in (0.005, 0.02, 0.2):
        shares = [model.with_measure(f"alerts={budget}").alert(new).mean() for model in models]
        assert np.mean(shares) == pytest.approx(budget, rel=0.25)


def test_a_budget_is_otherwise_exact_on_the_training_rows():
    X, y = table(0, 20_000, columns=2)
    assert (
        0.0198 <= rb.RuleBoostClassifier(measure="alerts=0.02").fit(X, y).predict(X).mean() <= 0.02
    )


def test_a_short_model_never_exceeds_a_budget_on_its_training_rows():
    X, y = table(0, 2000)
    model = rb.RuleBoostClassifier(max_rules=20, cv=3).fit(X, y).model_
    for budget in (0.01, 0.02, 0.05):
        assert 0 < model.with_measure(f"alerts={budget}").alert(X).mean() <= budget


@pytest.mark.parametrize("seed", range(4))
def test_a_model_of_few_scores_is_cut_where_its_figures_say(seed):
    X, y = table(seed, 3000, columns=6)
    model = rb.RipperClassifier(measure="precision@recall=0.3").fit(X, y).model_
    assert model.alert(X).mean() == pytest.approx(alert_share(*model.training.counts))
    assert min(model.alert(X)[y].mean(), recall(*model.training.counts)) >= 0.3


def test_a_users_measure_may_be_undefined_at_the_ends():
    X, y = table(0, 1000, columns=6)
    model = rb.RuleBoostClassifier(measure=lambda tp, fp, tn, fn: math.log(tp) + math.log(tn))
    by_gmean = model.fit(X, y).model_.with_measure("gmean")
    assert model.model_.decision == by_gmean.decision


@pytest.fixture(scope="module")
def two_scores():
    """Rows of which 6% and 30% are rare, by their one column; and a model of them."""
    rows = {"x": np.repeat([1.0, 0], [200, 800]), "loss": np.full(1000, 100.0)}
    rows["y"] = np.append(np.arange(200) < 60, np.arange(800) < 48)
    return rows, rb.RuleBoostClassifier(max_rules=1, cv=2).fit(rows, "y").model_


@pytest.mark.parametrize(
    ("goal", "flagged"),
    [
        ("cost:fn=1000,fp=1", "every row"),
        ("precision@recall=0.95", "every row"),
        ("cost:fn=1,fp=1000", "nothing"),
    ],
)
def test_a_goal_that_tells_no_rows_apart_is_warned_of(two_scores, goal, flagged):
    (rows, model), message = two_scores, f"best met by flagging {flagged}"
    assert model.training.unmet is None
    for tune in (
        lambda: rb.RuleBoostClassifier(max_rules=1, cv=2, measure=goal).fit(rows, "y").model_,
        lambda: model.with_measure(goal),
        lambda: model.with_bands({"review": goal}),
        lambda: rb.edit(model, rows, measure=goal).model,
    ):
        with pytest.warns(rb.RareBoostWarning, match=message):
            assert tune().alert(rows).mean() == (flagged == "every row")


@pytest.mark.parametrize(("cost", "flagged"), [(0.01, "every row"), (500, "nothing")])
def test_a_review_cost_that_tells_no_rows_apart_is_warned_of(two_scores, cost, flagged):
    with pytest.warns(rb.RareBoostWarning, match=f"flagging {flagged}.*unit of 'loss'"):
        rb.RuleBoostClassifier(value="loss", review_cost=cost).fit(two_scores[0], "y")


@pytest.fixture(scope="module")
def budgeted():
    X, y = table(0, 6000, columns=2)
    rows = {"a": X[:, 0], "b": X[:, 1], "y": y}
    return rows, rb.RuleBoostClassifier(max_rules=210, measure="alerts=0.1").fit(rows, "y").model_


@pytest.mark.parametrize("override", [{"always": "a < -1.75"}, {"never": "a > 1.75"}])
def test_a_new_budget_counts_the_overrides(budgeted, override):
    rows, model = budgeted
    model = rb.edit(model, rows, **override).model
    with pytest.warns(rb.RareBoostWarning, match="has overrides"):
        model = model.with_measure("alerts=0.15")
    share = model.alert(rows).mean()
    assert share == pytest.approx(0.15, rel=0.1)
    assert alert_share(*model.training.counts) == pytest.approx(share, rel=0.1)
    assert model.training.profile.alerts == pytest.approx(share, rel=0.1)


def test_the_drift_profile_follows_a_new_threshold(budgeted):
    rows, model = budgeted[0], budgeted[1].with_measure("alerts=0.3")
    assert model.training.profile.alerts == pytest.approx(model.alert(rows).mean())
