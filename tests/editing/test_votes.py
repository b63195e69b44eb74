import pytest

import rareboost as rb


def test_a_rule_added_on_sampled_rows_gets_the_vote_that_all_rows_give(monkeypatch):
    old, new = (rb.datasets.make_payments(n, random_state=n) for n in (4000, 12_000))
    model = rb.RuleBoostClassifier(max_rules=1, cv=2).fit(old, "fraud").model_
    rule = "abroad = true and account_age <= 30"
    whole = rb.edit(model, new, add=rule).model.rules[-1].vote
    monkeypatch.setattr("rareboost.editing.votes._MAX_CELLS", 1)
    sampled = rb.edit(model, new, add=rule).model.rules[-1].vote
    assert whole > 0.5
    assert sampled == pytest.approx(whole, rel=0.05)
    assert sampled != whole
