"""Write a model file and a pickle of every kind, with their predictions, into a new folder.

python tests/release/make_saved.py tests/release/saved/v2-COMMIT
"""

import gzip
import pickle
import sys
from pathlib import Path

import polars as pl

import rareboost as rb

ROUNDS = {"n_estimators": 4, "cv": 2}
BANDS = {"decline": "recall@precision=0.8", "review": "alerts=0.03", "approve": None}
ESTIMATORS = {
    "ruleboost": rb.RuleBoostClassifier(max_rules=210, cv=2),
    "rules": rb.RuleBoostClassifier(
        max_rules=4, monotone={"amount": 1, "tier": -1}, compare_sizes=True
    ),
    "bands": rb.RuleBoostClassifier(max_rules=6, bands=BANDS),
    "saving": rb.RuleBoostClassifier(max_rules=4, value="amount", review_cost=5),
    "streamed": rb.RuleBoostClassifier(max_rules=4, memory="1MB", common_kept=0.5),
    "ripper": rb.RipperClassifier(missing_values={"attempts": [7]}),
    "adaboost": rb.RuleAdaBoostClassifier(**ROUNDS),
    "rareboost1": rb.RareBoost1Classifier(**ROUNDS),
    "rareboost2": rb.RareBoost2Classifier(**ROUNDS),
    "slipper": rb.SlipperClassifier(**ROUNDS),
    "adacost": rb.AdaCostClassifier(**ROUNDS),
    "csb1": rb.CSB1Classifier(**ROUNDS),
    "csb2": rb.CSB2Classifier(**ROUNDS),
    "network": rb.MeasureNetClassifier(n_hidden=2, n_generations=20, cv=2),
}


def payments(*args, **options):
    """With an ordered column and a duration, which need the second format."""
    rows, tiers = rb.datasets.make_payments(*args, **options), ["new", "young", "old"]
    age = pl.col("account_age")
    tier = pl.when(age <= 30).then(0).when(age <= 365).then(1).otherwise(2)
    return rows.with_columns(
        tier=tier.replace_strict(range(3), tiers, return_dtype=pl.Enum(tiers)),
        account_age=pl.duration(days=age),
    )


def main(folder):
    folder.mkdir()
    training, later = payments(4000), payments(random_state=1)
    rows = later.group_by("fraud", maintain_order=True).head(30).drop("fraud")
    fitted = {name: estimator.fit(training, "fraud") for name, estimator in ESTIMATORS.items()}
    changes = {"add": "weekday(time) = Sun and amount > 99", "never": "merchant = fuel"}
    fitted["edited"] = rb.edit(
        fitted["rules"], later[:4000], always="attempts > 4", **changes
    ).model
    predictions = {}
    for name, kept in fitted.items():
        model = getattr(kept, "model_", kept)
        model.save(folder / f"{name}.json")
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(kept), mtime=0))
        decided = model.decide(rows)
        predictions |= {f"{name} probability": decided.probability, f"{name} alert": decided.alert}
    rows = rows.with_columns(pl.col("account_age").dt.to_string("iso"))
    rows.hstack(pl.DataFrame(predictions)).write_csv(folder / "rows.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
