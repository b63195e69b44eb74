import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from rareboost.learn.network.population import genome_size, pack, score
from rareboost.runtime.threads import thread_map


def problem(rows, inputs, hidden, size, seed=0):
    rng = np.random.default_rng(seed)
    x, rare = rng.random((inputs, rows), np.float32), np.arange(rows) % 4 == 0
    genomes = rng.uniform(-5, 5, (size, genome_size(inputs, hidden)))
    return x, rare, rng.uniform(0.1, 3, rows), genomes


def figures(*args):
    counts, squared_error = score(*args)
    return np.array([*counts, squared_error])


def test_the_papers_genome_has_5d_plus_11_genes():
    assert genome_size(11, 5) == 66


def test_counts_and_error_of_a_network_worked_by_hand():
    # The margin is 4 * sigmoid(100x - 50) - 2, which is -2 at x = 0 and 2 at x = 1.
    x, rare = np.array([[1, 1, 0, 0]], np.float32), np.array([True, False, False, True])
    batch, genome = pack(x, rare, np.array([1.0, 2, 3, 4])), np.array([[100.0, -50, 4, -2]])
    assert np.ravel(score(batch, genome, soft=False).counts) == pytest.approx([1, 2, 3, 4])
    error = (4 * expit(-2) ** 2 + 6 * expit(2) ** 2) / 10
    assert score(batch, genome, soft=True).squared_error == pytest.approx([error], abs=1e-5)


@given(st.integers(2, 600), st.integers(1, 9), st.integers(1, 6), st.booleans())
def test_the_kernel_agrees_with_plain_numpy(rows, inputs, hidden, soft):
    x, rare, weight, genomes = problem(rows, inputs, hidden, 3, seed=rows)
    outcomes = np.transpose(figures(pack(x, rare, weight), genomes, soft))
    for genome, outcome in zip(genomes, outcomes, strict=True):
        units = genome[:-1].reshape(hidden, -1)
        margin = genome[-1] + units[:, -1] @ expit(units[:, :-2] @ x + units[:, [-2]])
        out = expit(margin) if soft else 1.0 * (margin > 0)
        counts = [rare * out, ~rare * out, ~rare * (1 - out), rare * (1 - out)] @ weight
        slack = 1e-4 * weight.sum() + weight[abs(margin) < 1e-4].sum()
        assert outcome[:4] == pytest.approx(counts, abs=slack)
        assert outcome[4] * weight.sum() == pytest.approx(weight @ (out - rare) ** 2, abs=slack)


def test_threads_change_nothing_and_memory_is_not_rows_times_population():
    x, rare, weight, genomes = problem(20_000, 6, 5, 200)
    batch = pack(x, rare, weight)
    alone = np.hstack([figures(batch, genome[None], True) for genome in genomes])
    tracemalloc.start()
    with thread_map(3) as run:
        together = figures(batch, genomes, True, run)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(together, alone)
    assert peak < 20_000 * 200 / 8
