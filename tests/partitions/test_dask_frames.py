"""A pass over a Dask frame computes each source partition once, whatever was done to the frame."""

from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest

import rareboost as rb
from rareboost.partitions.frames import as_parts

distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")

PARTS, ROWS = 6, 3600
PAYMENTS = rb.datasets.make_payments(ROWS).drop("time").with_row_index("n").to_pandas()
STEPS = {
    "shuffle": lambda frame: frame.shuffle("attempts"),
    "set_index": lambda frame: frame.set_index("n", drop=False),
    "sort_values": lambda frame: frame.sort_values("n", ascending=False),
    "merge": lambda frame: frame.merge(dd.from_pandas(PAYMENTS[["n"]], PARTS), broadcast=False),
    "repartition": lambda frame: frame.repartition(npartitions=2 * PARTS),
}


def counted_frame(log):
    """A frame that notes in a file each time that one of its partitions is computed."""

    def source(position):
        with log.open("a") as file:
            file.write(f"{position}\n")
        return PAYMENTS[position * ROWS // PARTS : (position + 1) * ROWS // PARTS]

    return dd.from_map(source, range(PARTS), meta=PAYMENTS[:0])


def most_computed(log):
    """How often the partition that was computed most has been, since the last call."""
    counts = Counter(log.read_text().split())
    log.write_text("")
    return max(counts.values())


@pytest.fixture(scope="module")
def model():
    return rb.RuleBoostClassifier(max_rules=3, cv=2).fit(PAYMENTS.drop(columns="n"), "fraud").model_


@pytest.mark.parametrize("step", STEPS)
def test_scoring_computes_the_source_once(model, step, tmp_path):
    frame = STEPS[step](counted_frame(log := tmp_path / "log"))
    margin = model.margin(frame)
    assert np.array_equal(np.sort(margin), np.sort(model.margin(PAYMENTS)))
    assert most_computed(log) <= (3 if step in ("set_index", "sort_values") else 1)  # quantiles
    if step == "sort_values":
        assert np.array_equal(margin, model.margin(PAYMENTS)[::-1])


@pytest.mark.filterwarnings("ignore::rareboost.RareBoostWarning")
@pytest.mark.parametrize("cluster", [False, True])
def test_fit_and_evaluate_compute_a_shuffle_once_in_each_pass(model, cluster, tmp_path):
    here = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(n_workers=1, processes=False, **here) if cluster else nullcontext():
        frame = counted_frame(log := tmp_path / "log").shuffle("n")
        estimator = rb.RuleBoostClassifier(max_rules=210, cv=2, memory="500KB").fit(frame, "fraud")
        assert (estimator.model_.training.rows, most_computed(log)) == (ROWS, 3)
        assert rb.evaluate(model, frame).counts == rb.evaluate(model, PAYMENTS).counts
        assert most_computed(log) == 1


def test_partitions_are_the_same_whichever_columns_are_read(tmp_path):
    dd.from_pandas(PAYMENTS, 4).to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)
    for frame in (stored, stored.repartition(partition_size="20kB")):
        parts = as_parts(frame)
        narrow, wide = ([*parts.map(lambda f, _: len(f), names)] for names in (["n"], None))
        assert narrow == wide
        assert (len(wide), sum(wide)) == (parts.count, ROWS)
