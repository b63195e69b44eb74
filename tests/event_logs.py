"""Small random logs, models that test every kind of history feature, and a naive loop."""

import math
import warnings
from fractions import Fraction

import numpy as np
import polars as pl

import rareboost as rb

START = np.datetime64("1969-12-25T00:00:00", "us")  # the log crosses into 1970
HOUR = 3600


def random_log(seed, n=300, dated=True, missing=0.05):
    """Unsorted, with equal times, copied rows, and missing entities, amounts and labels."""
    rng = np.random.default_rng(seed)
    hours = rng.integers(0, n, n)

    def some(values):
        return pl.Series(values).scatter(np.flatnonzero(rng.random(n) < missing), None)

    frame = pl.DataFrame(
        {
            "time": START + hours.astype("timedelta64[h]") if dated else hours * HOUR - 5e5,
            "card": some(np.minimum(rng.geometric(0.3, n), 8)),
            "shop": some(rng.choice(["a", "b", "c", "d", "it's"], n)),
            "country": some(rng.choice(["DE", "FR", "IT"], n)),
            "amount": some(np.round(rng.lognormal(3, 1, n) - 5, 2)),
            "fraud": some((rng.random(n) < 0.25).astype(int)),
        }
    )
    return frame[rng.permutation(np.append(np.arange(n - n // 50), np.arange(n // 50)))]


def statistics(dated=True):
    """Each one's text, and its (function, column, entities, window in hours)."""
    found = {}
    for hours in (3, 48, None):
        window = "" if hours is None else f", {hours * HOUR}"
        window = {3: ", 3h", 48: ", 2d", None: ""}[hours] if dated else window
        for function, of, by in [
            ("count", None, ("card",)),
            ("count", None, ("card", "shop")),
            ("sum", "amount", ("shop",)),
            ("mean", "amount", ("card",)),
            ("distinct", "country", ("card",)),
            ("distinct", "card", ("shop", "country")),
            ("rare_count", None, ("card",)),
            ("rare_share", None, ("shop",)),
            ("since_last", None, ("card",)),
            ("since_rare", None, ("shop",)),
        ]:
            name = f"seconds_{function}" if dated and function.startswith("since") else function
            text = f"{name}({f'{of} ' if of else ''}by {' and '.join(by)}{window})"
            found[text] = function, of, by, hours
    return found


def full_model(dated=True, gap_hours=5):
    """A network, which reads every feature that it is given."""
    gap = f"{gap_hours}h" if dated else gap_hours * HOUR
    estimator = rb.MeasureNetClassifier(
        entities=["card", "shop"], gap=gap, derive=[*statistics(dated)], measure=None
    )
    return _fitted(estimator.set_params(n_generations=2), dated)


def rule_model(dated=True, gap_hours=5):
    """Rules that test every statistic, and a formula of one."""
    gap, derive = f"{gap_hours}h" if dated else gap_hours * HOUR, [*statistics(dated)]
    estimator = rb.RuleBoostClassifier(entities=["card", "shop"], gap=gap, measure=None)
    ratio = "amount / mean(amount by card)"
    return _fitted(estimator.set_params(derive=[*derive, ratio], max_rules=300), dated)


def _fitted(estimator, dated):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return estimator.fit(random_log(0, 600, dated), "fraud", times="time").model_


def naive(log, function, of, by, hours, gap_hours=5):
    """A statistic of every row, straight from its definition."""
    if log["time"].dtype.is_temporal():
        log = log.with_columns(pl.col("time").dt.epoch("s"))
    rows, values = log.to_dicts(), []
    gap, width = gap_hours * HOUR * ("rare" in function), (hours or math.inf) * HOUR
    for row in rows:
        past = [
            other
            for other in rows
            if all(row[name] is not None and other[name] == row[name] for name in by)
            and (age := row["time"] - other["time"]) > 0
            and (gap <= age < gap + width if gap else age <= width)
        ]
        cells = [other[of] for other in past if other[of] is not None] if of else []
        labels = [other["fraud"] for other in past if other["fraud"] is not None]
        if function in ("sum", "mean"):
            total = float(sum(Fraction(str(cell)) for cell in cells))
            values.append(total if function == "sum" else total / len(cells) if cells else None)
        elif function.startswith("since"):
            times = [o["time"] for o in past if function == "since_last" or o["fraud"] == 1]
            values.append(row["time"] - max(times) if times else None)
        elif function == "rare_share":
            values.append(sum(labels) / len(labels) if labels else None)
        else:
            counts = {"count": len(past), "distinct": len(set(cells)), "rare_count": sum(labels)}
            values.append(counts[function])
    return values
