import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rareboost.learn.folds import make_folds


@given(st.integers(0, 10_000), st.booleans(), st.booleans())
def test_no_group_is_on_both_sides_and_no_fold_trains_on_the_future(seed, grouped, timed):
    rng = np.random.default_rng(seed)
    rare = rng.random(500) < 0.15
    groups = rng.integers(0, 150, 500) if grouped else None
    times = rng.integers(0, 100, 500).astype(float) if timed else None
    folds = make_folds(rare, 5, rng, groups, times, gap=3)
    assert len(folds) >= 4
    for train, validation in folds:
        assert not {*train} & {*validation}
        assert not grouped or not {*groups[train]} & {*groups[validation]}
        assert not timed or times[train].max() + 3 < times[validation].min()
    validation = np.concatenate([fold.validation for fold in folds])
    assert len({*validation}) == len(validation)
    assert timed or len(validation) == 500


def test_rare_rows_are_spread_evenly():
    rare = np.arange(1000) < 23
    counts = [rare[fold.validation].sum() for fold in make_folds(rare, 5, np.random.default_rng(0))]
    assert sorted(counts) == [4, 4, 5, 5, 5]
