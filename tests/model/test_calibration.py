import itertools

import numpy as np
import pytest

from rareboost.measures import as_measure, confusion, sweep
from rareboost.model.calibration import platt, sigmoid
from rareboost.model.curve import curve_of
from rareboost.model.thresholds.single_threshold import best_cut


def sample(n, seed):
    rng = np.random.default_rng(seed)
    margin = rng.normal(size=n)
    return margin, rng.random(n) < sigmoid(2 * margin - 4), np.ones(n)


def test_platt_scaling_recovers_the_true_curve():
    found = platt(*sample(50_000, 0))
    assert (found.slope, found.offset) == pytest.approx((2, -4), abs=0.1)


def test_separable_classes_get_platts_softened_labels():
    margin = np.repeat([1.0, -1.0], [8, 98])
    found = platt(margin, margin > 0, np.ones(106))
    assert found.probability(np.array([1.0, -1.0])) == pytest.approx([0.9, 0.01], abs=1e-4)


def test_a_thinned_curve_keeps_true_counts_and_nearly_the_best_cut():
    margin, rare, weight = sample(50_000, 0)
    full, f1 = sweep(margin, rare, weight), as_measure("f1")
    curve = curve_of(margin, rare, weight)
    assert len(curve.thresholds) < 2000
    for k in range(0, len(curve.thresholds), 50):
        assert confusion(margin > curve.thresholds[k], rare)[:2] == (curve.tp[k], curve.fp[k])
    assert f1.fitness(*curve.counts).max() > f1.fitness(*full.counts).max() - 0.003


def test_smoothing_picks_better_thresholds_from_few_rare_rows():
    f1, (fresh, truth, _) = as_measure("f1"), sample(50_000, 99)
    gains = []
    for seed in range(30):
        rows = sample(600, seed)
        curve = curve_of(*rows)
        counts = curve.smoothed_counts(platt(*rows)), curve.counts
        cuts = (curve.thresholds[best_cut(f1, curve.counts, c)] for c in counts)
        smooth, raw = (f1.objective(*confusion(fresh > cut, truth)) for cut in cuts)
        gains.append(smooth - raw)
    assert np.mean(gains) > 0.003


def test_platt_scaling_ends_when_rounding_makes_every_step_look_worse(monkeypatch):
    losses = itertools.chain([1.0], itertools.repeat(1.0 + 1e-9))
    monkeypatch.setattr("rareboost.model.calibration.log_loss", lambda *_: next(losses))
    margin, rare, weight = sample(1000, 0)
    assert platt(margin, rare, weight).probability(margin) == pytest.approx(rare.mean(), rel=0.1)
