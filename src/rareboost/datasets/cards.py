"""A synthetic log of card payments, in which most fraud shows only in the past.

It follows the simulation of Le Borgne, Siblini, Lebichot and Bontempi, Reproducible Machine
Learning for Credit Card Fraud Detection: Practical Handbook.
"""

import numpy as np
import polars as pl

from rareboost.errors import check_count
from rareboost.table.values import Bools, Ints

PATTERNS = (
    "every payment of over 220",
    "every payment at a compromised merchant, for 28 days",
    "a third of the payments with a stolen card, for 14 days, at five times the usual amount",
)
_NEARBY = 75  # the merchants that one card pays at
_CARDS_PER_THEFT, _CARDS_PER_BREACH = 5000 / 3, 5000 / 2  # for each one a day


def make_card_log(
    n_cards: int = 1000, n_days: int = 120, *, random_state: int | None = 0
) -> pl.DataFrame:
    """Made-up payments in order of time, about two a day by each card and 0.8% of them fraud.

    The columns are `time`, `card`, `merchant`, `amount` and `fraud`, which is 1 or 0. There are
    twice as many merchants as cards. Large amounts, compromised merchants and stolen cards make
    the fraud.
    """
    check_count("n_cards", n_cards, 1)
    check_count("n_days", n_days, 1)
    rng, n_merchants = np.random.default_rng(random_state), 2 * n_cards
    card = np.repeat(np.arange(n_cards), rng.poisson(rng.uniform(0, 4, n_cards) * n_days))
    n = len(card)
    clock = rng.normal(43_200, 20_000, n).astype(np.int64) % 86_400
    day = rng.integers(0, n_days, n)
    # Cards and merchants lie on a ring, and a card pays near its home.
    merchant = rng.integers(0, n_merchants, n_cards)[card] + rng.integers(0, _NEARBY, n)
    merchant = rng.permutation(n_merchants)[merchant % n_merchants]
    usual = rng.uniform(5, 100, n_cards)[card]
    amount = rng.normal(usual, usual / 2)
    amount = np.where(amount > 0, amount, rng.uniform(0, 2 * usual))

    def struck(ids: Ints, size: int, per_day: float, days: int) -> Bools:
        """Each is struck at most once, which may have been before the log starts."""
        start = np.full(size, np.inf)
        chosen = rng.permutation(size)[: round(per_day * (n_days + days))]
        start[chosen] = rng.integers(-days, n_days, len(chosen))
        return np.asarray((day >= start[ids]) & (day < start[ids] + days))

    stolen = struck(card, n_cards, n_cards / _CARDS_PER_THEFT, 14) & (rng.random(n) < 1 / 3)
    breached = struck(merchant, n_merchants, n_cards / _CARDS_PER_BREACH, 28)
    amount = np.where(stolen, 5 * amount, amount).round(2)
    seconds = (86_400 * day + clock).astype("timedelta64[s]")
    return pl.DataFrame(
        {
            "time": np.datetime64("2025-01-01", "us") + seconds,
            "card": card,
            "merchant": merchant,
            "amount": amount,
            "fraud": (stolen | breached | (amount > 220)).astype(np.int8),
        }
    ).sort("time", maintain_order=True)
