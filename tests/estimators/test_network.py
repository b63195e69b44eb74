import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import rareboost as rb
from rareboost import measures
from rareboost.features.feature import Feature
from rareboost.learn.network.encoding import MAX_LABELS
from rareboost.model.network import Absent, OneOf, Scaled

PUBLISHED = {"measure": None, "optimizer": "ga"}


def clouds(seed, rows=1500):
    """Overlapping classes, 5% rare, whose best G-mean is 0.81."""
    y = np.arange(rows) % 20 == 0
    return np.random.default_rng(seed).normal(size=(rows, 3)) + y[:, None], y


def raw(seed, rows=1200):
    """Rare rows have a large amount on the web, or no age."""
    rng = np.random.default_rng(seed)
    amount, channel = rng.random(rows) * 1e4, rng.choice(["web", "shop", "phone"], rows)
    age = np.where(rng.random(rows) < 0.04, np.nan, rng.uniform(18, 80, rows))
    rare = ((amount > 8e3) & (channel == "web")) | np.isnan(age)
    amount[0], rare[0] = 1e12, channel[0] == "web"
    return pl.DataFrame({"amount": amount, "channel": channel, "age": age, "flat": 1, "y": rare})


def fit(X, y, **options):
    return rb.MeasureNetClassifier(**{"cv": 3, "n_generations": 40} | options).fit(X, y)


def rate(measure, network, X, y):
    return measure(*measures.confusion(network.predict(X), np.asarray(y)))


def test_the_three_schemes_rank_as_in_the_paper():
    schemes = [{"objective": "mse"}, {"objective": "mse", "oversample": 5}, {}]
    new, gmeans, errors = clouds(1, 20_000), [], []
    for scheme in schemes:
        fitted = [fit(*clouds(0), **PUBLISHED, **scheme, random_state=seed) for seed in range(3)]
        gmeans.append(np.mean([rate(measures.gmean, network, *new) for network in fitted]))
        errors.append(np.mean([network.history_[0][-1].squared_error for network in fitted]))
    baseline, smote, mot = gmeans
    assert baseline + 0.05 < smote < mot
    assert mot > 0.75
    assert errors == sorted(errors)


def test_the_published_form_is_one_network_whose_fitness_is_the_training_gmean():
    X, y = clouds(0)
    network = fit(X, y, n_hidden=3, **PUBLISHED)
    (history,) = network.history_
    chance = network.predict_proba(X)[:, 1]
    assert len(network.model_.scorer.units) == 3
    assert np.array_equal(network.predict(X), chance > 0.5)
    assert history[0].fitness < history[-1].fitness
    assert history[-1].fitness == pytest.approx(rate(measures.gmean, network, X, y), abs=1e-3)
    assert history[-1].squared_error == pytest.approx(np.mean((chance - y) ** 2), abs=1e-4)
    scaled = network.model_.scorer.inputs[0]
    assert (scaled.low, scaled.high) == (X[:, 0].min(), X[:, 0].max())


@pytest.mark.parametrize(
    "options", [{}, {"optimizer": "ga"}, {"objective": "mse", "oversample": 2}]
)
def test_a_raw_table_is_learned_saved_and_scored(options, tmp_path):
    network, test = fit(raw(0), "y", **options), raw(1)
    assert rate(measures.gmean, network, test, test["y"]) > 0.9
    inputs = network.model_.scorer.inputs
    assert {Absent(Feature("age")), OneOf(Feature("channel"), ("web",))} <= set(inputs)
    assert network.model_.columns == ("amount", "channel", "age")
    assert max(item.high for item in inputs if isinstance(item, Scaled)) < 1e4
    network.model_.save(tmp_path / "model.json")
    loaded = rb.load(tmp_path / "model.json")
    assert np.array_equal(loaded.margin(test), network.model_.margin(test))
    assert np.isfinite(loaded.margin({"amount": None, "channel": "post", "age": np.inf})).all()


def test_a_row_scores_alike_in_any_batch():
    model, (X, _) = fit(*clouds(0), n_generations=3).model_, clouds(1, 9000)
    assert np.array_equal(model.margin(X)[[0, 4096, 8999]], model.margin(X[[0, 4096, 8999]]))


def test_the_weights_follow_the_measure_and_not_its_unit():
    def margins(measure):
        return fit(*clouds(0), measure=measure, n_generations=25).model_.margin(clouds(1)[0])

    assert (margins("f0.5") > 0).mean() < (margins("gmean") > 0).mean() / 2
    assert np.array_equal(margins("cost:fn=16,fp=1"), margins("cost:fn=16384,fp=1024"))


@pytest.mark.parametrize(
    "measure", ["mcc", "alerts=0.05", "recall@precision=0.5", lambda tp, fp, tn, fn: 9 * tp - fp]
)
def test_any_measure_learns_a_ranking(measure):
    X, y = clouds(1)
    assert roc_auc_score(y, fit(*clouds(0), measure=measure).decision_function(X)) > 0.8


def test_the_model_averages_the_folds_unless_time_or_validation_rows_forbid_it():
    X, y = clouds(0, 400)
    network = rb.MeasureNetClassifier(cv=3, n_generations=10)
    for given, count in (({}, 3), ({"times": np.arange(400)}, 1), ({"validation": clouds(1)}, 1)):
        network.fit(X, y, **given)
        assert (len(network.history_), len(network.model_.scorer.units)) == (count, 5 * count)


def test_validation_rows_reach_neither_the_scaling_nor_smote_nor_the_weights():
    network = rb.MeasureNetClassifier(objective="mse", oversample=3, n_generations=10)
    first, second = (
        network.fit(*clouds(0, 400), validation=clouds(seed)).model_.scorer for seed in (1, 2)
    )
    assert first == second


def test_threads_do_not_change_the_model():
    X, y = clouds(0, 12_000)
    one, two = (fit(X, y, n_generations=4, n_jobs=n, **PUBLISHED).model_ for n in (1, 2))
    assert one.scorer == two.scorer


def test_too_many_labels_are_pooled_with_a_note():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 10 == 0
    shops = np.where(y, "bad", rng.integers(0, 500, 3000).astype(str))
    table = pl.DataFrame({"shop": shops, "kind": rng.choice(list("abc"), 3000)})
    with pytest.warns(rb.RareBoostWarning, match="'shop' all but the 97 most frequent"):
        network = fit(table, y)
    assert sum(isinstance(item, OneOf) for item in network.model_.scorer.inputs) == MAX_LABELS
    assert any("pooled" in note for note in network.model_.training.notes)
    assert rate(measures.gmean, network, table, y) > 0.95


def test_too_few_rare_rows_for_smote_is_told_in_class_counts():
    with pytest.raises(rb.RareBoostError, match="5 rare rows and 95 common rows"):
        fit(*clouds(0, 100), objective="mse", oversample=5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "adam"}, "no optimizer 'adam'"),
        ({"objective": "gmean"}, "no objective 'gmean'"),
        ({"n_hidden": 0}, "n_hidden is 0"),
        ({"population_size": 2}, "population_size is 2"),
        ({"n_generations": 0}, "n_generations is 0"),
        ({"oversample": 5}, 'objective="mse"'),
        ({"oversample": -1, "objective": "mse"}, "oversample is -1"),
        ({"oversample": "500%", "objective": "mse"}, "5 adds 500%"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(rb.RareBoostError, match=message):
        fit(*clouds(0, 200), **options)
