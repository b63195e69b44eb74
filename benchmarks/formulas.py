"""What the search for formulas and risk groups finds, invents and costs.

    python benchmarks/formulas.py machines planted shops noise time

`openfe` compares with OpenFE and LightGBM, and keeps its results in results/openfe.jsonl.
"""

import sys
import warnings
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import suite
from msgspec.structs import astuple
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import TargetEncoder

import rareboost as rb
from rareboost.measures import as_measure

Labelled = tuple[pd.DataFrame, np.ndarray]
DERIVE = {"Plain columns": None, "With the search": "auto"}


def fitted(X: pd.DataFrame, y: np.ndarray, **params: Any) -> rb.Model:
    return rb.RuleBoostClassifier(n_jobs=1, **params).fit(X, y).model_


def ap(model: rb.Model, X: pd.DataFrame, y: np.ndarray) -> float:
    return float(average_precision_score(y, model.margin(X)))


def formulas_of(model: rb.Model) -> list[str]:
    return [feature.text for feature in model.features if feature.operator]


def machines() -> None:
    X = pd.read_csv(suite.DATA / "applied" / "ai4i2020.csv")
    y = X.pop("Machine failure").to_numpy()
    X = X.drop(columns=["TWF", "HDF", "PWF", "OSF", "RNF"])
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    for name, derive in DERIVE.items():
        models = [fitted(X.iloc[a], y[a], max_rules=10, derive=derive) for a, _ in folds]
        scores = [ap(m, X.iloc[b], y[b]) for m, (_, b) in zip(models, folds, strict=True)]
        print(
            f"{name}: AP {np.mean(scores):.3f}", *filter(None, map(formulas_of, models)), sep="\n"
        )
    print(fitted(X, y, max_rules=10))


def orders(n: int, seed: int) -> Labelled:
    """Twenty columns. A ratio, a product, or a mismatch on a new account makes a row rare."""
    rng = np.random.default_rng(seed)
    limit, countries = rng.lognormal(8, 0.8, n).round(), np.array(list("ABCDEFGH"))
    billed_in = rng.choice(countries, n)
    opened = np.datetime64("2022-01-01") + rng.integers(0, 700, n)
    X = pd.DataFrame(
        {
            "balance": (limit * rng.beta(2, 2, n)).round(2),
            "limit": limit,
            "price": rng.lognormal(3, 0.7, n).round(2),
            "quantity": rng.integers(1, 30, n),
            "billed_in": billed_in,
            "sent_to": np.where(rng.random(n) < 0.8, billed_in, rng.choice(countries, n)),
            "opened": opened,
            "ordered": opened + rng.integers(0, 500, n),
            **{f"x{i}": rng.lognormal(i % 4, 0.5, n).round(3) for i in range(10)},
            **{f"c{i}": rng.choice(list("uvwxyz"), n) for i in range(2)},
        }
    )
    new = (X["ordered"] - X["opened"]).dt.days <= 30
    rare = (X["balance"] / X["limit"] > 0.94) | (X["price"] * X["quantity"] > 2000)
    return X, (rare | (new & (X["billed_in"] != X["sent_to"]))).to_numpy()


def planted() -> None:
    for name, derive in DERIVE.items():
        models = [fitted(*orders(20_000, seed), max_rules=5, derive=derive) for seed in range(5)]
        scores = [ap(model, *orders(50_000, 99)) for model in models]
        print(f"{name}: AP {np.mean(scores):.3f}, at least {min(scores):.3f}")
    print(models[0])


def sales(n: int, seed: int, skew: float) -> Labelled:
    """Each of 20,000 shops has its own risk. `skew` makes some far busier than others."""
    rng, shops = np.random.default_rng(seed), 20_000
    effect = np.random.default_rng(1000).normal(0, 1.5, shops)
    size = np.arange(1, shops + 1) ** -skew
    shop = rng.choice(shops, n, p=size / size.sum())
    X = pd.DataFrame({"shop": np.char.add("s", shop.astype(str)), "x": rng.normal(size=n)})
    return X, rng.random(n) < 1 / (1 + np.exp(4.5 - effect[shop]))


def shops() -> None:
    table = {}
    for skew, name in ((0.0, "Shops of one size"), (0.8, "A few busy shops")):
        (X, y), (new, new_y) = sales(200_000, 0, skew), sales(200_000, 1, skew)
        rate = max(
            average_precision_score(new_y, encoder.fit(X[["shop"]], y).transform(new[["shop"]]))
            for encoder in (TargetEncoder(smooth=smooth) for smooth in (5.0, 10.0, 20.0, 50.0))
        )
        table[name] = {
            "Smoothed rate": rate,
            "Plain columns": ap(fitted(X, y, derive=None), new, new_y),
            "Risk groups": ap(fitted(X, y), new, new_y),
            "Risk groups, 10 rules": ap(fitted(X, y, max_rules=10), new, new_y),
        }
    print(suite.markdown(pd.DataFrame(table).T.rename_axis("Average precision")))


def unrelated(n: int, seed: int, signal: float) -> Labelled:
    """No formula matters. With a `signal`, one column does alone."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({f"x{i}": rng.lognormal(i % 3, 0.5, n) for i in range(20)})
    X["shop"] = np.char.add("s", rng.integers(0, 500, n).astype(str))
    return X, rng.random(n) < 0.05 + signal * (X["x0"].to_numpy() > 2)


def noise() -> None:
    table = {}
    for signal, name in ((0.0, "Noise labels"), (0.3, "One column matters")):
        rows = []
        for seed in range(20):
            (X, y), (new, new_y) = unrelated(5000, seed, signal), unrelated(50_000, 99, signal)
            short, long = fitted(X, y, max_rules=10), fitted(X, y)
            claimed, fresh = (
                as_measure("f1").objective(*short.training.counts),
                suite.f1(new_y, short.alert(new)),
            )
            # The interval is that of a test set of as many rows as were held out.
            _, low, high, _ = astuple(rb.evaluate(short, new[: len(y)], new_y[: len(y)]).measure)
            rows.append(
                {
                    "Short models with a formula": bool(formulas_of(short)),
                    "Long models with a formula": bool(formulas_of(long)),
                    "F1 within its interval": abs(claimed - fresh) <= (high - low) / 2 + 1e-9,
                    "Stated F1": claimed / 20,
                    "F1 on new rows": fresh / 20,
                }
            )
        table[name] = pd.DataFrame(rows).sum().astype(float)
    print(suite.markdown(pd.DataFrame(table).rename_axis("Of 20 seeds")))


def time() -> None:
    fitted(*orders(5000, 0))  # loads the kernels
    table = {}
    for name in suite.names():
        seconds = [
            [suite.timed(lambda X=X, y=y, d=d: fitted(X, y, derive=d)) for d in DERIVE.values()]
            for X, y, _, _ in suite.splits(name)
        ]
        table[name] = dict(zip(DERIVE, np.mean(seconds, axis=0), strict=True))
    frame = pd.DataFrame(table).T.rename_axis("Seconds to fit")
    frame.loc["**all**"] = frame.sum()
    print(suite.markdown(frame.assign(Ratio=frame.iloc[:, 1] / frame.iloc[:, 0]), 2))


def openfe() -> None:
    """Both peers are LightGBM with 250 trees, a rate of 0.03, 15 leaves and an L2 of 5."""
    from lightgbm import LGBMClassifier
    from openfe import OpenFE, transform

    def booster(X: pd.DataFrame, y: np.ndarray, new: pd.DataFrame) -> np.ndarray:
        peer = LGBMClassifier(
            n_estimators=250, learning_rate=0.03, num_leaves=15, reg_lambda=5, n_jobs=1, verbose=-1
        )
        return np.asarray(peer.fit(X, y).predict_proba(new))[:, 1]

    def with_openfe(X: pd.DataFrame, y: np.ndarray, new: pd.DataFrame) -> np.ndarray:
        label = pd.DataFrame({"y": y}, index=X.index)
        found = OpenFE().fit(X, label, task="classification", n_jobs=1, verbose=False)
        X, new = transform(X, new, found[:10], n_jobs=1)
        return booster(X, y, new)

    methods = {
        "LightGBM": booster,
        "OpenFE and LightGBM": with_openfe,
        "RuleBoost": lambda X, y, new: fitted(X, y).margin(new),
    }
    fitted(*orders(5000, 0))  # loads the kernels
    for name, method in methods.items():

        def run(X: Any, y: Any, new: Any, new_y: Any, method: Any = method) -> suite.Scores:
            start = perf_counter()
            score = method(X, y, new)
            return {"ap": average_precision_score(new_y, score), "seconds": perf_counter() - start}

        suite.measure("openfe", name, run, ["abalone_19", "mammography", "page_blocks"])
    for score, digits in (("ap", 3), ("seconds", 1)):
        print(suite.markdown(suite.by_set(suite.stored("openfe"), score), digits))


PARTS: list[Callable[[], None]] = [machines, planted, shops, noise, time, openfe]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in PARTS:
        if part.__name__ in sys.argv[1:]:
            part()
