import pytest

from rareboost.runtime.text import percent


@pytest.mark.parametrize(
    ("share", "decimals", "text"),
    [
        (0, 2, "0.00%"),
        (1, 0, "100%"),
        (0.0734, 2, "7.34%"),
        (0.995, 1, "99.5%"),
        (0.004, 0, "0.40%"),
        (3 / 100_000, 2, "0.0030%"),
        (1e-9, 2, "<0.00001%"),
        (0.996, 0, "99.6%"),
        (0.99996, 2, "99.996%"),
        (1 - 1e-9, 1, ">99.99999%"),
        (0.1 + 0.2 - 0.3, 1, "0.0%"),
        (sum([0.1] * 10), 1, "100.0%"),
    ],
)
def test_only_none_is_0_and_only_all_is_100(share, decimals, text):
    assert percent(share, decimals) == text
