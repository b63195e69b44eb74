import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rareboost.features.feature import Feature
from rareboost.learn.bin_conditions import shortest_between
from rareboost.learn.binning import fit_bins, rank


@pytest.mark.parametrize(
    ("low", "high", "threshold"),
    [(249.99, 250.01, 250), (7, 8, 7), (0.121, 0.139, 0.13), (-3, 2, 0), (1234, 9000, 5000)],
)
def test_thresholds_are_the_shortest_decimal(low, high, threshold):
    assert shortest_between(low, high) == threshold


@given(st.sets(st.floats(allow_nan=False, min_value=-1e308), min_size=2, max_size=2))
def test_a_threshold_separates_its_two_values(pair):
    low, high = sorted(pair)
    assert low <= shortest_between(low, high) < high


def test_a_peak_a_thousandth_wide_gets_bins_of_its_own():
    x, rows = np.random.default_rng(0).random(50_000), np.arange(50_000)
    peak = (x > 0.5) & (x < 0.501)
    X_binned = fit_bins(
        [rank(Feature("x"), x)], peak | (rows % 50 == 0), rows, rows[:0], 40
    ).data.X_binned[0]
    assert np.isin(X_binned, X_binned[peak]).sum() < 1.2 * peak.sum()
    assert (np.diff(X_binned[np.argsort(x)].astype(int)) >= 0).all()


def test_validation_labels_move_no_bin():
    rng = np.random.default_rng(0)
    ranked, rare = [rank(Feature("x"), rng.random(2000))], rng.random(2000) < 0.1
    train, validation = np.arange(1000), np.arange(1000, 2000)
    flipped = rare ^ (np.arange(2000) >= 1000)
    first, second = (
        fit_bins(ranked, y, train, validation, 20).data.X_binned for y in (rare, flipped)
    )
    assert np.array_equal(first, second)
