"""Formulas and risk groups on real engines, against answers worked by hand and against Python."""

import datetime as dt
import math

import numpy as np
import polars as pl
import pytest
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from random_models import Maker, model_of

import rareboost as rb
from rareboost.features.feature import SECONDS, Feature, formula
from rareboost.features.feature_set import FeatureSet, FeatureTable
from rareboost.features.parsing import parse_formulas
from rareboost.model.conditions import Among, Presence, Range, just_below
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule, Stage
from rareboost.sql import conditions
from rareboost.sql import verify as verification
from rareboost.sql.dialects import DIALECTS
from rareboost.sql.edge_cases import edge_rows
from rareboost.sql.engines import TABLE, engine
from rareboost.table.schema import Column, RiskGroup, Schema
from rareboost.table.table import as_table

NUMBERS = [Column(name, "numeric") for name in "ab"]
LABELS = [Column(name, "categorical") for name in "ab"]
GROUP = Feature("a", "risk_group")
INF = math.inf


def parsed(text, columns):
    return parse_formulas([text], FeatureSet(Schema(tuple(columns))))[0]


def voting(columns, *rules, typical=None):
    """Each rule is a stage, and votes its own power of two."""
    stages = (Stage((Rule(i, tuple(tests), 2.0 ** (i % 20)),)) for i, tests in enumerate(rules))
    model = model_of(columns, RuleSet(0.0, tuple(stages)))
    recorded = {f"typical {name}": value for name, value in (typical or {}).items()}
    return replace(model, training=replace(model.training, settings=recorded))


def exactly(feature, value):
    if value is None:
        return Presence(feature, True)
    if isinstance(value, bool):
        return Among(feature, (str(value).lower(),))
    return Range(feature, just_below(float(value)), float(value))


def grouped(*lists, **column):
    groups = tuple(RiskGroup(float(n), labels) for n, labels in enumerate(lists, 1))
    return Column("a", "categorical", risk_groups=groups, **column)


def agree(model, rows, place, reasons=0):
    theirs, made_up = verification.verify(model, [rows], place[0], reasons, place[1])
    assert (theirs.rows, theirs.differing) == (rows.height, 0), theirs.example
    assert not made_up.differing, made_up.example


@pytest.fixture
def check(place):
    """Check that each row of (a, b, answer) gives exactly its answer."""
    with engine(*place) as run:

        def check(feature, columns, *rows, typical=None, more=()):
            feature = parsed(feature, columns) if isinstance(feature, str) else feature
            a, b, expected = zip(*rows, strict=True)
            answers = list(dict.fromkeys(expected))
            rules = [[exactly(feature, answer)] for answer in answers]
            model = voting(columns, *rules, *more, typical=typical)
            query = f"SELECT margin FROM ({model.to_sql(TABLE, place[0])}) AS q ORDER BY i"
            found = run(pl.DataFrame({"a": a, "b": b}).with_row_index("i"), query)
            margins = [margin % 2 ** len(answers) for (margin,) in found]
            assert margins == [2 ** answers.index(answer) for answer in expected]

        yield check


def test_integer_columns_are_computed_as_floats(check):
    check("a / b", NUMBERS, (7, 2, 3.5), (1, 3, 1 / 3), (5, 0, None), (0, 0, None), (1, None, None))
    check("a * b", NUMBERS, (2**62, 2**62, 2.0**124), (2**53 + 1, 1, 2.0**53), (-3, 4, -12))
    check("a / 2 - b ^ 2", NUMBERS, (7, 3, -5.5))
    check("a / b", NUMBERS, (None, None, 3.5), (1, None, 0.5), typical={"a": 7.0, "b": 2.0})


def test_extreme_sizes_are_bounded_and_raise_no_error(check):
    huge, tiny = 1e150, 1e-150
    check(
        "a * b", NUMBERS, (INF, -1e300, -huge * huge), (tiny, tiny, tiny * tiny), (1e-151, INF, 0)
    )
    check("a / b", NUMBERS, (1.0, 5e-324, None), (INF, INF, 1), (tiny, INF, tiny / huge))
    check("a * a * b", NUMBERS, (1e100, 2.0, 2 * huge), (1e-100, 2.0, 0), (math.nan, 1.0, None))


def test_min_and_max_are_missing_if_either_side_is(check):
    check("min(a, b)", NUMBERS, (1, 2, 1), (3, 2, 2), (None, 2, None), (1, None, None))
    check("max(abs(a), b)", NUMBERS, (-3, 2, 3), (1, 2, 2), (None, 2, None), (1, None, None))


def test_the_longest_formula_runs(check):
    check(" + ".join(["a / b"] + ["a"] * 39), NUMBERS, (1, 2, 39.5), (1, 0, None))


def test_the_time_between_dates_counts_whole_seconds(check):
    dates = [Column("a", "date", missing_codes=("1900-01-01",)), Column("b", "date")]
    start, at = dt.datetime(1970, 1, 1), dt.datetime
    check(
        "seconds(a - b)",
        dates,
        (at(1969, 12, 31, 23, 59, 59, 500_000), start, -1),
        (at(1970, 1, 1, 0, 0, 0, 999_999), start, 0),
        (at(9000, 1, 1, 0, 0, 1, 999_999), at(9000, 1, 1), 1),
        (at(2100, 1, 1), start, 4_102_444_800),
        (at(1900, 1, 1), start, None),
        (start, None, None),
    )
    texts = [("2024-04-01T12:00:00.9", "2024-03-30", 2.5), ("NA", "2024-03-30", None)]
    check("days(a - b)", dates, *texts)
    check("days(a - b)", dates, (dt.date(2024, 10, 7), dt.date(2024, 10, 5), 2))
    check("hour(a) / hour(b)", dates, ("2024-01-01 07:00", "2024-01-01 02:00", 3.5))


def test_the_time_between_zones_is_that_between_instants(check):
    dates = [Column("a", "date", time_zone="Europe/Berlin"), Column("b", "date", time_zone="UTC")]
    noon = dt.datetime(2024, 3, 30, 12, tzinfo=dt.UTC)
    check("hours(a - b)", dates, (noon + dt.timedelta(1), noon, 24))
    check("hours(a - b)", dates, ("2024-03-31T12:00:00+02:00", "2024-03-30T12:00:00+01:00", 23))


@pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
def test_a_time_that_lost_its_zone_is_read_on_the_training_clock(place, zone):
    dates = [Column("a", "date", time_zone=zone), Column("b", "date", time_zone="UTC")]
    days = [(3, 10), (3, 31), (10, 27), (11, 3)]  # on which one of the clocks changes
    times = [dt.datetime(2024, *day, hour, 30) for day in days for hour in range(8)]
    gap = parsed("hours(a - b)", dates)
    model = voting(dates, *([exactly(gap, hours)] for hours in (-2, -1, 4, 5, None)))
    typed = pl.DataFrame({"a": [*times, None]}).with_columns(b=pl.col("a"))
    assert len(set(model.margin(typed))) == 3
    for rows in (typed, typed.cast(pl.String)):
        if place[0] == "sqlite":
            with pytest.raises(rb.RareBoostError, match="a needs an offset from UTC"):
                agree(model, rows, place)
        else:
            agree(model, rows, place)


def test_labels_are_equal_as_in_python(check):
    rows = [(" De", "dE ", False), ("DE", "FR", True), ("É", "é", True), ("É", "É", False)]
    rows += [("k", "\u212a", True), ("a", "a\t", True), ("", "", None), ("x", "NA", None)]
    check("a != b", LABELS, *rows, more=[[Among(Feature("a"), ("de",))]])
    exact = [replace(column, case_sensitive=True) for column in LABELS]
    check("same = a = b", exact, ("a", "A", False), ("A", " A", True))
    check("same = a = b", [exact[0], LABELS[1]], ("A", "a", True), ("É", "é", False))
    check("a != b", NUMBERS, (1, 1.0, False), (0, 1e-200, True), (None, 2.0, None))
    flags = [replace(column, stored_as="boolean") for column in LABELS]
    check("a != b", flags, (True, "yes", False), (False, "1", True), (None, "no", None))


def test_labels_are_equal_in_columns_that_were_typed(check):
    check("a != b", LABELS, (7, 7.0, False), (70, 7.0, True), (7, 7.5, True))
    known = [[Among(Feature("b"), ("007", "Yes", "No"))]]
    check("a != b", LABELS, (7, "007", False), (8, "8", False), (8, "007", True), more=known)
    check("a != b", LABELS, (True, "yes", False), (False, "Maybe", True), more=known)


def test_risk_groups(check):
    shops = [grouped(("Safe", "NA"), None, (), ("o'Neil", "É"))]
    rows = [(" SAFE", 1), ("NA", 1), ("new", 2), ("é", 2), ("O'neil", 4), ("É", 4), ("", None)]
    check(GROUP, shops, *((label, 0, n) for label, n in rows))
    check("risk_group(a) / b", [*shops, NUMBERS[1]], ("Safe", 2, 0.5), (None, 2, None))
    codes = [grouped(("007", "12"), None, ("x", "01234567890123456789"))]
    check(GROUP, codes, (7, 0, 1), (12, 0, 1), (8, 0, 2), (1234567890123456789, 0, 3))
    check(GROUP, codes, (12.0, 0, 1), (12.5, 0, 2), (None, 0, None))
    check(GROUP, codes, ("007", 0, 1), ("7", 0, 2), ("X", 0, 3))
    check(GROUP, [grouped(("7",), None, stored_as="number")], (7, 0, 1), (8, 0, 2), (None, 0, None))


def test_a_number_that_labels_of_two_groups_became_stops_the_query(check):
    check(GROUP, [grouped(("038", "38"), None)], (38, 0, 1))
    with pytest.raises(Exception, match="a must be loaded as text"):
        check(GROUP, [grouped(("038",), None, ("38",))], (38, 0, 1))


def test_twenty_thousand_labels(place):
    labels = tuple(f"{i:06}" for i in range(20_000))
    column = grouped(labels[:15_000], None, labels[15_000:])
    query = voting([column], [Range(GROUP, 1.0)], [Range(GROUP, 2.0)]).to_sql(TABLE, place[0])
    query = f"SELECT margin, COUNT(*) FROM ({query}) AS q GROUP BY margin ORDER BY margin"
    numbers = pl.DataFrame({"a": range(0, 30_000, 10)})
    with engine(*place) as run:
        for rows in (numbers, numbers.select(pl.col("a").cast(pl.String).str.zfill(6))):
            assert run(rows, query) == [(0, 1500), (1, 1000), (3, 500)]


def test_a_query_that_risk_groups_made_too_long_says_so():
    column = grouped(tuple(f"{'shop' * 100} {i}" for i in range(700)), None)
    with pytest.warns(rb.RareBoostWarning, match="256,000 in a view.*risk groups of 'a'"):
        voting([column], [Range(GROUP, 1.0)]).to_sql("p", "bigquery")


class FormulaMaker(Maker):
    """Its rules test random formulas, each cut exactly at a value that it has in `self.table`."""

    def __init__(self, seed, zones=True):
        super().__init__(seed, zones)
        self.table, self.definitions = self.rows(60), FeatureSet(self.schema)
        self.numbers = [f for f in self.features if not self.definitions[f].categorical]
        self.features = [self.arithmetic(3) for _ in range(5)] + [self.elapsed(), self.equality()]

    def pair(self, *groups):
        return map(Feature, self.rng.sample(self.rng.choice(groups), 2))

    def elapsed(self):
        zoned = [column.name for column in self.schema.columns if column.time_zone]
        dates = self.pair(["time", "day", "iso"], zoned * 2)
        return formula(self.rng.choice([*SECONDS]), *dates)

    def equality(self):
        kinds = ["t", "rb_t", "größe", "grade"], ["abroad", "flag"], ["code", "zip"]
        return formula(self.rng.choice(["=", "!="]), *self.pair(*kinds, ["amount", "spelt"]))

    def arithmetic(self, depth):
        rng, operator = self.rng, self.rng.choice([*"+-*/", "abs", "min", "max"])
        operands = [self.number(depth - 1)]
        if operator != "abs":
            operands.append(rng.choice([self.number(depth - 1)] * 3 + [rng.gauss(0, 9)]))
        return formula(operator, *rng.sample(operands, len(operands)))

    def number(self, depth):
        if depth and self.rng.random() < 0.5:
            return self.arithmetic(depth)
        return self.rng.choice([*self.numbers, self.elapsed()])

    def condition(self, feature):
        rng = self.rng
        if self.definitions[feature].categorical:
            return Among(feature, self.labels(feature), rng.random() < 0.5, rng.random() < 0.5)
        values = FeatureTable(self.definitions, as_table(self.table))[feature]
        test = exactly(feature, rng.choice([None, *values[~np.isnan(values)].tolist()]))
        return replace(test, missing=rng.random() < 0.3)

    def labels(self, feature):
        return (self.rng.choice(["false", "true"]),)

    def conditions(self):
        return super().conditions()[:2]


def test_random_formulas_agree_to_the_last_bit(place):
    @settings(max_examples=4)
    @given(st.integers(0, 1 << 30))
    def check(seed):
        make = FormulaMaker(seed, zones=place[0] != "sqlite")
        agree(make.model(make.rules(20, longest=1)), make.table, place)

    check()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses(dialect):
    columns = [grouped(("007", "x"), None), LABELS[1], *(Column(n, "date") for n in "cd")]
    number = parsed("max(days(c - d) / risk_group(a), abs(hour(c) - 2))", columns)
    model = voting(columns, [Range(number, 1.0), exactly(parsed("a != b", columns), True)])
    (query,) = sqlglot.parse(model.to_sql("p", dialect, reasons=1), dialect)
    read = {c.name.lower() for c in query.find_all(sqlglot.exp.Column) if c.table == "t"}
    assert set("abcd") <= read


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_time_between_zones_parses_in_every_dialect(dialect):
    dates = [Column(name, "date", time_zone="Europe/Berlin") for name in "ab"]
    query = voting(dates, [Range(parsed("days(a - b)", dates), 1.0)]).to_sql("p", dialect)
    assert isinstance(sqlglot.parse_one(query, dialect), sqlglot.exp.Select)


def test_a_formula_can_be_recognised_and_its_columns_are_read_once():
    columns = [Column(name, "numeric") for name in ("balance", "limit")]
    ratio, power = (parsed(text, columns) for text in ("balance / limit", "room = limit - balance"))
    rule = [Range(ratio, 0.9), Range(power, None, 50.0), Range(Feature("limit"), 5.0)]
    query = voting(columns, rule).to_sql("p", "postgres")
    assert "rb_safe_balance / NULLIF(rb_safe_limit, 0) AS rb_balance_over_limit" in query
    assert "rb_balance_over_limit > 0.9 AND rb_room <= 50 AND rb_limit > 5" in query
    assert (
        query.count('CAST(t."limit" AS DOUBLE PRECISION)') == query.count("AS rb_safe_limit") == 1
    )


@pytest.fixture(scope="module")
def accounts():
    rng, n = np.random.default_rng(0), 1500
    balance, limit = rng.lognormal(6, 1, (2, n))
    opened = np.datetime64("2024-01-01", "us") + rng.integers(0, 10**7, n) * 10**6
    age, (billed_in, sent_to) = rng.exponential(30, n), rng.choice(["DE", "FR", "007"], (2, n))
    return pl.DataFrame(
        {
            "balance": balance,
            "limit": limit.astype(int),
            "opened": opened,
            "ordered": opened + (age * 86_400e6).astype(int),
            "billed_in": billed_in,
            "sent_to": sent_to,
            "bad": (balance > 9 * limit) | ((age < 3) & (billed_in != sent_to)),
        }
    )


@pytest.fixture(scope="module", params=["found", "long", "network"])
def fitted(request, accounts):
    derive = ["use = balance / limit", "days(ordered - opened)", "billed_in != sent_to"]
    estimator = {
        "found": lambda: rb.RuleBoostClassifier(max_rules=5, measure=None),
        "long": lambda: rb.RuleBoostClassifier(max_rules=5, measure=None, derive=derive),
        "network": lambda: rb.MeasureNetClassifier(measure=None, derive=derive),
    }[request.param]()
    return request.param, estimator.set_params(random_state=0, n_jobs=1).fit(accounts, "bad").model_


def test_fitted_models(fitted, accounts, place, monkeypatch):
    kind, model = fitted
    assert any(feature.operator for feature in model.features)
    if kind == "long":
        monkeypatch.setattr(conditions, "MAX_READABLE", 0)
    rows = accounts[:200].with_columns(pl.when(pl.col("limit") % 9 > 0).then("limit"))
    agree(model, rows, place, reasons=2)


MIXED = [
    grouped(("x",), None, ("y",)),
    LABELS[1],
    *(Column(name, "numeric") for name in "pq"),
    *(Column(name, "date") for name in "st"),
]


@pytest.mark.parametrize(
    ("text", "cut"),
    [
        ("p / q", 0.1),
        ("3 / q", 2.0),
        ("p - q", 0.0),
        ("abs(p - q) * 4", 0.3),
        ("min(p, q)", -2.5),
        ("p ^ 2", 9.0),
        ("hour(t) - q", 1.5),
        ("days(t - s)", 1.5),
        ("p * risk_group(a)", 7.0),
    ],
)
def test_made_up_rows_lie_on_and_beside_a_formulas_cut(text, cut):
    feature = parsed(text, MIXED)
    model = voting(MIXED, [Range(feature, cut)])
    values = FeatureTable(model.feature_set, as_table(edge_rows(model)))[feature]
    assert set(np.sign(values[np.abs(values - cut) < 1e-4] - cut)) == {-1, 0, 1}
    assert np.isnan(values[1:]).any()


def test_made_up_rows_fire_a_rule_whose_conditions_share_columns():
    tests = [Range(Feature("p"), 50.0), Range(parsed("p / q", MIXED), 4.0), Range(GROUP, 2.0)]
    tests += [Range(Feature("t", "hour"), 20.0), Range(parsed("days(t - s)", MIXED), 2.0, 3.0)]
    model = voting(MIXED, [*tests, exactly(parsed("a != b", MIXED), False)])
    rows = edge_rows(model)
    assert model.alert(rows)[1]
    assert {0.0, INF, 1e-200, None} <= set(rows["q"])
    assert {"x", "y", " y ", "Y", "a label never seen", None} <= set(rows["a"])


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("NULLIF(rb_safe_q, 0)", "rb_safe_q"), ("1e-150", "0"), ("TRANSLATE", "COALESCE")],
)
def test_made_up_rows_catch_a_lost_guard(right, wrong, monkeypatch):
    model = voting(
        MIXED, [Range(parsed("p / q", MIXED), 4.0)], [exactly(parsed("a != b", MIXED), True)]
    )
    to_sql = verification.to_sql
    monkeypatch.setattr(verification, "to_sql", lambda *args: to_sql(*args).replace(right, wrong))
    assert verification.verify(model, [], "duckdb")[1].differing
