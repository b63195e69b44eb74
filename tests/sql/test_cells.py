"""Cells as engines type and store them, with the right answers worked by hand."""

import datetime as dt

import polars as pl
import pytest
from random_models import model_of

from rareboost import RareBoostError
from rareboost.features.feature import Feature
from rareboost.model.conditions import Among, Presence, Range
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule, Stage
from rareboost.sql.dialect import offset_changes
from rareboost.sql.engines import TABLE, engine
from rareboost.sql.verify import verify
from rareboost.table.schema import Column

V, HOUR = Feature("v"), Feature("v", "hour")
MISSING = 100


def voting(column, conditions, feature=V):
    """The margin is the position of the first condition that holds, from 1, or MISSING."""
    rules = [Rule(i, (c,), float(i)) for i, c in enumerate(conditions, 1)]
    rules.append(Rule(MISSING, (Presence(feature, True),), float(MISSING)))
    return model_of([column], RuleSet(0.0, (Stage(tuple(rules)),)))


def labelled(*labels):
    return voting(Column("v", "categorical"), [Among(V, (label,)) for label in labels])


def hours(zone):
    column = Column("v", "date", time_zone=zone)
    return voting(column, [Range(HOUR, None, float(h)) for h in range(1, 24)], HOUR)


@pytest.fixture
def margins(place):
    with engine(*place) as run:

        def margins(model, cells):
            query = f"SELECT margin FROM ({model.to_sql(TABLE, place[0])}) AS q ORDER BY i"
            return [m for (m,) in run(pl.DataFrame({"v": cells}).with_row_index("i"), query)]

        yield margins


def test_labels_are_found_in_a_column_that_was_typed(margins):
    for labels, cells, expected in [
        (("Yes", "No"), [True, False, None], [1, 2, MISSING]),
        (("Y",), [True, False], [1, 0]),
        (("F", "T"), [1, 0], [2, 1]),
        (("1", "0"), [True, False], [1, 2]),
        (("007", "010", "V57"), [7, 10, 8], [1, 2, 0]),
        (("3", "2.50", "1e3"), [3.0, 2.5, 1000.0, 0.25], [1, 2, 3, 0]),
        (("01234567890123456789",), [1234567890123456789, 1234567890123456788], [1, 0]),
    ]:
        assert margins(labelled(*labels), cells) == expected, labels


def test_text_is_compared_as_it_is_written(margins):
    cells = ["007", "7", "7.0", "yes", "true", "NA", "?", "", "None"]
    assert margins(labelled("007", "7", "Yes"), cells) == [1, 2, 0, 3, 0, *[MISSING] * 3, 0]
    awkward = ["${java.home}", "a\\b", "a\fb\vc\ad\be", "afbvcadbe", "100%_"]
    assert margins(labelled(*awkward), awkward) == [1, 2, 3, 4, 5]
    region = Column("v", "categorical", literal=("NA",))
    assert margins(voting(region, [Among(V, ("EU",), negated=True)]), ["NA", "EU"]) == [1, 0]


def test_a_value_that_two_labels_became_stops_the_query(margins):
    assert margins(labelled("038", "38", "5"), [5, 6]) == [3, 0]
    with pytest.raises(Exception, match="v must be loaded as text"):
        margins(labelled("038", "38"), [38])


@pytest.mark.parametrize(
    "labels", [["9:30", "10:00"], ["0x1F", "0x20"], ["2024-01-05T10:00", "2024-01-06"], ["T", "F"]]
)
def test_labels_survive_duckdbs_reader(labels, tmp_path):
    pl.DataFrame({"v": labels}).write_csv(path := tmp_path / "t.csv")
    with engine("duckdb") as run:
        assert [row[1] for row in run.on_file(path, labelled(*labels).to_sql(TABLE))] == [1, 2]


def test_labels_that_duckdb_takes_for_dates_stop_the_query(tmp_path):
    pl.DataFrame({"v": ["10.11.12", "10.11.13"]}).write_csv(path := tmp_path / "t.csv")
    with pytest.raises(RareBoostError, match="v must be loaded as text"), engine("duckdb") as run:
        list(run.on_file(path, labelled("10.11.12").to_sql(TABLE)))


def test_words_among_numbers_are_missing_or_stop_the_query(margins):
    model = voting(Column("v", "numeric"), [Range(V, None, 0.0), Range(V, 0.0)])
    assert margins(model, ["0", " 2.5e0 ", "", " ", "NA", "?", "None"]) == [1, 2, *[MISSING] * 5]
    with pytest.raises(Exception, match="12 kg"):
        margins(model, ["12 kg"])


def test_a_date_that_cannot_be_read_stops_the_query(margins):
    assert margins(hours(None), ["2024-01-31 05:00", "", "NA"]) == [5, MISSING, MISSING]
    with pytest.raises(Exception, match="31/31/2024"):
        margins(hours(None), ["31/31/2024"])


def test_the_connections_zone_moves_no_time(margins, place):
    zone, summer, winter = ("UTC", 0, 0) if place[0] == "sqlite" else ("Europe/Berlin", 2, 1)
    clock = [dt.datetime(2024, 7, 1, 10, 30), dt.datetime(2024, 1, 1, 10, 30)]
    instants = [moment.replace(tzinfo=dt.UTC) for moment in clock]
    texts = ["2024-07-01 10:30:00", "2024-07-01T10:30:00Z", "2024-01-01T07:00:00.5-03:30"]
    assert margins(hours(zone), clock) == [10, 10]
    assert margins(hours(zone), instants) == [10 + summer, 10 + winter]
    assert margins(hours(zone), texts) == [10, 10 + summer, 10 + winter]


def test_offsets_change_on_the_right_second():
    changes, spring = offset_changes("Europe/Berlin"), 1_711_846_800  # 2024-03-31 01:00 UTC
    assert changes[spring] == 7200
    assert changes[max(second for second in changes if second < spring)] == 3600
    assert list(offset_changes("UTC").values()) == [0]


@pytest.mark.parametrize(
    ("model", "kind", "values", "expected"),
    [
        (labelled("Yes", "No"), "BIT(1)", "(1), (0)", [1, 2]),
        (
            voting(Column("v", "categorical", stored_as="boolean"), [Among(V, ("true",))]),
            "BIT(1)",
            "(1), (0), (NULL)",
            [1, 0, MISSING],
        ),
        (voting(Column("v", "numeric"), [Range(V, 0.5)]), "BIT(1)", "(1), (0)", [1, 0]),
        (hours("Asia/Tokyo"), "TIMESTAMP", "('2024-01-01 03:00:00+00:00')", [12]),
        (hours("Asia/Tokyo"), "DATETIME", "('2024-01-01 03:00:00')", [3]),
    ],
)
def test_a_view_in_mysql(mysql, model, kind, values, expected):
    with engine("mysql", mysql) as run, run.connection.cursor() as cursor:
        cursor.execute("DROP TABLE IF EXISTS p")
        cursor.execute(f"CREATE TABLE p (v {kind})")
        cursor.execute(f"INSERT INTO p VALUES {values}")
        cursor.execute(f"CREATE OR REPLACE VIEW scored AS {model.to_sql('p', 'mysql')}")
        cursor.execute("SELECT margin FROM scored")
        assert [margin for (margin,) in cursor] == expected


def test_durations_count_in_seconds_or_are_refused(margins, place):
    model = voting(
        Column("v", "numeric", stored_as="duration"), [Range(V, 86_400.5), Range(V, 0.0)]
    )
    cells = [dt.timedelta(days=40), dt.timedelta(days=1), dt.timedelta(hours=-1), None]
    if place[0] in ("duckdb", "postgres"):
        assert margins(model, cells) == model.margin({"v": cells}).tolist() == [1, 2, 0, MISSING]
        assert verify(model, [], place[0], server=place[1])[1].differing == 0
    else:
        with pytest.raises(RareBoostError, match="holds durations"):
            margins(model, cells)
