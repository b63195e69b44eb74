"""What the search for formulas finds, and what it must not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import rareboost as rb
from rareboost.learn.derived import fold_bins
from rareboost.measures import as_measure


def table(seed, n=4000, columns=8):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({f"x{i}": rng.lognormal(0, 0.5, n) for i in range(columns)}), rng


def fitted(X, y, **params):
    return rb.RuleBoostClassifier(**{"max_rules": 3, "cv": 3} | params).fit(X, y).model_


def formulas(model):
    return {feature.text for feature in model.features if feature.operator}


def test_a_pair_is_found_that_matters_only_together():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 30))).add_prefix("x")
    y = X["x7"] * X["x21"] > 1.6
    model = fitted(X, y)
    assert formulas(model) == {"x7 * x21"}
    assert average_precision_score(y, model.margin(X)) > 0.97


def test_a_pair_is_found_that_matters_only_inside_another_rule():
    X, rng = table(0, 8000)
    X["kind"] = rng.choice(list("abcdefgh"), len(X))
    ratio = X["x1"] / X["x2"]
    y = (X["x0"] > 2.8) | ((X["kind"] == "c") & (ratio > 1.5))
    assert {"x1 / x2", "x2 / x1"} & formulas(fitted(X, y))


def test_a_comparison_prints_without_its_difference():
    X, _ = table(0)
    X["x1"] = X["x0"] + np.random.default_rng(1).normal(0.2, 0.12, len(X))
    text = str(fitted(X, X["x0"] > X["x1"], max_rules=1))
    assert any(rule in text for rule in ("x1 < x0", "x1 <= x0", "x0 > x1", "x1 > x0", "x1 >= x0"))


def test_a_mismatch_and_a_time_between_dates_are_found():
    X, rng = table(0, 6000, 3)
    X["billed_in"], X["sent_to"] = rng.choice(list("ABCDEF"), (2, len(X)))
    X["sent_to"] = X["sent_to"].where(rng.random(len(X)) < 0.3, X["billed_in"])
    age = rng.integers(0, 200, len(X))
    X["opened"] = np.datetime64("2022-01-01") + rng.integers(0, 900, len(X))
    X["ordered"] = X["opened"] + pd.to_timedelta(age, "D")
    model = fitted(X, (age <= 30) & (X["billed_in"] != X["sent_to"]))
    assert formulas(model) == {"billed_in != sent_to", "days(ordered - opened)"}


def test_noise_and_plain_signal_yield_no_formulas():
    found = 0
    for seed in range(6):
        X, rng = table(seed, 3000)
        y = rng.random(len(X)) < 0.04 + 0.3 * (seed % 2) * (X["x0"] > 2)
        found += bool(formulas(fitted(X, y)))
    assert found <= 1


def test_a_ratio_does_not_stand_in_for_two_plain_conditions():
    tables = [rb.datasets.make_payments(6000, random_state=seed) for seed in (11, 14, 15)]
    assert sum(bool(formulas(fitted(X, "fraud", cv=5))) for X in tables) <= 1


def test_a_nearly_constant_column_scales_no_other():
    X, rng = table(0)
    X["steady"] = rng.normal(5000, 50, len(X))
    X["x0"] = np.round(X["x0"] * 3)
    y = (X["x0"] > 7) | ((X["x0"] == 7) & (X["steady"] < 5000))
    assert not any("steady" in text for text in formulas(fitted(X, y)))


def test_a_fold_finds_the_same_formulas_whatever_its_held_out_labels(monkeypatch):
    X, rng = table(0)
    y, search, outcomes = (X["x0"] / X["x1"] > 3).to_numpy(), fold_bins.find_formulas, []

    def twice(task, k, *rest):
        found, held_out = search(task, k, *rest), task.fold(k).validation
        task.rare[held_out] = rng.permutation(labels := task.rare[held_out])
        outcomes.append([[b.ranked[0].feature for b in x] for x in (found, search(task, k, *rest))])
        task.rare[held_out] = labels
        return found

    monkeypatch.setattr(fold_bins, "find_formulas", twice)
    fitted(X, y, n_jobs=1)
    assert len(outcomes) == 4
    assert all(first and first == second for first, second in outcomes[:3])


def test_columns_of_unlike_scale_or_unit_are_not_added():
    X, _ = table(0)
    X = X.assign(x1=1000 * X["x1"]).rename(columns={"x2": "a [kg]", "x3": "b [m]"})
    y = (X["x0"] + X["x1"] / 1000 > 4) | (X["a [kg]"] + X["b [m]"] > 4)
    found = formulas(fitted(X, y, max_rules=10))
    assert found
    assert not found & {"x0 + x1", "x1 - x0", "`a [kg]` + `b [m]`"}


@pytest.mark.parametrize("name", ["merchant_code", "BranchID"])
def test_no_arithmetic_is_done_on_codes(name):
    X, rng = table(0)
    X[name] = rng.integers(1, 60, len(X))
    assert not any(name in text for text in formulas(fitted(X, X[name] * X["x0"] > 90)))


@pytest.mark.parametrize("max_rules", [5, None])
def test_a_monotone_column_stays_so_through_formulas(max_rules):
    X, rng = table(0)
    y = (X["x0"] / X["x1"] > 3) ^ (rng.random(len(X)) < 0.02)
    model = fitted(X, y, max_rules=max_rules, monotone={"x0": 1, "x1": -1})
    assert formulas(model)
    for name, direction in (("x0", 1), ("x1", -1)):
        values = (0, 0.01, 0.3, 0.5, 1, 2, 5, 100)
        margins = [model.margin(X[:300].assign(**{name: value})) for value in values]
        assert (direction * np.diff(margins, axis=0) >= 0).all()


def test_a_given_formula_serves_a_method_without_a_search():
    X, _ = table(0)
    y = X["x0"] * X["x1"] * X["x2"] > 4
    model = rb.RipperClassifier(derive=["volume = x0 * x1 * x2"]).fit(X, y).model_
    assert formulas(model) == {"volume"}
    assert as_measure("f1").objective(*model.training.counts) > 0.97


def test_the_search_does_not_depend_on_the_threads():
    X, _ = table(0)
    y = X["x0"] / X["x1"] > 3
    assert str(fitted(X, y, n_jobs=1)) == str(fitted(X, y, n_jobs=2))
