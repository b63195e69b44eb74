"""Decisions by money, sampled training data, monotone constraints and drift."""

import argparse
import warnings

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split
from suite import load, markdown, splits

import rareboost as rb

REVIEW_COST = 10.0
DIRECTIONS = {
    "RevolvingUtilizationOfUnsecuredLines": 1,
    "age": -1,
    "NumberOfTime30-59DaysPastDueNotWorse": 1,
    "DebtRatio": 1,
    "MonthlyIncome": -1,
    "NumberOfTimes90DaysLate": 1,
    "NumberOfTime60-89DaysPastDueNotWorse": 1,
}
SIZES = {"default": None, "20 rules": 20}


def show(title: str, rows: dict[str, dict], index: str, digits: int = 3) -> None:
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name=index))
    print(f"### {title}\n\n{markdown(table, digits)}\n", flush=True)


def fitted(X: pd.DataFrame, y: np.ndarray, **settings: object) -> rb.Model:
    return rb.RuleBoostClassifier(**settings).fit(X, y).model_


def peer(**settings: object) -> lightgbm.LGBMClassifier:
    return lightgbm.LGBMClassifier(verbose=-1, random_state=0, **settings)


def payments(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Skewed amounts, and a risk that comes in degrees, so that no threshold is obvious."""
    X = rb.datasets.make_payments(rows, random_state=seed).drop("fraud").to_pandas()
    X["hour"] = X.pop("time").dt.hour
    log_odds = (
        -6.2
        + 1.3 * (X.channel == "online")
        + 1.2 * (X.hour < 6)
        + 1.1 * X.abroad
        + 0.35 * X.attempts
        + 1.0 * X.merchant.isin(["electronics", "gift cards"])
        + 1.6 * np.exp(-X.account_age.fillna(100) / 60)
    )
    fraud = np.random.default_rng([seed, 1]).random(rows) < 1 / (1 + np.exp(-log_odds))
    return X.astype({"channel": "category", "merchant": "category"}), fraud.to_numpy().astype(int)


def best_threshold(probability: np.ndarray, net: np.ndarray) -> float:
    order = np.argsort(-probability, kind="stable")
    ends = np.flatnonzero(np.append(np.diff(probability[order]) != 0, True))
    return float(probability[order][ends[np.cumsum(net[order])[ends].argmax()]])


def money(quick: bool) -> None:
    savings: dict[str, list[float]] = {}
    for seed in range(1 if quick else 3):
        rows = 5_000 if quick else 60_000
        (X, y), (new, truth) = payments(rows, 2 * seed), payments(2 * rows, 2 * seed + 1)
        amount = new.amount.to_numpy()
        net, model = (
            amount * truth - REVIEW_COST,
            fitted(X, y, value="amount", review_cost=REVIEW_COST),
        )
        ours, theirs = model.probability(new), peer().fit(X, y).predict_proba(new)[:, 1]
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        held = cross_val_predict(peer(), X, y, cv=folds, method="predict_proba")[:, 1]
        tuned = best_threshold(held, X.amount.to_numpy() * y - REVIEW_COST)
        alerts = {
            "rareboost, `value=`": model.alert(new),
            "rareboost, best threshold in hindsight": ours >= best_threshold(ours, net),
            "LightGBM, best threshold in hindsight": theirs >= best_threshold(theirs, net),
            "LightGBM, threshold tuned out of fold": theirs >= tuned,
            "LightGBM, probability times amount": theirs * amount > REVIEW_COST,
        }
        for name, alert in alerts.items():
            savings.setdefault(name, []).append(1000 * net[alert].sum() / len(net))
    table = {
        name: {
            "Saving per 1,000 payments": np.mean(found),
            "Lowest": min(found),
            "Highest": max(found),
        }
        for name, found in savings.items()
    }
    show("Money", table, "Decision", 0)


def credit(quick: bool) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame, np.ndarray]:
    X, y, new, truth = next(splits("give_me_some_credit"))
    return (X[:4000], y[:4000], new[:4000], truth[:4000]) if quick else (X, y, new, truth)


def sampling(quick: bool) -> None:
    X, y, new, truth = credit(quick)
    kept = (y == 1) | (np.random.default_rng(0).random(len(y)) < 0.1)
    stated = {
        "`common_kept=0.1`": {"common_kept": 0.1},
        "`rare_share=`": {"rare_share": float(y.mean())},
        "`common_kept=0.1`, `alerts=0.02`": {"common_kept": 0.1, "measure": "alerts=0.02"},
        "No correction": {},
    }
    rows = {}
    for name, settings in stated.items():
        model = fitted(X[kept], y[kept], **settings)
        (tp, fp, tn, fn), alert = model.training.counts, model.alert(new)
        rows[name] = {
            "Mean probability / rare share": model.probability(new).mean() / truth.mean(),
            "Expected alerts / actual": (tp + fp) / (tp + fp + tn + fn) / alert.mean(),
            "Expected precision / actual": tp / (tp + fp) / truth[alert].mean(),
        }
    show("A tenth of the common rows of give_me_some_credit", rows, "Correction")


def violations(model: rb.Model, rows: pd.DataFrame) -> int:
    """Steps against the direction, on a grid with a point on each side of every threshold."""
    count = 0
    for name, direction in DIRECTIONS.items():
        tests = [c for rule in model.rules for c in rule.conditions if c.feature.column == name]
        ends = {getattr(c, end, None) for c in tests for end in ("low", "high")} - {None}
        grid = np.array(sorted({*ends, 1e12}))
        varied = rows.loc[rows.index.repeat(len(grid))].assign(**{name: np.tile(grid, len(rows))})
        steps = np.diff(model.probability(varied).reshape(len(rows), len(grid)))
        count += int((direction * steps < 0).sum())
    return count


def monotone(quick: bool) -> None:
    X, y, new, truth = credit(quick)
    theirs = peer(monotone_constraints=[DIRECTIONS.get(name, 0) for name in X]).fit(X, y)
    bar = average_precision_score(truth, theirs.predict_proba(new)[:, 1])
    rows = {"LightGBM": {"Average precision": bar, "Difference": np.nan, "Violations": ""}}
    for name, size in SIZES.items():
        model = fitted(X, y, monotone=DIRECTIONS, max_rules=size)
        ap = average_precision_score(truth, model.probability(new))
        found = violations(model, new[:200])
        rows[f"rareboost, {name}"] = {
            "Average precision": ap,
            "Difference": ap - bar,
            "Violations": found,
        }
    show("Monotone on give_me_some_credit", rows, "Model")


def false_alarms(quick: bool) -> None:
    """Every split has its own fit. Half of the checks are given the labels."""
    # The set, the rows drawn from it, the rule limit and the number of splits.
    cases = [
        ("oil_spill", 937, None, 50),
        ("seismic_bumps", 1_000, None, 50),
        ("sick", 1_000, 5, 30),
        ("mammography", 3_000, None, 60),
        ("bank_marketing", 41_188, None, 6),
        ("give_me_some_credit", 100_000, None, 4),
    ]
    rows = {}
    for name, size, max_rules, count in cases[:1] if quick else cases:
        (X, y), alarms, count = load(name), 0, 2 if quick else count
        for seed in range(count):
            drawn = np.random.default_rng(seed).permutation(len(y))[:size]
            train, test = drawn[: size * 2 // 3], drawn[size * 2 // 3 :]
            model = fitted(X.iloc[train], y[train], max_rules=max_rules, random_state=seed)
            alarms += rb.drift(model, X.iloc[test], y[test] if seed % 2 else None).material
        label = f"{name}, {size:,} rows" + (f", {max_rules} rules" if max_rules else "")
        rows[label] = {"Splits": count, "False alarms": alarms}
    rows["All"] = {
        key: sum(row[key] for row in rows.values()) for key in ("Splits", "False alarms")
    }
    show("Drift on unchanged data", rows, "Data")


def faults(quick: bool) -> None:
    X, y = load("bank_marketing")
    X, y = (X[::10], y[::10]) if quick else (X, y)
    train, new, labels, _ = train_test_split(X, y, test_size=0.2, random_state=0)
    rows = {}
    for name, size in list(SIZES.items())[: 1 if quick else 2]:
        model = fitted(train, labels, max_rules=size)
        numeric = [column for column in model.columns if X[column].dtype != "category"]
        top = {c: new[c].mode()[0] for c in model.columns if c not in numeric}
        broken = {
            "Numbers multiplied by 100": {c: new[c] * 100 for c in numeric},
            "All values missing": {
                c: new[c].where(np.zeros(len(new), bool)) for c in model.columns
            },
            "Category renamed": {c: new[c].cat.rename_categories({top[c]: "?!"}) for c in top},
        }
        row = {}
        for fault, columns in broken.items():
            right = 0
            for column, values in columns.items():
                changes = rb.drift(model, new.assign(**{column: values})).changes
                right += {c.column for c in changes if c.material and c.column} == {column}
            row[fault] = f"{right} of {len(columns)}"
        early = fitted(X[: len(y) // 2], y[: len(y) // 2], max_rules=size)
        flagged = rb.drift(early, X[-len(y) // 5 :]).material
        rows[name] = row | {
            "Last fifth against first half": "drift found" if flagged else "none found"
        }
    show("Drift on bank_marketing", rows, "Model")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (money, sampling, monotone, false_alarms, faults)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke test at a tiny size")
    parser.add_argument("--only", choices=parts, action="append")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rb.RareBoostWarning)
    for name in arguments.only or parts:
        parts[name](arguments.quick)
