"""Time and size of `rareboost report` on a million rows, and time and memory of `evaluate`.

Usage: python benchmarks/report.py [--quick]

Each command runs in a new process, so its time includes starting and reading the file. The peer
reads the same file, scores it with the same model, and calls scikit-learn's metrics, which give no
intervals.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from suite import markdown

PREPARE = """
import sys
import rareboost as rb

rows, trained = map(int, sys.argv[1:])
past = rb.datasets.make_payments(trained, random_state=1)
rb.RuleBoostClassifier(max_rules=20).fit(past, "fraud").model_.save("short.json")
rb.RuleBoostClassifier().fit(past, "fraud").model_.save("long.json")
payments = rb.datasets.make_payments(rows)
payments.write_csv("rows.csv")
payments.write_parquet("rows.parquet")
rb.write_report("warm.html", rb.load("long.json"), payments.head(2000))  # compiles the kernels
"""
PEER = """
import polars as pl
import rareboost as rb
from sklearn import metrics

rows = pl.read_parquet("rows.parquet")
decided, y = rb.load("long.json").decide(rows), (rows["fraud"] == "yes").to_numpy()
metrics.classification_report(y, decided.alert)
metrics.average_precision_score(y, decided.margin), metrics.roc_auc_score(y, decided.margin)
"""


def run(folder: Path, *args: str) -> dict[str, float]:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *args], cwd=folder, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(args)}")
    return {"Seconds": time.perf_counter() - start, "Peak MB": usage.ru_maxrss / 1024}


def main(folder: Path, rows: int, trained: int) -> None:
    # In a child, since a process's peak memory starts from that of its parent.
    run(folder, "-c", PREPARE, str(rows), str(trained))
    reports, evaluations = {}, {}
    for model, data in [("short", "csv"), ("short", "parquet"), ("long", "parquet")]:
        given = [f"{model}.json", f"rows.{data}", "--segment", "merchant", "-o", "report.html"]
        found = run(folder, "-m", "rareboost", "report", *given)
        size = (folder / "report.html").stat().st_size / 1e6
        reports[f"{model} model, {data}"] = found | {"HTML file, MB": size}
    evaluate = ("-m", "rareboost", "evaluate", "long.json", "rows.parquet")
    evaluations["evaluate"] = run(folder, *evaluate)
    evaluations["evaluate --memory 64MB"] = run(folder, *evaluate, "--memory", "64MB")
    evaluations["evaluate --against"] = run(folder, *evaluate, "--against", "short.json")
    evaluations["scikit-learn's metrics"] = run(folder, "-c", PEER)
    print(f"The report on {rows:,} payments. The short model has 20 rules, the long no limit.\n")
    print(markdown(pd.DataFrame.from_dict(reports, orient="index"), 2))
    print("\nEvaluating the long model on the same rows, from Parquet:\n")
    print(markdown(pd.DataFrame.from_dict(evaluations, orient="index"), 1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), *((5000, 2000) if "--quick" in sys.argv else (1_000_000, 50_000)))
