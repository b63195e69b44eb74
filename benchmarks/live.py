"""Events a second through `Model.stream`, for each tenth of a long log.

    python benchmarks/live.py [--events 1000000]

One card makes half of the payments. Each event is decided without its label, which follows a week
later. The margins are compared with those of the whole log as a table.
"""

import argparse
import resource
import tempfile
import time
import warnings
from collections import deque
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

import rareboost as rb

DAYS, GAP = 500, timedelta(days=7)


def skewed_log(n_events: int) -> pl.DataFrame:
    log = rb.datasets.make_card_log(n_events * 11 // (20 * DAYS) + 10, DAYS, random_state=1)
    busy = pl.int_range(pl.len()) % 2 == 0
    return log.with_columns(card=pl.when(busy).then(0).otherwise("card")).head(n_events)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--model", help="a model of the card log, in place of fitting ten rules")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The model looks back")  # the log starts from nothing
    if options.model:
        model = rb.load(options.model)
    else:
        estimator = rb.RuleBoostClassifier(entities=["card", "merchant"], gap=GAP, max_rules=10)
        model = estimator.fit(rb.datasets.make_card_log(400, 90), "fraud", times="time").model_
    log, live, waiting, margins = skewed_log(options.events), model.stream(), deque(), []
    print(f"{len(model.rules)} rules, {len(model.past)} history features, {len(log):,} events")
    print("tenth  decide/s  with labels/s  slowest ms  state MB")
    for tenth, part in enumerate(log.iter_slices(-(-len(log) // 10)), 1):
        events, labels = part.drop("fraud").to_dicts(), part["fraud"].to_list()
        deciding, slowest, start = 0.0, 0.0, time.thread_time()
        for event, label in zip(events, labels, strict=True):
            while waiting and waiting[0]["time"] + GAP <= event["time"]:
                live.label(waiting.popleft())
            before = time.thread_time()
            margins.append(float(live.decide(event).margin[0]))
            taken = time.thread_time() - before
            deciding, slowest = deciding + taken, max(slowest, taken)
            waiting.append(event | {"fraud": label})
        rates = len(part) / deciding, len(part) / (time.thread_time() - start)
        with tempfile.TemporaryDirectory() as folder:
            live.save(path := Path(folder, "state.json"))
            size = path.stat().st_size / 1e6
        print(f"{tenth:5}{rates[0]:10,.0f}{rates[1]:15,.0f}{slowest * 1e3:12.1f}{size:10.1f}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"Peak memory of the process: {peak:,.0f} MB")
    print(f"Margins that differ from the table's: {np.sum(model.margin(log) != margins)}")


if __name__ == "__main__":
    main()
