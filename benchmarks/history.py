"""Average precision on the later rows of four logs, beside LightGBM with and without history.

python benchmarks/history.py [LOG ...]
"""

import sys
import warnings
from itertools import combinations
from typing import Any

import logs
import numpy as np
import pandas as pd
import suite
from lightgbm import LGBMClassifier
from sklearn.metrics import average_precision_score

import rareboost as rb

WINDOWS = {"1h": 3600, "1d": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400, "all": 10**9}
AMOUNTS = ("amount",)
SEEDS = range(3)


def raw(log: logs.Log) -> pd.DataFrame:
    """The log's own columns. Dates become their parts, and the days before the row's time."""
    X = log.rows.drop(columns="rare")
    for name in X.select_dtypes(["datetime", "datetimetz"]):
        dates = X.pop(name)
        X[f"{name}_hour"], X[f"{name}_weekday"] = dates.dt.hour, dates.dt.weekday
        if name != "time":
            X[f"{name}_days"] = (log.rows["time"] - dates).dt.total_seconds() / 86_400
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def bank(log: logs.Log) -> pd.DataFrame:
    """History features as a team would build them by hand, with none of rareboost's code."""
    rows, gap, X = log.rows, int(pd.Timedelta(log.gap).total_seconds()), {}
    seconds = (rows["time"] - rows["time"].min()).dt.total_seconds().to_numpy(np.int64)
    for by in [*combinations(log.entities, 1), *combinations(log.entities, 2)]:
        key = (rows.groupby(list(by)).ngroup().to_numpy() << 32) + seconds
        order, name = key.argsort(), "_".join(by)

        def total(x: Any, near: int, far: int, key: Any = key, order: Any = order) -> Any:
            running = np.append(0, np.broadcast_to(x, len(key))[order].cumsum())
            stop, start = (key[order].searchsorted(key - age, "right") for age in (near, far + 1))
            return running[stop] - running[start]

        X[f"{name}_count_all"] = total(1, 1, WINDOWS["all"])
        if len(by) > 1:
            continue
        since = key - key[order][key[order].searchsorted(key) - 1]
        X[f"{name}_since"] = np.where(X[f"{name}_count_all"] > 0, since, np.nan)
        for window, width in WINDOWS.items():
            X[f"{name}_count_{window}"] = count = total(1, 1, width)
            X[f"{name}_rare_{window}"] = rare = total(rows["rare"], gap, gap + width)
            X[f"{name}_share_{window}"] = rare / total(1, gap, gap + width)
            for amount in rows.columns.intersection(AMOUNTS):
                X[f"{name}_mean_{window}"] = mean = total(rows[amount], 1, width) / count
                X[f"{name}_ratio_{window}"] = rows[amount] / mean
    return pd.DataFrame(X)


def lightgbm(log: logs.Log, X: pd.DataFrame) -> float:
    settings = {"learning_rate": 0.03, "num_leaves": 15, "reg_lambda": 5, "n_jobs": 1}
    peer = LGBMClassifier(n_estimators=250, verbose=-1, **settings)
    peer.fit(X.loc[log.train.index], log.train["rare"])
    score = np.asarray(peer.predict_proba(X.loc[log.test.index]))[:, 1]
    return float(average_precision_score(log.test["rare"], score))


def ours(log: logs.Log, **params: Any) -> float:
    def run(seed: int) -> float:
        estimator = rb.RuleBoostClassifier(entities=log.entities, gap=log.gap, random_state=seed)
        model = estimator.set_params(**params).fit(log.train, "rare", times="time").model_
        margin = model.margin(log.test, history=log.past)
        return float(average_precision_score(log.test["rare"], margin))

    return float(np.mean([*map(run, SEEDS)]))


def peers(log: logs.Log) -> dict[str, float]:
    with np.errstate(all="ignore"):
        both = raw(log).join(bank(log))
    found = {"LightGBM": lightgbm(log, raw(log)), "LightGBM with history": lightgbm(log, both)}
    return found | {"The better of those": max(found.values())}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = {}
    for name in sys.argv[1:] or logs.NAMES:
        log = logs.load(name)
        table[name] = peers(log) | {"RuleBoost": ours(log), "10 rules": ours(log, max_rules=10)}
    frame = pd.DataFrame(table).T.rename_axis("Average precision")
    frame.loc["**mean**"] = frame.mean()
    print(suite.markdown(frame))
