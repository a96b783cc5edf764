import io
import os
import sys

import pytest

from labse_jax import UserError, storage
from labse_jax.storage import paths


def test_standard_input_is_read_twice_from_a_copy_that_does_not_outlast_the_job(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a\r\nb\n")))
    with storage.rereadable_streams():
        with storage.open_bytes("-") as file:
            assert file.read() == storage.read_bytes("-") == b"a\r\nb\n"
        assert os.path.exists(file.name)
    assert not os.path.exists(os.path.dirname(file.name))


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = str(tmp_path / "a.txt")
    storage.write_bytes(path, b"old")
    with pytest.raises(OSError, match=r"a\.txt"), storage.whole_file(path) as file:
        file.write(b"new")
        raise OSError(28, "No space left on device")
    assert storage.read_bytes(path) == b"old"
    assert storage.names_in(str(tmp_path)) == ["a.txt"]


def test_a_write_in_progress_is_not_taken_for_an_abandoned_one(tmp_path):
    (tmp_path / ".a.txt.0123abcd.partial").touch()
    with storage.whole_file(str(tmp_path / "a.txt")) as file:
        storage.remove_abandoned_partials(str(tmp_path))
        file.write(b"whole")
    assert storage.names_in(str(tmp_path)) == ["a.txt"]


def test_a_file_and_a_folder_are_written_whole_to_a_bucket(bucket):
    with storage.whole_file("gs://b/a.txt") as file:
        file.write(b"a")
    with storage.whole_folder("gs://b/model", marker="config.json") as folder:
        (folder / "dense").mkdir()
        (folder / "dense" / "weights").write_bytes(b"w")
        (folder / "config.json").write_bytes(b"{}")
    assert storage.read_bytes("gs://b/a.txt") == b"a"
    assert storage.files_under("gs://b/model/") == [
        "gs://b/model/config.json",
        "gs://b/model/dense/weights",
    ]


def test_where_names_ignore_case_an_output_cannot_replace_an_input(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "_IGNORES_CASE", True)
    with pytest.raises(UserError, match="is an input"):
        storage.require_writable([f"{tmp_path}/Pairs.tsv"], [f"{tmp_path}/pairs.tsv"])
    assert storage.is_within(f"{tmp_path}/OUT/a.txt", f"{tmp_path}/out")
    assert not storage.is_within("gs://b/OUT/a.txt", "gs://b/out")


def test_a_folder_is_not_opened_as_a_file(tmp_path):
    with pytest.raises(UserError, match="is a folder, not a file"):
        storage.open_bytes(str(tmp_path))
