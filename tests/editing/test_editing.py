import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss

import rareboost as rb
from rareboost.editing.votes import Refit, _regress

OLD, NEW = (rb.datasets.make_payments(6000, random_state=seed) for seed in (0, 1))
TEST = rb.datasets.make_payments(20_000, random_state=2)
TESTING = "attempts >= 3 and amount < 2"
BANDS = {"decline": "recall@precision=0.8", "review": "alerts=0.02", "approve": None}
MONEY = {"value": "amount", "review_cost": 5}


def rare(frame):
    return (frame["fraud"] == "yes").to_numpy()


def fitted(estimator=rb.RuleBoostClassifier, frame=OLD, **settings):
    return estimator(**settings).fit(frame, "fraud").model_


def users(model, column):
    return [r.id for r in model.rules if any(c.feature.column == column for c in r.conditions)]


def reloaded(model, tmp_path):
    model.save(tmp_path / "m.json")
    return rb.load(tmp_path / "m.json")


@pytest.fixture(scope="module")
def short():
    return fitted(max_rules=3, derive=None)


@pytest.fixture(scope="module")
def long():
    return fitted()


def test_votes_match_ridge_logistic_regression():
    rng = np.random.default_rng(0)
    masks = (rng.random((4, 500)) < 0.3).astype(np.uint8)
    y = rng.random(500) < 1 / (1 + np.exp(2 - masks.T @ [2, -1, 1, 0]))
    given = masks, np.zeros(500), y * 1.0, np.ones(500), np.zeros(4), np.ones(4)
    shift, votes = _regress(*given, np.zeros(4, int))
    reference = LogisticRegression(tol=1e-8).fit(masks.T, y)
    assert [shift, *votes] == pytest.approx([*reference.intercept_, *reference.coef_[0]], abs=2e-3)
    assert _regress(*given, np.array([1, 1, -1, 0]))[1][1:3].tolist() == [0, 0]


@pytest.mark.parametrize(("rows", "optimistic"), [(OLD, True), (OLD[::-2], True), (NEW, False)])
def test_removing_a_rule_loses_its_alerts_and_adding_it_wins_them_back(short, rows, optimistic):
    less = rb.edit(short, rows, remove=users(short, "attempts"))
    was, now = short.alert(rows), less.model.alert(rows)
    assert less.optimistic == optimistic == ("(optimistic)" in str(less))
    assert less.before.measure == pytest.approx(f1_score(rare(rows), was))
    assert less.after.measure == pytest.approx(f1_score(rare(rows), now))
    assert less.after.measure < less.before.measure - 0.05
    assert less.lost.tolist() == np.flatnonzero(was & ~now).tolist()
    back = rb.edit(less.model, rows, add=TESTING)
    assert set(less.lost) <= set(back.gained)
    assert f1_score(rare(TEST), back.model.alert(TEST)) > 0.85


def test_a_reworded_rule_gets_a_vote_that_matches_its_precision(short):
    model = rb.edit(short, OLD, remove=users(short, "attempts"), add=TESTING).model
    rows = OLD.filter((pl.col("attempts") >= 3) & (pl.col("amount") < 2))
    assert model.probability(rows).mean() == pytest.approx(rare(rows).mean(), abs=0.06)


def test_ids_are_stable_and_never_used_again(short, tmp_path):
    first = reloaded(rb.edit(short, OLD, remove="#3").model, tmp_path)
    second = rb.edit(first, OLD, add="amount > 900", always="amount > 5000").model
    third = rb.edit(second, OLD, remove=[4, 5], add="amount > 800").model
    assert [(r.id, str(r)) for r in third.rules] == [
        *((r.id, str(r)) for r in short.rules[:2]),
        (6, "amount > 800"),
    ]
    assert f"Edited: removed #3: {short.rules[2]}" in str(third)
    assert not third.decision.overrides
    assert not short.training.edits


def test_overrides_change_the_alert_and_not_the_probability(short):
    model = rb.edit(short, OLD, always="amount > 1000", never="channel = online").model
    online, large = (TEST["channel"] == "online").to_numpy(), (TEST["amount"] > 1000).to_numpy()
    assert np.array_equal(model.probability(TEST), short.probability(TEST))
    assert np.array_equal(model.alert(TEST), ~online & (large | short.alert(TEST)))
    assert sum(model.training.counts[:2]) == pytest.approx(model.alert(OLD).sum(), rel=0.1)
    assert not rb.drift(model, TEST).material


def test_a_budget_counts_overridden_rows(long):
    model = rb.edit(long, NEW, always="amount > 1500", measure="alerts=0.03").model
    assert 0.028 <= model.alert(NEW).mean() <= 0.03


def test_a_forbidden_column_is_not_needed_and_stays_out(long, tmp_path):
    with pytest.warns(rb.RareBoostWarning, match="rules are gone"):
        model = reloaded(rb.edit(long, OLD, forbid="merchant").model, tmp_path)
    assert f1_score(rare(TEST), model.alert(TEST.drop("merchant"))) > 0.65
    with pytest.raises(rb.RareBoostError, match="forbidden"):
        rb.edit(model, OLD, add="merchant = fuel")


def test_training_rows_do_not_make_a_long_model_overconfident(long):
    model = rb.edit(long, OLD, remove=[len(long.rules)]).model
    losses = [log_loss(rare(TEST), each.probability(TEST)) for each in (long, model)]
    assert losses[1] == pytest.approx(losses[0], rel=0.02)
    assert model.training.measure_value == pytest.approx(long.training.measure_value, abs=0.01)


def test_the_folds_of_a_refit_keep_a_group_together():
    """Each customer is rare at random, so votes that see a customer on both sides only leak."""
    rng = np.random.default_rng(0)

    def customers(count):
        customer = np.repeat(np.arange(count), 8)
        # Exact copies would share a fold even without groups.
        traits = pl.DataFrame(rng.random((count, 6))[customer] + 1e-6 * rng.random((8 * count, 6)))
        return traits.with_columns(fraud=rng.random(count)[customer] < 0.2, customer=customer)

    old = fitted(frame=customers(150).drop("customer"))
    rows = customers(150)
    leaky, honest = (rb.edit(old, rows, groups=by).model.training for by in (None, "customer"))
    assert leaky.source == honest.source == "out of fold"
    assert leaky.measure_value > 0.7
    assert honest.measure_value < 0.45


@pytest.mark.filterwarnings("ignore:Band")
@pytest.mark.parametrize("settings", [{"measure": "alerts=0.03"}, {"bands": BANDS}, MONEY])
def test_the_folds_of_a_refit_go_forward_in_time(settings, monkeypatch):
    old, trained, on = fitted(max_rules=3, **settings), [], Refit.fit
    monkeypatch.setattr(Refit, "fit", lambda self, rows: trained.append(rows) or on(self, rows))
    rows = NEW.sample(fraction=1, shuffle=True, seed=0)
    model = rb.edit(old, rows, times="time", gap="30d", always="amount > 4000").model
    assert len(trained) == 6
    for part in trained:
        assert len(part) == (rows["time"] <= rows["time"][part].max()).sum()
    judged = rows["time"].sort()[-round(sum(model.training.counts)) :]
    assert (judged.min() - rows["time"][trained[1]].max()).days == 30
    assert rare(TEST)[model.alert(TEST)].sum() > 0.4 * rare(TEST).sum()


def test_a_refit_that_drops_the_gap_of_the_fit_is_warned():
    old = rb.RuleBoostClassifier(max_rules=3, gap="7d").fit(OLD, "fraud", times="time").model_
    with pytest.warns(rb.RareBoostWarning, match=r"fitted with gap= \(--gap\)"):
        rb.edit(old, NEW, times="time")


@pytest.mark.filterwarnings("ignore:.*row order")
def test_new_rows_that_only_repeat_old_values_are_learned_from():
    rows = pl.DataFrame({"kind": list("abcd") * 250})
    first = rows.with_columns(fraud=(pl.col("kind") == "a") & (pl.int_range(1000) < 400))
    later = rows.with_columns(fraud=(pl.col("kind") == "a") & (pl.int_range(1000) < 800))
    edited = rb.edit(fitted(frame=first, max_rules=1), later)
    assert edited.model.probability({"kind": "a"}) == pytest.approx([0.8], abs=0.03)
    assert "may have been learned" in str(edited)


def test_a_large_table_is_refitted_on_a_sample(long):
    model = rb.edit(long, rb.datasets.make_payments(30_000, random_state=3)).model
    losses = [log_loss(rare(TEST), each.probability(TEST)) for each in (long, model)]
    assert losses[1] < losses[0]


@pytest.mark.filterwarnings("ignore:.*rules are gone")
@pytest.mark.parametrize("same_rows", [True, False])
@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        (rb.RipperClassifier, {}),
        (rb.RareBoost1Classifier, {"n_estimators": 8, "cv": 2}),
        (rb.SlipperClassifier, {"n_estimators": 8, "measure": None}),
    ],
)
def test_stages_of_several_rules(estimator, settings, same_rows, tmp_path):
    training = rb.datasets.make_payments(20_000)  # on fewer rows, F1 depends too much on the seed
    old, rows = fitted(estimator, training, **settings), training if same_rows else NEW
    model = reloaded(rb.edit(old, rows, remove=users(old, "attempts"), add=TESTING).model, tmp_path)
    assert users(model, "attempts") == [model.rules[-1].id]
    assert f1_score(rare(TEST), model.alert(TEST)) > 0.8


@pytest.mark.filterwarnings("ignore:.*gives the label away")
def test_a_network_takes_overrides_and_a_measure_only(tmp_path):
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = X[:, 0] > 1
    old = rb.MeasureNetClassifier(cv=2).fit(X[:300], y[:300]).model_
    edited = rb.edit(old, X[300:], y[300:], never="x1 > 1", measure="f2")
    model = reloaded(edited.model, tmp_path)
    assert model.scorer == old.scorer
    assert f1_score(y & (X[:, 1] <= 1), model.alert(X)) > 0.85
    assert not model.alert(X[X[:, 1] > 1]).any()
    with pytest.raises(rb.RareBoostError, match="network has no rules"):
        rb.edit(old, X, y, add="x0 > 1")


def test_bands_are_kept():
    old = fitted(bands=BANDS)
    model = rb.edit(old, NEW, remove=1, always="amount > 4000").model
    band = model.decide(NEW).band
    assert [(b.name, b.measure) for b in model.decision.bands] == list(BANDS.items())[:2]
    assert set(band[NEW["amount"].to_numpy() > 4000]) == {"decline"}
    assert 0.012 < (band == "review").mean() <= 0.0202
    with pytest.raises(rb.RareBoostError, match="bands anew"):
        rb.edit(old, NEW, measure="f2")


def test_the_value_decision_is_kept():
    old = fitted(value="amount", review_cost=5)
    edited = rb.edit(old, NEW, remove=1, never="channel = phone")
    model, amount = edited.model, NEW["amount"].to_numpy()
    alert = (model.probability(NEW) * amount > 5) & (NEW["channel"] != "phone").to_numpy()
    assert np.array_equal(model.alert(NEW), alert)
    assert edited.after.measure == pytest.approx((amount * rare(NEW) - 5)[alert].sum())
    budgeted = rb.edit(model, NEW, always="amount > 4000", measure="alerts=0.01").model
    assert 0.009 < budgeted.alert(NEW).mean() <= 0.01
    with pytest.raises(rb.RareBoostError, match="value column"):
        rb.edit(old, NEW, forbid="amount")


def test_the_correction_for_sampling_is_kept():
    sampled = TEST.filter((pl.col("fraud") == "yes") | (pl.int_range(pl.len()) % 10 == 0))
    old = fitted(frame=sampled, common_kept=0.1)
    for edited in (rb.edit(old, sampled, remove=1), rb.edit(old, NEW, common_kept=1)):
        assert edited.model.probability(TEST).mean() == pytest.approx(rare(TEST).mean(), rel=0.15)
    assert rb.edit(old, sampled, remove=1).model.training.common_weight == 10
    with pytest.raises(rb.RareBoostError, match="do not look sampled"):
        rb.edit(old, NEW)


@pytest.mark.parametrize("rows", [OLD, NEW])
def test_removing_every_rule_leaves_a_constant_that_can_be_built_on(short, rows, tmp_path):
    with pytest.warns(rb.RareBoostWarning, match="No rule is left"):
        empty = reloaded(rb.edit(short, rows, remove=[1, 2, 3]).model, tmp_path)
    assert not empty.alert(TEST).any()
    assert empty.probability(TEST)[0] == pytest.approx(rare(rows).mean(), rel=0.05)
    alert = rb.edit(empty, rows, add=TESTING).model.alert(TEST)
    assert rare(TEST)[alert].mean() > 0.8


@pytest.mark.parametrize(
    ("rows", "changes", "message"),
    [
        (OLD, {"remove": 9}, "no rule or override #9"),
        (OLD, {"forbid": "amont"}, "Did you mean 'amount'"),
        (OLD, {"always": "amount > 5", "never": "amount > 5"}, "already tests"),
        (OLD, {"add": "channel = onlin"}, "Did you mean 'online'"),
        (OLD.drop("fraud"), {}, "no column of labels"),
        (OLD.drop("amount"), {}, "needs the column 'amount'"),
        (OLD, {"groups": "shop"}, "no group column 'shop'"),
        (OLD, {"gap": "30d"}, "needs times"),
        (OLD[:50], {}, "too few"),
        (OLD[:0], {}, "no rows"),
    ],
)
def test_bad_edits_are_refused(short, rows, changes, message):
    with pytest.raises(rb.RareBoostError, match=message):
        rb.edit(short, rows, **changes)


def test_the_command_leaves_the_old_file_alone(short, cli, tmp_path):
    old, new, data = (tmp_path / name for name in ("old.json", "new.json", "rows.csv"))
    short.save(old)
    OLD.write_csv(data)
    content = old.read_bytes()
    done = cli("edit", old, data, "--remove", 3, "--always", "amount > 900", "-o", new)
    assert (done.code, "(optimistic)" in done.out, "Alerts lost" in done.out) == (0, True, True)
    assert rb.load(new) == rb.edit(short, OLD, remove=3, always="amount > 900").model
    assert cli("edit", old, data, "--remove", 3, "-o", old).code == 2
    NEW.with_columns(shop=pl.int_range(pl.len()) % 50).write_csv(data)
    split = cli("edit", old, data, "--group", "shop", "--time", "time", "--gap", "7d", "-o", new)
    assert (split.code, sum(rb.load(new).training.counts) < 0.7 * len(NEW)) == (0, True)
    mistyped = cli("edit", old, data, "--add", "amount >> 5", "-o", new)
    assert (mistyped.code, mistyped.err.splitlines()[-1]) == (2, "          ^")
    assert old.read_bytes() == content
