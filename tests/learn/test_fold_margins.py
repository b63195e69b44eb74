"""Budgets and probabilities hold on new rows, whatever the folds were trained on."""

import numpy as np
import pytest

import rareboost as rb
from rareboost.learn.fold_margins import rescaled_oof_margin
from rareboost.learn.folds import make_folds
from rareboost.learn.task import Task


def two_folds(rare):
    rows, folds = np.arange(len(rare)), make_folds(rare, 2, np.random.default_rng(0))
    return Task(None, rare, np.ones(len(rare)), rows, folds, True, None, 0)


def test_folds_that_differ_only_in_scale_get_the_final_models_margins():
    final = np.random.default_rng(0).normal(size=4000)
    task = two_folds(final > 1)
    first, second = (final[np.concatenate(fold)] for fold in task.folds)
    found = rescaled_oof_margin(task, [3 * first + 5, second / 2 - 1], final)
    assert np.abs(found - final[task.oof_rows]).mean() < 0.005


def test_the_lift_that_folds_give_their_own_rare_rows_is_taken_off():
    rare = np.arange(4000) < 400
    task, final = two_folds(rare), np.random.default_rng(0).normal(size=4000) + 9 * rare
    margins = [np.append(final[f.train], (final - 2 * rare)[f.validation]) for f in task.folds]
    lift = final[task.oof_rows] - rescaled_oof_margin(task, margins, final)
    # The final model learns from twice the rows, so it has half of the folds' lift of 2.
    assert np.bincount(rare[task.oof_rows], lift) / [3600, 400] == pytest.approx([0, 1], abs=0.01)


def table(seed, rows):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, rng.random(rows) < 1 / (1 + np.exp(4.5 - 1.5 * X[:, 0] - X[:, 1]))


@pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")
@pytest.mark.parametrize("role", ["times", "sample_weight"])
def test_a_budget_and_the_mean_probability_hold_on_new_rows(role):
    new, shares, ratios = table(99, 4000)[0], [], []
    for seed in range(10):
        X, y = table(seed, 1200)
        weight = np.random.default_rng(seed).lognormal(size=1200)
        given = {"times": np.arange(1200), "sample_weight": weight}[role]
        model = rb.RuleBoostClassifier(measure="alerts=0.15").fit(X, y, **{role: given}).model_
        decided, curve = model.decide(new), model.training.curve
        shares.append(decided.alert.mean())
        ratios.append(decided.probability.mean() * (1 + curve.fp[-1] / curve.tp[-1]))
    assert np.mean(shares) == pytest.approx(0.15, rel=0.1)
    assert np.mean(ratios) == pytest.approx(1, rel=0.1)
