import json
import subprocess
import sys
from pathlib import Path

import pytest

import rareboost as rb

SAVED = Path(__file__).parents[1] / "release" / "saved"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:500], "truncated"),
        (lambda text: "", "not a rareboost model"),
        (lambda text: '{"learner": {}}', "not a rareboost model"),
        (lambda text: "[" * 100_000, "not a rareboost model"),
        (lambda text: json.dumps(json.loads(text) | {"version": 99}), "Upgrade rareboost"),
        (lambda text: text.replace('"vote":', '"vote":0.1,"x":', 1), "damaged"),
        (lambda text: text.replace('"column":"', '"column":"other ', 1), "schema"),
    ],
)
def test_a_bad_file_is_refused_by_name(damage, message, tmp_path):
    (tmp_path / "bad.json").write_text(damage((SAVED / "v1" / "rules.json").read_text()))
    with pytest.raises(rb.RareBoostError, match=f"bad.json.*{message}"):
        rb.load(tmp_path / "bad.json")


def test_loading_and_scoring_import_no_scikit_learn():
    script = (
        "import sys, rareboost as rb; assert 'numpy' not in sys.modules;"
        "m = rb.load(sys.argv[1]); m.predict(rb.read_table(sys.argv[2], schema=m.schema));"
        "print('sklearn' in sys.modules)"
    )
    command = [sys.executable, "-c", script, SAVED / "v1/rules.json", SAVED / "v1/rows.csv"]
    assert subprocess.check_output(command, text=True) == "False\n"


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../zone", "Europe"])
def test_an_unknown_time_zone_is_named(zone, tmp_path):
    file = json.loads((SAVED / "v1" / "rules.json").read_bytes())
    file["model"]["schema"]["columns"][0]["time_zone"] = zone
    (tmp_path / "m.json").write_text(json.dumps(file))
    with pytest.raises(rb.RareBoostError, match=f"{zone}.*tzdata"):
        rb.load(tmp_path / "m.json")
