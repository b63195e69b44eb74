"""Random models and rows, full of the names and values that engines disagree about."""

import datetime as dt
import math
import random
from decimal import Decimal

import polars as pl

from rareboost.features.date_parts import WEEKDAYS
from rareboost.features.feature_set import FeatureSet
from rareboost.model.calibration import Calibration
from rareboost.model.conditions import Among, Presence, Range
from rareboost.model.curve import Curve
from rareboost.model.decisions import Band, Bands, ExpectedValue, Override, Threshold
from rareboost.model.network import Absent, Network, OneOf, Scaled, Unit
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule, Stage, between_grid, on_grid
from rareboost.model.training import TrainingInfo
from rareboost.table.schema import Column, Schema
from rareboost.table.target import Target
from rareboost.table.values import MONTHS, label_text
from rareboost.trained_model import Model

NUMBERS = [0.0, 0.1, -1.0, 250.0, 249.9, 1e-7, 5e-324, 1 / 3, -2.5e20, 1e300, 999.0]
LARGE = [2**53, 2**53 + 1, 2**53 + 2, 2**63 - 1, -(2**63), 7]
LABELS = ["R&D", "o'clock", 'say "no"', "back\\slash", "100%s ?", "a\nb", "/* --", "{x}", "rb_in_1"]
MOMENTS = [
    dt.datetime(2024, 3, 31, 0, 59, 59, 999999),  # Berlin is about to skip an hour
    dt.datetime(2024, 3, 31, 1),
    dt.datetime(2024, 10, 27, 1, 30),
    dt.datetime(2023, 12, 31, 23, 59, 59, 999999),
    dt.datetime(2024, 2, 29, 12),
    dt.datetime(1969, 7, 20, 20, 17),
    dt.datetime(1900, 1, 1),
]
# Each column with the type and the values that a table holds it in.
COLUMNS = [
    (Column("amount", "numeric"), pl.Float64, [*NUMBERS, math.nan, math.inf, -math.inf]),
    (Column('it\'s "x" & y', "numeric", missing_codes=("999", "-1", "?")), pl.Float64, NUMBERS),
    (Column("select", "numeric"), pl.Int64, LARGE),
    (Column("single", "numeric"), pl.Float32, [0.1, 249.9, 0.5, math.nan]),
    (Column("price", "numeric"), pl.Decimal(10, 2), [Decimal("0.10"), Decimal("249.90")]),
    (Column("spelt", "numeric", missing_codes=("n/a",)), pl.String, ["0.5", " 250 ", "N/A", ""]),
    (Column("t", "categorical"), pl.String, LABELS),
    (Column("rb_t", "categorical"), pl.String, ["ki", "KI ", "\u212ai", "k\u0130", "ki\xa0", " "]),
    (Column("größe", "categorical", missing_codes=("None",)), pl.String, [*"Ééßİ", "NONE", "Éa"]),
    (Column("grade", "categorical", case_sensitive=True), pl.Categorical, ["a", "A", " a", "b"]),
    (Column("abroad", "categorical", stored_as="boolean"), pl.Boolean, [False, True]),
    (Column("flag", "categorical", stored_as="boolean"), pl.Int64, [0, 1]),
    (Column("code", "categorical", stored_as="number", missing_codes=("0",)), pl.Float64, NUMBERS),
    (Column("zip", "categorical", stored_as="number"), pl.Int64, [3, 10115, -4]),
    (Column("time", "date", missing_codes=("1900-01-01",)), pl.Datetime("us"), MOMENTS),
    (Column("day", "date"), pl.Date, [moment.date() for moment in MOMENTS]),
    (
        Column("iso", "date"),
        pl.String,
        ["2024-03-31", "2024-06-01T23:59:59.9999", "2024-01-06 04:30"],
    ),
    (Column("utc", "date", time_zone="UTC"), pl.Datetime("us", "Asia/Tokyo"), MOMENTS[:-1]),
]
ZONED = [
    (Column("local", "date", time_zone="Europe/Berlin"), pl.Datetime("us", "UTC"), MOMENTS[:-1]),
    (Column("wall", "date", time_zone="America/New_York"), pl.Datetime("us"), MOMENTS),
]


def model_of(columns, scorer, decision=None, calibration=None):
    curve = Curve((1.0, -1.0), (0.0, 1.0), (0.0, 1.0), (0.0,), 1)
    return Model(
        Schema(tuple(columns)),
        Target("fraud", ("yes",), ("no",)),
        scorer,
        calibration or Calibration(),
        decision or Threshold(between_grid(0)),
        TrainingInfo("ruleboost", {}, "0", 2, 1, "", "training rows", curve, curve),
    )


class Maker:
    def __init__(self, seed, zones=True):
        self.rng = random.Random(seed)
        self.columns = COLUMNS + ZONED * zones
        self.schema = Schema(tuple(column for column, _, _ in self.columns))
        self.pools = {column.name: pool for column, _, pool in self.columns}
        self.features = list(FeatureSet(self.schema))

    def rows(self, n):
        return pl.DataFrame(
            pl.Series(column.name, self.rng.choices([*pool, None], k=n), dtype)
            for column, dtype, pool in self.columns
        )

    def labels(self, feature):
        names = {"weekday": WEEKDAYS, "month": MONTHS}.get(feature.transform)
        if feature.column == "flag":
            names = ("false", "true")
        pool = [x for x in names or map(label_text, self.pools[feature.column]) if x.strip()]
        if feature.column == "rb_t":
            pool = pool[:2]  # ASCII alone, which the other values lower to only in Unicode
        return tuple(self.rng.sample(pool, self.rng.randint(1, max(len(pool) // 2, 1))))

    def ends(self, feature):
        pool = (
            [*range(24)] if feature.transform else LARGE if feature.column == "select" else NUMBERS
        )
        return sorted(self.rng.sample(sorted({*map(float, pool)}), 2))

    def condition(self, feature):
        rng, missing = self.rng, self.rng.random() < 0.4
        if rng.random() < 0.1:
            return Presence(feature, missing)
        if FeatureSet(self.schema)[feature].categorical:
            return Among(feature, self.labels(feature), rng.random() < 0.4, missing)
        low, high = self.ends(feature)
        return Range(feature, *rng.choice([(low, None), (None, high), (low, high)]), missing)

    def conditions(self):
        return tuple(map(self.condition, self.rng.sample(self.features, self.rng.randint(1, 3))))

    def vote(self):
        return on_grid(self.rng.choice([self.rng.gauss(0, 2), 0.5]))  # some tie

    def rules(self, n_stages, longest=4):
        ids, stages = iter(range(1, 1 << 30)), []
        for _ in range(n_stages):
            size = self.rng.choice([1, self.rng.randint(1, longest)])
            rules = tuple(Rule(next(ids), self.conditions(), self.vote()) for _ in range(size))
            stages.append(Stage(rules, self.vote() if size > 1 else 0.0))
        return RuleSet(self.vote(), tuple(stages))

    def network(self):
        inputs = []
        for feature in self.rng.sample(self.features, 8):
            if FeatureSet(self.schema)[feature].categorical:
                inputs.append(OneOf(feature, self.labels(feature)))
            else:
                low, high = self.rng.choice([(0.0, 23.0), (-1.0, 249.9), (0.1, 2.0**53)])
                inputs.append(Scaled(feature, low, high, self.rng.random()))
            inputs += [Absent(feature)] * (self.rng.random() < 0.5)
        units = tuple(
            Unit(self.vote(), tuple(self.rng.gauss(0, scale) for _ in inputs), self.vote())
            for scale in (1, 3, 900)
        )
        return Network(tuple(inputs), self.vote(), units)

    def decision(self):
        rng = self.rng
        overrides = tuple(
            Override(-i, self.conditions(), rng.random() < 0.5) for i in range(rng.choice([0, 2]))
        )
        high, low = sorted((between_grid(rng.gauss(0, 2)) for _ in range(2)), reverse=True)
        bands = (Band("don't", "f1", high, (0, 0, 0, 0)), Band("review", "f2", low, (0, 0, 0, 0)))
        return rng.choice(
            [
                Threshold(low, overrides),
                Bands(bands, "approve", overrides),
                ExpectedValue(self.schema.by_name["single"], 0.04, 0.04, 30.0, overrides),
            ]
        )

    def model(self, scorer):
        calibration = Calibration(self.rng.choice([0.7, 1.0, 400.0]), self.rng.gauss(0, 1))
        return model_of(self.schema.columns, scorer, self.decision(), calibration)
