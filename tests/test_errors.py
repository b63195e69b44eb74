import pytest

import rareboost as rb


def test_a_warning_points_at_the_users_line():
    payments = rb.datasets.make_payments(1000)
    with pytest.warns(rb.RareBoostWarning, match="flagging nothing") as caught:
        model = rb.RipperClassifier(measure="alerts=0.0001").fit(payments, "fraud").model_
    assert {warning.filename for warning in caught} == {__file__}
    assert "precision undefined, recall 0.000" in str(model)
