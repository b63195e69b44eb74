"""A wide sparse matrix is screened, without flattering the figures."""

import numpy as np
import pytest
import scipy.sparse

import rareboost as rb
from rareboost.table import sparse

pytestmark = pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    for name, value in {"_MIN_COLUMNS": 90, "_DENSE_CELLS": 40_000, "_DENSE_PER_VALUE": 1}.items():
        monkeypatch.setattr(sparse, name, value)


def matrix(seed):
    columns = np.random.default_rng(seed).integers(0, 3000, 2000 * 20)
    cells = np.ones(len(columns)), (np.arange(len(columns)) // 20, columns)
    return scipy.sparse.csr_matrix(cells, (2000, 3000))


def test_infrequent_columns_that_matter_are_found_and_scored_in_batches():
    X, later = matrix(0), matrix(1)
    y, truth = (m[:, 700:710].toarray().any(axis=1) for m in (X, later))
    model = rb.RuleBoostClassifier(cv=3).fit(X, y).model_
    assert len(model.schema.usable) <= 90
    assert (model.alert(later) == truth).mean() > 0.99 > 1 - truth.mean()
    assert sparse.batch_size(len(model.columns)) < 2000
    assert model.margin(later).tolist() == model.margin(later.toarray()).tolist()


def test_screening_finds_nothing_in_noise():
    y = np.random.default_rng(5).random(2000) < 0.1
    tp, fp, *_ = rb.RuleBoostClassifier().fit(matrix(0), y).model_.training.counts
    assert tp <= 0.15 * (tp + fp)
