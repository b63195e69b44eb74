"""The boosters' formulas, against the properties that the paper derives."""

from math import exp, log, prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rareboost as rb
from rareboost.learn.ripper import boosters
from rareboost.learn.ripper.boosters import Confusion, non_abstaining, z_reduction

masses = st.tuples(*[st.floats(0.01, 1)] * 4).map(lambda d: Confusion(*np.divide(d, sum(d))))
accurate = masses.filter(lambda d: d.tp + d.tn > 0.55)
costs = st.floats(1, 10)


def after(d, step):
    return Confusion(*np.multiply(d, step.factors))


@given(accurate)
def test_adaboost_leaves_its_hypothesis_half_wrong(d):
    new = after(d, boosters.adaboost(d, 0))
    assert new.tp + new.tn == pytest.approx(new.fp + new.fn)


@given(masses)
def test_rareboost1_balances_each_prediction(d):
    new = after(d, boosters.rareboost1(d, 0))
    assert (new.tp, new.tn) == pytest.approx((new.fp, new.fn))
    assert sum(new) == pytest.approx(1 - z_reduction(d))


@given(masses)
def test_the_alternative_step_is_smaller_and_leaves_a_larger_z(d):
    main, other = boosters.rareboost1(d, 0), boosters.rareboost1_alternative(d, 0)
    assert other.rare_vote == pytest.approx(log((1 + d.tp - d.fp) / (1 - d.tp + d.fp)) / 2)
    assert abs(other.common_vote) <= abs(main.common_vote) + 1e-12
    assert sum(after(d, other)) >= sum(after(d, main)) - 1e-12


@given(masses)
def test_abstaining_balances_the_covered_rows_and_leaves_the_rest(d):
    new = after(d, boosters.rareboost1(non_abstaining("rare", d), 1e-15))
    assert new == pytest.approx((new.fp, new.tp, d.tn, d.fn))
    new = after(d, boosters.rareboost1(non_abstaining("common", d), 1e-15))
    assert new == pytest.approx((d.tp, d.fp, new.fn, new.tn))


def test_the_default_rule_balances_the_classes():
    d = Confusion(0.1, 0.9, 0, 0)
    assert after(d, boosters.rareboost1(d, 1e-15)) == pytest.approx((0.3, 0.3, 0, 0))


def test_candidates_are_chosen_by_z_and_not_by_the_misprint():
    assert 1 - z_reduction(Confusion(0.10, 0.001, 0, 0)) == pytest.approx(0.919, abs=1e-3)
    assert 1 - z_reduction(Confusion(0.55, 0.35, 0, 0)) == pytest.approx(0.977, abs=1e-3)


def test_adacost_by_hand():
    step = boosters.adacost(Confusion(0.3, 0.15, 0.4, 0.15), 0, cost=2)
    assert step.rare_vote == pytest.approx(log(1.0875 / 0.9125) / 2)
    gamma = exp(step.rare_vote / 2)
    assert step.factors == pytest.approx((1 / gamma, gamma**1.5, 1 / gamma, gamma**2))
    assert boosters.adacost(Confusion(0.3, 0.17, 0.36, 0.17), 0, cost=1) is None  # error above 1/3


@given(accurate, costs)
def test_csb_factors_and_votes(d, cost):
    for update, alpha in ((boosters.csb1, 1), (boosters.csb2, boosters.adaboost(d, 0).rare_vote)):
        step, gamma = update(d, 0, cost), exp(alpha)
        assert step.factors == pytest.approx((1 / gamma, gamma, 1 / gamma, cost * gamma))
        assert step[:2] == pytest.approx((cost * alpha, -alpha))


def test_smoothing_keeps_a_perfect_round_finite():
    assert boosters.adaboost(Confusion(0.1, 0, 0.9, 0), 0.01).rare_vote == pytest.approx(
        log(101) / 2
    )


@pytest.fixture(scope="module")
def noisy():
    rng = np.random.default_rng(0)
    X = rng.random((800, 4))
    return X, X[:, 0] + X[:, 1] + rng.normal(0, 0.1, 800) > 1.5


@pytest.mark.parametrize(
    "estimator",
    [
        rb.RuleAdaBoostClassifier(),
        rb.RareBoost1Classifier(),
        rb.RareBoost1Classifier(step="alternative"),
        rb.RareBoost2Classifier(),
        rb.SlipperClassifier(),
        rb.SlipperClassifier(focus="common"),
    ],
    ids=repr,
)
def test_the_product_of_z_is_the_models_loss_and_bounds_its_error(estimator, noisy):
    X, y = noisy
    clf = estimator.set_params(measure=None, n_estimators=15).fit(X, y)
    bound = prod(r.z for r in clf.trace_)
    assert np.exp(np.where(y, -1, 1) * clf.model_.margin(X)).mean() == pytest.approx(bound)
    assert (clf.predict(X) != y).mean() <= bound
    assert (clf.predict(X) != y).mean() < y.mean() / 2
    assert all(r.tp + r.fp + r.tn + r.fn == pytest.approx(1) for r in clf.trace_)
    staged = list(clf.staged_decision_function(X))
    assert len(staged) == len(clf.trace_) > 5
    assert np.array_equal(staged[-1], clf.decision_function(X))


def test_csb2_without_a_cost_is_adaboost(noisy):
    options = {"measure": None, "n_estimators": 10}
    csb2, ada = rb.CSB2Classifier(cost=1, **options), rb.RuleAdaBoostClassifier(**options)
    assert csb2.fit(*noisy).model_.scorer == ada.fit(*noisy).model_.scorer


def test_one_useless_round_does_not_end_boosting(noisy, monkeypatch):
    calls = iter(range(100))

    def update(d, eps):
        return None if next(calls) == 1 else boosters.adaboost(d, eps)

    monkeypatch.setattr(boosters, "ADABOOST", boosters.Booster(("both",), update))
    assert len(rb.RuleAdaBoostClassifier(measure=None, n_estimators=4).fit(*noisy).trace_) == 4
