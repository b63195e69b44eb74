import numpy as np
import pytest

from rareboost.features.feature import Feature
from rareboost.learn.network.oversampling import synthesize
from rareboost.model.network import Absent, OneOf, Scaled

NUMBERS = tuple(Scaled(Feature(name), 0, 1, 0) for name in "xy")
FLAGS = (Absent(Feature("c")), OneOf(Feature("c"), ("a",)), OneOf(Feature("c"), ("b",)))
# Two tight clusters of six rows on the line y = 1 - x, each with its own label.
X = np.append(np.linspace(0, 0.1, 6), np.linspace(0.9, 1, 6))
ROWS = np.array([X, 1 - X, 0 * X, X < 0.5, X > 0.5], np.float32)


def test_new_rows_lie_between_near_neighbours():
    x, y = synthesize(NUMBERS, ROWS[:2], 60, seed=0)
    assert len(np.unique(x)) == 60
    assert x + y == pytest.approx(1)
    assert (abs(x - 0.5) > 0.399).all()


def test_new_rows_take_their_neighbours_label():
    x, _, absent, a, b = synthesize(NUMBERS + FLAGS, ROWS, 60, seed=0)
    assert np.array_equal([absent, a, b], [0 * x, x < 0.5, x > 0.5])


def test_a_table_of_labels_alone_gets_one_label_a_row():
    made = synthesize(FLAGS, ROWS[2:], 30, seed=0)
    assert made.sum(axis=0).tolist() == [1] * 30
    assert made.any(axis=1).tolist() == [False, True, True]


def test_a_thin_inner_fold_uses_the_neighbours_it_has():
    assert synthesize(NUMBERS, ROWS[:2, :2], 4, seed=0).shape == (2, 4)
    assert synthesize(NUMBERS, ROWS[:2, :1], 4, seed=0).shape == (2, 0)
