"""The formulas that a person would accept between two columns. No label is looked at here."""

import re
from itertools import combinations
from typing import NamedTuple, cast

import numpy as np

from rareboost.features.feature import Feature, Operator, formula
from rareboost.features.feature_set import FeatureTable
from rareboost.features.formulas import Instant
from rareboost.table.schema import Column
from rareboost.table.values import Bools, Categories, Floats, Ints

OPERATORS: tuple[Operator, ...] = ("-", "+", "*", "/", "!=")
MINUS, PLUS, TIMES, OVER, DIFFERS = range(5)
_SAMPLE = 2000  # rows by which columns are judged
_MIN_DISTINCT = 6  # fewer numbers are mostly flags, ratings and codes
_LIKE_SCALE = 4.0
_MAX_COMPARED = 24  # columns of labels, and of dates
_CODE_WORDS = {"code", "id", "key", "zip", "zipcode", "postcode", "postal", "mcc", "sic", "naics"}
_CODE_WORDS |= {"sku", "type", "category", "class", "status", "region", "country", "phone", "port"}
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_UNIT = re.compile(r"[\[(]([^\])]+)[\])]\s*$")


class Pairs(NamedTuple):
    """Formulas as arrays: the position of each one's operator, and of its two columns."""

    operator: Ints
    left: Ints
    right: Ints


class Candidates:
    """Its `columns` are quantities first, and then dates and codes, which are only compared."""

    def __init__(self, features: FeatureTable, usable: set[Feature]) -> None:
        self.features, n = features, features.n_rows
        rows = np.sort(np.random.default_rng(0).choice(n, min(n, _SAMPLE), replace=False))
        quantities: dict[Column, Floats] = {}
        dates, codes = list[Column](), list[Column]()
        for column in features.definitions.schema.usable:
            feature = Feature(column.name)
            if column.kind == "date":
                dates.append(column)
            elif feature in usable and column.kind == "categorical":
                codes.append(column)
            elif feature in usable:
                x = cast(Floats, features[feature])[rows]
                x = np.sort(x[np.isfinite(x)])
                distinct = x[np.append(True, x[1:] > x[:-1])[: len(x)]]
                if are_codes(column.name, distinct, len(x)):
                    codes.append(column)
                elif len(distinct) >= _MIN_DISTINCT:
                    quantities[column] = x
        self.n_quantities, dates = len(quantities), dates[:_MAX_COMPARED]
        self.scales = _Scales(quantities)
        self.columns = [*quantities, *dates]
        self._label_numbers: dict[str, int] = {}
        self._lookups: dict[str, Floats] = {}
        self._units: dict[tuple[int, int], Operator] = {}
        compared = [*self._elapsed(rows), *self._mismatches(codes, rows)]
        self.compared = Pairs(*np.array(compared, np.int64).reshape(-1, 3).T)

    def __bool__(self) -> bool:
        return self.n_quantities > 1 or len(self.compared.left) > 0

    def values(self, column: Column, rows: Ints) -> Floats:
        """Dates are in seconds, and equal labels have equal numbers."""
        if column.kind == "date":
            return Instant(column).values(self.features.table.take(rows))
        values = self.features[Feature(column.name)][rows]
        if not isinstance(values, Categories):
            return values
        if column.name not in self._lookups:
            known = self._label_numbers
            numbers = [known.setdefault(label.lower(), len(known)) for label in values.labels]
            self._lookups[column.name] = np.array(numbers, np.float64)
        return values.lookup(self._lookups[column.name], np.nan)

    def feature(self, operator: int, left: int, right: int) -> Feature:
        sign = self._units.get((left, right), OPERATORS[operator])
        return formula(sign, Feature(self.columns[left].name), Feature(self.columns[right].name))

    def _elapsed(self, rows: Ints) -> list[tuple[int, int, int]]:
        """The later date comes first."""
        found, first = [], self.n_quantities
        seconds = {k: self.values(c, rows) for k, c in enumerate(self.columns[first:], first)}
        for a, b in combinations(seconds, 2):
            gap = seconds[a] - seconds[b]
            gap = gap[np.abs(gap) > 0]
            if len(gap) and bool(self.columns[a].time_zone) == bool(self.columns[b].time_zone):
                pair, usual = (a, b) if np.median(gap) > 0 else (b, a), np.median(np.abs(gap))
                short: Operator = "hours" if usual >= 7200 else "minutes"
                self._units[pair] = "days" if usual >= 86_400 else short
                found.append((MINUS, *pair))
        return found

    def _mismatches(self, codes: list[Column], rows: Ints) -> list[tuple[int, int, int]]:
        values = {column: self.values(column, rows) for column in codes}
        seen = {column: set(x[~np.isnan(x)].tolist()) for column, x in values.items()}
        # Many columns hold yes and no, so those with more labels come first.
        codes = sorted(codes, key=lambda column: len(seen[column]) < 3)[: 4 * _MAX_COMPARED]
        found = []
        for a, b in combinations(codes, 2):
            alike = (a.kind, a.stored_as) == (b.kind, b.stored_as)
            if alike and _share_labels(values[a], values[b], seen[a], seen[b]):
                self.columns += [column for column in (a, b) if column not in self.columns]
                found.append((DIFFERS, self.columns.index(a), self.columns.index(b)))
        return found[: _MAX_COMPARED**2 // 2]

    def between(self, a: Ints, b: Ints) -> Pairs:
        """The formulas between these pairs of quantities, and all those of dates and codes."""
        scales = self.scales
        alike = scales.alike(a, b)
        # A ratio or product with a nearly constant column is only the other column in disguise,
        # and one of two such columns that are alike is only their difference.
        scaled = (scales.steady[a] == scales.steady[b]) & ~(alike & scales.steady[a])
        larger, divisor = scales.median[a] >= scales.median[b], scales.as_divisor
        below = np.where(divisor[a] > divisor[b], a, b)
        parts = [
            (alike, MINUS, np.where(larger, a, b), np.where(larger, b, a)),
            (alike, PLUS, a, b),
            (scaled, TIMES, a, b),
            (scaled, OVER, a + b - below, below),
        ]
        pairs = [
            (np.full(kept.sum(), op), left[kept], right[kept]) for kept, op, left, right in parts
        ]
        return Pairs(*map(np.concatenate, zip(self.compared, *pairs, strict=True)))


class _Scales:
    def __init__(self, quantities: dict[Column, Floats]) -> None:
        levels = np.array([0.05, 0.5, 0.95])
        summary = [_summary(x, levels) for x in quantities.values()]
        low, self.median, high, positive = np.array(summary).reshape(-1, 4).T.clip(-1e150, 1e150)
        self.size, self.spread = np.maximum(-low, high), high - low
        self.steady = self.spread < 0.1 * self.size
        units = [(_UNIT.findall(column.name) or [""])[0] for column in quantities]
        self.unit = np.unique(["", *units], return_inverse=True)[1][1:]
        # The better divisor is positive more often, and then is the larger.
        self.as_divisor = np.lexsort((self.median, np.round(positive * 20))).argsort()

    def alike(self, a: Ints, b: Ints) -> Bools:
        def close(x: Floats, factor: float) -> Bools:
            return (x[a] <= factor * x[b]) & (x[b] <= factor * x[a])

        same_unit = (self.unit[a] == self.unit[b]) | (self.unit[a] * self.unit[b] == 0)
        like_scale = close(self.size, _LIKE_SCALE) & close(self.spread, 2 * _LIKE_SCALE)
        return np.asarray(same_unit & like_scale)


def _summary(ordered: Floats, levels: Floats) -> list[float]:
    """Quantiles, of the values other than 0 if that is nearly all, and the positive share."""
    sized = ordered if np.count_nonzero(ordered) > len(ordered) / 4 else ordered[ordered != 0]
    return [*sized[(levels * len(sized)).astype(int)], float(np.mean(ordered > 0))]


def are_codes(name: str, distinct: Floats, count: int) -> bool:
    """Whole numbers that are named as codes, or that recur, have one length and leave gaps."""
    if len(distinct) < 2 or (distinct % 1).any() or np.abs(distinct).max() > 2**53:
        return False
    words = _WORDS.findall(name)
    if words and words[-1].lower() in _CODE_WORDS:
        return True
    low, high = int(distinct[0]), int(distinct[-1])
    if low < 100 or len(str(low)) != len(str(high)) or count < 10 * len(distinct):
        return False
    return bool(np.median(np.diff(distinct)) > 4 and np.mean(distinct % 5 == 0) < 0.6)


def _share_labels(a: Floats, b: Floats, in_a: set[float], in_b: set[float]) -> bool:
    """Whether they have most labels in common or, with few or very many, mostly agree."""
    shared = in_a & in_b
    if len(shared) >= max(3, min(len(in_a), len(in_b)) / 2):
        return True
    if len(shared) < 2:
        return False
    by_chance = 0.0 if len(shared) > 2 else sum(np.mean(a == x) * np.mean(b == x) for x in shared)
    return bool(np.mean(a == b) > (1 + by_chance) / 2)
