import html
import re

import numpy as np
import polars as pl
import pytest
from hand_models import ROWS, A, B, above, by_hand, by_value, overridden, payments
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import rareboost as rb
from rareboost.evaluation.inputs import read_labelled
from rareboost.model.decisions import Threshold
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule, Stage
from rareboost.report.mistakes import worst_mistakes
from rareboost.report.rules import rule_stats
from rareboost.report.segments import segment_table
from rareboost.report.slider import slider_data
from rareboost.table.table import as_table

pytestmark = pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")


def scored(model, frame=ROWS, weight=None):
    return read_labelled(model, as_table(frame), None, weight)


def text_of(path):
    page = re.sub(r"(?s)<(script|style).*?</\1>", "", path.read_text())
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def test_rules_worked_by_hand():
    first, second = rule_stats(scored(by_hand()))
    assert (first.coverage, first.precision.value, first.unique_catches) == (0.4, 0.75, 3)
    assert (second.coverage, second.precision.value, second.unique_catches) == (0.4, 0.75, 0)
    shadowed = rule_stats(scored(by_hand(Threshold(-1.0), (Stage((A, B)),))))
    assert [(line.coverage, line.unique_catches) for line in shadowed] == [(0.4, 1), (0.2, 1)]
    weighted = rule_stats(scored(by_hand(), weight=np.arange(10.0)))[0]
    assert (weighted.coverage, weighted.precision.value) == (6 / 45, 0.5)
    assert weighted.precision.rare_rows == 2


@given(
    votes=st.lists(st.integers(-3, 5), min_size=5, max_size=5),
    split=st.integers(0, 4),
    base=st.sampled_from([by_hand, by_value, overridden]),
)
def test_only_this_rule_is_what_removing_it_loses(votes, split, base):
    tests = (above("a"), above("b"), above("amount", 10), above("amount", 45))
    rules = tuple(Rule(10 + i, test, float(votes[i])) for i, test in enumerate(tests))

    def without(gone):
        parts = (tuple(r for r in part if r != gone) for part in (rules[:split], rules[split:]))
        stages = tuple(Stage(part, float(votes[4]) / 2) for part in parts)
        return replace(base(), scorer=RuleSet(-2.0, stages))

    caught = without(None).alert(ROWS) & (ROWS["y"] == 1).to_numpy()
    lost = [(caught & ~without(rule).alert(ROWS)).sum() for rule in rules]
    assert [line.unique_catches for line in rule_stats(scored(without(None)))] == lost


@pytest.mark.parametrize("make", [by_hand, by_value, overridden])
def test_the_slider_starts_at_the_models_own_alerts(make):
    weight = np.arange(1.0, 11)
    result = rb.evaluate(make(), ROWS, None, weight)
    slider = slider_data(scored(make(), weight=weight), result.counts)
    tp, fp, start = slider["tp"], slider["fp"], slider["own"]
    assert (tp[start], fp[start]) == (result.counts.tp, result.counts.fp)
    if result.money:
        assert slider["saving"][start] == result.money.saving.value
    assert (tp[0], tp[-1]) == ((8, 17) if make is overridden else (0, 18))


def test_mistakes_are_the_worst_first_and_have_reasons():
    misses, alarms = worst_mistakes(scored(by_hand()), ["a", "b"], 5)
    assert [m.row for m in misses] == [7, 5]
    assert [(m.row, m.reasons[0].rule, m.features[0]) for m in alarms] == [(4, 1, ("a", "1"))]
    misses, _ = worst_mistakes(scored(overridden()), ["a"], 5)
    assert misses[-1].reasons[0].text == "never alert if amount > 99"


def test_segments_of_each_kind_add_up():
    model, _, future = payments()
    future = future.with_columns(shop="s" + (pl.int_range(pl.len()) % 100).cast(pl.String))
    rows = scored(model, future)
    expected = {"account_age": "(missing)", "time": "2025-12", "shop": "(76 others)"}
    for name, last in expected.items():
        lines = segment_table(rows, as_table(future), name).rows[1:]
        assert lines[-1][0] == last
        assert sum(int(line[1].replace(",", "")) for line in lines) == 3000
    rows = scored(by_value())
    lines = segment_table(rows, as_table(ROWS), "b").rows
    assert [(line[0], line[6], line[-1]) for line in lines[1:]] == [
        ("0", "0.500", "40"),
        ("1", "0.667", "130"),
    ]


def test_the_command(cli, tmp_path):
    model, past, _ = payments()
    model = model.with_bands({"decline": "recall@precision=0.8", "review": "alerts=0.02"})
    model.save(saved := tmp_path / "model.json")
    past.write_csv(data := tmp_path / "past.csv")
    done = cli("report", saved, data, "-o", page := tmp_path / "a.html", "--segment", "channel")
    text = text_of(page)
    assert done.out.strip() in text[:200]
    for part in ("These are the training rows", "By channel", "Bands", "The worst mistakes"):
        assert part in text
    assert model.training.data_hash in text
    cli("report", saved, data, "-o", page, "--examples", 0)
    assert "The worst mistakes" not in text_of(page)
    failed = cli("report", saved, data, "-o", tmp_path / "b.html", "--segment", "chanel")
    assert (failed.code, "'chanel'" in failed.err) == (2, True)
    assert not (tmp_path / "b.html").exists()
    assert cli("report", saved, data, "-o", data).code == 2


def test_every_kind_of_model_gets_a_page(tmp_path):
    page, many = tmp_path / "report.html", [Rule(i, above("amount", i), 0.01) for i in range(5000)]
    X, y = ROWS.drop("y").to_numpy(), ROWS["y"].to_numpy()
    network = rb.MeasureNetClassifier(n_generations=3, measure=None).fit(X, y)
    for model, rows, words in [
        (network, (X, y), "This is a network"),
        (replace(by_hand(), scorer=RuleSet(0.0, ())), (ROWS,), "This model is constant"),
        (by_hand(stages=tuple(Stage((r,)) for r in many)), (ROWS.lazy(),), "of 5,000"),
        (by_value(), (ROWS,), "the saving is 170"),
    ]:
        rb.write_report(page, model, *rows)
        assert words in text_of(page)
        assert not re.search(r"\bnan\b", page.read_text(), re.I)
        assert page.stat().st_size < 500_000


def test_one_class_is_refused(tmp_path):
    with pytest.raises(rb.RareBoostError, match="Give both"):
        rb.write_report(tmp_path / "report.html", by_hand(), ROWS.filter(y=0))
