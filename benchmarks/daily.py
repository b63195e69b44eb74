"""How closely a budget of alerts a day holds on later days: python benchmarks/daily.py [LOG ...]"""

import sys
import warnings

import logs

import rareboost as rb

SHARES = (0.01, 0.03, 0.1)  # of a recent day's rows


def measure(name: str, log: logs.Log, max_rules: int | None) -> None:
    estimator = rb.RuleBoostClassifier(entities=log.entities, gap=log.gap, max_rules=max_rules)
    model = estimator.fit(log.train, "rare", times="time").model_
    volume, ratios = model.training.settings["rows_per_day"], []
    for share in SHARES:
        tuned = model.with_measure(f"alerts={share * volume:.6f}/day")
        result = rb.evaluate(tuned, log.test, history=log.past)
        ratios.append(f"{result.alerts_per_day.value / (share * volume):.2f}")
    later = result.rows / result.days / volume
    print(f"| {name} | {max_rules or 'all'} | {later:.2f} | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rb.RareBoostWarning)
    print("Later days' rows and alerts, as multiples of the recent volume and of the budget.")
    print(f"| Log | Rules | Rows | {' | '.join(f'{share:.0%}' for share in SHARES)} |")
    for name in sys.argv[1:] or logs.NAMES:
        for max_rules in (None, 10):
            measure(name, logs.load(name), max_rules)
