import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rareboost as rb
from rareboost.table.target import Target, choose_target, coded_labels
from rareboost.table.values import as_values


@pytest.mark.parametrize(
    ("y", "labels"),
    [
        (["yes", "no", "yes"], ["no", "yes"]),
        ([10, 9, 10], [9, 10]),
        ([1.0, 0.0, 1.0], [0.0, 1.0]),
        ([True, False, True], [False, True]),
        (np.array([2**60 + 1, 2**60, 2**60 + 1]), [2**60, 2**60 + 1]),
        (pl.Series([True, False, True]), [False, True]),
        (pl.Series(["b", "a", "b"], dtype=pl.Enum(["b", "unused", "a"])), ["a", "b"]),
        (pd.Series([10, 9, 10], dtype="category"), [9, 10]),
        (pd.Series([1, -1, 1], dtype="Int64"), [-1, 1]),
    ],
)
def test_labels_are_sorted_and_keep_their_type(y, labels):
    found, codes = coded_labels(y, "y")
    assert (repr(found), codes.tolist()) == (repr(labels), [1, 0, 1])


@pytest.mark.parametrize("y", [["a", None], ["a", " "], [1, np.nan], [1, np.inf]])
def test_a_missing_label_is_located(y):
    with pytest.raises(rb.RareBoostError, match=r"'fraud' has 1 missing.*row 2"):
        coded_labels(y, "fraud")


def test_dates_are_no_labels():
    days = [dt.date(2024, 1, 1), dt.date(2024, 1, 2)]
    for y in (days, as_values(days, "y")):
        with pytest.raises(rb.RareBoostError, match="holds dates"):
            coded_labels(y, "y")


@pytest.mark.parametrize(
    ("labels", "counts", "named", "rare", "common"),
    [
        (["a", "b"], [1, 9], None, ("a",), ("b",)),
        (["a", "b"], [9, 1], None, ("b",), ("a",)),
        (["a", "b"], [5, 5], None, ("b",), ("a",)),
        (["a", "b", "c"], [1, 0, 9], None, ("a",), ("c",)),
        (["a", "b"], [9, 1], " A ", ("a",), ("b",)),
        (["A", "a"], [1, 9], "a", ("a",), ("A",)),
        ([-1, 1], [1, 9], "+1.0", (1,), (-1,)),
        ([False, True], [1, 9], "TRUE", (True,), (False,)),
        ([0, 1], [9, 1], 0, (0,), (1,)),
        ([3, 8, 9], [9, 2, 1], ["9", 8, 9], (8, 9), (3,)),
    ],
)
def test_the_rare_labels_are_those_named_or_the_less_frequent(labels, counts, named, rare, common):
    assert choose_target("y", labels, counts, named) == Target("y", rare, common)


@pytest.mark.parametrize(
    ("labels", "counts", "named", "message"),
    [
        (["a", "b"], [7, 0], None, r"only one class: 'a' \(7 rows\)"),
        ([1, 2, 3], [2, 9, 4], None, r"3 labels: 2 \(9 rows\), 3 \(4 rows\), 1 .*--positive"),
        ([0.5, 1.5, 2.5], [1, 1, 1], None, "looks continuous"),
        (["a", "b"], [1, 9], "c", "no label 'c'"),
        (["a", "b"], [1, 9], ["a", "b"], "but not all"),
        (["a", "b"], [1, 9], [], "Name some labels"),
    ],
)
def test_a_target_that_cannot_be_learned_is_refused(labels, counts, named, message):
    with pytest.raises(rb.RareBoostError, match=message):
        choose_target("y", labels, counts, named)


def test_two_labels_come_back_as_given_and_a_third_is_an_error():
    target = Target("y", (1,), (0,))
    assert target.outcomes == (0, 1)
    assert target.is_rare(["0", "1.0", "1"]).tolist() == [False, True, True]
    with pytest.raises(rb.RareBoostError, match="label 2 is not one"):
        target.is_rare([0, 2])


def test_among_more_labels_any_other_is_common():
    target = Target("y", ("a", "b"), ("c",))
    assert target.outcomes == (False, True)
    assert target.is_rare(["c", "B", "new", "a"]).tolist() == [False, True, False, True]


@pytest.mark.parametrize(("counts", "taken"), [([100, 100], "legit"), ([90, 110], "fraud")])
def test_near_balance_the_label_taken_as_rare_is_named(counts, taken):
    with pytest.warns(rb.RareBoostWarning, match=f"'{taken}' was taken as the rare one.*pos_label"):
        assert choose_target("y", ["fraud", "legit"], counts, None).rare == (taken,)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("counts", "named"), [([100, 100], "fraud"), ([70, 130], None)])
def test_a_named_or_clearly_rarer_label_is_taken_quietly(counts, named):
    assert choose_target("y", ["fraud", "legit"], counts, named).rare == ("fraud",)
