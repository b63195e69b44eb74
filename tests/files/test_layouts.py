"""What surrounds a table in a text file or a sheet: headers, footers and web pages."""

import csv
import io
import json

import pytest

import rareboost as rb
from rareboost.table.schema import Column, Schema

pytestmark = pytest.mark.filterwarnings("error::rareboost.errors.RareBoostWarning")


def shops(rows):
    return "shop,kind,n\n" + "".join(f"s{i % 3},k{i % 2},2\n" for i in range(rows))


@pytest.fixture(params=["csv", "xlsx"])
def saved(request, workbook):
    """Comma-separated text as it is, or as a sheet."""

    def sheet(text):
        rows = enumerate(csv.reader(io.StringIO(text)), 1)
        cells = {f"{'ABCD'[j]}{i}": cell for i, row in rows for j, cell in enumerate(row) if cell}
        return workbook(one={at: int(c) if c.isdecimal() else c for at, c in cells.items()})

    return str if request.param == "csv" else sheet


@pytest.mark.parametrize("rows", [6, 500])
@pytest.mark.parametrize(
    "footer",
    [
        "Total,,123\n",
        ",Total,123\n",
        "Total sales,-,123\n",
        "Total,all kinds,{sum}\n",
        "Total,,{sum}\nAverage,,2\nMax,,2\n\nSource: the ledger\n",
        "\n\nTotal amount in policy 1: 123456\nTotal amount in policy 2: 0\n",
        ",,\nExported by A. Clerk,,\n,,\n",
        "(6 rows)\n",
    ],
)
def test_a_footer_is_skipped_with_one_warning(read, saved, rows, footer):
    with pytest.warns(rb.RareBoostWarning, match="taken for (totals|notes), and skipped") as said:
        assert read(saved(shops(rows) + footer.format(sum=2 * rows)))["n"] == [2] * rows
    assert len(said) == 1


@pytest.mark.parametrize(
    "text",
    [shops(0) + "Total,,18\n" + shops(500)[12:], shops(3) + "East total,,6\ns1,k1,2\n"],
    ids=["first", "within"],
)
def test_totals_among_the_rows_are_pointed_out(read, saved, text):
    with pytest.warns(rb.RareBoostWarning, match="a row among the data .* looks like totals"):
        read(saved(text))


def test_the_last_of_several_totals_is_skipped_and_the_rest_are_pointed_out(read, saved):
    with pytest.warns(rb.RareBoostWarning) as said:
        found = read(saved(shops(3) + "Total,,6\ns1,k1,4\nTotal,,4\n"))
    assert found["n"] == [2, 2, 2, 6, 4]
    assert ["skipped" in str(w.message) for w in said] == [True, False]


@pytest.mark.parametrize(
    "last",
    [
        "Total Wine,k1,3\n",
        "Max,k1,\n",
        "Ann Lee,,\n",
        "Total loss,,2\ns1,k1,2\nTotal loss,,2\n",
        's1,"a note\n\nTotal: 5",2\n',
    ],
)
def test_last_rows_that_are_data_are_kept_quietly(read, saved, last):
    assert len(read(saved(shops(6) + last))["n"]) == 6 + len(list(csv.reader(io.StringIO(last))))


@pytest.mark.parametrize("last", ["New Yo", "\n12", "s1,k1"])
def test_a_truncated_last_row_is_no_footer(read, last):
    with pytest.raises(rb.RareBoostError, match="the row has"):
        read(shops(6) + last)


TWO_HEADERS = "X1,X2,X3\nage,sex,limit\n" + "30,f,100\n41,m,200\n" * 3
NAMED = {"age": [30, 41] * 3, "sex": ["f", "m"] * 3, "limit": [100, 200] * 3}


def test_a_second_header_is_skipped_with_the_option_that_would_keep_it(read, saved):
    with pytest.warns(rb.RareBoostWarning, match="line 3 .*--skip-rows 2 .skip_rows=2"):
        assert read(saved("\n" + TWO_HEADERS))["X1"] == NAMED["age"]
    assert read(saved("\n" + TWO_HEADERS), skip_rows=2) == NAMED


def test_the_header_is_the_row_that_names_the_columns_of_the_model(read, saved):
    schema = Schema((Column("age", "numeric"),))
    with pytest.warns(rb.RareBoostWarning, match="starts at line 2"):
        assert read(saved(TWO_HEADERS), schema=schema) == NAMED


def test_skipped_lines_may_hold_anything_and_count_in_errors(read, write, cli):
    text = '\ufeffan "open quote;\r\n1;2;3;4\r\n' + TWO_HEADERS
    assert read(text, skip_rows=3) == read(text.encode("utf-16-le"), skip_rows=3) == NAMED
    assert json.loads(cli("inspect", write(text), "--skip-rows", "3", "--json").out)["rows"] == 6
    with pytest.raises(rb.RareBoostError, match="line 11: the row has 2 cells"):
        read(text + "1,2\n", skip_rows=3)


@pytest.mark.parametrize(
    ("content", "skip", "message"),
    [
        (TWO_HEADERS, 10**9, "nothing after line 1,000,000,000"),
        (TWO_HEADERS, -1, "skip_rows is -1"),
        ('{"a": 1}\n{"a": 2}\n', 1, "--skip-rows does not apply"),
    ],
)
def test_skipping_that_makes_no_sense_is_refused(read, content, skip, message):
    with pytest.raises(rb.RareBoostError, match=message):
        read(content, skip_rows=skip)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n<!doctype HTML>\n<p>a, b</p>\n", "web page"),
        ('\ufeff<!-- saved from x -->\n<html lang="en">\n', "web page"),
        ("<table>\n<tr><td>1</td></tr>\n".encode("utf-16"), "web page"),
        ("MIME-Version: 1.0\nContent-Type: text/html\n", "web page"),
        ('<?xml version="1.0"?>\n<html>\n', "web page"),
        ('<?xml version="1.0"?>\n<Error>\n', "XML, not a table"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 9\n", "git lfs pull"),
    ],
)
def test_a_download_that_is_no_table_is_recognised(read, content, message):
    with pytest.raises(rb.RareBoostError, match=message):
        read(content)


def test_markup_in_a_table_is_data(read):
    assert read("<title>,<body>\n1,<html>\n") == {"<title>": [1], "<body>": ["<html>"]}
