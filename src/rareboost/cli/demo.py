"""`rareboost demo`: fit and test models on a synthetic table and on a synthetic log."""

from typing import Any

import rareboost as rb


def demo() -> None:
    """Learn, print and test fraud detectors on synthetic payments. Needs no files."""
    _table_demo()
    _log_demo()
    print(
        "On your own table: rareboost fit DATA --target COL --max-rules 20 -o model.json\n"
        "On your own log, add: --time COL --entity COL --gap 7d"
    )


def _table_demo() -> None:
    from rareboost.datasets.payments import PATTERNS, make_payments

    payments = make_payments()
    past, future = payments.head(30_000), payments.tail(-30_000)
    print(f"These {len(payments):,} payments are synthetic. Three fraud patterns are planted:")
    print("".join(f"  - {pattern}\n" for pattern in PATTERNS))
    print(f"Learning three rules from the first {len(past):,}:\n", flush=True)
    estimator = rb.RuleBoostClassifier(max_rules=3, verbose=True)
    _show(estimator.fit(past, "fraud", times="time").model_, future)


def _log_demo() -> None:
    from rareboost.datasets.cards import PATTERNS, make_card_log
    from rareboost.runtime.text import aligned

    log = make_card_log(300, 120)
    past, future = log.head(50_000), log.tail(-50_000)
    print(f"Next is a raw log of {len(log):,} synthetic card payments, with only these columns:\n")
    print(aligned([log.columns, *([*map(str, row)] for row in log.head(3).rows())], "<>>>>"))
    print("\nThe planted fraud is as follows. Only the first kind shows in a payment alone.")
    print("".join(f"  - {pattern}\n" for pattern in PATTERNS))
    print(
        f"Learning two rules from the first {len(past):,}, with card and merchant as entities, and "
        "labels\nthat take a week to arrive:\n",
        flush=True,
    )
    estimator = rb.RuleBoostClassifier(
        entities=["card", "merchant"], gap="7d", max_rules=2, verbose=True
    )
    _show(estimator.fit(past, "fraud", times="time").model_, future, history=past)


def _show(model: "rb.Model", future: Any, history: Any = None) -> None:
    from rareboost.measures import confusion, precision, recall

    print(model)
    counts = confusion(model.alert(future, history=history), model.target.is_rare(future["fraud"]))
    tp, fp, _, fn = map(int, counts)
    print(
        f"\nOf the next {len(future):,} payments, which it has not seen, it flags {tp + fp}: "
        f"{tp} are fraud, and it misses {fn}\n"
        f"(precision {precision(*counts):.3f}, recall {recall(*counts):.3f}).\n"
    )
