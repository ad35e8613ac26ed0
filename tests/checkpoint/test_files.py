import os
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from nextword import NextwordError
from nextword.checkpoint import files
from nextword.checkpoint.files import read_json, replacing, write_json
from tests.damage import room_for


@pytest.mark.skipif(sys.platform == "win32", reason="has no POSIX modes")
@pytest.mark.parametrize("mask", [0o022, 0o077])
def test_weights_get_the_mode_of_any_other_file(tmp_path, mask):
    before = os.umask(mask)
    try:
        with replacing(tmp_path / "model.safetensors") as partial:
            save_file({"a": np.ones(2)}, partial)
    finally:
        os.umask(before)
    assert (tmp_path / "model.safetensors").stat().st_mode & 0o777 == 0o666 & ~mask


def test_what_a_writer_makes_beside_its_file_is_removed(tmp_path):
    with replacing(tmp_path / "a") as partial:
        partial.write_text("whole")
        partial.with_name(".tmp123456").touch()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "whole")]


def test_two_writers_of_one_path_each_put_a_whole_file_there(tmp_path):
    path = tmp_path / "a"
    with replacing(path) as slow:
        slow.write_text("slow")
        write_json(path, "quick")
        assert path.read_text() == '"quick"\n'
    assert path.read_text() == "slow"


@pytest.mark.parametrize("room", [0, 100, 7999])
def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path, room):
    (tmp_path / "a").write_text("old")
    with room_for(room):
        with pytest.raises(NextwordError, match="Make room"), replacing(tmp_path / "a") as partial:
            save_file({"a": np.ones(1000)}, partial)
        with pytest.raises(NextwordError, match="Make room"):
            write_json(tmp_path / "a", "z" * 8000)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_json_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_JSON_BYTES", 2**20)
    (tmp_path / "a").write_text("{}".ljust(2**20))
    assert read_json(tmp_path / "a") == {}
    (tmp_path / "a").write_text("{}".ljust(2**20 + 1))
    with pytest.raises(NextwordError, match="at most 1 MiB"):
        read_json(tmp_path / "a")
