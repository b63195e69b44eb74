"""`rareboost demo`: fit and test a model on synthetic payments."""

import rareboost as rb


def demo() -> None:
    """Learn, print and test a fraud detector on synthetic payments. Needs no files."""
    from rareboost.datasets.payments import PATTERNS, make_payments
    from rareboost.measures import confusion, precision, recall

    payments = make_payments()
    past, future = payments.head(30_000), payments.tail(-30_000)
    print(f"These {len(payments):,} payments are synthetic. Three fraud patterns are planted:")
    print("".join(f"  - {pattern}\n" for pattern in PATTERNS))
    print(f"Learning three rules from the first {len(past):,}:\n", flush=True)
    estimator = rb.RuleBoostClassifier(max_rules=3, verbose=True)
    model = estimator.fit(past, "fraud", times="time").model_
    print(model)
    counts = confusion(model.alert(future), model.target.is_rare(future["fraud"]))
    tp, fp, _, fn = map(int, counts)
    print(
        f"\nOf the next {len(future):,} payments, which it has not seen, it flags {tp + fp}: "
        f"{tp} are fraud, and it misses {fn}\n"
        f"(precision {precision(*counts):.3f}, recall {recall(*counts):.3f}).\n\n"
        "On your own table: rareboost fit DATA --target COL --max-rules 20 -o model.json"
    )
