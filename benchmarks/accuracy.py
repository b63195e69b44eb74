"""rareboost's accuracy on the suite, beside the peers' in results/peers.jsonl.

    python benchmarks/accuracy.py RuleBoost "20 rules" ...   # measure what is not yet stored
    python benchmarks/accuracy.py                            # print the tables and draw the chart

Delete results/rareboost.jsonl after changing a learner.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import suite
from suite import Scores

import rareboost as rb
from rareboost.estimators.methods import METHODS

BOOSTERS = ["adaboost", "rareboost1", "rareboost2", "slipper", "adacost", "csb1", "csb2"]
SIZES = [5, 10, 20, 50]
HEADINGS = {
    "ap": "Average precision",
    "log_loss": "Log loss",
    "f1": "F1",
    "gmean": "G-mean",
    "conditions": "Conditions",
}


def scored(make: Callable[..., Any]) -> Callable[..., Scores]:
    def run(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame, y_test: np.ndarray) -> Scores:
        model = make(n_jobs=1).fit(X, y).model_
        margin = model.margin(X_test)

        def alert(measure: str) -> np.ndarray:
            return margin > model.with_measure(measure).decision.margin

        scores = suite.ranking(y_test, model.calibration.probability(margin)) | {
            "f1": suite.f1(y_test, margin > model.decision.margin),
            "gmean": suite.gmean(y_test, alert("gmean")),
            "alerts": alert("alerts=0.02").mean(),
            "rules": len(model.rules),
            "conditions": sum(len(rule.conditions) for rule in model.rules),
        }
        goal = "recall@precision=0.8"
        if not model.with_measure(goal).training.unmet:
            scores |= {"flagged": alert(goal).sum(), "right": y_test[alert(goal)].sum()}
        return scores | {"rare": y_test.sum()}

    return run


# Each method with the size of the largest set that it runs on.
OURS = {
    "RuleBoost": (rb.RuleBoostClassifier, np.inf),
    **{f"{n} rules": (partial(rb.RuleBoostClassifier, max_rules=n), np.inf) for n in SIZES},
    **{name: (METHODS[name], 50_000) for name in ["ripper", *BOOSTERS]},
}


def everything() -> pd.DataFrame:
    rows = pd.concat([suite.stored("rareboost"), suite.stored("peers")])
    for score in ("f1", "gmean"):  # resamplers are meant to be cut at one half
        resampler = rows["method"].isin(["BalancedRandomForest", "SMOTE+LightGBM"])
        rows[score] = rows[score].mask(resampler, rows[f"{score}_untuned"])
    return rows


def paired(rows: pd.DataFrame, ours: str, peers: list[str], scores: list[str]) -> pd.DataFrame:
    """Each peer beside our method, on just the folds that both have."""
    table = {}
    for peer in peers:
        both = rows[rows["method"] == peer].merge(rows[rows["method"] == ours], on=["set", "fold"])
        if len(both):
            means = both.groupby("set").mean(numeric_only=True).mean()
            table[peer] = {"Sets": str(both["set"].nunique()), "Folds": str(len(both))} | {
                score: "" if np.isnan(a := means[f"{score}_x"]) else pair(a, means[f"{score}_y"])
                for score in scores
            }
    return pd.DataFrame(table).T.rename(columns=HEADINGS).rename_axis(f"Other / {ours}")


def pair(peer: float, ours: float) -> str:
    return f"{peer:.0f} / {ours:.0f}" if peer > 5 else f"{peer:.3f} / {ours:.3f}"


def per_set(rows: pd.DataFrame, methods: list[str], score: str) -> pd.DataFrame:
    table = suite.by_set(rows[rows["method"].isin(methods)], score).reindex(columns=methods)
    table.loc["**mean**"] = table.mean(skipna=False)
    return table.dropna(axis=1, how="all").rename_axis(HEADINGS[score])


def goals(rows: pd.DataFrame) -> pd.DataFrame:
    table = {}
    for method in ("RuleBoost", "20 rules"):
        own = rows[rows["method"] == method]
        # A fold may flag one row or none, so precision is taken over a set's folds together.
        met = own.dropna(subset="flagged").groupby("set")[["flagged", "right", "rare"]].sum()
        precision = (met["right"] / met["flagged"]).dropna()
        table[method] = {
            "Sets where 0.8 was reported attainable": str(len(met)),
            "Test precision": precision.mean(),
            "Mean shortfall from 0.8": (0.8 - precision).clip(lower=0).mean(),
            "Test recall": (met["right"] / met["rare"]).mean(),
            "Flagged under `alerts=0.02`": f"{own.groupby('set')['alerts'].mean().mean():.4f}",
        }
    return pd.DataFrame(table).T


def needles() -> pd.DataFrame:
    scores = {}
    for name in ("snc1", "snc2", "snc3", "snc4", "snc5"):
        train, test = (rb.datasets.make_uncorrelated(name, random_state=seed) for seed in (10, 11))
        alert = rb.RuleBoostClassifier().fit(train, "target").predict(test)
        scores[name] = suite.f1(test["target"].to_numpy(), alert)
    return pd.DataFrame(scores | {"mean": np.mean([*scores.values()])}, index=["F1"])


def chart(rows: pd.DataFrame) -> None:
    """Only methods that have run on every fold of every set are drawn."""
    import matplotlib.pyplot as plt

    whole = rows.groupby("method").filter(
        lambda own: len(own) >= (rows.method == "RuleBoost").sum()
    )
    means = whole.groupby(["method", "set"]).mean(numeric_only=True).groupby("method").mean()
    ours = means.reindex([*(f"{n} rules" for n in SIZES), "RuleBoost"]).dropna(subset="ap")
    plt.rcParams.update({"svg.hashsalt": "rareboost", "svg.fonttype": "none"})
    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    axes.plot(ours["conditions"], ours["ap"], "o-", color="#0b5cad")
    peers = means.drop(ours.index).dropna(subset="conditions")
    axes.scatter(peers["conditions"], peers["ap"], color="#777", marker="s")
    for points, colour in ((ours, "#0b5cad"), (peers, "#555")):
        for name, point in points.iterrows():
            label = "rareboost, default" if name == "RuleBoost" else name
            at, shift = (
                (point["conditions"], point["ap"]),
                (-70, 8) if name == "RuleBoost" else (8, -5),
            )
            axes.annotate(label, at, shift, textcoords="offset points", color=colour, size=9)
    for name in means.index.intersection(["CatBoost", "LightGBM", "XGBoost"]):
        axes.axhline(means["ap"][name], color="#999", linewidth=0.8, linestyle="--", zorder=0)
        place = (0.01, means["ap"][name] + 0.001)
        axes.text(*place, name, transform=axes.get_yaxis_transform(), color="#555", size=9)
    axes.set(
        xscale="log", xlabel="Conditions in the model", ylabel="Mean average precision, 17 sets"
    )
    axes.margins(y=0.1)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs/img/accuracy.svg", metadata={"Date": None})


def tables(rows: pd.DataFrame) -> list[pd.DataFrame]:
    trees = ["CatBoost", "LightGBM", "XGBoost"]
    others = ["CatBoost tuned", "EBM", "BalancedRandomForest", "SMOTE+LightGBM"]
    short = ["RuleFit", "FIGS", "FIGS 20", "BOOMER", "BOOMER unshrunk", "Iguanas"]
    boosted = suite.by_set(rows[rows["method"].isin(BOOSTERS)], "f1").dropna().mean()
    return [
        per_set(rows, ["RuleBoost", *trees, *(f"{n} rules" for n in SIZES[::-1])], "ap"),
        paired(rows, "RuleBoost", trees + others, ["ap", "log_loss", "f1", "gmean"]),
        paired(rows, "20 rules", short, ["ap", "conditions"]),
        goals(rows),
        needles(),
        paired(rows, "ripper", ["JRip", "wittgenstein"], ["f1"]),
        boosted.to_frame("mean F1").T,
        paired(rows, boosted.idxmax(), ["Slipper", "AdaCost", "RUSBoost"], ["f1"]),
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", rb.RareBoostWarning)
    for method in sys.argv[1:]:
        make, max_rows = OURS[method]
        suite.measure("rareboost", method, scored(make), suite.names(max_rows))
    if len(sys.argv) == 1:
        print(*map(suite.markdown, tables(everything())), sep="\n\n")
        chart(everything())
