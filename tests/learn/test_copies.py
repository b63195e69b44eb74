"""Copied rows stay on one side of every split. Rows that are equal by nature need not."""

import numpy as np
import pytest

import rareboost as rb
from rareboost.features.feature_set import FeatureSet, FeatureTable
from rareboost.learn.copies import find_copies
from rareboost.learn.folds import make_folds
from rareboost.table.inference import infer_schema
from rareboost.table.table import as_table

pytestmark = pytest.mark.filterwarnings("ignore:.*duplicates")


def copies_of(X, rare):
    table = as_table(X)
    return find_copies(FeatureTable(FeatureSet(infer_schema(table, None, None)), table), rare)


def oversampled(times=3, columns=6, seed=0):
    """Noise with each rare row several times over, its labels, and each row's original."""
    rng = np.random.default_rng(seed)
    X, rare = rng.normal(size=(1500, columns)), np.arange(1500) < 40
    origin = rng.permutation(np.repeat(np.arange(1500), np.where(rare, times, 1)))
    return X[origin], rare[origin], origin


@pytest.mark.parametrize(("times", "columns"), [(2, 6), (3, 1), (36, 2)])
def test_copies_share_an_id_and_no_other_rows_do(times, columns):
    X, rare, origin = oversampled(times, columns)
    copies = copies_of(X, rare)
    assert len({*copies}) == len({*zip(copies, origin, strict=True)}) == 1500


def test_missing_values_labels_and_both_zeros_match():
    X, rare, origin = oversampled()
    blank = np.where(np.arange(len(X)) % 2, np.nan, -np.nan)
    rows = {
        "x": X[:, 0],
        "gaps": np.where(origin % 3, X[:, 1], blank),
        "zeros": np.where(origin % 2, X[:, 2], np.where(np.arange(len(X)) % 2, 0.0, -0.0)),
        "label": [f"k{k % 4}" for k in origin],
        "id": [f"row {k}" for k in range(len(X))],
    }
    assert len({*copies_of(rows, rare)}) == 1500


def test_rows_that_are_equal_by_nature_are_not_copies():
    rng = np.random.default_rng(0)
    code, shop = np.arange(4000) % 8, rng.integers(0, 600, 4000)
    assert copies_of(code[:, None], code == 7) is None
    assert copies_of(shop[:, None], shop < 20) is None
    assert copies_of(rng.integers(0, 3, (4000, 6)), rng.random(4000) < 0.05) is None
    assert copies_of(rng.normal(size=(60, 5))[shop % 60], shop % 60 < 12) is None
    X = rng.normal(size=(4000, 20))
    X[:100], X[-1000:] = 1, 0  # one signature in half of the rare rows, and many idle rows
    assert copies_of(X, np.arange(4000) < 200) is None


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("timed", [False, True])
def test_no_copy_is_on_both_sides(grouped, timed):
    X, rare, origin = oversampled()
    rng, rows = np.random.default_rng(0), np.arange(len(X))
    groups, times = rows // 2 if grouped else None, rows * 1.0 if timed else None
    folds = make_folds(rare, 5, rng, groups, times, copies=copies_of(X, rare))
    assert len(folds) == 5
    for train, validation in folds:
        assert not {*origin[train]} & {*origin[validation]}
        assert not grouped or not {*groups[train]} & {*groups[validation]}


def test_copies_that_link_all_groups_leave_the_groups_apart():
    X, rare, _ = oversampled()
    groups = np.arange(len(X)) % 10
    plain, linked = (
        make_folds(rare, 5, np.random.default_rng(0), groups, copies=copies)
        for copies in (None, copies_of(X, rare))
    )
    assert [[*fold.validation] for fold in linked] == [[*fold.validation] for fold in plain]


@pytest.mark.filterwarnings("ignore:No column tells")
@pytest.mark.parametrize("timed", [False, True])
def test_copied_noise_is_not_reported_as_signal(timed):
    found = []
    for seed in range(3):
        X, rare, _ = oversampled(seed=seed)
        model = rb.RuleBoostClassifier().fit(X, rare, times=np.arange(len(X)) if timed else None)
        found.append(model.model_.training.measure_value)
    assert np.mean(found) < 0.25  # flagging every row gives an F1 of 0.14


def test_copies_in_the_validation_rows_are_warned_of():
    X, rare, origin = oversampled()
    seen = np.isin(origin[1200:], origin[:1200]).sum()
    message = f"{seen} of the {rare[1200:].sum()} rare validation rows are copies"
    with pytest.warns(rb.RareBoostWarning, match=message):
        rb.RuleBoostClassifier().fit(X[:1200], rare[:1200], validation=(X[1200:], rare[1200:]))
