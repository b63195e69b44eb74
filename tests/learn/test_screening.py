"""The search's kernels, each beside a naive version."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from rareboost.features.feature import Feature, formula
from rareboost.learn.binning import rank
from rareboost.learn.derived import screening
from rareboost.learn.derived.candidates import DIFFERS, MINUS, OVER, PLUS, TIMES, Pairs
from rareboost.learn.derived.search import deviance_gain

pytestmark = pytest.mark.kernels


def test_pair_sums():
    rng = np.random.default_rng(0)
    z, g = rng.normal(size=(4, 50)).astype(np.float32), rng.normal(size=50).astype(np.float32)
    products = z[:, None] * z[None]
    expected = [products.sum(2), (products * g).sum(2), ((products * g) ** 2).sum(2)]
    assert screening._pair_sums(z, g) == pytest.approx(np.triu(expected, 1), abs=1e-3)


def test_kuiper_is_the_largest_sum_over_a_range_of_bins():
    rng = np.random.default_rng(0)
    bins, g = rng.integers(0, 26, (5, 200), np.uint8), rng.normal(size=200)
    ranges = [(low, high) for low in range(26) for high in range(low, 26)]
    expected = [max(abs(g[(b >= low) & (b <= high)].sum()) for low, high in ranges) for b in bins]
    assert screening._kuiper(bins, g) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("operator", "naive"),
    [(MINUS, np.subtract), (PLUS, np.add), (TIMES, np.multiply), (OVER, np.divide)],
)
def test_bins_rise_with_their_formula(operator, naive):
    values, rows = np.random.default_rng(0).normal(size=(2, 500)), np.arange(500)
    pairs = Pairs(*np.array([[operator], [1], [0]]))
    (bins,) = screening.bin_formulas(values, pairs, rows, rows).X_binned
    assert (np.diff(bins[naive(values[1], values[0]).argsort()].astype(int)) >= 0).all()
    assert len(set(bins)) == 25


def test_a_missing_value_takes_the_bin_of_the_row_before():
    values, rows = np.array([[1, 1, np.nan, 2, 2], [1, 2, 2, 2, np.nan]]), np.arange(5)
    pairs = Pairs(*np.array([[DIFFERS], [0], [1]]))
    assert screening.bin_formulas(values, pairs, rows, rows).X_binned.tolist() == [
        [1, 25, 25, 1, 1]
    ]


def test_deviance_gain_is_that_of_the_best_vote_on_each_side():
    rng = np.random.default_rng(0)
    p, weight, inside = rng.uniform(0.01, 0.3, 400), rng.uniform(0.5, 2, 400), np.arange(400) < 60
    rare = rng.random(400) < np.where(inside, 0.6, p)

    def best(side):
        def loss(vote):
            margin = np.log(p / (1 - p)) + vote
            each = weight * (np.logaddexp(0, margin) - rare * margin)
            return 2 * each[side].sum() + 0.3 * vote**2

        found = minimize_scalar(loss)
        return loss(0) - found.fun, found.x

    (gain_in, vote_in), (gain_out, vote_out) = best(inside), best(~inside)
    found = deviance_gain(np.arange(60, dtype=np.uint32), rare, weight, p)
    assert found == pytest.approx((gain_in + gain_out, vote_in - vote_out), rel=1e-4)


def test_only_a_formula_takes_rounding_errors_for_ties():
    x = np.array([0.3, 0.1 + 0.2, 0.4, np.nan, np.inf, np.inf])
    assert rank(Feature("a"), x).ranks.tolist() == [1, 2, 3, 0, 4, 4]
    assert rank(formula("+", Feature("a"), Feature("b")), x).ranks.tolist() == [1, 1, 2, 0, 3, 3]


def test_a_pair_that_matters_only_together_survives_among_many_columns():
    values = np.random.default_rng(0).normal(size=(120, 1500))
    gradient = (values[100] * values[110] > 1) - 0.1
    importance = np.linspace(1, 0, 120)
    a, b = screening.promising_pairs(values, importance, gradient)
    assert len(a) == screening.MAX_PAIRS
    assert (100, 110) in zip(a.tolist(), b.tolist(), strict=True)
    pairs = Pairs(np.full(len(a), TIMES), a, b)
    kept = screening.shortlist(values, pairs, np.arange(96), importance, gradient)
    assert len(kept.left) == screening.MAX_CANDIDATES
    assert (100, 110) in zip(kept.left.tolist(), kept.right.tolist(), strict=True)
