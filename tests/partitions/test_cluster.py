import os
import signal
import socket
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from formula_models import FORMULAS, orders

import rareboost as rb
from rareboost.partitions import cluster as back_end
from rareboost.partitions.frames import as_parts

distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as started:
        yield started


@pytest.fixture(scope="module")
def payments():
    return rb.datasets.make_payments(40_000)


def fit(table, *roles):
    estimator = rb.RuleBoostClassifier(max_rules=210, cv=2, memory="2MB", measure="alerts=0.03")
    return estimator.fit(table, *(roles or ["fraud"])).model_


def test_commands_give_the_same_results_on_a_cluster(cluster, payments, cli, tmp_path):
    payments.write_parquet(data := tmp_path / "payments.parquet")
    results = []
    for where in ((), ("--scheduler", cluster.scheduler_address)):
        options = ("--memory", "2MB", *where)
        model = tmp_path / f"{len(where)}.json"
        fitted = cli("fit", data, "--target", "fraud", "--max-rules", 210, "-o", model, *options)
        assert fitted.code == 0, fitted.err
        results.append((model.read_bytes(), cli("predict", model, data, *options).out))
    assert results[0] == results[1]
    assert results[0][1].count(",1,yes") > 500


def test_a_dask_frame_is_fitted_and_scored(cluster, payments):
    frame = dd.from_pandas(payments.to_pandas(), npartitions=4)
    frame = frame.query("index < 10_000 or index >= 20_000")  # one partition is empty
    alone = fit(frame)
    with distributed.Client(cluster):
        model = fit(frame.drop(columns="fraud"), frame["fraud"])
        alerts = model.alert(frame)
    assert (model.scorer, model.decision) == (alone.scorer, alone.decision)
    assert (model.training.rows, model.target.name) == (30_000, "fraud")
    rows = frame.compute()
    assert np.array_equal(alerts, model.alert(rows))
    assert alerts[rows["fraud"] == "yes"].mean() > 0.8


def test_workers_compute_formulas(cluster):
    rows = orders(12_000, 0)
    frame = dd.from_pandas(rows.to_pandas(), npartitions=2)
    derive = [FORMULAS[0], "auto"]
    estimator = rb.RuleBoostClassifier(max_rules=3, cv=2, memory="1MB", derive=derive)
    with distributed.Client(cluster):
        model = estimator.fit(frame, "y").model_
        alerts, features = model.alert(frame), model.transform(frame)
    assert "sampled_rows" in model.training.settings
    assert {"usage", "billed_in != sent_to"} <= set(features.columns)
    assert np.array_equal(alerts, model.alert(rows))
    assert (alerts != rows["y"].to_numpy()).sum() < rows["y"].sum() / 10


def test_a_worker_killed_in_mid_fit_changes_nothing(cluster, payments, tmp_path):
    parts, mark, test_process = as_parts(payments, "2MB"), str(tmp_path / "killed"), os.getpid()

    def fatal(read, source, columns):
        """Once, in a pass over every column, the worker that reads this part kills itself."""
        if len(columns) > 1 and not Path(mark).exists() and os.getpid() != test_process:
            Path(mark).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return read(source, columns)

    listed = list(parts.parts(parts.names))
    listed[2] = listed[2]._replace(read=partial(fatal, listed[2].read))
    with back_end.connect(cluster.scheduler_address) as backend:
        survived = fit(replace(parts, parts=lambda _: listed, backend=backend))
    assert Path(mark).exists()
    assert survived == fit(parts)


def test_an_unreachable_scheduler_is_an_error(monkeypatch):
    monkeypatch.setattr(back_end, "_SECONDS_TO_CONNECT", 0.5)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        with (
            pytest.raises(rb.RareBoostError, match=f"Cannot reach a Dask scheduler at {address}"),
            back_end.connect(address),
        ):
            pass


def test_a_lost_scheduler_is_an_error(monkeypatch):
    monkeypatch.setattr(back_end, "_SECONDS_TO_CONNECT", 1)
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **options) as doomed:

        def jobs():
            yield abs, -1
            doomed.close()
            yield abs, -2

        with (
            pytest.raises(rb.RareBoostError, match="connection to the Dask scheduler was lost"),
            back_end.connect(doomed.scheduler_address) as backend,
        ):
            list(backend(jobs()))
