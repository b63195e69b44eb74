import json

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest
from msgspec.structs import replace
from scipy.stats import chi2_contingency

import rareboost as rb
from rareboost.monitoring.periods import periods_of
from rareboost.monitoring.significance import log_likelihood_ratio
from rareboost.table.values import as_values

OLD = rb.datasets.make_payments(8000)
LABELLED = rb.datasets.make_payments(6000, random_state=1)
NEW = LABELLED.drop("fraud")
RENAMED = NEW.with_columns(pl.col("channel").replace("online", "web"))


@pytest.fixture(scope="module")
def short():
    return rb.RuleBoostClassifier(max_rules=3).fit(OLD, "fraud").model_


@pytest.fixture(scope="module")
def long():
    return rb.RuleBoostClassifier().fit(OLD, "fraud").model_


@pytest.fixture(scope="module")
def batches():
    """Each is as many rows as `drift` scores to estimate an effect."""
    return [rb.datasets.make_payments(30_000, random_state=seed) for seed in (2, 3, 4)]


def test_the_log_likelihood_ratio_is_half_the_g_statistic():
    test = chi2_contingency([[30, 970], [25, 375]], correction=False, lambda_="log-likelihood")
    assert log_likelihood_ratio(30 / 1000, 1000, 25 / 400, 400) == pytest.approx(test.statistic / 2)


def test_the_profile_is_small_and_counts_as_a_naive_loop_does(short):
    profile, y = short.training.profile, (OLD["fraud"] == "yes").to_numpy()
    fired = np.concatenate([f for _, f in short.scorer.first_matches(short._features(OLD))], 1)
    assert profile.fires == pytest.approx(fired.mean(1), abs=1e-6)
    assert profile.precision == pytest.approx([y[rows].mean() for rows in fired], abs=1e-3)
    age = next(c for c in profile.columns if c.feature.column == "account_age")
    known = OLD["account_age"].drop_nulls().to_numpy()
    assert age.missing == pytest.approx(1 - len(known) / len(OLD))
    assert age.up_to == pytest.approx([(known <= cut).mean() for cut in age.cuts], abs=1e-5)
    assert len(msgspec.json.encode(profile)) < 5000


def test_an_overfitted_model_raises_no_false_alarm():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(5600, 12))
        y = rng.random(5600) < 1 / (1 + np.exp(3.5 - X[:, :3].sum(1)))
        model = rb.RuleBoostClassifier().fit(X[:600], y[:600]).model_
        assert model.rules
        assert not any(rb.drift(model, X[600:end], y[600:end]).material for end in (630, 900, 5600))
        X[:, 0] += 1
        assert rb.drift(model, X[600:900]).material


@pytest.mark.parametrize("size", ["short", "long"])
@pytest.mark.parametrize(
    ("column", "kind", "broken"),
    [
        ("amount", "values", pl.col("amount") * 100),
        ("attempts", "missing", pl.lit(None)),
        ("merchant", "missing", pl.lit(None)),
        ("time", "missing", pl.lit(None)),
        ("channel", "unseen", pl.col("channel").replace("online", "web")),
    ],
)
def test_the_broken_column_is_named_with_its_effect(request, batches, size, column, kind, broken):
    model, rows = request.getfixturevalue(size), NEW.with_columns(broken.alias(column))
    changes = [change for change in rb.drift(model, rows).changes if change.column]
    assert {change.column for change in changes} == {column}
    assert (changes[0].kind, changes[0].material) == (kind, True)
    # Both sides are counts that chance moves by their square root, so they need hundreds of alerts.
    effect = truth = 0
    for sound in batches:
        rows = sound.with_columns(broken.alias(column))
        effect += next(c.effect for c in rb.drift(model, rows).changes if c.column == column)
        truth += int(model.alert(rows).sum()) - int(model.alert(sound).sum())
    assert effect == pytest.approx(truth, rel=0.3)


def test_changes_go_by_their_effect_on_alerts(short):
    rows = RENAMED.with_columns(pl.col("account_age").fill_null(900))
    changes = rb.drift(short, rows).changes
    assert list(dict.fromkeys(c.column for c in changes if c.column)) == ["channel", "account_age"]
    silent = next(change for change in changes if change.kind == "rule")
    assert silent.found == 0
    assert silent.effect == pytest.approx(-silent.expected * len(rows), rel=0.1)


def test_periods_show_when_it_began(short):
    late = NEW["time"].dt.date() >= pl.select(pl.date(2025, 10, 1)).item()
    found = rb.drift(short, pl.concat([NEW.filter(~late), RENAMED.filter(late)]), times="time")
    assert [p.name for p in found.periods if p.material] == ["quarter from 2025-10"]
    assert sum(p.rows for p in found.periods) == len(NEW)
    assert not rb.drift(short, NEW, times="time").material


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["2025-01-06", None, "2025-01-07"], {"2025-01-06": 1, "2025-01-07": 1, "(no time)": 1}),
        (
            np.arange(15) + np.datetime64("2025-01-05"),
            {"week of 2024-12-30": 1, "week of 2025-01-06": 7, "week of 2025-01-13": 7},
        ),
        (["b", "a", "b"], {"a": 1, "b": 2}),
        (np.arange(100), {f"from {start}": 10 for start in range(0, 100, 10)}),
    ],
)
def test_periods(times, expected):
    assert {name: len(rows) for name, rows in periods_of(as_values(times, "t")).items()} == expected


def test_labels_add_precision_and_may_be_partly_missing(short):
    labels = LABELLED["fraud"].to_list()
    found = rb.drift(short, NEW, labels[:3000] + [None] * 3000)
    assert not found.material
    assert (
        found.precision
        == (LABELLED[:3000].filter(short.alert(NEW[:3000]))["fraud"] == "yes").mean()
    )
    assert found.expected_precision == pytest.approx(found.precision, abs=0.15)
    assert f"Precision {found.expected_precision:.1%}" in " ".join(str(found).split())
    assert all(rule.precision > 0.6 for rule in found.rules)
    shuffled = rb.drift(short, NEW, labels[::-1])
    assert {c.kind for c in shuffled.changes if c.material} == {"precision", "recall"}
    assert all(rule.precision is None for rule in rb.drift(short, NEW).rules)


def test_weights_count(short):
    kept = (LABELLED["fraud"] == "yes").to_numpy() | (np.arange(len(NEW)) % 5 == 0)
    rows = LABELLED.filter(kept).with_columns(w=5 - 4 * (pl.col("fraud") == "yes"))
    assert rb.drift(short, rows).material
    assert not rb.drift(short, rows, sample_weight="w").material


def test_a_model_without_a_profile_says_what_it_lacks(short, tmp_path):
    replace(short, training=replace(short.training, profile=None)).save(tmp_path / "m.json")
    assert "profile" not in (tmp_path / "m.json").read_text()
    model = rb.load(tmp_path / "m.json")
    assert "no profile" in str(rb.drift(model, NEW))
    in_cents = NEW.with_columns(pl.col("amount") * 100)
    assert [rb.drift(model, rows).material for rows in (NEW, in_cents)] == [False, True]
    assert rb.drift(rb.edit(model, OLD).model, NEW).notes == ()


def test_a_profile_of_other_rules_is_refused(short, long):
    mixed = replace(short, training=replace(short.training, profile=long.training.profile))
    with pytest.raises(rb.RareBoostError, match="does not match"):
        rb.drift(mixed, NEW)


def test_the_command_exits_1_on_a_material_change(short, cli, tmp_path):
    model, data = tmp_path / "m.json", tmp_path / "rows.csv"
    short.save(model)
    LABELLED.write_csv(data)
    calm = cli("drift", model, data, "--time", "time")
    assert (calm.code, calm.out.splitlines()[0]) == (0, "No material change in 6,000 rows.")
    RENAMED.write_csv(data)
    alarm = cli("drift", model, data, "--json")
    assert (alarm.code, json.loads(alarm.out)) == (1, rb.drift(short, RENAMED).to_dict())
    NEW.drop("amount").write_csv(data)
    assert cli("drift", model, data).code == 2


def test_the_last_fifth_of_bank_marketing_has_drifted(data):
    frame = pd.read_csv(data / "suite" / "bank_marketing.csv.gz")
    model = rb.RuleBoostClassifier().fit(frame[: len(frame) // 2], "target").model_
    found = rb.drift(model, frame[-len(frame) // 5 :].drop(columns="target"))
    assert "euribor3m" in {change.column for change in found.changes if change.material}


def test_a_short_model_expects_a_narrow_share_of_alerts():
    rows = rb.datasets.make_payments(10_000)
    model = rb.RuleBoostClassifier(max_rules=3).fit(rows[:8000], "fraud", times="time").model_
    edited = rb.edit(model, rows[:8000], remove=3, add="attempts >= 3 and amount < 2").model
    low, high = rb.drift(edited, rows[8000:]).expected_alert_share
    assert 0.015 < low <= high < 0.03
