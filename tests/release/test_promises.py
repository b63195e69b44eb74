"""Programs written for a release keep working, and the models that it saved keep opening."""

import gzip
import pickle
import runpy
from pathlib import Path

import polars as pl
import pytest

import rareboost as rb
from rareboost.estimators.methods import METHODS
from rareboost.features.history.statistics import STATISTICS
from rareboost.model.storage import VERSION

HERE = Path(__file__).parent
FILES, PICKLES = (sorted(HERE.glob(f"saved/*/*.{suffix}")) for suffix in ("json", "pickle.gz"))


def named(path):
    return f"{path.parent.name}/{path.name}"


def expected(path):
    rows, name = (
        pl.read_csv(path.parent / "rows.csv", try_parse_dates=True),
        path.name.split(".")[0],
    )
    assert 0 < rows[f"{name} alert"].sum() < len(rows)
    return rows, pytest.approx(rows[f"{name} probability"], rel=1e-12), rows[f"{name} alert"]


@pytest.mark.parametrize("path", FILES, ids=named)
def test_a_saved_file_predicts_as_it_did(path):
    (rows, probability, alert), model = expected(path), rb.load(path)
    assert model.probability(rows) == probability
    assert model.alert(rows).tolist() == alert.to_list()
    assert "Finds fraud" in str(model)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", PICKLES, ids=named)
def test_a_pickle_opens_whole_and_predicts_as_it_did(path):
    (rows, probability, alert), kept = (
        expected(path),
        pickle.loads(gzip.decompress(path.read_bytes())),
    )
    model = getattr(kept, "model_", kept)
    assert model == rb.load(path.with_name(path.name.replace("pickle.gz", "json")))
    assert (kept.predict(rows) == "yes").tolist() == alert.to_list()
    assert pickle.loads(pickle.dumps(model)).probability(rows) == probability
    if kept is not model:
        assert kept.predict_proba(rows)[:, 1] == probability
        assert all(step.z > 0 for step in getattr(kept, "trace_", ()))
        assert all(last.tp > 0 for *_, last in getattr(kept, "history_", ()))


def test_this_format_version_has_a_model_of_each_kind():
    for paths in (FILES, PICKLES):
        own = [path for path in paths if path.parent.name.split("-")[0] == f"v{VERSION}"]
        kinds = {path.name.split(".")[0].replace("network", "mot") for path in own}
        assert kinds >= {*METHODS, "rules", "bands", "saving", "edited"}


def test_every_kind_of_formula_is_in_a_saved_model():
    parts = {part for path in FILES for f in rb.load(path).features for part in f.parts()}
    assert {part.operator for part in parts} >= {*"+-*/", "abs", "min", "max", "days", "!="}
    assert {part.operator for part in parts} >= set(STATISTICS)
    assert any(part.is_named_formula for part in parts)
    assert any(part.transform == "risk_group" for part in parts)


def test_no_public_name_argument_flag_or_json_key_is_gone():
    released = set((HERE / "surface.txt").read_text("utf-8").splitlines())
    assert len(released) > 1000
    assert released - runpy.run_path(HERE / "surface.py")["surface"]() == set()
