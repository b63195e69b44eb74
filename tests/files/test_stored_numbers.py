"""Numbers that JSON or a workbook stores as numbers have no notation."""

import json

import pytest

from rareboost.files.raw_table import ReadOptions
from rareboost.files.read import open_table
from rareboost.files.table_file import KEPT
from rareboost.table.schema import Column, Schema

pytestmark = pytest.mark.filterwarnings("ignore::rareboost.errors.RareBoostWarning")
PRICE = ["1,50", "2,75", "3,25"]


@pytest.fixture(params=["jsonl", "xlsx"])
def saved(request, workbook):
    def lines(**columns):
        rows = zip(*columns.values(), strict=True)
        return "\n".join(json.dumps(dict(zip(columns, row, strict=True))) for row in rows)

    def sheet(**columns):
        listed = ([name, *cells] for name, cells in columns.items())
        rows = enumerate(zip(*listed, strict=True), 1)
        return workbook(one={f"{'AB'[j]}{i}": c for i, row in rows for j, c in enumerate(row)})

    return lines if request.param == "jsonl" else sheet


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([1.234, 2.345, 7], [1.234, 2.345, 7]),
        ([1.234, "NA", "None"], [1.234, None, None]),
        ([1.234, "#DIV/0!", "unknown"], [1.234, None, None]),
        ([1.234, "1,50", -2.5e-7], [1.234, 1.5, -2.5e-7]),
        ([1.234, "1.234", "1.234,5"], [1.234, 1234, 1234.5]),
        (["1.234", "2.345", 7], [1234, 2345, 7]),
        ([1.234, "low", "high"], ["1.234", "low", "high"]),
        ([1.5, "007", 2], ["1.5", "007", "2"]),
    ],
)
def test_only_text_is_read_by_a_decimal_comma(read, saved, cells, values):
    found = read(saved(price=PRICE, rate=cells), missing_values=["unknown"])
    assert found == {"price": [1.5, 2.75, 3.25], "rate": values}


def test_neither_an_option_nor_the_training_file_changes_a_stored_number(read, saved):
    content, rates = saved(rate=[1.234, 2.5]), {"rate": [1.234, 2.5]}
    schema = Schema((Column("rate", "numeric", notation="decimal comma"),))
    assert read(content, decimal=",") == read(content, schema=schema) == rates
    assert read(content, kinds={"rate": "categorical"}) == {"rate": ["1.234", "2.5"]}


def test_a_kept_column_is_copied_as_written_and_scored_as_stored(write, saved):
    path = write(saved(price=PRICE, rate=[1.234, "2,5", 3]))
    [batch] = open_table(path, ReadOptions(), keep=["rate"]).batches()
    assert batch["rate"].to_list() == [1.234, 2.5, 3]
    assert batch[KEPT + "rate"].to_list() == ["1.234", "2,5", "3"]
