"""Synthetic tables. Each generator returns a Polars frame whose last column is the target."""

from rareboost.datasets.cards import make_card_log
from rareboost.datasets.joshi import make_correlated, make_uncorrelated
from rareboost.datasets.payments import make_payments

__all__ = ["make_card_log", "make_correlated", "make_payments", "make_uncorrelated"]
