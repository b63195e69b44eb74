import os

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


@pytest.mark.parametrize("mode", ["ab", "wb"])
@pytest.mark.parametrize("linked", [False, True])
def test_a_descriptor_is_written_in_its_place(tmp_path, mode, linked):
    with (log := tmp_path / "log").open(mode, buffering=0) as file:
        file.write(b"before ")
        path = f"/dev/fd/{file.fileno()}"
        if linked:
            (link := tmp_path / "link").symlink_to(path)
            path = link
        with replacing(path) as draft:
            draft.write_text("output ")
        file.write(b"after")
    assert log.read_text() == "before output after"


def test_a_descriptor_that_is_only_read_is_left_alone(tmp_path):
    (rows := tmp_path / "rows").write_text("old")
    with (
        rows.open() as file,
        pytest.raises(RareBoostError, match="Cannot write /dev/fd/"),
        replacing(f"/dev/fd/{file.fileno()}") as draft,
    ):
        draft.write_text("new")
    assert rows.read_text() == "old"


def test_a_named_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with replacing(pipe) as draft:
            draft.write_text("output")
        assert reader.read() == "output"
