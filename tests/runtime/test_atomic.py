import pytest

from rareboost import RareBoostError
from rareboost.runtime.atomic import check_writable, replacing


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")

    def write():
        with replacing(path) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(RareBoostError, match="create the folder"), replacing(tmp_path / "a" / "b"):
        pass


def test_a_folder_that_cannot_be_written_is_refused_before_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr("os.access", lambda *_: False)  # root would ignore real permissions
    with pytest.raises(RareBoostError, match="Permission denied"):
        check_writable(tmp_path / "m.json")
