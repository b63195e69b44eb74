"""The synthetic card log holds the patterns that it claims."""

import polars as pl
import pytest

import rareboost as rb
from rareboost.datasets import make_card_log


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_planted_patterns_are_there(seed):
    log = make_card_log(500, 90, random_state=seed)
    assert log.columns == ["time", "card", "merchant", "amount", "fraud"]
    assert log["time"].is_sorted()
    assert log["amount"].min() >= 0
    assert 1.8 < len(log) / 500 / 90 < 2.2
    assert 0.004 < log["fraud"].mean() < 0.016
    assert log.filter(pl.col("amount") > 220)["fraud"].min() == 1
    # Every other fraud is one of many at its merchant, or is large for its card.
    usual = pl.col("amount").filter(pl.col("fraud") == 0).mean().over("card")
    rest = log.with_columns(
        breached=pl.col("fraud").sum().over("merchant") >= 5, large=pl.col("amount") > 2 * usual
    ).filter(pl.col("fraud") == 1, pl.col("amount") <= 220)
    assert rest["breached"].mean() > 0.4
    assert rest.filter(~pl.col("breached"))["large"].mean() > 0.5


def test_the_seed_decides_the_log():
    assert make_card_log(20, 10).equals(make_card_log(20, 10))
    assert not make_card_log(20, 10).equals(make_card_log(20, 10, random_state=1))
    assert make_card_log(1, 1).width == 5
    with pytest.raises(rb.RareBoostError, match="n_days is 0"):
        make_card_log(10, 0)
