import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rareboost.streaming.priority_sampling import (
    importance_of,
    limit_for,
    lower_limit,
    random_keys,
    sampling_weights,
)


def test_sampling_weights_by_hand():
    # Probabilities 1, 1/2 and 1/4 give 1, 2 and 4. The last two are scaled to make the total 10.
    weights = sampling_weights(np.ones(3), np.array([8.0, 2.0, 1.0]), 0.25, total=10.0)
    assert weights.tolist() == [1.0, 3.0, 6.0]


def test_without_a_limit_rows_keep_their_weights():
    weight = np.array([0.5, 2.0])
    assert sampling_weights(weight, weight, math.inf, total=2.5).tolist() == [0.5, 2.0]


def test_importance_has_a_mean_of_one_and_a_floor():
    probability = np.random.default_rng(0).beta(0.05, 20, 1000)
    importance = importance_of(probability, probability.mean(), np.sqrt(probability).mean())
    assert importance.mean() == pytest.approx(1)
    assert importance.min() >= 0.25


def test_the_limit_allows_for_rows_that_are_sure_to_be_kept():
    importance = np.append(np.full(10, 1e6), np.ones(1000))
    assert limit_for(110, importance, np.ones(1010)) == pytest.approx(0.1, rel=1e-3)


def test_a_row_of_no_importance_is_never_kept():
    assert not random_keys(np.zeros(5), np.random.default_rng(0)).min() < math.inf


@given(st.integers(0, 1000), st.integers(1, 60), st.integers(0, 100))
def test_lowering_in_steps_equals_lowering_at_once(seed, size, split):
    keys = np.random.default_rng(seed).random(100)
    first = lower_limit(math.inf, keys[:split], size)
    pool = np.append(keys[:split][keys[:split] < first], keys[split:][keys[split:] < first])
    assert (
        lower_limit(first, pool, size) == lower_limit(math.inf, keys, size) == np.sort(keys)[size]
    )


def test_a_capped_sample_estimates_a_subset_without_bias():
    rng = np.random.default_rng(0)
    importance, weight = rng.lognormal(0, 1, 2000), rng.uniform(0.5, 2, 2000)
    subset = importance > 2
    estimates = []
    for _ in range(400):
        keys = random_keys(importance, rng)
        kept = keys < (limit := lower_limit(math.inf, keys, 300))
        estimates.append(
            sampling_weights(weight[kept], importance[kept], limit, weight.sum()) @ subset[kept]
        )
    assert np.mean(estimates) == pytest.approx(weight[subset].sum(), rel=0.02)
