import pytest
from formula_models import FORMULAS, orders
from sklearn.metrics import average_precision_score

import rareboost as rb
from rareboost.streaming import passes

ROWS, TEST = orders(12_000, 0), orders(3000, 1)


def streamed(**settings):
    return rb.RuleBoostClassifier(max_rules=3, cv=2, memory="1MB", **settings)


@pytest.mark.parametrize("derive", [FORMULAS, "auto"])
def test_a_streamed_fit_and_its_pilot_use_formulas(derive, monkeypatch):
    pilots, plain = [], passes.sample_part
    monkeypatch.setattr(passes, "sample_part", lambda *x: pilots.append(x[0].pilot) or plain(*x))
    model = streamed(derive=derive).fit(ROWS.lazy(), "y").model_
    assert model.training.settings["sampled_rows"] < len(ROWS) / 3
    assert average_precision_score(TEST["y"], model.margin(TEST.lazy())) > 0.95
    assert any(feature.operator for feature in pilots[-1].rules.features)


def test_a_checkpoint_is_resumed_only_under_the_same_formulas(tmp_path, monkeypatch, capsys):
    def stop(*_):
        raise KeyboardInterrupt

    def fit(derive):
        return streamed(derive=derive, checkpoint=tmp_path / "passes").fit(ROWS.lazy(), "y").model_

    with monkeypatch.context() as patch:
        patch.setattr("rareboost.estimators.base.fit_model", stop)
        with pytest.raises(KeyboardInterrupt):
            fit(FORMULAS)
    monkeypatch.setattr(passes, "sample_part", stop)
    for other in (None, FORMULAS[:1], [*FORMULAS, "auto"]):
        with pytest.raises(KeyboardInterrupt):
            fit(other)
    assert "resumed" not in capsys.readouterr().err
    assert "usage" in str(fit(FORMULAS))
    assert "Pass 3 is resumed" in capsys.readouterr().err
